"""The two baselines of the 2021 paper."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import popularity
from fairloop.core.system.streams import stream
from fairloop.models.hashed import Hashed
from fairloop.models.scorers import Factors


class Popular:
    """Everybody gets the most played items."""

    def fit(self, plays: csr_matrix) -> Factors:
        return Factors(np.ones((plays.shape[0], 1), np.float32), popularity(plays)[:, None].astype(np.float32))


@dataclass(frozen=True)
class Random:
    """Each pair's score is a hash in [0, 1), so that it does not depend on how the work is cut up."""

    seed: int

    def fit(self, plays: csr_matrix) -> Hashed:
        rng = stream(self.seed, "random model")
        return Hashed(*(rng.integers(0, 1 << 32, count, np.uint32) for count in plays.shape))
