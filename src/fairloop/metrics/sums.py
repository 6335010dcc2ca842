"""The sums of each list of a block, in the shape that the metrics use.

Arrays are cut-offs by columns by lists, with 1 for an axis that does not apply. The columns are the
groups, then `promoted`, `all` and the labelled items together.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.clicks.forecast import Expected, Forecaster
from fairloop.core.attention import PlaceWeights, log_discount
from fairloop.core.block import END, Block, ListIndex, items_scores
from fairloop.core.dataset import Catalogue
from fairloop.core.groups import ALL, PROMOTED, Groups
from fairloop.exposure import exposure_by_row
from fairloop.metrics import kernels
from fairloop.metrics.arrays import by_cell, inverse
from fairloop.simd import DOUBLE_LANES, padded

PROMOTED_COLUMN, ALL_COLUMN, LABELLED_COLUMN = -3, -2, -1
BASES = slice(ALL_COLUMN, None)  # the two columns that the others are shares of
LEADS = "female", PROMOTED
SEGMENTED = (
    "exposure",
    "exposure_gap",
    "ndcg",
    "score_loss",
    "changed",
    "click_share",
    "click_rate",
    "expected_clicks",
    "missing",
)
_SEGMENTED_GROUPS = 8
_COUNTED_PLACES = 100


def flag(values: np.ndarray) -> np.ndarray:
    """1 where a value is above 0, and otherwise 0."""
    return (values > 0).astype(float)


def by_listener(index: ListIndex, values: np.ndarray) -> np.ndarray:
    """Add up the last axis, which is the list."""
    if len(index.distinct) == len(index.listeners):
        return values
    return by_cell(values, index.listener_of_list, len(index.distinct))


@dataclass(frozen=True, eq=False)
class Gauge:
    """What is measured, and how."""

    catalogue: Catalogue
    cutoffs: tuple[int, ...]
    shown: int
    popularity: np.ndarray | None = None
    round: int = 0
    plays_per_listen: int = 0
    only: tuple[str, ...] | None = None  # measure these metrics alone
    own: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    paired: tuple[str, ...] = (
        "ndcg",
        "precision",
        "score_loss",
        "discovered",
        "exposure",
        "expected_clicks",
        "newcomers",
    )  # kept by listener
    segmented: bool = False  # also keep what segments need
    folded: bool = False  # also keep what the intervals of `breadth.py` need
    keep_listeners: bool = False  # of every metric, for --export
    attention: PlaceWeights = field(default_factory=PlaceWeights)
    forecaster: Forecaster | None = None  # of clicks
    newcomers: np.ndarray | None = None  # flags the items whose artists came after the date of a replay

    @property
    def groups(self) -> Groups:
        return self.catalogue.groups

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.groups.names, PROMOTED, ALL)

    @cached_property
    def columns(self) -> np.ndarray:
        """Columns by groups: which groups each column adds up."""
        groups = self.groups
        return np.vstack(
            [np.eye(len(groups.names), dtype=bool), groups.promoted, groups.labelled | True, groups.labelled]
        )

    @cached_property
    def shares_of_labels(self) -> np.ndarray:
        """Columns by labels."""
        return self.columns @ self.groups.shares.T

    @cached_property
    def members(self) -> np.ndarray:
        """Each label's share in each column, as `kernels.scan` takes them."""
        table = self.shares_of_labels
        whole = np.pad(table, ((0, -len(table) % DOUBLE_LANES), (0, 0))).reshape(-1, DOUBLE_LANES, table.shape[1])
        return np.ascontiguousarray(whole.transpose(0, 2, 1), float)

    @cached_property
    def items_of_columns(self) -> list[np.ndarray]:
        return [np.flatnonzero(wanted[self.groups.codes]) for wanted in self.columns[:LABELLED_COLUMN]]

    @cached_property
    def bases(self) -> np.ndarray:
        """The column that each column is a share of: the labelled items, or for the unlabelled, all."""
        return np.where(np.append(self.groups.labelled, [True, False, True]), LABELLED_COLUMN, ALL_COLUMN)

    def for_each_column(self, values: np.ndarray) -> np.ndarray:
        """Values of just the two bases, repeated for the columns that have those. Any others stay as they are."""
        return values.take(self.bases, -2) if values.shape[-2] == 2 else values

    @cached_property
    def missing_states(self) -> np.ndarray:
        """1 for each item whose label is missing, and 0 for the others; and -1 for the numbers that are no item."""
        return np.append(self.catalogue.missing, [-1, -1]).astype(np.int16)

    @cached_property
    def paired_groups(self) -> tuple[str, ...]:
        """Women and the promoted groups; for segments, also the largest of the others."""
        groups = self.groups
        sizes = np.bincount(groups.codes, minlength=len(groups.names)) * groups.labelled
        largest = [groups.names[code] for code in np.argsort(-sizes, kind="stable")[:_SEGMENTED_GROUPS] if sizes[code]]
        return tuple(name for name in self.names if name in (*LEADS, *largest * self.segmented))

    @property
    def counted_places(self) -> int:
        """So many of the first places have their groups counted, for the report."""
        return min(_COUNTED_PLACES, self.cutoffs[-1])

    @cached_property
    def k(self) -> np.ndarray:
        return np.array(self.cutoffs, float)[:, None, None]

    @cached_property
    def discount(self) -> np.ndarray:
        """Of nDCG."""
        return log_discount(self.cutoffs[-1])

    @cached_property
    def measures(self) -> kernels.Measures:
        plays = np.zeros(0) if self.popularity is None else self.popularity
        return kernels.Measures(np.array(self.cutoffs), self.discount, self.groups.label_codes, self.members, plays)


class ListenerSums:
    """What holds for a block whatever is shown to it."""

    def __init__(self, block: Block, gauge: Gauge) -> None:
        self.block, self.gauge = block, gauge
        self.listed = (block.items[None, None, :, 0] != END).astype(float)
        self.weights = gauge.attention.of_lists(block.cells, gauge.cutoffs[-1])
        self.remaining = self.found = None
        if block.held_out is not None:
            self.remaining = block.held_out
            if block.heard is not None:
                self.found = block.held_out.multiply(block.heard.sign()).tocsr()
            if block.barred is not None:  # a held-out item that cannot be listed does not count
                self.remaining = block.held_out - block.held_out.multiply(block.barred.sign())

    def _by_column(self, matrix: csr_matrix, weighted: bool = False) -> np.ndarray:
        gauge, sums = self.gauge, np.zeros((1, len(self.gauge.columns), matrix.shape[0]))
        rows = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
        values = matrix.data.astype(float) if weighted else np.ones(matrix.nnz)
        kernels.add_by_column(*rows, values, gauge.groups.label_codes, gauge.members, sums[0])
        return sums

    def _of_plays(self, weighted: bool) -> np.ndarray:
        return self._by_column(self.block.played, weighted).take(self.block.index.listener_of_list, axis=-1)

    @cached_property
    def reaching(self) -> np.ndarray:
        """For each of the counted places, how many listeners have a list that reaches it. No rule changes that."""
        places = self.gauge.counted_places
        items = self.block.items[:, : min(places, self.block.length)]
        lengths, short = np.full(len(items), items.shape[1]), items[:, -1] == END  # most lists fill all their places
        lengths[short] = (items[short] != END).sum(axis=1)
        longest = np.maximum.reduceat(lengths, np.flatnonzero(np.diff(self.block.index.listeners, prepend=-1)))
        return np.cumsum(np.bincount(longest, minlength=places + 1)[::-1])[::-1][1:]

    @cached_property
    def history(self) -> np.ndarray:
        return self._of_plays(weighted=False) * self.listed

    @cached_property
    def test(self) -> np.ndarray:
        return self._by_column(self.block.held_out) * self.listed

    @cached_property
    def held(self) -> np.ndarray:
        """The held-out items that can still be hit, of listeners without a list too."""
        return self._by_column(self.remaining)

    @cached_property
    def holds_out(self) -> np.ndarray:
        return flag(self.held)

    @cached_property
    def history_shares(self) -> tuple[np.ndarray, np.ndarray]:
        return self.shares(self.history)

    @cached_property
    def play_shares(self) -> tuple[np.ndarray, np.ndarray]:
        return self.shares(self._of_plays(weighted=True) * self.listed)

    @cached_property
    def test_shares(self) -> tuple[np.ndarray, np.ndarray]:
        return self.shares(self.test)

    @cached_property
    def history_roots(self) -> tuple[np.ndarray, np.ndarray]:
        return self.roots(self.history_shares)

    @cached_property
    def test_roots(self) -> tuple[np.ndarray, np.ndarray]:
        return self.roots(self.test_shares)

    def roots(self, shares: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The square roots of the labelled groups' shares, and one flag for them all."""
        return np.sqrt(shares[0][:, np.flatnonzero(self.gauge.groups.labelled)]), shares[1][:, LABELLED_COLUMN, None]

    def shares(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each listener's share of each column, and for each base a flag for where that is defined."""
        shares = self.gauge.for_each_column(inverse(counts[:, BASES]))
        shares *= counts
        return shares, flag(counts[:, BASES])

    @cached_property
    def listened(self) -> np.ndarray:
        simulated = self._by_column(self.block.heard, True) * self.gauge.plays_per_listen
        return self._of_plays(weighted=True) + simulated

    @cached_property
    def ideal(self) -> np.ndarray:
        """One over the best possible gain, or 0."""
        best = np.append(0, 1 / np.cumsum(self.gauge.discount))
        return best[np.minimum(self.held, self.gauge.k).astype(np.intp)]

    @cached_property
    def own_scores(self) -> np.ndarray:
        block, cutoffs = self.block, np.array(self.gauge.cutoffs)
        sums = np.empty((len(block.items), len(cutoffs), 3))
        kernels.own_scores(block.items, block.scores_or_weights, block.length, cutoffs, self.weights, sums)
        return sums

    @cached_property
    def marked(self) -> kernels.Marked:
        empty = csr_matrix((len(self.block.items), 1))
        matrices = [empty if matrix is None else matrix for matrix in (self.remaining, self.block.heard)]
        return kernels.Marked(
            *(part.astype(np.int32) for matrix in matrices for part in (matrix.indptr, matrix.indices))
        )


class ListSums:
    """The sums of one stage's lists. `order` gives, for each place, the candidate that is shown there.

    Most are in `by_group` and `by_list`, whose fields `kernels.ByGroup` and `kernels.ByList` explain.
    """

    def __init__(self, listeners: ListenerSums, order: np.ndarray) -> None:
        self.listeners, self.gauge, self.order = listeners, listeners.gauge, order
        block, gauge, count = listeners.block, listeners.gauge, len(order)
        self.items = np.empty((count, min(order.shape[1], gauge.cutoffs[-1])), np.int32)
        self.places = np.zeros((gauge.counted_places, len(gauge.groups.labels)), np.int64)  # the count of each label
        cuts, columns, fields = len(gauge.cutoffs), len(gauge.columns), len(kernels.ByGroup._fields)
        # An odd count of cache lines a row, or the rows would all compete for the same cache sets.
        room = padded(count, 2 * DOUBLE_LANES) + DOUBLE_LANES
        has_plays = block.held_out is not None or gauge.popularity is not None
        filled = fields if has_plays else kernels.ByGroup._fields.index("plays")  # from there on, all would be zeros
        by_group = np.empty((filled, cuts, columns, room))
        by_list = np.empty((len(kernels.ByList._fields), cuts, 1, room))
        lists = kernels.Ranked(block.items, block.scores_or_weights, listeners.own_scores, order, listeners.weights)
        kernels.scan(lists, listeners.marked, gauge.measures, self.items, self.places, by_group, by_list)
        zeros = np.broadcast_to(0.0, (fields - filled, cuts, columns, count))
        self.by_group = kernels.ByGroup(*by_group[..., :count], *zeros)
        self.by_list = kernels.ByList(*by_list[..., :count])
        if gauge.groups.has_fractions:  # a group's first place is that of the first band with any share in it
            as_whole, again = gauge.measures._replace(members=np.sign(gauge.members)), np.empty_like(by_group)
            kernels.scan(lists, listeners.marked, as_whole, self.items, self.places[:0], again, by_list)
            self.by_group = self.by_group._replace(first=kernels.ByGroup(*again[..., :count], *zeros).first)

    def by_listener(self, values: np.ndarray) -> np.ndarray:
        """The attention is the numerator of several metrics, and is added up only once."""
        return (
            self._weight_by_listener
            if values is self.by_group.weight
            else by_listener(self.listeners.block.index, values)
        )

    @cached_property
    def _weight_by_listener(self) -> np.ndarray:
        return by_listener(self.listeners.block.index, self.by_group.weight)

    @cached_property
    def clicks(self) -> np.ndarray:
        """Of the lists as they were given."""
        block, gauge = self.listeners.block, self.gauge
        assert block.clicks is not None
        lists, places = np.nonzero(block.clicks[:, : self.items.shape[1]])
        shape = len(gauge.cutoffs), len(gauge.groups.labels), len(self.items)
        labels = gauge.groups.label_codes[block.items[lists, places]]
        cells = np.searchsorted(gauge.cutoffs, places, "right"), labels, lists
        by_band = np.bincount(np.ravel_multi_index(cells, shape), block.clicks[lists, places], np.prod(shape))
        return gauge.shares_of_labels @ by_band.reshape(shape).cumsum(axis=0)

    @cached_property
    def expected(self) -> Expected:
        """In the shown places."""
        block, gauge = self.listeners.block, self.gauge
        given_scores = items_scores(block)
        assert gauge.forecaster and block.scores is not None and given_scores is not None
        scores = np.take_along_axis(given_scores, self.order[:, : gauge.shown], 1)
        return gauge.forecaster.expected(self.items[:, : gauge.shown], scores, block.scores[:, 0], block.cells)

    @cached_property
    def expected_clicks(self) -> np.ndarray:
        return self._by_column(self.expected.clicks[..., 0].astype(float))

    @cached_property
    def newcomers(self) -> np.ndarray:
        """The attention of the shown places that hold one."""
        assert self.gauge.newcomers is not None
        items = self.items[:, : self.gauge.shown]
        return self._by_column(self.listeners.weights[:, : items.shape[1]] * self.gauge.newcomers[items])

    def _by_column(self, of_shown_places: np.ndarray) -> np.ndarray:
        gauge, items = self.gauge, self.items[:, : self.gauge.shown]
        labels = np.where(items >= 0, gauge.groups.label_codes[items], np.int16(-1))
        lists = np.arange(len(items), dtype=np.int32)
        by_label = exposure_by_row(labels, of_shown_places, len(gauge.groups.labels), lists, len(lists))
        return (gauge.shares_of_labels @ by_label.T)[None]

    @cached_property
    def hits_per_place(self) -> np.ndarray:
        return self.by_group.hits / self.gauge.k

    @cached_property
    def present(self) -> np.ndarray:
        return flag(self.by_group.items)

    @cached_property
    def root_share(self) -> tuple[np.ndarray, np.ndarray]:
        return self.listeners.roots(self.share)

    @cached_property
    def share(self) -> tuple[np.ndarray, np.ndarray]:
        return self.listeners.shares(self.by_group.items)
