"""Setting the arms of an online test against its control. Their listeners differ, so nothing is paired."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from fairloop.metrics.changes import POWER
from fairloop.moments import Moments, Z


class ArmRow(NamedTuple):
    arm: str
    metric: str
    group: str
    control: float
    value: float
    change: float
    low: float  # like those below, NaN where there is none
    high: float
    relative: float
    smallest: float  # the least change that the test could have seen, with a power of 80%


class InArm(NamedTuple):
    value: float
    variance: float  # of that value
    listeners: int

    @classmethod
    def of(cls, numerators: np.ndarray, denominators: np.ndarray) -> InArm:
        """The ratio of two totals over the listeners. With ones below, it is a mean."""
        moments = Moments.of([numerators, denominators])
        value, half = Moments.packed(moments.totals, moments.products, np.array(len(numerators))).estimate()
        return cls(float(value), float(half / Z) ** 2, len(numerators))


def against(arm: str, metric: str, group: str, treated: InArm, control: InArm) -> ArmRow:
    """By Welch's interval."""
    change, variance = treated.value - control.value, treated.variance + control.variance
    with np.errstate(all="ignore"):
        freedom = np.float64(variance) ** 2 / sum(
            side.variance**2 / (side.listeners - 1) for side in (treated, control)
        )
        error, quantile = np.sqrt(variance), stdtrit(freedom, 0.975) if variance else 0
    half, relative = quantile * error, change / abs(control.value) if control.value else np.nan
    ends, smallest = (change - half, change + half), (quantile + POWER) * error
    return ArmRow(arm, metric, group, control.value, treated.value, change, *ends, relative, smallest)
