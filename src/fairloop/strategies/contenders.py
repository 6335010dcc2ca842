"""Of some lists, the labelled candidates that a rule could bring into the first places."""

from typing import NamedTuple

import numpy as np

from fairloop.strategies import queues


class Queues(NamedTuple):
    """A row for each list, as `queues.queue_up` fills them."""

    positions: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(
        cls, codes: np.ndarray, counts: np.ndarray, places: np.ndarray, classes: np.ndarray, shape: tuple[int, int, int]
    ) -> "Queues":
        """`shape` is the most classes, places and candidates that a list has."""
        kinds, length, width = shape
        position = np.promote_types(np.uint16, np.min_scalar_type(width))
        positions = np.empty((len(codes), min(width, kinds * length) + kinds), position)
        own = cls(positions, np.empty((len(codes), kinds), np.int32))
        queues.queue_up(codes, counts, places, classes, *own)
        return own


class Contenders(NamedTuple):
    """Queues with their scores."""

    values: np.ndarray
    positions: np.ndarray
    ends: np.ndarray
    slots: np.ndarray  # the labelled places, as places of the list
    places: np.ndarray  # how many those are
    ranges: np.ndarray  # the best and the worst score

    @classmethod
    def of(
        cls, queued: Queues, scored: tuple[np.ndarray, np.ndarray, np.ndarray], slots: np.ndarray, places: np.ndarray
    ) -> "Contenders":
        """`scored` is the scores, columns and counts of `queues.score_queues`."""
        own = cls(np.empty(queued.positions.shape), *queued, slots, places, np.empty((len(places), 2)))
        queues.score_queues(*queued, *scored, own.values, own.ranges)
        return own

    def _merge(self, offsets: np.ndarray, rows: np.ndarray, worth: np.ndarray | None, out: np.ndarray) -> np.ndarray:
        merge = queues.merge_two if self.ends.shape[1] == 2 else queues.merge
        merge(rows, self[:3], self.slots, self.places, offsets, worth, out)
        return out

    def chosen(self, offsets: np.ndarray) -> np.ndarray:
        """For each labelled place, the labelled candidate that fills it."""
        return self._merge(offsets, np.arange(len(self.places)), None, np.empty(self.slots.shape, np.int32))

    def worth(self, offsets: np.ndarray, rows: np.ndarray, worth: np.ndarray) -> np.ndarray:
        """Of the choices in each of these lists, at `worth[class, place]` each."""
        return self._merge(offsets, rows, worth, np.zeros((len(rows), 1)))[:, 0]
