"""Fitting `target`: the least offsets that lift groups to a chosen share of exposure.

Adding an offset to a group's scores maximises sum(w * score) + offset * exposure in every list, so no
lists with as much exposure have a higher weighted score.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairloop.core.block import rank_weights
from fairloop.core.threads import workers
from fairloop.strategies import kernels
from fairloop.strategies.labelled import Context, Labelled, listener_hashes
from fairloop.strategies.rules import Offset, Offsets

_PRECISION = 2.0**-40  # of an offset, against the range of the scores
_SWEEPS = 60
_MARGIN = 0.001  # groups that compete for places aim this much higher, so that each turn makes headway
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
        self._spread = float(high - low + 1e-9 * abs(high)) if high > low else max(1.0, abs(high) if high == low else 0)
        self._weights = rank_weights(self._all.columns.shape[1])
        self._everybody = np.arange(len(users))
        self._none = np.zeros((1, len(names) + 1))
        self._ends: dict[tuple[int, float], np.ndarray] = {}
        self._hashed: dict[str, np.ndarray] = {}
        self.total = float(self._sum(self._none, self._everybody, np.ones(len(self._classes)), self._weights).sum())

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

        if len(rows) <= _CHUNK:
            add_up(0)
        else:
            with workers(self._threads) as pool:
                pool.run(add_up, range(0, len(rows), _CHUNK))
        return sums

    def _gain(self, kind: int, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The weight of a class in each of these lists."""
        return self._sum(offsets, rows, (self._classes == kind).astype(float), self._weights)

    def _at_end(self, kind: int, offset: float) -> np.ndarray:
        """With only this class lifted. The two ends serve every target, so they are kept."""
        if (kind, offset) not in self._ends:
            offsets = np.eye(len(self.names) + 1)[[kind]] * offset
            self._ends[kind, offset] = self._gain(kind, offsets, self._everybody)
        return self._ends[kind, offset]

    def exposure(self, kind: int) -> float:
        return float(self._at_end(kind, 0).sum() / (self.total or 1))

    def most(self, kind: int) -> float:
        """The exposure with all of a class's candidates first."""
        return float(self._at_end(kind, 2 * self._spread).sum() / (self.total or 1))

    def share(self, kind: int) -> float:
        places, wanted = self._all.places, (self._classes == kind).astype(float)
        counts = self._sum(self._none, self._everybody, wanted, np.ones_like(self._weights))
        return float((counts[places > 0] / places[places > 0]).mean()) if places.any() else 0.0

    def fit(self, floors: Mapping[str, float]) -> Offsets:
        """Raise each group's offset in turn until all floors hold, or no more can be had."""
        fitted = {name: Offset(group=name, offset=0) for name in self.names}
        offsets = self._none
        goals = [min(floors[name], self.most(kind)) for kind, name in enumerate(self.names)]
        margin = max(0, min(_MARGIN, (1 - sum(goals)) / len(goals))) if len(goals) > 1 else 0
        holding = 0  # the groups seen in a row whose floors hold
        for turn in range(_SWEEPS * len(goals)):
            sweep, kind = divmod(turn, len(goals))
            name = self.names[kind]
            now = self._gain(kind, offsets, self._everybody) if offsets.any() else self._at_end(kind, 0)
            if now.sum() < (goals[kind] - 1e-12) * self.total:
                # Two groups can outbid each other for ever in tiny steps, so the steps grow.
                step = self._spread * (_PRECISION if sweep < 3 else min(2.0**-8, 2.0 ** (sweep - 23)))
                fitted[name] = self._lift(kind, offsets, now, fitted[name], goals[kind] + margin, step)
                offsets, holding = self._with(offsets, kind, fitted[name]), 0
            holding += 1
            if holding == len(goals):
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
        if group not in self._hashed:
            self._hashed[group] = np.full(len(self._users), np.nan)
        known = self._hashed[group]
        new = rows[np.isnan(known[rows])]
        known[new] = listener_hashes(self._seed, group, self._users.take(new).to_pylist())
        return known[rows]

    def _lift(self, kind: int, offsets: np.ndarray, now: np.ndarray, last: Offset, goal: float, step: float) -> Offset:
        """Reach out until an offset is enough, narrow it down, and give it to just enough of those who tie."""
        offsets, rows = offsets.copy(), self._everybody

        def gain(offset: float, rows: np.ndarray) -> np.ndarray:
            offsets[:, kind] = offset
            return self._gain(kind, offsets, rows)

        low, below = (last.offset, now) if last.fraction == 1 else (last.otherwise, gain(last.otherwise, rows))
        wanted = min(goal * self.total, self._at_end(kind, 2 * self._spread).sum()) - 1e-13 * self.total
        ceiling, reach = float(offsets.max()) + 2 * self._spread, max(low / 8 or self._spread / 16, step)
        while (above := gain(high := low + reach, rows)).sum() < wanted and high < ceiling:
            low, below, reach = high, above, 3 * reach
        found = _Bracket(low, high, rows, below, above, wanted - below.sum()).narrowed(gain, step)
        hashes = self._hashes(last.group, found.rows)
        order = np.argsort(hashes)
        enough = int(np.searchsorted(np.cumsum((found.above - found.below)[order]), found.lacking)) + 1
        if enough >= len(order):
            return Offset(group=last.group, offset=found.high, otherwise=found.high)
        fraction = float(hashes[order[enough - 1 : enough + 1]].mean())
        return Offset(group=last.group, offset=found.high, fraction=fraction, otherwise=found.low)


@dataclass(frozen=True, eq=False)
class _Bracket:
    """Two offsets, of which `high` gains what `low` is `lacking`; and the weight of some lists at each."""

    low: float
    high: float
    rows: np.ndarray
    below: np.ndarray
    above: np.ndarray
    lacking: float

    def _of(self, some: np.ndarray | slice, lacking: float) -> "_Bracket":
        return _Bracket(self.low, self.high, self.rows[some], self.below[some], self.above[some], lacking)

    def _cut(self, offset: float, between: np.ndarray) -> "_Bracket":
        """A list that is the same at both ends is settled and left out, so the work soon shrinks."""
        if (gained := (between - self.below).sum()) >= self.lacking:
            cut = _Bracket(self.low, offset, self.rows, self.below, between, self.lacking)
        else:
            cut = _Bracket(offset, self.high, self.rows, between, self.above, self.lacking - gained)
        return cut._of(cut.above > cut.below, cut.lacking)

    def narrowed(self, gain: Callable[[float, np.ndarray], np.ndarray], step: float) -> "_Bracket":
        bracket, stuck = self._of(self.above > self.below, self.lacking), False
        while bracket.high - bracket.low > step:
            count, cuts = len(bracket.rows), [(bracket.low + bracket.high) / 2]
            if stuck:  # many lists turn at one offset, as under `pop`; one of them finds it for all
                one = bracket._of(slice(count // 2, count // 2 + 1), 1e-9).narrowed(gain, step)
                cuts = [one.low, one.high, *cuts]
            for offset in cuts:
                if bracket.low < offset < bracket.high:
                    bracket = bracket._cut(offset, gain(offset, bracket.rows))
            stuck = len(bracket.rows) > max(1000, 0.9 * count)
        return bracket
