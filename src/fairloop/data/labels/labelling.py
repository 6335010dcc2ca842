"""Giving a data set's items their artists and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.dataset import Catalogue, JoinKey, Reading
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.identity import Identities, whole
from fairloop.data.inputs import Inputs
from fairloop.data.keys import Mentions
from fairloop.data.labels.catalogue import Joined, credits_of, make_catalogue
from fairloop.data.labels.files import LabelColumn, LabelFile
from fairloop.data.labels.further import OtherColumns
from fairloop.data.labels.join import LabelJoin, settle_key
from fairloop.data.labels.near_misses import check_join
from fairloop.data.plays import read_map


class Labeller:
    """Holds what the inputs say of artists, and gathers the notes and the readings that come of it."""

    def __init__(self, inputs: Inputs, mentions: Mentions, keys: Sequence[JoinKey] = ()) -> None:
        """`keys` are those of a policy. They settle what the ids themselves leave open."""
        self._inputs, self._stored_keys = inputs, keys
        self.notes: list[str] = []
        self.readings: list[Reading] = []
        mentioned = mentions.artists()
        if inputs.map:
            mentions, reading = read_map(inputs.map)
            mentioned = [*mentioned, *mentions.artists()]
            self.readings.append(reading)
        self.identities = Identities(mentioned, inputs.artists_by_name())
        if merged := self.identities.merged:
            self.notes.append(f"{merged:,} artists have an id on only some of their rows; each counts as one artist.")
        credits = mentions.credits()
        self.credits = credits and replace(credits, left=whole(credits.left), right=self.artist_ids(credits.right))
        self.mapped = bool(self.credits and inputs.level == "track")

    def artist_ids(self, as_read: pa.Array) -> pa.Array:
        return whole(self.identities.final(as_read))

    def check_map(self, tracks: pa.Array) -> None:
        inputs = self._inputs
        if inputs.map and inputs.main and self.credits:
            self.notes += check_join("track", tracks, inputs.main[0].name, self.credits.left, inputs.map.name)

    def join(self, file: LabelFile, ids: pa.Array) -> LabelJoin:
        stored = self._stored_keys[min(file.number, len(self._stored_keys) - 1)] if self._stored_keys else None
        names, about = self._inputs.names(file.of_artists), self.identities.about if file.of_artists else {}
        if names is None and stored:
            names = stored.names
        numerals = pc.all(pc.ascii_is_decimal(ids)).as_py() is not False
        if stored and stored.column in file.keys and numerals:
            key = JoinKey(column=stored.column, names=names)
        else:
            key = settle_key(file.labels, file.keys, ids, names, about)
        about_file = {"headings": dict(file.labels.reading.columns), "through_map": self.mapped and file.of_artists}
        return LabelJoin(file.labels, file.keys, key.model_copy(update=about_file))

    def everything(self, items: pa.Array) -> pa.Array:
        """The ids of all else that the labels, or the map of tracks, know."""
        files = self._inputs.label_files
        if self.credits and self.mapped and files[0].of_artists:
            return self.credits.left
        known = items
        for file in (file for file in files if not (self.mapped and file.of_artists)):
            join = self.join(file, items)
            ids = file.labels.keys[join.key.column or file.keys[0]]
            rows = join.rows(known, self.identities.about, "item", self._inputs.main[0].name, len(files) == 1)[0]
            new = pc.and_(pc.not_equal(ids, ""), pc.invert(pc.is_in(ids, value_set=ids.take(rows[rows >= 0]))))
            known = pa.concat_arrays([known, pc.unique(ids.filter(new))])
        return known[len(items) :]

    def catalogue(self, items: Vocabulary) -> Catalogue:
        inputs, credited, joined = self._inputs, None, None
        if self.credits and self.mapped:
            self.check_map(items.ids)
            credited = credits_of(items, self.credits, inputs.options.credit == "any")
            if orphans := int((credited[1].getnnz(axis=1) == 0).sum()):
                self.notes.append(f"{orphans:,} of {len(items):,} tracks have no artist in the map.")
        if inputs.label_files:
            joined = self._joined(items, credited[0] if credited else items)
        return make_catalogue(items, inputs.level, credited, joined, self.identities.about, inputs.options)

    def _joined(self, items: Vocabulary, artists: Vocabulary) -> Joined:
        inputs, files, keys, rows = self._inputs, self._inputs.label_files, [], []
        for file in files:
            ids = (artists if file.of_artists else items).ids
            source = inputs.map if inputs.map and file.of_artists else inputs.main[0] if inputs.main else None
            what, about = ("artist", self.identities.about) if file.of_artists else ("item", {})
            join = self.join(file, ids)
            label_rows, notes = join.rows(ids, about, what, source.name if source else "the labels", len(files) == 1)
            self.notes += notes
            self.readings.append(_with_unused_rows(join, label_rows, f"{what} not in the catalogue"))
            keys.append(join.key)
            rows.append(label_rows)

        def of_the_artists(field: str) -> list[pa.Array]:
            return [
                file.labels.keys[field].take(pa.array(rows[file.number], mask=rows[file.number] < 0))
                for file in reversed(files)
                if field in file.labels.keys and (file.of_artists or not self.mapped)
            ]

        column = self.column()
        own_rows = [rows[file.number] for file in column.files]
        codes, settled = column.codes(own_rows)
        of_artists = column.of_artists or not self.mapped
        return Joined(
            column.names,
            codes,
            settled,
            of_artists,
            of_the_artists("name"),
            of_the_artists("mbid"),
            tuple(keys),
            column.not_found(own_rows) if of_artists else None,
        )

    def column(self) -> LabelColumn:
        """Of the run's own attribute."""
        return LabelColumn([file for file in self._inputs.label_files if file.labels.has_attribute], self.mapped)

    def other_columns(self) -> OtherColumns:
        return OtherColumns(self._inputs.label_files, self._inputs.options, self.identities.about)


def _with_unused_rows(join: LabelJoin, rows: np.ndarray, reason: str) -> Reading:
    """A row that repeats a used one counts as used."""
    reading, keys = join.labels.reading, join.labels.keys
    used = np.zeros(reading.used, bool)
    used[rows[rows >= 0]] = True
    if join.key.column:
        ids = keys[join.key.column]
        used |= np.asarray(pc.and_(pc.is_in(ids, value_set=ids.filter(used)), pc.not_equal(ids, "")))
    unused: Mapping[str, int] = {} if used.all() else {reason: int((~used).sum())}
    return replace(reading, used=int(used.sum()), dropped={**reading.dropped, **unused})
