"""A condition of --require as a user writes it: `METRIC[:GROUP]>=VALUE [each COLUMN] [on COLUMN=A,B]`."""

import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL, PROMOTED
from fairloop.data.labels.genders import gender_of
from fairloop.data.labels.grouping import canonical, is_gendered
from fairloop.goals.goal import read_scope
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from fairloop.metrics.sums import SEGMENTED

GOALS = "goals"  # in place of a condition: that the run's goals are met
_WRITTEN = re.compile(r"([^:<>]+?) ?(?:: ?(.+?))? ?([<>]=) ?([+-]?(?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d+)?)( ?%)?((?: .*)?)")
_OF_A_STRATEGY = "score_loss", "changed", "moved"  # which are 0 for the lists as given
_COUNTS = "coverage", "artist_coverage", "effective_artists"


def asks_for_goals(text: str) -> bool:
    return text.strip().casefold() == GOALS


class Requirement(NamedTuple):
    text: str
    metric: str
    group: str | None  # as it was written
    at_least: bool
    value: float
    each: str | None
    on: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, written: str) -> Requirement:
        text = " ".join(written.split())

        def refuse(problem: str) -> FairloopError:
            return FairloopError(f"--require {text}: {problem}")

        if not (parts := _WRITTEN.fullmatch(text)) or re.search(r"[1-9]\d*,\d{3}$", parts[4]):
            raise refuse("write METRIC[:GROUP]>=VALUE or <=, in quotes, as in 'exposure:female>=0.4'; or goals.")
        value = float(parts[4].replace(",", ".")) / (100 if parts[5] else 1)
        return cls(text, parts[1], parts[2], parts[3] == ">=", value, *read_scope(parts[6], refuse))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the breakdown that it is judged in."""
        return *self.on, *([self.each] if self.each and self.each not in self.on else [])

    def refusal(self, problem: str) -> FairloopError:
        return FairloopError(f"--require {self.text}: {problem}")

    def known(self, attribute: str, groups: Collection[str], own_metrics: Collection[str]) -> Requirement:
        """With its metric and its group as the tables spell them."""
        metric = self.metric if self.metric in own_metrics else self.metric.lower().replace("-", "_")
        if metric not in (*METRICS, *OVER_ITEMS, *own_metrics):
            raise self.refusal(f"there is no metric {metric}, only {', '.join(METRICS | OVER_ITEMS)}.")
        by_group = metric.endswith("_estimate") or (metric in METRICS and METRICS[metric].groups == "each")
        gendered = is_gendered(attribute)
        written = canonical(self.group or (PROMOTED if by_group else ALL), gendered)
        group = {name.casefold(): name for name in (*groups, PROMOTED, ALL)}.get(written.casefold())
        if group is None and not (gendered and gender_of(written)):
            other = " For another column, set it as a --goal, and add --require goals." if "=" in written else ""
            raise self.refusal(f"there is no group {written}, only {', '.join(groups)}.{other}")
        return self._replace(metric=metric, group=group or written)

    def holds(self, value: float) -> bool:
        return (value - self.value) * (1 if self.at_least else -1) >= -1e-12

    def refuse_if_idle(self, has_policy: bool) -> None:
        """A check that cannot fail is refused, and so is one that cannot pass."""
        if self.columns and self.metric not in (*SEGMENTED, "exposure_estimate"):
            raise self.refusal(f"`each` and `on` work for {', '.join(SEGMENTED)} and exposure_estimate.")
        if self.metric in _OF_A_STRATEGY and not has_policy:
            raise self.refusal(f"the lists as given always have a {self.metric} of 0. Add --policy, to judge that.")
        if self.metric in METRICS:
            lowest, highest = METRICS[self.metric].bounds
        else:
            lowest, highest = (-math.inf if self.metric not in OVER_ITEMS else 0), math.inf
            highest = 1 if self.metric in OVER_ITEMS and self.metric not in _COUNTS else highest
            lowest = 1 if self.metric in _COUNTS and self.group == ALL else lowest
        if self.holds(lowest) == self.holds(highest):
            hint = f" For a percentage, write {self.value:g}%." if highest < self.value <= 100 else ""
            raise self.refusal(
                f"{self.metric} lies between {lowest:g} and {highest:g}, so this could never "
                f"{'fail' if self.holds(lowest) else 'hold'}.{hint}"
            )


def conditions(texts: Iterable[str]) -> list[Requirement]:
    """All but `goals`."""
    return [Requirement.of(text) for text in texts if not asks_for_goals(text)]
