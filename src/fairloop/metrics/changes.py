"""What a strategy changed against another, listener by listener."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairloop.core.moments import Moments, difference, ratio, relative_difference
from fairloop.metrics.definitions import METRICS
from fairloop.metrics.tally import Fractions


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


def finite(value: np.ndarray | float) -> float | None:
    return float(value) + 0.0 if np.isfinite(value) else None


def changes(own: Fractions, none: Fractions, shown: int) -> Iterator[Change]:
    for measure in own:
        after, before = own[measure].astype(float), none[measure].astype(float)
        moments = Moments.of([*after, *before])
        change, half = moments.estimate(difference)
        if np.isnan(change):
            continue
        both = (after[1] != 0) & (before[1] != 0)
        each = after[0, both] / after[1, both] - before[0, both] / before[1, both]
        sign, tenth = -1 if measure.metric == "score_loss" else 1, -(-len(each) // 10)
        worst = sign * np.sort(sign * each)[:tenth].mean() if tenth and measure.metric != "exposure" else np.nan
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
            worst_tenth=finite(worst),
        )
