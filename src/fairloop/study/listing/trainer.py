"""Training for the strategies of one step."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Dataset
from fairloop.core.system.progress import Progress
from fairloop.core.system.streams import stream
from fairloop.models.registry import Model
from fairloop.models.scorers import Factors, Fit, Scorer
from fairloop.strategies.strategy import Steps
from fairloop.strategies.training import Merged, Trained, Training
from fairloop.study.listing.known_items import KnownItems
from fairloop.study.loop.state import FactorPairs


class Trainer:
    """Fits the model of one step, each set of plays once."""

    def __init__(
        self,
        model: Model,
        data: Dataset,
        plays: csr_matrix,
        seed: int,
        round: int = 0,
        *,
        start: FactorPairs,
        threads: int | None,
        progress: Progress,
        plays_of_loops: Mapping[str, csr_matrix] | None = None,
    ) -> None:
        plays_of_loops = plays_of_loops or {}
        self._known = known = KnownItems.of(plays) if data.replay else None
        if known:
            data, plays, start = known.data(data), known.plays(plays), known.factors(start)
            plays_of_loops = {name: known.plays(theirs) for name, theirs in plays_of_loops.items()}
        own_seed = int(stream(seed, "model", round).integers(1 << 62))
        self._fit = Fit(plays, own_seed, seed, threads=threads, progress=progress, data=data)
        self.model, self._data, self._round, self._start = model, data, round, start
        self._plays_of_loops = plays_of_loops
        self._fits: dict[tuple[str, float], Scorer] = {}

    def train(self, strategy: str, steps: Steps, strength: float) -> tuple[Trained | Merged, FactorPairs]:
        """Also gives the factors that a warm start would need."""
        used: dict[str, Scorer] = {}

        def fit(plays: csr_matrix, name: str | None = None, *, weights: np.ndarray | None = None) -> Scorer:
            key = hashlib.sha256((name or f"{strategy} {len(used)}").encode()).hexdigest()[:12]
            shared = key, 1.0 if name else strength
            if shared not in self._fits:
                # Once a strategy is withdrawn, the plain model goes on from that strategy's factors.
                start = self._start.get(key) or (self._start[min(self._start)] if self._start else None)
                asked = replace(self._fit, plays=plays, weights=weights, start=start)
                self._fits[shared] = self.model.fit(asked)
            used[key] = self._fits[shared]
            return used[key]

        plays, seed, data = self._fit.plays, self._fit.run_seed, self._data
        if steps.train:
            rng = stream(seed, "training", self._round)
            trained = steps.train(
                Training(
                    plays.copy(),
                    data.catalogue,
                    data.users,
                    seed,
                    self._round,
                    strength,
                    rng,
                    fit,
                    self._plays_of_loops,
                )
            )
        else:
            trained = Trained(fit(plays, "all plays"))
        factors = {
            key: (scorer.user_factors, scorer.item_factors)
            for key, scorer in used.items()
            if isinstance(scorer, Factors)
        }
        if self._known:
            return self._known.trained_for_all(trained), self._known.factors_of_all(factors)
        return trained, factors
