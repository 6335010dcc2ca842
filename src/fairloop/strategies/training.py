"""Strategies that change what the model is trained on."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Catalogue, KnowsItems
from fairloop.core.streams import stream
from fairloop.core.vocabulary import Vocabulary
from fairloop.models.scorers import Scorer, blend


class Fitter(Protocol):
    def __call__(self, plays: csr_matrix, name: str | None = None, *, weights: np.ndarray | None = None) -> Scorer:
        """Train the run's model. Fits of one `name` share a result; `weights` multiplies each item's confidence."""


@dataclass(frozen=True, eq=False)
class Training(KnowsItems):
    """What a strategy's `train` is given."""

    plays: csr_matrix  # listeners by items
    catalogue: Catalogue
    users: Vocabulary
    seed: int
    round: int
    strength: float  # under --ramp, from near 0 to 1
    rng: np.random.Generator
    fit: Fitter

    @property
    def user_ids(self) -> np.ndarray:
        return self.users.ids.to_numpy(zero_copy_only=False)


@dataclass(frozen=True, eq=False)
class Trained:
    scorer: Scorer
    listable: np.ndarray | None = None  # a flag an item; None is all


def upweighted(training: Training, weight: float) -> Trained:
    """Multiply the confidence in the promoted items' plays."""
    weight = 1 + training.strength * (weight - 1)
    weights = np.where(training.groups.item_promoted, np.float32(weight), np.float32(1))
    return Trained(training.fit(training.plays, weights=weights))


def divided(training: Training, half: int) -> Trained:
    """Train without the other half of the labelled items that are not promoted (Bauer and Ferraro, 2023)."""
    groups = training.groups
    others = stream(training.seed, "halves").permutation(np.flatnonzero(groups.item_labelled & ~groups.item_promoted))
    kept = np.ones(len(groups.codes), bool)
    kept[others[1 - half :: 2]] = False
    plays = training.plays.copy()
    plays.data *= kept[plays.indices]
    plays.eliminate_zeros()
    return Trained(training.fit(plays, f"div{half + 1}"), kept)


def combined(training: Training, weight: float) -> Trained:
    """A weighted sum of both halves' scores, where an item that a half lacks scores 0 in it."""
    first, second = divided(training, 0), divided(training, 1)
    assert first.listable is not None and second.listable is not None
    return Trained(blend([(first.scorer, weight * first.listable), (second.scorer, (1 - weight) * second.listable)]))
