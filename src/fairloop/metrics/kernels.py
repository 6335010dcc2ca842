"""One pass over the lists, gathering the sums that all metrics are made of."""

import numpy as np

from fairloop.core.block import EMPTY_PLACE, END
from fairloop.jit import kernel

COUNT, WEIGHT, PLAYS, HITS, GAIN, FIRST = range(6)  # by cut-off and group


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
        last = length - 1
        while last > 0 and candidates[row, last] == END:
            last -= 1
        # Scores count from the list's best, so that a large constant in them cannot round their differences away.
        best = scores[scored, 0]
        lowest = scores[scored, last] - best
        for cut in range(len(cutoffs)):
            k = cutoffs[cut]
            while place < min(k, order.shape[1]) and candidates[row, place] != END:
                column, weight = order[row, place], weights[place]
                item = items[row, place] = candidates[row, column]
                if item == EMPTY_PLACE:
                    place += 1
                    continue
                group = codes[item]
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
                for group in range(target, target + 1) if target < groups else range(groups):
                    if columns[target, group]:
                        count, weight = count + sums[group, COUNT], weight + sums[group, WEIGHT]
                        plays, first = plays + sums[group, PLAYS], min(first, sums[group, FIRST])
                        found, gain = found + sums[group, HITS], gain + sums[group, GAIN]
                for stat, value in enumerate((count, weight, plays, found, gain, first)):
                    by_group[stat, cut, target, row] = value
            height = own_score - lowest * weights_sum
            given_up = (own_score - score) / height if changed and height > 0 else 0.0
            for stat, value in enumerate((precisions, given_up, 1.0 * changed, 1.0 * moved, 1.0 * repeated)):
                by_list[stat, cut, 0, row] = value
        items[row, place:] = -1
        for j in range(held_rows[row], held_rows[row + 1]):
            marks[held[j]] = 0
        for j in range(heard_rows[row], heard_rows[row + 1]):
            marks[heard[j]] = 0


@kernel
def count_items(
    items: np.ndarray,
    bands: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    exposure: np.ndarray,
    places: np.ndarray,
) -> None:
    """Add lists to the counts and the exposure by band of places and item, and the counts by place and group."""
    for row in range(len(items)):
        for place in range(items.shape[1]):
            item = items[row, place]
            if item < 0:
                continue
            counts[bands[place], item] += 1
            exposure[bands[place], item] += weights[place]
            if place < len(places):
                places[place, codes[item]] += 1


@kernel
def add_pairs(
    own: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray], segments: np.ndarray, sums: np.ndarray
) -> None:
    """Add each listener's two tops and bottoms to their segment's row of `sums`; -1 is in none.

    A row is the 4 totals, the 10 products, and the count of those whose own bottom is not 0.
    """
    for listener in range(len(segments)):
        if segments[listener] < 0:
            continue
        a, b, row = np.float64(own[0][listener]), np.float64(own[1][listener]), sums[segments[listener]]
        c, d = np.float64(other[0][listener]), np.float64(other[1][listener])
        terms = a, b, c, d, a * a, b * a, b * b, c * a, c * b, c * c, d * a, d * b, d * c, d * d, np.float64(b != 0)
        for place in range(15):
            row[place] += terms[place]


@kernel
def add_to_cells(values: np.ndarray, cells: np.ndarray, sums: np.ndarray) -> None:
    """In each row, add value j to `sums` at `cells[j]`."""
    for row in range(len(values)):
        for place in range(len(cells)):
            sums[row, cells[place]] += values[row, place]
