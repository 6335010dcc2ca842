"""Counting rows by a pair of ids, in memory that follows the distinct pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from fairloop.core.vocabulary import Vocabulary, are_dense, plain_numbers, renumbered
from fairloop.formats.batch import as_text, is_text

_LEAST_MERGE = 1 << 23

# Some distinct ids and each row's place among them; or None, and ids that are small numbers themselves.
Side = tuple[pa.Array | None, np.ndarray]


def encoded(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """A column's distinct ids as text, and each row's place among them."""
    if isinstance(column, pa.Array) and len(column) and not column.null_count:
        if pa.types.is_dictionary(column.type):
            used, places = renumbered(column.indices.to_numpy())
            return as_text(column.dictionary.take(used)), places
        numbers = column.to_numpy() if pa.types.is_integer(column.type) else None
        if numbers is not None and are_dense(numbers):
            used, places = renumbered(numbers)
            return as_text(pa.array(used)), places
    codes = pc.dictionary_encode(column, null_encoding="encode")
    return as_text(codes.dictionary), np.asarray(codes.indices)


def _side(column: pa.Array) -> Side:
    """Ids that are plain numbers need no hashing until the rows have been counted."""
    return (
        encoded(column) if (numbers := plain_numbers(column) if is_text(column) else None) is None else (None, numbers)
    )


def _with_ids(side: Side) -> tuple[pa.Array, np.ndarray]:
    return encoded(pa.array(side[1])) if side[0] is None else side


def _united(sides: Sequence[Side]) -> Side:
    if all(ids is None for ids, _ in sides):
        return None, np.concatenate([numbers for _, numbers in sides])
    ids, places = zip(*map(_with_ids, sides), strict=True)
    united, numbers = encoded(pa.concat_arrays(ids))
    starts = np.cumsum([0, *map(len, ids)])
    return united, np.concatenate([numbers[start:][place] for start, place in zip(starts, places, strict=False)])


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pair n is (left[rows[n]], right[columns[n]]), with the sum of its counts and its least time.

    Rows from the time `apart_from` on are added up only where their times are equal too, so such a pair may stand
    several times. Until a PairCounter has totalled them, `left` and `right` may be None, as in Side.
    """

    left: pa.Array
    right: pa.Array
    rows: np.ndarray
    columns: np.ndarray
    counts: np.ndarray  # int64, or float64 where some are fractions
    times: np.ndarray | None
    apart_from: float | None = None

    @classmethod
    def of(
        cls,
        left: pa.Array,
        right: pa.Array,
        counts: pa.Array | None,
        times: pa.Array | None,
        apart_from: float | None = None,
    ) -> Pairs:
        (lefts, rows), (rights, columns) = _side(left), _side(right)
        amounts = np.ones(len(rows), np.int64) if counts is None else np.asarray(counts)
        if counts is not None and (amounts == np.floor(amounts)).all():
            amounts = amounts.astype(np.int64)
        pairs = cls(lefts, rights, rows, columns, amounts, None if times is None else np.asarray(times), apart_from)
        return pairs.distinct() if counts is None else pairs  # rows with counts seldom repeat

    def distinct(self) -> Pairs:
        """Each pair once, in order."""
        if not len(self.rows):
            return self
        row_bits, column_bits, count_bits = (
            int(part.max()).bit_length() for part in (self.rows, self.columns, self.counts)
        )
        keys = np.left_shift(self.rows, column_bits, dtype=np.int64)
        keys |= self.columns
        times = self.times
        if times is None and self.counts.dtype == np.int64 and row_bits + column_bits + count_bits < 64:
            # Sorting values is several times faster than sorting indices, so the count rides in the key.
            keys <<= count_bits
            keys |= self.counts
            keys.sort()
            counts = keys & ((1 << count_bits) - 1)
            keys >>= count_bits
        else:
            order = np.argsort(keys) if times is None or self.apart_from is None else np.lexsort((times, keys))
            keys, counts, times = keys[order], self.counts[order], None if times is None else times[order]
        differs = keys[1:] != keys[:-1]
        if times is not None and self.apart_from is not None:
            differs |= (times[1:] >= self.apart_from) & (times[1:] != times[:-1])
        ends = np.flatnonzero(np.append(differs, True))
        if len(ends) < len(keys):
            if counts.dtype == np.int64:  # a running sum is the faster, but would round fractions
                counts = np.diff(np.cumsum(counts, out=counts)[ends], prepend=0)
            else:
                counts = np.add.reduceat(counts, np.append(0, ends[:-1] + 1))
            keys = keys[ends]
            times = None if times is None else np.minimum.reduceat(times, np.append(0, ends[:-1] + 1))
        columns = keys.astype(np.int32) & np.int32((1 << column_bits) - 1)
        keys >>= column_bits
        return replace(self, rows=keys.astype(np.int32), columns=columns, counts=counts, times=times)

    def renumbered(self, left: Vocabulary, right: Vocabulary) -> Pairs:
        rows, columns = left.index(self.left)[self.rows], right.index(self.right)[self.columns]
        return replace(self, left=left.ids, right=right.ids, rows=rows, columns=columns).distinct()

    def matrix(self) -> csr_matrix:
        indptr = np.searchsorted(self.rows, np.arange(len(self.left) + 1, dtype=np.int32))
        shape = len(self.left), len(self.right)
        return csr_matrix((self.counts.astype(np.float64), self.columns, indptr), shape=shape)


class PairCounter:
    """Adds up Pairs. It merges once the new outnumber the old, so each is sorted only a few times."""

    def __init__(self) -> None:
        self._parts: list[Pairs] = []
        self._new = 0

    def add(self, pairs: Pairs) -> None:
        self._parts.append(pairs)
        self._new += len(pairs.rows)
        if self._new > max(_LEAST_MERGE, 2 * len(self._parts[0].rows)):
            self._parts, self._new = [self._joined().distinct()], 0

    def _joined(self) -> Pairs:
        parts, self._parts = self._parts, []
        left, rows = _united([(part.left, part.rows) for part in parts])
        right, columns = _united([(part.right, part.columns) for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        times = [part.times for part in parts if part.times is not None]
        return Pairs(left, right, rows, columns, counts, np.concatenate(times) if times else None, parts[0].apart_from)

    def total(self) -> Pairs:
        """Call it once, at the end. A pair may still stand several times, since `renumbered` will sort them anyway."""
        pairs = self._joined()
        (left, rows), (right, columns) = (_with_ids((pairs.left, pairs.rows)), _with_ids((pairs.right, pairs.columns)))
        return replace(pairs, left=left, right=right, rows=rows, columns=columns)
