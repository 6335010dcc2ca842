"""How widely exposure is shared: coverage, the Gini index and the effective number of artists.

These are no means over listeners, so their changes get their intervals from a jackknife. The listeners are dealt into
folds, and the change is worked out again without each fold in turn. How far those differ gives its noise.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from fairloop.core.dataset import Catalogue
from fairloop.exposure import add_exposure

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
        self._counts, self._exposure = np.zeros((2, FOLDS, len(catalogue.items)))

    def add(self, items: np.ndarray, weights: np.ndarray, listeners: np.ndarray) -> None:
        """`items` is lists by shown places, and `listeners` has each list's."""
        items, folds = np.ascontiguousarray(items), (listeners % FOLDS).astype(np.int32)
        add_exposure(items, np.ones((1, items.shape[1])), folds, self._counts)
        add_exposure(items, weights, folds, self._exposure)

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


def _whole_and_without_each(by_fold: np.ndarray) -> np.ndarray:
    whole = by_fold.sum(axis=0)
    return np.vstack([whole, whole - by_fold])


def half_width(without_each: np.ndarray) -> float:
    """Of the 95% interval."""
    return float(stdtrit(FOLDS - 1, 0.975) * np.sqrt((FOLDS - 1) * without_each.var()))
