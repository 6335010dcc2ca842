"""From a log's impressions to a model of its clicks, and to what a report says of them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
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
from fairloop.core.system.streams import stream
from fairloop.core.system.threads import in_order

_LEAST_FOR_FOLDS = FOLDS * LEAST_IN_SEGMENT  # listeners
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
        surface_rows, name = rows[rows.surfaces == number], surfaces[number]
        places = _places_shown(surface_rows, LEAST_IN_SEGMENT)
        surface_rows = surface_rows[surface_rows.places < places]
        fitted = fit_curve(surface_rows, places) if places > 1 else None
        if fitted is None or not fitted.is_of_use:
            if len(np.unique(rows.listeners[rows.surfaces == number])) >= LEAST_IN_SEGMENT or name is None:
                lessons.append(Lesson(name or ALL, None, _why_not(surface_rows, fitted)))
            continue
        lessons.append(Lesson(name or ALL, fitted.basis))
        columns = np.round([fitted.weights, *fitted.ends], 6).tolist()
        weights += [Weight(name or ALL, rank, *row) for rank, row in enumerate(zip(*columns, strict=True), 1)]
        learned.append(
            LearnedSurface(
                name=name,
                weights=np.maximum(columns[0], 1e-6).tolist(),
                clicks=float(f"{surface_rows.clicks.sum():.3g}"),
                attention=round(float(fitted.weights[surface_rows.places].sum()), 3),
                forecast=_forecast(surface_rows, fitted, catalogue, seed, threads),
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


def _places_shown(rows: Impressions, least: int) -> int:
    """How many of the first places were each shown to so many listeners."""
    return int((listeners_by(rows.places, rows.listeners, rows.places.max() + 1) >= least).cumprod().sum())


def _forecast(
    rows: Impressions, fitted: Fitted, catalogue: Catalogue, seed: int, threads: int | None
) -> Forecast | None:
    """A place or a group is only fitted where each fold has enough listeners for it, on average."""
    if (places := _places_shown(rows, _LEAST_FOR_FOLDS)) < 2 or np.isnan(rows.scores).any():
        return None
    rows, groups = rows[rows.places < places], catalogue.groups
    knots, listeners = knots_of(rows.scores), numbered(rows.listeners)
    items, numbers = np.unique(rows.items, return_inverse=True)
    rows, codes = replace(rows, items=numbers), groups.codes[items].astype(int)
    audience = listeners_by(numbers, listeners, len(items))
    named = np.sort(np.argsort(-audience, kind="stable")[: min(_MOST_ITEMS, (audience >= LEAST_IN_SEGMENT).sum())])
    large = listeners_by(codes[numbers], listeners, len(groups.names)) >= _LEAST_FOR_FOLDS
    group_numbers, names = (np.cumsum(large) * large)[codes], list(compress(groups.names, large))
    weights, folds = fitted.weights[:places], stream(seed, "folds").permutation(listeners.max() + 1)[listeners] % FOLDS
    whole, factors = fit_rates(rows, weights, knots, group_numbers, np.isin(np.arange(len(items)), named))

    def fit(fold: int) -> tuple[np.ndarray, ...]:
        fold_rows = rows[folds == fold]
        fold_weights = fit_curve(fold_rows, places, fitted.basis).weights
        return np.log(fold_weights), *fit_rates(fold_rows, fold_weights, knots, group_numbers, factors)[0]

    fits = [(np.log(weights), *whole), *in_order(fit, range(FOLDS), threads)]
    curves, heights, levels, terms, tilts = (np.round(np.array(column), 4) + 0.0 for column in zip(*fits, strict=True))
    ids, of_items = catalogue.items.ids.take(items[named]).to_pylist(), np.round(factors, 4)[:, named].T.tolist()
    return Forecast(
        weights=curves.tolist(),
        knots=knots.tolist(),
        heights=heights.tolist(),
        levels=levels.tolist(),
        groups=dict(zip(names, terms.T[1:].tolist(), strict=True)),
        tilts=dict(zip(names, tilts.T[1:].tolist(), strict=True)),
        items=dict(zip(ids, of_items, strict=True)),
        usual_error=round(float(np.sqrt(np.mean((factors.values[named] - 1) ** 2 + factors.errors[named] ** 2))), 4)
        if len(named)
        else 0,
    )


def weights_of_rows(rows: Impressions, weights: PlaceWeights) -> np.ndarray:
    """`weights` must have a cell for each surface."""
    surfaces, length = np.arange(rows.surfaces.max() + 1), int(rows.places.max()) + 1
    return np.broadcast_to(weights.of_lists(surfaces, length), (len(surfaces), length))[rows.surfaces, rows.places]
