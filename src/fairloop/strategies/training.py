"""Strategies that change what the model is trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Catalogue, KnowsItems
from fairloop.core.system.streams import hashed
from fairloop.core.vocabulary import Vocabulary
from fairloop.models.scorers import Scorer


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
    plays_of_loops: Mapping[str, csr_matrix] = field(default_factory=dict)  # of the strategies that this one follows

    @property
    def user_ids(self) -> np.ndarray:
        return self.users.ids.to_numpy(zero_copy_only=False)


@dataclass(frozen=True, eq=False)
class Trained:
    scorer: Scorer
    listable: np.ndarray | None = None  # a flag an item; None is all


@dataclass(frozen=True, eq=False)
class Merged:
    """Several models, each with a weight, whose lists are merged."""

    parts: Sequence[tuple[Trained, float]]


def upweighted(training: Training, weight: float) -> Trained:
    """Multiply the confidence in the promoted items' plays."""
    weight = 1 + training.strength * (weight - 1)
    weights = np.where(training.groups.item_promoted, np.float32(weight), np.float32(1))
    return Trained(training.fit(training.plays, weights=weights))


def divided(training: Training, half: int) -> Trained:
    """Train without the other half of the labelled items that are not promoted (Bauer and Ferraro, 2023)."""
    groups = training.groups
    others = np.flatnonzero(groups.item_labelled & ~groups.item_promoted)
    # By a hash of the id, so that nearly all items stay in their half when new ones arrive.
    by_lot = others[np.argsort(hashed(training.seed, "halves", training.item_ids[others].tolist()))]
    kept = np.ones(len(groups.codes), bool)
    kept[np.array_split(by_lot, 2)[1 - half]] = False
    name = f"div{half + 1}"
    plays = training.plays_of_loops.get(name, training.plays).copy()
    plays.data *= kept[plays.indices]
    plays.eliminate_zeros()
    return Trained(training.fit(plays, name), kept)


def combined(training: Training, weight: float) -> Merged:
    """The lists of `div1` and `div2`, merged. In a loop each goes on learning from its own listeners."""
    return Merged([(divided(training, 0), weight), (divided(training, 1), 1 - weight)])
