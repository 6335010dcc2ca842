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
    def joined(cls, parts: Sequence["Listens"]) -> "Listens":
        nothing = np.empty(0, np.int32)
        return cls(
            np.concatenate([nothing, *(part.listeners for part in parts)], dtype=np.int32),
            np.concatenate([nothing, *(part.items for part in parts)], dtype=np.int32),
        )


@dataclass(frozen=True, eq=False)
class LoopState:
    listens: Sequence[Listens] = ()  # by round
    factors: FactorPairs = field(default_factory=dict)  # to continue from

    def heard(self, shape: tuple[int, int]) -> csr_matrix:
        """How often each listener has heard each item in the simulation."""
        listens = Listens.joined(self.listens)
        return csr_matrix((np.ones(len(listens.items), np.int32), listens), shape)
