"""Giving a data set's items their artists and labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.dataset import Catalogue, JoinKey, Reading
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.catalogue import Joined, credits_of, make_catalogue
from fairloop.data.identity import Identities, whole
from fairloop.data.inputs import Inputs
from fairloop.data.join import LabelJoin, settle_key
from fairloop.data.keys import Mentions
from fairloop.data.near_misses import check_join
from fairloop.data.plays import read_map


class Labeller:
    """Holds what the inputs say of artists, and gathers the notes and the readings that come of it."""

    def __init__(self, inputs: Inputs, mentions: Mentions, key: JoinKey | None = None) -> None:
        """`key` is that of a policy. It settles what the ids themselves leave open."""
        self._inputs, self._stored_key = inputs, key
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

    def artist_ids(self, as_read: pa.Array) -> pa.Array:
        return whole(self.identities.final(as_read))

    def check_map(self, tracks: pa.Array) -> None:
        inputs = self._inputs
        if inputs.map and inputs.main and self.credits:
            self.notes += check_join("track", tracks, inputs.main[0].name, self.credits.left, inputs.map.name)

    def join(self, ids: pa.Array) -> LabelJoin:
        inputs, stored = self._inputs, self._stored_key
        assert inputs.labels
        names, about = inputs.names(inputs.by_artist), self.identities.about if inputs.by_artist else {}
        if names is None and stored:
            names = stored.names
        numerals = pc.all(pc.ascii_is_decimal(ids)).as_py() is not False
        if stored and stored.column in inputs.label_keys and numerals:
            return LabelJoin(inputs.labels, inputs.label_keys, JoinKey(column=stored.column, names=names))
        return LabelJoin(
            inputs.labels, inputs.label_keys, settle_key(inputs.labels, inputs.label_keys, ids, names, about)
        )

    def everything(self, items: pa.Array) -> pa.Array:
        """The ids of all else that the labels, or the map of tracks, know."""
        inputs = self._inputs
        assert inputs.labels
        if self.credits and inputs.level == "track" and inputs.by_artist:
            return self.credits.left
        join, about = self.join(items), self.identities.about
        ids = inputs.labels.keys[join.key.column or inputs.label_keys[0]]
        rows = join.rows(items, about, "item", inputs.main[0].name)[0]
        return ids.filter(pc.and_(pc.not_equal(ids, ""), pc.invert(pc.is_in(ids, value_set=ids.take(rows[rows >= 0])))))

    def catalogue(self, items: Vocabulary) -> Catalogue:
        inputs, credited, joined = self._inputs, None, None
        if self.credits and inputs.level == "track":
            self.check_map(items.ids)
            credited = credits_of(items, self.credits, inputs.options.credit == "any")
            if orphans := int((credited[1].getnnz(axis=1) == 0).sum()):
                self.notes.append(f"{orphans:,} of {len(items):,} tracks have no artist in the map.")
        if labels := inputs.labels:
            ids = (credited[0] if credited and inputs.by_artist else items).ids
            source = inputs.map if inputs.map and inputs.by_artist else inputs.main[0] if inputs.main else None
            what, about = ("artist", self.identities.about) if inputs.by_artist else ("item", {})
            join = self.join(ids)
            rows, notes = join.rows(ids, about, what, source.name if source else "the labels")
            self.notes += notes
            self.readings.append(_with_unused_rows(join, rows, f"{what} not in the catalogue"))
            joined = Joined(labels, rows, join.key, inputs.by_artist or credited is None)
        return make_catalogue(items, inputs.level, credited, joined, self.identities.about, inputs.options)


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
