"""Sorting lists by score plus an offset for each kind of candidate.

Candidates of one kind share their offset, so their order among themselves is settled before any offset is known. The
best of each kind line up once, and sorting under any offsets is then a merge of those lines:

    scores    M1 9, M2 8, F1 7, M3 6, F2 2
    lines     women: F1 7, F2 2     men: M1 9, M2 8, M3 6
    offsets   women + 1.5    gives  M1 9, F1 8.5, M2 8
"""

from typing import NamedTuple

import numpy as np

from fairloop.jit import kernel

_TILE = 8  # lists that are merged in step, since each step of one list waits for the one before
_LAST = np.iinfo(np.int32).max  # the column of the gap that ends a line


class Placed(NamedTuple):
    columns: np.ndarray  # lists by places: of the candidate that goes there
    kinds: np.ndarray  # likewise
    totals: np.ndarray  # each list's sum of weight times value, offsets included


class Contenders(NamedTuple):
    """The candidates that some offsets could bring into the first places of some lists. A row for each list."""

    values: np.ndarray  # line after line, each falling and ended by a gap of minus infinity
    columns: np.ndarray  # of those candidates
    starts: np.ndarray  # of each kind's line
    given_kinds: np.ndarray  # of the first places, as the recommender filled them
    stays: np.ndarray  # whether a place keeps what it has
    ranges: np.ndarray  # from the best value to the worst

    @classmethod
    def of(
        cls,
        kinds: np.ndarray,
        values: np.ndarray,
        count: int,
        places: int,
        offered: int,
        pinned: np.ndarray | None = None,
        falling: bool = False,
    ) -> Contenders:
        """`kinds` and `values` are lists by candidates, and `values` may have one row for all.

        A candidate of a negative kind stays where it is, as a pinned one does. Of each of the `count` kinds, only the
        first `offered` take part: a block holds the candidates of all strategies, and none may depend on its company.
        Where the values are `falling` along each list, a list is read only until all its lines are full.
        """
        lists, width = len(kinds), min(kinds.shape[1], count * places) + count
        moving = kinds if pinned is None else np.where(pinned, np.int16(-1), kinds)
        lines = np.empty((lists, width)), np.empty((lists, width), np.int32), np.empty((lists, count), np.int32)
        ranges = np.empty(lists)
        _line_up(moving, values, places, offered, falling, *lines, ranges)
        return cls(*lines, kinds[:, :places].copy(), moving[:, :places] < 0, ranges)

    def without(self, unserved: np.ndarray) -> Contenders:
        """With these places left empty."""
        return self._replace(
            given_kinds=np.where(unserved, np.int16(-1), self.given_kinds), stays=self.stays | unserved
        )

    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each."""
        rows, places = np.nonzero(self.columns != _LAST)
        return rows, self.columns[rows, places]

    def placed(self, offsets: np.ndarray, row_of_list: np.ndarray, weights: np.ndarray | None = None) -> Placed:
        """`offsets` is rows by kinds. Of equal candidates, the earlier comes first. Only `totals` needs weights."""
        weights = np.zeros((1, self.stays.shape[1])) if weights is None else weights
        placed = Placed(np.empty(self.stays.shape, np.int32), self.given_kinds.copy(), np.empty(len(self.stays)))
        _merge(self.values, self.columns, self.starts, self.stays, offsets, row_of_list, weights, *placed)
        return placed


@kernel
def _line_up(
    kinds: np.ndarray,
    scores: np.ndarray,
    places: int,
    offered: int,
    falling: bool,
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    ranges: np.ndarray,
) -> None:
    """Keep the best `places` of each kind. Indices are unsigned, which numba does not check for wrapping around."""
    count = starts.shape[1]
    seen = np.empty(count, np.int64)
    line_values, line_columns = np.empty((count, places)), np.empty((count, places), np.int32)
    for row in range(len(kinds)):
        seen[:] = 0
        wanted = count * places if falling else -1  # candidates, until all lines are full
        scored = np.uint64(min(row, len(scores) - 1))
        for column in range(np.uint64(kinds.shape[1])):
            if kinds[row, column] < 0:
                continue
            kind, value = np.uint16(kinds[row, column]), np.float64(scores[scored, column])
            earlier = seen[kind]
            seen[kind] += 1
            if earlier >= places and (value <= line_values[kind, np.uint64(places - 1)] or earlier >= offered):
                continue
            # An insertion sort, which has nothing to move unless artists' offsets have changed the scores' order.
            place = min(earlier, places - 1)
            while place and line_values[kind, np.uint64(place - 1)] < value:
                line_values[kind, np.uint64(place)] = line_values[kind, np.uint64(place - 1)]
                line_columns[kind, np.uint64(place)] = line_columns[kind, np.uint64(place - 1)]
                place -= 1
            line_values[kind, np.uint64(place)], line_columns[kind, np.uint64(place)] = value, column
            if not (wanted := wanted - 1):
                break
        start, best, worst = np.uint64(0), -np.inf, np.inf
        for line in range(count):
            starts[row, line], length = start, np.uint64(min(seen[line], places))
            for place in range(length):
                values[row, start + place], columns[row, start + place] = (
                    line_values[line, place],
                    line_columns[line, place],
                )
            if length:
                best, worst = max(best, line_values[line, 0]), min(worst, line_values[line, length - np.uint64(1)])
            values[row, start + length], columns[row, start + length] = -np.inf, _LAST
            start += length + np.uint64(1)
        columns[row, start:] = _LAST
        ranges[row] = max(0.0, best - worst)


@kernel
def _merge(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    stays: np.ndarray,
    offsets: np.ndarray,
    row_of_list: np.ndarray,
    weights: np.ndarray,
    placed_columns: np.ndarray,
    placed_kinds: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill each free place with the best of the candidates who head their lines."""
    count = starts.shape[1]
    heads, head_values = np.empty((_TILE, count), np.uint32), np.empty((_TILE, count))
    totals[:] = 0
    for first in range(0, len(values), _TILE):
        lists = np.uint64(min(_TILE, len(values) - first))
        for lane in range(lists):
            row = np.uint64(first) + lane
            for kind in range(count):
                heads[lane, kind] = starts[row, kind]
                head_values[lane, kind] = values[row, heads[lane, kind]] + offsets[np.uint32(row_of_list[row]), kind]
        for place in range(stays.shape[1]):
            for lane in range(lists):
                row = np.uint64(first) + lane
                offsets_row, weight = np.uint32(row_of_list[row]), weights[min(row, np.uint64(len(weights) - 1)), place]
                if stays[row, place]:
                    staying = placed_kinds[row, place]
                    placed_columns[row, place] = place
                    totals[row] += weight * offsets[offsets_row, np.uint16(max(0, staying))] * (staying >= 0)
                    continue
                best, value, tied = 0, head_values[lane, 0], False
                for kind in range(1, count):
                    tied |= (head_values[lane, kind] == value) & (value > -np.inf)
                    best += (kind - best) * (head_values[lane, kind] > value)
                    value = max(value, head_values[lane, kind])
                for kind in range(count if tied else 0):
                    if (
                        head_values[lane, kind] == value
                        and columns[row, heads[lane, kind]] < columns[row, heads[lane, best]]
                    ):
                        best = kind
                chosen = np.uint32(best)
                head = heads[lane, chosen]
                placed_columns[row, place], placed_kinds[row, place] = columns[row, head], chosen
                totals[row] += weight * value
                heads[lane, chosen] = following = np.uint32(head + np.uint32(1))
                head_values[lane, chosen] = values[row, following] + offsets[offsets_row, chosen]
