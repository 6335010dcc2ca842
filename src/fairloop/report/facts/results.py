"""Looking figures up in a run, over all its seeds."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fairloop.core.config.components import without_alias
from fairloop.core.groups import ALL, PROMOTED, UNLABELLED, lead_group
from fairloop.models.registry import MODELS
from fairloop.runs.records import BranchOutcome, ScenarioRecord
from fairloop.runs.run import OF_EVERY_SCENARIO, Run

_PEOPLE = {
    "female": "women",
    "male": "men",
    "non-binary": "non-binary artists",
    "other": "artists of other genders",
    "mixed": "mixed bands",
}


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float = np.nan
    high: float = np.nan

    @property
    def sign(self) -> int:
        """0 where the interval holds 0, or where there is no interval to go by."""
        return int(self.low > 0) - int(self.high < 0)


def over_seeds(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> Estimate:
    """The mean, with the wider of the listeners' interval and Student's interval over the seeds."""
    mean, seeds = values.mean(), len(values)
    half = stdtrit(seeds - 1, 0.975) * values.std(ddof=1) / np.sqrt(seeds) if seeds > 1 else np.nan
    return Estimate(float(mean), float(np.fmin(low.mean(), mean - half)), float(np.fmax(high.mean(), mean + half)))


class Results:
    """One model of a run, in one scenario."""

    def __init__(self, run: Run, model: str, scenario: ScenarioRecord | None = None) -> None:
        self.run, self.model, self.scenario = run, model, scenario or run.record.scenarios[0]
        self.record, self.settings, self.data = run.record, run.record.settings, run.record.data
        self.strategies = self.scenario.strategies
        self.groups = {group.name: group for group in self.data.groups}
        self.loop = run.record.command == "simulate"
        self.last_round, self.last_applied = self.scenario.rounds, self.scenario.last_applied
        self.round = self.scenario.compared
        self.shown: int = self.outcomes("none", 0)[0].shown
        self.lead = lead_group(self.data.attribute, self.members(PROMOTED))
        # Without plays or --catalogue, nothing is known of the items that no list holds.
        known = self.data.read.catalogue or ("played" if self.data.pairs else "listed")
        self.only_listed: bool = known == "listed"
        self._tables: dict[str, pd.DataFrame] = {}
        self._columns: dict[tuple[str, str], np.ndarray] = {}
        self._by_measure: dict[str, dict[Any, np.ndarray]] = {}  # the places of each metric and group in a table
        self._rows: dict[tuple[str, str, str, int], pd.DataFrame] = {}
        self._estimates: dict[tuple[str, str, str, int], dict[tuple[str, int, str], np.ndarray]] = {}

    def table(self, name: str) -> pd.DataFrame:
        """This model's rows. Only `metrics` and `changes` are kept for other scenarios than the run's own."""
        if name not in self._tables:
            table = self.run.tables[OF_EVERY_SCENARIO.get(name, name)]
            if name in OF_EVERY_SCENARIO:
                table = table[table["scenario"] == self.scenario.name]
            self._tables[name] = table[table["model"] == self.model]
        return self._tables[name]

    @cached_property
    def worlds(self) -> list[Results]:
        """This model in each scenario that has it."""
        others = (scenario for scenario in self.record.scenarios[1:] if self.model in scenario.models)
        return [self, *(Results(self.run, self.model, scenario) for scenario in others)]

    @cached_property
    def deepest(self) -> int:
        return int(self.table("metrics")["k"].max())

    @cached_property
    def _outcomes(self) -> dict[tuple[str, int], list[BranchOutcome]]:
        by_round = defaultdict(list)
        for outcome in self.record.outcomes:
            if (outcome.scenario, outcome.model) == (self.scenario.name, self.model):
                by_round[outcome.strategy, outcome.round].append(outcome)
        return by_round

    @property
    def only_tests(self) -> bool:
        """Whether the answers are only those of an online test. All the other figures pool its arms."""
        return bool(dict(self.settings).get("arm"))

    @property
    def under_model(self) -> str:
        """Ends a title, where the run has several."""
        return f" under {self.model}" if len(self.record.models) > 1 else ""

    @cached_property
    def sampled(self) -> bool:
        """Whether a label sample estimates the exposure of all artists."""
        return self.get("exposure_estimate", self.lead) is not None

    @property
    def headline(self) -> str:
        """The metric that sentences and charts give as the exposure."""
        return "exposure_estimate" if self.sampled else "exposure"

    @property
    def among(self) -> str:
        """Whom the headline is about."""
        return "by the label sample" if self.sampled else "among labelled artists"

    @cached_property
    def missing(self) -> float:
        """The share of the exposure whose label is still to be found."""
        return self.value("exposure_of_all", UNLABELLED) if "missing" in self.record.lacks else self.value("missing")

    @cached_property
    def reference(self) -> tuple[str, float] | None:
        """What the lead group's exposure is set against: the listeners' histories, or failing those, all plays."""
        if exposure := self.get("history_exposure", self.lead):
            return "listeners' own histories", exposure.value
        plays = self.shares_of(self.members(self.lead))[1]
        return None if np.isnan(plays) else ("the held-out plays" if self._has_only_held_out() else "plays", plays)

    def _has_only_held_out(self) -> bool:
        return all(reading.role != "plays" for reading in self.record.inputs)

    def outcomes(self, strategy: str, round: int) -> list[BranchOutcome]:
        """By seed."""
        return self._outcomes[strategy, round]

    def rows(self, metric: str, group: str = ALL, k: int | None = None, table: str = "metrics") -> pd.DataFrame:
        """At the shown cut-off, unless another is given."""
        if (key := (table, metric, group, k or self.shown)) not in self._rows:
            self._rows[key] = self.table(table).take(self._places(*key))
        return self._rows[key]

    def _column(self, table: str, name: str) -> np.ndarray:
        """A page takes hundreds of figures, for which pandas would be slow."""
        if (table, name) not in self._columns:
            self._columns[table, name] = self.table(table)[name].to_numpy()
        return self._columns[table, name]

    def _places(self, table: str, metric: str, group: str, k: int) -> np.ndarray:
        if table not in self._by_measure:
            self._by_measure[table] = self.table(table).groupby(["metric", "group"], sort=False).indices
        places = self._by_measure[table].get((metric, group), np.zeros(0, int))
        cutoffs = self._column(table, "k")[places]
        return places[np.isnan(cutoffs) | (cutoffs == k)]

    def _by_seed(self, table: str, metric: str, group: str, k: int | None, *where: Any) -> np.ndarray:
        """Seeds by value, low and high; of changes, by change, low, high and the value under `none`."""
        if (key := (table, metric, group, k or self.shown)) not in self._estimates:
            rows, places = self._places(*key), defaultdict(list)
            keys = (self._column(table, name)[rows].tolist() for name in ("strategy", "round", "stage"))
            for place, at in enumerate(zip(*keys, strict=True)):
                places[at].append(place)
            columns = ("value", "low", "high") if table == "metrics" else ("change", "low", "high", "none")
            values = np.column_stack([self._column(table, name)[rows] for name in columns])
            self._estimates[key] = {at: values[seeds] for at, seeds in places.items()}
        return self._estimates[key].get(where, np.empty((0, 4)))

    def get(
        self,
        metric: str,
        group: str = ALL,
        strategy: str = "none",
        round: int = 0,
        stage: str = "shown",
        k: int | None = None,
    ) -> Estimate | None:
        rows = self._by_seed("metrics", metric, group, k, strategy, round, stage)
        return over_seeds(*rows.T) if len(rows) else None

    def value(self, metric: str, group: str = ALL, *where: Any, **more: Any) -> float:
        """NaN where it was not measured."""
        estimate = self.get(metric, group, *where, **more)
        return estimate.value if estimate else np.nan

    def change(
        self, metric: str, group: str, strategy: str, round: int, stage: str = "shown", relative: bool = False
    ) -> Estimate | None:
        """Against `none` in the same round, paired by listener and by seed."""
        rows = self._by_seed("changes", metric, group, None, strategy, round, stage)
        scale = len(rows) and (abs(rows[:, 3].mean()) if relative else 1)
        return over_seeds(*rows[:, :3].T / scale) if scale else None

    def of_change(self, column: str, metric: str, strategy: str, group: str = ALL) -> float:
        """A further column of changes.csv, where the strategies are compared."""
        rows = self.rows(metric, group, table="changes")
        wanted = (rows["strategy"] == strategy) & (rows["round"] == self.round) & (rows["stage"] == "shown")
        return float(rows[column][wanted].mean())

    def total(self, metric: str, groups: list[str], *where: Any) -> float:
        return float(np.sum([self.value(metric, group, *where) for group in groups]))

    @property
    def labelled_groups(self) -> list[str]:
        return [name for name, group in self.groups.items() if group.labelled]

    def members(self, group: str) -> list[str]:
        return [name for name, size in self.groups.items() if size.promoted] if group == PROMOTED else [group]

    def shares_of(self, groups: list[str]) -> tuple[float, float]:
        """Their share of the labelled items, and of those items' plays; NaN where there are none."""
        wanted, labelled = (
            [self.groups[name] for name in groups],
            [size for size in self.groups.values() if size.labelled],
        )
        items = sum(size.items for size in wanted) / (sum(size.items for size in labelled) or np.nan)
        return items, sum(size.plays for size in wanted) / (sum(size.plays for size in labelled) or np.nan)

    @property
    def is_baseline(self) -> bool:
        return self.model in self.settings.model and self.model in MODELS and MODELS[self.model].baseline

    def spec_of(self, strategy: str) -> str:
        """As it was given, where as=NAME has named it."""
        specs = map(without_alias, self.settings.strategy)
        return next((spec for spec, alias in specs if alias == strategy), strategy)

    def people(self, group: str) -> str:
        """A group as the subject of a sentence; always a plural."""
        if group == PROMOTED:
            members = self.members(group)
            return self.people(members[0]) if len(members) == 1 else "the promoted groups"
        if self.data.attribute == "gender" and group in _PEOPLE:
            return _PEOPLE[group]
        return f"artists labelled “{group}”"


def by_model(run: Run) -> list[Results]:
    return [Results(run, model) for model in run.record.models]


def percent(share: float) -> str:
    """Never rounds something to nothing, nor nearly all to all."""
    if np.isnan(share):
        return "an unknown share"
    return "under 0.1%" if 0 < abs(share) < 0.0005 else "over 99.9%" if 0.9995 <= share < 1 - 1e-9 else f"{share:.1%}"


def whole_percent(share: float) -> str:
    return f"{share:.0%}" if 0.02 <= share <= 0.98 or share in (0, 1) else percent(share)


def fine_percent(share: float) -> str:
    """With at least two digits that count, however small."""
    return f"{share:.{max(2, -int(np.floor(np.log10(share))) - 1)}%}" if share > 0 else "0%"


def points(share: float, sign: str = "") -> str:
    return signed(f"{100 * share:{sign}z.1f}")


def give_or_take(estimate: Estimate) -> str:
    half = max(estimate.high - estimate.value, estimate.value - estimate.low)
    return "" if np.isnan(half) else f" (±{points(half)})"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def signed(text: str) -> str:
    """With a minus in place of the hyphen before a number."""
    return re.sub(r"-(?=\d)", "\N{MINUS SIGN}", text)


def in_every_scenario(run: Run) -> list[Results]:
    return [Results(run, model, scenario) for scenario in run.record.scenarios for model in scenario.models]
