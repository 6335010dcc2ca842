"""Looking figures up in a run, over all its seeds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fairloop.core.groups import ALL, PROMOTED
from fairloop.data.catalogue import belongs
from fairloop.runs.records import BASE, ArmOutcome
from fairloop.runs.run import Run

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
    """One model of a run."""

    def __init__(self, run: Run, model: str) -> None:
        self.run, self.model = run, model
        self.record, self.settings, self.data = run.record, run.record.settings, run.record.data
        self.strategies = run.record.strategies
        self.groups = {group.name: group for group in self.data.groups}
        self.loop = run.record.command == "simulate"
        self.last_round, stop = self.settings.rounds, self.settings.stop_after
        self.last_applied: int = self.last_round if stop is None else min(stop, self.last_round)
        # Strategies are compared where they first have their full strength.
        self.round: int = min((self.settings.ramp or 1) - 1, self.last_applied)
        self.shown: int = self.outcomes("none", 0)[0].shown
        women_promoted = self.data.attribute == "gender" and "female" in self.members(PROMOTED)
        self.lead = "female" if women_promoted else PROMOTED  # the group that sentences and charts follow
        # Without plays or --catalogue, nothing is known of the items that no list holds.
        known = self.data.read.catalogue or ("played" if self.data.pairs else "listed")
        self.only_listed: bool = known == "listed"
        self._rows: dict[tuple[str, str], Any] = {}

    def table(self, name: str) -> pd.DataFrame:
        table = self.run.tables[name]
        return table[table["model"] == self.model]

    @cached_property
    def deepest(self) -> int:
        return int(self.table("metrics")["k"].max())

    def outcomes(self, strategy: str, round: int) -> list[ArmOutcome]:
        wanted = BASE, self.model, strategy, round
        return [one for one in self.record.outcomes if (one.scenario, one.model, one.strategy, one.round) == wanted]

    def rows(self, metric: str, group: str = ALL, k: int | None = None, table: str = "metrics") -> pd.DataFrame:
        """At the shown cut-off, unless another is given."""
        if (table, "") not in self._rows:
            own = self.table(table)
            self._rows[table, ""] = own[:0]
            self._rows |= {(table, name): rows for name, rows in own.groupby("metric")}
        rows = self._rows.get((table, metric), self._rows[table, ""])
        return rows[(rows["group"] == group) & (rows["k"].isna() | (rows["k"] == (k or self.shown)))]

    def _at(self, rows: pd.DataFrame, strategy: str, round: int, stage: str) -> pd.DataFrame:
        return rows[(rows["strategy"] == strategy) & (rows["round"] == round) & (rows["stage"] == stage)]

    def get(
        self,
        metric: str,
        group: str = ALL,
        strategy: str = "none",
        round: int = 0,
        stage: str = "shown",
        k: int | None = None,
    ) -> Estimate | None:
        rows = self._at(self.rows(metric, group, k), strategy, round, stage)
        return over_seeds(*rows[["value", "low", "high"]].to_numpy().T) if len(rows) else None

    def value(self, metric: str, group: str = ALL, *where: Any, **more: Any) -> float:
        """NaN where it was not measured."""
        estimate = self.get(metric, group, *where, **more)
        return estimate.value if estimate else np.nan

    def change(
        self, metric: str, group: str, strategy: str, round: int, stage: str = "shown", relative: bool = False
    ) -> Estimate | None:
        """Against `none` in the same round, paired by listener and by seed."""
        rows = self._at(self.rows(metric, group, table="changes"), strategy, round, stage)
        scale = abs(rows["none"].mean()) if relative else 1
        return over_seeds(*rows[["change", "low", "high"]].to_numpy().T / scale) if len(rows) and scale else None

    def worst_tenth(self, metric: str, strategy: str) -> float:
        return float(self._at(self.rows(metric, table="changes"), strategy, self.round, "shown")["worst_tenth"].mean())

    def parts(self, name: str) -> list[str]:
        """The groups that a gender is made of: itself, or where attributes are crossed, several."""
        if "gender" not in self.data.attribute.split(","):
            return []
        return [group for group in self.groups if belongs(group, name, self.data.attribute)]

    def total(self, metric: str, groups: list[str], *where: Any) -> float:
        return float(np.sum([self.value(metric, group, *where) for group in groups]))

    def members(self, group: str) -> list[str]:
        return [name for name, one in self.groups.items() if one.promoted] if group == PROMOTED else [group]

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
    if share != share:
        return "an unknown share"
    return "under 0.1%" if 0 < abs(share) < 0.0005 else "over 99.9%" if 0.9995 <= share < 1 - 1e-9 else f"{share:.1%}"


def signed(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}")
