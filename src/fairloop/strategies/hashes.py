"""A number for each listener, which sets those apart whose lists tie."""

import numpy as np
import pyarrow as pa

from fairloop.core.system.streams import hashed


class KnownHashes:
    """Works each listener's out once, however many models, rounds and fits ask."""

    def __init__(self, user_ids: pa.Array) -> None:
        self._user_ids = user_ids
        self._known: dict[tuple[int, str], np.ndarray] = {}

    def of(self, seed: int, group: str, listeners: np.ndarray) -> np.ndarray:
        if (known := self._known.get((seed, group))) is None:
            known = self._known.setdefault((seed, group), np.full(len(self._user_ids), np.nan))
        if len(new := np.unique(listeners[np.isnan(known[listeners])])):
            known[new] = hashed(seed, group, self._user_ids.take(new).to_pylist())
        return known[listeners]
