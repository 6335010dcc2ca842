"""Everything that a run needs, checked before any long work starts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.components import load_own, name_of
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.options import flag
from fairloop.core.progress import Progress
from fairloop.core.read_options import FilterOptions, ReadOptions, SplitOptions
from fairloop.core.runner import Runner
from fairloop.core.settings import RunSettings, SimulateSettings
from fairloop.core.streams import stream
from fairloop.core.threads import thread_count
from fairloop.data.load import list_names, load
from fairloop.data.prepare import filtered, split, women_against_men
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from fairloop.models.als import ALS
from fairloop.models.registry import prepare_model
from fairloop.strategies.registry import Strategy, parse_strategy
from fairloop.study.listeners import ChoiceModel, parse_choice
from fairloop.study.memory import check_memory, training_bytes
from fairloop.study.tune import GRID, tunable

_SPLITS_KEPT = 3


@dataclass(frozen=True, eq=False)
class Parts:
    """The models, strategies, metrics and choice model that the settings name."""

    models: Mapping[str, Any]
    strategies: Mapping[str, Strategy]
    metrics: Mapping[str, Callable[..., Any]]
    choice: ChoiceModel | None

    @classmethod
    def of(cls, settings: RunSettings, has_plays: bool) -> "Parts":
        loop, recs = isinstance(settings, SimulateSettings), list_names(getattr(settings, "recs", ()))
        require_labels(settings)
        if not has_plays and (settings.model or not recs):
            raise FairloopError("Give PLAYS for the models to train on, or audit only lists, with --recs.")
        specs = settings.model or (() if recs else ("als",) if loop else ("als", "pop", "random"))
        models = {name: prepare_model(spec) for name, spec in _named(specs, "models").items()}
        strategies = {
            s.name: s for s in map(parse_strategy, _named(("none", *settings.strategy), "strategies").values())
        }
        if recs and (training := [name for name, strategy in strategies.items() if strategy.train]):
            raise FairloopError(f"{training[0]} changes training, so it cannot act on lists given by --recs.")
        metrics = {_metric_name(spec): load_own(spec) for spec in settings.metric}
        for name, metric in metrics.items():
            if not callable(metric) or name in METRICS | OVER_ITEMS or len(metrics) < len(settings.metric):
                raise FairloopError(f"--metric {name}: give a function, as file.py:name, with a name of its own.")
        check_training(settings, models.values())
        if isinstance(settings, SimulateSettings) and settings.retrain == "warm" and list(models.values()) != ["als"]:
            raise FairloopError("--retrain warm continues from ALS factors, so it needs --model als alone.")
        return cls(
            models,
            strategies,
            metrics,
            parse_choice(settings.choice) if isinstance(settings, SimulateSettings) else None,
        )


def _metric_name(spec: Any) -> str:
    return name_of(spec).rpartition(".py:")[2]


def _named(specs: Iterable[Any], what: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for spec in specs:
        if named.setdefault(name_of(spec), spec) != spec:
            raise FairloopError(f"Two {what} are called {name_of(spec)}. Give each a `name` attribute of its own.")
    return named


def require_labels(settings: ReadOptions) -> None:
    if settings.labels is None:
        raise FairloopError("Give the labels with --labels FILE. `fairloop labels` can look them up.")


def require_labelled_items(data: Dataset) -> None:
    if not data.groups.item_labelled.any():
        labels = next(reading.name for reading in data.readings if reading.role == "labels")
        raise FairloopError(f"{labels} gives no item here a label. Fill some in; `fairloop labels` can look them up.")


def check_training(settings: Any, models: Iterable[Any]) -> None:
    if models and settings.shown > settings.depth:
        raise FairloopError(f"{settings.shown} items are to be shown from lists of {settings.depth}. Raise --depth.")
    if settings.tune and ("als" not in models or not tunable(settings)):
        raise FairloopError(
            f"--tune needs the model als, and one of {', '.join(GRID)} that no option or protocol sets."
        )


def check_room(settings: Any, data: Dataset, models: Iterable[Any], strategies: Iterable[Strategy]) -> None:
    if models and data.plays is not None and getattr(settings, "scheduler", None) in (None, "local"):
        factors = max(GRID["factors"][-1] * settings.tune, settings.factors) if "als" in models else 1
        copies = 5 if any(strategy.train for strategy in strategies) else 1
        check_memory(training_bytes(data.plays, int(factors), copies, settings.depth, thread_count(settings.threads)))


def dataset_of(plays: Any, settings: Any, runner: Runner, progress: Progress) -> Dataset:
    """Read the inputs, unless `plays` is what `fairloop.load` returned."""
    timed = getattr(settings, "split", None) == "temporal"
    test, recs = getattr(settings, "test", None), getattr(settings, "recs", ())
    data = plays
    if not isinstance(plays, Dataset):
        timed = timed and test is None and not recs
        repeats = settings.exclude == "none"
        data = load(settings, plays, test, recs, timed=timed, repeats=repeats, runner=runner, progress=progress)
    elif timed and plays.times is None and plays.test is None:
        raise FairloopError('A temporal split needs times: give split="temporal" to fairloop.load too.')
    if settings.protocol == "bauer2023" and not settings.promote and data.groups.attribute == "gender":
        return women_against_men(data)  # that paper has no other gender
    return data


@dataclass(frozen=True, eq=False)
class Plan:
    settings: Any
    data: Dataset
    parts: Parts
    splits: bool  # whether the plays are split for each seed
    _splits: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: RunSettings, parts: Parts, data: Dataset) -> "Plan":
        require_labelled_items(data)
        if clash := parts.models.keys() & data.lists.keys():
            raise FairloopError(
                f"A model and a recommender in --recs are both called {clash.pop()}. Rename the latter."
            )
        splits = data.test is None and not data.lists
        if splits and data.read["catalogue"] == "given":
            note = "A model lists only the items that pass the filter, so --catalogue did not apply."
            data = replace(data, notes=(*data.notes, note), read={**data.read, "catalogue": "played"})
        if splits:
            data = filtered(data, settings, settings.seed)
        elif unused := [
            flag(name)
            for options in (FilterOptions, SplitOptions)
            for name, option in options.model_fields.items()
            if getattr(settings, name) != option.default
        ]:
            note = f"With --test or --recs the plays are used as they stand, so {', '.join(unused)} did not apply."
            data = replace(data, notes=(*data.notes, note))
        for strategy in parts.strategies.values():
            strategy.check(data.groups, data.plays is not None)
        check_room(settings, data, parts.models.values(), parts.strategies.values())
        # Inputs given as tables stay behind: a plan is sent to every worker.
        slim = settings.model_copy(
            update=dict.fromkeys(
                ("labels", "items", "catalogue", "test", "recs", "model", "strategy", "metric", "choice")
            )
        )
        return cls(
            slim.model_copy(update={"threads": settings.threads or (1 if settings.scheduler else None)}),
            data,
            parts,
            splits,
        )

    @property
    def seeds(self) -> range:
        return range(self.settings.seed, self.settings.seed + self.settings.seeds)

    @property
    def rounds(self) -> range:
        return range(getattr(self.settings, "rounds", 0) + 1)

    @property
    def models(self) -> list[str]:
        return [*self.data.lists, *self.parts.models]

    def split(self, seed: int) -> tuple[csr_matrix | None, csr_matrix | None, np.ndarray | None]:
        """The training plays, the held-out plays and the training times."""
        if not self.splits:
            return self.data.plays, self.data.test, None
        if (parts := self._splits.get(seed)) is None:
            if len(self._splits) >= _SPLITS_KEPT:
                self._splits.clear()
            parts = self._splits[seed] = split(self.data.plays, self.data.times, self.settings, stream(seed, "split"))
        return parts

    def with_taste(self, progress: Progress) -> "Plan":
        """Fit the listeners' taste, once and on all real plays, if the choice model asks for it."""
        choice, data = self.parts.choice, self.data
        if not (choice and choice.needs_taste):
            return self
        plays = data.plays if data.test is None else data.plays + data.test
        model = ALS(seed=self.settings.seed, threads=self.settings.threads, progress=progress).fit(plays)
        return replace(self, parts=replace(self.parts, choice=choice.with_taste(model)))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_splits": {}}
