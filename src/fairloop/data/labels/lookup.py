"""The labels of ids that arrive one list at a time, by the same join as a batch."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix, vstack

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import Artists, Catalogue, JoinKey
from fairloop.core.errors import FairloopError
from fairloop.core.groups import Attribute
from fairloop.core.limits import MAX_COMBINATIONS
from fairloop.core.names import POINT_ZERO
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.inputs import Inputs
from fairloop.data.keys import Mentions
from fairloop.data.labels.files import NO_LABEL, LabelColumn
from fairloop.data.labels.further import attribute_of
from fairloop.data.labels.grouping import make_groups
from fairloop.data.labels.join import LabelJoin
from fairloop.data.labels.labelling import Labeller
from fairloop.data.spellings import Spellings
from fairloop.formats.batch import id_text
from fairloop.formats.columns import column_key

_REMEMBERED = 1 << 20
_NO_IDS = pa.array([], pa.string())


def whole_id(value: object) -> str:
    text = id_text(value)
    return re.sub(POINT_ZERO, r"\1", text) if text.endswith(".0") else text


class _Finder(NamedTuple):
    """For one attribute."""

    stand_ins: Attribute  # an item for each value that matters; then one known to have none, and one that is missing
    find: Callable[[str], int | None]  # an id's stand-in, if the labels know the id

    def stand_in(self, value: object) -> int | None:
        place = self.find(id_text(value))
        return self.find(whole_id(value)) if place is None else place


class ItemLookup(dict[object, int]):
    """`lookup[id]` is a row of `catalogue`, for an id of any type. It remembers what it has found.

    A rule needs only an item's labels and perhaps its artist. So the catalogue has a row for each combination of
    labels, which stands in for its items, and one for each item whose artist matters.
    """

    def __init__(
        self,
        options: ReadOptions,
        keys: Sequence[JoinKey],
        artists: Sequence[str] | None,
        further: Mapping[str, Collection[str] | None],
    ) -> None:
        """`artists` is None where none matters. With a map of tracks, all do otherwise.

        `further` has the other attributes that are needed, each with the values to tell apart, or None for all.
        """
        inputs = Inputs(options, None, None, {})
        labeller = Labeller(inputs, Mentions(), keys)
        self.level, self.mapped = inputs.level, labeller.mapped
        self.through_map = self.mapped and any(file.of_artists for file in inputs.label_files)
        self._tracks = (
            labeller.catalogue(Vocabulary.of(labeller.credits.left)) if labeller.credits and self.mapped else None
        )
        self._ids = [] if self._tracks is None else [self._tracks.items.ids]
        self._finders = [self._own_finder(labeller, options)]
        self._finders += [self._further_finder(labeller, name, values, options) for name, values in further.items()]
        self._sizes = [len(finder.stand_ins.codes) for finder in self._finders]
        if (combinations := prod(self._sizes)) > MAX_COMBINATIONS:
            raise FairloopError(
                f"The goals tell {combinations:,} combinations of labels apart, past the limit of {MAX_COMBINATIONS:,}."
            )
        named, their_artists = list(artists or ()), Vocabulary(pa.array(artists or (), pa.string()))
        artist_rows = np.arange(len(named))
        if self._tracks and artists is not None:
            tracks = self._tracks
            named, their_artists, artist_rows = list(tracks.item_ids), tracks.artists.ids, tracks.first_artists
        self._named = {item: row for row, item in enumerate(named, combinations)}
        self.catalogue = self._catalogue(named, their_artists, artist_rows)

    def _own_finder(self, labeller: Labeller, options: ReadOptions) -> _Finder:
        column = labeller.column()
        if self._tracks and column.of_artists:
            self._groups = self._tracks.groups
            return _finder_of_tracks(self._tracks, self._tracks.attribute, None)
        self._groups = groups = make_groups(column.names, np.arange(len(column.names)), options)
        return self._finder_of_ids(labeller, column, groups.as_attribute(np.zeros(0, bool)), None)

    def _further_finder(
        self, labeller: Labeller, name: str, wanted: Collection[str] | None, options: ReadOptions
    ) -> _Finder:
        other_columns = labeller.other_columns()
        column, spellings = other_columns.column(name, self.mapped), Spellings.of(name, options.same)
        values = attribute_of(name, column.names, np.zeros(0, int), np.zeros(0, bool))
        keys = None if wanted is None else set(map(spellings.key, wanted))
        apart = None if keys is None else np.array([spellings.key(value) in keys for value in values.values])
        if self._tracks and column.of_artists:
            return _finder_of_tracks(self._tracks, other_columns.attribute(name, column, self._tracks), apart)
        return self._finder_of_ids(labeller, column, values, apart)

    def _finder_of_ids(
        self, labeller: Labeller, column: LabelColumn, values: Attribute, apart: np.ndarray | None
    ) -> _Finder:
        joins = [labeller.join(file, _NO_IDS) for file in column.files]
        for join, file in zip(joins, column.files, strict=True):
            join.prepare()
            self._ids.append(file.labels.keys[join.key.column or file.keys[0]])
        stand_ins, of_values = _stand_ins(values, apart)
        return _Finder(stand_ins, partial(_find, joins, column, of_values, len(stand_ins.codes) - 1))

    def _catalogue(self, named: list[str], artists: Vocabulary, artist_rows: np.ndarray) -> Catalogue:
        """`artist_rows` gives each named item's artist, or -1."""
        combinations = prod(self._sizes)
        rows = np.array([*range(combinations), *map(self._combination, named)])
        main, *further = (
            finder.stand_ins.of_items(places)
            for finder, places in zip(self._finders, np.unravel_index(rows, self._sizes), strict=True)
        )
        items = combinations + np.flatnonzero(artist_rows >= 0)
        credits = csr_matrix((np.ones(len(items)), (items, artist_rows[artist_rows >= 0])), (len(rows), len(artists)))
        about = Artists(
            artists, artists.ids, artists.ids, np.zeros(len(artists), np.int16), *np.zeros((2, len(artists)), bool)
        )
        missing = main.missing
        if named and self._tracks and self._groups is self._tracks.groups:  # with their guests
            about, missing = self._tracks.artists, np.append(missing[:combinations], self._tracks.missing)
            credits = vstack([credits[:combinations], self._tracks.credited], "csr")
        return Catalogue(
            Vocabulary(pa.array([""] * combinations + named)),
            "track" if self.mapped else "artist",
            self._groups.with_labels(main.codes),
            about,
            credits,
            self.mapped,
            missing,
            further={column_key(attribute.name): attribute for attribute in further},
        )

    def ids(self) -> list[str]:
        """All that the label files, or the map of tracks, hold."""
        return [text for text in Vocabulary.of(pa.chunked_array(self._ids)).ids.to_pylist() if text]

    def knows(self, value: object) -> bool:
        return any(finder.stand_in(value) is not None for finder in self._finders)

    def _combination(self, value: object) -> int:
        row = 0
        for finder, size in zip(self._finders, self._sizes, strict=True):
            stand_in = finder.stand_in(value)
            row = row * size + (size - 1 if stand_in is None else stand_in)
        return row

    def __reduce__(self) -> tuple[object, ...]:
        """Without what it remembers, to which other threads may be adding."""
        return dict.__new__, (type(self),), vars(self)

    def __missing__(self, value: object) -> int:
        if len(self) >= _REMEMBERED:
            self.clear()
        row = self._named.get(id_text(value)) or self._named.get(whole_id(value)) or self._combination(value)
        self[value] = row
        return row


def _find(
    joins: Sequence[LabelJoin], column: LabelColumn, of_values: np.ndarray, missing: int, text: str
) -> int | None:
    rows = [join.row(text) for join in joins]
    if max(rows) < 0:
        return None
    code, settled = column.code(rows)
    return missing - settled if code == NO_LABEL else int(of_values[code])


def _stand_ins(attribute: Attribute, apart: np.ndarray | None) -> tuple[Attribute, np.ndarray]:
    """Also gives each value's stand-in. Of the labelled values that are not told `apart`, the first stands for all."""
    unlabelled = len(attribute.values) - 1
    stands_for = np.arange(unlabelled)
    if apart is not None and len(rest := np.flatnonzero(attribute.labelled & ~apart)):
        stands_for[rest] = rest[0]
    kept, of_values = np.unique(stands_for, return_inverse=True)
    codes = np.append(kept, [unlabelled, unlabelled])
    return replace(attribute, codes=codes, missing=np.arange(len(codes)) == len(codes) - 1), of_values


def _finder_of_tracks(tracks: Catalogue, attribute: Attribute, apart: np.ndarray | None) -> _Finder:
    stand_ins, of_values = _stand_ins(attribute, apart)
    unlabelled = attribute.codes == len(of_values)
    of_tracks = np.append(of_values, len(stand_ins.codes) - 2)[attribute.codes] + (unlabelled & attribute.missing)
    return _Finder(stand_ins, dict(zip(tracks.item_ids, of_tracks.tolist(), strict=True)).get)
