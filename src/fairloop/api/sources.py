"""`fetch` and `find_labels`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from fairloop.api.inputs import inputs_of
from fairloop.core.config.given import FilePath, Input, LabelInput, OneOrMore
from fairloop.core.config.options import given, keywords
from fairloop.core.config.settings import LabelSettings, settle
from fairloop.core.errors import FairloopError
from fairloop.core.system.files import output_path
from fairloop.core.system.progress import Progress, silent
from fairloop.data.labels.artists import artists_of, own_labels
from fairloop.data.labels.genders import BAND, SETTLED, stated
from fairloop.formats.write import refuse_inputs
from fairloop.sources.datasets import DATA_SETS, cache_folder, fetched, set_name
from fairloop.sources.fetch import fetch_set
from fairloop.sources.http import Http
from fairloop.sources.label_file import COLUMNS, SAMPLE_COLUMNS, read_entries, write_entries
from fairloop.sources.labelling import Entry, label
from fairloop.sources.musicbrainz import ADDRESS, Cache, Directory, Dump, Service


def _sets(name: str) -> list[str]:
    name = set_name(name)
    return [name, *(["gender"] if DATA_SETS[name].labels else [])]


def terms(name: str) -> str:
    return "\n".join(f"Terms of {dataset}: {DATA_SETS[dataset].terms}" for dataset in _sets(name))


def fetch(name: str, *, mirror: str | None = None, progress: Progress = silent) -> Path:
    """Download a public data set and its labels into the cache, and return its folder. See its licence terms."""
    folders = [fetch_set(dataset, mirror, progress) for dataset in _sets(name)]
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
    files = (own_labels(source, settings.reading, list(entries)) for source in reversed(settings.labels))
    for row in (row for file in files for row in file.itertuples()):
        read = known.get(row.artist, Entry(row.artist))
        known[row.artist] = Entry(row.artist, row.name or read.name, row.mbid or read.mbid)
        if row.stated:
            genders.setdefault(row.artist, row.gender)
    corrections = {artist: replace(known[artist], gender=gender, source="user") for artist, gender in genders.items()}
    return {artist: known[artist] for artist in entries}, corrections


@keywords
def find_labels(
    source: Input,
    *,
    output: FilePath | None = None,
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
    layout: str | None = None,
    top: int | None = None,
    contact: str | None = None,
    musicbrainz: str | None = None,
    rate: float | None = None,
    dump: FilePath | None = None,
    by_name: bool | None = None,
    bands: bool | None = None,
    overwrite: bool | None = None,
) -> FoundLabels:
    """Look up artists' gender in MusicBrainz, as `fairloop labels` does.

    Args:
        source: Plays, a run's to-label.csv or label-sample.csv, or a list of artists.
        output: The labels file to write.
        progress: Is told how far the work is.

    Keyword Args:
        labels: Your own labels and corrections, which win over MusicBrainz's; or a list of them.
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
        layout: The published layout of the plays, where the file's name does not tell.
        top: Look up only this many artists: the most played, or the first of to-label.csv.
        contact: Your e-mail address or web page, which MusicBrainz requires of every caller.
        musicbrainz: The address of a mirror's web service, up to and including /ws/2.
        rate: Requests a second. Above 1 for a mirror only. Default: 1.0.
        dump: Work offline, from artist.tar.xz of MusicBrainz's JSON dumps.
        by_name: Look up artists without an id by name. Only a single exact match counts, and it may be a namesake.
        bands: Give a band its members' gender, or where they differ, how many have each.
        overwrite: Start the output afresh. Otherwise the labels already in it are kept.
    """
    settings, source = settle(LabelSettings, given(LabelSettings, locals())), fetched(source)[0]
    _check_manners(settings)
    rows: dict[str, Entry] = {}
    if output is not None:
        output = output_path(output)
        refuse_inputs(output, inputs_of(source, settings))
        rows = read_entries(output) if output.exists() and not settings.overwrite else {}
    artists = artists_of(source, settings.reading, progress)
    if rows and (artists["chance"] != "").any() and not rows.keys() <= set(artists["artist"]):
        raise FairloopError(f"{output} holds other artists than this sample. Choose another output.")
    entries, corrections = _entries(artists, settings)
    rows |= corrections
    again = ("", BAND) if settings.bands else ("",)
    settled = {artist for artist, entry in rows.items() if entry.gender not in again or entry.source == "user"}
    wanted = [entry for entry in list(entries.values())[: settings.top] if entry.artist not in settled]
    if wanted and not settings.by_name and not any(entry.mbid for entry in entries.values()):
        raise FairloopError("No artist here has a MusicBrainz id. Add an mbid column, or look names up with --by-name.")
    with _directory(settings, progress) as directory:
        rows |= {entry.artist: entry for entry in label(wanted, directory, settings.by_name, settings.bands)}
    ordered, columns = [rows[artist] for artist in dict.fromkeys([*entries, *rows]) if artist in rows], COLUMNS
    if (artists["chance"] != "").any():  # a sample keeps its rows, and gains none
        chances = zip(artists["artist"], artists["chance"], strict=True)
        ordered = [replace(rows.get(artist, entries[artist]), chance=chance) for artist, chance in chances]
        columns = SAMPLE_COLUMNS
    if output is not None:
        write_entries(Path(output), ordered, columns)
    labelled = np.array(
        [artist in rows and stated(rows[artist].gender) not in (None, "", *SETTLED.values()) for artist in entries]
    )
    plays = artists["plays"].to_numpy()
    of_plays = float(plays[labelled].sum() / plays.sum()) if plays.sum() else None
    return FoundLabels(
        pd.DataFrame(map(asdict, ordered), columns=columns), len(entries), float(labelled.mean()), of_plays
    )
