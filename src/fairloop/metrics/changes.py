"""What one loop changed against another, listener by listener."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fairloop.clicks.forecast import model_noise
from fairloop.core.groups import ALL
from fairloop.core.privacy import least_listeners
from fairloop.metrics.breadth import half_width
from fairloop.metrics.definitions import METRICS
from fairloop.metrics.sums import LEADS, Gauge
from fairloop.metrics.tally import Fractions, Measure
from fairloop.moments import Moments, Ratio, Z, difference, ratio, relative_difference

POWER = 0.8416212335729143  # the normal quantile of 80%


class Change(NamedTuple):
    metric: str
    k: int | None
    group: str
    none: float | None  # the value that it is compared with
    value: float | None
    change: float
    low: float | None
    high: float | None
    relative: float | None
    worst_tenth: float | None  # the mean change of the tenth of listeners who lose most
    arm_size: float | None  # the listeners that each arm of an online test needs to see it


def finite(value: np.ndarray | float) -> float | None:
    return float(value) + 0.0 if math.isfinite(value) else None


def changes(ours: Fractions, none: Fractions, shown: int, worst: bool = False) -> Iterator[Change]:
    listeners = int(np.count_nonzero(none[Measure("score_loss", ALL)][1]))  # who have a list
    least = least_listeners(listeners)
    for measure in (
        measure
        for measure in ours
        if measure in none and measure.metric in Gauge.paired and measure.group in (ALL, *LEADS)
    ):
        after, before = ours[measure], none[measure]
        moments = Moments.of([*after, *before])
        change, half = moments.estimate(difference)
        if np.isnan(change) or min(np.count_nonzero(after[1]), np.count_nonzero(before[1])) < least:
            continue
        yield Change(
            measure.metric,
            shown if METRICS[measure.metric].has_k else None,
            measure.group,
            none=finite(ratio(moments.totals[2:])[0]),
            value=finite(ratio(moments.totals[:2])[0]),
            change=float(change) + 0.0,
            low=finite(change - half),
            high=finite(change + half),
            relative=finite(moments.estimate(relative_difference)[0]),
            worst_tenth=_worst_tenth(after, before, measure.metric, least) if worst else None,
            arm_size=None if measure.metric == "score_loss" else _arm_size(moments, float(change), listeners),
        )


def changes_in_breadth(
    ours: Mapping[Measure, np.ndarray], other: Mapping[Measure, np.ndarray], shown: int
) -> Iterator[Change]:
    """From two of `Tally.breadth`."""
    for measure in (measure for measure in ours if measure in other):
        after, before = ours[measure], other[measure]
        change, half = after[0] - before[0], half_width(after[1:] - before[1:])
        if np.isfinite(change):
            relative = change / before[0] if before[0] else None
            ends = finite(change - half), finite(change + half)
            yield Change(measure.metric, shown, measure.group, before[0], after[0], change, *ends, relative, None, None)


def _worst_tenth(after: Ratio, before: Ratio, metric: str, least: int) -> float | None:
    if metric == "exposure" or not (both := (after[1] != 0) & (before[1] != 0)).any():
        return None
    each = after[0][both].astype(float) / after[1][both] - before[0][both].astype(float) / before[1][both]
    sign, tenth = -1 if METRICS[metric].is_loss else 1, -(-len(each) // 10)
    if tenth < least:
        return None
    return finite(sign * np.sort(np.partition(sign * each, tenth - 1)[:tenth]).mean())


def _arm_size(moments: Moments, change: float, listeners: int) -> float | None:
    """For a two-sided test at 5% with a power of 80%. Its arms hold different listeners, so nothing is paired.

    An arm also holds those for whom the metric says nothing, such as listeners who are shown no labelled artist.
    """
    variance = sum((moments.of_values(two).estimate()[1] / Z) ** 2 for two in (slice(2), slice(2, 4)))
    variance *= max(listeners, int(moments.listeners))
    return finite(np.maximum(2, np.ceil((Z + POWER) ** 2 * variance / change**2))) if change else None


def with_model_noise(change: Change, by_fit: np.ndarray, variation: float) -> Change:
    """A change of `expected_clicks`, from that change under each of the click model's fits.

    A test would count real clicks, which differ far more among listeners than their forecasts: by that `variation`.
    """
    half = np.hypot(0 if change.high is None else change.high - change.change, model_noise(by_fit))
    size = (
        np.ceil(2 * (Z + POWER) ** 2 * variation / change.relative**2)
        if change.relative and change.group == ALL
        else None
    )
    return change._replace(low=finite(change.change - half), high=finite(change.change + half), arm_size=size)
