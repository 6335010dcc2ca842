"""Keeping one surface of a service at its goals.

Audiences differ from hour to hour, and offsets that are right for all of them miss a little for each. So a small miss
counts only if it lasts. A large miss, or a new scale of the scores, counts as soon as the newest lists show it. After
either the keeper follows the traffic closely, until one set of offsets has held for a long stretch.
"""

import logging
from collections import deque
from collections.abc import Callable

import numpy as np

from fairloop.core.limits import LEAST_LISTENERS
from fairloop.serving.recent import ServedLists
from fairloop.strategies.offsets.promise import TOLERANCE, Refittable, check, drifted, refit
from fairloop.strategies.offsets.rule import Offsets
from fairloop.strategies.offsets.target import usual_ranges

_LARGE = 0.1  # of the exposure, beside its noise
_NEW_SCALE = 2  # times, or a half
_FIRST_GLANCE = 100  # turns
_PARTS = 6  # of a long stretch, in all of which a small miss must show
_AVERAGED = 6  # long stretches; on average over so many, a small miss counts though it comes and goes


def long_stretch(window: int) -> int:
    """In turns. It leaves time to correct even a small miss within two windows."""
    return round(1.8 * window)


def newest_stretch(window: int) -> int:
    return max(2 * LEAST_LISTENERS, window // 10)


class Keeper:
    """All times are in turns, as `Recent` counts them."""

    def __init__(self, rule: Refittable, surface: int, window: int) -> None:
        self.rule = self._stored = rule
        self.flat_rule = rule  # for lists whose scores are all the same, which say nothing about the others' offsets
        self.refits, self.next_glance = 0, _FIRST_GLANCE
        self._surface, self._window, self._bounds = surface, window, rule.bounds
        self._own_bounds = np.array([bound.surface == rule.bounds.surfaces[surface] for bound in rule.bounds.bounds])
        self._long, self._newest = long_stretch(window), newest_stretch(window)
        self._next_look = 0  # for a small miss
        self._glances = 2 * self._long // self._newest  # in a long stretch
        self._surpluses = deque[np.ndarray](maxlen=_AVERAGED * self._glances)  # of each bound, at each glance
        self._following = False
        self._changed_at = self._next_fit = 0  # while it follows

    def glance(self, turn: int, newest: ServedLists) -> bool:
        """Whether the newest lists call for a `look`. This is quicker than handing them to another thread."""
        self.next_glance = turn + min(turn, self._newest // 2)
        shares = newest.shares(self._bounds)
        self._surpluses.append(np.nan_to_num(np.array([share.value for share in shares]) - self._bounds.wanted))
        off = drifted(self.rule, self._bounds, shares).any()
        if self._following:
            return bool(off or turn >= self._next_fit)
        if off and drifted(self.rule, self._bounds, shares, _LARGE).any():
            return True
        return bool(turn >= self._next_look and (off or self._lasting_misses().any()))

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
        on_average = (side * surpluses.mean(axis=0) > 1.5 * TOLERANCE) & (len(surpluses) == self._surpluses.maxlen)
        return counts & (throughout | on_average)

    def look(self, turn: int, lists_of_last: Callable[[int], ServedLists]) -> None:
        self._next_look, newest = turn + self._window // 5, lists_of_last(self._newest)
        if newest.flat.any() and self._misses(newest, _LARGE):
            self._correct_flat(newest)
        if self._has_changed(newest.scored):
            self._start_following(turn, newest.scored)
        elif self._following:
            if turn >= self._next_fit:
                self._fit_again(turn, lists_of_last(turn - self._changed_at).scored)
        elif (lasting := self._lasting_misses()).any():
            long = lists_of_last(self._long)
            if (lasting & drifted(self.rule, self._bounds, long.shares(self._bounds))).any():
                self._correct_flat(long)
                self._start_following(turn, long.scored.since(turn - self._window // 2))

    def _misses(self, lists: ServedLists, tolerance: float = TOLERANCE) -> bool:
        """As they were served."""
        if len(lists) < LEAST_LISTENERS:
            return False
        return bool(drifted(self.rule, self._bounds, lists.shares(self._bounds), tolerance).any())

    def _has_changed(self, newest: ServedLists) -> bool:
        return self._misses(newest) and (self._following or self._misses(newest, _LARGE) or self._has_new_scale(newest))

    def _has_new_scale(self, lists: ServedLists) -> bool:
        if not (isinstance(rule := self.rule, Offsets) and rule.by_score):
            return False
        plain = rule.model_copy(update={"shape": None, "shape_sizes": ()})
        scale = usual_ranges(lists.offered(by_score=True), plain)[self._surface] / rule.units[self._surface]
        return not 1 / _NEW_SCALE < scale < _NEW_SCALE

    def _corrected(self, rule: Refittable, lists: ServedLists, by_score: bool) -> Offsets | None:
        """None where the rule does as well on these lists as any could."""
        return check(rule, lists.offered(by_score))[1] if len(lists) >= LEAST_LISTENERS else None

    def _correct_flat(self, lists: ServedLists) -> None:
        """Their order is all that such lists have, so their offsets are added to rank weights."""
        if corrected := self._corrected(self.flat_rule, lists[lists.flat], by_score=False):
            self.flat_rule = corrected
            self.refits += 1

    def _start_following(self, turn: int, lists: ServedLists) -> None:
        if not (corrected := self._corrected(self.rule, lists, self._stored.by_score)):
            self.next_glance = turn + self._window // 4  # a goal may be out of reach, which is dear to find out
            self._following = self._following and turn - self._changed_at < self._long
            return
        if not self._following:
            surface = self._bounds.surfaces[self._surface]
            where = "" if surface is None else f" on {surface!r}"
            logging.getLogger("fairloop").warning("The policy's offsets miss its goal%s, and are fitted again.", where)
        self.rule, self.refits = corrected, self.refits + 1
        self._following, self._changed_at, self._next_fit = True, turn, turn + len(lists)

    def _fit_again(self, turn: int, lists: ServedLists) -> None:
        """On all lists since the change, whenever they have doubled. In the end the stored offsets win, if they do."""
        passed, by_score = turn - self._changed_at, self._stored.by_score
        self._following, self._next_fit = passed < self._long, self._changed_at + min(2 * passed, self._long)
        if len(lists) < LEAST_LISTENERS:
            return
        if self._following or self._corrected(self._stored, lists, by_score):
            self.rule, self.refits = refit(self.rule, lists.offered(by_score), self._own_bounds), self.refits + 1
        else:
            self.rule = self._stored
        self._surpluses.clear()

    def rehearse(self, lists: ServedLists) -> None:
        """Compile now what a look and a fit need."""
        lists.shares(self._bounds)
        check(self.rule, offered := lists.offered(self._stored.by_score))
        refit(self.rule, offered, self._own_bounds)
