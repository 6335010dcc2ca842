"""The lists that a service has lately served on one surface."""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairloop.core.block import END, Block, ListIndex
from fairloop.core.limits import LEAST_LISTENERS
from fairloop.core.system.runner import InPlace
from fairloop.goals.bounds import Bounds
from fairloop.goals.judgement import ByList, Evidence, Share
from fairloop.strategies.context import Context
from fairloop.strategies.offered import InMemory, Offered, SomeLists


class Candidates(NamedTuple):
    """Of one request, best first. Each array has one row."""

    user: str
    items: np.ndarray
    scores: np.ndarray | None
    pinned: np.ndarray | None
    flat: bool  # whether the scores are blank or nearly all the same, as those of a fallback are


@dataclass(frozen=True, eq=False)
class ServedLists:
    """One for each of some listeners, the newest last. Each array has a row for each list."""

    context: Context
    turns: np.ndarray  # when it was served, as `Recent.turn` counts
    cells: np.ndarray
    served: np.ndarray  # the items in the shown places, and END where fewer were asked for
    flat: np.ndarray
    candidates: np.ndarray  # of `Candidates`

    def __len__(self) -> int:
        return len(self.turns)

    def __getitem__(self, rows: slice | np.ndarray) -> ServedLists:
        return replace(self, **{name: column[rows] for name, column in vars(self).items() if name != "context"})

    @property
    def scored(self) -> ServedLists:
        return self[~self.flat]

    def since(self, turn: int, at_least: int) -> ServedLists:
        """Where a few listeners have taken most turns, older lists make up the count."""
        return self[-max(at_least, int((self.turns > turn).sum())) :]

    def shares(self, bounds: Bounds) -> list[Share]:
        """As the lists were served."""
        context, shown = self.context, self.context.shown
        block = Block(ListIndex(0, np.arange(len(self))), [], self.served, None, shown, self.cells)
        by_list = ByList.of(
            context.terms(bounds), block, self.served, context.place_weights.of_lists(self.cells, shown)
        )
        return Evidence.of(by_list, len(bounds.bounds)).shares(context.terms(bounds))

    def offered(self, by_score: bool) -> Offered:
        """Their candidates, to fit on. Only the places that were served count."""
        alike = defaultdict(list)
        for row, candidate_list in enumerate(self.candidates):
            alike[
                candidate_list.items.size, candidate_list.scores is not None, candidate_list.pinned is not None
            ].append(row)
        cutoffs = (self.served != END).sum(axis=1)
        parts = (
            SomeLists(
                np.array(rows, np.int32),
                self.cells[rows],
                np.concatenate([candidate_list.items for candidate_list in self.candidates[rows]]),
                np.concatenate([candidate_list.scores for candidate_list in self.candidates[rows]]) if scored else None,
                np.concatenate([candidate_list.pinned for candidate_list in self.candidates[rows]]) if pinned else None,
                length,
                cutoffs[rows],
            )
            for (length, scored, pinned), rows in alike.items()
        )
        # Arrow holds no lone surrogate. Here the ids only set listeners apart whose lists tie.
        users = pa.array(
            [candidate_list.user.encode(errors="backslashreplace") for candidate_list in self.candidates], pa.string()
        )
        return Offered(InMemory(parts, users), self.context, by_score, InPlace())


class Recent:
    """The latest list of each of the last so many listeners.

    They are kept in arrays, so that a look at them needs no loop in Python, which would hold up the requests. Time is
    counted in turns. Each list takes one, unless its listener has had one of the last few.
    """

    def __init__(self, size: int, shown: int) -> None:
        self.turn = self._calls = 0
        self._rows = OrderedDict[object, int]()  # by listener, the oldest first
        self._stamps, self._turns = np.zeros((2, size), np.int64)  # of each row: its call and its turn
        self._served, self._lengths = np.zeros((size, shown), np.int32), np.zeros(size, np.int32)
        self._cells, self._flat = np.zeros(size, np.int32), np.zeros(size, bool)
        self._candidates = np.empty(size, object)

    def add(self, candidates: Candidates, cell: int, served: np.ndarray) -> None:
        self._calls += 1
        listener = candidates.user or self._calls  # a list without one is its own
        if (row := self._rows.pop(listener, None)) is None:
            row = len(self._rows) if len(self._rows) < len(self._cells) else self._rows.popitem(last=False)[1]
            self._turns[row] = self.turn = self.turn + 1
        elif self.turn - self._turns[row] >= LEAST_LISTENERS - 1:
            self._turns[row] = self.turn = self.turn + 1
        self._rows[listener], self._stamps[row] = row, self._calls
        self._cells[row], self._flat[row], self._candidates[row] = cell, candidates.flat, candidates
        self._served[row, : len(served)], self._lengths[row] = served, len(served)

    def lists(self, listeners: int, context: Context) -> ServedLists:
        """Of the last so many."""
        stamps = self._stamps[: len(self._rows)]
        rows = np.flatnonzero(
            stamps >= np.partition(stamps, -listeners)[-listeners] if len(stamps) > listeners else stamps
        )
        rows = rows[np.argsort(stamps[rows])]
        served = np.where(np.arange(context.shown) < self._lengths[rows, None], self._served[rows], np.int32(END))
        return ServedLists(
            context, self._turns[rows], self._cells[rows], served, self._flat[rows], self._candidates[rows]
        )
