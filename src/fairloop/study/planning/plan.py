"""Everything that a run needs, checked before any long work starts."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.clicks.forecast import Forecaster
from fairloop.core.config.options import flag
from fairloop.core.config.read_options import FilterOptions, SplitOptions
from fairloop.core.config.settings import AuditSettings, ListSettings, RunSettings
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.groups import SURFACE
from fairloop.core.names import first_few, folded
from fairloop.core.system.progress import Progress
from fairloop.core.system.runner import Runner
from fairloop.core.system.streams import stream
from fairloop.data.dimensions import OF_HISTORY
from fairloop.data.periods import split_at
from fairloop.data.prepare import filtered, split
from fairloop.formats.columns import plain
from fairloop.models.als import ALS
from fairloop.models.scorers import Factors
from fairloop.runs.records import BASE, Branch
from fairloop.strategies.cap import ArtistCap
from fairloop.strategies.hashes import KnownHashes
from fairloop.strategies.strategy import NONE
from fairloop.study.loop.organic import true_to
from fairloop.study.planning.aims import Aims, wanted_columns, with_attributes, with_label_sample
from fairloop.study.planning.breakdowns import Breakdowns, column_names, required_by
from fairloop.study.planning.columns import Columns
from fairloop.study.planning.design import Design, arm_column
from fairloop.study.planning.memory import check_memory
from fairloop.study.planning.scenario import Scenario

_SPLITS_KEPT = 3


class Split(NamedTuple):
    training: csr_matrix | None
    held_out: csr_matrix | None
    times: np.ndarray | None  # of the training plays


def check_fit(scenario: Scenario, data: Dataset, threads: int | None, remote: bool) -> None:
    """Whether the scenario can run on this data. A remote cluster's memory is not known."""
    if clash := scenario.models.keys() & data.lists.keys():
        raise FairloopError(f"A model and a recommender in --recs are both called {clash.pop()}. Rename one with as=.")
    ArtistCap.of(data.catalogue, scenario.listing.max_per_artist)
    for strategy in scenario.strategies.values():
        strategy.check(data.groups, data.plays is not None)
    if data.plays is not None and scenario.models and not remote:
        check_memory(scenario, data.plays, threads)


def check_surfaces(scenario: Scenario, aims: Iterable[Aims]) -> None:
    surfaces = {cell[SURFACE] for of_recommender in aims for cell in of_recommender.cells.values if SURFACE in cell}
    for name in (name for name in scenario.named_surfaces if folded(name) not in map(folded, surfaces)):
        known = f"only {', '.join(sorted(surfaces)[:20])}" if surfaces else "nor any other"
        raise FairloopError(f"--attention {name}=...: no list is on that surface, {known}.")


def columns_to_read(settings: RunSettings | ListSettings, scenarios: Sequence[Scenario]) -> list[str]:
    """Of the lists and of --listeners."""
    by, required = (column_names(settings), required_by(settings)) if isinstance(settings, RunSettings) else ([], [])
    for_goals = wanted_columns([aim for scenario in scenarios for aim in scenario.aims], settings.attribute[0])
    of_test = [arm_column(settings)] if isinstance(settings, AuditSettings) and settings.arm else []
    further = {plain(name): name for name in chain(*required, for_goals, of_test) if name not in OF_HISTORY}
    return [*by, *(name for key, name in further.items() if key not in map(plain, by))]


def require_labelled_items(data: Dataset) -> None:
    if not data.groups.item_labelled.any():
        labels = " with ".join(reading.name for reading in data.label_readings)
        raise FairloopError(f"{labels} gives no item here a label. Fill some in; `fairloop labels` can look them up.")


@dataclass(frozen=True, eq=False)
class Plan:
    """It is sent to every worker, so it holds no input as it was given."""

    data: Dataset
    scenarios: Mapping[str, Scenario]  # the run's own first
    seeds: range
    splitting: SplitOptions | None  # None where the plays are used as they stand
    threads: int | None
    breakdowns: Breakdowns
    aims: Mapping[str, Aims]  # by recommender
    sample_size: int  # of the label sample to draw
    design: Design | None = None  # of an online test
    forecasters: Mapping[str, Forecaster] = field(default_factory=dict)  # by supplied recommender
    taste: Factors | None = None
    organic: Factors | None = None  # the taste that organic listens are drawn from
    _splits: dict[int, Split] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: RunSettings, scenarios: Sequence[Scenario], data: Dataset, runner: Runner) -> Plan:
        require_labelled_items(data)
        aims = [aim for scenario in scenarios for aim in scenario.aims]
        data = with_attributes(data, aims)
        splits = data.test is None and not data.lists
        data = _filtered(data, settings, _replayed_periods(scenarios)) if splits else _as_it_stands(data, settings)
        data = with_label_sample(data, settings, aims)
        for scenario in scenarios:
            check_fit(scenario, data, settings.threads, settings.remote)
        columns, data = Columns.of(
            settings, data, columns_to_read(settings, scenarios), not column_names(settings), runner
        )
        breakdowns = Breakdowns.of(settings, data, columns, runner)
        settled = {
            name: Aims.of(aims, scenarios[0].aim, data, name, columns, settings.same, runner) for name in data.lists
        }
        if models := [name for scenario in scenarios for name in scenario.models]:
            settled |= dict.fromkeys(
                models, Aims.of(aims, scenarios[0].aim, data, models[0], columns, settings.same, runner)
            )
        data = data.noting(note for of_recommender in settled.values() for note in of_recommender.notes)
        check_surfaces(scenarios[0], settled.values())
        forecasters, notes = _forecasters(scenarios, data, settled)
        notes = [] if dict(settings).get("arm") else notes  # a test has real clicks
        return cls(
            data.noting(notes),
            {scenario.name: scenario for scenario in scenarios},
            range(settings.seed, settings.seed + settings.seeds),
            SplitOptions(split=settings.split, test_share=settings.test_share)
            if data.test is None and splits
            else None,
            settings.threads or (1 if settings.scheduler else None),
            breakdowns,
            settled,
            settings.label_sample,
            Design.of(settings, data, columns) if isinstance(settings, AuditSettings) else None,
            forecasters,
        )

    @cached_property
    def hashes(self) -> KnownHashes:
        return KnownHashes(self.data.users.ids)

    @property
    def arm_listeners(self) -> Mapping[str, np.ndarray]:
        """Where each supplied recommender has listeners of its own: for each, flags for those."""
        return self.design.own_listeners if self.design else {}

    @property
    def base(self) -> Scenario:
        return next(iter(self.scenarios.values()))

    def recommenders(self, scenario: Scenario) -> list[str]:
        return [*self.data.lists, *scenario.models]

    def branches(self, round: int) -> list[Branch]:
        return [
            Branch(scenario.name, model, strategy)
            for scenario in self.scenarios.values()
            if round in scenario.rounds
            for model in self.recommenders(scenario)
            for strategy in scenario.strategies
        ]

    def rivals(self, branch: Branch, round: int) -> list[Branch]:
        """The loops that this one is compared with on common candidates: `none`, or for `none` each of the others."""
        scenario = self.scenarios[branch.scenario]
        if not scenario.compares_on_common_candidates(round):
            return []
        names = list(scenario.strategies)[1:] if branch.strategy == NONE.name else [NONE.name]
        return [branch._replace(strategy=name) for name in names]

    def followed(self, branch: Branch, round: int) -> list[Branch]:
        """The loops whose plays this one's strategy trains on."""
        strategy, _ = self.scenarios[branch.scenario].applied(branch.strategy, round)
        return [branch._replace(strategy=name) for name in strategy.follows] if round else []

    def is_segmented(self, branch: Branch, round: int) -> bool:
        return bool(self.breakdowns) and branch.scenario == BASE and round in self.base.main_rounds

    def compares_breadth(self, branch: Branch, round: int) -> bool:
        scenario = self.scenarios[branch.scenario]
        return round in scenario.main_rounds and len(scenario.strategies) * len(self.recommenders(scenario)) > 1

    @property
    def rounds(self) -> range:
        return max((scenario.rounds for scenario in self.scenarios.values()), key=len)

    def split(self, seed: int, round: int = 0) -> Split:
        if replay := self.data.replay:
            return Split(replay.history(round), replay.found_after(round), None if round else self.data.times)
        if not self.splitting:
            return Split(self.data.plays, self.data.test, None)
        if (parts := self._splits.get(seed)) is None:
            if len(self._splits) >= _SPLITS_KEPT:
                self._splits.clear()
            training, held_out, times = split(self.data.plays, self.data.times, self.splitting, stream(seed, "split"))
            parts = self._splits[seed] = Split(training, held_out, times)
        return parts

    def with_taste(self, progress: Progress) -> Plan:
        """Fit the listeners' taste, once and on all real plays, if some scenario asks for it."""
        if not any(
            loop and (loop.listening.organic or loop.listening.choice.needs_taste)
            for loop in (scenario.loop for scenario in self.scenarios.values())
        ):
            return self
        plays = self.data.plays if self.data.test is None else self.data.plays + self.data.test
        taste = ALS(seed=self.seeds[0], threads=self.threads, progress=progress).fit(plays)
        drawn = any(scenario.loop and scenario.loop.listening.organic for scenario in self.scenarios.values())
        return replace(
            self,
            taste=taste,
            organic=true_to(plays, taste, self.data.groups, self.seeds[0], self.threads) if drawn else None,
        )

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_splits": {}, "organic": None}


def _forecasters(
    scenarios: Sequence[Scenario], data: Dataset, aims: Mapping[str, Aims]
) -> tuple[dict[str, Forecaster], list[str]]:
    """Also gives notes on the lists that get none. A model of ours has other scores than any log."""
    if (model := scenarios[0].clicks) is None:
        return {}, []
    places = max(
        strategy.shown or scenario.listing.shown for scenario in scenarios for strategy in scenario.strategies.values()
    )
    able = {
        name: Forecaster(model, data.catalogue, aims[name].cells.values, places)
        for name, lists in data.lists.items()
        if lists.scored
    }
    notes = []
    for name in data.lists:
        if name not in able or not any(surface.forecast for surface in model.surfaces):
            whose = "the log had no scores, or too few listeners" if name in able else "they have no scores"
            notes.append(f"No clicks are forecast for the lists of {name}: {whose}.")
        elif able[name].unknown == [""]:
            notes.append(f"No clicks are forecast for the lists of {name}: unlike the log, they name no surface.")
        elif able[name].unknown:
            surfaces = first_few(able[name].unknown, 5)
            notes.append(f"The clicks of {name} leave out its lists on {surfaces}: the log gave no forecast for those.")
    return {name: forecaster for name, forecaster in able.items() if forecaster.knows_any}, notes


def trainings(plan: Plan, round: int) -> int:
    """At most so many for one seed in this round, tuning aside. Loops that must have heard the same share theirs."""
    fits: set[Hashable] = set()
    for branch in plan.branches(round):
        scenario = plan.scenarios[branch.scenario]
        if not (loop := scenario.loop):
            continue
        acts = [scenario.applied(branch.strategy, earlier) for earlier in range(round)]
        world = scenario.listing, loop.listening, loop.learning.in_round(round)
        past = (world, tuple((strategy.name, strength) for strategy, strength in acts)) if round else ()
        strategy, strength = scenario.applied(branch.strategy, round)
        needed = [(fit, strength) for fit in strategy.fits or [strategy.name]] if strategy.trains else [()]
        fits |= {(branch.model, scenario.models[branch.model].options, scenario.tune, past, fit) for fit in needed}
    return len(fits)


def _replayed_periods(scenarios: Sequence[Scenario]) -> int:
    """0 where the later plays are not replayed."""
    periods = {max(1, loop.rounds) if (loop := scenario.loop) and loop.replays else 0 for scenario in scenarios}
    if len(periods) > 1:
        raise FairloopError(
            "--organic replay cuts the data into --rounds periods, so neither can vary. Run each apart."
        )
    return periods.pop()


def _filtered(data: Dataset, settings: RunSettings, replayed_periods: int) -> Dataset:
    if data.read["catalogue"] == "given":
        note = "A model lists only the items that pass the filter, so --catalogue did not apply."
        data = replace(data, notes=(*data.notes, note), read={**data.read, "catalogue": "played"})
    if settings.split_at:
        return split_at(data, settings.split_at, settings, settings.seed, replayed_periods)
    return filtered(data, settings, settings.seed)


def _as_it_stands(data: Dataset, settings: RunSettings) -> Dataset:
    defaults = dict(FilterOptions()) | dict(SplitOptions())
    if unused := [flag(name) for name, value in settings if name in defaults and value != defaults[name]]:
        note = f"With --test or --recs the plays are used as they stand, so {', '.join(unused)} did not apply."
        return replace(data, notes=(*data.notes, note))
    return data
