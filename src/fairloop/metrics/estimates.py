"""Exposure where labels are missing: drawing a sample of the artists, and estimating from it.

A sampled artist stands for exposure / chance (Horvitz and Thompson, 1952). What the answered rows do not stand for is
unknown, whether a row was left blank or an artist had no chance, and widens an interval by all that it could be.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from fairloop.core.dataset import Catalogue
from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED
from fairloop.core.streams import stream
from fairloop.data.label_sample import LabelSample


class Sampled(NamedTuple):
    artist: str
    name: str
    mbid: str
    chance: float


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def missing_exposure(exposure: np.ndarray, catalogue: Catalogue) -> np.ndarray:
    """From each item's, each artist's share of all exposure that has no label yet."""
    items = catalogue.missing & (catalogue.first_artists >= 0)
    return np.bincount(catalogue.first_artists[items], exposure[items], len(catalogue.artists.ids)) / (
        exposure.sum() or 1
    )


def chances_of(sizes: np.ndarray, count: int) -> np.ndarray:
    """Proportional to the sizes, which are positive and falling; those that would pass 1 are certain."""
    rest = np.cumsum(sizes[::-1])[::-1]
    certain = int(np.cumprod(sizes * (count - np.arange(len(sizes))) >= rest * (1 - 1e-12)).sum())
    scale = (count - certain) / rest[certain] if certain < len(sizes) else 0
    return np.append(np.ones(certain), sizes[certain:] * scale)


def draw(exposure: np.ndarray, catalogue: Catalogue, count: int, seed: int) -> list[Sampled]:
    """Systematically, in a random order. `exposure` is what `missing_exposure` gives."""
    order = np.argsort(-exposure, kind="stable")[: np.count_nonzero(exposure)]
    chances, rng = chances_of(exposure[order], count), stream(seed, "label sample")
    shuffled = rng.permutation(np.flatnonzero(chances < 1))
    taken = shuffled[np.diff(np.floor(np.cumsum(chances[shuffled]) + rng.random()), prepend=0) > 0]
    places = np.sort(np.append(np.flatnonzero(chances == 1), taken))
    return list(map(Sampled, *catalogue.artists.about(order[places]), chances[places].tolist()))


def _stands_for(sample: LabelSample, exposure: np.ndarray) -> np.ndarray:
    """The part of the artists' missing exposure that each row of the sample stands for."""
    return np.where(sample.artists >= 0, exposure[sample.artists], 0) / sample.chances


def check_drawn_here(sample: LabelSample, exposure: np.ndarray) -> None:
    """On the lists that it was drawn from, a sample stands for exactly the missing exposure."""
    stands_for = _stands_for(sample, exposure)
    uncertain = stands_for[sample.chances < 1]
    same_lists = len(uncertain) > 1 and np.ptp(uncertain) < 1e-6 * uncertain.mean()
    if same_lists and abs(stands_for.sum() / exposure.sum() - 1) > 1e-6:
        raise FairloopError(
            f"{sample.reading.name} was drawn under other labels, or has lost rows. Give the labels that it was drawn "
            "under, and leave a row blank rather than delete it. Then repeat the command with --overwrite."
        )


@dataclass(frozen=True, eq=False)
class _Missing:
    """The missing exposure, and what each sampled artist stands for."""

    total: float
    stands_for: np.ndarray
    chances: np.ndarray

    def at_least(self, values: np.ndarray) -> float:
        """The lower end of a 95% interval for the exposure times a value from 0 to 1 that each artist has.

        Clopper and Pearson's, at the effective size of the sample (Korn and Graubard, 1998), so that it also
        holds for a group of which the sample has nobody.
        """
        certain = self.chances == 1
        known, rest = self.stands_for[certain] @ values[certain], self.total - self.stands_for[certain].sum()
        weights, values, unsampled = self.stands_for[~certain], values[~certain], 1 - self.chances[~certain]
        if rest < 1e-12 or not weights @ values:
            return float(known)
        share, parts = min(1, weights @ values / rest), weights * values / rest
        variance = unsampled @ (parts - unsampled @ parts / unsampled.sum()) ** 2 * len(parts) / max(1, len(parts) - 1)
        size = weights.sum() ** 2 / (unsampled @ weights**2)
        size = min(size, share * (1 - share) / variance) if variance > 1e-18 and share < 1 - 1e-9 else size
        return float(known + rest * betaincinv(share * size, (1 - share) * size + 1, 0.025))

    def least_share(self, known: float, whole: float, mine: np.ndarray, neutral: np.ndarray) -> float:
        """Of `whole`, which includes all that is missing, and from which the `neutral` artists drop out."""
        share = 0.0
        for _ in range(20 if neutral.any() else 1):  # Fieller's condition, by iteration
            share = (known + self.at_least(mine + share * neutral)) / whole
        return share


def estimates(sample: LabelSample, exposure: np.ndarray, catalogue: Catalogue) -> Iterator[tuple[str, str, Interval]]:
    """Each metric and group with its interval, for the sampling of artists alone. `exposure` is each item's."""
    shares, groups, drawn = exposure / exposure.sum(), catalogue.groups, sample.groups
    stands_for = _stands_for(sample, missing_exposure(exposure, catalogue))
    missing = _Missing(float(shares[catalogue.missing].sum()), stands_for, sample.chances)
    known = dict(zip(groups.names, np.bincount(groups.codes, shares, len(groups.names)), strict=True))
    known[PROMOTED], labelled = shares[groups.item_promoted].sum(), shares[groups.item_labelled].sum()
    # For the estimate itself, what is unknown counts as the answered artists of like chance do.
    weights, certain = stands_for * sample.answered, sample.chances == 1
    weights[certain] *= stands_for[certain].sum() / (weights[certain].sum() or 1)
    pool = ~certain if weights[~certain].any() else certain
    weights[pool] *= (missing.total - weights[~pool].sum()) / (weights[pool].sum() or 1)
    neutral, nobody = sample.answered & ~drawn.item_labelled, np.zeros(len(weights), bool)
    members = {name: drawn.codes == code for code, name in enumerate(drawn.names) if drawn.labelled[code]}
    for group, mine in (members | {PROMOTED: drawn.item_promoted}).items():
        own = known.get(group, 0.0)
        for metric, base, apart in (
            ("exposure_estimate", labelled, neutral),
            ("exposure_of_all_estimate", 1 - missing.total, nobody),
        ):
            if whole := base + (weights[~apart].sum() if weights.any() else 0):
                low = missing.least_share(own, base + missing.total, mine, apart)
                high = 1 - missing.least_share(
                    base - own, base + missing.total, sample.answered & ~mine & ~apart, apart
                )
                yield metric, group, Interval(float(np.clip((own + weights[mine].sum()) / whole, low, high)), low, high)
