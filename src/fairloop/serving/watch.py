"""A service's policy over time: the lists served lately, and the offsets that follow from them."""

import logging
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np
import pyarrow as pa

from fairloop.core.block import END, Block, ListIndex
from fairloop.core.groups import PROMOTED, SURFACE
from fairloop.core.limits import MAX_SEGMENTS
from fairloop.core.runner import InPlace
from fairloop.data.dimensions import OTHERS
from fairloop.goals.bounds import Bounds
from fairloop.goals.cells import Cell
from fairloop.goals.goal import Goal
from fairloop.goals.judgement import ByList, Evidence, Share
from fairloop.strategies.context import Context
from fairloop.strategies.offered import InMemory, Offered, SomeLists
from fairloop.strategies.offsets.former import FormerOffsets
from fairloop.strategies.offsets.promise import Exposure, check, drifted, refit
from fairloop.strategies.offsets.rule import Offsets
from fairloop.strategies.rules import Rule

_FIRST_CHECK = 200  # lists
_CHECKS = 4  # a window
# The listener and the cell; a row each of the candidates, their scores and their pins; and a row of the columns that
# were served. A plain tuple, which is made faster than a named one.
Served = tuple[str, Cell, np.ndarray, np.ndarray | None, np.ndarray | None, np.ndarray]
_WITHOUT_GOALS = Bounds.on_all_lists([Goal.floor_of(PROMOTED, 0)])  # what is measured for a rule that has none


class Running(TypedDict):
    value: float
    low: float | None
    high: float | None


class Status(TypedDict):
    goal: dict[str, float]
    """Each bound's share of the exposure, by its name; empty for a rule without such a goal."""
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
    unknown_surfaces: dict[str, int]
    """How many lists were served unchanged on each surface that the policy does not know."""


class Watch:
    """Checks and fits run on a thread of their own, so that no request waits for them."""

    def __init__(self, rule: Rule, bounds: Bounds | None, context: Context, window: int, frozen: bool) -> None:
        self.rule = rule
        self._bounds, self._context, self._frozen, self._size = bounds, context, frozen, window
        self._lock, self._window = threading.Lock(), deque[Served](maxlen=window)
        self._served = self._refits = 0
        self._unknown_surfaces = Counter[str]()
        self._next_check = _FIRST_CHECK if bounds and not frozen else float("inf")
        self._follow_until = 0
        self._thread = threading.Thread()

    def add(self, served: Served) -> None:
        with self._lock:
            self._window.append(served)
            self._served += 1
            if self._bounds and self._bounds.surface_of(served[1]) < 0:
                self._count_unknown(served[1][SURFACE])
            if self._served >= self._next_check and not self._thread.is_alive():
                self._next_check = self._served + min(self._served, self._size // _CHECKS)
                self._thread = threading.Thread(target=self._keep_promise, args=(list(self._window), self._served))
                self._thread.start()

    def _count_unknown(self, surface: str) -> None:
        surface = surface if surface in self._unknown_surfaces or len(self._unknown_surfaces) < MAX_SEGMENTS else OTHERS
        if surface not in self._unknown_surfaces:
            logging.getLogger("fairloop").warning(
                "The policy knows no surface %r; its lists stay as they are.", surface
            )
        self._unknown_surfaces[surface] += 1

    def _keep_promise(self, window: Sequence[Served], served: int) -> None:
        """After a miss, the window still holds lists from before the change, so it fits until they are gone."""
        rule, offered = self.rule, self._offered(window)
        assert isinstance(rule, Offsets | FormerOffsets)
        refitted: Offsets | None
        if self._follow_until:
            self._follow_until *= served < self._follow_until
            refitted = refit(rule, offered, np.ones(len(rule.bounds.bounds), bool))
        elif refitted := check(rule, offered)[1]:
            self._follow_until = served + self._size
            logging.getLogger("fairloop").warning("The policy's offsets miss its goal, and are being fitted again.")
        if refitted:
            self.rule = refitted
            self._refits += 1

    def _numbered(self, window: Sequence[Served]) -> tuple[pa.DictionaryArray, np.ndarray, Context]:
        """The lists' listeners and cells, and a context that has those cells."""
        numbers: dict[tuple[tuple[str, str], ...], int] = {}
        cells = np.array([numbers.setdefault(tuple(one[1].items()), len(numbers)) for one in window], np.int32)
        users = pa.array([one[0] for one in window], pa.string()).dictionary_encode()
        return users, cells, replace(self._context, cells=[dict(cell) for cell in numbers])

    def _offered(self, window: Sequence[Served]) -> Offered:
        rule, (users, cells, context) = self.rule, self._numbered(window)
        by_score, by_length = isinstance(rule, Offsets | FormerOffsets) and rule.by_score, defaultdict(list)
        for row, one in enumerate(window):
            by_length[one[2].size, one[4] is not None].append(row)
        parts = (
            SomeLists(
                np.asarray(users.indices)[rows],
                cells[rows],
                np.concatenate([window[row][2] for row in rows]),
                np.concatenate([window[row][3] for row in rows]) if by_score else None,
                np.concatenate([window[row][4] for row in rows]) if pinned else None,
                length,
            )
            for (length, pinned), rows in by_length.items()
        )
        return Offered(InMemory(parts, users.dictionary), context, by_score, InPlace())

    def rehearse(self, served: Served) -> None:
        """Compile now what a check and a fit need."""
        if self._next_check == _FIRST_CHECK and isinstance(self.rule, Offsets | FormerOffsets):
            check(self.rule, offered := self._offered([served]))
            refit(self.rule, offered, np.ones(len(self.rule.bounds.bounds), bool))

    def status(self) -> Status:
        with self._lock:
            window, served, thread = list(self._window), self._served, self._thread
            unknown_surfaces = dict(self._unknown_surfaces)
        if thread.is_alive():
            thread.join()
        rule, groups, bounds = self.rule, self._context.groups, self._bounds or _WITHOUT_GOALS
        shares = self._shares(window, bounds) if window else []
        exposures = Exposure.by_name(bounds, shares) if window else {}
        codes = groups.codes[np.concatenate([one[2] for one in window], axis=None)] if window else np.zeros(0)
        judged = (
            window
            and self._bounds
            and isinstance(rule, Offsets | FormerOffsets)
            and drifted(rule, bounds, shares).any()
        )
        return Status(
            goal=dict(zip(bounds.names, bounds.wanted.tolist(), strict=True)) if self._bounds else {},
            exposure={name: Running(value=one.value, low=one.low, high=one.high) for name, one in exposures.items()},
            missed=bool(judged),
            refits=self._refits,
            served=served,
            window=len(window),
            known=float((codes != len(groups.names) - 1).mean()) if window else None,
            frozen=self._frozen,
            unknown_surfaces=unknown_surfaces,
        )

    def _shares(self, window: Sequence[Served], bounds: Bounds) -> list[Share]:
        """Of the lists as they were served."""
        shown, (users, cells, context) = self._context.shown, self._numbered(window)
        items = np.full((len(window), shown), END, np.int32)
        for row, (_, _, candidates, _, _, order) in enumerate(window):
            items[row, : order.shape[1]] = candidates[0, order[0, :shown]]
        block = Block(ListIndex(0, np.asarray(users.indices)), [], items, None, shown, cells)
        by_list = ByList.of(context.terms(bounds), block, items, context.attention.weights(shown))
        return Evidence.of(by_list, len(bounds.bounds)).shares(context.terms(bounds))
