"""One pass over the lists, gathering the sums that all metrics are made of.

`scores` and `weights` have a row for each list, or one for all.
"""

from typing import NamedTuple

import numpy as np

from fairloop.core.block import END
from fairloop.jit import inner_kernel, kernel
from fairloop.simd import (
    DOUBLE_LANES,
    LINE,
    add_times,
    larger_times,
    load_doubles,
    prefetch,
    splat_doubles,
    store_columns,
    store_doubles,
)

# The marks of an item. For each plain int, numba would compile `_mark` anew.
_CLEAR, _HELD, _HEARD, _HELD_CANDIDATE = map(np.uint8, (0, 1, 2, 8))
_BITS = (np.arange(16)[:, None] >> np.arange(DOUBLE_LANES) & 1).astype(float)


@kernel
def own_scores(
    candidates: np.ndarray,
    scores: np.ndarray,
    length: int,
    cutoffs: np.ndarray,
    weights: np.ndarray,
    as_listed: np.ndarray,
) -> None:
    """For each list and cut-off: its summed w, its summed w * score, and the score of its last item.

    Scores count from the list's best, so that a large constant rounds no difference away.
    """
    for row in range(len(candidates)):
        scored, end = np.uint64(min(row, len(scores) - 1)), _end(candidates, row, length)
        weighed = np.uint64(min(row, len(weights) - 1))
        best, start, weight, score = np.float64(scores[scored, 0]), 0, 0.0, 0.0
        for cut in range(len(cutoffs)):
            for place in range(np.uint64(start), np.uint64(min(cutoffs[cut], end))):
                if candidates[row, place] >= 0:
                    weight, score = (
                        weight + weights[weighed, place],
                        score + weights[weighed, place] * (scores[scored, place] - best),
                    )
            start = cutoffs[cut]
            as_listed[row, cut, 0], as_listed[row, cut, 1], as_listed[row, cut, 2] = (
                weight,
                score,
                scores[scored, max(0, end - 1)] - best,
            )


@inner_kernel
def _end(candidates: np.ndarray, row: int, most: int) -> int:
    while most and candidates[row, most - 1] == END:
        most -= 1
    return most


@inner_kernel
def _given_up(as_listed: np.ndarray, row: int, cut: int, score: float, lowest: float) -> float:
    """`lowest` is the score of the furthest candidate that is shown."""
    height = as_listed[row, cut, 1] - min(lowest, as_listed[row, cut, 2]) * as_listed[row, cut, 0]
    return (as_listed[row, cut, 1] - score) / height if height > 0 else 0.0


@inner_kernel
def _mark(rows: np.ndarray, indices: np.ndarray, row: int, mark: int, marks: np.ndarray) -> None:
    """Add the mark to a row's items; a mark of 0 clears them."""
    for j in range(rows[row], rows[row + 1]):
        item = np.uint32(indices[np.uint32(j)])
        marks[item] = marks[item] | mark if mark else 0


class Ranked(NamedTuple):
    """Some lists, a row each. `scores` and `weights` may have one row for all."""

    candidates: np.ndarray  # items, as the recommender ordered them
    scores: np.ndarray  # of those candidates
    as_listed: np.ndarray  # what `own_scores` gives
    order: np.ndarray  # for each place, the column of the candidate that is shown there
    weights: np.ndarray  # the attention of each place


class Marked(NamedTuple):
    """Two sparse matrices of lists by items, each as its rows' starts and its column numbers."""

    held_starts: np.ndarray
    held: np.ndarray  # the held-out items
    heard_starts: np.ndarray
    heard: np.ndarray  # those heard in the simulation


class Measures(NamedTuple):
    """What is the same for all lists of a run."""

    cutoffs: np.ndarray  # rising
    discount: np.ndarray  # of each place, for nDCG
    labels: np.ndarray  # of each item
    members: np.ndarray  # `members[c // 8, label, c % 8]` is the share that a label has in column c
    popularity: np.ndarray  # of each item; empty without a history


class ByGroup(NamedTuple):
    """Each is cut-offs by columns by lists. A column is a group, or several together."""

    items: np.ndarray  # how many are listed
    weight: np.ndarray  # their attention
    first: np.ndarray  # the first one's place; k + 1 if there is none, and 0 without a list
    plays: np.ndarray  # their summed popularity
    hits: np.ndarray  # how many of them are held out
    gain: np.ndarray  # the summed discount of those


class ByList(NamedTuple):
    """Each is cut-offs by 1 by lists."""

    precisions: np.ndarray  # summed over the hits
    given_up: np.ndarray  # the part of the list's score
    changed: np.ndarray  # 1 or 0
    moved: np.ndarray  # the items that came from below the cut-off
    repeated: np.ndarray  # the items that were heard before


@kernel
def scan(
    lists: Ranked,
    marked: Marked,
    measures: Measures,
    shown: np.ndarray,
    places: np.ndarray,
    by_group: np.ndarray,
    by_list: np.ndarray,
) -> None:
    """Walk down each list once, and note its running sums at every cut-off.

    It fills `shown` with the lists' items, and counts the labels of the first places into `places`. The first axes of
    `by_group` and `by_list` are the fields of `ByGroup` and `ByList`; the former may lack its last fields, and has room
    for a multiple of eight lists. One vector register holds a sum for eight columns, so a list is walked once for
    every eight.
    """
    candidates, scores, as_listed, order, weights = lists
    cutoffs, discount, labels, members, popularity = measures
    marks, longest = np.zeros(len(labels), np.uint8), cutoffs[-1]
    squares = np.zeros((len(cutoffs) + 1, 6, DOUBLE_LANES, DOUBLE_LANES))  # by cut-off and field: lists by columns
    square = squares.strides[1]
    # Hits are rare, so their two sums leave the registers to the others, and stay in the squares to spare.
    group_hits = np.int64(squares.ctypes.data) + len(cutoffs) * squares.strides[0]
    gain = group_hits + LINE
    for eight in range(len(members)):
        members_at = np.int64(members.ctypes.data) + eight * members.strides[0]
        counted = np.uint64(0 if eight else len(places))
        for row in range(len(candidates)):
            _mark(marked.held_starts, marked.held, row, _HELD, marks)
            _mark(marked.heard_starts, marked.heard, row, _HEARD, marks)
            end = _end(candidates, row, min(longest, order.shape[1]))
            score_row, weight_row = np.uint64(min(row, len(scores) - 1)), np.uint64(min(row, len(weights) - 1))
            best = np.float64(scores[score_row, 0])
            count = weight = plays = most_left = splat_doubles(0.0)
            store_doubles(group_hits, count)
            store_doubles(gain, count)
            start, hits, repeated, precisions, score = 0, 0, 0, 0.0, 0.0
            differences = furthest = np.uint32(0)
            for cut in range(len(cutoffs)):
                stop, k = min(cutoffs[cut], end), cutoffs[cut]
                for place in range(np.uint64(start), np.uint64(stop)):  # unsigned: no check for wrapping around
                    column, attention = np.uint32(order[row, place]), weights[weight_row, place]
                    differences, furthest = np.uint32(differences | column ^ place), max(furthest, column)
                    shown[row, place] = listed = candidates[row, column]
                    if listed < 0:
                        continue
                    item = np.uint32(listed)
                    label = np.uint16(labels[item])
                    if place < counted:
                        places[place, label] += 1
                    member = load_doubles(members_at + LINE * np.int64(label))
                    count, weight = add_times(count, member, 1.0), add_times(weight, member, attention)
                    plays = add_times(plays, member, popularity[item]) if len(popularity) else plays
                    # A group's first item is the one with the most places left after it.
                    most_left = larger_times(most_left, member, longest + 1 - np.int64(place))
                    if marks[item]:
                        repeated += marks[item] >= _HEARD
                        if marks[item] & _HELD:
                            store_doubles(group_hits, add_times(load_doubles(group_hits), member, 1.0))
                            store_doubles(gain, add_times(load_doubles(gain), member, discount[place]))
                            hits += 1
                            precisions += hits / (np.int64(place) + 1)
                    score += attention * (scores[score_row, column] - best)
                start = stop
                left = larger_times(most_left, splat_doubles(1.0), longest - k)
                first = add_times(splat_doubles(longest + 1), left, -1.0) if end else splat_doubles(0.0)
                at = np.int64(squares.ctypes.data) + cut * squares.strides[0] + LINE * (row % DOUBLE_LANES)
                store_doubles(at, count)
                store_doubles(at + square, weight)
                store_doubles(at + 2 * square, first)
                store_doubles(at + 3 * square, plays)
                store_doubles(at + 4 * square, load_doubles(group_hits))
                store_doubles(at + 5 * square, load_doubles(gain))
                lowest, moved = scores[score_row, furthest] - best, 0
                for place in range(np.uint64(stop if furthest >= k else 0)):
                    moved += order[row, place] >= k
                by_list[0, cut, 0, row] = precisions
                by_list[1, cut, 0, row] = _given_up(as_listed, row, cut, score, lowest) if differences else 0.0
                by_list[2, cut, 0, row] = differences != 0
                by_list[3, cut, 0, row] = moved
                by_list[4, cut, 0, row] = repeated
            for place in range(end, shown.shape[1]):
                shown[row, place] = END
            _mark(marked.held_starts, marked.held, row, _CLEAR, marks)
            _mark(marked.heard_starts, marked.heard, row, _CLEAR, marks)
            if row % DOUBLE_LANES == DOUBLE_LANES - 1 or row == len(candidates) - 1:
                _write_out(squares, DOUBLE_LANES * eight, row - row % DOUBLE_LANES, by_group)


@inner_kernel
def _write_out(squares: np.ndarray, column: int, row: int, by_group: np.ndarray) -> None:
    """The sums of eight lists in eight columns, from this row and this column on."""
    columns, stride = min(DOUBLE_LANES, by_group.shape[2] - column), by_group.strides[2]
    for field in range(len(by_group)):
        for cut in range(by_group.shape[1]):
            square = np.int64(squares.ctypes.data) + cut * squares.strides[0] + field * squares.strides[1]
            at = np.int64(by_group.ctypes.data) + field * by_group.strides[0] + cut * by_group.strides[1]
            at += column * stride + 8 * row
            store_columns(square, columns, at, stride)
            for lane in range(columns):  # the processor cannot foresee so many streams
                prefetch(at + lane * stride + 2 * LINE)


@kernel
def add_by_column(
    rows: np.ndarray, items: np.ndarray, values: np.ndarray, codes: np.ndarray, members: np.ndarray, sums: np.ndarray
) -> None:
    """Add up each row of a sparse matrix of items, into columns as in `scan`."""
    lanes = np.empty(DOUBLE_LANES)
    for part in range(len(members)):
        table = np.int64(members.ctypes.data) + part * members.strides[0]
        for row in range(len(rows) - 1):
            total = splat_doubles(0.0)
            for j in range(np.uint64(rows[row]), np.uint64(rows[row + 1])):
                total = add_times(total, load_doubles(table + LINE * np.int64(codes[np.uint32(items[j])])), values[j])
            store_doubles(np.int64(lanes.ctypes.data), total)
            for lane in range(min(DOUBLE_LANES, len(sums) - DOUBLE_LANES * part)):
                sums[DOUBLE_LANES * part + lane, row] = lanes[lane]


@kernel
def mark_candidates(candidates: np.ndarray, kinds: np.ndarray, marked: Marked, marks: np.ndarray) -> None:
    """For `price`: each candidate's three bits of `kinds`, and 8 if it is held out. An empty place has none."""
    held_out = np.zeros(len(kinds), np.uint8)
    for row in range(len(candidates)):
        _mark(marked.held_starts, marked.held, row, _HELD_CANDIDATE, held_out)
        for column in range(candidates.shape[1]):
            item = candidates[row, column]
            marks[row, column] = kinds[np.uint32(item)] | held_out[np.uint32(item)] if item >= 0 else 0
        _mark(marked.held_starts, marked.held, row, _CLEAR, held_out)


@kernel
def price(
    scores: np.ndarray,
    as_listed: np.ndarray,
    cut: int,
    marks: np.ndarray,
    orders: np.ndarray,
    weights: np.ndarray,
    discount: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The little of `scan` that the frontier needs, for many orders at one cut-off.

    The rows of an order's `sums` are the weight of the places with each of the first three bits of `marks`, the
    discounted gain of those with the fourth, and the score given up.
    """
    bits, lanes = _BITS.copy(), np.empty(DOUBLE_LANES)
    for row in range(len(marks)):
        scored, end = np.uint64(min(row, len(scores) - 1)), orders.shape[2]
        best, weighed = np.float64(scores[scored, 0]), np.uint64(min(row, len(weights) - 1))
        for number in range(len(orders)):
            weight, gain, score, furthest = splat_doubles(0.0), 0.0, 0.0, np.uint32(0)
            for place in range(end):
                column = np.uint32(orders[number, row, place])
                mark = marks[row, column]
                if mark:
                    weight = add_times(
                        weight,
                        load_doubles(np.int64(bits.ctypes.data) + LINE * np.int64(mark)),
                        weights[weighed, place],
                    )
                    gain += discount[place] * (mark >> 3)
                    score, furthest = (
                        score + weights[weighed, place] * (scores[scored, column] - best),
                        max(furthest, column),
                    )
            store_doubles(np.int64(lanes.ctypes.data), weight)
            lanes[3] = gain
            lanes[4] = _given_up(as_listed, row, cut, score, scores[scored, furthest] - best)
            for stat in range(5):
                sums[number, stat, row] = lanes[stat]


@kernel
def count_items(
    items: np.ndarray, weights: np.ndarray, first: int, stop: int, folds: np.ndarray, sums: np.ndarray
) -> None:
    """Add these places of some lists to `sums`, which is folds by items by a count and an exposure."""
    places = range(np.uint64(first), np.uint64(min(stop, items.shape[1])))
    for row in range(len(items)):
        fold, weighed = np.uint32(folds[row]), np.uint64(min(row, len(weights) - 1))
        coming = np.uint64(min(row + 2, len(items) - 1))  # whose sums are fetched meanwhile
        its_fold = np.int64(sums.ctypes.data) + folds[coming] * sums.strides[0]
        for place in places:
            prefetch(its_fold + 16 * items[coming, place])
            if items[row, place] >= 0:
                item = np.uint32(items[row, place])
                sums[fold, item, 0] += 1
                sums[fold, item, 1] += weights[weighed, place]


@kernel
def add_to_items(items: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """`values` is lists by places by some axis, and `sums` items by that axis."""
    for row in range(len(values)):
        for place in range(values.shape[1]):
            for last in range(values.shape[2] if items[row, place] >= 0 else 0):
                sums[items[row, place], last] += values[row, place, last]
