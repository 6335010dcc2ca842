"""Training on the items that are known so far, and scoring them among all.

Under --organic replay the catalogue holds items that have yet to arrive. A model must not see even how many they are,
since its random start would differ.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Dataset
from fairloop.data.prepare import with_items
from fairloop.models.scorers import Factors, Scorer
from fairloop.strategies.training import Merged, Trained
from fairloop.study.loop.state import FactorPairs


@dataclass(frozen=True, eq=False)
class KnownItems:
    flags: np.ndarray  # for each item of the catalogue

    @classmethod
    def of(cls, plays: csr_matrix) -> KnownItems:
        return cls(plays.getnnz(axis=0) > 0)

    def data(self, data: Dataset) -> Dataset:
        catalogue = replace(with_items(data.catalogue, self.flags), sample=None)
        return replace(data, catalogue=catalogue, plays=None, test=None, replay=None)

    def plays(self, plays: csr_matrix) -> csr_matrix:
        return plays[:, self.flags]

    def factors(self, of_all_items: FactorPairs) -> FactorPairs:
        return {fit: (users, items[self.flags]) for fit, (users, items) in of_all_items.items()}

    def factors_of_all(self, of_known_items: FactorPairs) -> FactorPairs:
        return {fit: (users, self._among_all(items)) for fit, (users, items) in of_known_items.items()}

    def trained_for_all(self, trained: Trained | Merged) -> Trained | Merged:
        if isinstance(trained, Merged):
            return Merged([(self._for_all(part), weight) for part, weight in trained.parts])
        return self._for_all(trained)

    def _for_all(self, trained: Trained) -> Trained:
        listable, scorer = self.flags if trained.listable is None else self._among_all(trained.listable), trained.scorer
        if isinstance(scorer, Factors):
            return Trained(Factors(scorer.user_factors, self._among_all(scorer.item_factors)), listable)
        return Trained(_Renumbered(scorer, np.cumsum(self.flags) - 1), listable)

    def _among_all(self, values: np.ndarray) -> np.ndarray:
        """With zeros for the other items."""
        widened = np.zeros((len(self.flags), *values.shape[1:]), values.dtype)
        widened[self.flags] = values
        return widened


@dataclass(frozen=True, eq=False)
class _Renumbered:
    scorer: Scorer
    numbers: np.ndarray  # of each item, as the scorer knows it

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.scorer.scores(users, self.numbers[items])
