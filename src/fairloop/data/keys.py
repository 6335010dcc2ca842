"""Which columns identify a table's items and artists, and what its rows say of those artists."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.names import BETWEEN_ARTISTS, NO_MBID
from fairloop.data.pairs import PairCounter, Pairs, encoded
from fairloop.formats.batch import Batch, as_text, blank, flags, is_text
from fairloop.formats.columns import ARTIST_KEYS, plain
from fairloop.formats.readers.typed import guests_of
from fairloop.formats.table import Table

TRACK_KEYS = "item", "track", "title"
BY_NAME = "name:"  # starts the id of an artist or a track that a row names but does not number


def holds_names(field: str, column: str) -> bool | None:
    """Whether a column is one of names or of ids, as far as its heading says."""
    if field in ("item", "id"):
        return None
    return field == "name" or (field == "artist" and plain(column) in ("artist", "artists"))


@dataclass(frozen=True)
class ArtistKeys:
    """The field that tells artists apart, and those that say more of them."""

    id: str
    name: str | None
    mbid: str | None

    @classmethod
    def of(cls, table: Table) -> ArtistKeys | None:
        columns = table.columns
        present = [field for field in ARTIST_KEYS if field in columns]
        if present == ["artist", "mbid"] and holds_names("artist", columns["artist"]):
            return cls("mbid", "artist", None)  # namesakes share a name, but no id
        if not present:
            return None
        return cls(present[0], "name" if "name" in present else None, "mbid" if "mbid" in present[1:] else None)

    @property
    def fields(self) -> list[str]:
        return [field for field in (self.id, self.name, self.mbid) if field]

    def take(self, batch: Batch) -> None:
        """Leave the columns `artist`, and where they are known `name`, `mbid` and `guests`."""
        columns = batch.columns
        if "mbid" in columns and is_text(columns["mbid"]) and (zeros := pc.equal(columns["mbid"], NO_MBID)).true_count:
            columns["mbid"] = pc.if_else(zeros, "", columns["mbid"])
        if self.name and guests_of(self.id) in columns:
            columns[self.name] = _first_names(as_text(columns[self.name]), columns[guests_of(self.id)])
        taken = {to: columns[field] for to, field in (("name", self.name), ("mbid", self.mbid)) if field}
        taken["artist"] = (
            _or_named(columns[self.id], taken["name"]) if self.id == "mbid" and self.name else columns[self.id]
        )
        if guests_of(self.id) in columns:
            taken["guests"] = columns[guests_of(self.id)]
        batch.columns = {field: column for field, column in columns.items() if field not in ARTIST_KEYS} | taken


@dataclass(frozen=True)
class Keys:
    """The fields that identify a table's items."""

    item: str
    artist: ArtistKeys | None  # of the items themselves, or where those are tracks, of their artists
    level: str | None  # None where the column's name does not say
    fields: tuple[str, ...]  # all that `take` needs
    log: bool = False  # of all that was played, so that a row without an artist is no music

    @classmethod
    def of(cls, table: Table, level: str | None) -> Keys:
        """A table that names both artists and tracks gives artists, unless tracks are wanted."""
        columns, artist = table.columns, ArtistKeys.of(table)
        track = next((key for key in TRACK_KEYS if key in columns), None)
        if artist and track in ("item", "track") and artist.id == "name" and "artist" not in columns["name"].lower():
            artist = artist if table.layout else None  # a bare "name" beside an id is the item's own
        if track == "item" and "artist" not in columns:
            artist = None
        if artist and (not track or level == "artist" or (level is None and track != "item")):
            item, level = artist.id, "artist"
        else:
            item, level = track or "id", None if track in ("item", None) and not artist else "track"
        titled = ["title"] if artist and level == "track" else []
        fields = dict.fromkeys(["user", item, *(artist.fields if artist else ()), *titled, "episode"])
        log = "episode" in columns or (level is not None and not columns.keys().isdisjoint(("timestamp", "date")))
        return cls(item, artist, level, tuple(field for field in fields if field in columns), log)

    def take(self, batch: Batch) -> None:
        """Check the ids, and leave the items' in the column `item`."""
        if self.artist:
            self.artist.take(batch)
        columns, what = batch.columns, self.level or "item"
        if self.level != "artist":
            columns[what] = columns[self.item]
        if "title" in self.fields and self.artist:
            titled = pc.binary_join_element_wise(as_text(columns["artist"]), as_text(columns["title"]), " - ")
            titled = pc.if_else(pa.array(blank(columns["title"])), "", titled)
            columns[what] = titled if self.item == "title" else _or_named(columns[what], titled)
        batch.require(*(["user"] if "user" in self.fields else []))
        if self.log and not batch.dirty:
            batch.drop(blank(batch.columns[what]), f"no {what}, as for a podcast")
        batch.require(what)
        batch.columns["item"] = batch.columns[what]

    def mentions(self, batch: Batch) -> Mentions:
        """Call it once no more rows will be dropped."""
        columns = batch.columns
        if self.artist and self.level == "artist" and len(self.artist.fields) > 1:
            columns["item"] = columns["artist"] = columns["artist"].dictionary_encode()  # hashed once, for both
        return Mentions.of(batch, self.artist, np.zeros(len(batch)) if self.level == "track" else None)


def _first_names(credits: pa.Array, guests: pa.Array) -> pa.Array:
    """Beside the ids of several artists stands the name of them all. Gives the first one's, where that is clear."""
    counts = np.asarray(pc.list_value_length(guests).fill_null(0))
    if not (shared := counts > 0).any():
        return credits
    shared_credits = credits.filter(shared)
    clear = np.asarray(pc.count_substring_regex(shared_credits, BETWEEN_ARTISTS)) == counts[shared]
    firsts = pc.list_element(pc.split_pattern_regex(shared_credits, BETWEEN_ARTISTS, max_splits=1), 0)
    return pc.replace_with_mask(credits, pa.array(shared), pc.if_else(pa.array(clear), firsts, ""))


def _or_named(ids: pa.Array, names: pa.Array) -> pa.Array:
    """Rows without an id are not all one artist: each takes its name instead."""
    unnumbered = blank(ids) & ~blank(names)
    if not unnumbered.any():
        return ids
    return pc.if_else(pa.array(unnumbered), pc.binary_join_element_wise(BY_NAME, as_text(names), ""), as_text(ids))


class Mentions:
    """What rows say of artists beside their plays or their places: their names and ids, and their tracks."""

    def __init__(self) -> None:
        self._artists: list[pa.Table] = []
        self._credits: PairCounter | None = None

    @classmethod
    def of(cls, batch: Batch, keys: ArtistKeys | None, places: np.ndarray | None) -> Mentions:
        """`places` orders the artists of a track; it is None where the items are no tracks."""
        mentions, columns = cls(), batch.columns
        if not keys or not len(batch):
            return mentions
        if keys.name or keys.mbid:
            mentions._artists.append(_about(columns, keys))
        if places is not None:
            named = pa.array(~blank(columns["artist"]))
            mentions.add_credits(
                Pairs.of(
                    columns["item"].filter(named), columns["artist"].filter(named), None, pa.array(places).filter(named)
                )
            )
            if "guests" in columns and len(of := np.asarray(pc.list_parent_indices(columns["guests"]))):
                later = places[of] + 1 + np.arange(len(of)) - np.searchsorted(of, of)
                guests = as_text(columns["guests"].flatten())
                mentions.add_credits(Pairs.of(columns["item"].take(of), guests, None, pa.array(later)))
        return mentions

    def add_credits(self, credits: Pairs) -> None:
        self._credits = self._credits or PairCounter()
        self._credits.add(credits)

    def add(self, other: Mentions) -> None:
        self._artists += other._artists
        if self._artists and sum(map(len, self._artists[1:])) > 4 * len(self._artists[0]):
            self._artists = [distinct_rows(pa.concat_tables(self._artists))]
        if credits := other.credits():
            self.add_credits(credits)

    def artists(self) -> list[pa.Table]:
        """Tables of `artist`, `name` and `mbid`."""
        return self._artists

    def credits(self) -> Pairs | None:
        """Tracks by artists, whose `times` is the artist's place in the credit. Call it once, at the end."""
        return self._credits.total().distinct() if self._credits else None


def _about(columns: dict[str, pa.Array], keys: ArtistKeys) -> pa.Table:
    about: dict[str, pa.Array] = {field: as_text(columns[field]) for field in ("name", "mbid") if field in columns}
    rows = distinct_rows(pa.table({"artist": columns["artist"], **about}))
    nothing = pa.repeat("", len(rows))
    mbids = pc.if_else(pc.starts_with(rows["artist"], BY_NAME), "", rows["artist"]) if keys.id == "mbid" else nothing
    name, mbid = (rows[field] if field in about else other for field, other in (("name", nothing), ("mbid", mbids)))
    return pa.table({"artist": rows["artist"], "name": name, "mbid": mbid})


def distinct_rows(table: pa.Table) -> pa.Table:
    """Of `artist` and some texts. Few rows say something else than their artist's first, so only those are grouped."""
    ids, codes = encoded(table["artist"].combine_chunks())
    representative = np.empty(len(ids), np.int64)
    representative[codes] = np.arange(len(codes))
    texts = {field: table[field].combine_chunks() for field in table.column_names if field != "artist"}
    firsts = {field: column.take(representative) for field, column in texts.items()}
    other = np.flatnonzero(np.any([flags(pc.not_equal(texts[field], firsts[field].take(codes))) for field in texts], 0))
    distinct = pa.table({"artist": ids, **firsts})
    if not len(other):
        return distinct
    rest = pa.table({"artist": ids.take(codes[other]), **{field: texts[field].take(other) for field in texts}})
    rest = rest.group_by(rest.column_names, use_threads=False).aggregate([]).select(distinct.column_names)
    return pa.concat_tables([distinct, rest])
