"""Metrics by segment, with each one's change against `none`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, identity

from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL
from fairloop.core.label_sample import LabelSample, added_up
from fairloop.core.limits import LEAST_IN_SEGMENT, MAX_SEGMENTS
from fairloop.core.privacy import publishable
from fairloop.data.dimensions import OTHERS, UNKNOWN
from fairloop.goals.estimate import Question
from fairloop.metrics.changes import finite
from fairloop.metrics.definitions import METRICS
from fairloop.metrics.sums import LEADS, SEGMENTED
from fairloop.metrics.tally import Kept, Measure, fractions
from fairloop.moments import Moments, difference

Sums = dict[Measure, np.ndarray]  # a row for each segment, laid out as in `Moments`
ENTRIES = Measure("entries", ALL)  # among those, the sparse exposure of segments by the entries of a label sample
_MOST_POOLED = 0.1  # of the listeners; beyond it, a column of numbers is cut into ranges
_RANGES = 5


class SegmentRow(NamedTuple):
    metric: str
    k: int
    group: str
    value: float
    low: float | None
    high: float | None
    by: str
    segment: str
    listeners: int
    change: float | None
    change_low: float | None
    change_high: float | None
    weight: float  # with which segments pool: see `_weights`


@dataclass(frozen=True, eq=False)
class Breakdown:
    """Some dimensions, crossed. A cell is one of their combinations, numbered as by `np.ravel_multi_index`."""

    by: str
    segments: list[str]  # the last pools the small ones
    cells: np.ndarray  # those that are in a segment other than the last, rising
    segment_of_cell: np.ndarray  # for each of those
    pooled: int  # the listeners of the segments that were too small to stand alone
    overlapping: bool = False  # whether a listener can be in several

    @classmethod
    def of(cls, by: str, names: Sequence[Sequence[str]], cells: np.ndarray, listeners: np.ndarray) -> Breakdown:
        """From each dimension's names, and the rising cells that occur with their counts of listeners."""
        small = listeners < LEAST_IN_SEGMENT
        too_fine = listeners[small].sum() > _MOST_POOLED * listeners.sum() or (~small).sum() > MAX_SEGMENTS
        if len(names) == 1 and too_fine and (ranges := _ranges(names[0], cells, listeners)):
            named = np.array(ranges, object)
            sizes = pd.Series(listeners).groupby(named).transform("sum").to_numpy()
            order = dict.fromkeys(named[np.argsort(_numbers(names[0])[cells])])
            return cls._of_named(by, named, list(order), cells, listeners, sizes < LEAST_IN_SEGMENT)
        if (large := int((~small).sum())) > MAX_SEGMENTS:
            raise FairloopError(f"--by {by} gives {large:,} segments, past the limit of {MAX_SEGMENTS}. Merge some.")
        named = np.full(len(cells), OTHERS, object)
        places = zip(*np.unravel_index(cells[~small], [len(dimension) for dimension in names]), strict=True)
        named[~small] = [
            ", ".join(dimension[code] for dimension, code in zip(names, place, strict=True)) for place in places
        ]
        return cls._of_named(by, named, named[~small].tolist(), cells, listeners, small)

    @classmethod
    def _of_named(
        cls, by: str, named: np.ndarray, order: list[str], cells: np.ndarray, listeners: np.ndarray, small: np.ndarray
    ) -> Breakdown:
        """`named` is each cell's segment, and `order` has the segments as they are to be listed."""
        stands_alone = ~small & (named != OTHERS)
        sizes = pd.Series(listeners[stands_alone]).groupby(named[stands_alone]).sum()
        stays = publishable(np.append(sizes, listeners[~stands_alone].sum()), overlapping=False)[:-1]
        stands_alone &= np.isin(named, sizes.index[stays])
        numbers = {
            name: number
            for number, name in enumerate(dict.fromkeys(filter(set(named[stands_alone]).__contains__, order)))
        }
        segments = np.array([numbers[name] for name in named[stands_alone]], np.int32)
        return cls(by, [*numbers, OTHERS], cells[stands_alone], segments, int(listeners[small].sum()))

    def segments_of(self, cells: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.cells, cells)
        is_known = np.append(self.cells, -1)[places] == cells
        return np.where(is_known, np.append(self.segment_of_cell, 0)[places], len(self.segments) - 1).astype(np.int32)

    def rows(self, sums: Sums, shown: int, compared: bool, sample: LabelSample | None) -> Iterator[SegmentRow]:
        if not (len(self.cells) and (measures := [measure for measure in sums if measure != ENTRIES])):
            return
        moments = Moments(np.stack([sums[measure].T for measure in measures], axis=1))  # by measure and segment
        values, halves = moments.of_values(slice(2)).estimate()
        changes, spreads = moments.estimate(difference) if compared else np.full((2, *values.shape), np.nan)
        for number, (metric, group) in enumerate(measures):
            (sizes, of_none), value, half = moments.counted[:, number].astype(int), values[number], halves[number]
            kept = np.flatnonzero(publishable(sizes, self.overlapping)).tolist()
            change = np.where(publishable(of_none, self.overlapping), changes[number], np.nan)
            bounds = METRICS[metric].bounds if metric in METRICS else (0, 1)
            ends = np.clip([value, value - half, value + half], *bounds)
            columns = np.vstack([ends, change, change - spreads[number], change + spreads[number]]).T[kept].tolist()
            for place, figures, weight in zip(kept, columns, _weights(moments.totals[1, number, kept]), strict=True):
                centre, low, high, moved, least, most = map(finite, figures)
                if centre is not None:
                    about = self.by, self.segments[place], int(sizes[place])
                    yield SegmentRow(metric, shown, group, centre, low, high, *about, moved, least, most, weight)
            if sample and metric == "exposure" and group in LEADS:
                question = Question.of(sample, sample.groups.labelled_groups()[group])
                asked = {place: question.estimate(csr_matrix(sums[ENTRIES][place]).toarray()[0]) for place in kept}
                estimates = {place: estimate for place, estimate in asked.items() if estimate}
                weights = _weights(np.array([estimate.denominator for estimate in estimates.values()]))
                for (place, estimate), weight in zip(estimates.items(), weights, strict=True):
                    about = self.by, self.segments[place], int(sizes[place])
                    ranged = estimate.value, *estimate.over_listeners(half[place])
                    yield SegmentRow("exposure_estimate", shown, group, *ranged, *about, None, None, None, weight)


def _weights(denominators: np.ndarray) -> list[float]:
    """Each segment's part of them all, to two digits. More would tell of a listener whom only one metric counts."""
    return [float(f"{part:.2g}") for part in denominators / (denominators.sum() or 1)]


def _numbers(names: Sequence[str]) -> np.ndarray:
    return pd.to_numeric(pd.Series(names), errors="coerce").to_numpy(float)


def _ranges(names: Sequence[str], cells: np.ndarray, listeners: np.ndarray) -> list[str] | None:
    """For a column of many numbers, such as ages: each cell's range, of about as many listeners as any other."""
    values = _numbers(names)[cells]
    known = np.flatnonzero(np.isfinite(values))
    count = min(_RANGES, listeners[known].sum() // (2 * LEAST_IN_SEGMENT))
    if len(known) <= 2 * _RANGES or count < 2 or len(known) < sum(names[cell] != UNKNOWN for cell in cells):
        return None
    known = known[np.argsort(values[known])]
    before = np.cumsum(listeners[known]) - listeners[known]
    parts = before * count // listeners[known].sum()
    ranges = [UNKNOWN] * len(cells)
    for part in np.unique(parts):
        in_range = known[parts == part]
        name = " to ".join(dict.fromkeys(names[cells[end]] for end in in_range[[0, -1]]))
        for place in in_range:
            ranges[place] = name
    return ranges


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Which of some segments each of some listeners is in."""

    segments: np.ndarray
    count: int

    @cached_property
    def _order(self) -> np.ndarray | slice:
        return (
            slice(None) if (self.segments[1:] >= self.segments[:-1]).all() else np.argsort(self.segments, kind="stable")
        )

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.segments[self._order], np.arange(self.count + 1, dtype=self.segments.dtype))

    def sums(self, ours: Mapping[str, Kept], none: Mapping[str, Kept], entries: csr_matrix | None) -> Sums:
        """The values and the entries are those listeners'."""
        after, before = fractions(ours), fractions(none)
        sums = {
            key: Moments.by_segment(
                [part[self._order] for part in (*pair, *before.get(key, pair))], self._starts
            ).sums.T
            for key, pair in after.items()
            if key.metric in SEGMENTED
        }
        return sums if entries is None else sums | {ENTRIES: added_up(entries, self.segments, self.count)}

    def pooled(self, sums: Sums) -> Sums:
        """Where the members are finer segments with these sums. One matrix pools them all, as making it is dear."""
        pooling = added_up(identity(len(self.segments), format="csr"), self.segments, self.count)
        return {key: pooling @ of_members for key, of_members in sums.items()}
