"""The options that say how inputs are read, filtered and split."""

from typing import Literal

from pydantic import Field

from fairloop.core.config.options import Day, Input, LabelInputs, Names, Options, Texts
from fairloop.core.limits import MAX_THREADS


class LabelOptions(Options):
    """For the labels, and the map that leads from tracks to them."""

    labels: LabelInputs = ()
    """Each item's or artist's group: a table, or the papers' JSON map; may be repeated. Later files win."""
    items: Input | None = None
    """A table that maps tracks to their artists."""
    credit: Literal["primary", "any"] = "primary"
    """A track takes the label of its first artist, or is promoted if any of them is."""
    level: Literal["artist", "track"] | None = None
    """What to recommend; by default whatever the plays name."""


class GroupOptions(Options):
    """Which groups the labels form."""

    attribute: Names = Field(("gender",), min_length=1, max_length=2)
    """The label column; two, as A,B, are crossed."""
    promote: Texts = ()
    """The groups to lift, as A,B; for gender by default female, non-binary and other."""
    mixed: Literal["apart", "share", "any", "half"] = "apart"
    """How a band of several genders counts: as a group apart from the labelled; by its members' shares; as promoted if
    any member is; or if at least half are."""
    same: Texts = ()
    """Two spellings of one value, in the labels and the listeners alike, as country:UK=GB; may be repeated."""


class TableOptions(Options):
    """For every input."""

    columns: Names = ()
    """Columns with unusual names, as user=NAME,item=NAME; also track, artist, plays, timestamp, rank, score.
    FIELD= says that there is no such column."""
    header: Texts = ()
    """The columns of a file without a header, as user,item,plays or labels=artist,gender; may be repeated."""
    encoding: Names = ()
    """The encoding of text files that are not UTF-8, as cp1252, or for one input as labels=cp1252."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, where a number such as 1,234 leaves it open."""
    date_order: Literal["day-first", "month-first"] | None = None
    """The order in a date such as 01/02/2024, where the dates leave it open."""
    where: Texts = ()
    """Keep only the rows of an input that meet an SQL condition, as 'recs: position >= 0'; may be repeated."""
    threads: int | None = Field(None, ge=1, le=MAX_THREADS)
    """Threads to use; by default every core. Results do not depend on it."""


class PlayOptions(Options):
    """For the plays."""

    layout: str | None = None
    """The published layout of the plays, where the file's name does not tell."""


class ListOptions(Options):
    """For supplied lists."""

    list_id: Names = ()
    """The columns that, with the listener, tell one supplied list from another, such as date,surface."""
    surface: str | None = None
    """The column that says where a supplied list is shown; by default one named surface. Goals hold on each."""
    ranks: Literal["places", "places-from-0", "order"] | None = None
    """Where supplied ranks have gaps: whether those are places that something else filled, or mean nothing."""
    clicks: str | None = None
    """The column of supplied lists that counts each row's clicks, or says true or false."""


class CatalogueOptions(Options):
    """For the items that no play and no list holds."""

    catalogue: Input | None = None
    """All the items that could have been listed: a table of them, or `labels` for those of the label file."""


class ReadOptions(CatalogueOptions, ListOptions, PlayOptions, TableOptions, GroupOptions, LabelOptions):
    """All that the readers go by. A command offers only the parts for the inputs that it takes."""

    outcome: Texts = ()


class FilterOptions(Options):
    min_item_users: int = Field(5, ge=0)
    """Keep the items with at least this many listeners."""
    min_user_items: int = Field(5, ge=0)
    """Then keep the listeners with at least this many of those items."""
    labelled_only: bool = False
    """Keep labelled items only."""
    sample_users: int | None = Field(None, ge=1)
    """Keep a seeded sample of this many listeners."""


class SplitOptions(Options):
    split: Literal["random", "temporal"] = "random"
    """Hold out a random part of each listener's items, or those they found last."""
    test_share: float = Field(0.2, ge=0, lt=1)
    """The share of each listener's items to hold out."""
    split_at: Day | None = None
    """Train on the plays before this day, such as 2024-07-01, and hold out what listeners found from then on."""
