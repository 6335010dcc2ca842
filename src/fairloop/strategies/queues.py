"""The loops that choose among candidates who queue by class. Rows are lists.

A row holds one queue after the other, and after each a gap, whose position is the count of the candidates. Indices
are unsigned, which numba does not check for wrapping around.
"""

import numpy as np

from fairloop.jit import kernel

_ONE = np.uint64(1)


@kernel
def queue_up(
    codes: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    classes: np.ndarray,
    positions: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Keep of each class as many candidates as the list has places: no rule can bring in another.

    `positions` gets their positions among the labelled, and `ends` where each class's gap is.
    """
    for row in range(len(codes)):
        end = np.uint64(0)
        for kind in range(ends.shape[1]):
            position, count, full = np.uint64(0), np.uint64(counts[row]), end + np.uint64(places[row])
            while position < count and end < full:
                positions[row, end] = position
                end += np.uint64(classes[np.uint16(codes[row, position])] == kind)
                position += _ONE
            positions[row, end], ends[row, kind] = count, end
            end += _ONE


@kernel
def places_met(ends: np.ndarray, places: np.ndarray, minimums: np.ndarray, met: np.ndarray) -> None:
    """Count the places before the first whose minimums some class has too few candidates for."""
    for row in range(len(ends)):
        minimums_row, place, start = min(row, len(minimums) - 1), places[row], 0
        for kind in range(minimums.shape[1]):
            while place and minimums[minimums_row, kind, place - 1] > ends[row, kind] - start:
                place -= 1
            start = ends[row, kind] + 1
        met[row] = place


@kernel
def meet_minimums(
    positions: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    listed: np.ndarray,
    minimums: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Choose the earliest candidate that leaves every later prefix able to hold its minimums.

    `minimums[row or 0, class, r]` is for the prefix of length r + 1; a class with too few candidates gives
    what it has, and the last needs no minimum. Of the `listed` places, the first `places` are filled.
    """
    kinds, lifted, width = ends.shape[1], minimums.shape[1], minimums.shape[2]
    starts, have, taken = np.zeros(kinds, np.int64), np.empty(kinds, np.int64), np.empty(kinds, np.int64)
    for row in range(len(ends)):
        minimums_row = min(row, len(minimums) - 1)
        for kind in range(kinds):
            starts[kind] = ends[row, kind - 1] + 1 if kind else 0
            have[kind], taken[kind] = ends[row, kind] - starts[kind], 0
        for place in range(places[row]):
            # The first prefix with no place to spare decides: this place goes to a class that it lacks.
            tight = -1
            for last in range(place, min(width, listed[row])):
                spare = last + 1 - place
                for kind in range(lifted):
                    spare -= max(0, min(minimums[minimums_row, kind, last], have[kind]) - taken[kind])
                tight = last if spare <= 0 else -1
                # Minimums that add up to 1 at most can never use up as many spare places as there are classes.
                if spare <= 0 or spare >= lifted:
                    break
            best, first = 0, np.int64(positions[row, ends[row, 0]])
            for kind in range(kinds if tight < 0 else lifted):
                head = positions[row, starts[kind] + taken[kind]]
                wins = (head < first) & ((tight < 0) or (minimums[minimums_row, kind, tight] > taken[kind]))
                best, first = (kind if wins else best), (head if wins else first)
            chosen[row, place] = first
            taken[best] += 1
