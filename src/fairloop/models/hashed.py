"""Scores that are a hash of the listener and the item."""

from dataclasses import dataclass

import numpy as np

from fairloop.jit import kernel
from fairloop.models.topk import Fill


@dataclass(frozen=True, eq=False)
class Hashed:
    user_keys: np.ndarray
    item_keys: np.ndarray

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = np.empty((len(users), len(items)), np.float32)
        self.of_items(items)(users, scores)
        return scores

    def of_items(self, items: np.ndarray) -> Fill:
        keys = self.item_keys[items]
        return lambda users, buffer: _mix(self.user_keys[users], keys, buffer)


@kernel
def _mix(users: np.ndarray, items: np.ndarray, scores: np.ndarray) -> None:
    for user in range(len(users)):
        key, row = users[user], scores[user]
        for item in range(len(items)):
            bits = np.uint32(np.uint32(key ^ items[item]) * np.uint32(0x85EBCA6B))
            bits = np.uint32(np.uint32(np.uint32(bits ^ bits >> np.uint32(15)) + key) * np.uint32(0xC2B2AE35))
            bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(16)) * np.uint32(0x9E3779B1))
            row[item] = np.float32(np.int32(bits >> np.uint32(8))) * np.float32(2.0**-24)
