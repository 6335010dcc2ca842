"""Drawing a sample of the artists whose label is missing."""

from typing import NamedTuple

import numpy as np

from fairloop.core.dataset import Catalogue
from fairloop.core.system.streams import hashed


class Sampled(NamedTuple):
    artist: str
    name: str
    mbid: str
    chance: float


def missing_exposure(exposure: np.ndarray, catalogue: Catalogue) -> np.ndarray:
    """From each item's, the share of all exposure that waits for each artist's label."""
    asked = catalogue.artists_to_ask
    return np.bincount(asked[asked >= 0], exposure[asked >= 0], len(catalogue.artists.ids)) / (exposure.sum() or 1)


def chances_of(sizes: np.ndarray, count: int) -> np.ndarray:
    """Proportional to the sizes, which are positive and falling; those that would pass 1 are certain."""
    rest = np.cumsum(sizes[::-1])[::-1]
    certain = int(np.cumprod(sizes * (count - np.arange(len(sizes))) >= rest * (1 - 1e-12)).sum())
    scale = (count - certain) / rest[certain] if certain < len(sizes) else 0
    return np.append(np.ones(certain), sizes[certain:] * scale)


def draw(exposure: np.ndarray, catalogue: Catalogue, count: int, seed: int) -> list[Sampled]:
    """Those whose permanent random number is smallest against their chance (Ohlsson, 1998), so that a sample of other
    lists holds mostly the same artists. `exposure` is what `missing_exposure` gives.
    """
    order = np.argsort(-exposure, kind="stable")[: np.count_nonzero(exposure)]
    chances = chances_of(exposure[order], count)
    numbers = hashed(seed, "label sample", catalogue.artists.ids.ids.take(order).to_pylist())
    places = np.sort(np.argsort(np.where(chances < 1, numbers / chances, -1), kind="stable")[:count])
    return list(map(Sampled, *catalogue.artists.about(order[places]), chances[places].tolist(), strict=True))
