"""One round of the loops whose models would be trained alike, as all are in round 0.

A step is a pure function of its state. Its loops share the training, and where they can the lists.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import SuppliedLists, popularity
from fairloop.core.privacy import may_give_plays
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.runner import Runner
from fairloop.metrics import artists
from fairloop.metrics.bands import under_each_rule
from fairloop.metrics.sampling import draw, missing_exposure
from fairloop.metrics.sums import Gauge
from fairloop.metrics.tally import Measure, Tally
from fairloop.models.registry import Model
from fairloop.runs.records import Branch, BranchRound, FirstRound, Stage
from fairloop.strategies.context import Context
from fairloop.study.listing.pipeline import Application, Applied, Pipeline
from fairloop.study.listing.sources import Audience
from fairloop.study.listing.trainer import Trainer
from fairloop.study.loop.common import CommonCandidates, Paired
from fairloop.study.loop.export import Export
from fairloop.study.loop.state import FactorPairs, Listens, LoopState
from fairloop.study.planning.plan import Plan
from fairloop.study.planning.scenario import Scenario


@dataclass(frozen=True, eq=False)
class Step:
    branches: Sequence[Branch]
    seed: int
    round: int
    key: str  # of everything that led to this training
    tuned: Mapping[str, float] = field(default_factory=dict)
    state: LoopState = field(default_factory=LoopState)
    origins: Mapping[Branch, Mapping[str, float]] = field(default_factory=dict)
    export: Export | None = None
    others: Mapping[Branch, LoopState] = field(
        default_factory=dict
    )  # the loops that these follow, or are compared with


class ExpectedClicks(NamedTuple):
    """Under each of a click model's fits."""

    of_groups: Mapping[str, np.ndarray]
    of_artists: np.ndarray
    variation: float  # as in the model


@dataclass(frozen=True, eq=False)
class BranchResult:
    """One loop's round. The driver compares it with the others, and stores the record."""

    record: BranchRound
    paired: Paired
    entries: Mapping[Stage, csr_matrix | None]  # as `Tally.entries_by_listener` gives them
    artist_exposure: np.ndarray | None  # in round 0
    listens: Listens | None  # None in the last round
    factors: FactorPairs
    digest: str  # of the state that it leaves
    clicks: ExpectedClicks | None = None
    breadth: Mapping[Measure, np.ndarray] = field(default_factory=dict)  # of the lists as shown
    on_common: Mapping[Branch, Paired] = field(default_factory=dict)  # by the loop that the candidates are shared with


@dataclass(frozen=True, eq=False)
class StepResult:
    branches: list[BranchResult]
    seconds: Counter[str]


def training_key(scenario: Scenario, model: Model | str, seed: int, round: int, pasts: Sequence[BranchRound]) -> str:
    """Equal for the loops that can share a step.

    `model` is the name of supplied lists, or has its tuned options. `pasts` is the last round of the loop itself, and
    of any that it follows.
    """
    loop = scenario.loop
    trained = model if isinstance(model, str) else (model.name, dict(model.options))
    since = [(loop.learning.in_round(round), last.heard[-1], last.organic) for last in pasts] if loop else []
    return hashlib.sha256(repr((trained, seed, round, since)).encode()).hexdigest()


def take_step(plan: Plan, step: Step, runner: Runner | None = None, progress: Progress = silent) -> StepResult:
    return _Round(plan, step, runner or Runner(plan.threads), progress).run()


class _Round:
    def __init__(self, plan: Plan, step: Step, runner: Runner, progress: Progress) -> None:
        self.plan, self.step, self.runner, self.progress = plan, step, runner, progress
        data, first = plan.data, step.branches[0]
        scenario, (history, held_out, _) = plan.scenarios[first.scenario], plan.split(step.seed, step.round)
        plays, self.heard, self.recent = history, None, None
        plays_of_loops = {}
        if scenario.loop and history is not None:
            learning = scenario.loop.learning
            self.heard, remembered = step.state.heard(history.shape), learning.remembered(step.round)
            self.recent = self.heard if remembered == step.round else step.state.heard(history.shape, remembered)
            plays = learning.training_plays(history, self.recent)
            for branch in plan.followed(first, step.round):
                plays_of_loops[branch.strategy] = learning.training_plays(
                    history, step.others[branch].heard(history.shape, remembered)
                )
        self.history, self.held_out = history, None if held_out is None else step.state.still_held_out(held_out)
        if self.held_out is not None and first.model in plan.arm_listeners:
            self.held_out = csr_matrix(self.held_out.multiply(plan.arm_listeners[first.model][:, None]))
            self.held_out.eliminate_zeros()
        self.popularity = None if plays is None else popularity(plays)
        self.recommender: SuppliedLists | Trainer
        if first.model in data.lists:
            self.recommender = data.lists[first.model]
        else:
            model, start = scenario.models[first.model].with_options(step.tuned), step.state.factors
            self.recommender = Trainer(
                model,
                data,
                plays,
                step.seed,
                step.round,
                start=start,
                threads=plan.threads,
                progress=progress,
                plays_of_loops=plays_of_loops,
            )
        self.seconds: Counter[str] = Counter()

    def run(self) -> StepResult:
        alike = defaultdict(list)
        for branch in self.step.branches:
            scenario = self.plan.scenarios[branch.scenario]
            alike[scenario.listing, scenario.measuring].append(branch)
        return StepResult([result for branches in alike.values() for result in self._list(branches)], self.seconds)

    def _list(self, branches: Sequence[Branch]) -> list[BranchResult]:
        """For loops that list and measure alike. Those whose strategies act alike too are measured once."""
        applications: dict[Hashable, Application] = {}
        places: dict[Branch, tuple[Application, int | None]] = {}  # and which of its choice models is the loop's
        for branch in branches:
            scenario, origins = self.plan.scenarios[branch.scenario], self.step.origins.get(branch, {})
            strategy, strength = scenario.applied(branch.strategy, self.step.round)
            key = strategy.name, strategy.checksum, strength, *origins.items()
            application = applications.setdefault(key, Application(strategy, strength, origins))
            places[branch] = application, None
            if scenario.loop and self.step.round < scenario.loop.rounds:
                places[branch] = application, len(application.choices)
                application.choices.append(scenario.loop.listening.choice.start(self.plan.taste))
            if self.step.export:
                application.files.append(
                    self.step.export.list_files(self.plan, branch, self.step.seed, self.step.round)
                )
        pipeline = self._pipeline(branches)
        done = pipeline.run(self.recommender, list(applications.values()))
        common = CommonCandidates(pipeline)
        results = []
        for branch, (application, choice) in places.items():
            is_priced = self.step.round == self.plan.scenarios[branch.scenario].compared
            on_common = {
                rival: common.measure(application, done[application], self.step.others[rival], is_priced)
                for rival in self.plan.rivals(branch, self.step.round)
            }
            breadth = done[application].tally.breadth if self.plan.compares_breadth(branch, self.step.round) else {}
            results.append(
                replace(self._result(branch, done[application], choice), breadth=breadth, on_common=on_common)
            )
        return results

    def _pipeline(self, branches: Sequence[Branch]) -> Pipeline:
        plan, step = self.plan, self.step
        catalogue, scenario = plan.data.catalogue, plan.scenarios[branches[0].scenario]
        aims = plan.aims[branches[0].model]
        segmented = any(plan.is_segmented(branch, step.round) for branch in branches)
        gauge = Gauge(
            catalogue,
            (*scenario.measuring.cutoffs, scenario.listing.shown),
            scenario.listing.shown,
            self.popularity,
            step.round,
            scenario.loop.learning.plays_per_listen if scenario.loop else 0,
            own={metric.name: metric.fresh() for metric in scenario.measuring.metrics},
            segmented=segmented,
            folded=any(plan.compares_breadth(branch, step.round) for branch in branches),
            keep_listeners=bool(step.export),
            newcomers=plan.data.replay.newcomers if plan.data.replay else None,
            forecaster=plan.forecasters.get(branches[0].model),
        )
        barred = {"heard": self.heard, "recent": self.recent}.get(scenario.listing.exclude)
        audience = Audience(plan.data.users, self.history, self.held_out, self.heard, barred)
        context = Context(
            catalogue,
            scenario.listing.shown,
            step.seed,
            step.round,
            self.popularity,
            hashes=plan.hashes,
            attention=scenario.listing.attention,
            cells=aims.cells.values,
        )
        breakdowns = plan.breakdowns.of_lists.get(branches[0].model, ()) if segmented else ()
        return Pipeline(
            scenario, audience, aims, context, gauge, self.runner, self.progress, None, breakdowns, self.seconds
        )

    def _ask_for_labels(self, first: FirstRound, tally: Tally) -> None:
        plan, catalogue = self.plan, self.plan.data.catalogue
        missing = missing_exposure(tally.exposure(), catalogue)
        plays = (
            self.popularity
            if self.history is not None and may_give_plays([self.history], len(plan.data.users))
            else None
        )
        first.to_label = artists.to_label(artists.artist_exposure(tally), plays, catalogue)
        first.label_sample = draw(missing, catalogue, plan.sample_size, self.step.seed)

    def _result(self, branch: Branch, applied: Applied, choice: int | None) -> BranchResult:
        first, exposure = None, None
        if self.step.round == 0:
            exposure = artists.artist_exposure(applied.tally)
            first = FirstRound(
                left_out=applied.tally.left_out(),
                places=list(artists.by_place(applied.tally)),
                concentration=list(artists.concentration(applied.tally)),
                bands=list(under_each_rule(applied.tally.exposure(), self.plan.data.catalogue)),
                frontier=applied.frontier,
            )
            if (branch, self.step.seed) == (self.plan.branches(0)[0], self.plan.seeds[0]):
                self._ask_for_labels(first, applied.tally)
        record = BranchRound(
            branch=branch,
            rows={"shown": applied.rows, "organic": applied.rows_as_listed},
            outcome=applied.outcome,
            goals=applied.goals,
            segments={"shown": applied.segments},
            first=first,
            origins=dict(applied.origins),
        )
        tallies: dict[Stage, Tally] = {"shown": applied.tally}
        if self.step.round:
            tallies["organic"] = applied.before_reranking
        paired = {stage: tally.paired for stage, tally in tallies.items()}
        entries = {stage: tally.entries_by_listener() for stage, tally in tallies.items()}
        if choice is None:
            return BranchResult(record, paired, entries, exposure, None, {}, "", _expected_clicks(applied.tally))
        loop, listens = self.plan.scenarios[branch.scenario].loop, applied.listens[choice]
        factors = applied.factors if loop and loop.learning.warm else {}
        # Factors that a strategy's strength shaped are another state, whatever was heard.
        strength = self.plan.scenarios[branch.scenario].applied(branch.strategy, self.step.round)[1]
        shaped = (sorted(factors), strength if factors and applied.outcome.trains else None)
        digest = hashlib.sha256(repr((self.step.key, shaped)).encode() + b"".join(part.tobytes() for part in listens))
        return BranchResult(record, paired, entries, exposure, listens, factors, digest.hexdigest()[:32])


def _expected_clicks(tally: Tally) -> ExpectedClicks | None:
    if tally.expected is None or tally.gauge.forecaster is None:
        return None
    if tally.moments["expected_clicks"].listeners.max() < tally.least_listeners:
        return None
    of_groups = dict(zip(tally.gauge.names, tally.expected_by_fit(), strict=False))
    return ExpectedClicks(of_groups, artists.artist_clicks(tally), tally.gauge.forecaster.variation)
