"""The unit of all work after training: a fixed set of lists."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from fairloop.core.attention import log_discount

# Random draws are keyed by block and sums are merged in block order, so this is part of every result.
BLOCK_SIZE = 2048

END, EMPTY_PLACE = -1, -2  # in place of an item
# What other tools put where a list has no item, or to keep one out.
PADDING_IDS = ("-1", "-1.0", "[PAD]")
MASKED_SCORE = -1e38  # or less


def block_ranges(listeners: int) -> list[range]:
    return [range(start, min(start + BLOCK_SIZE, listeners)) for start in range(0, listeners, BLOCK_SIZE)]


def rank_weights(length: int) -> np.ndarray:
    """What stands in for the scores of a list that has none."""
    return log_discount(length)


@dataclass(frozen=True, eq=False)
class Lists:
    """One ranked list a row, best first; both arrays are C-contiguous and of one shape."""

    items: np.ndarray  # int32; END from where a list ends
    scores: np.ndarray | None  # float32 or float64; finite, 0 from where a list ends


@dataclass(frozen=True, eq=False)
class ListIndex:
    """Whose lists a block holds. A listener's lists lie next to each other, and never in two blocks."""

    number: int  # of the block
    listeners: np.ndarray  # each list's listener, as a row number
    context: pa.Table | None = None  # a row for each list, with the columns that tell it from the listener's others
    by: Mapping[str, pa.ChunkedArray] = field(default_factory=dict)  # to break down by: dictionaries of texts or days
    listed: np.ndarray | None = None  # false for the empty list of a listener who has none

    @classmethod
    def of(cls, rows: range) -> ListIndex:
        return cls(rows.start // BLOCK_SIZE, np.arange(rows.start, rows.stop))

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.listeners, prepend=-1))

    @cached_property
    def distinct(self) -> np.ndarray:
        return self.listeners[self._firsts]

    @cached_property
    def listener_of_list(self) -> np.ndarray:
        """As a place in `distinct`."""
        return np.repeat(np.arange(len(self._firsts)), np.diff(self._firsts, append=len(self.listeners)))

    def rows_of(self, matrix: csr_matrix | None) -> csr_matrix | None:
        """For each list, its listener's row."""
        return None if matrix is None else matrix[self.listeners]


class Carried(NamedTuple):
    """The other columns of supplied lists."""

    table: pa.Table
    rows: np.ndarray  # of each candidate


@dataclass(frozen=True, eq=False)
class ListBlock:
    """Some lists as their recommender made them."""

    index: ListIndex
    items: np.ndarray  # as in Lists
    scores: np.ndarray | None  # falling along each row; None where only the order is known
    given_scores: np.ndarray | None  # which may rise along a row, or be NaN
    clicks: np.ndarray | None = None
    carried: Carried | None = None
    pinned: np.ndarray | None = None  # the items that stand where their scores would not put them

    def picked(self, order: np.ndarray) -> ListBlock:
        """With the candidates that `order` gives for each place."""
        numbers = self.scores, self.given_scores, self.clicks, self.pinned
        scores, given, clicks, pinned = (None if values is None else picked(values, order, 0) for values in numbers)
        carried = self.carried and self.carried._replace(rows=picked(self.carried.rows, order, END))
        return ListBlock(self.index, picked(self.items, order, END), scores, given, clicks, carried, pinned)


def items_scores(lists: ListBlock | Block) -> np.ndarray | None:
    """Each item's own score, wherever it stands. One without takes that of its place."""
    if lists.scores is None or lists.given_scores is None or lists.given_scores is lists.scores:
        return lists.scores
    return np.where(np.isnan(lists.given_scores), lists.scores, lists.given_scores)


def picked(values: np.ndarray, order: np.ndarray, padding: int) -> np.ndarray:
    """The columns that `order` gives for each row, until it says END."""
    return np.where(order == END, values.dtype.type(padding), np.take_along_axis(values, order, 1))


@dataclass(frozen=True, eq=False)
class Block:
    """Some lists with all that a strategy or a metric may know about their listeners, a row for each list."""

    index: ListIndex
    users: pa.Array | list[str]
    items: np.ndarray  # the candidates, as in Lists
    scores: np.ndarray | None  # as in ListBlock
    length: int  # the first `length` candidates are the recommender's own list
    cells: np.ndarray  # each list's, among those that the goals tell apart
    pinned: np.ndarray | None = None  # as in ListBlock
    played: csr_matrix | None = None  # the original training plays: a row for each listener, who may have many lists
    held_out: csr_matrix | None = None
    heard: csr_matrix | None = None  # simulated plays so far; None outside the loop
    barred: csr_matrix | None = None  # those of them that are left out of the lists
    clicks: np.ndarray | None = None  # beside the candidates
    cutoffs: np.ndarray | None = None  # how many places of each list a service has served
    given_scores: np.ndarray | None = None  # as in ListBlock

    @cached_property
    def history(self) -> csr_matrix | None:
        """`played`, with a row for each list. For a listener with very many, that takes much memory."""
        if self.played is None or len(self.index.distinct) == len(self.items):
            return self.played
        return self.played[self.index.listener_of_list]

    def unserved(self, places: int) -> np.ndarray | None:
        """Lists by the first places: whether the list was cut off before it."""
        return None if self.cutoffs is None else np.arange(places) >= self.cutoffs[:, None]

    @cached_property
    def scores_or_weights(self) -> np.ndarray:
        """Without scores, one row of rank weights for everybody."""
        return rank_weights(self.items.shape[1])[None] if self.scores is None else self.scores

    def only(self, rows: np.ndarray) -> Block:
        """Some of the lists, with no more than re-ranking and nDCG need."""
        by_list = "scores", "pinned", "held_out", "heard", "barred"
        return Block(
            ListIndex(self.index.number, self.index.listeners[rows]),
            pa.array(self.users).take(rows) if isinstance(self.users, list) else self.users.take(rows),
            self.items[rows],
            length=self.length,
            cells=self.cells[rows],
            **{name: None if (values := getattr(self, name)) is None else values[rows] for name in by_list},
        )

    def user_ids(self) -> list[str]:
        return self.users if isinstance(self.users, list) else self.users.to_pylist()


def falling(scores: np.ndarray) -> np.ndarray:
    """Scores for one list whose order is given, and is not theirs.

    The list keeps its order. Its scores are sorted and reassigned, so that the first item has the highest.
    A missing score is that of the item before.
    """
    known = np.flatnonzero(~np.isnan(scores))
    if not len(known):
        return rank_weights(len(scores))
    before = np.searchsorted(known, np.arange(len(scores)), "right") - 1
    return -np.sort(-scores[known[np.maximum(before, 0)]])
