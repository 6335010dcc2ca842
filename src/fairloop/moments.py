"""Estimates with 95% intervals over listeners, from sums that can be added up block by block.

Every estimate is a function of the totals of a few values that each listener has. A mean, for one, is
the total of a value over the total of a flag that says where it is defined. The interval is the delta
method's, and needs only the totals and the sums of products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from fairloop.jit import kernel

Z = 1.959963984540054
Estimator = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # totals to value and gradient


def ratio(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top, bottom = totals
    return top / bottom, np.array([1 / bottom, -top / bottom**2])


def difference(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of two ratios over the same listeners."""
    (a, by_a), (b, by_b) = ratio(totals[:2]), ratio(totals[2:])
    return a - b, np.concatenate([by_a, -by_b])


def relative_difference(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (a, by_a), (b, by_b) = ratio(totals[:2]), ratio(totals[2:])
    return a / b - 1, np.concatenate([by_a / b, -by_b * a / b**2])


@dataclass(frozen=True, eq=False)
class Moments:
    totals: np.ndarray  # by value, then any further axes
    products: np.ndarray  # by two values
    listeners: np.ndarray  # for whom the second value is not 0

    @classmethod
    def of(cls, values: Sequence[np.ndarray]) -> "Moments":
        """The last axis is the listener; up to two others broadcast."""
        if len(values) == 2:
            return cls._of_two(*values)
        pairs = {(a, b): cls._of_two(values[a], values[b]) for a, b in combinations(range(len(values)), 2)}
        shape, count = np.broadcast_shapes(*(value.shape[:-1] for value in values)), len(values)
        totals, products = np.empty((count, *shape)), np.empty((count, count, *shape))
        for (a, b), two in pairs.items():
            totals[a], totals[b] = two.totals
            (products[a, a], products[a, b]), (products[b, a], products[b, b]) = two.products
        return cls(totals, products, np.broadcast_to(pairs[0, 1].listeners, shape))

    @classmethod
    def _of_two(cls, first: np.ndarray, second: np.ndarray) -> "Moments":
        axes = max(first.ndim, second.ndim) - 1
        sums = _sums_of_two(first[(None,) * (3 - first.ndim)], second[(None,) * (3 - second.ndim)])
        shape = sums.shape[3 - axes :]
        sums = sums.reshape(7, *shape)
        return cls(sums[:2], sums[2:6].reshape(2, 2, *shape), sums[6, ...])

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.totals + other.totals, self.products + other.products, self.listeners + other.listeners)

    def of_values(self, some: slice) -> "Moments":
        return Moments(self.totals[some], self.products[some, some], self.listeners)

    def estimate(self, estimator: Estimator = ratio) -> tuple[np.ndarray, np.ndarray]:
        """The value and half the width of its interval; NaN where either is undefined."""
        with np.errstate(all="ignore"):
            value, gradient = estimator(self.totals)
            variance = np.einsum("a...,ab...,b...->...", gradient, self.products, gradient)
            scale = np.einsum("a...,ab...,b...->...", abs(gradient), abs(self.products), abs(gradient))
            variance = np.where(variance < 1e-13 * scale, 0, variance)  # rounding is no spread
            half = Z * np.sqrt(variance * self.listeners / (self.listeners - 1))
        return np.where(np.isfinite(value), value, np.nan), np.where(self.listeners > 1, half, np.nan)


@partial(kernel, fastmath={"reassoc", "contract"})
def _sums_of_two(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of a, b, a * a, a * b, b * a, b * b, and the count of b that are not 0."""
    sums = np.empty((7, max(len(first), len(second)), max(first.shape[1], second.shape[1])))
    for i in range(sums.shape[1]):
        for j in range(sums.shape[2]):
            tops = np.ascontiguousarray(first[min(i, len(first) - 1), min(j, first.shape[1] - 1)])
            bottoms = np.ascontiguousarray(second[min(i, len(second) - 1), min(j, second.shape[1] - 1)])
            top = bottom = top_top = top_bottom = bottom_bottom = nonzero = 0.0
            for listener in range(len(tops)):
                a, b = np.float64(tops[listener]), np.float64(bottoms[listener])
                top, bottom, nonzero = top + a, bottom + b, nonzero + (1.0 if b != 0 else 0.0)
                top_top, top_bottom, bottom_bottom = top_top + a * a, top_bottom + a * b, bottom_bottom + b * b
            for place, total in enumerate((top, bottom, top_top, top_bottom, top_bottom, bottom_bottom, nonzero)):
                sums[place, i, j] = total
    return sums
