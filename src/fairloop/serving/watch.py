"""A service's policy over time: what each surface has lately served, and the offsets that follow from it."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fairloop.core.groups import PROMOTED, SURFACE
from fairloop.core.limits import LEAST_LISTENERS, MAX_SEGMENTS
from fairloop.data.dimensions import OTHERS
from fairloop.goals.bounds import Bounds
from fairloop.goals.goal import Goal
from fairloop.serving.keeper import Keeper, Stretches
from fairloop.serving.recent import Candidates, Recent, ServedLists
from fairloop.serving.status import GoalStatus, Lately, Running, Status, of_surface, of_unknown_surface
from fairloop.strategies.context import Context
from fairloop.strategies.offsets.promise import Exposure, Refittable
from fairloop.strategies.rules import Rule

_WITHOUT_GOALS = Bounds.on_all_lists([Goal.floor_of(PROMOTED, 0)])  # what is measured for a rule that has none
_LONG_AGO = 10  # windows of lists, on all surfaces together


class Place(NamedTuple):
    """Where a list is shown."""

    surface: int  # among the policy's; -1 for one that it does not know
    cell: int  # among those of the watch
    name: str  # of the surface, as the service said it


class Watch:
    """The keepers look and fit on a thread of their own, so that no request waits for them."""

    def __init__(self, rule: Rule, bounds: Bounds | None, blank: Context, window: int, frozen: bool) -> None:
        """`blank` is the context of a request that says nothing."""
        self._stored, self._bounds, self._frozen = rule, bounds or _WITHOUT_GOALS, frozen
        self._stretches = stretches = Stretches.of(window)
        surfaces = range(len(self._bounds.surfaces))
        self._recent = [Recent(stretches.long, blank.shown) for _ in surfaces]
        self._keepers = (
            [Keeper(rule, n, stretches) for n in surfaces] if bounds and isinstance(rule, Refittable) else []
        )
        self._context, self._cell_numbers = blank, dict[Hashable, int]()  # with a cell for each that differs
        self._served, self._corrects = 0, bool(self._keepers) and not frozen
        self._last_served = [0 for _ in surfaces]  # as `_served` counts
        self._unknown_surfaces = Counter[str]()
        self._on_unknown = defaultdict[str, dict[str, int]](dict)  # when each of their last few listeners was served
        self._lock, self._thread = threading.Lock(), threading.Thread()

    def place(self, context: Context) -> Place:
        return context.of_cells("place", partial(self._new_place, context))

    def _new_place(self, context: Context) -> Place:
        """Cells that the goals treat alike get one number, so that there are few whatever a service sends."""
        terms, cell = context.terms(self._bounds), context.cells[0]
        key = terms.surface_of_scope.item(), terms.bound_of_scope.tobytes(), terms.local_codes.tobytes()
        with self._lock:
            if key not in self._cell_numbers:
                self._cell_numbers[key] = len(self._context.cells)
                self._context = replace(self._context, cells=[*self._context.cells, cell])
        return Place(key[0], self._cell_numbers[key], cell.get(SURFACE, ""))

    def rule(self, place: Place, flat: bool = False) -> Rule:
        if place.surface < 0 or not self._keepers:
            return self._stored
        keeper = self._keepers[place.surface]
        return keeper.flat_rule if flat else keeper.rule

    def go_on_from(self, rules: list[tuple[Refittable, Refittable]]) -> None:
        for keeper, (rule, flat_rule) in zip(self._keepers, rules, strict=True):
            keeper.rule, keeper.flat_rule = rule, flat_rule

    @property
    def rules(self) -> list[tuple[Refittable, Refittable]]:
        return [(keeper.rule, keeper.flat_rule) for keeper in self._keepers]

    def add(self, place: Place, candidates: Candidates, served: np.ndarray) -> None:
        """`served` has the items in the shown places."""
        with self._lock:
            self._served += 1
            if place.surface < 0:
                self._count_unknown(place.name, candidates.user or str(self._served))
                return
            recent, self._last_served[place.surface] = self._recent[place.surface], self._served
            recent.add(candidates, place.cell, served)
            if self._corrects and recent.turn >= self._keepers[place.surface].next_glance:
                self._glance(place.surface)

    def _glance(self, surface: int) -> None:
        if self._thread.is_alive():
            return
        keeper, recent = self._keepers[surface], self._recent[surface]
        if keeper.glance(recent.turn, recent.lists(self._stretches.newest, self._context)):
            look = partial(keeper.look, recent.turn, partial(self._lists, surface))
            self._thread = threading.Thread(target=look, name="fairloop-watch")
            self._thread.start()

    def _lists(self, surface: int, listeners: int) -> ServedLists:
        with self._lock:
            return self._recent[surface].lists(listeners, self._context)

    def _count_unknown(self, surface: str, user: str) -> None:
        surface = surface if surface in self._unknown_surfaces or len(self._unknown_surfaces) < MAX_SEGMENTS else OTHERS
        if surface not in self._unknown_surfaces:
            logging.getLogger("fairloop").warning(
                "The policy knows no surface %r; its lists stay as they are.", surface
            )
        self._unknown_surfaces[surface] += 1
        listeners = self._on_unknown[surface]
        if listeners.pop(user, None) is None and len(listeners) >= LEAST_LISTENERS:
            del listeners[next(iter(listeners))]
        listeners[user] = self._served

    def rehearse(self, candidates: Candidates) -> None:
        """Compile now what a look and a fit need."""
        if self._corrects:
            recent = Recent(1, self._context.shown)
            recent.add(candidates, 0, candidates.items[0, :1])
            self._keepers[0].rehearse(recent.lists(1, self._context))

    def wait(self) -> None:
        """For a look or a fit that is under way."""
        with self._lock:
            thread = self._thread
        if thread.is_alive():
            thread.join()

    def status(self) -> Status:
        self.wait()
        with self._lock:
            kept = [recent.lists(self._stretches.long, self._context) for recent in self._recent]
            silent = [0 < last < self._long_ago for last in self._last_served]
            served, unknown_surfaces = self._served, dict(self._unknown_surfaces)
            of_unknown = list(self._rows_of_unknown_surfaces())
        bounds, rows = self._bounds, list[GoalStatus]()
        windows = [lists[-self._stretches.window :] for lists in kept]
        for number, keeper in enumerate(self._keepers):
            lately = Lately(kept[number][-self._stretches.newest :], windows[number], kept[number], silent[number])
            rows += of_surface(keeper.rule, keeper.stored, bounds.surfaces[number], lately)
        exposures = {
            name: Running(value=exposure.value, low=exposure.low, high=exposure.high)
            for window in windows
            for name, exposure in Exposure.by_name(bounds, window.shares(bounds)).items()
        }
        return Status(
            missed=any(row["missed"] for row in rows + of_unknown),
            goals=rows + of_unknown,
            goal=dict(zip(bounds.names, bounds.wanted.tolist(), strict=True)) if self._keepers else {},
            exposure=exposures,
            refits=sum(keeper.refits for keeper in self._keepers),
            served=served,
            window=sum(map(len, windows)),
            known=self._known([candidate_list.items for window in windows for candidate_list in window.candidates]),
            frozen=self._frozen,
            unknown_surfaces=unknown_surfaces,
        )

    def _rows_of_unknown_surfaces(self) -> Iterator[GoalStatus]:
        """For the goals that hold on every surface. A few stray listeners are no miss, nor are those of long ago."""
        for surface, listeners in self._on_unknown.items():
            in_use = sum(served > self._long_ago for served in listeners.values()) >= LEAST_LISTENERS
            for goal in self._bounds.goals:
                if SURFACE not in goal.on:
                    yield of_unknown_surface(goal.text, surface, missed=in_use)

    @property
    def _long_ago(self) -> int:
        return self._served - _LONG_AGO * self._stretches.window

    def _known(self, candidates: list[np.ndarray]) -> float | None:
        if not candidates:
            return None
        groups = self._context.groups
        return float((groups.codes != len(groups.names) - 1)[np.concatenate(candidates, axis=None)].mean())
