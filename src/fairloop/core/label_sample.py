"""A filled label sample, joined to a catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.groups import Groups

BLANK_SAMPLE = "No row of the label sample is filled in, so its estimate is only the share among labelled artists."
Cells = Mapping[str, Sequence[str]]  # the sample's columns as they were filled in: artist, chance and the attributes


@dataclass(frozen=True, eq=False)
class LabelSample:
    """It sorts all items into entries, so that the exposure of each entry is all that an estimate needs:

    the known     one for each label, with the items that are not missing
    the drawn     one for each sampled artist. That of an artist who has been labelled since has no items
    the last      all other items that are missing
    """

    cells: Cells
    entry_of_item: np.ndarray
    known: int  # how many entries come before the drawn
    groups: Groups  # whose items are the entries
    chances: np.ndarray  # of the drawn
    answered: np.ndarray  # likewise: with a label, or known to have none

    @property
    def entries(self) -> int:
        return self.known + len(self.chances) + 1

    def of_items(self, exposure: np.ndarray) -> np.ndarray:
        """From each item's exposure, each entry's."""
        return np.bincount(self.entry_of_item, exposure, self.entries)

    def of_lists(self, items: np.ndarray, weights: np.ndarray) -> csr_matrix:
        """The exposure of lists by entries. `items` are those in the shown places."""
        lists, places = np.nonzero(items >= 0)
        weights = np.broadcast_to(weights, (len(items), weights.shape[1]))
        return csr_matrix(
            (weights[lists, places], (lists, self.entry_of_item[items[lists, places]])), (len(items), self.entries)
        )


def added_up(rows: csr_matrix, numbers: np.ndarray, count: int) -> csr_matrix:
    """The sum of the rows that have each of so many numbers. Those with a negative one are left out."""
    kept = np.flatnonzero(numbers >= 0)
    return csr_matrix((np.ones(len(kept)), (numbers[kept], kept)), (count, len(numbers))) @ rows
