"""The labelled part of a list. Every re-ranker works on it alone, so unlabelled items keep their places."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from fairloop.core.attention import LOG_ATTENTION, Attention
from fairloop.core.block import Block, rank_weights
from fairloop.core.dataset import Catalogue, KnowsItems
from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED, Groups
from fairloop.data.catalogue import belongs, canonical, is_gendered
from fairloop.strategies import kernels
from fairloop.strategies.contenders import Contenders, Queues
from fairloop.strategies.hashes import KnownHashes, listener_hashes


@dataclass(frozen=True, eq=False)
class Context(KnowsItems):
    """What a strategy knows of the run."""

    catalogue: Catalogue
    shown: int
    seed: int = 0
    round: int = 0
    popularity: np.ndarray | None = None  # each item's training plays
    strength: float = 1.0  # under --ramp, from near 0 to 1
    hashes: KnownHashes | None = None  # of a run's listeners; a service has none
    attention: Attention = LOG_ATTENTION

    @cached_property
    def item_codes(self) -> np.ndarray:
        return np.where(self.groups.item_labelled, self.groups.codes, -1).astype(np.int16)

    @cached_property
    def _classes(self) -> dict[tuple[str, ...], np.ndarray]:
        return {}

    @cached_property
    def item_offsets(self) -> dict[tuple[str, str], np.ndarray]:
        """Where rules keep what they have worked out for this catalogue."""
        return {}

    def classes(self, names: tuple[str, ...]) -> np.ndarray:
        """For each group, the place in `names` of the one that covers it, or else len(names)."""
        if names not in self._classes:
            self._classes[names] = classes_of(self.groups, names)
        return self._classes[names]


def members(groups: Groups, name: str) -> np.ndarray:
    if name == PROMOTED:
        return groups.promoted
    name = canonical(name, is_gendered(groups.attribute))
    return np.array([belongs(group, name, groups.attribute) for group in groups.names]) & groups.labelled


def classes_of(groups: Groups, names: Sequence[str]) -> np.ndarray:
    covers = np.array([*(members(groups, name) for name in names), np.ones(len(groups.names), bool)])
    if (covers.sum(axis=0) > 2).any():
        raise FairloopError(f"The groups {', '.join(names)} overlap. Name each group once.")
    return covers.argmax(axis=0)


@lru_cache(maxsize=64)
def weights_row(width: int, length: int) -> np.ndarray:
    """A candidate from below the list has no known rank, and counts as the next."""
    return rank_weights(width)[None, np.minimum(np.arange(width), length)]


@lru_cache(maxsize=64)
def counting(width: int) -> np.ndarray:
    return np.arange(width, dtype=np.int32)[None]


class Lift(NamedTuple):
    """Each item's score is raised by `unit` times its offset."""

    offsets: np.ndarray
    unit: float


class Labelled:
    """Each listener's labelled candidates, in their order."""

    def __init__(self, block: Block, context: Context) -> None:
        self.block, self.context = block, context
        listeners, width = block.items.shape
        self.columns = np.empty((listeners, width), np.int32)  # among all candidates
        self.codes = np.empty((listeners, width), np.int16)
        self.counts = np.empty(listeners, np.int32)
        kernels.take_labelled(block.items, context.item_codes, self.columns, self.codes, self.counts)
        self.slots = self.columns  # the places to fill; they stay when the candidates are sorted anew
        self._lifted: np.ndarray | None = None
        self._places: dict[int, np.ndarray] = {}
        self._queues: dict[Hashable, Queues] = {}
        self._contenders: dict[Hashable, Contenders] = {}

    def _copy(self) -> "Labelled":
        own = copy.copy(self)
        own._queues, own._contenders = {}, {}
        return own

    def only_best(self, names: tuple[str, ...]) -> "Labelled":
        """As a model offers them to a strategy for these groups alone: of each class, a list's length.

        A block holds the candidates of all its strategies. One that could tell would depend on its company.
        """
        own = self._copy()
        own.columns, own.codes, own.counts = self.columns.copy(), self.codes.copy(), self.counts.copy()
        kernels.keep_best(own.columns, own.codes, own.counts, self.context.classes(names), self.block.length)
        return own

    def lifted(self, lift: Lift, by_score: bool, names: tuple[str, ...], length: int) -> "Labelled":
        """Sorted by their lifted scores: all that could then be in the first `length` places."""
        own, block = self._copy(), self.block
        own.columns, own.codes, own.counts = map(np.empty_like, before := (self.columns, self.codes, self.counts))
        own._lifted = np.empty(block.items.shape)
        scored = block.items, self.scores(by_score), lift.offsets, lift.unit
        wanted = self.context.classes(names), block.length, min(length, block.length)
        kernels.sort_by_offsets(*scored, *wanted, before, (own.columns, own.codes, own.counts), own._lifted)
        return own

    def hashes(self, seed: int, group: str) -> np.ndarray:
        if known := self.context.hashes:
            return known.of(seed, group, self.block.index.listeners)
        return listener_hashes(seed, group, self.block.user_ids())

    def places(self, length: int) -> np.ndarray:
        """How many of the first `length` places of each list are labelled."""
        length = min(length, self.block.length, self.columns.shape[1])
        if length not in self._places:
            self._places[length] = np.empty(len(self.counts), np.int32)
            kernels.places_within(self.slots, length, self._places[length])
        return self._places[length]

    def scores(self, by_score: bool = True) -> np.ndarray:
        """All candidates' scores, or one row of rank weights for everybody."""
        if self._lifted is not None:
            return self._lifted
        scores = self.block.scores
        return scores if by_score and scores is not None else weights_row(self.columns.shape[1], self.block.length)

    def queues(self, names: tuple[str, ...], length: int, width: int) -> Queues:
        """For the first `length` places of lists with at most `width` candidates."""
        if (key := (names, length, width)) not in self._queues:
            classes, shape = self.context.classes(names), (len(names) + 1, length, width)
            self._queues[key] = Queues.of(self.codes, self.counts, self.places(length), classes, shape)
        return self._queues[key]

    def contenders(
        self, names: tuple[str, ...], length: int, by: Literal["score", "rank", "place"], widest: int = 0
    ) -> Contenders:
        """For the first `length` places. By place, only the list's own items contend.

        Those of several blocks have one shape where each is told the `widest` of all.
        """
        if (key := (names, length, by, widest)) not in self._contenders:
            width = widest or self.codes.shape[1]
            scored = self.scores(by == "score"), self.columns, self.counts
            if by == "place":
                scored = -1.0 * counting(width), counting(width), self.places(self.block.length)
            slots = np.zeros((len(self.counts), min(length, width)), np.int16)
            slots[:, : self.slots.shape[1]] = self.slots[:, :length]
            self._contenders[key] = Contenders.of(self.queues(names, length, width), scored, slots, self.places(length))
        return self._contenders[key]

    def put_back(self, chosen: np.ndarray, length: int) -> np.ndarray:
        """For each of the first `length` places, the column of the candidate that goes there."""
        order = np.empty((len(chosen), min(length, self.block.length, self.columns.shape[1])), np.int32)
        kernels.put_back(self.slots, self.columns, self.places(length), chosen, order)
        return order
