"""The lists that a strategy is fitted on: all of them, a seeded sample, or those that a service has lately served."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa

from fairloop.core.block import END, Block, ListIndex
from fairloop.core.progress import Progress, silent
from fairloop.core.runner import Runner
from fairloop.core.streams import stream
from fairloop.strategies.curve import ExposureCurve, Part
from fairloop.strategies.labelled import Context, Labelled, Lift

_SAMPLE = 12_000  # lists
_USUAL_LENGTH = 400  # longer lists are sampled less often, in proportion
_ROWS = 6000  # in a block of lists in memory


class Blocks(Protocol):
    user_ids: pa.Array
    longest: int
    widest: int  # the most candidates of a list
    count: int  # of lists
    blocks: int
    scored: bool

    def read(self, number: int) -> Block: ...


@dataclass(frozen=True, eq=False)
class SomeLists:
    listeners: np.ndarray
    items: np.ndarray
    scores: np.ndarray | None
    length: int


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
        self._blocks = [self._stacked(some) for size in sorted(alike) for some in alike[size]]
        self.blocks, self.count = len(self._blocks), sum(len(block.items) for block in self._blocks)
        self.longest = max(block.length for block in self._blocks)
        self.widest = max(block.items.shape[1] for block in self._blocks)
        self.scored = all(block.scores is not None for block in self._blocks)

    def _stacked(self, parts: Sequence[SomeLists]) -> Block:
        listeners = np.concatenate([part.listeners for part in parts])
        shape = len(listeners), max(part.items.shape[1] for part in parts)
        items = np.full(shape, END, np.int32)
        scores = np.zeros(shape) if all(part.scores is not None for part in parts) else None
        start = 0
        for part in parts:
            lists, width = part.items.shape
            items[start : start + lists, :width] = part.items
            if scores is not None:
                scores[start : start + lists, :width] = part.scores
            start += lists
        length = max(part.length for part in parts)
        return Block(ListIndex(0, listeners), self.user_ids.take(listeners), items, scores, length)

    def read(self, number: int) -> Block:
        return self._blocks[number]


@dataclass(frozen=True, eq=False)
class Offered:
    lists: Blocks
    context: Context
    by_score: bool  # or else by rank weights
    runner: Runner
    progress: Progress = silent
    _curves: dict[tuple[str, ...], ExposureCurve] = field(default_factory=dict)

    @property
    def shown(self) -> int:
        return min(self.context.shown, self.lists.longest)

    def as_for(self, shown: int, seed: int, by_score: bool) -> "Offered":
        """The same lists, as a policy sees them."""
        if (shown, seed, by_score) == (self.context.shown, self.context.seed, self.by_score):
            return self
        return Offered(self.lists, replace(self.context, shown=shown, seed=seed), by_score, self.runner, self.progress)

    def curve(self, names: tuple[str, ...], lift: Lift | None = None) -> ExposureCurve:
        """Reads the lists; without a lift, only once for each set of groups."""
        if lift:
            return self.curve_of(names, self._contenders(names, lift))
        if names not in self._curves:
            self._curves[names] = self.curve_of(names, self._contenders(names, None))
        return self._curves[names]

    def curve_of(self, names: tuple[str, ...], parts: Iterable[Part]) -> ExposureCurve:
        lists = self.lists
        return ExposureCurve(
            names, parts, lists.count, lists.user_ids, self.context, self.by_score, self.runner.threads
        )

    def _contenders(self, names: tuple[str, ...], lift: Lift | None) -> Iterator[Part]:
        shared, blocks = self.runner.share((self.lists, self.context, lift)), self.lists.blocks
        tasks = ((shared, names, self.shown, self.by_score, number) for number in range(blocks))
        for done, part in enumerate(self.runner.map(_contenders, tasks), 1):
            self.progress("fitting", done, blocks)
            yield part

    @cached_property
    def labelled(self) -> list[Labelled]:
        """Of lists in memory."""
        return [Labelled(self.lists.read(number), self.context) for number in range(self.lists.blocks)]

    @cached_property
    def sample(self) -> "Offered":
        """In memory. It is all the lists where they are few."""
        if isinstance(self.lists, InMemory):
            return self
        shared = self.runner.share(self.lists)
        tasks = ((shared, self.context.seed, number) for number in range(self.lists.blocks))
        parts = [part for part in self.runner.map(_sampled, tasks) if len(part.items)]
        return Offered(InMemory(parts, self.lists.user_ids), self.context, self.by_score, Runner(self.runner.threads))


def _contenders(
    shared: tuple[Blocks, Context, Lift | None], names: tuple[str, ...], shown: int, by_score: bool, number: int
) -> Part:
    lists, context, lift = shared
    labelled = Labelled(lists.read(number), context)
    labelled = labelled.lifted(lift, by_score, names, shown) if lift else labelled
    return Part.of(labelled, names, shown, lists.widest, by_score)


def _sampled(lists: Blocks, seed: int, number: int) -> SomeLists:
    block = lists.read(number)
    chance = _SAMPLE / lists.count * min(1, _USUAL_LENGTH / block.length)
    rows = np.flatnonzero(stream(seed, "sample", 0, number).random(len(block.items)) < chance)
    scores = None if block.scores is None else block.scores[rows]
    return SomeLists(block.index.listeners[rows], block.items[rows], scores, block.length)
