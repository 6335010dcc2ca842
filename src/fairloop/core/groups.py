"""Which group each item belongs to, and which groups a strategy lifts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

UNLABELLED = "unlabelled"
PROMOTED = "promoted"
ALL = "all"
SURFACE = "surface"  # in goals and results, whatever the lists call that column


@dataclass(frozen=True, eq=False)
class Groups:
    """`names[codes[item]]` is an item's group.

    `names` is sorted, but for `unlabelled`, which is always there and always last. `labelled` and
    `promoted` hold a flag for each name: `mixed` has a name of its own, yet is not labelled unless it is
    promoted. `promote` is the groups asked for, whether or not the catalogue holds them.
    """

    attribute: str
    names: tuple[str, ...]
    codes: np.ndarray  # int16, one an item
    labelled: np.ndarray
    promoted: np.ndarray
    promote: tuple[str, ...]

    @cached_property
    def item_labelled(self) -> np.ndarray:
        return self.labelled[self.codes]

    @cached_property
    def item_promoted(self) -> np.ndarray:
        return self.promoted[self.codes]


@dataclass(frozen=True, eq=False)
class Attribute:
    """A column of the labels. `values[codes[item]]` is an item's value, and the last of them is `unlabelled`."""

    name: str
    values: tuple[str, ...]  # of a further attribute, all that the label files hold
    codes: np.ndarray
    labelled: np.ndarray  # for each value, whether a share among labelled artists counts it
    missing: np.ndarray  # for each item, whether its label is still to be found

    def of_items(self, items: np.ndarray) -> "Attribute":
        return replace(self, codes=self.codes[items], missing=self.missing[items])
