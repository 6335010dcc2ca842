"""Of some lists, the labelled candidates that an offset could bring into the first places."""

from typing import NamedTuple

import numpy as np

from fairloop.core.errors import FairloopError
from fairloop.strategies import kernels


class Contenders(NamedTuple):
    """A row for each list. The first three are the queues of `kernels.queue_up`."""

    values: np.ndarray
    positions: np.ndarray
    ends: np.ndarray
    slots: np.ndarray  # the labelled places, as places of the list
    places: np.ndarray  # how many those are
    ranges: np.ndarray  # the best and the worst score

    @classmethod
    def of(
        cls,
        candidates: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
        slots: np.ndarray,
        places: np.ndarray,
        classes: np.ndarray,
        kinds: int,
        width: int,
    ) -> "Contenders":
        """`candidates` are their codes, scores, columns and counts. No list has more contenders than `width`."""
        if candidates[0].shape[1] > np.iinfo(np.uint16).max:
            raise FairloopError("A list has over 65,535 candidates. Lower --depth, or name fewer groups.")
        lists = len(places)
        shape = lists, width + 1  # a queue's end is looked at, but never chosen
        own = cls(
            np.zeros(shape),
            np.zeros(shape, np.uint16),
            np.empty((lists, kinds), np.int32),
            slots,
            places,
            np.empty((lists, 2)),
        )
        kernels.queue_up(*candidates, places, classes, own[:3], own.ranges)
        return own

    def merged(self, offsets: np.ndarray, rows: np.ndarray, worth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of these lists, the labelled candidate that fills each labelled place, and their summed worth."""
        chosen, sums = np.empty((len(rows), self.slots.shape[1]), np.int32), np.empty(len(rows))
        kernels.merge(rows, self[:3], self.slots, self.places, offsets, worth, chosen, sums)
        return chosen, sums
