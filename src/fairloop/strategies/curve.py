"""Everybody's best candidates, kept so that any offsets can be tried without reading the lists again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairloop.core.block import rank_weights
from fairloop.core.threads import workers
from fairloop.strategies import kernels
from fairloop.strategies.labelled import Context, Labelled, listener_hashes

_CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Contenders:
    """Of some listeners, the candidates that an offset could bring into the shown places."""

    codes: np.ndarray
    scores: np.ndarray
    counts: np.ndarray
    columns: np.ndarray  # of the labelled shown places
    places: np.ndarray
    listeners: np.ndarray

    @classmethod
    def of(cls, labelled: Labelled, names: tuple[str, ...], shown: int, widest: int, by_score: bool) -> "Contenders":
        """No list has more than `widest` candidates."""
        lists = len(labelled.counts)
        shape = lists, min(widest, (len(names) + 1) * shown)
        kept = np.zeros(shape, np.int16), np.zeros(shape), np.zeros(lists, np.int32)
        places, classes = labelled.places(shown), labelled.context.classes(names)
        scores = labelled.scores(by_score)
        kernels.keep_contenders(labelled.codes, scores, labelled.columns, labelled.counts, places, classes, *kept)
        columns = np.zeros((lists, shown), np.int16)
        columns[:, : labelled.slots.shape[1]] = labelled.slots[:, :shown]
        return cls(*kept, columns, places, labelled.block.index.listeners.astype(np.int32))


class ExposureCurve:
    """Everybody's contenders: all that is needed to know the exposure under any offsets."""

    def __init__(
        self,
        names: tuple[str, ...],
        parts: Iterable[Contenders],
        lists: int,
        users: pa.Array,
        context: Context,
        by_score: bool,
        threads: int | None,
    ) -> None:
        self.names, self._users, self.seed = names, users, context.seed
        self.by_score, self._threads = by_score, threads
        self._classes = context.classes(names)
        whole: dict[str, np.ndarray] = {}
        start = 0
        for part in parts:
            for name, values in vars(part).items():
                if not start:
                    whole[name] = np.empty((lists, *values.shape[1:]), values.dtype)
                whole[name][start : start + len(values)] = values
            start += len(part.counts)
        self._all = Contenders(**whole)
        best = self._all.scores[:, 0]
        ranges = best - self._all.scores[np.arange(lists), np.maximum(self._all.counts - 1, 0)]
        # `span` outweighs every difference within a list. `scale` is a usual one, which no outlier moves.
        self.span = float((ranges + 1e-9 * abs(best)).max()) if ranges.any() else max(1.0, float(abs(best).max()))
        self.scale = float(np.median(ranges[ranges > 0])) if ranges.any() else self.span
        self._weights = rank_weights(self._all.columns.shape[1])
        self.everybody = np.arange(lists)
        self._none = np.zeros((1, len(names) + 1))
        self._ends: dict[tuple[int, float], np.ndarray] = {}
        self._hashed: dict[str, np.ndarray] = {}
        self.totals = self._sum(self._none, self.everybody, np.ones(len(self._classes)), self._weights)  # of each list
        self.total, self.listeners = float(self.totals.sum()), self._all.listeners

    def _sum(self, offsets: np.ndarray, rows: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
        data, sums = self._all, np.empty(len(rows))
        in_turn = np.arange(data.codes.shape[1], dtype=np.int32)[None]

        def add_up(start: int) -> None:
            some = rows[start : start + _CHUNK]
            chosen = np.empty((len(some), data.columns.shape[1]), np.int32)
            kernels.merge(
                some, data.codes, data.scores, in_turn, data.counts, data.places, self._classes, offsets, chosen
            )
            kernels.weigh(some, data.codes, data.columns, data.places, chosen, wanted, weights, sums[start:])

        if len(rows) <= _CHUNK or self._threads == 1:
            for start in range(0, len(rows), _CHUNK):
                add_up(start)
        else:
            with workers(self._threads) as pool:
                pool.run(add_up, range(0, len(rows), _CHUNK))
        return sums

    def gain(self, kinds: Sequence[int], offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The weight of some classes in each of these lists."""
        return self._sum(offsets, rows, np.isin(self._classes, kinds) * 1.0, self._weights)

    def at_end(self, kind: int, offset: float) -> np.ndarray:
        """With only this class lifted. The two ends serve every target, so they are kept."""
        if (kind, offset) not in self._ends:
            offsets = np.eye(len(self.names) + 1)[[kind]] * offset
            self._ends[kind, offset] = self.gain([kind], offsets, self.everybody)
        return self._ends[kind, offset]

    def exposure(self, kind: int) -> float:
        return float(self.at_end(kind, 0).sum() / (self.total or 1))

    def most(self, kind: int) -> float:
        """The exposure with all of a class's candidates first."""
        return float(self.at_end(kind, 2 * self.span).sum() / (self.total or 1))

    def share(self, kind: int) -> float:
        places, wanted = self._all.places, (self._classes == kind).astype(float)
        counts = self._sum(self._none, self.everybody, wanted, np.ones_like(self._weights))
        return float((counts[places > 0] / places[places > 0]).mean()) if places.any() else 0.0

    def hashes(self, group: str, rows: np.ndarray) -> np.ndarray:
        if group not in self._hashed:
            self._hashed[group] = np.full(len(self.everybody), np.nan)
        known = self._hashed[group]
        new = rows[np.isnan(known[rows])]
        known[new] = listener_hashes(self.seed, group, self._users.take(self._all.listeners[new]).to_pylist())
        return known[rows]
