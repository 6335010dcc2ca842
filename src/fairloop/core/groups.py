"""Which group each item belongs to, and which groups a strategy lifts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

UNLABELLED = "unlabelled"
PROMOTED = "promoted"
ALL = "all"
SURFACE = "surface"  # in goals and results, whatever the lists call that column
MixedRule = Literal["apart", "share", "any", "half"]  # how a band of several genders counts


@dataclass(frozen=True, eq=False)
class Groups:
    """`names[codes[item]]` is an item's group.

    `names` is sorted, but for `unlabelled`, which is always there and always last. `labelled` and
    `promoted` hold a flag for each name: `mixed` has a name of its own, yet is not labelled unless it is
    promoted. `promote` is the groups asked for, whether or not the catalogue holds them.

    An item's label is mostly the name of its group. A mixed band's says more, as `female=1;male=3` does. Under
    `--mixed share`, that band has a quarter share in `female`, and its group is `male` wherever it must have one.
    """

    attribute: str
    names: tuple[str, ...]
    labelled: np.ndarray
    promoted: np.ndarray
    promote: tuple[str, ...]
    labels: tuple[str, ...]  # sorted like `names`
    label_codes: np.ndarray  # int16, one an item
    group_of_label: np.ndarray
    shares: np.ndarray  # labels by groups; each row adds up to 1

    @cached_property
    def codes(self) -> np.ndarray:
        """int16, one an item."""
        return self.group_of_label[self.label_codes]

    @cached_property
    def item_labelled(self) -> np.ndarray:
        return self.labelled[self.codes]

    @cached_property
    def item_promoted(self) -> np.ndarray:
        return self.promoted[self.codes]

    @cached_property
    def has_fractions(self) -> bool:
        return bool((self.shares.max(axis=1) < 1).any())

    def labelled_groups(self) -> dict[str, np.ndarray]:
        """Each of them, and `promoted`, with a flag for each name that it covers."""
        single = np.eye(len(self.names), dtype=bool)
        return {self.names[code]: single[code] for code in np.flatnonzero(self.labelled)} | {PROMOTED: self.promoted}

    def item_shares(self, wanted: np.ndarray) -> np.ndarray:
        """Each item's share in some groups, which are flagged."""
        return (self.shares @ wanted)[self.label_codes]

    def totals(self, of_items: np.ndarray) -> np.ndarray:
        """Each group's part of an amount that each item has."""
        return np.bincount(self.label_codes, of_items, len(self.labels)) @ self.shares

    def as_attribute(self, missing: np.ndarray) -> Attribute:
        """Its values are the labels."""
        return Attribute(self.attribute, self.labels, self.label_codes, self.labelled[self.group_of_label], missing)

    def with_labels(self, label_codes: np.ndarray) -> Groups:
        """The same groups, for other items."""
        return replace(self, label_codes=label_codes.astype(np.int16))


@dataclass(frozen=True, eq=False)
class Attribute:
    """A column of the labels. `values[codes[item]]` is an item's value, and the last of them is `unlabelled`."""

    name: str
    values: tuple[str, ...]  # of a further attribute, all that the label files hold
    codes: np.ndarray
    labelled: np.ndarray  # for each value, whether a share among labelled artists counts it
    missing: np.ndarray  # for each item, whether its label is still to be found

    def of_items(self, items: np.ndarray) -> Attribute:
        return replace(self, codes=self.codes[items], missing=self.missing[items])


def lead_group(attribute: str, promoted: Iterable[str]) -> str:
    """The one that sentences and charts follow: women where they are promoted, or else all promoted groups together."""
    return "female" if attribute == "gender" and "female" in promoted else PROMOTED
