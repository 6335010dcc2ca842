"""The lists that a service has lately served on one surface."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairloop.core.block import END, Block, ListIndex
from fairloop.core.limits import LEAST_LISTENERS
from fairloop.core.runner import InPlace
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
    flat: bool  # whether the scores are all the same or all blank, as those of a fallback are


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

    def since(self, turn: int) -> ServedLists:
        return self[self.turns >= turn]

    def shares(self, bounds: Bounds) -> list[Share]:
        """As the lists were served."""
        context, shown = self.context, self.context.shown
        block = Block(ListIndex(0, np.arange(len(self))), [], self.served, None, shown, self.cells)
        by_list = ByList.of(context.terms(bounds), block, self.served, context.attention.weights(shown))
        return Evidence.of(by_list, len(bounds.bounds)).shares(context.terms(bounds))

    def offered(self, by_score: bool) -> Offered:
        """Their candidates, to fit on. Only the places that were served count."""
        alike = defaultdict(list)
        for row, one in enumerate(self.candidates):
            alike[one.items.size, one.scores is not None, one.pinned is not None].append(row)
        cutoffs = (self.served != END).sum(axis=1)
        parts = (
            SomeLists(
                np.array(rows, np.int32),
                self.cells[rows],
                np.concatenate([one.items for one in self.candidates[rows]]),
                np.concatenate([one.scores for one in self.candidates[rows]]) if scored else None,
                np.concatenate([one.pinned for one in self.candidates[rows]]) if pinned else None,
                length,
                cutoffs[rows],
            )
            for (length, scored, pinned), rows in alike.items()
        )
        # Arrow holds no lone surrogate. Here the ids only set listeners apart whose lists tie.
        users = pa.array([one.user.encode(errors="backslashreplace") for one in self.candidates], pa.string())
        return Offered(InMemory(parts, users), self.context, by_score, InPlace())


class Recent:
    """A ring of arrays, so that a check reads it without a loop in Python, which would hold up the requests.

    Each list takes the next turn, and with it the place of the oldest list. But a listener who has had one of the last
    few turns takes that one again, so that no crawler can push the others out.
    """

    def __init__(self, size: int, shown: int) -> None:
        self.size, self.turn = size, 0
        self._last_turns: dict[str, int] = {}  # by listener, the oldest first
        self._listeners, self._cells = np.zeros(size, np.int64), np.zeros(size, np.int32)
        self._served, self._lengths = np.zeros((size, shown), np.int32), np.zeros(size, np.int32)
        self._flat, self._candidates = np.zeros(size, bool), np.empty(size, object)

    def add(self, candidates: Candidates, cell: int, served: np.ndarray) -> None:
        turn = self._last_turns.setdefault(candidates.user, self.turn)
        if turn == self.turn:
            self.turn += 1
            if len(self._last_turns) >= LEAST_LISTENERS:
                del self._last_turns[next(iter(self._last_turns))]
        row = turn % self.size
        self._listeners[row], self._cells[row], self._flat[row] = hash(candidates.user), cell, candidates.flat
        self._served[row, : len(served)], self._lengths[row] = served, len(served)
        self._candidates[row] = candidates

    def lists(self, turns: int, context: Context) -> ServedLists:
        """Of the last so many turns, each listener's newest list."""
        newest_first = np.arange(self.turn - 1, max(0, self.turn - min(turns, self.size)) - 1, -1)
        _, firsts = np.unique(self._listeners[newest_first % self.size], return_index=True)
        kept = np.sort(newest_first[firsts])
        rows = kept % self.size
        served = np.where(np.arange(context.shown) < self._lengths[rows, None], self._served[rows], np.int32(END))
        return ServedLists(context, kept, self._cells[rows], served, self._flat[rows], self._candidates[rows])
