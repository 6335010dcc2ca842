"""The two sources of blocks: a fitted model, and supplied lists."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import Block, Lists
from fairloop.core.dataset import SuppliedLists
from fairloop.core.groups import Groups
from fairloop.core.machine import machine_bytes
from fairloop.core.vocabulary import Vocabulary
from fairloop.models.scorers import make_lister
from fairloop.strategies.labelled import members
from fairloop.strategies.training import Trained


def _rows_of(matrix: csr_matrix | None, rows: range) -> csr_matrix | None:
    return None if matrix is None else matrix[rows.start : rows.stop]


@dataclass(frozen=True, eq=False)
class Audience:
    """All listeners, and what they have played."""

    users: Vocabulary
    history: csr_matrix | None
    held_out: csr_matrix | None = None
    heard: csr_matrix | None = None

    def block(self, rows: range, items: np.ndarray, scores: np.ndarray | None, length: int) -> Block:
        played = (_rows_of(matrix, rows) for matrix in (self.history, self.held_out, self.heard))
        # A copy, since a slice would carry every id along when it is sent to another process.
        users = self.users.ids.take(np.arange(rows.start, rows.stop))
        scores = None if scores is None else scores.astype(np.float64, copy=False)
        return Block(rows, users, items, scores, min(length, items.shape[1]), *played)


class Source:
    audience: Audience
    longest: int
    by_score = True

    def read(self, rows: range) -> tuple[Block, np.ndarray | None]:
        """A block, and its candidates' scores as the recommender gave them."""
        raise NotImplementedError


class SuppliedSource(Source):
    def __init__(self, audience: Audience, lists: SuppliedLists) -> None:
        self.audience, self._lists = audience, lists
        self.longest, self.by_score = lists.longest, lists.scores_fall

    def read(self, rows: range) -> tuple[Block, np.ndarray | None]:
        lists = self._lists.block(rows)
        return self.audience.block(
            rows, lists.items, lists.scores if self.by_score else None, self.longest
        ), lists.scores


class ModelSource(Source):
    """`lifts` names the groups whose best `depth` items must be among the candidates."""

    def __init__(
        self,
        audience: Audience,
        trained: Trained,
        groups: Groups,
        lifts: Iterable[str],
        depth: int,
        exclude: str,
        read_twice: bool,
    ) -> None:
        self.audience, self._exclude = audience, exclude
        pools = np.zeros(len(groups.codes), np.int64)
        if flags := [members(groups, name) for name in sorted(set(lifts))]:
            pools = np.unique([groups.labelled, *flags], axis=1, return_inverse=True)[1].ravel()[groups.codes]
        if trained.listable is not None:
            pools[~trained.listable] = -1
        self.longest = min(depth, len(pools))
        self._lister = make_lister(trained.scorer, pools, depth)
        size = 8 * len(audience.users) * depth * (pools.max() + 1)
        self._kept: dict[int, Lists] | None = {} if read_twice and size < machine_bytes() / 8 else None

    def read(self, rows: range) -> tuple[Block, np.ndarray | None]:
        lists = self._kept and self._kept.get(rows.start)
        if not lists:
            history, heard = _rows_of(self.audience.history, rows), _rows_of(self.audience.heard, rows)
            assert history is not None
            known = history + heard if self._exclude == "heard" and heard is not None else history
            lists = self._lister.top(rows, csr_matrix(known.shape) if self._exclude == "none" else known)
            lists.items[history.getnnz(axis=1) == 0] = -1  # a model knows nothing of a cold listener
            if self._kept is not None:
                self._kept[rows.start] = lists
        return self.audience.block(rows, lists.items, lists.scores, self.longest), lists.scores
