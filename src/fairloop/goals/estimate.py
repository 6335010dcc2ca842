"""A group's share of the exposure with no label missing, as a label sample estimates it.

A sampled artist stands for exposure / chance (Horvitz and Thompson, 1952), and those weights are scaled to the exposure
that is missing (Hájek, 1971). What the answered rows do not stand for is unknown, whether a row was left blank or an
artist had no chance, and widens the interval by all that it could be.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from fairloop.core.label_sample import LabelSample


class Estimated(NamedTuple):
    value: float
    low: float  # the 95% interval for the sampling of artists alone
    high: float
    inside: float  # the part of the missing exposure that goes to the group
    labelled: float  # and to what the group is a share of
    noise_factor: float  # its noise over listeners, as a multiple of that of the share among labelled artists
    denominator: float  # the exposure that the value is a share of

    def over_listeners(self, half: float) -> tuple[float, float]:
        """The interval with that noise too, from half the width of the labelled share's."""
        noise = np.nan_to_num(half * self.noise_factor)
        below, above = np.hypot([self.value - self.low, self.high - self.value], noise)
        return max(0.0, self.value - float(below)), min(1.0, self.value + float(above))


@dataclass(frozen=True, eq=False)
class Question:
    """Which share is wanted. Both arrays have a part from 0 to 1 for each entry of the sample."""

    sample: LabelSample
    inside: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, sample: LabelSample, wanted: np.ndarray, of_all: bool = False) -> Question:
        """`wanted` flags some of the sample's groups. They are a share of the labelled, or else of all."""
        groups = sample.groups
        return cls(sample, groups.item_shares(wanted), groups.item_shares(groups.labelled | of_all))

    def estimate(self, exposure: np.ndarray) -> Estimated | None:
        """From each entry's exposure. None where nothing is known of it."""
        sample, known, drawn = self.sample, slice(self.sample.known), slice(self.sample.known, -1)
        sure, base = exposure[known] @ self.inside[known], exposure[known] @ self.whole[known]
        missing = _Missing(exposure[drawn], sample.chances, exposure[sample.known :].sum())
        inside, whole = self.inside[drawn] * sample.answered, self.whole[drawn] * sample.answered
        weights = missing.weights_of(sample.answered)
        if not (total := base + weights @ whole):
            return None
        value, neutral = (sure + weights @ inside) / total, sample.answered - whole
        low = missing.least_share(sure, base, inside, neutral)
        high = 1 - missing.least_share(base - sure, base, whole - inside, neutral)
        parts = weights @ inside / (missing.total or 1), weights @ whole / (missing.total or 1)
        labelled = self._labelled(exposure, weights)
        factor = np.sqrt(labelled[0] * sum(labelled)) / total
        return Estimated(*map(float, (value, min(low, value), max(high, value), *parts, factor, total)))

    def _labelled(self, exposure: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """The exposure of the artists who have a label, and of those who would have one."""
        known, labelled = self.sample.known, self.sample.groups.item_labelled
        return exposure[:known] @ labelled[:known], weights @ labelled[known:-1]


class _Missing:
    """The missing exposure, and what each drawn artist stands for."""

    def __init__(self, exposure: np.ndarray, chances: np.ndarray, total: float) -> None:
        self.total, self._certain, self._stands_for = total, chances == 1, exposure / chances
        self._weights, self._unsampled = self._stands_for[~self._certain], 1 - chances[~self._certain]
        # On the lists that they were drawn from, the weights add up to just the rest. On others they do so within
        # their noise, unless artists have come in who had no chance.
        rest = max(0.0, total - exposure[self._certain].sum())
        self._covered = min(rest, self._weights.sum() + 2 * np.sqrt(self._variance(self._weights)))

    def _variance(self, parts: np.ndarray) -> float:
        """Of their sum, over samples of one size (Rosén, 1997)."""
        if len(parts) < 2:
            return 0.0
        unsampled = self._unsampled
        return unsampled @ (parts - unsampled @ parts / unsampled.sum()) ** 2 * len(parts) / (len(parts) - 1)

    def weights_of(self, answered: np.ndarray) -> np.ndarray:
        """For the estimate itself, what is unknown counts as the answered artists of like chance do."""
        weights, certain = self._stands_for * answered, self._certain
        weights[certain] *= self._stands_for[certain].sum() / (weights[certain].sum() or 1)
        pool = ~certain if weights[~certain].any() else certain
        weights[pool] *= (self.total - weights[~pool].sum()) / (weights[pool].sum() or 1)
        return weights

    def _at_least(self, values: np.ndarray) -> float:
        """The lower end of a 95% interval for the exposure times a value from 0 to 1 that each artist has.

        Clopper and Pearson's, at the effective size of the sample (Korn and Graubard, 1998), so that it also
        holds for a group of which the sample has nobody.
        """
        known = self._stands_for[self._certain] @ values[self._certain]
        weights, values = self._weights, values[~self._certain]
        if not weights @ values:
            return float(known)
        share = min(1.0, weights @ values / weights.sum())
        size, variance = weights.sum() ** 2 / (self._unsampled @ weights**2), self._variance(weights * (values - share))
        if variance > 1e-18 * weights.sum() ** 2:
            size = min(size, share * (1 - share) * weights.sum() ** 2 / variance)
        return float(known + self._covered * betaincinv(share * size, (1 - share) * size + 1, 0.025))

    def least_share(self, sure: float, base: float, inside: np.ndarray, neutral: np.ndarray) -> float:
        """Of the known `base` and all that is missing, from which the `neutral` artists drop out."""
        share = 0.0
        for _ in range(50):  # Fieller's condition, by iteration
            share, before = (sure + self._at_least(inside + share * neutral)) / (base + self.total), share
            if not neutral.any() or abs(share - before) < 1e-12:
                break
        return share
