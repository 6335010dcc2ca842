"""The lists that a strategy is fitted on: all of them, a seeded sample, or those that a service has lately served."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from fairloop.core.attention import Attention
from fairloop.core.block import END, Block, ListIndex
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.runner import Runner
from fairloop.core.system.streams import stream
from fairloop.core.system.threads import workers
from fairloop.strategies.context import Context, remembered
from fairloop.strategies.hashes import KnownHashes
from fairloop.strategies.offsets.contenders import Contenders
from fairloop.strategies.offsets.rule import Offsets
from fairloop.strategies.reranking import Reranking

SAMPLE = 12_000  # lists, which are enough for all but the last step of a fit
_USUAL_LENGTH = 400  # longer lists are sampled less often, in proportion
_ROWS = 3000  # in a block of lists in memory
_TASKS = 16  # of a pass; a fixed number, so that sums do not depend on the threads


class Blocks(Protocol):
    user_ids: pa.Array
    longest: int
    count: int  # of lists
    blocks: int
    scored: bool

    def read(self, number: int) -> Block: ...


@dataclass(frozen=True, eq=False)
class SomeLists:
    """As in a Block."""

    listeners: np.ndarray
    cells: np.ndarray
    items: np.ndarray
    scores: np.ndarray | None
    pinned: np.ndarray | None
    length: int
    cutoffs: np.ndarray | None = None


class InMemory:
    """Lists of like length share a block."""

    def __init__(self, parts: Iterable[SomeLists], user_ids: pa.Array) -> None:
        alike: dict[int, list[list[SomeLists]]] = defaultdict(lambda: [[]])
        rows: dict[int, int] = defaultdict(int)
        for part in parts:
            size = max(128, part.length - 1).bit_length()
            if rows[size] >= _ROWS:
                alike[size].append([])
                rows[size] = 0
            alike[size][-1].append(part)
            rows[size] += len(part.items)
        self.user_ids = user_ids
        self._blocks = [self._stacked(same_size) for size in sorted(alike) for same_size in alike[size]]
        self.blocks, self.count = len(self._blocks), sum(len(block.items) for block in self._blocks)
        self.longest = max(block.length for block in self._blocks)
        self.scored = all(block.scores is not None for block in self._blocks)

    def _stacked(self, parts: Sequence[SomeLists]) -> Block:
        listeners = np.concatenate([part.listeners for part in parts])
        starts = np.cumsum([0, *(len(part.items) for part in parts)])

        def stacked(matrices: Sequence[np.ndarray | None], padding: np.generic) -> np.ndarray:
            whole = np.full((len(listeners), max(part.items.shape[1] for part in parts)), padding)
            for matrix, start in zip(matrices, starts, strict=False):
                if matrix is not None:
                    whole[start : start + len(matrix), : matrix.shape[1]] = matrix
            return whole

        scores, pinned = [part.scores for part in parts], [part.pinned for part in parts]
        known = [matrix for matrix in scores if matrix is not None]
        return Block(
            ListIndex(0, listeners),
            self.user_ids.take(listeners),
            stacked([part.items for part in parts], np.int32(END)),
            stacked(scores, np.result_type(*known).type(0)) if len(known) == len(parts) else None,
            max(part.length for part in parts),
            np.concatenate([part.cells for part in parts]),
            stacked(pinned, np.False_) if any(matrix is not None for matrix in pinned) else None,
            cutoffs=None if parts[0].cutoffs is None else np.concatenate([part.cutoffs for part in parts]),
        )

    def read(self, number: int) -> Block:
        return self._blocks[number]


class Lined(NamedTuple):
    """A block's contenders for the shown places."""

    contenders: Contenders
    cells: np.ndarray
    listeners: np.ndarray


@dataclass(frozen=True, eq=False)
class Offered:
    lists: Blocks
    context: Context
    by_score: bool  # or else by rank weights
    runner: Runner
    progress: Progress = silent
    _known: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def shown(self) -> int:
        return min(self.context.shown, self.lists.longest)

    def once[T](self, key: Hashable, work_out: Callable[[], T]) -> T:
        return remembered(self._known, key, work_out)

    def as_for(self, shown: int, seed: int, attention: Attention, by_score: bool) -> Offered:
        """The same lists, as a policy sees them."""
        context = self.context
        if (shown, seed, attention, by_score) == (context.shown, context.seed, context.attention, self.by_score):
            return self
        context = replace(context, shown=shown, seed=seed, attention=attention)
        return Offered(self.lists, context, by_score, self.runner, self.progress)

    def map[T](self, function: Callable[[Reranking], T]) -> list[T]:
        """Read the lists, and apply a function to each block. It may be sent to a cluster."""
        shared, blocks, results = self.runner.share((self.lists, self.context, function)), self.lists.blocks, []
        for result in self.runner.map(_apply, ((shared, number) for number in range(blocks))):
            results.append(result)
            self.progress("fitting", len(results), blocks)
        return results

    def lined_up(self, rule: Offsets) -> list[Lined]:
        """Without artists' offsets, the lists are read only once for all goals that name the same groups."""
        line_up, kinds = partial(self.map, partial(_line_up, rule)), self.context.kinds(rule.bounds.goals)
        if not any(rule.shape_sizes):
            return self.once(kinds, line_up)
        if not isinstance(self.lists, InMemory):
            self._known.pop(kinds, None)  # or a large log's contenders would be in memory twice
        return line_up()

    @cached_property
    def _hashes(self) -> KnownHashes:
        return self.context.hashes or KnownHashes(self.lists.user_ids)

    def hashes(self, purpose: str, listeners: np.ndarray) -> np.ndarray:
        return self._hashes.of(self.context.seed, purpose, listeners)

    @contextmanager
    def passes[T](self, blocks: Sequence[T]) -> Iterator[Callable[[Callable[[T], np.ndarray]], Any]]:
        """Give a function that adds up what another gives for each block in memory, on this machine's threads."""
        tasks = [blocks[first::_TASKS] for first in range(min(_TASKS, len(blocks)))]
        if len(tasks) == 1 or self.runner.threads == 1:
            yield lambda function: sum(sum(map(function, task)) for task in tasks)
            return
        with workers(self.runner.threads) as pool:
            yield lambda function: sum(pool.map(lambda task: sum(map(function, task)), tasks))

    @cached_property
    def sample(self) -> Offered:
        """In memory. It is all the lists where they are few."""
        if isinstance(self.lists, InMemory):
            return self
        parts = [part for part in self.map(partial(_sampled, SAMPLE / self.lists.count)) if len(part.items)]
        return Offered(InMemory(parts, self.lists.user_ids), self.context, self.by_score, Runner(self.runner.threads))


def _apply[T](shared: tuple[Blocks, Context, Callable[[Reranking], T]], number: int) -> T:
    lists, context, function = shared
    return function(Reranking(lists.read(number), context))


def _line_up(rule: Offsets, lists: Reranking) -> Lined:
    return Lined(rule.contenders(lists, lists.context.shown), lists.block.cells, lists.block.index.listeners)


def _sampled(chance: float, lists: Reranking) -> SomeLists:
    block = lists.block
    draws = stream(lists.context.seed, "sample", 0, block.index.number).random(len(block.items))
    some = block.only(np.flatnonzero(draws < chance * min(1, _USUAL_LENGTH / block.length)))
    return SomeLists(some.index.listeners, some.cells, some.items, some.scores, some.pinned, some.length)
