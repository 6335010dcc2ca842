"""Keeping each listener's best items while tiles of scores go by.

A score and its item are held as one 64-bit key that sorts by score, and then by falling item number.
"""

from functools import partial

import numpy as np

from fairloop.jit import inner_kernel, kernel
from fairloop.simd import (
    LANES,
    LINE,
    bits_set,
    fma,
    four_rows,
    larger,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
    totals,
    within,
)

EMPTY = np.iinfo(np.int64).min
STRIDE = 4 * LANES  # scores compared at a time; rows of a tile have room for a multiple of it
_LOW = 0x7FFFFFFF
_LEAST = np.finfo(np.float32).min
_NO_LIMIT = np.float32(np.inf)  # no score or bound is this high


@partial(inner_kernel, fastmath={"nnan", "nsz", "reassoc"})
def _range(values: np.ndarray) -> tuple[np.float32, np.float32]:
    """Of the first stride, without any -inf."""
    low, high = np.float32(np.inf), _LEAST
    for j in range(STRIDE):
        low, high = min(low, values[j] if values[j] > _LEAST else np.float32(np.inf)), max(high, values[j])
    return low, high


@inner_kernel
def _guess(row: int, width: int, depth: int, maxima: np.ndarray) -> np.float32:
    """A value that at least `depth` of the row reach, and not many more: found among maxima of stripes."""
    size = 4 * min(width, len(maxima))
    stripes = np.int64(maxima.ctypes.data)
    for at in range(0, size, 4 * LINE):
        a, b, c, d = load(row + at), load(row + at + LINE), load(row + at + 2 * LINE), load(row + at + 3 * LINE)
        later = row + at + size
        while later < row + 4 * width:
            a, b = larger(load(later), a), larger(load(later + LINE), b)
            c, d = larger(load(later + 2 * LINE), c), larger(load(later + 3 * LINE), d)
            later += size
        for part, most in enumerate((a, b, c, d)):
            store(stripes + at + part * LINE, most)
    low, high = _range(maxima)
    step = high - low
    reached, missed = _LEAST, np.float32(np.inf)
    trial = low / np.float32(2) + high / np.float32(2)
    for _ in range(14):
        count = 0
        for at in range(0, size, 4 * STRIDE):
            count += bits_set(within(stripes + at, trial, _NO_LIMIT))
        if count >= depth:
            reached = trial
            if count <= depth + depth // 8:
                break
        else:
            missed = trial
        if reached == _LEAST or missed == np.inf:
            trial += step if count >= depth else -step
            step += step
        else:
            trial = reached / np.float32(2) + missed / np.float32(2)
    return max(reached, _LEAST)


@inner_kernel
def _between(row: int, width: int, low: np.float32, high: np.float32, survivors: np.ndarray) -> int:
    """Put the columns whose value is in [low, high) into `survivors`, and return their count."""
    count = 0
    for column in range(0, width, STRIDE):
        bits = within(row + 4 * column, low, high)
        # Most strides hold four hits at most; writing four regardless saves a branch that cannot be predicted.
        place, count = count, count + bits_set(bits)
        while True:
            for step in range(4):
                survivors[np.uint64(place + step)] = column + lowest_bit(bits)
                bits &= bits - 1
            place += 4
            if not bits:
                break
    return count


@inner_kernel
def _score(user: int, vectors: np.ndarray, survivors: np.ndarray, count: int, scores: np.ndarray) -> None:
    size, matrix, columns = vectors.shape[1] * 4, np.int64(vectors.ctypes.data), np.int64(survivors.ctypes.data)
    for j in range(0, count, 4):
        y0, y1, y2, y3 = four_rows(matrix, size, columns, j, count - 1)
        z0, z1, z2, z3 = four_rows(matrix, size, columns, j + 8, count - 1)
        a0 = a1 = a2 = a3 = splat(0)
        for at in range(0, size, LINE):
            for coming in (z0, z1, z2, z3):
                prefetch(coming + at)
            part = load(user + at)
            a0, a1 = fma(load(y0 + at), part, a0), fma(load(y1 + at), part, a1)
            a2, a3 = fma(load(y2 + at), part, a2), fma(load(y3 + at), part, a3)
        scores[j], scores[j + 1], scores[j + 2], scores[j + 3] = totals(a0, a1, a2, a3)


@inner_kernel
def _keep_best(keys: np.ndarray, best: np.ndarray) -> int:
    """Copy the greatest of the distinct `keys` into `best`; return the least kept, or EMPTY if it has room."""
    low, high = np.iinfo(np.int64).max, EMPTY
    for j in range(len(keys)):
        low, high = min(low, keys[j]), max(high, keys[j])
    high += 1
    count = len(keys)
    while count > len(best):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        above = 0
        for j in range(len(keys)):
            above += keys[j] >= middle
        if above >= len(best):
            low, count = middle, above
        else:
            high = middle
    kept = np.uint64(0)
    for j in range(len(keys)):
        key = keys[kept] = keys[j]
        kept += np.uint64(key >= low)
    least = np.iinfo(np.int64).max
    for j in range(kept):
        best[j] = keys[j]
        least = min(least, keys[j])
    return least if kept == len(best) else EMPTY


@inner_kernel
def _score_of(key: int) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ (bits >> 31 & _LOW)).view(np.float32)


@kernel
def select(
    tile: np.ndarray,
    items: np.ndarray,
    columns: np.ndarray,
    offset: int,
    indptr: np.ndarray,
    excluded: np.ndarray,
    users: np.ndarray,
    vectors: np.ndarray,
    best: np.ndarray,
    floors: np.ndarray,
) -> None:
    """Merge a tile's `items` into `best`, and raise `floors`, the score that it takes to get in.

    `columns[item] - offset` is an item's column. Where `vectors` has rows, the tile holds upper bounds, and
    a score is the product of a row of `users` and one of `vectors`; otherwise it holds the scores.
    """
    depth, width = best.shape[1], -(-len(items) // STRIDE) * STRIDE
    maxima = np.empty(-(-8 * depth // STRIDE) * STRIDE, np.float32)
    likely = depth + depth // 6 if len(vectors) else depth  # bounds lie too high, so more must be scored
    survivors, scores = np.empty(width + 4, np.int32), np.empty(width + 4, np.float32)
    keys = np.empty(width + depth + 1, np.int64)
    for user in range(len(best)):
        row = np.int64(tile.ctypes.data) + 4 * user * tile.shape[1]
        tile[user, len(items) : width] = -np.inf
        for j in range(indptr[user], indptr[user + 1]):
            known = columns[excluded[j]] - offset
            if 0 <= known < width:
                tile[user, known] = -np.inf
        # First the likely winners, whose scores set a floor; then whatever else may reach that floor.
        low = floors[user] if floors[user] > _LEAST else _guess(row, width, likely, maxima)
        high = _NO_LIMIT
        while True:
            count = _between(row, width, low, high, survivors)
            if len(vectors):
                _score(np.int64(users.ctypes.data) + 4 * user * users.shape[1], vectors, survivors, count, scores)
            held, floor = np.uint64(0), floors[user]
            while held < np.uint64(depth) and best[user, held] != EMPTY:
                keys[held] = best[user, held]
                held += np.uint64(1)
            for j in range(count):
                column = np.uint32(survivors[j])
                score = (scores[j] if len(vectors) else tile[user, column]) + np.float32(0)  # no -0
                bits = np.int64(np.float32(score).view(np.int32))
                keys[held] = (bits ^ (bits >> 31 & _LOW)) << 32 | _LOW - items[column]
                held += np.uint64(score >= floor)
            least = _keep_best(keys[:held], best[user])
            floors[user] = floors[user] if least == EMPTY else _score_of(least)
            if floors[user] >= low:
                break
            low, high = floors[user], low


@kernel
def unpack(keys: np.ndarray, items: np.ndarray, scores: np.ndarray) -> None:
    """Turn rows of rising keys into lists."""
    for user in range(len(keys)):
        for place in range(items.shape[1]):
            key = keys[user, keys.shape[1] - 1 - place]
            items[user, place] = -1 if key == EMPTY else _LOW - (key & _LOW)
            scores[user, place] = 0 if key == EMPTY else _score_of(key)


@kernel
def walk(
    order: np.ndarray, pools: np.ndarray, room: np.ndarray, indptr: np.ndarray, excluded: np.ndarray, items: np.ndarray
) -> None:
    """Where everybody has the same order of items: go down it, and take what is new while its pool has room."""
    known, left = np.zeros(len(pools), np.bool_), room.copy()
    for user in range(len(items)):
        for j in range(indptr[user], indptr[user + 1]):
            known[excluded[j]] = True
        for pool in range(len(room)):  # numba takes two seconds to compile the assignment of a slice
            left[pool] = room[pool]
        place = 0
        for j in range(len(order)):
            if place == items.shape[1]:
                break
            item = np.uint32(order[j])
            its_pool = np.uint32(pools[item])
            taken = (left[its_pool] > 0) & ~known[item]
            items[user, place] = item
            place, left[its_pool] = place + taken, left[its_pool] - taken
        items[user, place:] = -1
        for j in range(indptr[user], indptr[user + 1]):
            known[excluded[j]] = False
