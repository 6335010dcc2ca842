"""The two baselines of the 2021 paper."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import popularity
from fairloop.core.streams import stream
from fairloop.jit import kernel
from fairloop.models.scorers import Factors


class Popular:
    """Everybody gets the most played items."""

    def fit(self, plays: csr_matrix) -> Factors:
        return Factors(np.ones((plays.shape[0], 1), np.float32), popularity(plays)[:, None].astype(np.float32))


@dataclass(frozen=True)
class Random:
    """Each pair's score is a hash in [0, 1), so that it does not depend on how the work is cut up."""

    seed: int

    def fit(self, plays: csr_matrix) -> "_Hashed":
        rng = stream(self.seed, "random model")
        return _Hashed(*(rng.integers(0, 1 << 32, count, np.uint32) for count in plays.shape))


@dataclass(frozen=True, eq=False)
class _Hashed:
    user_keys: np.ndarray
    item_keys: np.ndarray

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = np.empty((len(users), len(items)), np.float32)
        _mix(self.user_keys[users], self.item_keys[items], scores)
        return scores


@kernel
def _mix(users: np.ndarray, items: np.ndarray, scores: np.ndarray) -> None:
    for user in range(len(users)):
        key, row = users[user], scores[user]
        for item in range(len(items)):
            bits = np.uint32(np.uint32(key ^ items[item]) * np.uint32(0x85EBCA6B))
            bits = np.uint32(np.uint32(np.uint32(bits ^ bits >> np.uint32(15)) + key) * np.uint32(0xC2B2AE35))
            bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(16)) * np.uint32(0x9E3779B1))
            row[item] = np.float32(np.int32(bits >> np.uint32(8))) * np.float32(2.0**-24)
