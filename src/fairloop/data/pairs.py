"""Counting rows by a pair of ids, in memory that follows the distinct pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from fairloop.core.vocabulary import Vocabulary
from fairloop.data.batch import as_text

_LEAST_MERGE = 1 << 23


def encoded(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """A column's distinct ids as text, and each row's place among them."""
    codes = column.dictionary_encode()
    return as_text(codes.dictionary), np.asarray(codes.indices)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pair n is (left[rows[n]], right[columns[n]]), with the sum of its counts and its least time."""

    left: pa.Array
    right: pa.Array
    rows: np.ndarray
    columns: np.ndarray
    counts: np.ndarray
    times: np.ndarray | None

    @classmethod
    def of(cls, left: pa.Array, right: pa.Array, counts: pa.Array | None, times: pa.Array | None) -> "Pairs":
        (lefts, rows), (rights, columns) = encoded(left), encoded(right)
        amounts = np.ones(len(rows)) if counts is None else np.asarray(counts)
        return cls(
            lefts, rights, rows, columns, amounts, None if times is None else np.asarray(times)
        ).distinct()

    def distinct(self) -> "Pairs":
        """Each pair once, in order."""
        if not len(self.rows):
            return self
        column_bits = len(self.right).bit_length()
        count_bits = int(self.counts.max()).bit_length()
        keys = self.rows.astype(np.int64)
        keys <<= column_bits
        keys |= self.columns
        times = self.times
        if times is None and len(self.left).bit_length() + column_bits + count_bits < 64:
            # Sorting values is several times faster than sorting indices, so the count rides in the key.
            keys <<= count_bits
            keys |= self.counts.astype(np.int64)
            keys.sort()
            counts = keys & ((1 << count_bits) - 1)
            keys >>= count_bits
        else:
            order = np.argsort(keys)
            keys, counts, times = keys[order], self.counts[order], None if times is None else times[order]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        if len(starts) < len(keys):
            keys, counts = keys[starts], np.add.reduceat(counts, starts)
            times = None if times is None else np.minimum.reduceat(times, starts)
        rows, columns = (
            (keys >> column_bits).astype(np.int32),
            (keys & ((1 << column_bits) - 1)).astype(np.int32),
        )
        return Pairs(self.left, self.right, rows, columns, counts, times)

    def renumbered(self, left: Vocabulary, right: Vocabulary) -> "Pairs":
        rows, columns = left.index(self.left)[self.rows], right.index(self.right)[self.columns]
        return Pairs(left.ids, right.ids, rows, columns, self.counts, self.times).distinct()

    def matrix(self) -> csr_matrix:
        indptr = np.searchsorted(self.rows, np.arange(len(self.left) + 1, dtype=np.int32))
        shape = len(self.left), len(self.right)
        return csr_matrix((self.counts.astype(np.float64), self.columns, indptr), shape=shape)


class PairCounter:
    """Adds up Pairs. It merges once the new rival the old in number, so each is sorted only a few times."""

    def __init__(self) -> None:
        self._parts: list[Pairs] = []
        self._new = 0

    def add(self, pairs: Pairs) -> None:
        self._parts.append(pairs)
        self._new += len(pairs.rows)
        if self._new > max(_LEAST_MERGE, len(self._parts[0].rows)):
            self.total()

    def total(self) -> Pairs:
        parts, self._parts, self._new = self._parts, [], 0
        if len(parts) > 1:
            left, rows = _united([part.left for part in parts], [part.rows for part in parts])
            right, columns = _united([part.right for part in parts], [part.columns for part in parts])
            counts = np.concatenate([part.counts for part in parts])
            times = [part.times for part in parts if part.times is not None]
            parts.clear()
            parts.append(
                Pairs(left, right, rows, columns, counts, np.concatenate(times) if times else None).distinct()
            )
        self._parts = parts
        return parts[0]


def _united(ids: Sequence[pa.Array], places: Sequence[np.ndarray]) -> tuple[pa.Array, np.ndarray]:
    united, numbers = encoded(pa.concat_arrays(ids))
    starts = np.cumsum([0, *map(len, ids)])
    return united, np.concatenate(
        [numbers[start:][place] for start, place in zip(starts, places, strict=False)]
    )
