"""Whether the exposure rises or falls over the dates of a log."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fairloop.data.dimensions import is_period
from fairloop.moments import Z
from fairloop.report.facts.findings import by_segment, segment_headline
from fairloop.report.facts.results import Estimate, Results, give_or_take, points


class Trend(NamedTuple):
    first: str  # period
    last: str
    change: Estimate  # of a straight line, between those two


def periods(results: Results) -> pd.DataFrame:
    """The lead group's exposure in each period of the first breakdown by a date, with the period's first `day`."""
    rows = by_segment(results, segment_headline(results), results.lead)
    rows = rows[rows["segment"].map(is_period).astype(bool)]
    rows = rows[rows["by"].isin(rows["by"][:1])]
    return rows.assign(day=pd.to_datetime(rows["segment"].str.removeprefix("week of "))).sort_values("day")


def trend(results: Results) -> Trend | None:
    """A line by weighted least squares. Its interval is the wider of two: by the listeners' noise, and by the scatter.

    The periods are taken as independent. They share listeners, so that errs towards finding no trend.
    """
    rows = periods(results).dropna(subset="low")
    if len(rows) < 2:
        return None
    days, errors = (
        (rows["day"] - rows["day"].iloc[0]).dt.days.to_numpy(),
        (rows["high"] - rows["low"]).to_numpy() / (2 * Z),
    )
    return Trend(
        rows["segment"].iloc[0], rows["segment"].iloc[-1], change_of_line(days, rows["value"].to_numpy(), errors)
    )


def change_of_line(days: np.ndarray, shares: np.ndarray, errors: np.ndarray) -> Estimate:
    """From the first day, which is 0, to the last. `errors` are the shares' standard errors."""
    weights = np.maximum(errors, 1e-9) ** -2
    centred = days / days[-1] - np.average(days / days[-1], weights=weights)
    change = weights @ (centred * shares) / (weights @ centred**2)
    residuals, freedom = shares - np.average(shares, weights=weights) - change * centred, len(days) - 2
    by_scatter = stdtrit(freedom, 0.975) * np.sqrt(weights @ residuals**2 / freedom) if freedom else 0
    half = max(Z, by_scatter) / np.sqrt(weights @ centred**2)
    return Estimate(change, change - half, change + half)


def answer(results: Results) -> str:
    if not (fitted := trend(results)):
        return ""
    change = fitted.change
    if not change.sign:
        return f"No clear trend: {points(change.value, '+')} points{give_or_take(change)} over the period."
    direction = "rose" if change.sign > 0 else "fell"
    return f"The share {direction} by {points(abs(change.value))} points{give_or_take(change)} over the period."
