"""Whether the exposure rises or falls over the dates of a log."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fairloop.data.dimensions import is_period
from fairloop.formats.columns import column_key
from fairloop.moments import Z
from fairloop.report.facts.findings import by_segment, segment_headline
from fairloop.report.facts.results import Estimate, Results


class Trend(NamedTuple):
    first: str  # period
    last: str
    change: Estimate  # of a straight line, between those two


def periods(results: Results) -> pd.DataFrame:
    """The lead group's exposure in each period of the first breakdown by a date, with the period's first `day`.

    A date of the listeners, such as when they joined, makes cohorts and no trend.
    """
    inputs = results.record.inputs
    of_listeners = {column_key(name) for file in inputs if file.role == "listeners" for name in file.columns.values()}
    rows = by_segment(results, segment_headline(results), results.lead)
    rows = rows[rows["segment"].map(is_period).astype(bool) & ~rows["by"].map(column_key).isin(of_listeners)]
    rows = rows[rows["by"].isin(rows["by"][:1])]
    days = pd.to_datetime(rows["segment"].str.removeprefix("week of "), format="ISO8601", errors="coerce")
    return rows.assign(day=days).sort_values("day")[: 0 if days.isna().any() else None]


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
