"""The loops behind every re-ranker. Rows are lists; a code or an item of -1 ends a row.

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
        count = 0
        for column in range(items.shape[1]):
            item = items[row, column]
            if item == END:
                break
            code = item_codes[item] if item >= 0 else -1
            columns[row, count], codes[row, count] = column, code
            count += code >= 0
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
def _link(
    codes: np.ndarray, row: int, count: int, classes: np.ndarray, heads: np.ndarray, following: np.ndarray
) -> None:
    """Chain each class's candidates; `count` marks the end of a chain."""
    for kind in range(len(heads)):
        heads[kind] = count
    for place in range(count - 1, -1, -1):
        own = np.uint32(classes[np.uint16(codes[row, place])])
        following[place] = heads[own]
        heads[own] = place


@kernel
def queue_up(
    codes: np.ndarray,
    scores: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    classes: np.ndarray,
    queues: tuple[np.ndarray, np.ndarray, np.ndarray],
    ranges: np.ndarray,
) -> None:
    """Keep of each class as many candidates as the list has places: no offset can bring in another.

    `queues` gets their scores and their positions among the labelled, class after class, and where each class ends.
    `ranges` gets their best and worst score. Candidate j has the score `scores[row, columns[row, j]]`; both may have
    one row for all.
    """
    values, positions, ends = queues
    kinds = ends.shape[1]
    filled, own = np.empty(kinds, np.uint32), np.empty((kinds, values.shape[1] + 1), np.int32)
    for row in range(len(codes)):
        scored, placed, wanted = min(row, len(scores) - 1), min(row, len(columns) - 1), np.uint32(places[row])
        filled[:], room = 0, kinds * np.int64(wanted)
        for position in range(counts[row]):
            if not room:
                break
            kind = np.uint32(classes[np.uint16(codes[row, position])])
            own[kind, filled[kind]], taken = position, filled[kind] < wanted
            filled[kind], room = filled[kind] + taken, room - taken
        end, best, worst = 0, -np.inf, np.inf
        for queue in range(kinds):
            for at in range(filled[queue]):
                positions[row, end] = own[queue, at]
                value = values[row, end] = scores[scored, np.uint32(columns[placed, np.uint32(own[queue, at])])]
                end, best, worst = end + 1, max(best, value), min(worst, value)
            ends[row, queue] = end
        ranges[row, 0], ranges[row, 1] = (best, worst) if end else (0.0, 0.0)


@kernel
def merge(
    rows: np.ndarray,
    queues: tuple[np.ndarray, np.ndarray, np.ndarray],
    slots: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    worth: np.ndarray,
    chosen: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Choose by score plus the class's offset, the earlier candidate on a tie. `offsets` may have one row for all.

    `sums` gets what each list's choices are worth, at `worth[class, slot]` each.
    """
    values, positions, ends = queues
    kinds = ends.shape[1]
    heads = np.empty(kinds, np.uint32)
    for out in range(len(rows)):
        row, own, total = np.uint64(rows[out]), min(rows[out], len(offsets) - 1), 0.0
        if kinds == 2:  # as below, but without a branch, and with the heads in registers
            a, b, middle, end = np.uint64(0), np.uint64(ends[row, 0]), np.uint64(ends[row, 0]), np.uint64(ends[row, 1])
            for place in range(places[row]):
                first, second = values[row, a] + offsets[own, 0], values[row, b] + offsets[own, 1]
                ahead = (second > first) | ((second == first) & (positions[row, b] < positions[row, a]))
                wins = np.uint64((b < end) & (ahead | (a == middle)))
                chosen[out, place] = positions[row, a + wins * (b - a)]
                total += worth[wins, np.uint16(slots[row, place])]
                a, b = a + np.uint64(1) - wins, b + wins
            sums[out] = total
            continue
        heads[0], heads[1:] = 0, ends[row, :-1]
        for place in range(places[row]):
            best, position, value = 0, np.uint16(0), -np.inf
            for kind in range(kinds):
                rival, at = values[row, heads[kind]] + offsets[own, kind], positions[row, heads[kind]]
                better = (heads[kind] < ends[row, kind]) & ((rival > value) | ((rival == value) & (at < position)))
                best, position, value = (kind, at, rival) if better else (best, position, value)
            chosen[out, place] = position
            total += worth[best, np.uint16(slots[row, place])]
            heads[best] += 1
        sums[out] = total


@kernel
def meet_minimums(
    codes: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    listed: np.ndarray,
    classes: np.ndarray,
    minimums: np.ndarray,
    chosen: np.ndarray,
    met: np.ndarray,
) -> None:
    """Choose the earliest candidate that leaves every later prefix able to hold its minimums.

    `minimums[row or 0, class, r]` is for the prefix of length r + 1; a class with too few candidates gives
    what it has. The last class needs a minimum only where it is to take turns. Of the `listed`
    places, the first `places` are filled. `met` counts the places before the first that fell short.
    """
    lifted, width = minimums.shape[1], minimums.shape[2]
    heads, following = np.empty(lifted + 1, np.int32), np.empty(codes.shape[1], np.int32)
    have, taken = np.empty(lifted + 1, np.int64), np.empty(lifted + 1, np.int64)
    for row in range(len(codes)):
        count, own = counts[row], min(row, len(minimums) - 1)
        _link(codes, row, count, classes, heads, following)
        have[:], taken[:] = 0, 0
        for place in range(count):
            have[classes[codes[row, place]]] += 1
        met[row] = places[row]
        for kind in range(lifted):
            if places[row] and minimums[own, kind, places[row] - 1] > have[kind]:
                place = 0
                while minimums[own, kind, place] <= have[kind]:
                    place += 1
                met[row] = min(met[row], place)
        furthest = -1
        for place in range(places[row]):
            settled = furthest < place
            for kind in range(lifted if settled else 0):
                settled &= min(minimums[own, kind, min(width, listed[row]) - 1], have[kind]) <= taken[kind]
            if settled:  # nothing has jumped the rest, and nothing need
                for later in range(place, places[row]):
                    chosen[row, later] = later
                break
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
            best, first = lifted, heads[lifted] if tight < 0 else count
            for kind in range(lifted):
                wins = (heads[kind] < first) & ((tight < 0) | (minimums[own, kind, max(tight, 0)] > taken[kind]))
                best, first = (kind if wins else best), (heads[kind] if wins else first)
            chosen[row, place], furthest = first, max(furthest, int(first))
            heads[best] = following[first]
            taken[best] += 1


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
