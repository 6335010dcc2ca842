"""Work on the arrays of sums for which numpy would be slow."""

import numpy as np

from fairloop.jit import for_any_layout, inner_kernel, kernel


@kernel
def _invert(values: np.ndarray) -> None:
    for place in range(len(values)):
        values[place] = 1 / values[place] if values[place] != 0 else 0.0


def inverse(values: np.ndarray) -> np.ndarray:
    """0 for 0."""
    inverses = np.array(values, float, order="C")
    _invert(inverses.reshape(-1))
    return inverses


def nearness_to_half(shares: np.ndarray) -> np.ndarray:
    """1 - the Jensen-Shannon divergence of each share from one half, in bits."""
    nearness = np.array(shares, float, order="C")
    _to_nearness(nearness.reshape(-1))
    return nearness


@kernel
def _to_nearness(shares: np.ndarray) -> None:
    at_the_ends = 1.5 - _entropy(0.25)  # where most short lists are, and need no logarithm
    for place in range(len(shares)):
        share = shares[place]
        shares[place] = 1 - _entropy((share + 0.5) / 2) + (_entropy(share) + 1) / 2 if 0 < share < 1 else at_the_ends


@inner_kernel
def _entropy(share: float) -> float:
    return -share * np.log2(share) - (1 - share) * np.log2(1 - share)


def by_cell(values: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Add up the last axis: value j goes into cell `cells[j]`, of which there are `count`."""
    rows = values.astype(float, copy=False).reshape(-1, values.shape[-1])
    sums = np.zeros((len(rows) + 3, count))
    _add_to_cells(rows, cells.astype(np.int32, copy=False), sums)
    return sums[: len(rows)].reshape(*values.shape[:-1], count)


@for_any_layout
@kernel
def _add_to_cells(values: np.ndarray, cells: np.ndarray, sums: np.ndarray) -> None:
    """Four rows go in step, since each sum waits for the one before. So `sums` needs three to spare."""
    last = len(values) - 1
    for row in range(0, len(values), 4):
        a, b, c, d = values[row], values[min(row + 1, last)], values[min(row + 2, last)], values[min(row + 3, last)]
        of_a, of_b, of_c, of_d = sums[row], sums[row + 1], sums[row + 2], sums[row + 3]
        for place in range(len(cells)):
            cell = np.uint32(cells[place])
            of_a[cell] += a[place]
            of_b[cell] += b[place]
            of_c[cell] += c[place]
            of_d[cell] += d[place]
