"""Refusing a run that cannot fit in memory, before it starts."""

from scipy.sparse import csr_matrix

from fairloop.core.block import BLOCK_SIZE
from fairloop.core.errors import FairloopError
from fairloop.core.machine import machine_bytes


def training_bytes(plays: csr_matrix, factors: int, copies: int, depth: int, threads: int) -> int:
    """The factors and the items' second copy for top-k; the pairs in their several forms; the blocks at work."""
    listeners, items = plays.shape
    blocks = 100 * min(depth, items) * min(listeners, BLOCK_SIZE * threads)
    return copies * 4 * (factors + 16) * (listeners + 3 * items) + 60 * plays.nnz + blocks + 400_000_000


def check_memory(needed: int) -> None:
    if needed > (have := machine_bytes()):
        raise FairloopError(
            f"This run needs about {needed / 1e9:,.1f} GB of memory, and the machine has {have / 1e9:,.1f} GB. "
            "Lower --factors or --depth, raise --min-item-users, or use --sample-users."
        )
