"""Reading plays, and the artists' names and credits that some plays files carry."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.dataset import Reading
from fairloop.core.progress import Progress
from fairloop.data.pairs import PairCounter, Pairs
from fairloop.formats.batch import Batch, as_text, blank, flags
from fairloop.formats.columns import ARTIST_KEYS
from fairloop.formats.table import Table
from fairloop.formats.values import ranks, required, take_counts, take_times

BY_NAME = "name:"  # starts the id of an artist or a track that a published file names but does not number


@dataclass(frozen=True)
class Keys:
    """The columns that identify a table's items."""

    item: str
    artist: str | None  # where the items are tracks and the table names their artists
    level: str | None  # None where the column's name does not say

    @classmethod
    def of(cls, table: Table, level: str | None) -> "Keys":
        """A table that names both artists and tracks gives artists, unless tracks are wanted."""
        columns = table.columns
        artist = next((key for key in ARTIST_KEYS if key in columns), None)
        track = next((key for key in ("item", "track", "title") if key in columns), None)
        if track in ("item", "track") and artist == "name" and "artist" not in columns["name"].lower():
            artist = None if not table.layout else artist  # a bare "name" beside an id is the item's own
        if track == "item" and artist != "artist":
            artist = None
        if artist and (not track or level == "artist" or (level is None and track != "item")):
            return cls(artist, None, "artist")
        assert track
        return cls(track, artist, None if track == "item" and not artist else "track")


@dataclass(frozen=True, eq=False)
class Plays:
    pairs: Pairs
    credits: Pairs | None  # tracks by artists; `times` is the artist's place in the credit
    names: pa.Table | None  # artist, name
    reading: Reading


def take_ids(batch: Batch, keys: Keys) -> None:
    """Check the user, and leave the ids in the columns `item` and, for tracks, `artist`."""
    columns = batch.columns
    artist = keys.item if keys.level == "artist" else keys.artist
    if artist == "mbid" and "name" in columns:
        columns["mbid"] = _or_named(columns["mbid"], columns["name"])
    if "title" in columns and artist and keys.level == "track":
        titled = pc.binary_join_element_wise(as_text(columns[artist]), as_text(columns["title"]), " - ")
        titled = pc.if_else(pa.array(blank(columns["title"])), "", titled)
        columns[keys.item] = titled if keys.item == "title" else _or_named(columns[keys.item], titled)
    columns[keys.level or "item"] = columns[keys.item]
    required(batch, "user", keys.level or "item")
    batch.columns["item"] = batch.columns[keys.level or "item"]
    if keys.artist:
        batch.columns["artist"] = batch.columns[keys.artist]


def _or_named(ids: pa.Array, names: pa.Array) -> pa.Array:
    """Rows without an id are not all one artist: each takes its name instead."""
    unnumbered = blank(ids) & ~blank(names)
    if not unnumbered.any():
        return ids
    return pc.if_else(pa.array(unnumbered), pc.binary_join_element_wise(BY_NAME, as_text(names), ""), as_text(ids))


def id_fields(table: Table, keys: Keys) -> list[str]:
    fields = ["user", keys.item, *([keys.artist] if keys.artist else [])]
    fields += ["name"] if keys.level == "artist" or keys.artist else []
    fields += ["title", "guests"] if keys.artist and table.layout else []
    return [field for field in dict.fromkeys(fields) if field in table.columns]


def read_plays(table: Table, keys: Keys, timed: bool, progress: Progress) -> Plays:
    fields = [*id_fields(table, keys), "plays", *(["timestamp"] if timed else [])]
    pattern = table.layout and table.layout.user_pattern

    def count(batch: Batch) -> tuple[Pairs, Pairs | None, pa.Table | None]:
        if pattern:
            batch.drop(~flags(pc.match_substring_regex(batch.columns["user"], pattern)), "user is not an id")
        take_ids(batch, keys)
        if "plays" in batch.columns:
            take_counts(batch)
        if "timestamp" in batch.columns:
            take_times(batch, table.options.date_order)
        columns = batch.columns
        names = None
        if "name" in columns:
            names = _first_names(pa.table({key: as_text(columns[key]) for key in ("artist", "name")}))
        pairs = Pairs.of(columns["user"], columns["item"], columns.get("plays"), columns.get("timestamp"))
        return pairs, _credits(batch) if keys.artist else None, names

    plays, credits = PairCounter(), PairCounter()
    names: list[pa.Table] = []
    for pairs, credited, named in table.read(fields, count, progress):
        plays.add(pairs)
        if credited:
            credits.add(credited)
        if named:
            names.append(named)
            if sum(map(len, names[1:])) > 4 * len(names[0]):
                names = [_first_names(pa.concat_tables(names))]
    reading = table.reading(fields)
    all_names = _first_names(pa.concat_tables(names)) if names else None
    return Plays(plays.total(), credits.total() if keys.artist else None, all_names, reading)


def _first_names(names: pa.Table) -> pa.Table:
    first = names.group_by("artist", use_threads=False).aggregate([("name", "min")])
    return pa.table({"artist": first["artist"], "name": first["name_min"]})


def _credits(batch: Batch) -> Pairs:
    named = pa.array(~blank(batch.columns["artist"]))
    tracks, artists = batch.columns["item"].filter(named), batch.columns["artist"].filter(named)
    places = np.zeros(len(tracks))
    if (guests := batch.columns.get("guests")) is not None:
        of = np.asarray(pc.list_parent_indices(guests))
        tracks = pa.concat_arrays([tracks, batch.columns["item"].take(of)])
        artists = pa.concat_arrays([artists, guests.flatten()])
        places = np.append(places, 1 + np.arange(len(of)) - np.searchsorted(of, of))
    return Pairs.of(tracks, artists, None, pa.array(places))


def read_credits(table: Table) -> tuple[Pairs, Reading]:
    """A map from tracks to artists. A track's first artist has the lowest rank, or else the first row."""
    track = next(key for key in ("track", "item", "id") if key in table.columns)
    artist = next(key for key in ARTIST_KEYS if key in table.columns)
    fields = [track, artist, "rank"]

    def count(batch: Batch) -> Pairs:
        required(batch, track)
        batch.drop(blank(batch.columns[artist]), "no artist")
        places = batch.lines * 1e-10 + (ranks(batch) if "rank" in batch.columns else 0)
        return Pairs.of(batch.columns[track], batch.columns[artist], None, pa.array(places))

    credits = PairCounter()
    for pairs in table.read(fields, count):
        credits.add(pairs)
    reading = table.reading(fields)
    return credits.total(), reading
