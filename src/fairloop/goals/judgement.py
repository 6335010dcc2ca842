"""Whether some lists meet a bound. The answers, the checks and a service all go by this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fairloop.core.block import Block
from fairloop.exposure import exposure_by_row
from fairloop.goals.terms import Terms, add_up
from fairloop.moments import Moments

Verdict = Literal["met", "missed", "open"]
ROUNDING = 1e-9
_POINT = 0.01


class Share(NamedTuple):
    """A group's share of the exposure in the lists of one bound."""

    value: float  # among the labelled artists; NaN where none is shown
    low: float  # the 95% interval over listeners; NaN for a single one
    high: float
    least: float  # what it could be, whatever the missing labels are
    most: float
    listeners: int

    def shortfall(self, wanted: float, floor: bool) -> float:
        """How far the value is from keeping a bound; negative where it passes it."""
        return wanted - self.value if floor else self.value - wanted

    def verdict(self, wanted: float, floor: bool) -> Verdict:
        """Met only if that holds within a point whatever the missing labels are, and missed if it fails whatever."""
        worst, best = (self._replace(value=value) for value in (self.least, self.most)[:: 1 if floor else -1])
        if best.shortfall(wanted, floor) > ROUNDING:
            return "missed"
        holds = self.shortfall(wanted, floor) <= ROUNDING and worst.shortfall(wanted, floor) <= _POINT
        return "met" if holds else "open"


class ByList(NamedTuple):
    """Each array is lists by goals."""

    bounds: np.ndarray
    listeners: np.ndarray  # one column for all goals
    inside: np.ndarray  # the exposure of the goal's group
    labelled: np.ndarray
    missing: np.ndarray
    whole: np.ndarray
    sure_inside: np.ndarray  # without the missing. Under `--credit any`, a labelled track can be missing too
    sure_labelled: np.ndarray

    @classmethod
    def of(cls, terms: Terms, block: Block, items: np.ndarray, weights: np.ndarray) -> "ByList":
        """`items` are those in the shown places."""
        cells, listeners = block.cells, block.index.listeners
        kinds, lists = terms.kinds, np.arange(len(items), dtype=np.int32)
        by_kind = exposure_by_row(terms.kinds_of(items, cells), weights, kinds.count, lists, len(lists))
        sure = 1 - kinds.missing
        tables = (
            kinds.inside,
            kinds.labelled,
            kinds.missing,
            np.ones_like(sure),
            sure * kinds.inside,
            sure * kinds.labelled,
        )
        bounds = terms.bound_of_scope[terms.scope_of_cell[cells]]
        return cls(bounds, listeners[:, None], *(by_kind @ table.T for table in tables))

    @classmethod
    def joined(cls, parts: Sequence["ByList"]) -> "ByList":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Sums for each bound. Those of several blocks can be added, if no listener is in two."""

    moments: Moments  # of the group's exposure and the labelled exposure, by listener
    missing: np.ndarray
    whole: np.ndarray
    sure: np.ndarray  # the group's exposure and the labelled, without the missing

    @classmethod
    def of(cls, lists: ByList, count: int) -> "Evidence":
        """For `count` bounds."""
        bounds, inside, labelled = lists.bounds, lists.inside, lists.labelled
        if (lists.listeners[1:] <= lists.listeners[:-1]).any():  # some listener may have several lists
            pairs, places = np.unique(lists.listeners.astype(np.int64) * (count + 1) + bounds + 1, return_inverse=True)
            bounds = pairs % (count + 1) - 1
            inside, labelled = (np.bincount(places.ravel(), values.ravel()) for values in (inside, labelled))
        values = inside, labelled
        totals = np.array([add_up(bounds, value, count) for value in values])
        products = np.array([[add_up(bounds, value * other, count) for other in values] for value in values])
        moments = Moments.packed(totals, products, add_up(bounds, labelled > 0, count))
        missing, whole, *sure = (
            add_up(lists.bounds, own, count)
            for own in (lists.missing, lists.whole, lists.sure_inside, lists.sure_labelled)
        )
        return cls(moments, missing, whole, np.array(sure))

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.moments + other.moments, self.missing + other.missing, self.whole + other.whole, self.sure + other.sure
        )

    def shares(self) -> list[Share]:
        (value, half), (inside, labelled) = self.moments.estimate(), self.sure
        with np.errstate(invalid="ignore"):
            least, most = inside / (labelled + self.missing), (inside + self.missing) / (labelled + self.missing)
        columns = np.clip([value, value - half, value + half, least, most], 0, 1).tolist()
        return list(map(Share, *columns, self.moments.listeners.astype(int).tolist()))
