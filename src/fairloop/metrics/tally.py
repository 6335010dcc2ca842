"""Adding up blocks of lists, and reading metrics off the sums."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, vstack

from fairloop.clicks.forecast import model_noise
from fairloop.clicks.model import FOLDS
from fairloop.core.groups import ALL
from fairloop.core.label_sample import added_up
from fairloop.core.privacy import least_listeners
from fairloop.exposure import exposure_by_row
from fairloop.goals.estimate import Question
from fairloop.lookup import looked_up
from fairloop.metrics import kernels
from fairloop.metrics.breadth import ItemCounts, effective, gini
from fairloop.metrics.definitions import METRICS, Metric, Values
from fairloop.metrics.own import own_metric
from fairloop.metrics.sums import LEADS, SEGMENTED, Gauge, ListenerSums, ListSums, by_listener
from fairloop.moments import Moments


class Row(NamedTuple):
    metric: str
    k: int | None
    group: str
    value: float
    low: float | None = None
    high: float | None = None


class Measure(NamedTuple):
    metric: str
    group: str


Fractions = dict[Measure, tuple[np.ndarray, np.ndarray]]  # a numerator and a denominator for each listener


class Kept(NamedTuple):
    """One metric at the shown cut-off, for comparing loops listener by listener."""

    groups: list[str]
    numerators: np.ndarray  # groups by listeners, or by lists
    denominators: np.ndarray  # likewise, or one row for all groups

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Kept:
        return Kept(self.groups, function(self.numerators), function(self.denominators))


def fractions(kept: Mapping[str, Kept]) -> Fractions:
    return {
        Measure(metric, group): (values.numerators[row], values.denominators[min(row, len(values.denominators) - 1)])
        for metric, values in kept.items()
        for row, group in enumerate(values.groups)
    }


@dataclass(frozen=True, eq=False)
class Measured:
    """One block at one stage."""

    moments: dict[str, Moments]
    items: np.ndarray
    weights: np.ndarray  # of their places
    listeners: np.ndarray
    paired: dict[str, Kept]  # by listener
    exported: dict[Measure, np.ndarray]  # each listener's value
    entries: csr_matrix | None  # the exposure of lists by the entries of a label sample, where segments need it
    listener_of_list: np.ndarray
    places: np.ndarray  # the first places by labels: how often each holds each
    reaching: np.ndarray  # for each of those places, how many listeners have a list that reaches it
    expected: np.ndarray | None = None  # the clicks of lists by shown places by a click model's fits


def _metrics(gauge: Gauge) -> dict[str, Metric]:
    if gauge.only:
        return {name: METRICS[name] for name in gauge.only}
    return METRICS | {name: own_metric(name, gauge) for name in gauge.own}


def _columns(metric: Metric, gauge: Gauge) -> list[tuple[int, str]]:
    columns = list(enumerate(gauge.names))
    return {"all": [(0, ALL)], "each": columns[:-1], "both": columns}[metric.groups]


def measure(listeners: ListenerSums, order: np.ndarray, as_given: bool = False) -> tuple[Measured, dict[str, Kept]]:
    """Also gives what it kept, by list. Clicks are known only for the lists `as_given`."""
    gauge, block, sums = listeners.gauge, listeners.block, ListSums(listeners, order)
    sample, distinct = gauge.catalogue.sample if gauge.segmented else None, block.index.distinct
    entries = sample.of_lists(sums.items[:, : gauge.shown], listeners.weights) if sample else None
    measured = Measured(
        {},
        sums.items,
        listeners.weights,
        distinct,
        {},
        {},
        entries,
        block.index.listener_of_list,
        sums.places,
        listeners.reaching,
    )
    by_list = {}
    inputs = {"history": block.played, "held_out": block.held_out, "heard": block.heard}
    known = {
        name for name, given in (inputs | {"clicks": block.clicks if as_given else None}).items() if given is not None
    }
    known |= {"forecast"} if gauge.forecaster and block.scores is not None else set()
    known |= {"newcomers"} if gauge.newcomers is not None else set()
    for name, metric in _metrics(gauge).items():
        if not known.issuperset(metric.needs):
            continue
        of_lists = metric.values(sums)
        values = tuple(gauge.for_each_column(sums.by_listener(part)) for part in of_lists)
        measured.moments[name] = Moments.of(values)
        if name in gauge.paired or (gauge.segmented and name in SEGMENTED):
            wanted = gauge.paired_groups if metric.groups == "each" or metric.own_denominators else (ALL,)
            wanted = (*gauge.paired_groups, ALL) if name == "expected_clicks" else wanted
            measured.paired[name] = kept = _kept(metric, values, gauge, wanted)
            by_list[name] = kept if values[0] is of_lists[0] else _kept(metric, of_lists, gauge, wanted)
        if gauge.keep_listeners and len(values) == 2:
            every = fractions({name: _kept(replace(metric, own_denominators=True), values, gauge, gauge.names)})
            measured.exported.update(
                {
                    key: numerator / np.where(denominator, denominator, np.nan)
                    for key, (numerator, denominator) in every.items()
                }
            )
    if "expected_clicks" in measured.moments:
        measured = replace(measured, expected=sums.expected.clicks)
    if gauge.segmented:
        by_list["missing"] = missing = _missing_by_list(sums.items[:, : gauge.shown], listeners)
        measured.paired["missing"] = missing.mapped(partial(by_listener, block.index))
    return measured, by_list


def _missing_by_list(items: np.ndarray, listeners: ListenerSums) -> Kept:
    """For segments. For all lists together, `missing` is read off the items' exposure."""
    states, lists = looked_up(listeners.gauge.missing_states, items), np.arange(len(items), dtype=np.int32)
    known, missing = exposure_by_row(states, listeners.weights, 2, lists, len(lists)).T
    return Kept([ALL], missing[None], (known + missing)[None])


def _kept(metric: Metric, values: Values, gauge: Gauge, wanted: tuple[str, ...]) -> Kept:
    cut = gauge.cutoffs.index(gauge.shown) if metric.has_k else 0
    columns = {group: column for column, group in _columns(metric, gauge) if group in wanted}
    if not metric.own_denominators and metric.groups == "each":  # only the labelled share a denominator
        columns = {group: column for group, column in columns.items() if gauge.bases[column] == gauge.bases[-1]}
    rows = list(columns.values())
    numerators, denominators = (gauge.for_each_column(value[min(cut, len(value) - 1)]) for value in values)
    return Kept(
        list(columns),
        numerators.take(rows, 0, mode="clip"),
        denominators.take(rows if metric.own_denominators else rows[:1], 0, mode="clip"),
    )


class Tally:
    """The sums of one stage. Blocks are added in their order, so the result is the same to the bit."""

    def __init__(self, gauge: Gauge, listeners: int) -> None:
        self.gauge, self._listeners = gauge, listeners
        self.moments: dict[str, Moments] = {}
        self.paired: dict[str, Kept] = {}
        self._entries: list[tuple[np.ndarray, csr_matrix]] = []  # of each block, with its listeners
        self._items = ItemCounts(gauge.catalogue, gauge.cutoffs, gauge.shown, gauge.folded)
        self.places = np.zeros((gauge.counted_places, len(gauge.groups.labels)), np.int64)
        self.expected: np.ndarray | None = None  # the clicks of items by a click model's fits
        self.reaching = np.zeros(len(self.places), np.int64)  # for each of those, the listeners whose lists reach it

    def add(self, block: Measured) -> None:
        gauge, (first, last) = self.gauge, block.listeners[[0, -1]]
        rows = slice(first, last + 1) if last - first + 1 == len(block.listeners) else block.listeners
        for name, moments in block.moments.items():
            self.moments[name] = self.moments[name] + moments if name in self.moments else moments
        for name, kept in block.paired.items():
            if name not in self.paired:
                self.paired[name] = kept.mapped(lambda values: np.zeros((len(values), self._listeners), np.float32))
            self.paired[name].numerators[:, rows], self.paired[name].denominators[:, rows] = (
                kept.numerators,
                kept.denominators,
            )
        self._items.add(block.items, block.weights, block.listeners[block.listener_of_list])
        self.places += block.places
        if block.expected is not None:
            self.expected = np.zeros((len(gauge.groups.codes), 1 + FOLDS)) if self.expected is None else self.expected
            kernels.add_to_items(block.items, block.expected, self.expected)
        self.reaching += block.reaching
        if block.entries is not None:
            self._entries.append(
                (block.listeners, added_up(block.entries, block.listener_of_list, len(block.listeners)))
            )

    @cached_property
    def breadth(self) -> dict[Measure, np.ndarray]:
        """As `ItemCounts.estimates`, for all items and those of the lead groups."""
        columns = zip(self.gauge.names, self.gauge.items_of_columns, strict=True)
        return {
            Measure(metric, group): estimates
            for group, items in columns
            if self.gauge.folded and group in (ALL, *LEADS)
            for metric, estimates in self._items.estimates(items)
        }

    def entries_by_listener(self) -> csr_matrix | None:
        """The exposure of listeners by the entries of a label sample, where segments need it."""
        if not self._entries:
            return None
        listeners, rows = zip(*self._entries, strict=True)
        return added_up(vstack(rows, "csr"), np.concatenate(listeners), self._listeners)

    def expected_of_items(self) -> np.ndarray:
        """Items by a click model's fits: the clicks that each would get in a list, on average."""
        assert self.expected is not None
        return self.expected / max(1, self.moments["expected_clicks"].totals[1].max())

    def expected_by_fit(self) -> np.ndarray:
        """The same for the columns."""
        labels = self.gauge.groups.label_codes
        by_label = added_up(csr_matrix(self.expected_of_items()), labels, len(self.gauge.groups.labels))
        return self.gauge.shares_of_labels @ by_label.toarray()

    def counts(self, k: int) -> np.ndarray:
        """How often each item is in a top k."""
        return self._items.in_top(k)[:, 0].copy()

    def exposure(self, k: int | None = None) -> np.ndarray:
        """Each item's summed w in a top k; by default in the shown places."""
        return self._items.in_top(k or self.gauge.shown)[:, 1].copy()

    def _cells(self) -> Iterator[tuple[str, Metric, list[tuple[int, int | None, int, str]]]]:
        for name, metric in _metrics(self.gauge).items():
            if name in self.moments:
                cuts = enumerate(self.gauge.cutoffs if metric.has_k else [None])
                yield (name, metric, [(cut, k, *column) for cut, k in cuts for column in _columns(metric, self.gauge)])

    @property
    def least_listeners(self) -> int:
        """Behind any figure that is published."""
        return least_listeners(self.reaching[0])

    def rows(self) -> list[Row]:
        """Every metric that is defined for enough listeners."""
        rows, least = [], self.least_listeners
        for name, metric, cells in self._cells():
            if name == "bias_disparity" and self.moments["history_share"].listeners.max() < least:
                continue  # with `share`, it would tell that
            value, half = self.moments[name].estimate(metric.estimator)
            if name == "expected_clicks":
                half = np.hypot(half, model_noise(self.expected_by_fit()))
            bounded = (np.clip(np.stack([value, value - half, value + half], -1), *metric.bounds) + 0.0).tolist()
            enough = (self.moments[name].listeners >= least).tolist()
            for cut, k, column, group in cells:
                centre, low, high = bounded[cut][column]
                if enough[cut][column] and not math.isnan(centre):
                    rows.append(Row(name, k, group, centre, *(() if math.isnan(low) else (low, high))))
        return [*rows, *self._missing(), *(() if self.gauge.only else self._item_rows()), *self._estimates(rows)]

    def left_out(self) -> dict[str, int]:
        """For each mean, as "metric@k/group", the listeners for whom it is undefined."""
        counts, listeners = {}, self._listeners
        for name, _, cells in self._cells():
            counted = self.moments[name].listeners
            for cut, k, column, group in cells:
                if k in (None, self.gauge.shown) and counted[cut, column] < listeners:
                    counts[f"{name}{f'@{k}' if k else ''}/{group}"] = listeners - int(counted[cut, column])
        return counts

    def _item_rows(self) -> Iterator[Row]:
        gauge, catalogue = self.gauge, self.gauge.catalogue
        for k in gauge.cutoffs:
            counts, exposure = self.counts(k), self.exposure(k)
            artists = catalogue.credits.T @ counts if catalogue.mapped else None
            for group, wanted, items in zip(gauge.names, gauge.columns, gauge.items_of_columns, strict=False):
                group_counts = counts[items]
                if group_counts.any():
                    yield Row("effective_artists", k, group, effective(exposure[items], catalogue.first_artists[items]))
                yield Row("coverage", k, group, int(np.count_nonzero(group_counts)))
                if artists is not None:
                    yield Row(
                        "artist_coverage", k, group, int(np.count_nonzero(artists[wanted[catalogue.artists.codes]]))
                    )
                if group_counts.any():
                    yield Row("gini", k, group, gini(group_counts))

    def _missing(self) -> Iterator[Row]:
        for k in self.gauge.cutoffs:
            if (exposure := self.exposure(k)).any():
                yield Row("missing", k, ALL, float(exposure[self.gauge.catalogue.missing].sum() / exposure.sum()))

    def _estimates(self, rows: list[Row]) -> Iterator[Row]:
        shown, sample = self.gauge.shown, self.gauge.catalogue.sample
        if sample is None:
            return
        among_labelled = {row.group: row for row in rows if (row.metric, row.k) == ("exposure", shown)}
        exposure = sample.of_items(self.exposure())
        for group, wanted in sample.groups.labelled_groups().items():
            of_labelled = among_labelled.get(group)
            half = (
                max(of_labelled.high - of_labelled.value, of_labelled.value - of_labelled.low)
                if of_labelled and of_labelled.high and of_labelled.low is not None
                else 0
            )
            for metric, of_all in ("exposure_estimate", False), ("exposure_of_all_estimate", True):
                if estimate := Question.of(sample, wanted, of_all).estimate(exposure):
                    yield Row(metric, shown, group, estimate.value, *estimate.over_listeners(half))
