"""A number for each listener, which sets those apart whose lists tie."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def listener_hashes(seed: int, group: str, users: Iterable[str]) -> np.ndarray:
    """A number in [0, 1) for each listener: the first 13 hex digits of md5("seed:group:user") / 16^13."""
    digests = [
        hashlib.md5(f"{seed}:{group}:{user}".encode(errors="surrogatepass"), usedforsecurity=False).digest()
        for user in users
    ]
    return (np.frombuffer(b"".join(digests), ">u8")[::2] >> 12) / 16.0**13


class KnownHashes:
    """Works each listener's out once, however many models, rounds and fits ask."""

    def __init__(self, user_ids: pa.Array) -> None:
        self._user_ids = user_ids
        self._known: dict[tuple[int, str], np.ndarray] = {}

    def of(self, seed: int, group: str, listeners: np.ndarray) -> np.ndarray:
        if (known := self._known.get((seed, group))) is None:
            known = self._known.setdefault((seed, group), np.full(len(self._user_ids), np.nan))
        if len(new := np.unique(listeners[np.isnan(known[listeners])])):
            known[new] = listener_hashes(seed, group, self._user_ids.take(new).to_pylist())
        return known[listeners]
