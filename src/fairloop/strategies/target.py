"""Fitting `target`: the least offsets that lift groups to a chosen share of exposure.

Adding an offset to a group's scores maximises sum(w * score) + offset * exposure in every list, so no
lists with as much exposure have a higher weighted score.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairloop.core.block import rank_weights
from fairloop.core.threads import workers
from fairloop.strategies import kernels
from fairloop.strategies.labelled import Context, Labelled
from fairloop.strategies.rules import Offset, Offsets, listener_hashes

_PRECISION = 2.0**-40  # of an offset, against the range of the scores
_SWEEPS = 60
_MARGIN = 0.0005  # groups that compete for places aim this much higher, so that each turn makes headway
_CHUNK = 16_384


@dataclass(frozen=True, eq=False)
class Contenders:
    """Of some listeners, the candidates that an offset could bring into the shown places."""

    codes: np.ndarray
    scores: np.ndarray
    counts: np.ndarray
    columns: np.ndarray  # of the labelled shown places
    places: np.ndarray

    @classmethod
    def of(cls, view: Labelled, names: tuple[str, ...], longest: int) -> "Contenders":
        shown, listeners = min(view.context.shown, longest), len(view.counts)
        shape = listeners, (len(names) + 1) * shown
        kept = np.zeros(shape, np.int16), np.zeros(shape), np.zeros(listeners, np.int32)
        places, classes = view.places(shown), view.context.classes(names)
        kernels.keep_contenders(view.codes, view.scores(), view.columns, view.counts, places, classes, *kept)
        columns = np.zeros((listeners, shown), np.int32)
        columns[:, : view.columns.shape[1]] = view.columns[:, :shown]
        return cls(*kept, columns, places)


class Survey:
    """Everybody's contenders: all that is needed to know the exposure under any offsets."""

    def __init__(
        self,
        names: tuple[str, ...],
        parts: Iterable[Contenders],
        users: pa.Array,
        context: Context,
        by_score: bool,
        threads: int | None,
    ) -> None:
        self.names, self._users, self._seed, self._by_score, self._threads = (
            names,
            users,
            context.seed,
            by_score,
            threads,
        )
        self._classes = context.classes(names)
        whole: dict[str, np.ndarray] = {}
        start, low, high = 0, np.inf, -np.inf
        for part in parts:
            for name, values in vars(part).items():
                if not start:
                    whole[name] = np.empty((len(users), *values.shape[1:]), values.dtype)
                whole[name][start : start + len(values)] = values
            start += len(part.counts)
            real = np.arange(part.scores.shape[1]) < part.counts[:, None]
            low, high = part.scores.min(initial=low, where=real), part.scores.max(initial=high, where=real)
        self._all = Contenders(**whole)
        self._spread = (
            float(high - low + 1e-9 * abs(high)) if high > low else max(1.0, abs(high) if high == low else 0)
        )
        self._weights = rank_weights(self._all.columns.shape[1])
        self._everybody = np.arange(len(users))
        self._none = np.zeros((1, len(names) + 1))
        self._known: dict[tuple[int, bytes], np.ndarray] = {}
        self.total = float(
            self._sum(self._none, self._everybody, np.ones(len(self._classes)), self._weights).sum()
        )

    def _sum(
        self, offsets: np.ndarray, rows: np.ndarray, wanted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        data, sums = self._all, np.empty(len(rows))
        in_turn = np.arange(data.codes.shape[1], dtype=np.int32)[None]

        def add_up(start: int) -> None:
            some = rows[start : start + _CHUNK]
            chosen = np.empty((len(some), data.columns.shape[1]), np.int32)
            kernels.merge(
                some,
                data.codes,
                data.scores,
                in_turn,
                data.counts,
                data.places,
                self._classes,
                offsets,
                chosen,
            )
            kernels.weigh(some, data.codes, data.columns, data.places, chosen, wanted, weights, sums[start:])

        if len(rows) <= _CHUNK:
            add_up(0)
        else:
            with workers(self._threads) as pool:
                pool.run(add_up, range(0, len(rows), _CHUNK))
        return sums

    def _gain(self, kind: int, offsets: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The weight of a class in each of these lists."""
        wanted = (self._classes == kind).astype(float)
        if rows is not None or len(offsets) > 1 or not set(offsets[0]) <= {0, 2 * self._spread}:
            return self._sum(offsets, self._everybody if rows is None else rows, wanted, self._weights)
        if (key := (kind, offsets.tobytes())) not in self._known:  # both ends of a search serve every target
            self._known[key] = self._sum(offsets, self._everybody, wanted, self._weights)
        return self._known[key]

    def exposure(self, kind: int, offsets: np.ndarray | None = None) -> float:
        return float(self._gain(kind, self._none if offsets is None else offsets).sum() / (self.total or 1))

    def most(self, kind: int) -> float:
        """The exposure with all of a class's candidates first."""
        return self.exposure(kind, np.eye(len(self.names) + 1)[[kind]] * 2 * self._spread)

    def share(self, kind: int) -> float:
        places, wanted = self._all.places, (self._classes == kind).astype(float)
        counts = self._sum(self._none, self._everybody, wanted, np.ones_like(self._weights))
        return float((counts[places > 0] / places[places > 0]).mean()) if places.any() else 0.0

    def fit(self, floors: Mapping[str, float]) -> Offsets:
        """Raise each group's offset in turn until all floors hold, or no more can be had."""
        fitted = {name: Offset(group=name, offset=0) for name in self.names}
        offsets = self._none
        goals = [min(floors[name], self.most(kind)) for kind, name in enumerate(self.names)]
        for sweep in range(_SWEEPS):
            raised = False
            for kind, name in enumerate(self.names):
                if self.exposure(kind, offsets) < goals[kind] - 1e-12:
                    # Two groups can outbid each other for ever in tiny steps, so the steps grow.
                    step = self._spread * (_PRECISION if sweep < 3 else min(2.0**-8, 2.0 ** (sweep - 23)))
                    goal = goals[kind] + (min(_MARGIN, (1 - sum(goals)) / len(goals)) if sweep else 0)
                    fitted[name] = self._lift(kind, offsets, fitted[name], goal, step)
                    offsets, raised = self._with(offsets, kind, fitted[name]), True
            if not raised or len(self.names) == 1:
                break
        return Offsets(offsets=tuple(fitted.values()), by_score=self._by_score, seed=self._seed)

    def _with(self, offsets: np.ndarray, kind: int, one: Offset) -> np.ndarray:
        offsets = offsets.copy()
        offsets[:, kind] = one.offset
        if one.fraction < 1 and len(self.names) > 1:
            offsets = np.broadcast_to(offsets, (len(self._users), offsets.shape[1])).copy()
            offsets[self._hashes(one.group, self._everybody) >= one.fraction, kind] = one.otherwise
        return offsets

    def _hashes(self, group: str, rows: np.ndarray) -> np.ndarray:
        if (key := (-1, group.encode())) not in self._known:
            self._known[key] = np.full(len(self._users), np.nan)
        known = self._known[key]
        new = rows[np.isnan(known[rows])]
        known[new] = listener_hashes(self._seed, group, self._users.take(new).to_pylist())
        return known[rows]

    def _lift(self, kind: int, offsets: np.ndarray, last: Offset, goal: float, step: float) -> Offset:
        """Bisect. A listener whose list is the same at both ends is settled, so the work shrinks as it goes."""
        offsets = offsets.copy()

        def gain(offset: float, rows: np.ndarray | None = None) -> np.ndarray:
            offsets[:, kind] = offset
            return self._gain(kind, offsets, rows)

        low = last.offset if last.fraction == 1 else last.otherwise
        high = float(offsets.max()) + 2 * self._spread
        rows, below, above = self._everybody, gain(low), gain(high)
        lacking = min(goal * self.total, above.sum()) - below.sum() - 1e-13 * self.total
        if lacking <= 0:
            return last
        while True:
            open_ = above > below
            rows, below, above = rows[open_], below[open_], above[open_]
            if high - low <= step:
                break
            # Most offsets are a small part of the range, so the first cuts go near its low end.
            middle = low + (high - low) / (8 if high - low > self._spread / 4 else 2)
            between = gain(middle, rows)
            if (gained := (between - below).sum()) >= lacking:
                high, above = middle, between
            else:
                low, below, lacking = middle, between, lacking - gained
        hashes = self._hashes(last.group, rows)
        order = np.argsort(hashes)
        enough = int(np.searchsorted(np.cumsum((above - below)[order]), lacking)) + 1
        fraction = float(hashes[order[enough - 1 : enough + 1]].mean()) if enough < len(rows) else 1.0
        return Offset(
            group=last.group, offset=high, fraction=fraction, otherwise=low if fraction < 1 else high
        )
