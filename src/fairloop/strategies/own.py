"""A user's own re-ranker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.components import own_code
from fairloop.core.errors import FairloopError
from fairloop.core.groups import Groups
from fairloop.core.streams import stream
from fairloop.strategies.labelled import Labelled
from fairloop.strategies.rules import Choice, Rule


@dataclass(frozen=True, eq=False)
class Candidates:
    """The labelled candidates of a block of listeners: a row each, best first."""

    users: list[str]
    items: np.ndarray  # row numbers in the catalogue; -1 from where a row ends
    scores: np.ndarray  # the model's, or else rank weights
    promoted: np.ndarray
    groups: Groups
    history: csr_matrix | None  # these listeners' plays
    popularity: np.ndarray | None  # each catalogue item's training plays
    round: int
    rng: np.random.Generator


class OwnRule(Rule):
    """The function returns new scores, so whatever it does, a list holds only its candidates, each once."""

    name: str
    function: Any

    def choose(self, labelled: Labelled, length: int) -> Choice:
        block, context = labelled.block, labelled.context
        real = labelled.codes >= 0
        columns = np.where(real, labelled.columns, 0)
        candidates = Candidates(
            block.user_ids(),
            np.where(real, np.take_along_axis(block.items, columns, 1), -1),
            np.where(real, np.take_along_axis(labelled.scores(), columns, 1), 0),
            real & context.groups.promoted[labelled.codes],
            context.groups,
            block.history,
            context.popularity,
            context.round,
            stream(context.seed, "strategy", context.round, block.index.number),
        )
        with own_code(self.name):
            scores = np.asarray(self.function(candidates), float)
        if scores.shape != real.shape or np.isnan(scores[real]).any():
            raise FairloopError(f"{self.name} must return new scores without NaN, shaped like candidates.scores.")
        order = np.argsort(np.where(real, -scores, np.inf), axis=1, kind="stable")
        return Choice(np.ascontiguousarray(order[:, :length], np.int32))
