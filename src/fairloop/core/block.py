"""The unit of all work after training: a fixed range of listeners and their lists."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

# Random draws are keyed by block and sums are merged in block order, so this is part of every result.
BLOCK_SIZE = 2048


def block_ranges(listeners: int) -> list[range]:
    return [range(start, min(start + BLOCK_SIZE, listeners)) for start in range(0, listeners, BLOCK_SIZE)]


def rank_weights(length: int) -> np.ndarray:
    """w(r) = 1 / log2(r + 2), for r from 0."""
    return 1 / np.log2(np.arange(length) + 2.0)


@dataclass(frozen=True, eq=False)
class Lists:
    """One ranked list a row, best first; both arrays are C-contiguous and of one shape."""

    items: np.ndarray  # int32; -1 from where a list ends
    scores: np.ndarray | None  # float32 or float64; finite, 0 from where a list ends


@dataclass(frozen=True, eq=False)
class Block:
    """Some listeners with all that a strategy or a metric may know about them, a row each."""

    rows: range
    users: pa.Array | list[str]
    items: np.ndarray  # the candidates, as in Lists
    scores: np.ndarray | None  # float64, falling along each row; None where only the order is known
    length: int  # the first `length` candidates are the recommender's own list
    history: csr_matrix | None = None  # the original training plays
    held_out: csr_matrix | None = None
    heard: csr_matrix | None = None  # simulated plays so far; None outside the loop

    @property
    def number(self) -> int:
        return self.rows.start // BLOCK_SIZE

    def user_ids(self) -> list[str]:
        return self.users if isinstance(self.users, list) else self.users.to_pylist()
