"""Random streams, keyed so that no result depends on the order in which work is done."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, round: int = 0, block: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), round, block])
