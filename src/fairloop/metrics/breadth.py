"""How widely exposure is shared: coverage, the Gini index and the effective number of artists.

These are no means over listeners, so their changes get their intervals from a jackknife. The listeners are dealt into
folds, and the change is worked out again without each fold in turn. How far those differ gives its noise.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import stdtrit

from fairloop.core.dataset import Catalogue
from fairloop.metrics.kernels import count_items

FOLDS = 16
BREADTH = "coverage", "gini", "effective_artists"


def effective(exposure: np.ndarray, artists: np.ndarray) -> float:
    """exp of the entropy of some items' exposure over their artists. An item without one, -1, is its own."""
    known = artists >= 0
    shares = np.append(np.bincount(artists[known], exposure[known]), exposure[~known])
    shares = shares[shares > 0] / shares.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


def gini(counts: np.ndarray, unlisted: int = 0) -> float:
    """The mean absolute difference between two items' counts, over twice their mean. `unlisted` more have none."""
    items = len(counts) + unlisted
    ranks = 2 * np.arange(unlisted + 1, items + 1) - items - 1
    return float((ranks * np.sort(counts).astype(float)).sum() / (items * float(counts.sum())))


class ItemCounts:
    """Each item's count and exposure within each cut-off. With `folded`, those of the shown places are kept by fold."""

    def __init__(self, catalogue: Catalogue, cutoffs: Sequence[int], shown: int, folded: bool) -> None:
        self._artists, self._shown = catalogue.first_artists, shown
        # Past the shown places, a cut-off counts only those after the cut-off before it.
        self._first_places = {k: before if k > shown else 0 for before, k in pairwise([0, *cutoffs])}
        self._sums = {k: np.zeros((FOLDS if folded and k == shown else 1, len(catalogue.items), 2)) for k in cutoffs}
        self._tops: dict[int, np.ndarray] = {}

    def add(self, items: np.ndarray, weights: np.ndarray, listeners: np.ndarray) -> None:
        """`items` is lists by places, and `listeners` has each list's."""
        self._tops.clear()
        for k, sums in self._sums.items():
            count_items(items, weights, self._first_places[k], k, (listeners % len(sums)).astype(np.int32), sums)

    def in_top(self, k: int) -> np.ndarray:
        """Items by a count and an exposure."""
        if k not in self._tops:
            before = self._first_places[k]
            self._tops[k] = self._sums[k].sum(axis=0) + (self.in_top(before) if before else 0)
        return self._tops[k]

    def estimates(self, items: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each metric among some items: on all listeners, and then without each fold. NaN where none is listed."""
        listed = items[self.in_top(self._shown)[items, 0] > 0]
        counts, exposure = np.moveaxis(_whole_and_without_each(self._sums[self._shown].take(listed, 1)), 2, 0)
        unlisted, artists = len(items) - len(listed), self._artists[listed]
        yield "coverage", np.count_nonzero(counts, axis=1).astype(float)
        yield "gini", np.array([gini(row, unlisted) if row.any() else np.nan for row in counts])
        yield "effective_artists", np.array([effective(row, artists) if row.any() else np.nan for row in exposure])


def _whole_and_without_each(by_fold: np.ndarray) -> np.ndarray:
    whole = by_fold.sum(axis=0)
    return np.concatenate([whole[None], whole - by_fold])


def half_width(without_each: np.ndarray) -> float:
    """Of the 95% interval."""
    return float(stdtrit(FOLDS - 1, 0.975) * np.sqrt((FOLDS - 1) * without_each.var()))
