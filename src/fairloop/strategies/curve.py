"""Everybody's best candidates, kept so that any offsets can be tried without reading the lists again."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairloop.core.block import rank_weights
from fairloop.core.threads import in_order
from fairloop.strategies import queues
from fairloop.strategies.contenders import Contenders
from fairloop.strategies.hashes import KnownHashes
from fairloop.strategies.labelled import Context, Labelled

_CHUNK = 16_384
_SHORT = 32  # places; the overtakings of a list are half their square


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
        self.names, self._hashes, self.seed = names, context.hashes or KnownHashes(users), context.seed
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
        return self._hashes.of(self.seed, group, self.listeners[rows])

    @cached_property
    def _overtakings(self) -> np.ndarray:
        bins = np.tile([0, np.inf, -np.inf], (queues.BINS, 1))
        queues.count_overtakings(self._all[:3], self._all.slots, self._all.places, self._weights, self.scale, bins)
        return bins[1:][bins[1:, 0] > 0]

    def around(self, gain: float) -> tuple[float, float] | None:
        """Two close offsets between which the one lifted class gains this much, but for rounding; if cheap to tell."""
        if len(self.names) > 1 or len(self._weights) > _SHORT or not len(bins := self._overtakings):
            return None
        _, low, high = bins[min(int(np.searchsorted(bins[:, 0].cumsum(), gain)), len(bins) - 1)].tolist()
        return low, high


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
