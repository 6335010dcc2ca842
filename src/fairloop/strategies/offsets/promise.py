"""Holding a policy to its goals, on a batch and in a service alike."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.special import ndtri

from fairloop.core.config.options import Options
from fairloop.core.groups import SURFACE
from fairloop.core.limits import LEAST_LISTENERS
from fairloop.goals.bounds import Bounds
from fairloop.goals.judgement import ROUNDING, Share
from fairloop.moments import Z
from fairloop.strategies.offered import Offered
from fairloop.strategies.offsets.former import FormerOffsets
from fairloop.strategies.offsets.rule import Offsets, layout_of
from fairloop.strategies.offsets.spread import fit_spread, with_shape
from fairloop.strategies.offsets.target import solved, unfitted, usual_ranges
from fairloop.strategies.shares import shares_under

TOLERANCE = 0.01  # of the exposure, beside its noise
Refittable = Offsets | FormerOffsets


class Exposure(Options):
    """A group's exposure with its 95% interval over listeners, which takes two of them."""

    value: float
    low: float | None
    high: float | None
    listeners: int
    wanted: float
    off: bool = False
    """Whether it counts as a miss."""

    @classmethod
    def by_name(cls, bounds: Bounds, shares: Sequence[Share]) -> dict[str, Exposure]:
        """Of the bounds whose lists show a labelled item."""
        return {
            name: cls(
                value=share.value,
                low=_known(share.low),
                high=_known(share.high),
                listeners=share.listeners,
                wanted=wanted,
            )
            for name, share, wanted in zip(bounds.names, shares, bounds.wanted, strict=True)
            if share.listeners
        }


def _known(value: float) -> float | None:
    return None if np.isnan(value) else value


class Check(Options):
    """What a policy's offsets gave on some lists, as they stood."""

    exposure: dict[str, Exposure]
    missed: bool
    refitted: bool = False
    unknown_surfaces: int = 0


def margins(shares: Sequence[Share], tolerance: float = TOLERANCE) -> np.ndarray:
    """How far each share may be from its bound: the tolerance, and the noise that so many bounds allow."""
    noise = np.array([max(share.high - share.value, share.value - share.low) for share in shares])
    return tolerance + noise * ndtri(1 - 0.025 / len(shares)) / Z


def drifted(rule: Refittable, bounds: Bounds, shares: Sequence[Share], tolerance: float = TOLERANCE) -> np.ndarray:
    """For each bound, whether its share is beyond the margin. Passing a bound counts only where an offset causes it."""
    shortfalls = np.array([*map(Share.shortfall, shares, bounds.wanted, bounds.floors, strict=True)])
    enough = np.array([share.listeners >= LEAST_LISTENERS for share in shares])
    return enough & (np.where(rule.acts(), np.abs(shortfalls), shortfalls) > margins(shares, tolerance))


def check(rule: Refittable, offered: Offered) -> tuple[Check, Offsets | None]:
    """After a miss, also gives the rule fitted again. A bound that is out of reach counts as the most that is not."""
    bounds = rule.bounds
    shares = shares_under(rule, bounds, offered)
    refitted, exposure = None, Exposure.by_name(bounds, shares)
    if (off := drifted(rule, bounds, shares)).any():
        refitted = refit(rule, offered, off)
        best = shares_under(refitted, bounds, offered)
        if isinstance(rule, FormerOffsets):  # which was never meant to get further than its own kind of rule can
            best = [shares_under(rule.at_most(number), bounds, offered)[number] for number in range(len(best))]
        reachable = [
            share.value if share.shortfall(wanted, floor) > ROUNDING else wanted
            for share, wanted, floor in zip(best, bounds.wanted, bounds.floors, strict=True)
        ]
        off = drifted(rule, bounds.wanting(reachable), shares)
        refitted = refitted if off.any() else None
        exposure |= {name: exposure[name].model_copy(update={"off": True}) for name in compress(bounds.names, off)}
    unknown = {cell[SURFACE] for cell in offered.context.cells if bounds.surface_of(cell) < 0}
    return Check(exposure=exposure, missed=refitted is not None, unknown_surfaces=len(unknown)), refitted


def refit(rule: Refittable, offered: Offered, off: np.ndarray) -> Offsets:
    """Fit the surfaces of the bounds that are `off` again. The artists' offsets keep their shape.

    A bound with too few listeners here keeps its multiplier, in proportion to its surface's scores.
    """
    bounds = rule.bounds
    if isinstance(rule, FormerOffsets):
        return fit_spread(offered, bounds, rule.shape.strength if rule.shape else 0)
    layout, plain = (
        layout_of(bounds, offered.context),
        unfitted(offered, bounds).model_copy(update={"units": rule.units}),
    )
    surfaces = np.isin(np.arange(len(rule.units)), layout.terms.surface_of_bound[off])
    units = np.where(surfaces, usual_ranges(offered, plain), rule.units)
    scales, free = (units / rule.units)[layout.surfaces], surfaces[layout.surfaces]
    free[: layout.bound_count] &= [share.listeners >= LEAST_LISTENERS for share in shares_under(plain, bounds, offered)]

    spreads = tuple((scales * rule.tie_spreads).tolist()) if rule.tie_spreads else ()

    def from_stored(start: Offsets, stored: Sequence[float]) -> Offsets:
        multipliers = np.where(free, 0, scales * np.pad(stored, (0, len(free) - len(stored))))
        update = {"multipliers": tuple(multipliers.tolist()), "units": tuple(units.tolist()), "tie_spreads": spreads}
        return solved(offered, start.model_copy(update=update), free=free)

    shaped = with_shape(from_stored(plain, rule.shape_sizes), rule.shape) if rule.shape else plain
    return from_stored(shaped, rule.multipliers)
