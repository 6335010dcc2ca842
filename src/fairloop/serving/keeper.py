"""Keeping one surface of a service at its goals.

Audiences differ from hour to hour, and offsets that are right for all of them miss a little for each. So a small miss
counts only if it lasts. A large miss, or a new scale of the scores, counts as soon as the newest lists show it. With a
window of 5,000, and a model that is retrained at turn 20,000:

    every 250 turns      a glance at the newest 500 lists finds nothing
    20,250               they miss by 15 points: it fits on them, and starts to follow
    20,500               they still miss, since half were of the old model: it starts afresh
    21,000, 21,500, ...  it fits on all lists since then, each time on twice as many
    29,500               those offsets have held for a long stretch, and it stops following
"""

import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairloop.core.limits import LEAST_LISTENERS
from fairloop.serving.recent import ServedLists
from fairloop.strategies.offsets.promise import TOLERANCE, Refittable, check, drifted, refit
from fairloop.strategies.offsets.rule import Offsets
from fairloop.strategies.offsets.target import usual_ranges
from fairloop.strategies.shares import shares_under

LARGE = 0.1  # of the exposure, beside its noise
_NEW_SCALE = 2  # times, or a half
_FIRST_GLANCE = 100  # turns
_PARTS = 6  # of a long stretch, in all of which a small miss must show
_AVERAGED, _ON_AVERAGE = 6, 0.015  # over so many long stretches, a miss of so much counts though it comes and goes


class Stretches(NamedTuple):
    """In turns, or in listeners."""

    newest: int
    window: int
    long: int  # which leaves time to correct even a small miss within two windows
    pause: int  # after a look that changed nothing

    @classmethod
    def of(cls, window: int) -> Stretches:
        return cls(max(2 * LEAST_LISTENERS, window // 10), window, round(1.8 * window), window // 5)


class _Following(NamedTuple):
    first_change: int  # the turn
    last_change: int
    next_fit: int


class Keeper:
    def __init__(self, rule: Refittable, surface: int, stretches: Stretches) -> None:
        self.rule = self.stored = rule
        self.flat_rule = rule  # for lists whose scores are all the same, which say nothing about the others' offsets
        self.refits, self.next_glance = 0, _FIRST_GLANCE
        self._surface, self._stretches, self._bounds = surface, stretches, rule.bounds
        self._own_bounds = np.array([bound.surface == rule.bounds.surfaces[surface] for bound in rule.bounds.bounds])
        self._glances = 2 * stretches.long // stretches.newest  # in a long stretch
        self._surpluses = deque[np.ndarray](maxlen=_AVERAGED * self._glances)  # of each bound, at each glance
        self._following: _Following | None = None
        self._paused_until = 0
        self._out_of_reach = False  # as the last look found
        self._large = LARGE  # no miss is, once audiences have proved to differ by more

    def glance(self, turn: int, newest: ServedLists) -> bool:
        """Whether the newest lists call for a `look`. This is quicker than handing them to another thread."""
        self.next_glance = turn + min(turn, self._stretches.newest // 2)
        shares = newest.shares(self._bounds)
        self._surpluses.append(np.nan_to_num(np.array([share.value for share in shares]) - self._bounds.wanted))
        off, paused = drifted(self.rule, self._bounds, shares).any(), turn < self._paused_until
        if self._following and turn >= self._following.next_fit:
            return True
        urgent = off and (self._following or drifted(self.rule, self._bounds, shares, self._large).any())
        if paused:
            return bool(urgent) and not self._out_of_reach
        return bool(off or self._lasting_misses().any())

    def look(self, turn: int, lists_of_last: Callable[[int], ServedLists]) -> None:
        """It may take long. `lists_of_last` gives those of so many listeners."""
        stretches = self._stretches
        self._paused_until, self._out_of_reach = turn + stretches.pause, False
        newest = lists_of_last(stretches.newest)
        if newest.flat.any() and self._served_off(newest, LARGE):
            self._correct_flat(newest)
        if self._has_changed(newest.scored):
            if not self._goes_back_among_audiences(newest.scored, lists_of_last):
                self._start_following(turn, newest.scored)
        elif self._following:
            if turn >= self._following.next_fit:
                lists = lists_of_last(stretches.long).scored.since(self._following.last_change, stretches.newest)
                self._fit_on_all_since_the_change(turn, lists)
        elif self._lasting_misses().any() and self._served_off(lately := lists_of_last(stretches.window // 2)):
            self._correct_flat(lately)
            self._start_following(turn, lately.scored)

    def _served_off(self, lists: ServedLists, tolerance: float = TOLERANCE) -> bool:
        """Whether these lists, as they were served, miss a bound."""
        if len(lists) < LEAST_LISTENERS:
            return False
        return bool(drifted(self.rule, self._bounds, lists.shares(self._bounds), tolerance).any())

    def _has_changed(self, newest: ServedLists) -> bool:
        if not self._served_off(newest):
            return False
        return bool(self._following) or self._served_off(newest, self._large) or self._has_new_scale(newest)

    def _has_new_scale(self, lists: ServedLists) -> bool:
        if not (isinstance(rule := self.rule, Offsets) and rule.by_score):
            return False
        plain = rule.model_copy(update={"shape": None, "shape_sizes": ()})
        scale = usual_ranges(lists.offered(by_score=True), plain)[self._surface] / rule.units[self._surface]
        return not 1 / _NEW_SCALE < scale < _NEW_SCALE

    def _lasting_misses(self) -> np.ndarray:
        """Flags the bounds that were off to one side in every part of a long stretch, or on average for far longer."""
        if len(self._surpluses) < self._glances:
            return np.zeros(len(self._own_bounds), bool)
        surpluses = np.array(self._surpluses)
        long = surpluses[-self._glances :]
        side = np.sign(long.sum(axis=0))
        counts = self.rule.acts() | (side == np.where(self._bounds.floors, -1, 1))
        parts = np.add.reduceat(long, np.arange(_PARTS) * len(long) // _PARTS)
        throughout = (side * parts > 0).all(axis=0) & (side * long.mean(axis=0) > TOLERANCE)
        on_average = (side * surpluses.mean(axis=0) > _ON_AVERAGE) & (len(surpluses) == self._surpluses.maxlen)
        return counts & (throughout | on_average)

    def _would_miss(self, rule: Refittable, lists: ServedLists) -> bool:
        shares = shares_under(rule, self._bounds, lists.offered(self.stored.by_score))
        return bool(drifted(rule, self._bounds, shares).any())

    def _goes_back_among_audiences(self, newest: ServedLists, lists_of_last: Callable[[int], ServedLists]) -> bool:
        """Where the stored offsets miss for the newest lists, yet are right for all since it began to follow, audiences
        take turns. Quick turns would always catch it a step behind, so it gives up following them.
        """
        if not (self._following and self._would_miss(self.stored, newest)):
            return False
        start = self._following.first_change - self._stretches.newest // 2
        since = lists_of_last(self._stretches.long).scored.since(start, 0)
        if len(since) < 4 * self._stretches.newest or self._would_miss(self.stored, since):
            return False
        self.rule, self._following, self._large = self.stored, None, 1.0
        self._surpluses.clear()
        return True

    def _better_rule(self, rule: Refittable, lists: ServedLists, by_score: bool) -> Offsets | None:
        """None where the rule does as well on these lists as any could.

        Offsets that strain after a goal that is out of reach would overshoot by far once the candidates are back.
        """
        if len(lists) < LEAST_LISTENERS:
            return None
        checked, better = check(rule, lists.offered(by_score))
        off = {
            number
            for number, name in enumerate(self._bounds.names)
            if name in checked.exposure and checked.exposure[name].off
        }
        if better and not off <= set(better.strained):
            return better
        self._out_of_reach = self._would_miss(rule, lists)
        return None

    def _correct_flat(self, lists: ServedLists) -> None:
        """Their order is all that such lists have, so their offsets are added to rank weights."""
        if better := self._better_rule(self.flat_rule, lists[lists.flat], by_score=False):
            self.flat_rule, self.refits = better, self.refits + 1

    def _start_following(self, turn: int, lists: ServedLists) -> None:
        if not (better := self._better_rule(self.rule, lists, self.stored.by_score)):
            self._following = None if self._out_of_reach else self._following
            return
        if not self._following:
            surface = self._bounds.surfaces[self._surface]
            where = "" if surface is None else f" on {surface!r}"
            logging.getLogger("fairloop").warning("The policy's offsets miss its goal%s, and are fitted again.", where)
        self.rule, self.refits = better, self.refits + 1
        self._following = _Following(self._following.first_change if self._following else turn, turn, turn + len(lists))

    def _fit_on_all_since_the_change(self, turn: int, lists: ServedLists) -> None:
        """After a long stretch it stops following, and goes back to the stored offsets if they are right again."""
        assert self._following
        since, long = self._following.last_change, self._stretches.long
        next_fit, settles = since + min(2 * (turn - since), long), turn - since >= long
        self._following = None if settles else self._following._replace(next_fit=next_fit)
        self._surpluses.clear()
        if len(lists) < LEAST_LISTENERS:
            return
        if settles and not self._would_miss(self.stored, lists):
            self.rule = self.stored
            return
        fitted = refit(self.rule, lists.offered(self.stored.by_score), self._own_bounds)
        if isinstance(self.rule, Offsets) and set(fitted.strained) <= set(self.rule.strained):
            self.rule, self.refits = fitted, self.refits + 1

    def rehearse(self, lists: ServedLists) -> None:
        """Compile now what a look and a fit need."""
        lists.shares(self._bounds)
        check(self.rule, offered := lists.offered(self.stored.by_score))
        refit(self.rule, offered, self._own_bounds)
