"""The settings of the models."""

from typing import Literal

from pydantic import Field

from fairloop.core.config.options import Options
from fairloop.core.limits import MAX_FACTORS


class ALSOptions(Options):
    factors: int = Field(128, ge=1, le=MAX_FACTORS)
    """ALS: the length of a listener's and an item's vector."""
    epochs: int = Field(10, ge=0)
    """ALS: passes over the data."""
    regularization: float = Field(60.0, ge=0)
    """ALS: the weight of the factors' squared length in the loss."""
    alpha: float = Field(16.0, ge=0)
    """ALS: how much a play adds to the confidence; unused by raw."""
    confidence: Literal["log", "linear", "raw"] = "log"
    """ALS: for p plays, 1 + alpha log1p(p) / its mean; 1 + alpha p; or p."""
    init: Literal["normal", "uniform"] = "normal"
    """ALS: the starting factors; uniform is the papers' start."""


class EASEOptions(Options):
    regularization: float = Field(100.0, gt=0)
    """The weight of the item weights' squares in the loss."""
