"""The artists' own offsets under `spread`: the less exposure an artist has, the larger."""

import hashlib
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat, PositiveFloat

from fairloop.core.config.options import Options
from fairloop.core.dataset import Catalogue
from fairloop.goals.terms import Terms
from fairloop.jit import kernel
from fairloop.strategies.context import Context

LIFTED, OTHER, UNLABELLED = 0, 1, 2  # the side of a goal that a candidate is on


def sides(terms: Terms) -> np.ndarray:
    """Goals by kinds. A floor lifts its group, and a ceiling the other labelled artists."""
    kinds = terms.kinds
    lifted = (kinds.inside > 0.5 * kinds.labelled) == (terms.sign_of_goal[:, None] > 0)
    return np.where(kinds.labelled > 0, np.where(lifted, LIFTED, OTHER), UNLABELLED).astype(np.uint8)


class Table(NamedTuple):
    offsets: np.ndarray  # goals by sides by entries
    entries: np.ndarray  # each item's; all artists without exposure share the last


class Shape(Options):
    """For each goal, an artist's weight is gain * (exposure / the mean of the artist's side + floor) ^ -strength.

    A lifted artist's offset is that weight minus the largest possible, and so at most 0; another's is a part of it, and
    so at least 0. That way a goal's own multiplier starts from too little exposure, and can stop at just enough.
    """

    strength: float = Field(gt=0)
    gain: NonNegativeFloat
    floor: PositiveFloat
    others: tuple[NonNegativeFloat, ...]
    """For each goal, that part."""
    means: tuple[tuple[PositiveFloat, PositiveFloat], ...]
    """For each goal, of the lifted artists and of the others."""
    exposure: dict[str, NonNegativeFloat]
    """Of each artist who has any, in millionths of all."""

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @property
    def largest(self) -> float:
        """The weight of an artist without exposure."""
        return self.gain * self.floor**-self.strength

    def offsets(self, exposure: np.ndarray) -> np.ndarray:
        """Goals by sides by artists with this exposure."""
        weights = self.gain * (exposure / np.array(self.means)[:, :, None] + self.floor) ** -self.strength
        lifted = weights[:, LIFTED] - self.largest
        return np.stack([lifted, np.array(self.others)[:, None] * weights[:, OTHER], np.zeros_like(lifted)], axis=1)

    def table(self, context: Context) -> Table:
        def work_out() -> Table:
            artists = context.catalogue.artists.ids.index(pa.array(list(self.exposure), pa.string()))
            return self.table_of(artists, np.array(list(self.exposure.values()), float), context.catalogue)

        return context.once(("shape", self._digest), work_out)

    def table_of(self, artists: np.ndarray, exposure: np.ndarray, catalogue: Catalogue) -> Table:
        """From the exposure of some artists, by their numbers in the catalogue; -1 is one who is not in it."""
        entries = np.full(len(catalogue.artists.ids) + 1, len(artists), np.uint32)  # the last is for no artist
        entries[artists[artists >= 0]] = np.flatnonzero(artists >= 0)
        return Table(self.offsets(np.append(exposure, 0)), entries[catalogue.first_artists])

    def added_to(
        self,
        scores: np.ndarray,
        items: np.ndarray,
        kinds: np.ndarray,
        sizes: np.ndarray,
        terms: Terms,
        context: Context,
    ) -> np.ndarray:
        """`sizes` is lists by goals; the others are lists by candidates."""
        of_kinds = context.of_cells(("sides", terms), lambda: sides(terms))
        return with_artists_offsets(scores, items, kinds, sizes, of_kinds, *self.table(context))


@kernel
def with_artists_offsets(
    scores: np.ndarray,
    items: np.ndarray,
    kinds: np.ndarray,
    sizes: np.ndarray,
    of_kinds: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
) -> np.ndarray:
    """`of_kinds` is what `sides` gives, and the last two are a `Table`."""
    values = np.empty(items.shape)
    for row in range(len(items)):
        scored = min(row, len(scores) - 1)
        for column in range(items.shape[1]):
            values[row, column] = scores[scored, column]
        for goal in range(len(offsets)):
            size = sizes[row, goal]
            for column in range(items.shape[1] if size else 0):
                if items[row, column] >= 0:
                    side = of_kinds[goal, np.uint16(kinds[row, column])]
                    values[row, column] += size * offsets[goal, side, entries[np.uint32(items[row, column])]]
    return values
