"""Strategies that change what the model is trained on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.groups import Groups
from fairloop.core.streams import stream
from fairloop.models.scorers import Scorer, blend


@dataclass(frozen=True, eq=False)
class Training:
    """What a strategy's `train` is given."""

    plays: csr_matrix  # listeners by items
    groups: Groups
    seed: int
    round: int
    rng: np.random.Generator
    fit: Callable[..., Scorer]
    """`fit(plays)` trains the run's model. With a second argument, fits of that name share one result."""


@dataclass(frozen=True, eq=False)
class Trained:
    scorer: Scorer
    listable: np.ndarray | None = None  # a flag an item; None is all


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
