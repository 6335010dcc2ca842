"""What a model is to the rest of fairloop, and the scorers that fitted models share."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import block_ranges
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.threads import in_order
from fairloop.models.ease import ItemWeights
from fairloop.models.hashed import Hashed
from fairloop.models.topk import FactorTiles, Lister, OneOrder, ScoreTiles, Tiles, checked


class Scorer(Protocol):
    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A matrix of these users by these items, both given as row numbers; higher is better."""


@dataclass(frozen=True, eq=False)
class Fit:
    """One training, as any model is asked for it."""

    plays: csr_matrix  # listeners by items
    seed: int  # of this round's training
    run_seed: int = 0  # to add to a seed that the model's own object has
    weights: np.ndarray | None = None  # multiplies the confidence in each item's plays
    start: tuple[np.ndarray, np.ndarray] | None = None  # listeners' and items' factors to continue from
    threads: int | None = None
    progress: Progress = silent
    data: Dataset | None = None  # for the ids

    def weighted_plays(self) -> csr_matrix:
        """A copy, for a model that takes the plays themselves as its confidence."""
        plays = self.plays.copy()
        if self.weights is not None:
            plays.data = plays.data * self.weights[plays.indices]
        return plays


@dataclass(frozen=True, eq=False)
class Factors:
    """A fitted model whose score is the dot product of a listener's and an item's vector."""

    user_factors: np.ndarray
    item_factors: np.ndarray
    threads: int | None = None

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.user_factors[users] @ self.item_factors[items].T

    def top(self, n: int, exclude: csr_matrix | None = None) -> np.ndarray:
        """Each listener's best n items, ties to the lower index; -1 where a list ends early."""
        shape = len(self.user_factors), len(self.item_factors)
        known = csr_matrix(shape if exclude is None else exclude)
        if known.shape != shape or n < 1:
            raise FairloopError(f"top needs an n of at least 1, and an exclude of the shape {shape}.")
        if not known.data.all():
            known = known != 0
        lister = make_lister(self, np.zeros(shape[1], int), n)
        top = np.full((shape[0], n), -1, np.int32)

        def fill(rows: range) -> None:
            items = lister.top(rows, known[rows.start : rows.stop]).items
            top[rows.start : rows.stop, : items.shape[1]] = items

        list(in_order(fill, block_ranges(shape[0]), self.threads))
        return top


def make_lister(scorer: Scorer, pools: np.ndarray, depth: int) -> Lister | OneOrder:
    """List the best `depth` items of each pool. `pools` numbers each item's pool; -1 is never listed."""
    tiles: Tiles
    if isinstance(scorer, Factors):
        users, items = scorer.user_factors, scorer.item_factors
        if users.shape[1] == 1 and (users == 1).all() and np.isfinite(items).all():
            return OneOrder(items[:, 0], pools, depth)
        tiles = FactorTiles(users, items, pools)
    elif isinstance(scorer, ItemWeights):
        tiles = ScoreTiles(lambda items: checked(scorer.of_items(items), len(items)), pools)
    elif isinstance(scorer, Hashed):
        tiles = ScoreTiles(scorer.of_items, pools, listeners=96)
    else:
        tiles = ScoreTiles(lambda items: checked(lambda users: scorer.scores(users, items), len(items)), pools)
    return Lister(tiles, depth)
