"""All inputs of a run, and which of their columns join."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fairloop.core.dataset import Catalogue, Reading
from fairloop.core.errors import FairloopError
from fairloop.core.read_options import ReadOptions
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.catalogue import LabelJoin, credits_of, make_catalogue
from fairloop.data.joins import check_join, refuse_levels
from fairloop.data.labels import ARTIST_LABEL_KEYS, Labels, open_labels, read_labels
from fairloop.data.pairs import PairCounter, Pairs
from fairloop.data.plays import Keys, Plays, read_credits
from fairloop.formats.columns import ITEMS, PLAYS, RECS, TEST, named_columns, plain
from fairloop.formats.table import Table


class Inputs:
    """Opens every input and checks that they fit together, before any is read in full."""

    def __init__(self, options: ReadOptions, plays: Any, test: Any, recs: Mapping[str, Any]) -> None:
        self.options = options
        self.notes: list[str] = []
        self.readings: list[Reading] = []
        self.played = [Table(s, shape, options) for s, shape in ((plays, PLAYS), (test, TEST)) if s is not None]
        self.recs = {name: Table(source, RECS, options) for name, source in recs.items()}
        self.main = [*self.played, *self.recs.values()]
        self.layout = self.main[0].layout if self.main else None
        self.map = self._open_map()
        labels = None if options.labels is None else open_labels(options.labels, options)
        tables = [*self.main, *filter(None, [self.map, labels and labels[0]])]
        for field, name in named_columns(options).items():
            if not any(plain(table.columns.get(field)) == plain(name) for table in tables):
                raise FairloopError(f"--columns {field}={name}: no input that takes a {field} has that column.")
        self.labels: Labels | None = read_labels(*labels) if labels else None
        if self.labels and self.layout and self.labels.paper_file not in (None, self.layout.labels):
            raise FairloopError(
                f"{self.labels.reading.name} is the papers' {self.labels.paper_file}, whose ids are not those "
                f"of {self.layout.name}: matches would be coincidences. Use labels made for this data set."
            )
        wanted = options.level or ("track" if self.map or (self.labels and "track" in self.labels.keys) else None)
        self.keys = {table: Keys.of(table, wanted) for table in self.main}
        self.level = self._level()
        self.label_keys, self.by_artist = self._label_keys() if self.labels else ([], True)

    def _open_map(self) -> Table | None:
        source = self.options.items
        if source is None and self.layout and self.layout.tracks:
            beside = sorted(self.main[0].parts[0].parent.glob(f"{self.layout.tracks}*"))
            source = beside[0] if beside else None
        return None if source is None else Table(source, ITEMS, self.options)

    def _level(self) -> str | None:
        """Also sets `summed`: the tables that name tracks, whose plays are added up by artist."""
        asked = self.options.level
        self.summed = [t for t in self.played if self.map and asked == "artist" and self.keys[t].level != "artist"]
        level: str | None
        level, source = asked or ("track" if self.map else None), "--level" if asked else "--items"
        for table in self.main:
            own = self.keys[table].level
            if table not in self.summed:
                if self.map and not asked and own == "artist":
                    raise FairloopError(f"{table.name} names artists, so it needs no map. Leave out --items.")
                refuse_levels(f"{table.name} ({table.columns[self.keys[table].item]})", own, source, level)
                level, source = (level, source) if level else (own, table.name)
        return level

    def _label_keys(self) -> tuple[list[str], bool]:
        """The columns that the labels may be joined by, and whether they name artists rather than items."""
        assert self.labels
        have, name = list(self.labels.keys), self.labels.reading.name
        own = [key for key in have if key in ("track", "item")]
        mapped = self.map or any(keys.artist for keys in self.keys.values())
        if self.level == "track" and (own or not mapped):
            keys, theirs = own or [key for key in have if key == "id"], "artist"
            by_artist = False
        elif self.level is None and own:
            keys, theirs, by_artist = own, None, False
            self.level = "track" if "track" in own else None
        else:
            keys, theirs, by_artist = [key for key in ARTIST_LABEL_KEYS if key in have], "track", True
        if not keys:
            column = self.main[0].columns[self.keys[self.main[0]].item]
            key = self.labels.reading.columns[have[0]]
            refuse_levels(f"{self.main[0].name} ({column})", self.level, f"{name} ({key})", theirs)
        return keys, by_artist

    def credits(self, played: Sequence[Plays]) -> Pairs | None:
        if self.map:
            credits, reading = read_credits(self.map)
            self.readings.append(reading)
            return credits
        counter, carried = PairCounter(), [plays.credits for plays in played if plays.credits]
        for credits in carried:
            counter.add(credits)
        return counter.total() if carried else None

    def check_map(self, tracks: pa.Array, credits: Pairs) -> None:
        if self.map and self.main:
            self.notes += check_join("track", tracks, self.main[0].name, credits.left, self.map.name)

    def catalogue(self, items: Vocabulary, credits: Pairs | None, names: pa.Table | None) -> Catalogue:
        credited = None
        if credits and self.level == "track":
            self.check_map(items.ids, credits)
            credited = credits_of(items, credits, self.options.credit == "any")
            if orphans := int((credited[1].getnnz(axis=1) == 0).sum()):
                self.notes.append(f"{orphans:,} of {len(items):,} tracks have no artist in the map.")
        join = None
        if self.labels:
            ids = credited[0] if credited and self.by_artist else items
            source = self.map if self.map and self.by_artist else next(iter(self.main), None)
            what = "artist" if self.by_artist else "item"
            join = LabelJoin(self.labels, self.label_keys, ids, what, source.name if source else "the labels")
            self.notes += join.notes
            reading = self.labels.reading
            unused = {f"{what} not in the catalogue": join.unused} if join.unused else {}
            columns = {k: v for k, v in reading.columns.items() if k == join.key or k not in self.labels.keys}
            used, dropped = reading.used - join.unused, {**reading.dropped, **unused}
            self.readings.append(replace(reading, used=used, dropped=dropped, columns=columns))
        label_names = self.labels.names if self.labels else []
        level = self.level or "artist"
        return make_catalogue(items, level, credited, join, label_names, self.by_artist, names, self.options)
