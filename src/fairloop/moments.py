"""Estimates with 95% intervals over listeners, from sums that can be added up block by block.

Every estimate is a function of the totals of a few values that each listener has. A mean, for one, is
the total of a value over the total of a flag that says where it is defined. The interval is the delta
method's, and needs only the totals and the sums of products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairloop.jit import for_any_layout, kernel

Z = 1.959963984540054
_OF_TWO_RATIOS = 16  # sums
_TRIANGLE = np.array([[0, 1, 3, 6], [1, 2, 4, 7], [3, 4, 5, 8], [6, 7, 8, 9]])  # where each product of two values is
Ratio = tuple[np.ndarray, np.ndarray]  # each listener's numerator and denominator
Estimator = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # totals to value and gradient


def ratio(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numerator, denominator = totals
    return numerator / denominator, np.array([1 / denominator, -numerator / denominator**2])


def difference(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of two ratios over the same listeners."""
    (a, by_a), (b, by_b) = ratio(totals[:2]), ratio(totals[2:])
    return a - b, np.concatenate([by_a, -by_b])


def relative_difference(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (a, by_a), (b, by_b) = ratio(totals[:2]), ratio(totals[2:])
    return a / b - 1, np.concatenate([by_a / b, -by_b * a / b**2])


@dataclass(frozen=True, eq=False)
class Moments:
    """Of one ratio or of two, in one array, so that adding them is one operation.

    For the values a and b, the first axis is: the totals of a and b; of aa, ba and bb; and how often b is not 0.
    With c and d it is: four totals; ten products, in that same triangle; and how often b and d are not 0.
    """

    sums: np.ndarray  # further axes are the caller's

    @classmethod
    def of(cls, values: Sequence[np.ndarray]) -> Moments:
        """The last axis is the listener; up to two others broadcast."""
        add_up = _sums_of_two if len(values) == 2 else _sums_of_four
        sums = add_up(*[value[(None,) * (3 - value.ndim)] for value in values])
        return cls(sums[:, *(0,) * (3 - max(value.ndim for value in values))])

    @classmethod
    def by_segment(cls, first: Ratio, second: Ratio, segments: np.ndarray, count: int) -> Moments:
        """`segments` has each listener's, of which there are `count`."""
        sums = np.zeros((count, _OF_TWO_RATIOS))
        _add_by_segment(first, second, segments, sums)
        return cls(sums.T)

    @classmethod
    def packed(cls, totals: np.ndarray, products: np.ndarray, listeners: np.ndarray) -> Moments:
        """Of one ratio."""
        return cls(np.array([*totals, products[0, 0], products[1, 0], products[1, 1], listeners]))

    @property
    def totals(self) -> np.ndarray:
        """By value."""
        return self.sums[: 4 if len(self.sums) == _OF_TWO_RATIOS else 2]

    @property
    def products(self) -> np.ndarray:
        """By two values."""
        count = len(self.totals)
        return self.sums[count + _TRIANGLE[:count, :count]]

    @property
    def counted(self) -> np.ndarray:
        """By ratio: the listeners whose denominator is not 0."""
        return self.sums[-(len(self.totals) // 2) :]

    @property
    def listeners(self) -> np.ndarray:
        """Those of the first ratio."""
        return self.counted[0, ...]

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.sums + other.sums)

    def of_values(self, two: slice) -> Moments:
        return Moments.packed(self.totals[two], self.products[two, two], self.counted[(two.start or 0) // 2])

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


@for_any_layout
@partial(kernel, fastmath={"reassoc", "contract"})
def _sums_of_two(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Laid out as in `Moments`."""
    sums = np.empty((6, max(len(first), len(second)), max(first.shape[1], second.shape[1])))
    for i, j in np.ndindex(sums.shape[1:]):
        numerators, denominators = _row(first, i, j), _row(second, i, j)
        sum_a = sum_b = aa = ab = bb = nonzero = 0.0
        for listener in range(len(numerators)):
            a, b = np.float64(numerators[listener]), np.float64(denominators[listener])
            sum_a, sum_b, nonzero = sum_a + a, sum_b + b, nonzero + (1.0 if b != 0 else 0.0)
            aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
        for place, total in enumerate((sum_a, sum_b, aa, ab, bb, nonzero)):
            sums[place, i, j] = total
    return sums


@for_any_layout
@partial(kernel, fastmath={"reassoc", "contract"})
def _sums_of_four(first: np.ndarray, second: np.ndarray, third: np.ndarray, fourth: np.ndarray) -> np.ndarray:
    """As `_sums_of_two`."""
    width = max(first.shape[1], second.shape[1], third.shape[1], fourth.shape[1])
    sums = np.empty((_OF_TWO_RATIOS, max(len(first), len(second), len(third), len(fourth)), width))
    for i, j in np.ndindex(sums.shape[1:]):
        numerators, denominators, other_numerators, other_denominators = (
            _row(first, i, j),
            _row(second, i, j),
            _row(third, i, j),
            _row(fourth, i, j),
        )
        sum_a = sum_b = sum_c = sum_d = aa = ab = ac = ad = bb = bc = bd = cc = cd = dd = with_b = with_d = 0.0
        for listener in range(len(numerators)):
            a, b = np.float64(numerators[listener]), np.float64(denominators[listener])
            c, d = np.float64(other_numerators[listener]), np.float64(other_denominators[listener])
            sum_a, sum_b, sum_c, sum_d = sum_a + a, sum_b + b, sum_c + c, sum_d + d
            aa, ab, ac, ad, bb = aa + a * a, ab + a * b, ac + a * c, ad + a * d, bb + b * b
            bc, bd, cc, cd, dd = bc + b * c, bd + b * d, cc + c * c, cd + c * d, dd + d * d
            with_b, with_d = with_b + (1.0 if b != 0 else 0.0), with_d + (1.0 if d != 0 else 0.0)
        products = aa, ab, bb, ac, bc, cc, ad, bd, cd, dd
        for place, total in enumerate((sum_a, sum_b, sum_c, sum_d, *products, with_b, with_d)):
            sums[place, i, j] = total
    return sums


@kernel
def _add_by_segment(first: Ratio, second: Ratio, segments: np.ndarray, sums: np.ndarray) -> None:
    """`sums` has a row for each segment, laid out as in `Moments`."""
    for listener in range(len(segments)):
        at = np.uint32(segments[listener])
        a, b = np.float64(first[0][listener]), np.float64(first[1][listener])
        c, d = np.float64(second[0][listener]), np.float64(second[1][listener])
        _add_five(sums, at, 0, a, b, c, d, a * a)
        _add_five(sums, at, 5, b * a, b * b, c * a, c * b, c * c)
        _add_five(sums, at, 10, d * a, d * b, d * c, d * d, np.float64(b != 0))
        sums[at, 15] += d != 0


@partial(kernel, inline="always")
def _add_five(sums: np.ndarray, row: int, first: int, a: float, b: float, c: float, d: float, e: float) -> None:
    sums[row, first] += a
    sums[row, first + 1] += b
    sums[row, first + 2] += c
    sums[row, first + 3] += d
    sums[row, first + 4] += e
