"""The clicks that a model expects for some lists."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from fairloop.clicks.model import FOLDS, ClickModel, Forecast
from fairloop.clicks.rates import line, standing
from fairloop.core.attention import Curve
from fairloop.core.dataset import Catalogue
from fairloop.core.groups import SURFACE
from fairloop.core.names import folded
from fairloop.core.system.streams import stream


class Expected(NamedTuple):
    clicks: np.ndarray  # lists by places by fits: that on all listeners, and then the folds'
    outside: np.ndarray  # lists by places: whether the log has seen no such score, or no such place
    known: np.ndarray  # for each list, whether the model knows its surface


def model_noise(by_fit: np.ndarray) -> np.ndarray:
    """Half the width of the 95% interval of a figure, from its values under the fits, which are the last axis."""
    return stdtrit(FOLDS - 1, 0.975) * by_fit[..., 1:].std(axis=-1, ddof=1) / np.sqrt(FOLDS)


def _scatter() -> np.ndarray:
    """Rows of values under the fits that are 0 for the first, and have a standard error of 1."""
    draws = stream(0, "scatter").standard_normal((4099, FOLDS))
    draws -= draws.mean(axis=1, keepdims=True)
    return np.pad(draws * np.sqrt(FOLDS) / draws.std(axis=1, ddof=1, keepdims=True), ((0, 0), (1, 0)))


_SCATTER = _scatter()


class _Surface:
    def __init__(self, forecast: Forecast, catalogue: Catalogue, places: int) -> None:
        self.knots, self.heights, self.levels = map(np.array, (forecast.knots, forecast.heights, forecast.levels))
        self.seen = len(forecast.weights[0])  # places
        curves = (Curve(curve="learned", learned=np.exp(row).tolist()) for row in forecast.weights)
        self.weights = np.log([curve.weights(places) for curve in curves]).T  # places by fits
        unknown = (0.0,) * (1 + FOLDS)
        self.groups, self.tilts = (
            np.array([terms.get(name, unknown) for name in catalogue.groups.names])
            for terms in (forecast.groups, forecast.tilts)
        )
        self.factors, self.errors = np.ones((2, len(catalogue.items)), np.float32)
        self.errors *= forecast.usual_error
        item_rows = catalogue.items.index(pa.array(list(forecast.items), pa.string()))
        known = np.array(list(forecast.items.values())).reshape(-1, 2)[item_rows >= 0]
        self.factors[item_rows[item_rows >= 0]], self.errors[item_rows[item_rows >= 0]] = known.T

    def of_items(self, items: np.ndarray) -> np.ndarray:
        """Their factors under each fit. The folds have none of their own, and are set apart by the items' errors."""
        return self.factors[items, None] * (1 + self.errors[items, None] * _SCATTER[items % len(_SCATTER)])


class Forecaster:
    """A model, for one catalogue and the cells of one recommender's lists."""

    def __init__(
        self, model: ClickModel, catalogue: Catalogue, cells: Sequence[Mapping[str, str]], places: int
    ) -> None:
        able = {folded(surface.name or ""): surface.forecast for surface in model.surfaces if surface.forecast}
        self.variation, self._codes = model.variation, catalogue.groups.codes
        self._surfaces = [_Surface(forecast, catalogue, places) for forecast in able.values()]
        numbers = {name: number for number, name in enumerate(able)}

        def surface_of(cell: Mapping[str, str]) -> int:
            """Where one side names no surface, the model must have just one."""
            unnamed = SURFACE not in cell or "" in numbers
            return (
                (0 if len(model.surfaces) == len(able) == 1 else -1)
                if unnamed
                else numbers.get(folded(cell[SURFACE]), -1)
            )

        self._surface_of_cell = np.array([surface_of(cell) for cell in cells])
        self.unknown = sorted({cell.get(SURFACE, "") for cell in cells if surface_of(cell) < 0})  # surfaces

    @property
    def knows_any(self) -> bool:
        return bool((self._surface_of_cell >= 0).any())

    def expected(self, items: np.ndarray, scores: np.ndarray, best: np.ndarray, cells: np.ndarray) -> Expected:
        """`items` and `scores` are lists by places. `best` is the highest score among each list's candidates."""
        surfaces, places = self._surface_of_cell[cells], items.shape[1]
        clicks, outside = np.zeros((*items.shape, 1 + FOLDS), np.float32), np.zeros(items.shape, bool)
        for number in np.unique(surfaces[surfaces >= 0]).tolist():
            surface, rows = self._surfaces[number], surfaces == number
            surface_scores, shown, codes = scores[rows], items[rows], self._codes[items[rows].clip(0)]
            terms = line(surface_scores, surface.knots, surface.heights) + surface.weights[:places]
            terms += line(best[rows], surface.knots, surface.levels)[:, None]
            terms += surface.groups[codes] + surface.tilts[codes] * standing(surface_scores, surface.knots)[..., None]
            clicks[rows] = np.exp(terms) * surface.of_items(shown.clip(0)) * (shown >= 0)[..., None]
            outside[rows] = (
                (surface_scores < surface.knots[0])
                | (surface_scores > surface.knots[-1])
                | (np.arange(places) >= surface.seen)
            )
        return Expected(clicks, outside, surfaces >= 0)
