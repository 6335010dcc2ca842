"""One pass over the lists, gathering the sums that all metrics are made of."""

from functools import partial

import numpy as np

from fairloop.core.block import END
from fairloop.jit import kernel
from fairloop.simd import DOUBLE_LANES, LINE, add_times, larger_times, load_doubles, splat_doubles, store_doubles

_HELD, _HEARD = 1, 2  # marks of an item


@partial(kernel, inline="always")
def _score_range(candidates: np.ndarray, scores: np.ndarray, row: int, length: int) -> tuple[float, float]:
    """A list's best score, and its lowest counted from that, so that a large constant rounds no difference away."""
    last, scored = length - 1, min(row, len(scores) - 1)
    while last > 0 and candidates[row, last] == END:
        last -= 1
    best = np.float64(scores[scored, 0])  # so that all differences from it have 64 bits
    return best, scores[scored, last] - best


@partial(kernel, inline="always")
def _given_up(own_score: float, score: float, lowest: float, weight: float) -> float:
    height = own_score - lowest * weight
    return (own_score - score) / height if height > 0 else 0.0


@partial(kernel, inline="always")
def _mark(rows: np.ndarray, indices: np.ndarray, row: int, mark: int, marks: np.ndarray) -> None:
    """Add the mark to a row's items; a mark of 0 clears them."""
    for j in range(rows[row], rows[row + 1]):
        item = np.uint32(indices[np.uint32(j)])
        marks[item] = marks[item] | mark if mark else 0


@kernel
def scan(
    candidates: np.ndarray,
    scores: np.ndarray,
    length: int,
    order: np.ndarray,
    cutoffs: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    members: np.ndarray,
    popularity: np.ndarray,
    marked: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    items: np.ndarray,
    by_group: np.ndarray,
    by_list: np.ndarray,
) -> None:
    """`marked` is the rows and indices of the held-out items and of those heard in the simulation.

    Fills `items` with the lists. `members[c // 8, g, c % 8]` is 1 where group g adds to column c of `by_group`,
    so that a pass holds the sums of eight columns in registers.
    """
    held_rows, held, heard_rows, heard = marked
    marks, lanes = np.zeros(len(codes), np.uint8), np.empty((6, DOUBLE_LANES))
    places_left = cutoffs[-1] + 1.0 - np.arange(cutoffs[-1])
    for row in range(len(candidates)):
        _mark(held_rows, held, row, _HELD, marks)
        _mark(heard_rows, heard, row, _HEARD, marks)
        end, scored = min(cutoffs[-1], order.shape[1]), np.uint64(min(row, len(scores) - 1))
        while end and candidates[row, end - 1] == END:
            end -= 1
        best, own_lowest = _score_range(candidates, scores, row, length)
        for part in range(len(members)):
            table = np.int64(members.ctypes.data) + part * members.strides[0]
            count = weight = plays = found = gain = lead = splat_doubles(0.0)
            start, hits, repeated, lowest = 0, 0, 0, own_lowest
            precisions = score = own_score = weights_sum = 0.0
            for cut in range(len(cutoffs)):
                stop, k = min(cutoffs[cut], end), cutoffs[cut]
                for place in range(np.uint64(start), np.uint64(stop)):  # unsigned: no check for wrapping around
                    column, w = np.uint32(order[row, place]), weights[place]
                    items[row, place] = candidates[row, column]
                    if items[row, place] < 0:
                        continue
                    item = np.uint32(items[row, place])
                    member = load_doubles(table + LINE * np.int64(codes[item]))
                    count, weight = add_times(count, member, 1.0), add_times(weight, member, w)
                    plays = add_times(plays, member, popularity[item])
                    lead = larger_times(lead, member, places_left[place])
                    if marks[item]:
                        repeated += marks[item] // _HEARD
                        if marks[item] & _HELD:
                            found, gain, hits = add_times(found, member, 1.0), add_times(gain, member, w), hits + 1
                            precisions += hits / (np.int64(place) + 1)
                    above = scores[scored, column] - best
                    score, own_score = score + w * above, own_score + w * (scores[scored, place] - best)
                    lowest, weights_sum = above if above < lowest else lowest, weights_sum + w
                start = stop
                for stat, sums in enumerate((count, weight, plays, found, gain, lead)):
                    store_doubles(np.int64(lanes.ctypes.data) + LINE * stat, sums)
                for lane in range(min(DOUBLE_LANES, by_group.shape[2] - DOUBLE_LANES * part)):
                    target = np.uint64(DOUBLE_LANES * part + lane)
                    for stat in range(5):
                        by_group[stat, cut, target, row] = lanes[stat, lane]
                    by_group[5, cut, target, row] = min(k + 1.0, places_left[0] - lanes[5, lane]) if end else 0.0
                changed, moved = _changes(order, row, stop, k)
                given_up = _given_up(own_score, score, lowest, weights_sum) if changed else 0.0
                for stat, value in enumerate((precisions, given_up, 1.0 * changed, 1.0 * moved, 1.0 * repeated)):
                    by_list[stat, cut, 0, row] = value
        items[row, end:] = -1
        _mark(held_rows, held, row, 0, marks)
        _mark(heard_rows, heard, row, 0, marks)


@partial(kernel, inline="always")
def _changes(order: np.ndarray, row: int, places: int, k: int) -> tuple[bool, int]:
    """Whether any of these places has another item, and how many have one from below the first k."""
    differences, moved = np.int32(0), np.int32(0)
    for place in range(places):
        differences = np.int32(differences | (order[row, place] ^ np.int32(place)))
        moved = np.int32(moved + (order[row, place] >= np.int32(k)))
    return differences != 0, moved


@kernel
def mark_candidates(
    candidates: np.ndarray, kinds: np.ndarray, held_rows: np.ndarray, held: np.ndarray, marks: np.ndarray
) -> None:
    """For `price`: each candidate's bits of `kinds`, and 8 if it is held out. A place without an item has none."""
    of_items = kinds.copy()
    for row in range(len(candidates)):
        for j in range(held_rows[row], held_rows[row + 1]):
            of_items[held[j]] |= 8
        for column in range(candidates.shape[1]):
            item = candidates[row, column]
            marks[row, column] = of_items[np.uint32(item)] if item >= 0 else 0
        for j in range(held_rows[row], held_rows[row + 1]):
            of_items[held[j]] &= 7


@kernel
def price(
    candidates: np.ndarray,
    scores: np.ndarray,
    length: int,
    marks: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The little of `scan` that the frontier needs, for a tenth of the time.

    The rows of `sums` are the weight of the places with each of the four bits of `marks`, and the score given up.
    """
    for row in range(len(order)):
        listed = labelled = promoted = gain = score = own_score = 0.0
        scored = min(row, len(scores) - 1)
        best, lowest = _score_range(candidates, scores, row, length)
        for place in range(order.shape[1]):
            column = np.uint32(order[row, place])
            bits = marks[row, column]
            weight = weights[place] * (bits & 1)
            listed, labelled = listed + weight, labelled + weight * (bits >> 1 & 1)
            promoted, gain = promoted + weight * (bits >> 2 & 1), gain + weight * (bits >> 3)
            above = (scores[scored, column] - best) * (bits & 1)
            score, own_score = score + weight * above, own_score + weight * (scores[scored, place] - best)
            lowest = min(lowest, above)
        sums[0, row], sums[1, row], sums[2, row], sums[3, row] = listed, labelled, promoted, gain
        sums[4, row] = _given_up(own_score, score, lowest, listed)


@kernel
def count_items(
    items: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray, codes: np.ndarray, sums: np.ndarray, places: np.ndarray
) -> None:
    """Add lists to each item's count and exposure, by band of places; and to the counts by place and group."""
    for row in range(len(items)):
        first = 0
        for band in range(len(cutoffs)):
            for place in range(first, min(cutoffs[band], items.shape[1])):
                if items[row, place] >= 0:
                    item = np.uint32(items[row, place])
                    sums[band, item, 0] += 1
                    sums[band, item, 1] += weights[place]
                    if place < len(places):
                        places[place, np.uint16(codes[item])] += 1
            first = cutoffs[band]


@kernel
def inverse(values: np.ndarray) -> np.ndarray:
    """Of three axes; 0 for 0."""
    inverses = np.empty(values.shape)
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            row, out = np.ascontiguousarray(values[i, j]), inverses[i, j]
            for place in range(len(row)):
                out[place] = 1 / row[place] if row[place] != 0 else 0.0
    return inverses


@kernel
def add_pairs(
    own: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray], segments: np.ndarray, sums: np.ndarray
) -> None:
    """Add each listener's two tops and bottoms to their segment's row of `sums`.

    A row is the 4 totals, the 10 products, and the count of those whose own bottom is not 0.
    """
    for listener in range(len(segments)):
        at = np.uint32(segments[listener])
        a, b = np.float64(own[0][listener]), np.float64(own[1][listener])
        c, d = np.float64(other[0][listener]), np.float64(other[1][listener])
        _add_five(sums, at, 0, a, b, c, d, a * a)
        _add_five(sums, at, 5, b * a, b * b, c * a, c * b, c * c)
        _add_five(sums, at, 10, d * a, d * b, d * c, d * d, np.float64(b != 0))


@partial(kernel, inline="always")
def _add_five(sums: np.ndarray, row: int, first: int, a: float, b: float, c: float, d: float, e: float) -> None:
    sums[row, first] += a
    sums[row, first + 1] += b
    sums[row, first + 2] += c
    sums[row, first + 3] += d
    sums[row, first + 4] += e


@kernel
def add_to_cells(values: np.ndarray, cells: np.ndarray, sums: np.ndarray) -> None:
    """In each row, add value j to `sums` at `cells[j]`."""
    for row in range(len(values)):
        for place in range(len(cells)):
            sums[row, cells[place]] += values[row, place]
