"""Adding up blocks of lists, and reading metrics off the sums."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import rank_weights
from fairloop.core.dataset import Catalogue, KnowsItems
from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.moments import Moments
from fairloop.core.own_code import own_code
from fairloop.metrics import kernels
from fairloop.metrics.definitions import METRICS, OVER_ITEMS, Metric, Values
from fairloop.metrics.sums import Gauge, ListenerSums, ListSums

_PLACES = 100  # whose groups are counted for the report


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


Fractions = dict[Measure, np.ndarray]  # a top and a bottom, by listeners


@dataclass(frozen=True, eq=False)
class ShownLists(KnowsItems):
    """A block's lists, as a user's own metric or choice model is given them: a row for each list."""

    users: list[str]
    rows: np.ndarray  # the listeners' row numbers
    items: np.ndarray  # row numbers in the catalogue; negative where a place has no item
    scores: np.ndarray  # the recommender's, or else rank weights
    catalogue: Catalogue
    history: csr_matrix | None = None
    held_out: csr_matrix | None = None
    heard: csr_matrix | None = None  # the simulated listens so far
    popularity: np.ndarray | None = None
    round: int = 0

    @classmethod
    def of(cls, listeners: ListenerSums, order: np.ndarray) -> "ShownLists":
        """`order` gives each place's candidate."""
        block, gauge = listeners.block, listeners.gauge
        scores = rank_weights(block.items.shape[1])[None] if block.scores is None else block.scores
        return cls(
            users=block.user_ids(),
            rows=block.index.listeners,
            items=np.take_along_axis(block.items, order, 1),
            scores=np.take_along_axis(scores, order, 1),
            catalogue=gauge.catalogue,
            history=block.history,
            held_out=listeners.remaining,
            heard=block.heard,
            popularity=gauge.popularity,
            round=gauge.round,
        )

    @property
    def promoted(self) -> np.ndarray:
        return (self.items >= 0) & self.groups.item_promoted[self.items]


@dataclass(frozen=True, eq=False)
class Measured:
    """One block at one stage."""

    moments: dict[str, Moments]
    items: np.ndarray
    paired: Fractions  # for comparing strategies listener by listener
    exported: dict[Measure, np.ndarray]  # each listener's value


def _own_metric(name: str, gauge: Gauge) -> Metric:
    def values(lists: ListSums) -> Values:
        with own_code(name):
            results = [
                np.asarray(gauge.own[name](ShownLists.of(lists.listeners, lists.order[:, :k])), float)
                for k in gauge.cutoffs
            ]
        if any(result.shape != (len(lists.items),) for result in results):
            raise FairloopError(f"The metric {name} must return one number for each row of lists.items.")
        stacked = np.array(results)[:, None]
        defined = np.isfinite(stacked) * lists.listeners.listed
        return np.where(defined, stacked, 0), defined

    return Metric(values, "", bounds=(-np.inf, np.inf))


def _metrics(gauge: Gauge) -> dict[str, Metric]:
    if gauge.only:
        return {name: METRICS[name] for name in gauge.only if name in METRICS}
    return METRICS | {name: _own_metric(name, gauge) for name in gauge.own}


def _columns(metric: Metric, gauge: Gauge) -> list[tuple[int, str]]:
    columns = list(enumerate(gauge.names))
    return {"all": [(0, ALL)], "each": columns[:-1], "both": columns}[metric.groups]


def measure(listeners: ListenerSums, order: np.ndarray) -> Measured:
    gauge, sums = listeners.gauge, ListSums(listeners, order)
    measured, block = Measured({}, sums.items, {}, {}), listeners.block
    played = {"history": block.history, "held_out": block.held_out, "heard": block.heard}
    known = {name for name, matrix in played.items() if matrix is not None}
    for name, metric in _metrics(gauge).items():
        if not known.issuperset(metric.needs):
            continue
        values = tuple(map(listeners.block.index.by_listener, metric.values(sums)))
        measured.moments[name] = Moments.of(values)
        cut = gauge.cutoffs.index(gauge.shown) if metric.has_k else 0
        for column, group in _columns(metric, gauge):
            paired = name in gauge.paired and group in (("female", PROMOTED) if name == "exposure" else (ALL,))
            if paired or (gauge.keep_listeners and len(values) == 2):
                top, bottom = (value[min(cut, len(value) - 1), min(column, value.shape[1] - 1)] for value in values)
                if paired:
                    measured.paired[Measure(name, group)] = np.array([top, bottom], np.float32)
                if gauge.keep_listeners:
                    measured.exported[Measure(name, group)] = top / np.where(bottom, bottom, np.nan)
    return measured


class Tally:
    """The sums of one stage. Blocks are added in their order, so the result is the same to the bit."""

    def __init__(self, gauge: Gauge) -> None:
        self.gauge = gauge
        self.moments: dict[str, Moments] = {}
        self._paired: dict[Measure, list[np.ndarray]] = {}
        self._over_items = [name for name in OVER_ITEMS if name in (gauge.only or OVER_ITEMS)]
        items = len(gauge.groups.codes) if self._over_items else 0
        self._counts = np.zeros((len(gauge.cutoffs), items), np.int32)
        self._bands = np.searchsorted(gauge.cutoffs, np.arange(gauge.cutoffs[-1]), "right")
        self._exposure = np.zeros(self._counts.shape)
        self.places = np.zeros((min(_PLACES, gauge.cutoffs[-1]), len(gauge.groups.names)), np.int64)

    def add(self, block: Measured) -> None:
        gauge = self.gauge
        for name, moments in block.moments.items():
            self.moments[name] = self.moments[name] + moments if name in self.moments else moments
        for key, values in block.paired.items():
            self._paired.setdefault(key, []).append(values)
        if self._over_items:
            sums = self._counts, self._exposure, self.places
            kernels.count_items(block.items, self._bands, gauge.weights, gauge.groups.codes, *sums)

    def paired(self) -> Fractions:
        for parts in self._paired.values():
            parts[:] = [np.concatenate(parts, axis=1)] if len(parts) > 1 else parts
        return {name: parts[0] for name, parts in self._paired.items()}

    def counts(self, k: int) -> np.ndarray:
        """How often each item is in a top k."""
        return self._counts[: self.gauge.cutoffs.index(k) + 1].sum(axis=0)

    def exposure(self, k: int | None = None) -> np.ndarray:
        """Each item's summed w in a top k; by default in the shown places."""
        return self._exposure[: self.gauge.cutoffs.index(k or self.gauge.shown) + 1].sum(axis=0)

    def _cells(self) -> Iterator[tuple[str, Metric, list[tuple[int, int | None, int, str]]]]:
        for name, metric in _metrics(self.gauge).items():
            if name in self.moments:
                cuts = enumerate(self.gauge.cutoffs if metric.has_k else [None])
                yield (name, metric, [(cut, k, *column) for cut, k in cuts for column in _columns(metric, self.gauge)])

    def rows(self) -> list[Row]:
        """Every metric that is defined for somebody."""
        rows = []
        for name, metric, cells in self._cells():
            value, half = self.moments[name].estimate(metric.estimator)
            bounded = [np.clip(part, *metric.bounds).tolist() for part in (value, value - half, value + half)]
            for cut, k, column, group in cells:
                centre, low, high = (part[cut][column] + 0.0 for part in bounded)
                if centre == centre:
                    rows.append(Row(name, k, group, centre, *((low, high) if low == low else ())))
        return [*rows, *self._item_rows()] if self._over_items else rows

    def left_out(self, listeners: int) -> dict[str, int]:
        """For each mean, as "metric@k/group", the listeners for whom it is undefined."""
        counts = {}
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
            artists = catalogue.credits.T @ counts if catalogue.mapped and not gauge.only else None
            for group, wanted, items in zip(gauge.names, gauge.columns, gauge.items_of_columns, strict=False):
                own = counts[items]
                if own.any():
                    yield Row("effective_artists", k, group, effective(exposure[items], catalogue.first_artists[items]))
                if gauge.only:
                    continue
                yield Row("coverage", k, group, int(np.count_nonzero(own)))
                if artists is not None:
                    yield Row(
                        "artist_coverage", k, group, int(np.count_nonzero(artists[wanted[catalogue.artists.codes]]))
                    )
                if own.any():
                    yield Row("gini", k, group, gini(own))


def effective(exposure: np.ndarray, artists: np.ndarray) -> float:
    """exp of the entropy of some items' exposure over their artists. An item without one, -1, is its own."""
    known = artists >= 0
    shares = np.append(np.bincount(artists[known], exposure[known]), exposure[~known])
    shares = shares[shares > 0] / shares.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


def gini(counts: np.ndarray) -> float:
    """The mean absolute difference between two items' counts, over twice their mean."""
    ranks = 2 * np.arange(1, len(counts) + 1) - len(counts) - 1
    return float((ranks * np.sort(counts).astype(float)).sum() / (len(counts) * float(counts.sum())))
