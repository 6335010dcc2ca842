"""All inputs of a run, and which of their columns join."""

from collections.abc import Mapping
from typing import Any

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.errors import FairloopError
from fairloop.core.groups import SURFACE
from fairloop.data.keys import ArtistKeys, Keys, holds_names
from fairloop.data.labels.files import LabelFile
from fairloop.data.labels.near_misses import refuse_levels
from fairloop.data.labels.reading import ARTIST_LABEL_KEYS, Labels, open_label_files, read_labels
from fairloop.formats.columns import (
    CATALOGUE,
    EACH_FILE,
    EACH_LIST,
    ITEMS,
    PLAYS,
    RECS,
    TEST,
    NoHeader,
    Shape,
    named_columns,
    plain,
)
from fairloop.formats.table import Table


class Inputs:
    """Opens every input and checks that they fit together, before any is read in full."""

    def __init__(self, options: ReadOptions, plays: Any, test: Any, recs: Mapping[str, Any]) -> None:
        self.options = options
        self._headless: list[NoHeader] = []
        self.played = self._open((plays, PLAYS), (test, TEST))
        lists = self._open(*((source, RECS) for source in recs.values()))
        self.labels_are_catalogue = isinstance(options.catalogue, str) and options.catalogue == "labels"
        self.catalogue = [] if self.labels_are_catalogue else self._open((options.catalogue, CATALOGUE))
        self.main = [*self.played, *lists, *self.catalogue]
        self.layout = self.main[0].layout if self.main else None
        self.map = next(iter(self._open((self._map_source(), ITEMS))), None)
        self._refuse_headless()
        self.recs = dict(zip(recs, lists, strict=True))
        opened = open_label_files(options)
        tables = [*self.main, *filter(None, [self.map]), *(table for table, _ in opened)]
        for field, name in named_columns(options).items():
            if (
                name not in ("", EACH_FILE, EACH_LIST)
                and not (field == SURFACE and lists)
                and not any(plain(table.columns.get(field)) == plain(name) for table in tables)
            ):
                raise FairloopError(f"--columns {field}={name}: no input that takes a {field} has that column.")
        files = [read_labels(*file) for file in opened]
        for labels in files:
            if self.layout and labels.paper_file not in (None, self.layout.labels):
                raise FairloopError(
                    f"{labels.reading.name} is the papers' {labels.paper_file}, whose ids are not those "
                    f"of {self.layout.name}: matches would be coincidences. Use labels made for this data set."
                )
        of_tracks = self.map or any("track" in labels.keys for labels in files)
        self.keys = {table: Keys.of(table, options.level or ("track" if of_tracks else None)) for table in self.main}
        self.level = self._level()
        self.label_files = [
            LabelFile(options.labels[number], number, labels, *self._label_keys(labels))
            for number, labels in enumerate(files)
        ]

    def _open(self, *sources: tuple[Any, Shape]) -> list[Table]:
        tables = []
        for source, shape in sources:
            try:
                tables += [] if source is None else [Table(source, shape, self.options)]
            except NoHeader as error:
                self._headless.append(error)
        return tables

    def _refuse_headless(self) -> None:
        """One tool mostly wrote them all, so one message settles them all."""
        if self._headless:
            options = " ".join(dict.fromkeys(error.option for error in self._headless))
            raise NoHeader(" ".join(error.cause for error in self._headless), options)

    def _map_source(self) -> Any:
        if self.options.items is None and self.layout and self.layout.tracks:
            return min(self.main[0].parts[0].file.parent.glob(f"{self.layout.tracks}*"), default=None)
        return self.options.items

    def _level(self) -> str | None:
        """Also sets `summed`: the tables that name tracks, whose plays are added up by artist."""
        asked = self.options.level
        self.summed = [t for t in self.played if self.map and asked == "artist" and self.keys[t].level != "artist"]
        level: str | None
        level, source = asked or ("track" if self.map else None), "--level" if asked else "--items"
        for table in self.main:
            table_level = self.keys[table].level
            if table not in self.summed:
                if self.map and not asked and table_level == "artist":
                    raise FairloopError(f"{table.name} names artists, so it needs no map. Leave out --items.")
                refuse_levels(f"{table.name} ({table.columns[self.keys[table].item]})", table_level, source, level)
                level, source = (level, source) if level else (table_level, table.name)
        return level

    def _label_keys(self, labels: Labels) -> tuple[list[str], bool]:
        """The columns that the labels may be joined by, and whether they name artists rather than items."""
        have, name = list(labels.keys), labels.reading.name
        item_keys = [key for key in have if key in ("track", "item")]
        mapped = self.map or any(keys.artist for keys in self.keys.values())
        if self.level == "track" and (item_keys or not mapped):
            keys, theirs = item_keys or [key for key in have if key == "id"], "artist"
            by_artist = False
        elif self.level is None and item_keys:
            keys, theirs, by_artist = item_keys, None, False
            self.level = "track" if "track" in item_keys else None
        else:
            keys, theirs, by_artist = [key for key in ARTIST_LABEL_KEYS if key in have], "track", True
        if not keys:
            column = self.main[0].columns[self.keys[self.main[0]].item]
            key = labels.reading.columns[have[0]]
            refuse_levels(f"{self.main[0].name} ({column})", self.level, f"{name} ({key})", theirs)
        return keys, by_artist

    def artist_keys(self) -> list[tuple[Table, ArtistKeys]]:
        """Each table that names artists."""
        keys = [(table, table_keys.artist) for table, table_keys in self.keys.items()]
        keys += [(self.map, ArtistKeys.of(self.map))] if self.map else []
        return [(table, artist) for table, artist in keys if artist]

    def artists_by_name(self) -> bool:
        """Whether names stay the artists' ids, though some file has MusicBrainz ids beside them."""
        keys = [artist for _, artist in self.artist_keys()]
        beside = [artist for artist in keys if artist.id == "mbid"]
        return bool(beside) and all(artist.name == "artist" for artist in beside)

    def names(self, of_artists: bool) -> bool | None:
        """Whether the ids that meet the labels are names; None where no heading says."""
        if of_artists and self.artists_by_name():
            return True
        if of_artists and self.artist_keys():
            kinds = {holds_names(artist.id, table.columns[artist.id]) for table, artist in self.artist_keys()}
        else:
            kinds = {holds_names(keys.item, table.columns[keys.item]) for table, keys in self.keys.items()}
        return False if False in kinds else True if True in kinds else None
