"""Estimates with 95% intervals over listeners, from sums that can be added up block by block.

Every estimate is a function of the totals of a few values that each listener has. A mean, for one, is
the total of a value over the total of a flag that says where it is defined. The interval is the delta
method's, and needs only the totals and the sums of products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairloop.jit import for_any_layout, inner_kernel, kernel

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
        if len(values) == 4:
            return cls(cls.by_segment(values, np.array([0, values[0].shape[-1]])).sums[..., 0])
        return cls(_summed(_sums_of_two, values))

    @classmethod
    def by_segment(cls, values: Sequence[np.ndarray], starts: np.ndarray) -> Moments:
        """Of two ratios, with the segment as the last axis. Its listeners lie together, from its start to the next."""
        return cls(_summed(_sums_of_four, values, starts))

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
            terms = gradient[:, None] * self.products * gradient
            variance, scale = terms.sum(axis=(0, 1)), abs(terms).sum(axis=(0, 1))
            variance = np.where(variance < 1e-13 * scale, 0, variance)  # rounding is no spread
            half = Z * np.sqrt(variance * self.listeners / (self.listeners - 1))
        return np.where(np.isfinite(value), value, np.nan), np.where(self.listeners > 1, half, np.nan)


def _summed(add_up: Callable[..., np.ndarray], values: Sequence[np.ndarray], *more: np.ndarray) -> np.ndarray:
    """The kernels take three axes."""
    sums = add_up(*[value.astype(float, copy=False)[(None,) * (3 - value.ndim)] for value in values], *more)
    return sums.squeeze(tuple(range(1, 4 - max(value.ndim for value in values))))


@inner_kernel
def _row(values: np.ndarray, i: int, j: int) -> np.ndarray:
    return np.ascontiguousarray(values[min(i, len(values) - 1), min(j, values.shape[1] - 1)])


@for_any_layout
@partial(kernel, fastmath={"reassoc", "contract"})
def _sums_of_two(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Laid out as in `Moments`."""
    sums = np.empty((6, max(len(first), len(second)), max(first.shape[1], second.shape[1])))
    for cell in range(sums[0].size):
        i, j = cell // sums.shape[2], cell % sums.shape[2]
        numerators, denominators = _row(first, i, j), _row(second, i, j)
        sum_a = sum_b = aa = ab = bb = nonzero = 0.0
        for listener in range(len(numerators)):
            a, b = numerators[listener], denominators[listener]
            sum_a, sum_b, nonzero = sum_a + a, sum_b + b, nonzero + (1.0 if b != 0 else 0.0)
            aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
        for place, total in enumerate((sum_a, sum_b, aa, ab, bb, nonzero)):
            sums[place, i, j] = total
    return sums


@for_any_layout
@partial(kernel, fastmath={"reassoc", "contract"})
def _sums_of_four(
    first: np.ndarray, second: np.ndarray, third: np.ndarray, fourth: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """As `_sums_of_two`, for each segment."""
    rows = max(len(first), len(second), len(third), len(fourth))
    width = max(first.shape[1], second.shape[1], third.shape[1], fourth.shape[1])
    sums = np.empty((_OF_TWO_RATIOS, rows, width, len(starts) - 1))
    for cell in range(rows * width):
        i, j = cell // width, cell % width
        numerators, denominators = _row(first, i, j), _row(second, i, j)
        other_numerators, other_denominators = _row(third, i, j), _row(fourth, i, j)
        for segment in range(len(starts) - 1):
            sum_a = sum_b = sum_c = sum_d = aa = ab = ac = ad = bb = bc = bd = cc = cd = dd = with_b = with_d = 0.0
            for listener in range(np.uint64(starts[segment]), np.uint64(starts[segment + 1])):
                a, b = numerators[listener], denominators[listener]
                c, d = other_numerators[listener], other_denominators[listener]
                sum_a, sum_b, sum_c, sum_d = sum_a + a, sum_b + b, sum_c + c, sum_d + d
                aa, ab, ac, ad, bb = aa + a * a, ab + a * b, ac + a * c, ad + a * d, bb + b * b
                bc, bd, cc, cd, dd = bc + b * c, bd + b * d, cc + c * c, cd + c * d, dd + d * d
                with_b, with_d = with_b + (1.0 if b != 0 else 0.0), with_d + (1.0 if d != 0 else 0.0)
            products = aa, ab, bb, ac, bc, cc, ad, bd, cd, dd
            for place, total in enumerate((sum_a, sum_b, sum_c, sum_d, *products, with_b, with_d)):
                sums[place, i, j, segment] = total
    return sums
