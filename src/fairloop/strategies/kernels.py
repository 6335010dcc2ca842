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
