"""`fetch` and `find_labels`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairloop.api.data import inputs_of
from fairloop.core.errors import FairloopError
from fairloop.core.files import output_path
from fairloop.core.progress import Progress, silent
from fairloop.core.settings import LabelSettings, settle
from fairloop.data.artists import artists_of, own_labels
from fairloop.formats.write import refuse_inputs
from fairloop.sources.datasets import DATA_SETS, cache_folder, fetched, set_name
from fairloop.sources.fetch import fetch_set
from fairloop.sources.http import Http
from fairloop.sources.label_file import COLUMNS, read_entries, write_entries
from fairloop.sources.labelling import Entry, label
from fairloop.sources.musicbrainz import ADDRESS, Cache, Directory, Dump, Service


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
        yield Dump(Path(settings.dump).expanduser(), progress)
        return
    address = (settings.musicbrainz or ADDRESS).rstrip("/")
    with (
        closing(Http(settings.contact, 1 / settings.rate)) as http,
        closing(Cache(cache_folder() / "musicbrainz.sqlite", address)) as cache,
    ):
        yield Service(address, http, cache, progress)


def _check_manners(settings: LabelSettings) -> None:
    if settings.dump or "musicbrainz.org" not in (settings.musicbrainz or ADDRESS):
        return
    if not settings.contact:
        raise FairloopError("MusicBrainz requires a contact. Add --contact with your e-mail address, or use --dump.")
    if settings.rate > 1:
        raise FairloopError("MusicBrainz allows one request a second. --rate is for a mirror of your own.")


def _entries(artists: pd.DataFrame, settings: LabelSettings) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """The input's artists, with the names and ids that the user's labels add; and the user's own labels."""
    entries = {row.artist: Entry(row.artist, row.name, row.mbid) for row in artists.itertuples()}
    genders = {row.artist: row.gender for row in artists.itertuples() if row.gender}
    known = dict(entries)
    for row in () if settings.labels is None else own_labels(settings, list(entries)).itertuples():
        given = known.get(row.artist, Entry(row.artist))
        known[row.artist] = Entry(row.artist, row.name or given.name, row.mbid or given.mbid)
        if row.stated:
            genders.setdefault(row.artist, row.gender)
    own = {artist: replace(known[artist], gender=gender, source="user") for artist, gender in genders.items()}
    return {artist: known[artist] for artist in entries}, own


def find_labels(
    source: Any, *, output: str | Path | None = None, progress: Progress = silent, **options: Any
) -> FoundLabels:
    """Gender from MusicBrainz, for the artists of a plays file or of to-label.csv, as `fairloop labels` finds it."""
    source, settings = fetched(source)[0], settle(LabelSettings, options)
    _check_manners(settings)
    rows: dict[str, Entry] = {}
    if output is not None:
        output = output_path(output)
        refuse_inputs(output, inputs_of(source, settings))
        rows = read_entries(output) if output.exists() and not settings.overwrite else {}
    artists = artists_of(source, settings, progress)
    entries, own = _entries(artists, settings)
    rows |= own
    settled = {artist for artist, entry in rows.items() if entry.gender or entry.source == "user"}
    wanted = [entry for entry in list(entries.values())[: settings.top] if entry.artist not in settled]
    if wanted and not settings.by_name and not any(entry.mbid for entry in entries.values()):
        raise FairloopError("No artist here has a MusicBrainz id. Add an mbid column, or look names up with --by-name.")
    with _directory(settings, progress) as directory:
        rows |= {entry.artist: entry for entry in label(wanted, directory, settings.by_name, settings.bands)}
    ordered = [rows[artist] for artist in dict.fromkeys([*entries, *rows]) if artist in rows]
    if output is not None:
        write_entries(output, ordered)
    labelled = np.array([artist in rows and bool(rows[artist].gender) for artist in entries])
    plays = artists["plays"].to_numpy()
    of_plays = float(plays[labelled].sum() / plays.sum()) if plays.sum() else None
    return FoundLabels(
        pd.DataFrame(map(astuple, ordered), columns=COLUMNS), len(entries), float(labelled.mean()), of_plays
    )
