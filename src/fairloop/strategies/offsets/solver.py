"""The one search: a multiplier for each of any number of bounds.

Sorting by score plus offsets gives the best lists for whatever exposure results, so all that is left to find is the
multipliers at which each bound just holds. They minimise the dual of a linear programme, whose gradient is how far the
lists are past each bound. SciPy's L-BFGS-B does that, and with many lists it mostly lands every bound in its window.

With few lists, the exposure moves in visible steps, one for each pair of candidates who change places. The minimum is
then a corner, on whose far side a bound may just fail, so `settle` walks the last steps.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from fairloop.goals.judgement import ROUNDING

_NARROW_PASSES, _NARROW = 12, 0.25  # the first passes must land in this part of each window
_MOST_PASSES = 300  # of either part
_PATIENCE, _STALLED = 20, 1e-5  # so many passes must lower the dual by this part of all that it has fallen
_ROUGH_STEPS, _REACH = 4, 0.1  # at most so many by a sample, each by at most this part of a usual range of scores
_ALL_BUT_SAME = 3e-4  # of the largest multiplier, or of a usual range of scores if that is less
_FINEST = 2.0**-24  # of a step, against a usual range of scores


class Trial(NamedTuple):
    """What some multipliers give. Multipliers are in units of a list's usual range of scores."""

    multipliers: np.ndarray
    dual: float
    gradient: np.ndarray  # in exposure
    residuals: np.ndarray  # how far past its bound each share is; NaN where there is none


class Problem(NamedTuple):
    """A goal's residual must end from 0 to its width, or above with a multiplier of 0. A hold's must end near 0."""

    trial: Callable[[np.ndarray], Trial]
    widths: np.ndarray
    is_hold: np.ndarray
    aims: np.ndarray  # for each residual
    sizes: np.ndarray  # the exposure that a residual of 1 stands for
    lowest: np.ndarray  # of each multiplier; a goal that ends at its highest is out of reach
    highest: np.ndarray
    give_up_at: float = np.inf  # a jump of more exposure than this ends the minimising

    @property
    def margins(self) -> np.ndarray:
        """The aims, in exposure."""
        return self.aims * self.sizes

    def value(self, trial: Trial) -> float:
        """What is minimised."""
        return trial.dual - self.margins @ trial.multipliers

    def directions(self, trial: Trial, widening: np.ndarray | float = 1) -> np.ndarray:
        """For each multiplier: 1 where it must rise, -1 where it must fall, and otherwise 0."""
        widths = self.widths * widening
        too_low = (trial.residuals < np.where(self.is_hold, -widths, -ROUNDING / 2)) & (
            trial.multipliers < self.highest
        )
        too_high = (trial.residuals > widths) & (trial.multipliers > self.lowest)
        return 1.0 * too_low - too_high

    def jumps_between(self, one: Trial, other: Trial) -> bool:
        """Whether the shares of two all but equal trials differ by more than a window and than `give_up_at`."""
        scale = min(1, np.abs(one.multipliers).max())  # one that is out of reach can be huge
        is_near = np.abs(one.multipliers - other.multipliers).max() < _ALL_BUT_SAME * scale
        least = np.maximum(self.widths * self.sizes, self.give_up_at)
        return bool(is_near and (np.abs(one.gradient - other.gradient) > least).any())

    def outside(self, trial: Trial) -> np.ndarray:
        """By how much exposure each residual misses its window."""
        return np.nan_to_num(np.abs(self.directions(trial) * trial.residuals) * self.sizes)


class _Done(Exception):
    """Ends the minimising, which would go on for a precision that no list can show."""


def minimise(problem: Problem, start: Trial, first_step: float) -> Trial:
    """Until every residual is in its window, the shares jump over one, or the dual has all but stopped falling.

    Each multiplier is scaled by its bound's size, so that the dual curves about alike in all directions.
    """
    scales = first_step / np.sqrt(np.maximum(problem.sizes, 1) / max(problem.sizes.max(), 1))
    margins, best = problem.margins, start
    # The first step is the gradient itself, so that is given the length 1.
    steepness = np.linalg.norm(((best.gradient - margins) * scales)[problem.directions(best, _NARROW) != 0]) or 1
    lowest = list[float]()  # of the dual, after each pass

    def dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        trial = problem.trial(np.clip(scaled * scales, problem.lowest, problem.highest)) if lowest else best
        value = problem.value(trial)
        landed = not problem.directions(trial, _NARROW if len(lowest) < _NARROW_PASSES else 1).any()
        jumps = problem.jumps_between(best, trial)
        if landed or not lowest or value < lowest[-1]:
            best = trial
        lowest.append(min([value, *lowest[-1:]]))
        stalls = len(lowest) > _PATIENCE and lowest[-_PATIENCE] - lowest[-1] <= _STALLED * (lowest[0] - lowest[-1])
        if landed or jumps or stalls:
            raise _Done
        return value / steepness, (trial.gradient - margins) * scales / steepness

    limits = Bounds(problem.lowest / scales, problem.highest / scales)
    with suppress(_Done):
        options = {"maxfun": _MOST_PASSES, "maxcor": 30, "ftol": 0, "gtol": 0}
        minimize(dual, start.multipliers / scales, jac=True, method="L-BFGS-B", bounds=limits, options=options)
    return best


def approach(problem: Problem, trial: Trial, rough: Callable[[np.ndarray], Trial], first_step: float) -> Trial:
    """Take the steps that a sample of the lists suggests, with one pass over them all for each.

    `rough` gives the sample's trial, scaled up. Its shares are off, but by about as much at any multipliers near by. So
    it is corrected by its error at the last exact trial, and minimised. A step that proves no better is not taken.
    """
    for _ in range(_ROUGH_STEPS):
        if not problem.directions(trial, _NARROW).any():
            break
        corrected = _corrected(rough, trial)
        near = problem._replace(
            trial=corrected,
            lowest=np.maximum(problem.lowest, trial.multipliers - _REACH),
            highest=np.minimum(problem.highest, trial.multipliers + _REACH),
        )
        following = problem.trial(minimise(near, corrected(trial.multipliers), first_step).multipliers)
        if problem.value(following) >= problem.value(trial) and problem.directions(following, _NARROW).any():
            break
        trial = following
    return trial


def _corrected(rough: Callable[[np.ndarray], Trial], exact: Trial) -> Callable[[np.ndarray], Trial]:
    there = rough(exact.multipliers)
    slope, shift = exact.gradient - there.gradient, exact.residuals - there.residuals

    def corrected(multipliers: np.ndarray) -> Trial:
        trial = rough(multipliers)
        return Trial(multipliers, trial.dual + slope @ multipliers, trial.gradient + slope, trial.residuals + shift)

    return corrected


def settle(problem: Problem, trial: Trial) -> Trial:
    """Each multiplier steps towards its window, with a step that halves where it turns and grows where it does not.

    That is Rprop (Riedmiller and Braun, 1993). A window that the finest step jumps over is widened, though never to a
    goal's wrong side.
    """
    count = len(trial.multipliers)
    steps, widening, last, in_a_row = np.full(count, 1e-4), np.ones(count), np.zeros(count), np.full(count, 2)
    for passes in range(_MOST_PASSES):
        if not (directions := problem.directions(trial, widening)).any():
            break
        turned, onward = directions * last < 0, directions * last > 0
        # After a turn the answer lies within the last step, so steps grow fast only once they have left that behind.
        in_a_row, last = np.where(turned, 0, in_a_row + onward), np.where(directions, directions, last)
        steps *= np.select([turned, onward & (in_a_row > 2), onward], [0.5, 3, 1.2], 1)
        widening *= np.where(turned & (steps <= _FINEST), 2, 1.1 if passes > _MOST_PASSES // 2 else 1)
        steps = np.clip(steps, _FINEST, problem.highest)
        trial = problem.trial(np.clip(trial.multipliers + directions * steps, problem.lowest, problem.highest))
    return trial
