"""`--max-per-artist`: an artist's further tracks leave the candidates, before any strategy."""

from dataclasses import dataclass
from threading import local

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import END, Lists, picked
from fairloop.core.dataset import Catalogue
from fairloop.core.errors import FairloopError
from fairloop.models.merged import MergedLister
from fairloop.models.topk import Lister, OneOrder, Rows
from fairloop.strategies.kernels import drop_further_tracks

_PLACES = 1 << 19  # of a pool, listed at a time
_scratch = local()


@dataclass(frozen=True, eq=False)
class ArtistCap:
    artists: np.ndarray  # each item's, or -1
    count: int  # of artists
    most: int

    @classmethod
    def of(cls, catalogue: Catalogue, most: int | None) -> ArtistCap | None:
        """None where it could drop nothing."""
        if most and catalogue.level == "track" and not catalogue.mapped:
            raise FairloopError("--max-per-artist needs the tracks' artists. Give a map with --items.")
        return cls(catalogue.first_artists, len(catalogue.artists.ids), most) if most and catalogue.mapped else None

    def order(self, items: np.ndarray) -> np.ndarray:
        """For each place, the column of the candidate that stays there, or END."""
        if len(getattr(_scratch, "seen", ())) < self.count:  # kept, since a service calls this for each list
            _scratch.seen = np.zeros(self.count, np.int32)
        order = np.empty_like(items)
        drop_further_tracks(items, self.artists, self.most, _scratch.seen, order)
        return order


class CappedLister:
    """Lists ever deeper, until each pool has its `depth` items after the cap, or has no more."""

    def __init__(self, lister: Lister | OneOrder | MergedLister, pools: np.ndarray, depth: int, cap: ArtistCap) -> None:
        self._lister, self._pools, self._depth, self._cap = lister, np.append(pools, -1), depth, cap
        self._numbers = np.unique(pools[pools >= 0])
        self._width = max(1, min(depth * len(self._numbers), int((pools >= 0).sum())))

    def top(self, rows: Rows, exclude: csr_matrix) -> Lists:
        lists = Lists(np.full((len(rows), self._width), END, np.int32), np.zeros((len(rows), self._width), np.float32))
        start, depth = 0, 2 * self._depth
        while start < len(rows):
            chunk = slice(start, start + max(1, _PLACES // depth))
            if capped := self._capped(self._lister.at_depth(depth).top(rows[chunk], exclude[chunk]), depth):
                assert lists.scores is not None
                lists.items[chunk], lists.scores[chunk], start = capped.items, capped.scores, chunk.stop
            else:
                depth *= 4
        return lists

    def _capped(self, lists: Lists, depth: int) -> Lists | None:
        """None where some pool ran short only because it was not listed deeply enough."""
        assert lists.scores is not None
        order = self._cap.order(lists.items)
        before, after = self._pools[lists.items], self._pools[picked(lists.items, order, END)]
        kept = np.zeros(order.shape, bool)
        for pool in self._numbers:
            so_far = np.cumsum(after == pool, axis=1)
            if ((so_far[:, -1] < self._depth) & ((before == pool).sum(axis=1) >= depth)).any():
                return None
            kept |= (after == pool) & (so_far <= self._depth)
        firsts = np.argsort(~kept, axis=1, kind="stable")[:, : self._width]
        order = np.take_along_axis(np.where(kept, order, END), firsts, 1)
        return Lists(picked(lists.items, order, END), picked(lists.scores, order, 0))
