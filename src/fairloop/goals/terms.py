"""Bounds as arrays, for one catalogue and the cells of one set of lists."""

from collections.abc import Sequence

import numpy as np

from fairloop.goals.bounds import NO_BOUND, Bounds
from fairloop.goals.cells import Cell
from fairloop.goals.kinds import Kinds


class Terms:
    """Cells that the same bounds cover form a scope, and are treated alike."""

    def __init__(self, bounds: Bounds, kinds: Kinds, cells: Sequence[Cell]) -> None:
        self.bounds, self.kinds, self.local_codes = bounds, kinds, kinds.local_codes(cells)
        covering = [[bounds.surface_of(cell), *bounds.of_cell(cell)] for cell in cells]
        scopes, scope_of_cell = np.unique(covering, axis=0, return_inverse=True)
        self.scope_of_cell = scope_of_cell.ravel().astype(np.int32)
        self.surface_of_scope = scopes[:, 0]
        self.bound_of_scope = scopes[:, 1:]  # scopes by goals; NO_BOUND where a goal does not cover a scope
        self.goal_of_bound = np.array([bound.goal for bound in bounds.bounds])
        self.surface_of_bound = np.array([bounds.surfaces.index(bound.surface) for bound in bounds.bounds])
        self.sign_of_goal = np.array([1.0 if goal.floor else -1.0 for goal in bounds.goals])

    def kinds_of(self, items: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return self.kinds.of_candidates(items, self.local_codes[cells])


def add_up(numbers: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The sum of the values for each of so many numbers. Those with NO_BOUND are left out."""
    return np.bincount(numbers.ravel() - NO_BOUND, values.ravel(), count + 1)[1:]
