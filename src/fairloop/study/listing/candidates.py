"""Which items a model offers beside its own list, so that strategies have the best of every group to choose from."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import END, Lists, picked
from fairloop.core.groups import Attribute, Groups
from fairloop.goals.cells import Cell
from fairloop.goals.kinds import Kinds, local_codes
from fairloop.goals.membership import members
from fairloop.models.merged import MergedLister
from fairloop.models.scorers import make_lister
from fairloop.models.topk import Lister, OneOrder
from fairloop.strategies.cap import ArtistCap, CappedLister
from fairloop.strategies.training import Merged, Trained

AnyLister = Lister | OneOrder | MergedLister | CappedLister


def pools_of(groups: Groups, lifts: Iterable[str], kinds: Iterable[Kinds]) -> np.ndarray:
    """A number for each item. Items that some rule tells apart are in different pools."""
    flags = [members(groups, name) for name in sorted(set(lifts))]
    codes = (
        [np.unique([~groups.labelled, *flags], axis=1, return_inverse=True)[1].ravel()[groups.codes]] if flags else []
    )
    pools = np.zeros(len(groups.codes), np.int64)
    for pool_codes in (*codes, *(of_goals.of_items[: len(pools)] for of_goals in kinds)):
        pools = np.unique(pools * (pool_codes.max() + 1) + pool_codes, return_inverse=True)[1]
    return pools


def _lister_of(trained: Trained, pools: np.ndarray, depth: int) -> Lister | OneOrder:
    return make_lister(
        trained.scorer, pools if trained.listable is None else np.where(trained.listable, pools, -1), depth
    )


class CandidateLister:
    """Lists the best `depth` items of each pool; and for a local goal, as many of those that are the listener's own."""

    def __init__(
        self,
        trained: Trained | Merged,
        pools: np.ndarray,
        depth: int,
        cap: ArtistCap | None = None,
        local: Sequence[Attribute] = (),
        cells: Sequence[Cell] = (),
    ) -> None:
        self._trained, self._depth, self._cap = trained, depth, cap
        self._of_all = self._lister(pools)
        self.widest = min(depth * (pools.max() + 1) * (1 + len(local)), len(pools))
        self._local: list[tuple[np.ndarray, dict[int, AnyLister]]] = []  # each cell's value, and each value's lister
        for attribute in local:
            codes = local_codes(attribute, cells)
            values = np.intersect1d(codes, attribute.codes).tolist()
            self._local.append(
                (codes, {code: self._lister(np.where(attribute.codes == code, pools, -1)) for code in values})
            )

    def _lister(self, pools: np.ndarray) -> AnyLister:
        lister: Lister | OneOrder | MergedLister
        if isinstance(self._trained, Merged):
            parts = [
                (_lister_of(part, np.minimum(pools, 0), self._depth), weight) for part, weight in self._trained.parts
            ]
            lister = MergedLister(parts)
        else:
            lister = _lister_of(self._trained, pools, self._depth)
        return CappedLister(lister, pools, self._depth, self._cap) if self._cap else lister

    def top(self, rows: range, exclude: csr_matrix, cells: np.ndarray) -> Lists:
        lists = self._of_all.top(rows, exclude)
        for codes, listers in self._local:
            listed = np.nonzero(lists.items >= 0)
            known = exclude + csr_matrix((np.ones(len(listed[0])), (listed[0], lists.items[listed])), exclude.shape)
            parts = [
                (local_rows, listers[code].top(rows.start + local_rows, known[local_rows]))
                for code in listers
                if len(local_rows := np.flatnonzero(codes[cells] == code))
            ]
            lists = self._merged(lists, parts)
        return lists

    def _merged(self, lists: Lists, parts: Sequence[tuple[np.ndarray, Lists]]) -> Lists:
        """With further candidates for some of its rows, by falling score."""
        assert lists.scores is not None
        width = lists.items.shape[1]
        padding = (0, 0), (0, max((more.items.shape[1] for _, more in parts), default=0))
        items, scores = np.pad(lists.items, padding, constant_values=END), np.pad(lists.scores, padding)
        for rows, more in parts:
            columns = slice(width, width + more.items.shape[1])
            items[rows, columns], scores[rows, columns] = more.items, more.scores
        order = np.argsort(np.where(items >= 0, -scores, np.inf), axis=1, kind="stable")
        order = order[:, : max(1, (items >= 0).sum(axis=1).max())]
        items, scores = np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)
        if self._cap:
            order = self._cap.order(items)
            items, scores = picked(items, order, END), picked(scores, order, 0)
        return Lists(items, scores)
