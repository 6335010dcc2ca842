"""Reading data by itself: `load` and `inspect`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import date
from typing import Any, Literal

import numpy as np

from fairloop.api.inputs import settled
from fairloop.core.config.given import FilePath, Input, LabelInput, OneOrMore
from fairloop.core.config.options import as_tuple, given, keywords
from fairloop.core.config.settings import PATHS, LoadSettings
from fairloop.core.dataset import Dataset, popularity
from fairloop.core.system.progress import Progress, silent
from fairloop.data import load as loading
from fairloop.formats.table import is_path

_MOST_PLAYED = 10


@keywords
def load(
    plays: Input,
    *,
    progress: Progress = silent,
    # Written by `make signatures`:
    labels: OneOrMore[LabelInput] | None = None,
    items: Input | None = None,
    credit: Literal["primary", "any"] | None = None,
    level: Literal["artist", "track"] | None = None,
    columns: OneOrMore[str] | None = None,
    header: OneOrMore[str] | None = None,
    encoding: OneOrMore[str] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    where: OneOrMore[str] | None = None,
    threads: int | None = None,
    config: FilePath | None = None,
    attribute: OneOrMore[str] | None = None,
    promote: OneOrMore[str] | None = None,
    mixed: Literal["apart", "share", "any", "half"] | None = None,
    same: OneOrMore[str] | None = None,
    layout: str | None = None,
    catalogue: Input | None = None,
    split: Literal["random", "temporal"] | None = None,
    test_share: float | None = None,
    split_at: date | str | None = None,
    test: Input | None = None,
) -> Dataset:
    """Read and join plays and labels once, to give to several calls of `audit`, `simulate` or `recommend`.

    The options hold for every call that is given the data.

    Args:
        plays: A path, or a pandas, Polars or Arrow table.
        progress: Is told how far the work is.

    Keyword Args:
        labels: Each item's or artist's group: a table, or the papers' JSON map; or a list of them. Later files win.
        items: A table that maps tracks to their artists.
        credit: A track takes the label of its first artist, or is promoted if any of them is. Default: primary.
        level: What to recommend; by default whatever the plays name.
        columns: Columns with unusual names, as user=NAME,item=NAME; also track, artist, plays, timestamp, rank, score.
            FIELD= says that there is no such column.
        header: The columns of a file without a header, as user,item,plays or labels=artist,gender; or a list of them.
        encoding: The encoding of text files that are not UTF-8, as cp1252, or for one input as labels=cp1252.
        decimal: The decimal mark, where a number such as 1,234 leaves it open.
        date_order: The order in a date such as 01/02/2024, where the dates leave it open.
        where: Keep only the rows of an input that meet an SQL condition, as 'recs: position >= 0'; or a list of them.
        threads: Threads to use; by default every core. Results do not depend on it.
        config: A TOML file of options, named as here. Options given beside it win.
        attribute: The label column; two, as A,B, are crossed. Default: gender.
        promote: The groups to lift, as A,B; for gender by default female, non-binary and other.
        mixed: How a band of several genders counts: as a group apart from the labelled; by its members' shares; as
            promoted if any member is; or if at least half are. Default: apart.
        same: Two spellings of one value, in the labels and the listeners alike, as country:UK=GB; or a list of them.
        layout: The published layout of the plays, where the file's name does not tell.
        catalogue: All the items that could have been listed: a table of them, or `labels` for those of the label file.
        split: Hold out a random part of each listener's items, or those they found last. Default: random.
        test_share: The share of each listener's items to hold out. Default: 0.2.
        split_at: Train on the plays before this day, such as 2024-07-01, and hold out what listeners found from then
            on.
        test: Held-out plays. PLAYS is then the training set as it stands: no filter, no split.
    """
    return _loaded(plays, given(LoadSettings, locals()), progress)


def _loaded(plays: Input, options: Mapping[str, object], progress: Progress) -> Dataset:
    plays, settings = settled(LoadSettings, plays, options)
    data = loading.load(
        settings.reading,
        plays,
        settings.test,
        timed=settings.split == "temporal",
        split_at=settings.split_at,
        progress=progress,
    )
    kept = {name: value for name, value in settings if name in settings.model_fields_set - {"config", "threads"}}
    return replace(
        data,
        options={
            name: value for name, value in kept.items() if name not in PATHS or all(map(is_path, as_tuple(value)))
        },
    )


@keywords
def inspect(
    plays: Input | Dataset,
    *,
    progress: Progress = silent,
    # Written by `make signatures`:
    labels: OneOrMore[LabelInput] | None = None,
    items: Input | None = None,
    credit: Literal["primary", "any"] | None = None,
    level: Literal["artist", "track"] | None = None,
    columns: OneOrMore[str] | None = None,
    header: OneOrMore[str] | None = None,
    encoding: OneOrMore[str] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    where: OneOrMore[str] | None = None,
    threads: int | None = None,
    config: FilePath | None = None,
    attribute: OneOrMore[str] | None = None,
    promote: OneOrMore[str] | None = None,
    mixed: Literal["apart", "share", "any", "half"] | None = None,
    same: OneOrMore[str] | None = None,
    layout: str | None = None,
    catalogue: Input | None = None,
    split: Literal["random", "temporal"] | None = None,
    test_share: float | None = None,
    split_at: date | str | None = None,
    test: Input | None = None,
) -> dict[str, Any]:
    """What was read and joined, before any filter.

    The keywords are those of `load`.
    """
    data = plays if isinstance(plays, Dataset) else _loaded(plays, given(LoadSettings, locals()), progress)
    return _account(data)


def _account(data: Dataset) -> dict[str, Any]:
    assert data.plays is not None
    catalogue, groups = data.catalogue, data.groups
    item_plays = popularity(data.plays)

    def by_group(weights: np.ndarray | None) -> dict[str, int]:
        return dict(
            zip(groups.names, np.bincount(groups.codes, weights, len(groups.names)).astype(int).tolist(), strict=True)
        )

    return {
        "users": len(data.users),
        "items": len(catalogue.items),
        "pairs": data.plays.nnz,
        "plays": int(item_plays.sum()),
        "level": catalogue.level,
        "groups": by_group(None),
        "plays_by_group": by_group(item_plays),
        "rows": data.readings[0].rows,
        "dropped": dict(data.readings[0].dropped),
        "most_played": [
            {
                "item": catalogue.items.ids[item].as_py(),
                "artist": ", ".join(
                    filter(None, catalogue.artists.names.take(catalogue.credits[item].indices).to_pylist())
                ),
                "group": groups.names[groups.codes[item]],
                "plays": int(item_plays[item]),
            }
            for item in np.argsort(-item_plays, kind="stable")[:_MOST_PLAYED]
        ],
        "inputs": [asdict(reading) for reading in data.readings],
        "notes": list(data.notes),
    }
