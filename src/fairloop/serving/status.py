"""What a service says of its goals."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from fairloop.core.block import END
from fairloop.core.limits import LEAST_LISTENERS
from fairloop.goals.bounds import NO_BOUND, Bound
from fairloop.goals.judgement import Share, Verdict
from fairloop.serving.keeper import LARGE
from fairloop.serving.recent import ServedLists
from fairloop.strategies.offsets.promise import Refittable, drifted, margins
from fairloop.strategies.offsets.rule import Offsets

Cause = Literal[
    "short of the goal",
    "past the goal",
    "too few listeners",
    "ids without labels",
    "unknown surface",
    "no recent lists",
]


class Running(TypedDict):
    value: float
    low: float | None
    high: float | None


class GoalStatus(TypedDict):
    """One goal on one surface, and under `each` in one segment."""

    goal: str
    surface: str | None
    segment: str | None
    wanted: float | None
    value: float | None
    low: float | None
    high: float | None
    listeners: int
    """Those who were shown a labelled item."""
    verdict: Verdict
    """As in goals.csv, but with the tolerance and the noise allowed for."""
    missed: bool
    cause: Cause | None


class Status(TypedDict):
    missed: bool
    """Whether any goal is off, or cannot be judged."""
    goals: list[GoalStatus]
    goal: dict[str, float]
    """Each bound's share of the exposure, by its name; empty for a rule without such a goal."""
    exposure: dict[str, Running]
    """Of the lists in the windows, as they were served, with a 95% interval over listeners."""
    refits: int
    served: int
    window: int
    """How many lists the surfaces' windows hold now: one for each listener."""
    known: float | None
    """The share of their candidates that have a label."""
    frozen: bool
    unknown_surfaces: dict[str, int]
    """How many lists were served unchanged on each surface that the policy does not know."""


class Lately(NamedTuple):
    """What one surface has served."""

    newest: ServedLists
    window: ServedLists
    long: ServedLists
    silent: bool  # whether the other surfaces have served very many lists since


def of_unknown_surface(goal: str, surface: str, missed: bool) -> GoalStatus:
    return _row(goal, surface, None, Share(np.nan, np.nan, np.nan, 0, 1, 0), "open", missed, "unknown surface")


def _row(
    goal: str,
    surface: str | None,
    bound: Bound | None,
    share: Share,
    verdict: Verdict,
    missed: bool,
    cause: Cause | None,
) -> GoalStatus:
    value, low, high = (None if np.isnan(figure) else figure for figure in share[:3])
    return GoalStatus(
        goal=goal,
        surface=surface,
        segment=bound.segment if bound else None,
        wanted=bound.wanted if bound else None,
        value=value,
        low=low,
        high=high,
        listeners=share.listeners,
        verdict=verdict,
        missed=missed,
        cause=cause,
    )


def of_surface(rule: Refittable, stored: Refittable, surface: str | None, lately: Lately) -> Iterator[GoalStatus]:
    """A small segment cannot be judged, but that is a miss only where none of its goal's segments can.

    A small miss may be that of one audience, so it must also show over the long stretch.
    """
    bounds = rule.bounds
    shares = lately.window.shares(bounds)
    margin, lasts = margins(shares), drifted(rule, bounds, lately.long.shares(bounds))
    off = drifted(rule, bounds, shares, LARGE) | (drifted(rule, bounds, shares) & lasts)
    numbers = [number for number, bound in enumerate(bounds.bounds) if bound.surface == surface]
    judged = {bounds.bounds[number].goal for number in numbers if shares[number].listeners >= LEAST_LISTENERS}
    unlabelled = _lost_their_labels(stored, lately.newest)
    for number in numbers:
        bound, share = bounds.bounds[number], shares[number]
        goal = bounds.goals[bound.goal]
        row = partial(_row, goal.text, surface, bound, share)
        if lately.silent or unlabelled[bound.goal]:
            yield row("open", True, "no recent lists" if lately.silent else "ids without labels")
        elif share.listeners < LEAST_LISTENERS:
            yield row("open", bound.goal not in judged, "too few listeners")
        else:
            verdict = share.verdict(bound.wanted + (-1 if goal.floor else 1) * margin[number], goal.floor, bound.leeway)
            cause: Cause = "short of the goal" if share.shortfall(bound.wanted, goal.floor) > 0 else "past the goal"
            yield row(verdict, bool(off[number]), cause if off[number] else None)


def _lost_their_labels(stored: Refittable, lists: ServedLists) -> np.ndarray:
    """For each goal, whether a third of the exposure that had a label when the policy was fitted has none now.

    An older policy does not know how much had. For it, most lists must show no labelled item.
    """
    terms, weights = (
        lists.context.terms(stored.bounds),
        lists.context.place_weights.of_lists(lists.cells, lists.served.shape[1]),
    )
    kinds, real = terms.kinds_of(lists.served, lists.cells), lists.served != END
    bounds = terms.bound_of_scope[terms.scope_of_cell[lists.cells]].T  # goals by lists
    covered = bounds != NO_BOUND
    if not (isinstance(stored, Offsets) and stored.missing):
        with_labels = (terms.kinds.labelled[:, kinds] * real).any(axis=2)
        return 2 * (covered & with_labels).sum(axis=1) < covered.sum(axis=1)
    now = (covered * ((1 - terms.kinds.missing[:, kinds]) * real * weights).sum(axis=2)).sum(axis=1)
    as_fitted = (covered * (1 - np.take(stored.missing, bounds)) * (real * weights).sum(axis=1)).sum(axis=1)
    return (now < 2 / 3 * as_fitted) & (covered.sum(axis=1) >= LEAST_LISTENERS)
