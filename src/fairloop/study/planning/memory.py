"""What fits in memory: a run that does not is refused before it starts, and small steps are taken side by side."""

from collections.abc import Iterable

from scipy.sparse import csr_matrix

from fairloop.core.block import BLOCK_SIZE
from fairloop.core.errors import FairloopError
from fairloop.core.system.machine import machine_bytes
from fairloop.core.system.threads import thread_count
from fairloop.models.registry import MODELS
from fairloop.study.planning.scenario import Scenario

_MOST_STEPS = 3  # more would only wait for Python
_FEW_ITEMS, _SMALL_MODEL = 50_000, 100_000_000  # the second in bytes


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


def steps_at_once(scenarios: Iterable[Scenario], listeners: int, items: int, threads: int | None) -> int:
    """A step shares its blocks among the threads. Where it has only one, they take several steps instead.

    Other people's models and code need not allow that, so with those the steps take turns.
    """
    if listeners > BLOCK_SIZE or items > _FEW_ITEMS:
        return 1
    for scenario in scenarios:
        for model in scenario.models.values():
            is_ours = any(model.entry is entry for entry in MODELS.values())
            if scenario.checksums() or not is_ours or model.memory(listeners, items, scenario.tune) > _SMALL_MODEL:
                return 1
    return min(_MOST_STEPS, thread_count(threads))
