"""Estimates with 95% intervals over listeners, from sums that can be added up block by block.

Every estimate is a function of the totals of a few values that each listener has. A mean, for one, is
the total of a value over the total of a flag that says where it is defined. The interval is the delta
method's, and needs only the totals and the sums of products.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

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
    """Of two values or four, in one array, so that adding them is one operation."""

    sums: np.ndarray  # `totals`, `products` and `listeners` along the first axis, then any further axes

    @classmethod
    def of(cls, values: Sequence[np.ndarray]) -> Moments:
        """The last axis is the listener; up to two others broadcast."""
        sums = (_sums_of_two if len(values) == 2 else _sums_of_four)(
            *[value[(None,) * (3 - value.ndim)] for value in values]
        )
        return cls(sums[:, *(0,) * (3 - max(value.ndim for value in values))])

    @classmethod
    def packed(cls, totals: np.ndarray, products: np.ndarray, listeners: np.ndarray) -> Moments:
        return cls(np.concatenate([totals, *products, listeners[None]]))

    @property
    def totals(self) -> np.ndarray:
        """By value."""
        return self.sums[: math.isqrt(len(self.sums))]

    @property
    def products(self) -> np.ndarray:
        """By two values."""
        count = len(self.totals)
        return self.sums[count:-1].reshape(count, *self.totals.shape)

    @property
    def listeners(self) -> np.ndarray:
        """For whom the second value is not 0."""
        return self.sums[-1, ...]

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.sums + other.sums)

    def of_values(self, some: slice) -> Moments:
        return Moments.packed(self.totals[some], self.products[some, some], self.listeners)

    def estimate(self, estimator: Estimator = ratio) -> tuple[np.ndarray, np.ndarray]:
        """The value and half the width of its interval; NaN where either is undefined."""
        with np.errstate(all="ignore"):
            value, gradient = estimator(self.totals)
            variance = np.einsum("a...,ab...,b...->...", gradient, self.products, gradient)
            scale = np.einsum("a...,ab...,b...->...", abs(gradient), abs(self.products), abs(gradient))
            variance = np.where(variance < 1e-13 * scale, 0, variance)  # rounding is no spread
            half = Z * np.sqrt(variance * self.listeners / (self.listeners - 1))
        return np.where(np.isfinite(value), value, np.nan), np.where(self.listeners > 1, half, np.nan)


@partial(kernel, inline="always")
def _row(values: np.ndarray, i: int, j: int) -> np.ndarray:
    return np.ascontiguousarray(values[min(i, len(values) - 1), min(j, values.shape[1] - 1)])


@partial(kernel, fastmath={"reassoc", "contract"})
def _sums_of_two(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The totals, the matrix of products, and the count of second values that are not 0."""
    sums = np.empty((7, max(len(first), len(second)), max(first.shape[1], second.shape[1])))
    for i, j in np.ndindex(sums.shape[1:]):
        tops, bottoms = _row(first, i, j), _row(second, i, j)
        sum_a = sum_b = aa = ab = bb = nonzero = 0.0
        for listener in range(len(tops)):
            a, b = np.float64(tops[listener]), np.float64(bottoms[listener])
            sum_a, sum_b, nonzero = sum_a + a, sum_b + b, nonzero + (1.0 if b != 0 else 0.0)
            aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
        for place, total in enumerate((sum_a, sum_b, aa, ab, ab, bb, nonzero)):
            sums[place, i, j] = total
    return sums


@partial(kernel, fastmath={"reassoc", "contract"})
def _sums_of_four(first: np.ndarray, second: np.ndarray, third: np.ndarray, fourth: np.ndarray) -> np.ndarray:
    """As `_sums_of_two`."""
    width = max(first.shape[1], second.shape[1], third.shape[1], fourth.shape[1])
    sums = np.empty((21, max(len(first), len(second), len(third), len(fourth)), width))
    for i, j in np.ndindex(sums.shape[1:]):
        tops, bottoms, other_tops, other_bottoms = (
            _row(first, i, j),
            _row(second, i, j),
            _row(third, i, j),
            _row(fourth, i, j),
        )
        sum_a = sum_b = sum_c = sum_d = aa = ab = ac = ad = bb = bc = bd = cc = cd = dd = nonzero = 0.0
        for listener in range(len(tops)):
            a, b = np.float64(tops[listener]), np.float64(bottoms[listener])
            c, d = np.float64(other_tops[listener]), np.float64(other_bottoms[listener])
            sum_a, sum_b, sum_c, sum_d = sum_a + a, sum_b + b, sum_c + c, sum_d + d
            aa, ab, ac, ad, bb = aa + a * a, ab + a * b, ac + a * c, ad + a * d, bb + b * b
            bc, bd, cc, cd, dd = bc + b * c, bd + b * d, cc + c * c, cd + c * d, dd + d * d
            nonzero += 1.0 if b != 0 else 0.0
        products = aa, ab, ac, ad, ab, bb, bc, bd, ac, bc, cc, cd, ad, bd, cd, dd
        for place, total in enumerate((sum_a, sum_b, sum_c, sum_d, *products, nonzero)):
            sums[place, i, j] = total
    return sums
