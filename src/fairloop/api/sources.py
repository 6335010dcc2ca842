"""`fetch` and `find_labels`."""

import csv
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairloop.api.data import inputs_of, settled
from fairloop.core.errors import FairloopError
from fairloop.core.files import atomic
from fairloop.core.progress import Progress, silent
from fairloop.core.settings import LabelSettings
from fairloop.data.artists import artists_of, own_labels
from fairloop.data.spreadsheet import escaped, unescaped
from fairloop.data.write import refuse_inputs
from fairloop.sources.datasets import DATA_SETS, cache_folder, set_name
from fairloop.sources.fetch import fetch_set
from fairloop.sources.http import Http
from fairloop.sources.labelling import Entry, label
from fairloop.sources.musicbrainz import ADDRESS, Cache, Directory, Dump, Service

_COLUMNS = [field.name for field in fields(Entry)]


def _sets(name: str) -> list[str]:
    name = set_name(name)
    return [name, *(["gender"] if DATA_SETS[name].labels else [])]


def terms(name: str) -> str:
    return "\n".join(f"Terms of {one}: {DATA_SETS[one].terms}" for one in _sets(name))


def fetch(name: str, *, mirror: str | None = None, progress: Progress = silent) -> Path:
    """Download a public data set and its labels into the cache, and return its folder. See its licence terms."""
    folders = [fetch_set(one, mirror, progress) for one in _sets(name)]
    return folders[0]


@dataclass(frozen=True, eq=False)
class FoundLabels:
    labels: pd.DataFrame  # artist, name, mbid, gender, source
    artists: int  # in the input, looked up or not
    artists_labelled: float  # a share
    plays_labelled: float | None


@contextmanager
def _directory(settings: LabelSettings, progress: Progress) -> Iterator[Directory]:
    if settings.dump:
        yield Dump(Path(settings.dump), progress)
        return
    address = (settings.musicbrainz or ADDRESS).rstrip("/")
    with (
        closing(Http(settings.contact, 1 / settings.rate)) as http,
        closing(Cache(cache_folder() / "musicbrainz.sqlite", address)) as cache,
    ):
        yield Service(address, http, cache, progress)


def _earlier(output: Path) -> dict[str, Entry]:
    """The rows of an earlier output, which a user may have corrected since."""
    try:
        with output.open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file, delimiter=_separator(output))
        if header == _COLUMNS:
            entries = [Entry(*row) for row in rows if row]
            names = unescaped(pa.array([entry.name for entry in entries], pa.string())).to_pylist()
            return {entry.artist: replace(entry, name=name) for entry, name in zip(entries, names, strict=True)}
    except (ValueError, TypeError, csv.Error):
        pass
    raise FairloopError(
        f"{output} exists, and is not as `fairloop labels` writes it. "
        "Give it with --labels and choose another output, or add --overwrite."
    )


def _separator(output: Path) -> str:
    return "\t" if output.suffix.lower() == ".tsv" else ","


def find_labels(
    source: Any, *, output: str | Path | None = None, progress: Progress = silent, **options: Any
) -> FoundLabels:
    """Gender from MusicBrainz, for the artists of a plays file or of to-label.csv. The options are those of `fairloop labels`."""
    source, settings = settled(LabelSettings, source, options)
    if "labels" not in options and not settings.config:
        settings = settings.model_copy(update={"labels": None})  # a fetched set's labels are nobody's corrections
    if not settings.dump and "musicbrainz.org" in (settings.musicbrainz or ADDRESS):
        if not settings.contact:
            raise FairloopError(
                "MusicBrainz requires a contact. Add --contact with your e-mail address, or work offline with --dump."
            )
        if settings.rate > 1:
            raise FairloopError("MusicBrainz allows one request a second. --rate is for a mirror of your own.")
    rows: dict[str, Entry] = {}
    if output is not None:
        output = Path(output).expanduser()
        refuse_inputs(output, inputs_of(source, settings))
        rows = _earlier(output) if output.exists() and not settings.overwrite else {}
    artists = artists_of(source, settings, progress)
    entries = {
        artist: Entry(artist, name, mbid)
        for artist, name, mbid in zip(artists["artist"], artists["name"], artists["mbid"], strict=True)
    }
    own = own_labels(settings, artists["artist"].tolist()) | {
        a: g for a, g in zip(artists["artist"], artists["gender"], strict=True) if g
    }
    rows |= {
        artist: replace(entries.get(artist, Entry(artist)), gender=gender, source="user")
        for artist, gender in own.items()
    }
    wanted = [
        entry
        for entry in list(entries.values())[: settings.top]
        if entry.artist not in rows or not (rows[entry.artist].gender or rows[entry.artist].source == "user")
    ]
    if wanted and not settings.by_name and not any(entry.mbid for entry in entries.values()):
        raise FairloopError("No artist here has a MusicBrainz id. Add an mbid column, or look names up with --by-name.")
    with _directory(settings, progress) as directory:
        rows |= {entry.artist: entry for entry in label(wanted, directory, settings.by_name, settings.bands)}
    ordered = [rows[artist] for artist in dict.fromkeys([*entries, *rows]) if artist in rows]
    if output is not None:
        with atomic(output) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            lines = (astuple(replace(entry, name=escaped(entry.name))) for entry in ordered)
            csv.writer(file, delimiter=_separator(output), lineterminator="\n").writerows([_COLUMNS, *lines])
    labelled = np.array([artist in rows and bool(rows[artist].gender) for artist in artists["artist"]])
    plays = artists["plays"].to_numpy()
    table = pd.DataFrame([astuple(entry) for entry in ordered], columns=_COLUMNS)
    return FoundLabels(
        table, len(entries), float(labelled.mean()), float(plays[labelled].sum() / plays.sum()) if plays.sum() else None
    )
