"""A block of lists as the rules see it, with the work that they can share."""

from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fairloop.core.block import Block, rank_weights
from fairloop.core.system.streams import hashed
from fairloop.strategies.context import Context, remembered
from fairloop.strategies.labelled import Labelled


class Reordered(NamedTuple):
    order: np.ndarray  # lists by places: the column of the candidate that goes there
    short: int = 0  # lists whose candidates ran out within the shown places


@lru_cache(maxsize=64)
def _weights_row(width: int, length: int) -> np.ndarray:
    """A candidate from below the list has no known rank, and counts as the next."""
    return rank_weights(width)[None, np.minimum(np.arange(width), length)]


class Reranking:
    def __init__(self, block: Block, context: Context) -> None:
        self.block, self.context = block, context
        self._shared: dict[Hashable, Any] = {}

    @cached_property
    def labelled(self) -> Labelled:
        return Labelled(self.block, self.context)

    def places(self, length: int) -> int:
        return min(length, self.block.length)

    def scores(self, by_score: bool = True) -> np.ndarray:
        """All candidates' scores, or one row of rank weights for everybody."""
        block = self.block
        return (
            block.scores if by_score and block.scores is not None else _weights_row(block.items.shape[1], block.length)
        )

    def hashes(self, seed: int, purpose: str) -> np.ndarray:
        if known := self.context.hashes:
            return known.of(seed, purpose, self.block.index.listeners)
        return hashed(seed, purpose, self.block.user_ids())

    def shared[T](self, key: Hashable, work_out: Callable[[], T]) -> T:
        """For what many rules need of these lists, as when the frontier tries many offsets on the same contenders."""
        return remembered(self._shared, key, work_out)
