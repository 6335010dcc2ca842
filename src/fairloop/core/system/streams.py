"""Random streams, keyed so that no result depends on the order in which work is done."""

import hashlib
import zlib
from collections.abc import Iterable

import numpy as np


def stream(seed: int, purpose: str, round: int = 0, block: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), round, block])


def hashed(seed: int, purpose: str, ids: Iterable[str]) -> np.ndarray:
    """A number in [0, 1) for each id: the first 13 hex digits of md5("seed:purpose:id") / 16^13."""
    digests = [
        hashlib.md5(f"{seed}:{purpose}:{key}".encode(errors="surrogatepass"), usedforsecurity=False).digest()
        for key in ids
    ]
    return (np.frombuffer(b"".join(digests), ">u8")[::2] >> 12) / 16.0**13
