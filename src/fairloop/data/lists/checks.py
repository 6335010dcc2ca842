"""Passes over the rows of supplied lists, which lie list after list. `starts` has each list's first row and the end."""

import numpy as np

from fairloop.jit import kernel


@kernel
def first_repeat(starts: np.ndarray, items: np.ndarray, seen: np.ndarray) -> int:
    """The first row whose item its list has held before, or -1. `seen` is false for each item, and is left so."""
    for number in range(len(starts) - 1):
        list_items, repeat = items[starts[number] : starts[number + 1]], -1
        for place in range(len(list_items)):
            if list_items[place] >= 0:
                if seen[np.uint32(list_items[place])] and repeat < 0:
                    repeat = starts[number] + place
                seen[np.uint32(list_items[place])] = True
        for item in list_items:
            seen[np.uint32(max(item, 0))] = False
        if repeat >= 0:
            return repeat
    return -1


@kernel
def ranks_are_places(starts: np.ndarray, ranks: np.ndarray, first_rank: float) -> bool:
    gaps = 0
    for number in range(len(starts) - 1):
        list_ranks = ranks[starts[number] : starts[number + 1]]
        for place in range(len(list_ranks)):
            gaps += list_ranks[place] != place + first_rank
    return gaps == 0


@kernel
def count_heard(
    starts: np.ndarray, items: np.ndarray, owners: np.ndarray, indptr: np.ndarray, played: np.ndarray, seen: np.ndarray
) -> int:
    """The listed items that their listener has played. A listener's lists lie together; `seen` is as above."""
    heard = 0
    for number in range(len(owners)):
        history = played[indptr[owners[number]] : indptr[owners[number] + 1]]
        if number == 0 or owners[number] != owners[number - 1]:
            for item in history:
                seen[item] = True
        for item in items[starts[number] : starts[number + 1]]:
            heard += seen[np.uint32(item)]
        if number == len(owners) - 1 or owners[number] != owners[number + 1]:
            for item in history:
                seen[item] = False
    return heard


@kernel
def pinned_items(scores: np.ndarray) -> np.ndarray:
    """For one list whose scores do not follow its order, which items were put in place by hand.

    They are those without a score, and the fewest others without which the scores fall:

        scores   0.1   0.9   0.8   NaN   0.7
        pinned   yes   no    no    yes   no

    Where that is more than a quarter of the list, something else than the scores has ordered it, and none is pinned.
    """
    # The longest falling run, by patience sorting from the back: `ends[n]` starts the lowest run of n + 1 scores.
    ends, follower, longest = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64), 0
    lows = np.empty(len(scores))
    for place in range(len(scores) - 1, -1, -1):
        if scores[place] == scores[place]:
            length = np.searchsorted(lows[:longest], scores[place], "right")
            lows[length], ends[length], follower[place] = scores[place], place, ends[length - 1] if length else -1
            longest = max(longest, length + 1)
    pinned = np.full(len(scores), longest > 0 and len(scores) - longest <= (len(scores) + 3) // 4)
    place = ends[longest - 1] if longest else -1
    while place >= 0:
        pinned[place], place = False, follower[place]
    return pinned
