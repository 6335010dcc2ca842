"""How much attention each place of a list gets. Every measure of exposure takes its weights from here."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from fairloop.core.config.options import Options
from fairloop.core.groups import SURFACE
from fairloop.core.names import folded

_LEAST = 1e-9  # of a weight, so that a place that is shown always counts


def log_discount(length: int) -> np.ndarray:
    """1 / log2(r + 2) for each place r, from 0. nDCG always goes by this, whatever the attention is."""
    return 1 / np.log2(np.arange(length) + 2.0)


class Curve(Options):
    curve: Literal["log", "flat", "decay", "learned"] = "log"
    decay: float = Field(1.0, gt=0, le=1)
    """From one place to the next."""
    learned: tuple[PositiveFloat, ...] = ()
    """Of the places that a log showed. Beyond them it falls as `log` does."""

    @property
    def name(self) -> str:
        return f"decay:{self.decay:g}" if self.curve == "decay" else self.curve

    def weights(self, length: int) -> np.ndarray:
        if self.curve in ("flat", "decay"):
            return np.maximum(self.decay ** np.arange(float(length)), _LEAST)
        weights = log_discount(max(length, len(self.learned)))
        if self.learned:
            weights *= self.learned[-1] / weights[len(self.learned) - 1]
            weights[: len(self.learned)] = self.learned
        return weights[:length].copy()


class Attention(Curve):
    """Its own curve is for the lists of any surface that has no other. A policy stores it, since its goals are shares
    of this attention.
    """

    surfaces: tuple[tuple[str, Curve], ...] = ()

    @property
    def name(self) -> str:
        general = super().name
        return ", ".join(
            [general, *(f"{curve.name} on {name}" for name, curve in self.surfaces if curve.name != general)]
        )


LOG_ATTENTION = Attention()


class PlaceWeights:
    """An attention, for lists whose cells say which surface they are on."""

    def __init__(self, attention: Attention = LOG_ATTENTION, cells: Sequence[Mapping[str, str]] = ({},)) -> None:
        numbers = {folded(name): number for number, (name, _) in enumerate(attention.surfaces, 1)}
        used, self._curve_of_cell = np.unique(
            [numbers.get(folded(cell.get(SURFACE, "")), 0) for cell in cells], return_inverse=True
        )
        self._curves = [attention.surfaces[number - 1][1] if number else attention for number in used]
        self._tables: dict[int, np.ndarray] = {}

    def of_lists(self, cells: np.ndarray, length: int) -> np.ndarray:
        """Lists by places, from each list's cell; or one row for all lists, where they have one curve."""
        if (table := self._tables.get(length)) is None:
            table = self._tables[length] = np.array([curve.weights(length) for curve in self._curves])
        return table if len(table) == 1 else table[self._curve_of_cell[cells]]
