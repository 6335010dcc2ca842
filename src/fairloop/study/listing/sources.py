"""The two sources of blocks: a fitted model, and supplied lists."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from fairloop.core.block import END, Block, ListBlock, ListIndex, block_ranges
from fairloop.core.dataset import SuppliedLists
from fairloop.core.system.machine import machine_bytes
from fairloop.core.vocabulary import Vocabulary
from fairloop.goals.cells import NO_CELLS, Cells
from fairloop.strategies.cap import ArtistCap
from fairloop.study.listing.candidates import CandidateLister


@dataclass(frozen=True, eq=False)
class Audience:
    """All listeners, and what they have played."""

    users: Vocabulary
    history: csr_matrix | None
    held_out: csr_matrix | None = None
    heard: csr_matrix | None = None
    barred: csr_matrix | None = None  # as in Block

    def block(self, lists: ListBlock, length: int, cells: np.ndarray) -> Block:
        index = lists.index
        return Block(
            index,
            self.users.ids.take(index.listeners),
            lists.items,
            lists.scores,
            min(length, lists.items.shape[1]),
            cells,
            lists.pinned,
            played=ListIndex(index.number, index.distinct).rows_of(self.history),
            held_out=index.rows_of(self.held_out),
            heard=index.rows_of(self.heard),
            barred=index.rows_of(self.barred),
            clicks=lists.clicks,
            given_scores=lists.given_scores,
        )


class Source:
    audience: Audience
    user_ids: pa.Array
    longest: int
    count: int  # of lists
    blocks: int
    cells: Cells
    scored = True
    score_type: type = np.float32  # as the scores are written

    def lists(self, number: int) -> ListBlock:
        raise NotImplementedError

    def block(self, lists: ListBlock) -> Block:
        return self.audience.block(lists, self.longest, self.cells.of_lists(lists.index))

    def read(self, number: int) -> Block:
        """Without the listeners' plays."""
        lists = self.lists(number)
        return Audience(self.audience.users, None).block(lists, self.longest, self.cells.of_lists(lists.index))


class SuppliedSource(Source):
    score_type = np.float64

    def __init__(
        self, audience: Audience, lists: SuppliedLists, cells: Cells = NO_CELLS, cap: ArtistCap | None = None
    ) -> None:
        self.audience, self.user_ids, self._lists, self._cap = audience, audience.users.ids, lists, cap
        self.longest, self.count, self.blocks, self.scored = lists.longest, lists.count, lists.blocks, lists.scored
        self.cells = cells

    def lists(self, number: int) -> ListBlock:
        lists = self._lists.block(number)
        return lists.picked(self._cap.order(lists.items)) if self._cap else lists


class ModelSource(Source):
    def __init__(
        self,
        audience: Audience,
        lister: CandidateLister,
        longest: int,
        exclude: str,
        read_twice: bool,
        cells: Cells = NO_CELLS,
    ) -> None:
        self.audience, self.user_ids, self._exclude = audience, audience.users.ids, exclude
        self._lister, self.longest, self.cells = lister, longest, cells
        self._ranges = block_ranges(len(audience.users))
        self.count, self.blocks = len(audience.users), len(self._ranges)
        size = 8 * len(audience.users) * lister.widest
        self._kept: dict[int, ListBlock] | None = {} if read_twice and size < machine_bytes() / 8 else None

    def lists(self, number: int) -> ListBlock:
        if self._kept and number in self._kept:
            return self._kept[number]
        index = ListIndex.of(rows := self._ranges[number])
        history, barred = index.rows_of(self.audience.history), index.rows_of(self.audience.barred)
        assert history is not None
        known = history if barred is None else history + barred
        known = csr_matrix(known.shape) if self._exclude == "none" else known
        top = self._lister.top(rows, known, self.cells.of_lists(index))
        top.items[history.getnnz(axis=1) == 0] = END  # a model knows nothing of a cold listener
        lists = ListBlock(index, top.items, top.scores, top.scores)
        if self._kept is not None:
            self._kept[number] = lists
        return lists
