"""A service's policy over time: the lists served lately, and the offsets that follow from them."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
import pyarrow as pa

from fairloop.core.block import END, rank_weights
from fairloop.core.groups import PROMOTED
from fairloop.core.runner import InPlace
from fairloop.strategies.labelled import Context, members
from fairloop.strategies.offered import InMemory, Offered, SomeLists
from fairloop.strategies.promise import Exposure, check, refit
from fairloop.strategies.rules import Offsets, Rule

_FIRST_CHECK = 200  # lists
_CHECKS = 4  # a window
# The listener, one row of candidates and of their scores, and one of the columns that were served. A plain tuple,
# which the garbage collector soon stops looking at.
Served = tuple[str, np.ndarray, np.ndarray | None, np.ndarray]


class Running(TypedDict):
    value: float
    low: float | None
    high: float | None


class Status(TypedDict):
    goal: dict[str, float]
    """Each group's least exposure; empty for a rule without such a goal."""
    exposure: dict[str, Running]
    """Of the lists in the window, as they were served, with a 95% interval over listeners."""
    missed: bool
    """Whether that is further from the goal than 0.01 and its noise."""
    refits: int
    served: int
    window: int
    """How many lists it holds now."""
    known: float | None
    """The share of the window's candidates that have a label."""
    frozen: bool


class Watch:
    """Checks and fits run on a thread of their own, so that no request waits for them."""

    def __init__(self, rule: Rule, goal: Mapping[str, float], context: Context, window: int, frozen: bool) -> None:
        self.rule = rule
        self._goal, self._context, self._frozen, self._size = goal, context, frozen, window
        self._lock, self._window = threading.Lock(), deque[Served](maxlen=window)
        self._served = self._refits = 0
        self._next_check = _FIRST_CHECK if goal and not frozen else float("inf")
        self._follow_until = 0
        self._thread = threading.Thread()

    def add(self, served: Served) -> None:
        with self._lock:
            self._window.append(served)
            self._served += 1
            if self._served >= self._next_check and not self._thread.is_alive():
                self._next_check = self._served + min(self._served, self._size // _CHECKS)
                self._thread = threading.Thread(target=self._keep_promise, args=(list(self._window), self._served))
                self._thread.start()

    def _keep_promise(self, window: Sequence[Served], served: int) -> None:
        """After a miss, the window still holds lists from before the change, so it fits until they are gone."""
        rule, offered = self.rule, self._offered(window)
        assert isinstance(rule, Offsets)
        if self._follow_until:
            self._follow_until *= served < self._follow_until
        elif check(rule, self._goal, offered).missed:
            self._follow_until = served + self._size
            logging.getLogger("fairloop").warning("The policy's offsets miss its goal, and are being fitted again.")
        else:
            return
        self.rule = refit(rule, self._goal, offered)
        self._refits += 1

    def _offered(self, window: Sequence[Served]) -> Offered:
        rule, users = self.rule, pa.array([one[0] for one in window], pa.string()).dictionary_encode()
        by_score, by_length = isinstance(rule, Offsets) and rule.by_score, defaultdict(list)
        for row, one in enumerate(window):
            by_length[one[1].size].append(row)
        parts = (
            SomeLists(
                np.asarray(users.indices)[rows],
                np.concatenate([window[row][1] for row in rows]),
                np.concatenate([window[row][2] for row in rows]) if by_score else None,
                length,
            )
            for length, rows in by_length.items()
        )
        return Offered(InMemory(parts, users.dictionary), self._context, by_score, InPlace())

    def rehearse(self, served: Served) -> None:
        """Compile now what a check and a fit need."""
        if self._next_check == _FIRST_CHECK and isinstance(self.rule, Offsets):
            check(self.rule, self._goal, offered := self._offered([served]))
            refit(self.rule, self._goal, offered)
            offered.curve(self.rule.lifts()).around(0)  # which a fit to one list does not come to

    def status(self) -> Status:
        with self._lock:
            window, served, thread = list(self._window), self._served, self._thread
        if thread.is_alive():
            thread.join()
        groups, exposures = self._context.groups, self._exposures(window)
        lifted = {one.group for one in self.rule.offsets if one.offset} if isinstance(self.rule, Offsets) else set()
        codes = groups.codes[np.concatenate([one[1] for one in window], axis=None)] if window else np.zeros(0)
        return Status(
            goal=dict(self._goal),
            exposure={name: Running(value=one.value, low=one.low, high=one.high) for name, one in exposures.items()},
            missed=any(
                exposures[name].misses(self._goal[name], name in lifted) for name in exposures.keys() & self._goal
            ),
            refits=self._refits,
            served=served,
            window=len(window),
            known=float((codes != len(groups.names) - 1).mean()) if window else None,
            frozen=self._frozen,
        )

    def _exposures(self, window: Sequence[Served]) -> dict[str, Exposure]:
        groups, shown = self._context.groups, self._context.shown
        items = np.full((len(window), shown), END)
        for row, (_, candidates, _, order) in enumerate(window):
            items[row, : order.shape[1]] = candidates[0, order[0, :shown]]
        weights, codes = rank_weights(shown) * (items != END), groups.codes[items]
        listeners = np.asarray(pa.array([one[0] for one in window], pa.string()).dictionary_encode().indices)
        totals = (weights * groups.labelled[codes]).sum(axis=1)
        found = {
            name: Exposure.of((weights * members(groups, name)[codes]).sum(axis=1), totals, listeners)
            for name in self._goal or [PROMOTED]
        }
        return {name: exposure for name, exposure in found.items() if exposure}
