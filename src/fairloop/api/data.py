"""Reading data by itself: `load` and `inspect`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from fairloop.core.dataset import Dataset, popularity
from fairloop.core.errors import FairloopError
from fairloop.core.options import Given, as_tuple
from fairloop.core.progress import Progress, silent
from fairloop.core.read_options import ReadOptions, SplitOptions
from fairloop.core.settings import PATHS, Settings, settle
from fairloop.data import load as loading
from fairloop.formats.table import is_path
from fairloop.sources.datasets import fetched

S = TypeVar("S", bound=Settings)
_MOST_PLAYED = 10


class LoadSettings(SplitOptions, Settings):
    command: ClassVar[str] = "load"

    test: Given | None = None


def settled(kind: type[S], plays: Any, options: Mapping[str, Any]) -> tuple[Any, S]:
    """The plays and the settings, where a fetched set's name stands for its files."""
    settings = settle(kind, options)
    plays, labels = fetched(plays)
    if labels and settings.labels is None:
        settings = settings.model_copy(update={"labels": labels})
    if isinstance(plays, Dataset):
        if again := settings.model_fields_set & {*ReadOptions.model_fields, "test", "recs"} - {"threads"}:
            raise FairloopError(
                f"The data is loaded already, so {min(again)} comes too late. Give it to fairloop.load, "
                "or give the plays themselves."
            )
        if not any(reading.role == "labels" for reading in plays.readings):
            raise FairloopError("The data was loaded without labels. Give labels= to fairloop.load.")
        theirs = {name: value for name, value in plays.options.items() if name in kind.model_fields}
        given = {name: value for name, value in options.items() if value is not None}
        settings = settle(kind, theirs | given).model_copy(update={"labels": plays})
    return plays, settings


def inputs_of(plays: Any, settings: Settings) -> list[Any]:
    """Every input that could be a file."""
    if isinstance(plays, Dataset):
        return [reading.name for reading in plays.readings]
    given = [
        one for name in (*PATHS, "config") if name != "save_policy" for one in as_tuple(getattr(settings, name, None))
    ]
    return [
        plays,
        *(
            source
            for one in given
            for source in (one.values() if isinstance(one, Mapping) and settings.labels is not one else [one])
        ),
    ]


def load(plays: Any, *, progress: Progress = silent, **options: Any) -> Dataset:
    """Read and join plays and labels once, to give to several calls of `audit`, `simulate` or `recommend`.

    It takes the reading options, `test`, `split` and `test_share`; they hold for every call that is given the data.
    """
    plays, settings = settled(LoadSettings, plays, options)
    data = loading.load(settings, plays, settings.test, timed=settings.split == "temporal", progress=progress)
    given = {name: value for name, value in settings if name in settings.model_fields_set - {"config", "threads"}}
    return replace(data, options={name: value for name, value in given.items() if name not in PATHS or is_path(value)})


def inspect(plays: Any, *, progress: Progress = silent, **options: Any) -> dict[str, Any]:
    """What was read and joined, before any filter."""
    data = plays if isinstance(plays, Dataset) else load(plays, progress=progress, **options)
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
