"""The groups of ids that arrive one list at a time, by the same join as a batch."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import identity

from fairloop.core.dataset import Artists, Catalogue, JoinKey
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


class GroupLookup(dict[object, int]):
    """`lookup[id]` is a place in `groups.names`, for an id of any type. It remembers what it has found."""

    def __init__(self, options: ReadOptions, key: JoinKey | None) -> None:
        inputs = Inputs(options, None, None, {})
        labeller, labels = Labeller(inputs, Mentions(), key), inputs.labels
        assert labels
        self.labels, self.level = labels, inputs.level
        self.through_map = bool(labeller.credits and inputs.level == "track" and inputs.by_artist)
        self._find: Callable[[str], int | None]
        if labeller.credits and self.through_map:
            catalogue = labeller.catalogue(Vocabulary.of(labeller.credits.left))
            self.groups = catalogue.groups
            self._find = dict(zip(catalogue.items.ids.to_pylist(), self.groups.codes.tolist(), strict=True)).get
        else:
            self.groups = make_groups(labels.names, labels.codes, options)
            join, codes = labeller.join(pa.array([], pa.string())), self.groups.codes.tolist()
            join.prepare()
            self._find = lambda text: codes[row] if (row := join.row(text)) >= 0 else None

    @property
    def catalogue(self) -> Catalogue:
        """A rule needs only an item's group, so each group stands in for its items."""
        names = Vocabulary(pa.array(self.groups.names))
        groups = replace(self.groups, codes=np.arange(len(names), dtype=np.int16))
        artists = Artists(names, names.ids, names.ids, groups.codes)
        return Catalogue(names, "artist", groups, artists, identity(len(names), format="csr"), mapped=False)

    def known(self, value: object) -> int | None:
        code = self._find(id_text(value))
        return self._find(whole_id(value)) if code is None else code

    def __missing__(self, value: object) -> int:
        if len(self) >= _REMEMBERED:
            self.clear()
        code = self.known(value)
        self[value] = found = len(self.groups.names) - 1 if code is None else code
        return found
