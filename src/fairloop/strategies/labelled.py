"""The labelled part of a list. The papers' re-rankers work on it alone, so unlabelled items keep their places."""

import copy
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fairloop.core.block import Block
from fairloop.strategies import kernels, queues
from fairloop.strategies.context import Context


@lru_cache(maxsize=64)
def counting(width: int) -> np.ndarray:
    return np.arange(width, dtype=np.int32)[None]


class Queues(NamedTuple):
    """A row for each list, as `queues.queue_up` fills them."""

    positions: np.ndarray
    ends: np.ndarray


class Labelled:
    """Each listener's labelled candidates, in their order."""

    def __init__(self, block: Block, context: Context) -> None:
        self.block, self.context = block, context
        listeners, width = block.items.shape
        self.columns = np.empty((listeners, width), np.int32)  # among all candidates
        self.codes = np.empty((listeners, width), np.int16)
        self.counts = np.empty(listeners, np.int32)
        kernels.take_labelled(block.items, context.item_codes, self.columns, self.codes, self.counts)
        self.slots = self.columns  # the places to fill; they stay when some candidates are left out
        self._places: dict[int, np.ndarray] = {}
        self._queues: dict[Hashable, Queues] = {}

    def only_best(self, names: tuple[str, ...]) -> Labelled:
        """As a model offers them to a strategy for these groups alone: of each class, a list's length.

        A block holds the candidates of all its strategies. One that could tell would depend on its company.
        """
        best = copy.copy(self)
        best.columns, best.codes, best.counts, best._queues = (
            self.columns.copy(),
            self.codes.copy(),
            self.counts.copy(),
            {},
        )
        kernels.keep_best(best.columns, best.codes, best.counts, self.context.classes(names), self.block.length)
        return best

    def places(self, length: int) -> np.ndarray:
        """How many of the first `length` places of each list are labelled."""
        length = min(length, self.block.length, self.columns.shape[1])
        if length not in self._places:
            self._places[length] = np.empty(len(self.counts), np.int32)
            kernels.places_within(self.slots, length, self._places[length])
        return self._places[length]

    def queues(self, names: tuple[str, ...], length: int) -> Queues:
        """For the first `length` places."""
        if (key := (names, length)) not in self._queues:
            (lists, width), classes = self.codes.shape, len(names) + 1
            position = np.promote_types(np.uint16, np.min_scalar_type(width))
            positions = np.empty((lists, min(width, classes * length) + classes), position)
            self._queues[key] = Queues(positions, np.empty((lists, classes), np.int32))
            queues.queue_up(
                self.codes, self.counts, self.places(length), self.context.classes(names), *self._queues[key]
            )
        return self._queues[key]

    def put_back(self, chosen: np.ndarray, length: int) -> np.ndarray:
        """For each of the first `length` places, the column of the candidate that goes there."""
        order = np.empty((len(chosen), min(length, self.block.length, self.columns.shape[1])), np.int32)
        kernels.put_back(self.slots, self.columns, self.places(length), chosen, order)
        return order
