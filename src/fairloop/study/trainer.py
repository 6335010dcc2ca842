"""Training for the strategies of one step."""

import hashlib
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.progress import Progress
from fairloop.core.streams import stream
from fairloop.models.registry import make_model
from fairloop.strategies.labelled import Context
from fairloop.strategies.registry import Strategy
from fairloop.strategies.training import Trained, Training

Arrays = dict[str, np.ndarray]
_SIDES = ("user_factors", "item_factors")


class Trainer:
    """Fits the model of one step, each set of plays once."""

    def __init__(
        self, model: Any, settings: Any, plays: csr_matrix, context: Context, start: Arrays, progress: Progress
    ) -> None:
        seed = int(stream(context.seed, "model", context.round).integers(1 << 62))
        self._make = lambda: make_model(model, settings, seed, settings.threads, progress)
        self._plays, self._context, self._start = plays, context, start
        self._fits: dict[str, Any] = {}

    def train(self, strategy: Strategy) -> tuple[Trained, Arrays]:
        """Also gives the factors that a warm start would need."""
        used: dict[str, Any] = {}

        def fit(plays: csr_matrix, name: str | None = None) -> Any:
            name = name or f"{strategy.name} {len(used)}"
            key = hashlib.sha256(name.encode()).hexdigest()[:12]
            if key not in self._fits:
                start = [self._start[f"{key}/{side}"] for side in _SIDES if f"{key}/{side}" in self._start]
                model: Any = self._make()
                self._fits[key] = model.fit(plays, tuple(start)) if start else model.fit(plays)
            used[key] = self._fits[key]
            return used[key]

        context = self._context
        if strategy.train:
            rng = stream(context.seed, "training", context.round)
            trained = strategy.train(
                Training(self._plays.copy(), context.groups, context.seed, context.round, rng, fit)
            )
        else:
            trained = Trained(fit(self._plays, "all plays"))
        return trained, {
            f"{key}/{side}": getattr(fitted, side)
            for key, fitted in used.items()
            for side in _SIDES
            if hasattr(fitted, side)
        }
