"""Whether some lists meet a bound. The answers, the checks and a service all go by this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, vstack

from fairloop.core.block import Block
from fairloop.core.label_sample import added_up
from fairloop.core.vocabulary import renumbered
from fairloop.exposure import exposure_by_row
from fairloop.goals.estimate import Estimated
from fairloop.goals.terms import Terms, add_up
from fairloop.moments import Moments

Verdict = Literal["met", "missed", "open"]
ROUNDING = 1e-9
_POINT = 0.01


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Of several bounds. Without any, nothing is known."""
    return min(verdicts, key=("missed", "open", "met").index, default="open")


def whatever_is_missing[Amount: (float, np.ndarray)](
    inside: Amount, labelled: Amount, missing: Amount
) -> tuple[Amount, Amount]:
    """The least and the most that a group's share could be, from exposure that is sure and that which is missing."""
    return inside / (labelled + missing), (inside + missing) / (labelled + missing)


class Share(NamedTuple):
    """A group's share of the exposure in the lists of one bound."""

    value: float  # among the labelled artists, or as a label sample estimates it for all; NaN where none is shown
    low: float  # its 95% interval; NaN for a single listener
    high: float
    least: float  # what it could be, whatever the missing labels are; with a sample, by its 95% interval
    most: float
    listeners: int
    estimated: Estimated | None = None

    def by_sample(self, estimate: Estimated | None) -> Share:
        if estimate is None:
            return self
        ends = estimate.over_listeners(max(self.high - self.value, self.value - self.low))
        return Share(estimate.value, *ends, estimate.low, estimate.high, self.listeners, estimate)

    def shortfall(self, wanted: float, floor: bool) -> float:
        """How far the value is from keeping a bound; negative where it passes it."""
        return wanted - self.value if floor else self.value - wanted

    def verdict(self, wanted: float, floor: bool, leeway: tuple[float, float] = (0, 0)) -> Verdict:
        """Met only if that holds within a point whatever the missing labels are, and missed if it fails whatever.

        `leeway` is how much lower and higher those labels could make the bound itself.
        """
        lowest, highest = self._replace(value=self.least - leeway[1]), self._replace(value=self.most + leeway[0])
        at_worst, at_best = (lowest, highest) if floor else (highest, lowest)
        if at_best.shortfall(wanted, floor) > ROUNDING:
            return "missed"
        holds = self.shortfall(wanted, floor) <= ROUNDING and at_worst.shortfall(wanted, floor) <= _POINT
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
    entries: csr_matrix | None  # the exposure of lists by the entries of a label sample

    @classmethod
    def of(cls, terms: Terms, block: Block, items: np.ndarray, weights: np.ndarray) -> ByList:
        """`items` are those in the shown places."""
        cells, listeners = block.cells, block.index.listeners
        kinds, lists = terms.kinds, np.arange(len(items), dtype=np.int32)
        by_kind = exposure_by_row(terms.kinds_of(items, cells), weights, kinds.count, lists, len(lists))
        sure, question = 1 - kinds.missing, next(filter(None, kinds.questions), None)
        return cls(
            bounds=terms.bound_of_scope[terms.scope_of_cell[cells]],
            listeners=listeners[:, None],
            inside=by_kind @ kinds.inside.T,
            labelled=by_kind @ kinds.labelled.T,
            missing=by_kind @ kinds.missing.T,
            whole=by_kind @ np.ones_like(sure).T,
            sure_inside=by_kind @ (sure * kinds.inside).T,
            sure_labelled=by_kind @ (sure * kinds.labelled).T,
            entries=question.sample.of_lists(items, weights) if question else None,
        )

    @classmethod
    def joined(cls, parts: Sequence[ByList]) -> ByList:
        *arrays, entries = zip(*parts, strict=True)
        return cls._make([*map(np.concatenate, arrays), None if entries[0] is None else vstack(entries, "csr")])


@dataclass(frozen=True, eq=False)
class Evidence:
    """Sums for each bound. Those of several blocks can be added, if no listener is in two."""

    moments: Moments  # of the group's exposure and the labelled exposure, by listener
    missing: np.ndarray
    whole: np.ndarray
    sure: np.ndarray  # the group's exposure and the labelled, without the missing
    entries: csr_matrix | None

    @classmethod
    def of(cls, lists: ByList, count: int) -> Evidence:
        """For `count` bounds."""
        bounds, inside, labelled = lists.bounds, lists.inside, lists.labelled
        if (lists.listeners[1:] <= lists.listeners[:-1]).any():  # some listener may have several lists
            listeners = lists.listeners.astype(np.int64) - lists.listeners.min()
            pairs, places = renumbered((listeners * (count + 1) + bounds + 1).ravel())
            bounds = pairs % (count + 1) - 1
            inside, labelled = (np.bincount(places, values.ravel()) for values in (inside, labelled))
        values = inside, labelled
        totals = np.array([add_up(bounds, value, count) for value in values])
        products = np.array([[add_up(bounds, value * other, count) for other in values] for value in values])
        moments = Moments.packed(totals, products, add_up(bounds, labelled > 0, count))
        summed = lists.missing, lists.whole, lists.sure_inside, lists.sure_labelled
        missing, whole, *sure = (add_up(lists.bounds, by_list, count) for by_list in summed)
        entries = (
            None
            if lists.entries is None
            else sum(added_up(lists.entries, goal_bounds, count) for goal_bounds in lists.bounds.T)
        )
        return cls(moments, missing, whole, np.array(sure), entries)

    def __add__(self, other: Evidence) -> Evidence:
        entries = None if self.entries is None else self.entries + other.entries
        sums = self.missing + other.missing, self.whole + other.whole, self.sure + other.sure
        return Evidence(self.moments + other.moments, *sums, entries)

    def among_labelled(self) -> list[Share]:
        (value, half), (inside, labelled) = self.moments.estimate(), self.sure
        with np.errstate(invalid="ignore"):
            least, most = whatever_is_missing(inside, labelled, self.missing)
        columns = np.clip([value, value - half, value + half, least, most], 0, 1).tolist()
        return list(map(Share, *columns, self.moments.listeners.astype(int).tolist(), strict=True))

    def shares(self, terms: Terms) -> list[Share]:
        """For all artists where a label sample can estimate that, and otherwise among the labelled."""
        shares = self.among_labelled()
        for number, goal in enumerate(terms.goal_of_bound):
            if (question := terms.kinds.questions[goal]) and self.entries is not None:
                shares[number] = shares[number].by_sample(question.estimate(self.entries[number].toarray()[0]))
        return shares
