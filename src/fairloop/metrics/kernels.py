"""One pass over the lists, gathering the sums that all metrics are made of."""

from functools import partial

import numpy as np

from fairloop.core.block import EMPTY_PLACE, END
from fairloop.jit import kernel

COUNT, WEIGHT, PLAYS, HITS, GAIN, FIRST = range(6)  # by cut-off and group


@partial(kernel, inline="always")
def _score_range(candidates: np.ndarray, scores: np.ndarray, row: int, length: int) -> tuple[float, float]:
    """A list's best score, and its lowest counted from that, so that a large constant rounds no difference away."""
    last, scored = length - 1, min(row, len(scores) - 1)
    while last > 0 and candidates[row, last] == END:
        last -= 1
    return scores[scored, 0], scores[scored, last] - scores[scored, 0]


@partial(kernel, inline="always")
def _given_up(own_score: float, score: float, lowest: float, weight: float) -> float:
    height = own_score - lowest * weight
    return (own_score - score) / height if height > 0 else 0.0


@kernel
def scan(
    candidates: np.ndarray,
    scores: np.ndarray,
    length: int,
    order: np.ndarray,
    cutoffs: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    columns: np.ndarray,
    popularity: np.ndarray,
    marked: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    items: np.ndarray,
    by_group: np.ndarray,
    by_list: np.ndarray,
) -> None:
    """`marked` is the rows and indices of the held-out items and of those heard in the simulation.

    Fills `items` with the lists. Group g adds to every column c of `by_group` with `columns[c, g]`.
    """
    held_rows, held, heard_rows, heard = marked
    groups = columns.shape[1]
    marks = np.zeros(len(codes), np.uint8)
    sums = np.empty((groups, 8))
    for row in range(len(candidates)):
        for j in range(held_rows[row], held_rows[row + 1]):
            marks[held[j]] = 1
        for j in range(heard_rows[row], heard_rows[row + 1]):
            marks[heard[j]] |= 2
        sums[:] = 0
        sums[:, FIRST] = np.inf
        place = hits = changed = repeated = 0
        precisions = score = own_score = weights_sum = 0.0
        scored = min(row, len(scores) - 1)
        best, lowest = _score_range(candidates, scores, row, length)
        for cut in range(len(cutoffs)):
            k = cutoffs[cut]
            while place < min(k, order.shape[1]) and candidates[row, place] != END:
                column, weight = np.uint32(order[row, place]), weights[place]
                items[row, place] = candidates[row, column]
                if candidates[row, column] == EMPTY_PLACE:
                    place += 1
                    continue
                item = np.uint32(candidates[row, column])  # unsigned, so that no index is checked for wrapping around
                group = np.uint16(codes[item])
                sums[group, COUNT] += 1
                sums[group, WEIGHT] += weight
                sums[group, PLAYS] += popularity[item]
                sums[group, FIRST] = min(sums[group, FIRST], place)
                if marks[item] & 1:
                    hits += 1
                    sums[group, HITS] += 1
                    sums[group, GAIN] += weight
                    precisions += hits / (place + 1)
                repeated += marks[item] >> 1
                score += weight * (scores[scored, column] - best)
                own_score += weight * (scores[scored, place] - best)
                lowest, weights_sum = min(lowest, scores[scored, column] - best), weights_sum + weight
                changed |= column != place
                place += 1
            moved = 0
            for j in range(place if changed else 0):
                moved += order[row, j] >= k
            for target in range(len(columns)):
                count = weight = plays = found = gain = 0.0
                first = k + 1.0
                for member in range(target, target + 1) if target < groups else range(groups):
                    if columns[target, member]:
                        count, weight = count + sums[member, COUNT], weight + sums[member, WEIGHT]
                        plays, first = plays + sums[member, PLAYS], min(first, sums[member, FIRST])
                        found, gain = found + sums[member, HITS], gain + sums[member, GAIN]
                for stat, value in enumerate((count, weight, plays, found, gain, first)):
                    by_group[stat, cut, target, row] = value
            given_up = _given_up(own_score, score, lowest, weights_sum) if changed else 0.0
            for stat, value in enumerate((precisions, given_up, 1.0 * changed, 1.0 * moved, 1.0 * repeated)):
                by_list[stat, cut, 0, row] = value
        items[row, place:] = -1
        for j in range(held_rows[row], held_rows[row + 1]):
            marks[held[j]] = 0
        for j in range(heard_rows[row], heard_rows[row + 1]):
            marks[heard[j]] = 0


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
