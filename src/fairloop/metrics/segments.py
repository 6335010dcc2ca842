"""Metrics by segment, with each one's change against `none`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL
from fairloop.core.label_sample import LabelSample, added_up
from fairloop.core.limits import LEAST_IN_SEGMENT, MAX_SEGMENTS
from fairloop.data.dimensions import OTHERS
from fairloop.goals.estimate import Question
from fairloop.metrics.changes import finite, pair_sums, paired_moments
from fairloop.metrics.definitions import METRICS
from fairloop.metrics.sums import LEADS, SEGMENTED
from fairloop.metrics.tally import Kept, Measure, fractions
from fairloop.moments import difference

Sums = dict[Measure, np.ndarray]  # a row for each segment, as `pair_sums` gives it
ENTRIES = Measure("entries", ALL)  # among those, the sparse exposure of segments by the entries of a label sample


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


@dataclass(frozen=True, eq=False)
class Breakdown:
    """Some dimensions, crossed. A cell is one of their combinations, numbered as by `np.ravel_multi_index`."""

    by: str
    segments: list[str]  # the last pools the small ones
    cells: np.ndarray  # those that are segments of their own, rising

    @classmethod
    def of(cls, by: str, names: Sequence[Sequence[str]], cells: np.ndarray, listeners: np.ndarray) -> "Breakdown":
        """From each dimension's names, and the rising cells that occur with their counts of listeners."""
        large = cells[listeners >= LEAST_IN_SEGMENT]
        if len(large) > MAX_SEGMENTS:
            raise FairloopError(
                f"--by {by} gives {len(large):,} segments, past the limit of {MAX_SEGMENTS}. Merge some."
            )
        places = zip(*np.unravel_index(large, [len(some) for some in names]), strict=True)
        segments = [", ".join(some[code] for some, code in zip(names, place, strict=True)) for place in places]
        own = np.array([name != OTHERS for name in segments], bool)
        return cls(by, [*(name for name in segments if name != OTHERS), OTHERS], large[own])

    def segments_of(self, cells: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.cells, cells)
        return np.where(np.append(self.cells, -1)[places] == cells, places, len(self.cells)).astype(np.int32)

    def rows(self, sums: Sums, shown: int, compared: bool, sample: LabelSample | None) -> Iterator[SegmentRow]:
        sizes = sums[Measure("changed", ALL)][:, -1].astype(int)
        kept = np.flatnonzero(sizes >= LEAST_IN_SEGMENT) if len(self.cells) else ()
        for metric, group in (measure for measure in sums if measure != ENTRIES):
            moments = paired_moments(sums[Measure(metric, group)])
            value, half = moments.of_values(slice(2)).estimate()
            change, spread = moments.estimate(difference) if compared else np.full((2, len(value)), np.nan)
            ends = np.clip([value, value - half, value + half], *METRICS[metric].bounds)
            for place in (place for place in kept if np.isfinite(value[place])):
                low, high, *against = map(
                    finite, (*ends[1:, place], *(change[place] + spread[place] * np.array([0, -1, 1])))
                )
                about = self.by, self.segments[place], int(sizes[place])
                yield SegmentRow(metric, shown, group, float(ends[0, place]) + 0.0, low, high, *about, *against)
            if sample and metric == "exposure" and group in LEADS:
                question = Question.of(sample, sample.groups.labelled_groups()[group])
                for place in kept:
                    if found := question.estimate(csr_matrix(sums[ENTRIES][place]).toarray()[0]):
                        about = self.by, self.segments[place], int(sizes[place])
                        figures = found.value, *found.over_listeners(half[place])
                        yield SegmentRow("exposure_estimate", shown, group, *figures, *about, None, None, None)


def segment_sums(
    own: Mapping[str, Kept], none: Mapping[str, Kept], segments: np.ndarray, count: int, entries: csr_matrix | None
) -> Sums:
    """`segments` has one for each of the listeners that the values and the entries are of."""
    after, before = fractions(own), fractions(none)
    sums = {
        key: pair_sums(pair, before.get(key, pair), segments, count)
        for key, pair in after.items()
        if key.metric in SEGMENTED
    }
    return sums if entries is None else sums | {ENTRIES: added_up(entries, segments, count)}
