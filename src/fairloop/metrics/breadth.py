"""How widely exposure is shared: coverage, the Gini index and the effective number of artists.

These are no means over listeners, so their changes get their intervals from a jackknife. The listeners are dealt into
folds, and the change is worked out again without each fold in turn. How far those differ gives its noise.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from fairloop.core.dataset import Catalogue
from fairloop.jit import kernel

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


class Folds:
    """Each item's count and exposure in the shown places, by fold of the listeners."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._artists = catalogue.first_artists
        self._sums = np.zeros((FOLDS, len(catalogue.items), 2))  # side by side, so that one fetch from memory gets both
        self._counts, self._exposure = self._sums[..., 0], self._sums[..., 1]

    def add(self, items: np.ndarray, weights: np.ndarray, listeners: np.ndarray) -> None:
        """`items` is lists by shown places, and `listeners` has each list's."""
        _add_to_folds(np.ascontiguousarray(items), weights, (listeners % FOLDS).astype(np.int32), self._sums)

    def estimates(self, items: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each metric among some items: on all listeners, and then without each fold. NaN where none is listed."""
        listed = items[self._counts[:, items].any(axis=0)]
        counts, exposure = (
            _whole_and_without_each(self._counts[:, listed]),
            _whole_and_without_each(self._exposure[:, listed]),
        )
        unlisted, artists = len(items) - len(listed), self._artists[listed]
        yield "coverage", np.count_nonzero(counts, axis=1).astype(float)
        yield "gini", np.array([gini(row, unlisted) if row.any() else np.nan for row in counts])
        yield "effective_artists", np.array([effective(row, artists) if row.any() else np.nan for row in exposure])


@kernel
def _add_to_folds(items: np.ndarray, weights: np.ndarray, folds: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(items)):
        fold, weighed = np.uint32(folds[row]), np.uint64(min(row, len(weights) - 1))
        for place in range(items.shape[1]):
            if items[row, place] >= 0:
                sums[fold, np.uint32(items[row, place]), 0] += 1
                sums[fold, np.uint32(items[row, place]), 1] += weights[weighed, place]


def _whole_and_without_each(by_fold: np.ndarray) -> np.ndarray:
    whole = by_fold.sum(axis=0)
    return np.vstack([whole, whole - by_fold])


def half_width(without_each: np.ndarray) -> float:
    """Of the 95% interval."""
    return float(stdtrit(FOLDS - 1, 0.975) * np.sqrt((FOLDS - 1) * without_each.var()))
