"""The groups of ids that arrive one list at a time, by the same join as a batch."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Artists, Catalogue, JoinKey
from fairloop.core.groups import Groups
from fairloop.core.names import POINT_ZERO
from fairloop.core.read_options import ReadOptions
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.catalogue import make_groups
from fairloop.data.inputs import Inputs
from fairloop.data.keys import Mentions
from fairloop.data.labelling import Labeller
from fairloop.formats.batch import id_text

_REMEMBERED = 1 << 20


def whole_id(value: object) -> str:
    text = id_text(value)
    return re.sub(POINT_ZERO, r"\1", text) if text.endswith(".0") else text


class ItemLookup(dict[object, int]):
    """`lookup[id]` is a row of `catalogue`, for an id of any type. It remembers what it has found.

    A rule needs only an item's group and perhaps its artist. So the catalogue has a row for each group, which stands
    in for its items, and one for each item whose artist matters.
    """

    def __init__(self, options: ReadOptions, key: JoinKey | None, artists: Sequence[str] | None) -> None:
        """`artists` is None where none matters. With a map of tracks, all do otherwise."""
        inputs = Inputs(options, None, None, {})
        labeller, labels = Labeller(inputs, Mentions(), key), inputs.labels
        assert labels
        self.labels, self.level = labels, inputs.level
        self.mapped = bool(labeller.credits and inputs.level == "track")
        self.through_map = self.mapped and inputs.by_artist
        tracks = labeller.catalogue(Vocabulary.of(labeller.credits.left)) if labeller.credits and self.mapped else None
        self._find: Callable[[str], int | None]
        if tracks and self.through_map:
            groups = tracks.groups
            self._find = dict(zip(tracks.item_ids, groups.codes.tolist(), strict=True)).get
        else:
            groups = make_groups(labels.names, labels.codes, options)
            join, codes = labeller.join(pa.array([], pa.string())), groups.codes.tolist()
            join.prepare()
            self._find = lambda text: codes[row] if (row := join.row(text)) >= 0 else None
        self._unlabelled = len(groups.names) - 1
        named, their_artists, rows = list(artists or ()), Vocabulary(pa.array(artists or (), pa.string())), None
        if tracks and artists is not None:
            named, their_artists, rows = list(tracks.item_ids), tracks.artists.ids, tracks.first_artists
        self._named = {item: row for row, item in enumerate(named, len(groups.names))}
        self.catalogue = self._catalogue(groups, named, their_artists, np.arange(len(named)) if rows is None else rows)

    def _catalogue(self, groups: Groups, named: list[str], artists: Vocabulary, rows: np.ndarray) -> Catalogue:
        """`rows` gives each named item's artist, or -1."""
        codes = np.array([*range(len(groups.names)), *map(self._group, named)], np.int16)
        items = len(groups.names) + np.flatnonzero(rows >= 0)
        credits = csr_matrix((np.ones(len(items)), (items, rows[rows >= 0])), (len(codes), len(artists)))
        about = Artists(
            artists, artists.ids, artists.ids, np.zeros(len(artists), np.int16), np.zeros(len(artists), bool)
        )
        ids = Vocabulary(pa.array([*groups.names, *named]))
        return Catalogue(
            ids,
            "track" if self.mapped else "artist",
            replace(groups, codes=codes),
            about,
            credits,
            self.mapped,
            codes == self._unlabelled,
        )

    def known(self, value: object) -> int | None:
        code = self._find(id_text(value))
        return self._find(whole_id(value)) if code is None else code

    def _group(self, value: object) -> int:
        return self._unlabelled if (code := self.known(value)) is None else code

    def __missing__(self, value: object) -> int:
        if len(self) >= _REMEMBERED:
            self.clear()
        self[value] = row = self._named.get(id_text(value)) or self._named.get(whole_id(value)) or self._group(value)
        return row
