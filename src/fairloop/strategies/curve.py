"""Everybody's best candidates, kept so that any offsets can be tried without reading the lists again."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairloop.core.block import rank_weights
from fairloop.core.threads import in_order
from fairloop.strategies.contenders import Contenders
from fairloop.strategies.labelled import Context, Labelled, listener_hashes

_CHUNK = 16_384


class Part(NamedTuple):
    contenders: Contenders
    listeners: np.ndarray

    @classmethod
    def of(cls, labelled: Labelled, names: tuple[str, ...], shown: int, widest: int, by_score: bool) -> "Part":
        return cls(
            labelled.contenders(names, shown, "score" if by_score else "rank", widest), labelled.block.index.listeners
        )


class ExposureCurve:
    """Everybody's contenders: all that is needed to know the exposure under any offsets."""

    def __init__(
        self,
        names: tuple[str, ...],
        parts: Iterable[Part],
        lists: int,
        users: pa.Array,
        context: Context,
        by_score: bool,
        threads: int | None,
    ) -> None:
        self.names, self._users, self.seed = names, users, context.seed
        self.by_score, self._threads = by_score, threads
        self._all, self.listeners = _joined(parts, lists)
        best, ranges = self._all.ranges[:, 0], self._all.ranges[:, 0] - self._all.ranges[:, 1]
        # `span` outweighs every difference within a list. `scale` is a usual one, which no outlier moves.
        self.span = float((ranges + 1e-9 * abs(best)).max()) if ranges.any() else max(1.0, float(abs(best).max()))
        self.span = min(self.span, 1e300)  # so that offsets stay finite, whatever a service is sent
        self.scale = float(np.median(ranges[ranges > 0])) if ranges.any() else self.span
        self._all = self._all._replace(ranges=np.empty(0))
        self._weights = rank_weights(self._all.slots.shape[1])
        self.everybody, self._kinds = np.arange(lists), np.arange(len(names) + 1)
        self._none = np.zeros((1, len(names) + 1))
        self._ends: dict[tuple[int, float], np.ndarray] = {}
        self._hashed: dict[str, np.ndarray] = {}
        self.totals = self.gain(self._kinds.tolist(), self._none, self.everybody)  # of each list
        self.total = float(self.totals.sum())

    def _sum(self, kinds: Sequence[int], offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        worth = np.zeros((len(self._kinds), len(weights)))
        worth[list(kinds)] = weights

        def add_up(start: int) -> np.ndarray:
            return self._all.worth(offsets, rows[start : start + _CHUNK], worth)

        starts = range(0, max(1, len(rows)), _CHUNK)
        in_place = len(starts) == 1 or self._threads == 1
        return np.concatenate(list(map(add_up, starts) if in_place else in_order(add_up, starts, self._threads)))

    def gain(self, kinds: Sequence[int], offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The weight of some classes in each of these lists."""
        return self._sum(kinds, offsets, rows, self._weights)

    def alone(self, kind: int, offset: float) -> np.ndarray:
        """With only this class lifted. Every target's search starts with the same offsets, so these are kept."""
        if (kind, offset) not in self._ends:
            offsets = np.eye(len(self.names) + 1)[[kind]] * offset
            self._ends[kind, offset] = self.gain([kind], offsets, self.everybody)
        return self._ends[kind, offset]

    def exposure(self, kind: int) -> float:
        return float(self.alone(kind, 0).sum() / (self.total or 1))

    def most(self, kind: int) -> float:
        """The exposure with all of a class's candidates first."""
        return float(self.alone(kind, 2 * self.span).sum() / (self.total or 1))

    def share(self, kind: int) -> float:
        places, counts = self._all.places, self._sum([kind], self._none, self.everybody, np.ones_like(self._weights))
        return float((counts[places > 0] / places[places > 0]).mean()) if places.any() else 0.0

    def hashes(self, group: str, rows: np.ndarray) -> np.ndarray:
        if group not in self._hashed:
            self._hashed[group] = np.full(len(self.everybody), np.nan)
        known = self._hashed[group]
        new = rows[np.isnan(known[rows])]
        known[new] = listener_hashes(self.seed, group, self._users.take(self.listeners[new]).to_pylist())
        return known[rows]


def _joined(parts: Iterable[Part], lists: int) -> Part:
    """Each part is copied as it comes, so that no two copies of all are held."""
    whole, start = list[np.ndarray](), 0
    for contenders, listeners in parts:
        arrays = *contenders, listeners.astype(np.int32)
        whole = whole or [np.empty((lists, *array.shape[1:]), array.dtype) for array in arrays]
        for target, array in zip(whole, arrays, strict=True):
            target[start : start + len(listeners)] = array
        start += len(listeners)
    return Part(Contenders(*whole[:-1]), whole[-1])
