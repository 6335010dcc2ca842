"""A user's own strategy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from fairloop.core.config.components import Component
from fairloop.core.config.own_code import own_code
from fairloop.core.dataset import Catalogue, KnowsItems
from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED
from fairloop.core.system.streams import stream
from fairloop.models.adapters import as_scorer
from fairloop.strategies.reranking import Reordered, Reranking
from fairloop.strategies.rules import Keep, Rule
from fairloop.strategies.strategy import Fitting, Steps, Strategy
from fairloop.strategies.training import Trained, Training


@dataclass(frozen=True, eq=False)
class Candidates(KnowsItems):
    """The labelled candidates of a block of lists: a row each, best first."""

    users: list[str]
    items: np.ndarray  # row numbers in the catalogue; -1 from where a row ends
    scores: np.ndarray  # the model's, or else rank weights
    promoted: np.ndarray
    catalogue: Catalogue
    history: csr_matrix | None  # these listeners' plays
    popularity: np.ndarray | None  # each catalogue item's training plays
    round: int
    strength: float  # under --ramp, from near 0 to 1
    rng: np.random.Generator


class OwnRule(Rule):
    """The function returns new scores, so whatever it does, a list holds only its candidates, each once."""

    name: str
    function: Any
    strength: float

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        block, context, labelled = lists.block, lists.context, lists.labelled.only_best((PROMOTED,))
        width = max(1, labelled.counts.max())
        real = labelled.codes[:, :width] >= 0
        columns = np.where(real, labelled.columns[:, :width], 0)
        candidates = Candidates(
            users=block.user_ids(),
            items=np.where(real, np.take_along_axis(block.items, columns, 1), -1),
            scores=np.where(real, np.take_along_axis(lists.scores(), columns, 1).astype(float), 0),
            promoted=real & context.groups.promoted[labelled.codes[:, :width]],
            catalogue=context.catalogue,
            history=block.history,
            popularity=context.popularity,
            round=context.round,
            strength=self.strength,
            rng=stream(context.seed, "strategy", context.round, block.index.number),
        )
        with own_code(self.name):
            scores = np.asarray(self.function(candidates), float)
        if scores.shape != real.shape or np.isnan(scores[real]).any():
            raise FairloopError(f"{self.name} must return new scores without NaN, shaped like candidates.scores.")
        order = np.argsort(np.where(real, -scores, np.inf), axis=1, kind="stable")
        return Reordered(labelled.put_back(np.ascontiguousarray(order[:, :length], np.int32), length))


def own_strategy(spec: Component) -> Strategy:
    """A plain function is `apply` alone; an object has any of `train`, `fit` and `apply`."""
    trains = hasattr(spec.code, "train")
    reranks = callable(spec.code) or hasattr(spec.code, "apply") or hasattr(spec.code, "fit")
    if not (trains or reranks):
        raise FairloopError(f"The strategy {spec.name} must be a function, or have a train, fit or apply method.")

    def start() -> Steps:
        steps = _OwnSteps(spec.name, spec.fresh())
        return Steps(steps.train if trains else None, steps.fit)

    lifts = (PROMOTED,) if reranks else ()
    return Strategy(spec.name, start, trains, reranks, lifts, ramps=True, checksum=spec.checksum, own=True)


@dataclass(frozen=True)
class _OwnSteps:
    name: str
    code: Any

    def train(self, training: Training) -> Trained:
        with own_code(self.name):
            result = self.code.train(training)
        shape = training.plays.shape
        if not issparse(result):
            return Trained(as_scorer(result, shape, self.name))
        if result.shape != shape:
            raise FairloopError(f"{self.name} returned plays of the shape {result.shape}, not {shape}.")
        return Trained(training.fit(csr_matrix(result)))

    def fit(self, fitting: Fitting) -> Rule:
        with own_code(self.name):
            fitted = self.code.fit(fitting.context) if hasattr(self.code, "fit") else None
        source = self.code if fitted is None else fitted
        function = getattr(source, "apply", source)
        if not callable(function):
            return Keep()
        return OwnRule(name=self.name, function=function, strength=fitting.context.strength)
