"""What a strategy knows of the run."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fairloop.core.attention import LOG_ATTENTION, Attention, PlaceWeights
from fairloop.core.dataset import Catalogue, KnowsItems
from fairloop.core.errors import FairloopError
from fairloop.core.groups import Groups
from fairloop.goals.bounds import Bounds
from fairloop.goals.cells import ONE_CELL, Cell
from fairloop.goals.goal import Goal
from fairloop.goals.kinds import Kinds
from fairloop.goals.membership import members
from fairloop.goals.terms import Terms
from fairloop.strategies.hashes import KnownHashes


@dataclass(frozen=True, eq=False)
class Context(KnowsItems):
    """What a strategy knows of the run."""

    catalogue: Catalogue
    shown: int
    seed: int = 0
    round: int = 0
    popularity: np.ndarray | None = None  # each item's training plays
    strength: float = 1.0  # under --ramp, from near 0 to 1
    hashes: KnownHashes | None = None  # of a run's listeners; a service has none
    attention: Attention = LOG_ATTENTION
    cells: Sequence[Cell] = ONE_CELL  # a block gives each list's place among these
    _of_catalogue: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def once[T](self, key: Hashable, work_out: Callable[[], T]) -> T:
        """For what depends on the catalogue alone. A copy of the context shares it."""
        return remembered(self._of_catalogue, key, work_out)

    @cached_property
    def _of_cells(self) -> dict[Hashable, Any]:
        return {}

    def of_cells[T](self, key: Hashable, work_out: Callable[[], T]) -> T:
        """For what also depends on the cells."""
        return remembered(self._of_cells, key, work_out)

    @cached_property
    def place_weights(self) -> PlaceWeights:
        return PlaceWeights(self.attention, self.cells)

    @property
    def item_codes(self) -> np.ndarray:
        """Each item's group, or -1 where it does not count as labelled."""
        groups = self.groups
        return self.once("codes", lambda: np.where(groups.item_labelled, groups.codes, -1).astype(np.int16))

    def classes(self, names: tuple[str, ...]) -> np.ndarray:
        """For each group, the place in `names` of the one that covers it, or else len(names)."""
        return self.once(("classes", names), lambda: classes_of(self.groups, names))

    def item_classes(self, names: tuple[str, ...]) -> np.ndarray:
        """The same for each item. It is -1 for an unlabelled one, and for the negative numbers that are no item."""

        def work_out() -> np.ndarray:
            return np.append(self.classes(names), -1)[np.append(self.item_codes, [-1, -1])].astype(np.int16)

        return self.once(("item classes", names), work_out)

    def kinds(self, goals: Sequence[Goal]) -> Kinds:
        """One object for all goals that name the same groups."""
        key = "kinds", *((goal.group, goal.share is None) for goal in goals)  # `history` is never estimated
        return self.once(key, lambda: Kinds.of(goals, self.catalogue))

    def terms(self, bounds: Bounds) -> Terms:
        return self.of_cells(("terms", bounds.key), lambda: Terms(bounds, self.kinds(bounds.goals), self.cells))


def remembered[T](known: dict[Hashable, Any], key: Hashable, work_out: Callable[[], T]) -> T:
    """Of two threads that work it out at once, both get the first one's."""
    return known[key] if key in known else known.setdefault(key, work_out())


def classes_of(groups: Groups, names: Sequence[str]) -> np.ndarray:
    covers = np.array([*(members(groups, name) for name in names), np.ones(len(groups.names), bool)])
    if (covers.sum(axis=0) > 2).any():
        raise FairloopError(f"The groups {', '.join(names)} overlap. Name each group once.")
    return covers.argmax(axis=0)
