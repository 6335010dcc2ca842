"""Settling --by, and summing by segment.

Where a breakdown uses a column of the lists, a listener can be in several segments, and each block is summed as it is
measured. Any other is summed from the listeners' own values, once the round's loops are all done.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import ListIndex
from fairloop.core.config.options import split_commas
from fairloop.core.config.settings import RunSettings
from fairloop.core.dataset import Dataset, SuppliedLists
from fairloop.core.errors import FairloopError
from fairloop.core.groups import SURFACE
from fairloop.core.label_sample import added_up
from fairloop.core.system.runner import Runner
from fairloop.core.vocabulary import renumbered
from fairloop.data.dimensions import OF_HISTORY, Crossing, Dimension, Naming, of_history
from fairloop.formats.columns import plain
from fairloop.metrics.arrays import by_cell
from fairloop.metrics.requirement import conditions
from fairloop.metrics.segments import Breakdown, Segmentation, SegmentRow, Sums
from fairloop.metrics.tally import Kept
from fairloop.study.planning.columns import Columns

_BUILT_IN = {plain(name): name for name in OF_HISTORY}


def asked_by(settings: RunSettings) -> list[tuple[str, ...]]:
    crossed = (tuple(_BUILT_IN.get(plain(name), name) for name in split_commas(text)) for text in settings.by)
    return [names for names in dict.fromkeys(crossed) if names != ("none",)]


def required_by(settings: RunSettings) -> list[tuple[str, ...]]:
    """The breakdowns that the `each` and `on` of --require are judged in."""
    crossed = (condition.columns for condition in conditions(settings.require))
    return [tuple(_BUILT_IN.get(plain(name), name) for name in names) for names in crossed if names]


def column_names(settings: RunSettings) -> list[str]:
    return list(dict.fromkeys(name for names in asked_by(settings) for name in names if name not in OF_HISTORY))


@dataclass(frozen=True, eq=False)
class ListBreakdown:
    crossing: Crossing
    breakdown: Breakdown

    def sums(
        self, index: ListIndex, kept: Sequence[Mapping[str, Kept]], entries: Sequence[csr_matrix | None]
    ) -> list[Sums]:
        """For each rule. `kept` has the values by list of `none` and then of each rule; `entries` only of those."""
        listeners, segments = len(index.distinct), self.breakdown.segments_of(self.crossing.numbers(index))
        pairs, places = renumbered(segments.astype(np.int64) * listeners + index.listener_of_list)
        by_pair = partial(by_cell, cells=places, count=len(pairs))
        once = {id(of_loop): of_loop for of_loop in kept}  # a rule that changes nothing has the values of `none`
        by_id = {
            key: {name: values.mapped(by_pair) for name, values in of_loop.items()} for key, of_loop in once.items()
        }
        summed = [by_id[id(of_loop)] for of_loop in kept]
        segmentation = Segmentation((pairs // listeners).astype(np.int32), len(self.breakdown.segments))
        return [
            segmentation.sums(of_loop, summed[0], None if matrix is None else added_up(matrix, places, len(pairs)))
            for of_loop, matrix in zip(summed[1:], entries, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Breakdowns:
    of_listeners: Sequence[tuple[str, ...]] = ()
    of_lists: Mapping[str, list[ListBreakdown]] = field(default_factory=dict)  # by recommender
    columns: Mapping[str, Dimension] = field(default_factory=dict)  # of --listeners
    uncompared: Mapping[str, int] = field(default_factory=dict)  # as `Breakdown.pooled`, where there are any

    def __bool__(self) -> bool:
        return bool(self.of_listeners or self.of_lists)

    @classmethod
    def of(cls, settings: RunSettings, data: Dataset, known: Columns, runner: Runner) -> Breakdowns:
        """The surface is always one. So is every column of --listeners, unless --by names some column."""
        asked, columns = asked_by(settings), known.of_listeners
        asked += [] if column_names(settings) else [(name,) for name in columns]
        named = {plain(names[0]) for names in asked if len(names) == 1}
        surfaces = {plain(lists.surface) for lists in data.lists.values() if lists.surface}
        asked += [(SURFACE,)] if surfaces and named.isdisjoint({SURFACE, *surfaces}) else []
        in_lists = {name for lists in data.lists.values() for name in lists.by}
        for name in (name for names in asked for name in names):
            _check_name(f"--by {name}", name, name in in_lists, name in columns, data.plays is not None)
        spelled = {plain(name): name for name in (*in_lists, *columns)}
        for written in required_by(settings):
            required = tuple(spelled.get(plain(name), name) for name in written)
            for name in required:
                _check_name(f"--require, {name}", name, name in in_lists, name in columns, data.plays is not None)
            asked += [] if required in asked else [required]
        defaults = [(name,) for name in OF_HISTORY if data.plays is not None and "none" not in settings.by]
        of_listeners = [names for names in dict.fromkeys([*asked, *defaults]) if in_lists.isdisjoint(names)]
        settled = cls(of_listeners, {}, columns)
        every = list(ListenerSegments(settled, data, data.plays, np.ones(len(data.users), bool)).breakdowns)
        crossed = [names for names in asked if not in_lists.isdisjoint(names)]
        of_lists = {
            name: settled._of_lists(crossed, lists, known.of_lists.get(name, {}), data, runner)
            for name, lists in data.lists.items()
            if crossed
        }
        every += [list_breakdown.breakdown for list_breakdown in next(iter(of_lists.values()), [])]
        return replace(
            settled,
            of_lists=of_lists,
            uncompared={breakdown.by: breakdown.pooled for breakdown in every if breakdown.pooled},
        )

    def dimension(self, name: str, data: Dataset, history: csr_matrix | None) -> Dimension:
        return self.columns[name] if name in self.columns else of_history(name, history, data.groups)

    def _of_lists(
        self,
        crossed: Sequence[tuple[str, ...]],
        lists: SuppliedLists,
        namings: Mapping[str, Naming],
        data: Dataset,
        runner: Runner,
    ) -> list[ListBreakdown]:
        """Reads the lists' columns, for each combination's count of listeners."""
        crossings = [
            Crossing({name: namings.get(name) or self.dimension(name, data, data.plays) for name in names})
            for names in crossed
            if {*names} <= {*namings, *self.columns, *OF_HISTORY}
        ]
        if not crossings:
            return []
        shared, sizes, settled = runner.share((crossings, lists)), [Counter[int]() for _ in crossings], []
        for of_block in runner.map(_listeners_by_cell, ((shared, number) for number in range(lists.blocks))):
            for so_far, counted in zip(sizes, of_block, strict=True):
                so_far.update(counted)
        for crossing, of_cells in zip(crossings, sizes, strict=True):
            cells, listeners = np.array(sorted(of_cells.items())).T
            segments = [part.names for part in crossing.parts.values()]
            breakdown = Breakdown.of(",".join(crossing.parts), segments, cells, listeners)
            settled.append(ListBreakdown(crossing, replace(breakdown, overlapping=True)))
        return settled


def _check_name(option: str, name: str, in_lists: bool, in_listeners: bool, has_history: bool) -> None:
    if name in OF_HISTORY and not has_history:
        raise FairloopError(f"{option} needs the listeners' history. Give PLAYS.")
    if in_lists and in_listeners:
        raise FairloopError(f"{option}: both the lists and --listeners have that column. Rename one.")
    if not (in_lists or in_listeners or name in OF_HISTORY):
        raise FairloopError(f"{option}: name a column of the lists or of --listeners, or {', '.join(OF_HISTORY)}.")


def _listeners_by_cell(shared: tuple[Sequence[Crossing], SuppliedLists], number: int) -> list[dict[int, int]]:
    crossings, index = shared[0], shared[1].index(number)
    counted = (np.unique(crossing.by_listener(index)[1], return_counts=True) for crossing in crossings)
    return [dict(zip(cells.tolist(), listeners.tolist(), strict=True)) for cells, listeners in counted]


@dataclass(frozen=True, eq=False)
class ListenerSegments:
    """The breakdowns of one recommender's listeners. All are summed in one pass, by their finest crossing."""

    asked: Breakdowns
    data: Dataset
    history: csr_matrix | None
    listed: np.ndarray  # which listeners count for a segment's size

    @cached_property
    def breakdowns(self) -> dict[Breakdown, np.ndarray]:
        """With each listener's segment."""
        by_breakdown = {}
        for names in self.asked.of_listeners:
            parts = [self.asked.dimension(name, self.data, self.history) for name in names]
            cells = np.ravel_multi_index([part.codes for part in parts], [len(part.names) for part in parts])
            sizes = np.unique(cells[self.listed], return_counts=True)
            breakdown = Breakdown.of(",".join(names), [part.names for part in parts], *sizes)
            by_breakdown[breakdown] = breakdown.segments_of(cells)
        return by_breakdown

    @cached_property
    def _finest(self) -> tuple[np.ndarray, Segmentation]:
        """A listener of each combination of segments, and each listener's combination."""
        keys = np.zeros(len(self.listed), np.int64)
        for breakdown, segments in self.breakdowns.items():
            keys = keys if keys.max() < 1 << 50 else np.unique(keys, return_inverse=True)[1]
            keys = keys * len(breakdown.segments) + segments
        _, examples, combinations = np.unique(keys, return_index=True, return_inverse=True)
        return examples, Segmentation(combinations.astype(np.int32), len(examples))

    def rows(
        self, ours: Mapping[str, Kept], none: Mapping[str, Kept], entries: csr_matrix | None, shown: int, compared: bool
    ) -> Iterator[SegmentRow]:
        examples, combinations = self._finest
        finest = combinations.sums(ours, none, entries)
        for breakdown, segments in self.breakdowns.items():
            sums = Segmentation(segments[examples], len(breakdown.segments)).pooled(finest)
            yield from breakdown.rows(sums, shown, compared, self.data.catalogue.sample)
