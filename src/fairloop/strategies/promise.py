"""Holding a policy to its goal, on a batch and in a service alike."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fairloop.core.options import Options
from fairloop.moments import Moments
from fairloop.strategies.offered import Offered
from fairloop.strategies.rules import Offsets
from fairloop.strategies.spread import fit_spread

TOLERANCE = 0.01  # of the exposure, beside its noise
LEAST_LISTENERS = 50  # with fewer, even the noise is unknown


class Exposure(Options):
    """A group's exposure with its 95% interval over listeners, which takes two of them."""

    value: float
    low: float | None
    high: float | None
    listeners: int

    @classmethod
    def of(cls, gains: np.ndarray, totals: np.ndarray, listeners: np.ndarray) -> "Exposure | None":
        """From each list's weight of the group and of all labelled items, and its listener."""
        moments = Moments.of([np.bincount(listeners, gains), np.bincount(listeners, totals)])
        value, half = map(float, moments.estimate())
        low, high = (max(0, value - half), min(1, value + half)) if half == half else (None, None)
        return cls(value=value, low=low, high=high, listeners=int(moments.listeners)) if value == value else None

    def misses(self, goal: float, lifted: bool) -> bool:
        """A goal is a floor, so more is a miss only where an offset causes it."""
        if self.low is None or self.high is None or self.listeners < LEAST_LISTENERS:
            return False
        return self.high < goal - TOLERANCE or (lifted and self.low > goal + TOLERANCE)


class Check(Options):
    """What a policy's offsets gave on some lists, as they stood."""

    exposure: dict[str, Exposure]
    missed: bool
    refitted: bool = False


def check(rule: Offsets, goals: Mapping[str, float], offered: Offered) -> Check:
    """A goal that the candidates cannot reach counts as the most that they allow."""
    curve = offered.curve(rule.lifts(), rule.lift(offered.context))
    offsets = rule.by_list(len(curve.everybody), partial(curve.hashes, rows=curve.everybody))
    exposures, missed = {}, False
    for kind, one in enumerate(rule.offsets):
        if found := Exposure.of(curve.gain([kind], offsets, curve.everybody), curve.totals, curve.listeners):
            exposures[one.group], goal = found, goals[one.group]
            reachable = goal if found.value >= goal else min(goal, curve.most(kind))
            missed |= found.misses(reachable, bool(one.offset or rule.unit))
    return Check(exposure=exposures, missed=missed)


def refit(rule: Offsets, goals: Mapping[str, float], offered: Offered) -> Offsets:
    floors = {name: goals[name] for name in rule.lifts()}
    return fit_spread(offered, floors, rule.shape.strength if rule.shape else 0, rule.shape)
