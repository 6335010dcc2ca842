"""Everything that was read, joined and numbered."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import pyarrow as pa
from pydantic import Field
from scipy.sparse import csr_matrix

from fairloop.core.block import ListBlock, ListIndex
from fairloop.core.config.options import Options
from fairloop.core.events import Events, Replay
from fairloop.core.groups import Attribute, Groups
from fairloop.core.label_sample import LabelSample
from fairloop.core.vocabulary import Vocabulary


def popularity(plays: csr_matrix) -> np.ndarray:
    """Each item's summed plays."""
    return np.asarray(plays.sum(axis=0)).ravel()


@dataclass(frozen=True)
class Reading:
    """The account of one input: `rows` is always `used` plus the sum of `dropped`."""

    role: str  # plays, test, labels, items or recs
    name: str  # the path as given, or a word for a table in memory
    checksum: str  # of the content
    rows: int
    used: int
    dropped: Mapping[str, int]  # reason to count of rows
    columns: Mapping[str, str]  # what fairloop needed, to the column that gave it
    unused: tuple[str, ...] = ()  # every other column
    other_files: int = 0  # in its folder that hold none of its rows


class JoinKey(Options):
    """How the data's ids meet one label file. A policy stores it, so that a service joins as the batch did."""

    column: str | None = None
    """The labels' field that shares the data's ids."""
    names: bool | None = None
    """Whether the data goes by names or by ids, where its heading says."""
    headings: dict[str, str] = Field(default_factory=dict)
    """What the file calls each of its fields and attributes. The SQL goes by them."""
    through_map: bool = False
    """Whether it labels artists, whose tracks are listed."""


@dataclass(frozen=True, eq=False)
class Artists:
    ids: Vocabulary
    names: pa.Array  # "" where unknown
    mbids: pa.Array  # MusicBrainz ids; "" where unknown
    codes: np.ndarray  # each artist's own group, as in Groups.codes
    missing: np.ndarray  # whether a label is still to be found; a band has none, and is not missing
    not_found: np.ndarray  # whether a label file says that somebody has looked for it in vain

    def about(self, rows: np.ndarray) -> list[list[str]]:
        """The ids, names and MusicBrainz ids of some."""
        return [column.take(rows).to_pylist() for column in (self.ids.ids, self.names, self.mbids)]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The items, and who made them. At artist level, or without a map, each item is its own artist."""

    items: Vocabulary
    level: Literal["artist", "track"]
    groups: Groups
    artists: Artists
    credited: csr_matrix  # items by artists: 1 for the first artist; under `--credit any`, 2 for the next, and so on
    mapped: bool  # whether the items are tracks whose artists are known
    missing: np.ndarray  # for each item, whether a label that is still to be found could change its group
    keys: tuple[JoinKey, ...] = ()  # one for each label file
    stated: bool = True  # whether a heading or an option gave the level
    further: Mapping[str, Attribute] = field(default_factory=dict)  # the attributes that goals name, beside `groups`
    sample: LabelSample | None = None  # of the run's own attribute

    @property
    def through_map(self) -> bool:
        """Whether tracks took their artists' labels."""
        return any(key.through_map for key in self.keys)

    @cached_property
    def attribute(self) -> Attribute:
        """The run's own, in the form of the further ones."""
        return self.groups.as_attribute(self.missing)

    @cached_property
    def credits(self) -> csr_matrix:
        """`credited`, with 1 for each artist."""
        return self.credited.sign().astype(np.float64)

    @cached_property
    def item_ids(self) -> np.ndarray:
        return self.items.ids.to_numpy(zero_copy_only=False)

    @cached_property
    def first_artists(self) -> np.ndarray:
        """For each item, the row of the artist whose label it takes, or -1."""
        rows, credited = np.full(len(self.items), -1, np.int32), self.credits.tocoo()
        order = np.argsort(self.artists.codes[credited.col] == self.groups.codes[credited.row], kind="stable")
        rows[credited.row[order]] = credited.col[order]
        return rows

    @cached_property
    def artists_to_ask(self) -> np.ndarray:
        """For each item that is missing, the row of the first artist whose label would tell more. Otherwise -1."""
        rows, credited = self.first_artists.copy(), self.credited.tocoo()
        order = np.argsort(-credited.data, kind="stable")
        order = order[self.artists.missing[credited.col[order]]]
        rows[credited.row[order]] = credited.col[order]
        return np.where(self.missing, rows, -1)

    @cached_property
    def item_artists(self) -> np.ndarray:
        """The ids of `first_artists`; "" for a track without one."""
        return np.append(self.artists.ids.ids.to_numpy(zero_copy_only=False), "")[self.first_artists]


class KnowsItems:
    """Lets what a user's code is given look an item's row up."""

    catalogue: Catalogue

    @property
    def groups(self) -> Groups:
        """`groups.names[groups.codes[item]]` is an item's label."""
        return self.catalogue.groups

    @property
    def item_ids(self) -> np.ndarray:
        """Each item's id."""
        return self.catalogue.item_ids

    @property
    def item_artists(self) -> np.ndarray:
        """The id of each item's artist."""
        return self.catalogue.item_artists


class SuppliedLists(Protocol):
    """Lists from somebody else's recommender. Small to pickle, and safe to read from several threads."""

    @property
    def longest(self) -> int: ...

    @property
    def scored(self) -> bool: ...

    @property
    def count(self) -> int:
        """Of lists, with an empty one for each listener who has none."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that are written out with the lists."""

    @property
    def blocks(self) -> int: ...

    @property
    def by(self) -> tuple[str, ...]:
        """The names, of those given to --by, that are columns of these lists."""

    @property
    def ids(self) -> tuple[str, ...]:
        """The fields that tell a listener's lists apart."""

    @property
    def surface(self) -> str | None:
        """The column that says where a list is shown. `by` has it under the name SURFACE."""

    def index(self, number: int) -> ListIndex: ...

    def block(self, number: int) -> ListBlock: ...


class FurtherLabels(Protocol):
    """The other columns of the label files."""

    def added_to(self, data: Dataset, names: Sequence[str]) -> Dataset:
        """The data with these columns among its catalogue's `further` attributes."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Matrices are listeners by items: float64 counts, int32 sorted indices, no zeros, no repeats."""

    users: Vocabulary
    catalogue: Catalogue
    plays: csr_matrix | None
    times: np.ndarray | None = None  # beside plays.data: when the pair was first played, in Unix seconds
    test: csr_matrix | None = None
    lists: Mapping[str, SuppliedLists] = field(default_factory=dict)  # by the list file's stem
    readings: tuple[Reading, ...] = ()
    counts: Mapping[str, int] = field(default_factory=dict)  # cold listeners, pairs lost to the filter, ...
    notes: tuple[str, ...] = ()  # sentences that a user should read beside the results
    read: Mapping[str, Any] = field(default_factory=dict)  # sizes before any filter; the label file's groups
    options: Mapping[str, Any] = field(default_factory=dict)  # as given to `load`, but for the inputs
    further_labels: FurtherLabels | None = None
    events: Events | None = None  # for --split-at: all plays, of which those before that day are added up by pair
    replay: Replay | None = None  # once they are split

    @property
    def groups(self) -> Groups:
        return self.catalogue.groups

    def noting(self, notes: Iterable[str]) -> Dataset:
        """With these notes too, each once."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    @property
    def label_readings(self) -> list[Reading]:
        return [reading for reading in self.readings if reading.role == "labels"]
