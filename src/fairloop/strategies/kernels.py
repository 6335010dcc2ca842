"""The loops that pick out a list's candidates and put them back. Rows are lists; a code or an item of -1 ends a row.

A rule sorts groups into classes: first those it lifts, and last the other labelled groups.
"""

import numpy as np

from fairloop.core.block import END
from fairloop.jit import kernel


@kernel
def take_labelled(
    items: np.ndarray, item_codes: np.ndarray, columns: np.ndarray, codes: np.ndarray, counts: np.ndarray
) -> None:
    """Find the labelled candidates: their columns, groups and count. `item_codes` is -1 for the others."""
    for row in range(len(items)):
        count = np.uint32(0)
        for column in range(items.shape[1]):
            item = items[row, column]
            if item == END:
                break
            code = item_codes[np.uint32(item)] if item >= 0 else -1
            columns[row, count], codes[row, count] = column, code
            count += np.uint32(code >= 0)
        counts[row] = count
        columns[row, count:] = items.shape[1]
        codes[row, count:] = -1


@kernel
def keep_best(columns: np.ndarray, codes: np.ndarray, counts: np.ndarray, classes: np.ndarray, most: int) -> None:
    """Leave at most so many candidates of each class."""
    seen = np.empty(classes.max() + 1, np.int64)
    for row in range(len(codes)):
        seen[:] = 0
        kept = 0
        for place in range(counts[row]):
            kind = np.uint32(classes[np.uint16(codes[row, place])])
            columns[row, kept], codes[row, kept] = columns[row, place], codes[row, place]
            kept += seen[kind] < most
            seen[kind] += 1
        counts[row] = kept
        columns[row, kept:] = columns.shape[1]
        codes[row, kept:] = -1


@kernel
def places_within(columns: np.ndarray, length: int, places: np.ndarray) -> None:
    """How many of the first `length` places are labelled."""
    for row in range(len(columns)):
        count = 0
        for place in range(min(length, columns.shape[1])):
            count += columns[row, place] < length
        places[row] = count


@kernel
def put_back(slots: np.ndarray, columns: np.ndarray, places: np.ndarray, chosen: np.ndarray, order: np.ndarray) -> None:
    """Fill the labelled places with the chosen labelled candidates; all others stay where they were."""
    for row in range(len(order)):
        for column in range(order.shape[1]):
            order[row, column] = column
        for place in range(places[row]):
            order[row, np.uint32(slots[row, place])] = columns[row, np.uint32(chosen[row, place])]


@kernel
def sort_by_offsets(
    items: np.ndarray,
    scores: np.ndarray,
    offsets: np.ndarray,
    unit: float,
    classes: np.ndarray,
    offered: int,
    needed: int,
    before: tuple[np.ndarray, np.ndarray, np.ndarray],
    after: tuple[np.ndarray, np.ndarray, np.ndarray],
    lifted: np.ndarray,
) -> None:
    """Sort the labelled candidates by score + unit * the item's offset, the earlier one on a tie.

    Of each class, the first `offered` take part, and at least the best `needed` are kept. `before` and `after` are
    their columns, codes and counts; `lifted` gets the new scores by column.
    """
    (columns, codes, counts), (new_columns, new_codes, new_counts) = before, after
    seen, floors = np.empty(classes.max() + 1, np.int64), np.empty(classes.max() + 1)
    values, places = np.empty(codes.shape[1]), np.empty(codes.shape[1], np.int32)
    for row in range(len(codes)):
        seen[:], floors[:] = 0, np.inf
        kept, scored = 0, min(row, len(scores) - 1)
        for place in range(counts[row]):
            column, kind = columns[row, place], classes[codes[row, place]]
            value = scores[scored, column] + unit * offsets[items[row, column]]
            seen[kind] += 1
            if seen[kind] <= needed:
                floors[kind] = min(floors[kind], value)
            values[kept], places[kept] = value, place
            kept += (seen[kind] <= offered) & ((seen[kind] <= needed) | (value > floors[kind]))
        _sort_falling(values, places, kept)
        for place in range(kept):
            column = new_columns[row, place] = columns[row, places[place]]
            new_codes[row, place], lifted[row, column] = codes[row, places[place]], values[place]
        new_counts[row] = kept
        new_codes[row, kept:] = -1


@kernel
def _sort_falling(values: np.ndarray, places: np.ndarray, count: int) -> None:
    """Shell's sort. The candidates are nearly in order, so a short list needs only its last pass."""
    gap = 1
    while gap * 300 < count:
        gap = 3 * gap + 1
    gap = 1 if gap == 1 else 9 * gap + 4
    while gap:
        for start in range(gap, count):
            value, place, at = values[start], places[start], start
            while at >= gap and (values[at - gap] < value or (values[at - gap] == value and places[at - gap] > place)):
                values[at], places[at] = values[at - gap], places[at - gap]
                at -= gap
            values[at], places[at] = value, place
        gap //= 3


@kernel
def drop_further_tracks(items: np.ndarray, artists: np.ndarray, most: int, seen: np.ndarray, order: np.ndarray) -> None:
    """For each place, the column of the candidate that is there once an artist has at most so many; or else END.

    Empty places stay where they are. `seen` is zeros, one for each artist.
    """
    for row in range(len(items)):
        place = 0
        for column in range(items.shape[1]):
            item = items[row, column]
            artist = artists[item] if item >= 0 else -1
            if artist >= 0:
                seen[artist] += 1
            if item >= 0 and (artist < 0 or seen[artist] <= most):
                while items[row, place] < 0:
                    order[row, place] = place
                    place += 1
                order[row, place] = column
                place += 1
        order[row, place:] = END
        for item in items[row]:
            if item >= 0 and artists[item] >= 0:
                seen[artists[item]] = 0
