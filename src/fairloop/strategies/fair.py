"""FA*IR's table of minimums (Zehlike et al., 2017), with its significance adjusted for all prefixes."""

from functools import lru_cache

import numpy as np

SIGNIFICANCE = 0.1


def _next_place(chances: np.ndarray, p: float) -> np.ndarray:
    """From the chance of each count of promoted items in a prefix, that in the prefix one longer."""
    return np.convolve(chances, [1 - p, p])


def _table(places: int, p: float, alpha: float) -> tuple[tuple[int, ...], float]:
    """The binomial test's minimum for each prefix, and the chance that a fair list fails any of them."""
    free, passing, table = np.ones(1), np.ones(1), []
    for _ in range(places):
        free, passing = _next_place(free, p), _next_place(passing, p)
        table.append(int(np.searchsorted(np.cumsum(free), alpha, "right")))
        passing[: table[-1]] = 0
    return tuple(table), 1 - passing.sum()


@lru_cache(maxsize=256)
def fair_minimums(places: int, p: float) -> tuple[int, ...]:
    """The strictest table that a list drawn with chance p fails at most SIGNIFICANCE of the time."""
    low, high = 0.0, SIGNIFICANCE * (1 + 1e-9)
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _table(places, p, middle)[1] <= SIGNIFICANCE else (low, middle)
    return _table(places, p, low)[0]
