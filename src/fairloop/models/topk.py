"""Exact top-k: the one place where scores become lists and known items are left out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import Lists
from fairloop.core.errors import FairloopError
from fairloop.jit import kernel
from fairloop.models.kernels import screen
from fairloop.models.kernels.select import EMPTY, STRIDE, select, unpack, walk
from fairloop.simd import LANES, aligned, padded

Rows = range | np.ndarray  # of some listeners
_NO_VECTORS = np.empty((0, 0), np.float32)


class Tile(NamedTuple):
    pool: int
    offset: int  # of its first item, among the items of all tiles
    items: np.ndarray


class Scoring(NamedTuple):
    """A block's listeners, ready to be scored."""

    vectors: np.ndarray
    fill: Callable[[Tile, slice, np.ndarray, np.ndarray], np.ndarray | None]
    """Given a tile, some of the listeners, their floors and a buffer, fill that and return `select`'s item vectors.

    It returns None instead where no item of the tile can reach any floor."""


class Tiles:
    """The listable items, by pool, cut into tiles that bound the buffer of scores."""

    listeners = 256  # scored at a time
    width = 16_384

    def __init__(self, pools: np.ndarray, order: np.ndarray) -> None:
        self.tiles: list[Tile] = []
        self.columns = np.full(len(pools), -1, np.int64)
        offset = 0
        for number, pool in enumerate(np.unique(pools[pools >= 0])):
            members = order[pools[order] == pool].astype(np.int32)
            for items in np.array_split(members, -(-len(members) // self.width)):
                self.tiles.append(Tile(number, offset, items))
                self.columns[items] = offset + np.arange(len(items))
                offset += len(items)

    def batch(self, rows: np.ndarray) -> Scoring:
        raise NotImplementedError


Fill = Callable[[np.ndarray, np.ndarray], None]  # writes some listeners' scores at the start of a buffer's rows


class ScoreTiles(Tiles):
    """Tiles filled by any scorer."""

    def __init__(self, of_items: Callable[[np.ndarray], Fill], pools: np.ndarray, listeners: int = 256) -> None:
        super().__init__(pools, np.arange(len(pools)))
        self._fills, self.listeners = {tile.offset: of_items(tile.items) for tile in self.tiles}, listeners

    def batch(self, rows: np.ndarray) -> Scoring:
        def fill(tile: Tile, part: slice, floors: np.ndarray, buffer: np.ndarray) -> np.ndarray:
            self._fills[tile.offset](rows[part], buffer)
            return _NO_VECTORS

        return Scoring(_NO_VECTORS, fill)


def checked(scores_of: Callable[[np.ndarray], np.ndarray], items: int) -> Fill:
    """For a scorer that returns its scores."""

    def fill(users: np.ndarray, buffer: np.ndarray) -> None:
        out, scores = buffer[: len(users), :items], scores_of(users)
        if np.shape(scores) != out.shape:
            raise FairloopError(f"The model's scores have the shape {np.shape(scores)}, not {out.shape}.")
        if not _copy_checked(np.asarray(scores, np.float32), out):
            raise FairloopError("The model gave a score that is NaN or infinite.")

    return fill


@kernel
def _copy_checked(scores: np.ndarray, out: np.ndarray) -> bool:
    """Whether all are below infinity, which NaN is not."""
    sound = True
    for row in range(len(scores)):
        given, copy = np.ascontiguousarray(scores[row]), np.ascontiguousarray(out[row])
        for column in range(len(given)):
            copy[column] = given[column]
            sound &= given[column] < np.inf
    return sound


class FactorTiles(Tiles):
    """Tiles of dot products. The longest vectors come first, so that late tiles can often be skipped."""

    def __init__(self, user_factors: np.ndarray, item_factors: np.ndarray, pools: np.ndarray) -> None:
        lengths = _lengths(item_factors)
        self._screened = screen.available()
        if self._screened:
            self.listeners = 96  # a multiple of screen.ROWS
        super().__init__(pools, np.argsort(-lengths, kind="stable"))
        self._users = user_factors
        self._longest = {tile.offset: lengths[tile.items[0]] * 1.001 for tile in self.tiles}
        self._vectors = {tile.offset: _padded(item_factors[tile.items]) for tile in self.tiles}
        if self._screened:
            factors = item_factors.shape[1]
            self._panels = {at: screen.pack_items(vectors, factors) for at, vectors in self._vectors.items()}

    def batch(self, rows: np.ndarray) -> Scoring:
        users = _padded(self._users[rows])
        lengths = _lengths(users)
        packed = screen.pack_users(users, self._users.shape[1]) if self._screened else None

        def fill(tile: Tile, part: slice, floors: np.ndarray, buffer: np.ndarray) -> np.ndarray | None:
            vectors = self._vectors[tile.offset]
            if (lengths[part] * self._longest[tile.offset] < floors).all():
                return None
            if packed is None:
                np.matmul(users[part], vectors.T, out=buffer[: len(floors), : len(vectors)])
                return _NO_VECTORS
            screen.bounds(packed[0][part], packed[1][part], self._panels[tile.offset], buffer)
            return vectors

        return Scoring(users, fill)


def _padded(vectors: np.ndarray) -> np.ndarray:
    copy = aligned(len(vectors), padded(vectors.shape[1]))
    copy[:, : vectors.shape[1]] = vectors
    return copy


def _lengths(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    if not (lengths < 1e18).all():
        raise FairloopError("The model has factors that are NaN, infinite or too large to multiply.")
    return lengths


class Lister:
    """Gives each listener the best `depth` items of every pool, merged by falling score."""

    def __init__(self, tiles: Tiles, depth: int) -> None:
        self._tiles = tiles
        self._listable = int((tiles.columns >= 0).sum())
        self._depth = max(1, min(depth, self._listable))
        self._pools = 1 + max((tile.pool for tile in tiles.tiles), default=0)

    def at_depth(self, depth: int) -> Lister:
        return Lister(self._tiles, depth)

    def top(self, rows: Rows, exclude: csr_matrix) -> Lists:
        """The lists of these listeners; `exclude` has a row for each."""
        tiles = self._tiles
        best = np.full((self._pools, len(rows), self._depth), EMPTY)
        floors = np.full(best.shape[:2], np.finfo(np.float32).min, np.float32)
        widest = max((len(tile.items) for tile in tiles.tiles), default=0)
        # An odd count of cache lines a row, or the rows would all compete for the same cache sets.
        buffer = aligned(tiles.listeners, padded(widest, STRIDE) + LANES)
        indptr, excluded = exclude.indptr.astype(np.int64), exclude.indices.astype(np.int32, copy=False)
        batch = tiles.batch(np.asarray(rows))
        for part in _parts(len(rows), tiles.listeners):
            for tile in tiles.tiles:
                vectors = batch.fill(tile, part, floors[tile.pool, part], buffer)
                if vectors is not None:
                    known = tiles.columns, tile.offset, indptr[part.start :], excluded
                    kept = best[tile.pool, part], floors[tile.pool, part]
                    select(buffer, tile.items, *known, batch.vectors[part], vectors, *kept)
        keys = np.concatenate(list(best), axis=1) if len(best) > 1 else best[0]
        keys.sort(axis=1)
        shape = len(rows), max(1, min(keys.shape[1], self._listable))
        lists = Lists(np.empty(shape, np.int32), np.empty(shape, np.float32))
        unpack(keys, lists.items, lists.scores)
        return lists


class OneOrder:
    """A lister for scores that are the same for everybody."""

    def __init__(self, scores: np.ndarray, pools: np.ndarray, depth: int) -> None:
        order = np.argsort(-scores, kind="stable").astype(np.int32)
        self._order, self._pools, self._depth = order[pools[order] >= 0], pools, depth
        self._scores = np.append(scores, 0).astype(np.float32)  # the last is for no item
        self._ranks = np.empty(len(self._order), np.int64)  # of each item of the order, within its pool
        self._sizes = np.bincount(pools[self._order], minlength=1)
        self._ranks[np.argsort(pools[self._order], kind="stable")] = np.concatenate(list(map(np.arange, self._sizes)))

    def at_depth(self, depth: int) -> OneOrder:
        return OneOrder(self._scores[:-1], self._pools, depth)

    def top(self, rows: Rows, exclude: csr_matrix) -> Lists:
        room = np.minimum(self._sizes, self._depth)
        order = self._order[self._ranks < self._depth + np.diff(exclude.indptr).max(initial=0)]
        items = np.empty((len(rows), max(1, room.sum())), np.int32)
        walk(
            order,
            self._pools,
            room,
            exclude.indptr.astype(np.int64),
            exclude.indices.astype(np.int32, copy=False),
            items,
        )
        return Lists(items, self._scores[items])


def _parts(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
