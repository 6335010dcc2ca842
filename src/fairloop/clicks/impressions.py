"""A log as rows of what was shown and clicked, or a seeded sample of its listeners."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import ListBlock, items_scores

MOST_ROWS = 3_000_000  # which give a curve to within a hundredth
MOST_PLACES = 100


@dataclass(frozen=True, eq=False)
class Impressions:
    """Each array has a row for each item shown."""

    listeners: np.ndarray
    surfaces: np.ndarray
    places: np.ndarray  # from 0
    items: np.ndarray
    scores: np.ndarray  # NaN where there is none
    best: np.ndarray  # the highest score of its list
    clicks: np.ndarray

    @classmethod
    def of(cls, lists: ListBlock, surfaces: np.ndarray) -> Impressions:
        """`surfaces` has each list's."""
        assert lists.clicks is not None
        rows, places = np.nonzero(lists.items[:, :MOST_PLACES] >= 0)
        scores = np.full(lists.items.shape, np.nan) if (given_scores := items_scores(lists)) is None else given_scores
        best = (scores if lists.scores is None else lists.scores)[rows, 0]
        numbers = scores[rows, places], best, lists.clicks[rows, places]
        shown = lists.items[rows, places], *(values.astype(float) for values in numbers)
        return cls(lists.index.listeners[rows], surfaces[rows], places, *shown)

    @classmethod
    def joined(cls, parts: Iterable[Impressions]) -> Impressions:
        return cls(*map(np.concatenate, zip(*(part._columns for part in parts), strict=True)))

    @property
    def _columns(self) -> Sequence[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: np.ndarray) -> Impressions:
        """From flags."""
        return self if rows.all() else Impressions(*(column[rows] for column in self._columns))


def numbered(keys: np.ndarray) -> np.ndarray:
    """From 0 and without gaps."""
    return np.unique(keys, return_inverse=True)[1]


def listeners_by(keys: np.ndarray, listeners: np.ndarray, count: int) -> np.ndarray:
    """How many different listeners have a row with each of so many keys."""
    pairs = np.sort(listeners.astype(np.int64) * count + keys)  # several times as fast as np.unique's hashing
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % count, minlength=count)


def sums_by(design: csr_matrix, keys: np.ndarray, values: np.ndarray) -> csr_matrix:
    """Keys by a design's parameters: the sum of the rows' values."""
    return csr_matrix((values, (keys, np.arange(len(keys))))) @ design
