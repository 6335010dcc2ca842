"""Refusing a run that cannot fit in memory, before it starts."""

from scipy.sparse import csr_matrix

from fairloop.core.block import BLOCK_SIZE
from fairloop.core.errors import FairloopError
from fairloop.core.system.machine import machine_bytes
from fairloop.core.system.threads import thread_count
from fairloop.study.planning.scenario import Scenario


def check_memory(scenario: Scenario, plays: csr_matrix, threads: int | None) -> None:
    """Counts the model, the pairs in their several forms, and the blocks at work."""
    listeners, items = plays.shape
    copies = 5 if any(strategy.trains for strategy in scenario.strategies.values()) else 1
    blocks = 100 * min(scenario.listing.depth, items) * min(listeners, BLOCK_SIZE * thread_count(threads))
    for model in scenario.models.values():
        needed = copies * model.memory(listeners, items, scenario.tune) + 60 * plays.nnz + blocks + 400_000_000
        if needed > (have := machine_bytes()):
            raise FairloopError(
                f"With {model.name} this run needs about {needed / 1e9:,.1f} GB of memory, and the machine has "
                f"{have / 1e9:,.1f} GB. {model.entry.smaller}, raise --min-item-users, or use --sample-users."
            )
