"""What a service says of its goals."""

from collections.abc import Iterator
from typing import Literal, TypedDict

import numpy as np

from fairloop.core.block import END
from fairloop.core.limits import LEAST_LISTENERS
from fairloop.goals.bounds import NO_BOUND, Bounds
from fairloop.goals.judgement import Verdict
from fairloop.serving.recent import ServedLists
from fairloop.strategies.offsets.promise import Refittable, drifted, margins

Cause = Literal["short of the goal", "past the goal", "too few listeners", "ids without labels", "unknown surface"]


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


def not_judged(goal: str, surface: str | None, cause: Cause, missed: bool) -> GoalStatus:
    return GoalStatus(
        goal=goal,
        surface=surface,
        segment=None,
        wanted=None,
        value=None,
        low=None,
        high=None,
        listeners=0,
        verdict="open",
        missed=missed,
        cause=cause,
    )


def of_surface(rule: Refittable, surface: str | None, window: ServedLists, newest: ServedLists) -> Iterator[GoalStatus]:
    """A small segment cannot be judged, but that is a miss only where none of its goal's segments can."""
    bounds, shares = rule.bounds, window.shares(rule.bounds)
    own = [number for number, bound in enumerate(bounds.bounds) if bound.surface == surface]
    judged = {bounds.bounds[number].goal for number in own if shares[number].listeners >= LEAST_LISTENERS}
    off, margin, unlabelled = drifted(rule, bounds, shares), margins(shares), _mostly_unlabelled(bounds, newest)
    for number in own:
        bound, share = bounds.bounds[number], shares[number]
        goal = bounds.goals[bound.goal]
        if unlabelled[bound.goal]:
            row = not_judged(goal.text, surface, "ids without labels", missed=True)
        elif share.listeners < LEAST_LISTENERS:
            row = not_judged(goal.text, surface, "too few listeners", missed=bound.goal not in judged)
        else:
            short = share.shortfall(bound.wanted, goal.floor) > 0
            row = not_judged(goal.text, surface, "short of the goal" if short else "past the goal", bool(off[number]))
            row["cause"] = row["cause"] if row["missed"] else None
            tolerated = bound.wanted + (-1 if goal.floor else 1) * margin[number]
            row["verdict"] = share.verdict(tolerated, goal.floor, bound.leeway)
        row["segment"], row["wanted"], row["listeners"] = bound.segment, bound.wanted, share.listeners
        row["value"], row["low"], row["high"] = (None if np.isnan(figure) else figure for figure in share[:3])
        yield row


def _mostly_unlabelled(bounds: Bounds, lists: ServedLists) -> np.ndarray:
    """For each goal, whether most of the lists that it covers show no item with its label."""
    terms = lists.context.terms(bounds)
    labelled = terms.kinds.labelled[:, terms.kinds_of(lists.served, lists.cells)] * (lists.served != END)
    covered = (terms.bound_of_scope[terms.scope_of_cell[lists.cells]] != NO_BOUND).T  # goals by lists
    return 2 * (covered & labelled.any(axis=2)).sum(axis=1) < covered.sum(axis=1)
