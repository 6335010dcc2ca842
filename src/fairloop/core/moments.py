"""Estimates with 95% intervals over listeners, from sums that can be added up block by block.

Every estimate is a function of the totals of a few values that each listener has. A mean, for one, is
the total of a value over the total of a flag that says where it is defined. The interval is the delta
method's, and needs only the totals and the sums of products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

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
        """The last axis is the listener; the others broadcast."""
        shape = np.broadcast_shapes(*(value.shape[:-1] for value in values))
        totals, products = np.empty((len(values), *shape)), np.empty((len(values), len(values), *shape))
        for a, value in enumerate(values):
            totals[a] = value.sum(axis=-1)
            for b in range(a + 1):
                products[a, b] = products[b, a] = np.einsum("...n,...n->...", value, values[b])
        return cls(totals, products, np.broadcast_to((values[1] != 0).sum(axis=-1), shape))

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
