"""The loops that choose among candidates who queue by class. Rows are lists.

A row holds one queue after the other, and after each a gap, whose position is the count of the candidates. Indices
are unsigned, which numba does not check for wrapping around.
"""

import numpy as np

from fairloop.jit import kernel

_TILE = 16  # lists that are merged in step, since each step of one list waits for the last
_ONE = np.uint64(1)
BINS = 48 << 8  # of offsets: 256 to a doubling, from 2^-32 of a usual range of scores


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
def score_queues(
    positions: np.ndarray,
    ends: np.ndarray,
    scores: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    values: np.ndarray,
    ranges: np.ndarray,
) -> None:
    """Candidate j has the score `scores[row, columns[row, j]]`; both may have one row for all.

    Only the first `counts` contend; the others and the gaps get -inf. `ranges` gets the best and the worst score.
    """
    for row in range(len(positions)):
        scored, placed = np.uint64(min(row, len(scores) - 1)), np.uint64(min(row, len(columns) - 1))
        start, count, best, worst = np.uint64(0), counts[row], -np.inf, np.inf
        for kind in range(ends.shape[1]):
            at, end = start, np.uint64(ends[row, kind]) + _ONE
            while positions[row, at] < count:
                values[row, at] = scores[scored, np.uint32(columns[placed, positions[row, at]])]
                at += _ONE
            if at > start:
                best, worst = max(best, values[row, start]), min(worst, values[row, at - _ONE])
            for rest in range(at, end):
                values[row, rest] = -np.inf
            start = end
        ranges[row, 0], ranges[row, 1] = (best, worst) if best >= worst else (0.0, 0.0)


@kernel
def merge(
    rows: np.ndarray,
    queues: tuple[np.ndarray, np.ndarray, np.ndarray],
    slots: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    worth: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """Choose by score plus the class's offset, the earlier candidate on a tie. `offsets` may have one row for all.

    `out` gets the chosen positions; or with `worth`, in one column, their sum at `worth[class, slot]` each.
    """
    values, positions, ends = queues
    heads = np.empty(ends.shape[1], np.uint32)
    for number in range(len(rows)):
        row, own = np.uint64(rows[number]), np.uint64(min(rows[number], len(offsets) - 1))
        heads[0] = 0
        for kind in range(1, len(heads)):
            heads[kind] = ends[row, kind - 1] + 1
        for place in range(places[row]):
            best, position, value = 0, positions[row, heads[0]], values[row, heads[0]] + offsets[own, 0]
            for kind in range(1, len(heads)):
                rival, at = values[row, heads[kind]] + offsets[own, kind], positions[row, heads[kind]]
                better = (rival > value) | ((rival == value) & (at < position))
                best, position, value = (kind, at, rival) if better else (best, position, value)
            if worth is None:
                out[number, place] = position
            else:
                out[number, 0] += worth[best, np.uint16(slots[row, place])]
            heads[best] += 1


@kernel
def merge_two(
    rows: np.ndarray,
    queues: tuple[np.ndarray, np.ndarray, np.ndarray],
    slots: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    worth: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """`merge` for two classes, in a fifth of the time: without a branch, and some lists in step."""
    values, positions, ends = queues[0].reshape(-1), queues[1].reshape(-1), queues[2]
    width = np.uint64(queues[0].shape[1])
    state, lifts = np.empty(4 * _TILE, np.uint64), np.empty(2 * _TILE)
    for start in range(0, len(rows), _TILE):
        lists, most = min(_TILE, len(rows) - start), 0
        for one in range(lists):
            row, own = np.uint64(rows[start + one]), np.uint64(min(rows[start + one], len(offsets) - 1))
            state[4 * one], state[4 * one + 1] = row * width, row * width + np.uint64(ends[row, 0]) + _ONE
            state[4 * one + 2], state[4 * one + 3], most = places[row], row, max(most, places[row])
            lifts[2 * one], lifts[2 * one + 1] = offsets[own, 0], offsets[own, 1]
        for place in range(np.uint64(most)):
            for one in range(lists):
                a, b, going = state[4 * one], state[4 * one + 1], np.uint64(place < state[4 * one + 2])
                first, second = values[a] + lifts[2 * one], values[b] + lifts[2 * one + 1]
                # In bits, since LLVM makes a branch of the plain comparison, and the processor guesses it wrong.
                earlier = (np.uint64(positions[b]) - np.uint64(positions[a])) >> np.uint64(63)
                wins = np.uint64(second > first) + (np.uint64(second == first) & earlier)
                state[4 * one], state[4 * one + 1] = a + (going & ~wins), b + (going & wins)
                if worth is None:
                    out[np.uint64(start + one), place] = positions[a + wins * (b - a)]
                else:
                    slot = np.uint16(slots[state[4 * one + 3], place] * going)
                    out[np.uint64(start + one), 0] += worth[wins, slot] * np.int32(going)


@kernel
def count_overtakings(
    queues: tuple[np.ndarray, np.ndarray, np.ndarray],
    slots: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    scale: float,
    bins: np.ndarray,
) -> None:
    """The first of two classes gains weight wherever its offset lets its i-th candidate pass the other's j-th.

    A row of `bins` gets the summed gain, and the least and greatest of its offsets. Row 0 takes those long passed.
    """
    values, positions, ends = queues
    least = np.int64(np.float64(scale * 2.0**-32).view(np.int64)) >> 44
    for row in range(len(ends)):
        firsts, seconds, below = ends[row, 0], ends[row, 1] - ends[row, 0] - 1, 0.0
        for place in range(places[row] - 1, -1, -1):
            weight = weights[slots[row, place]]
            for i in range(max(0, place + 1 - seconds), min(place + 1, firsts)):
                own, other = np.uint64(i), np.uint64(firsts + 1 + place - i)
                offset = values[row, other] - values[row, own]
                number = min(max((np.float64(offset).view(np.int64) >> 44) - least, 1), BINS - 1)
                at = np.uint64(number * (positions[row, other] < positions[row, own]))
                bins[at, 0] += weight - below
                bins[at, 1] = offset if offset < bins[at, 1] else bins[at, 1]
                bins[at, 2] = offset if offset > bins[at, 2] else bins[at, 2]
            below = weight


@kernel
def places_met(ends: np.ndarray, places: np.ndarray, minimums: np.ndarray, met: np.ndarray) -> None:
    """Count the places before the first whose minimums some class has too few candidates for."""
    for row in range(len(ends)):
        own, place, start = min(row, len(minimums) - 1), places[row], 0
        for kind in range(minimums.shape[1]):
            while place and minimums[own, kind, place - 1] > ends[row, kind] - start:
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
    what it has, and the last has no minimum. Of the `listed` places, the first `places` are filled.
    """
    kinds, lifted, width = ends.shape[1], minimums.shape[1], minimums.shape[2]
    starts, have, taken = np.zeros(kinds, np.int64), np.empty(kinds, np.int64), np.empty(kinds, np.int64)
    for row in range(len(ends)):
        own = min(row, len(minimums) - 1)
        for kind in range(kinds):
            starts[kind] = ends[row, kind - 1] + 1 if kind else 0
            have[kind], taken[kind] = ends[row, kind] - starts[kind], 0
        for place in range(places[row]):
            # The first prefix with no place to spare decides: this place goes to a class that it lacks.
            tight = -1
            for last in range(place, min(width, listed[row])):
                spare = last + 1 - place
                for kind in range(lifted):
                    spare -= max(0, min(minimums[own, kind, last], have[kind]) - taken[kind])
                tight = last if spare <= 0 else -1
                # Minimums that add up to 1 at most can never use up as many spare places as there are classes.
                if spare <= 0 or spare >= lifted:
                    break
            best, first = 0, np.int64(positions[row, ends[row, 0]])
            for kind in range(kinds if tight < 0 else lifted):
                head = positions[row, starts[kind] + taken[kind]]
                wins = (head < first) & ((tight < 0) or (minimums[own, kind, tight] > taken[kind]))
                best, first = (kind if wins else best), (head if wins else first)
            chosen[row, place] = first
            taken[best] += 1


@kernel
def meet_minimums_of_two(
    positions: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    codes: np.ndarray,
    classes: np.ndarray,
    minimums: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """`meet_minimums` for two classes: a prefix holds as many of the first as it did, unless a minimum forbids it.

    The second may have minimums too, so that they take turns.
    """
    for row in range(len(ends)):
        own, firsts = np.uint64(min(row, len(minimums) - 1)), int(ends[row, 0])
        seconds, had, taken = ends[row, 1] - firsts - 1, 0, 0
        for place in range(places[row]):
            had += classes[np.uint16(codes[row, place])] == 0
            now = max(had, min(minimums[own, 0, place], firsts))
            if minimums.shape[1] > 1:
                now = min(now, place + 1 - min(minimums[own, 1, place], seconds))
            second = firsts + 1 + place - taken
            chosen[row, place], taken = positions[row, np.uint64(second + (now - taken) * (taken - second))], now
