"""From a log's impressions to a model of its clicks, and to what a report says of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairloop.clicks.curve import Basis, Fitted, fit_curve
from fairloop.clicks.impressions import Impressions, listeners_by, numbered
from fairloop.clicks.model import FOLDS, ClickModel, Forecast, LearnedSurface
from fairloop.clicks.rates import fit_rates, knots_of
from fairloop.core.attention import PlaceWeights
from fairloop.core.dataset import Catalogue
from fairloop.core.groups import ALL
from fairloop.core.limits import LEAST_IN_SEGMENT
from fairloop.core.streams import stream
from fairloop.core.threads import in_order

_MOST_ITEMS = 50_000  # of a surface, with factors of their own


class Weight(NamedTuple):
    """A row of attention.csv."""

    surface: str
    rank: int
    weight: float
    low: float
    high: float


class Lesson(NamedTuple):
    """What one surface's clicks gave."""

    surface: str
    basis: Basis | None  # None without a curve
    why_not: str = ""


class Learned(NamedTuple):
    model: ClickModel | None
    weights: list[Weight]
    lessons: list[Lesson]


def learn(
    rows: Impressions, surfaces: Sequence[str | None], catalogue: Catalogue, seed: int, threads: int | None
) -> Learned:
    learned, weights, lessons = [], [], []
    for number in np.unique(rows.surfaces).tolist():
        own, name = rows[rows.surfaces == number], surfaces[number]
        places = int(
            (listeners_by(own.places, own.listeners, own.places.max() + 1) >= LEAST_IN_SEGMENT).cumprod().sum()
        )
        own = own[own.places < places]
        fitted = fit_curve(own, places) if places > 1 else None
        if fitted is None or not fitted.is_of_use:
            if len(np.unique(rows.listeners[rows.surfaces == number])) >= LEAST_IN_SEGMENT or name is None:
                lessons.append(Lesson(name or ALL, None, _why_not(own, fitted)))
            continue
        lessons.append(Lesson(name or ALL, fitted.basis))
        columns = np.round([fitted.weights, *fitted.ends], 6).tolist()
        weights += [Weight(name or ALL, rank, *row) for rank, row in enumerate(zip(*columns, strict=True), 1)]
        scored = not np.isnan(own.scores).any()
        learned.append(
            LearnedSurface(
                name=name,
                weights=np.maximum(columns[0], 1e-6).tolist(),
                clicks=own.clicks.sum(),
                attention=round(float(fitted.weights[own.places].sum()), 3),
                forecast=_forecast(own, fitted, catalogue, seed, threads) if scored else None,
            )
        )
    by_listener = np.bincount(numbered(rows.listeners), rows.clicks)
    variation = round(float(by_listener.var() / (by_listener.mean() or 1) ** 2), 6)
    return Learned(ClickModel(surfaces=learned, variation=variation) if learned else None, weights, lessons)


def _why_not(rows: Impressions, fitted: Fitted | None) -> str:
    if fitted is None:
        return f"it has no two places that {LEAST_IN_SEGMENT} listeners were shown"
    if rows.clicks.any() and not fitted.moves:
        return "its items never change places, so a worse place cannot be told from a worse item"
    return "too few of its clicks are on items that change places"


def _forecast(rows: Impressions, fitted: Fitted, catalogue: Catalogue, seed: int, threads: int | None) -> Forecast:
    knots, groups, listeners = knots_of(rows.scores), catalogue.groups, numbered(rows.listeners)
    audience = listeners_by(rows.items, listeners, len(groups.codes))
    named = np.sort(np.argsort(-audience, kind="stable")[: min(_MOST_ITEMS, (audience >= LEAST_IN_SEGMENT).sum())])
    own = np.isin(np.arange(len(audience)), named)
    folds = stream(seed, "folds").permutation(listeners.max() + 1)[listeners] % FOLDS

    def fit(fold: int | None) -> tuple[np.ndarray, ...]:
        some = rows if fold is None else rows[folds == fold]
        weights = fitted.weights if fold is None else fit_curve(some, len(fitted.weights), fitted.basis).weights
        return np.log(weights), *fit_rates(some, weights, knots, groups.codes.astype(int), own)

    fits = list(in_order(fit, [None, *range(FOLDS)], threads))
    rounded = (np.round(np.array(terms), 4) + 0.0 for terms in zip(*fits, strict=True))
    weights, heights, levels, of_groups, tilts, of_items = rounded
    return Forecast(
        weights=weights.tolist(),
        knots=knots.tolist(),
        heights=heights.tolist(),
        levels=levels.tolist(),
        groups=dict(zip(groups.names, of_groups.T.tolist(), strict=False)),
        tilts=dict(zip(groups.names, tilts.T.tolist(), strict=False)),
        items=dict(zip(catalogue.items.ids.take(named).to_pylist(), of_items[:, named].T.tolist(), strict=True)),
    )


def weights_of_rows(rows: Impressions, weights: PlaceWeights) -> np.ndarray:
    """`weights` must have a cell for each surface."""
    surfaces, length = np.arange(rows.surfaces.max() + 1), int(rows.places.max()) + 1
    return np.broadcast_to(weights.of_lists(surfaces, length), (len(surfaces), length))[rows.surfaces, rows.places]
