"""What an audit has learned from a log's clicks, as it is stored. It holds no listener's id."""

from pathlib import Path

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from fairloop.core.attention import Attention, Curve
from fairloop.core.config.options import Options
from fairloop.core.system.stored import read_stored

FORMAT = 1
FILE = "clicks.json"
FOLDS = 8  # of the listeners; how their fits differ is the model's own noise
Fits = tuple[tuple[float, ...], ...]  # a row for the fit on all listeners, and then one for each fold


class Forecast(Options):
    """As `rates` describes it. All terms but the items' are logarithms."""

    weights: Fits
    knots: tuple[float, ...] = Field(min_length=1)
    heights: Fits
    levels: Fits
    groups: dict[str, tuple[float, ...]]
    tilts: dict[str, tuple[float, ...]]
    items: dict[str, tuple[float, float]]
    """The factor and its relative error, of those that were shown to enough listeners."""
    usual_error: float = Field(ge=0)
    """Of any other item, whose factor is taken as 1."""

    @model_validator(mode="after")
    def _has_every_fit(self) -> Forecast:
        by_fit = self.weights, self.heights, self.levels, *self.groups.values(), *self.tilts.values()
        alike = len({len(row) for row in self.weights}) == 1 and all(
            len(row) == len(self.knots) for row in self.heights + self.levels
        )
        if not alike or any(len(terms) != 1 + FOLDS for terms in by_fit):
            raise ValueError(f"it needs {1 + FOLDS} fits of one size")
        return self


class LearnedSurface(Options):
    name: str | None
    weights: tuple[PositiveFloat, ...] = Field(min_length=1)
    clicks: PositiveFloat
    attention: PositiveFloat
    """The sum of the weights of all its rows."""
    forecast: Forecast | None = None
    """None where the log has no scores."""


class ClickModel(Options):
    format: int = FORMAT
    surfaces: tuple[LearnedSurface, ...] = Field(min_length=1)
    variation: float = Field(ge=0)
    """The variance of a listener's clicks in the log, over their squared mean."""

    @classmethod
    def open(cls, folder: Path) -> ClickModel:
        if_missing = f"{folder} has no {FILE}: no audit with --clicks has learned a curve there."
        return read_stored(folder / FILE, FORMAT, cls.model_validate, if_missing)

    @property
    def attention(self) -> Attention:
        """Surfaces are pooled by their clicks: a place weighs more where a unit of attention brings more of them.

        Any other surface gets the mean of the curves, by those clicks.
        """
        clicks = np.array([surface.clicks for surface in self.surfaces])
        usual = clicks.sum() / sum(surface.attention for surface in self.surfaces)
        curves = [Curve(curve="learned", learned=surface.weights) for surface in self.surfaces]
        longest = max(len(surface.weights) for surface in self.surfaces)
        mean = np.average([curve.weights(longest) for curve in curves], axis=0, weights=clicks)
        scaled = (
            (
                surface.name,
                Curve(
                    curve="learned",
                    learned=np.multiply(surface.weights, surface.clicks / surface.attention / usual).tolist(),
                ),
            )
            for surface in self.surfaces
            if surface.name is not None
        )
        return Attention(curve="learned", learned=mean.tolist(), surfaces=tuple(scaled))
