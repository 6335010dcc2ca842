"""A table's entry for each place of some lists."""

import numpy as np

from fairloop.jit import kernel


def looked_up(table: np.ndarray, items: np.ndarray) -> np.ndarray:
    """As `table[items]`, for which numpy would first widen every index. Nothing checks that the items are in it.

    The table's last two entries are for the negative numbers that are no item.
    """
    entries = np.empty(items.shape, table.dtype)
    _look_up(table, np.ascontiguousarray(items, np.int32).reshape(-1), entries.reshape(-1))
    return entries


@kernel
def _look_up(table: np.ndarray, items: np.ndarray, entries: np.ndarray) -> None:
    for place in range(len(items)):
        entries[place] = table[items[place]]
