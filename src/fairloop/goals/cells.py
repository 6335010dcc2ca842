"""Lists by the columns that goals name. A cell is the lists that agree in all of those columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairloop.core.block import ListIndex, block_ranges
from fairloop.core.dataset import SuppliedLists
from fairloop.core.errors import FairloopError
from fairloop.core.limits import MAX_VALUES
from fairloop.core.system.runner import Runner
from fairloop.core.vocabulary import renumbered
from fairloop.data.dimensions import Crossing

Cell = Mapping[str, str]  # each column's value, by `column_key`
ONE_CELL: tuple[Cell, ...] = ({},)


class Visits(NamedTuple):
    """A row for each listener and cell that have lists."""

    listeners: np.ndarray
    cells: np.ndarray
    lists: np.ndarray  # how many


@dataclass(frozen=True, eq=False)
class Cells:
    """Those of one recommender."""

    crossing: Crossing
    occurring: np.ndarray  # the crossing's numbers, rising

    @classmethod
    def of(cls, crossing: Crossing, lists: SuppliedLists | int, runner: Runner) -> tuple[Cells, Visits]:
        """`lists` may be a count of listeners, to each of whom a model gives one list."""
        if isinstance(lists, int):
            parts = [_visits(crossing, ListIndex.of(rows)) for rows in block_ranges(lists)]
        else:
            shared = runner.share((crossing, lists))
            parts = list(runner.map(_visits_of_block, ((shared, number) for number in range(lists.blocks))))
        visits = Visits(*map(np.concatenate, zip(*parts, strict=True)))
        occurring, cells = renumbered(visits.cells)
        if len(occurring) > MAX_VALUES:
            raise FairloopError(
                f"The columns that the goals name ({', '.join(crossing.parts)}) have {len(occurring):,} combinations "
                f"of values, past the limit of {MAX_VALUES:,}. Choose coarser ones."
            )
        return cls(crossing, occurring), visits._replace(cells=cells)

    @cached_property
    def values(self) -> Sequence[Cell]:
        return self.crossing.values(self.occurring)

    def of_lists(self, index: ListIndex) -> np.ndarray:
        """Each list's cell. The empty list of a listener who has none takes any."""
        cells = np.searchsorted(self.occurring, self.crossing.numbers(index))
        return np.minimum(cells, len(self.occurring) - 1).astype(np.int32)


NO_CELLS = Cells(Crossing({}), np.zeros(1, np.intp))  # where no column matters


def _visits_of_block(shared: tuple[Crossing, SuppliedLists], number: int) -> Visits:
    return _visits(shared[0], shared[1].index(number))


def _visits(crossing: Crossing, index: ListIndex) -> Visits:
    return Visits(*crossing.by_listener(index))
