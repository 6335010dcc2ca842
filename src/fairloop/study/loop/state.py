"""What one loop carries from a round to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

FactorPairs = Mapping[str, tuple[np.ndarray, np.ndarray]]  # listeners' and items' factors, by the fit's key


class Listens(NamedTuple):
    """Those of one round."""

    listeners: np.ndarray
    items: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Listens]) -> Listens:
        nothing = np.empty(0, np.int32)
        return cls(
            np.concatenate([nothing, *(part.listeners for part in parts)], dtype=np.int32),
            np.concatenate([nothing, *(part.items for part in parts)], dtype=np.int32),
        )


@dataclass(frozen=True, eq=False)
class LoopState:
    listens: Sequence[Listens] = ()  # from the lists, by round
    organic: Sequence[Listens] = ()  # from elsewhere, by round; empty where there are none
    factors: FactorPairs = field(default_factory=dict)  # to continue from
    digest: str = ""  # equal for two loops whose listeners have heard the same

    def heard(self, shape: tuple[int, int], rounds: int | None = None) -> csr_matrix:
        """How often each listener has heard each item in the simulation, or in its last so many rounds."""
        first = 0 if rounds is None else len(self.listens) - rounds
        return _counted([*self.listens[first:], *self.organic[first:]], shape)

    def heard_from_lists(self, shape: tuple[int, int]) -> csr_matrix:
        return _counted(self.listens, shape)

    def still_held_out(self, held_out: csr_matrix) -> csr_matrix:
        """The taste model has seen the held-out plays, so one that it led to says nothing of a recommender."""
        return held_out - held_out.multiply(_counted(self.organic, held_out.shape).sign()) if self.organic else held_out


def _counted(parts: Sequence[Listens], shape: tuple[int, int]) -> csr_matrix:
    listens = Listens.joined(parts)
    return csr_matrix((np.ones(len(listens.items), np.int32), listens), shape)
