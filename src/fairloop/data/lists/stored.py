"""Supplied lists on disk, once they are checked.

Lists are stored as long as they are. Those of like length share a block, so a few long ones cost no more than
their own rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.block import BLOCK_SIZE, END, Carried, ListBlock, ListIndex, falling
from fairloop.data.lists.checks import pinned_items
from fairloop.data.lists.columns import ListColumns, output_name
from fairloop.data.lists.runs import load_table

BY = "by "  # before a name given to --by, for its stored column
_MOST_PLACES = 1 << 21  # in a block of several pieces


class Piece(NamedTuple):
    """A stored table with a row for each list."""

    file: Path
    size_class: int
    lists: int
    width: int


@dataclass(frozen=True, eq=False)
class StoredLists:
    files: Sequence[Sequence[Path]]  # of each block
    longest: int
    scored: bool
    count: int
    columns: tuple[str, ...]  # written out with the lists
    ids: tuple[str, ...]  # the fields of those among them that tell lists apart
    by: tuple[str, ...]  # the names given to --by
    carried: pa.Schema | None
    surface: str | None  # the column that says where a list is shown

    @classmethod
    def of(cls, pieces: Sequence[Piece], scored: bool, columns: ListColumns, carried: pa.Schema | None) -> StoredLists:
        blocks: list[list[Piece]] = []
        for piece in sorted(pieces, key=lambda piece: piece.size_class):
            last = blocks[-1] if blocks and blocks[-1][0].size_class == piece.size_class else []
            lists = piece.lists + sum(other.lists for other in last)
            if last and lists <= BLOCK_SIZE and lists * piece.width <= _MOST_PLACES:
                last.append(piece)
            else:
                blocks.append([piece])
        files = [[piece.file for piece in block] for block in blocks]
        longest, count = max(piece.width for piece in pieces), sum(piece.lists for piece in pieces)
        return cls(
            files, longest, scored, count, columns.written, columns.ids, tuple(columns.by), carried, columns.surface
        )

    @property
    def blocks(self) -> int:
        return len(self.files)

    def _table(self, number: int) -> pa.Table:
        return pa.concat_tables(map(load_table, self.files[number]))

    def index(self, number: int) -> ListIndex:
        return self._index(number, self._table(number))

    def _index(self, number: int, table: pa.Table) -> ListIndex:
        ids = pa.table({output_name(field[1:]): table[field] for field in self.ids}) if self.ids else None
        by = {name: table[BY + name] for name in self.by}
        return ListIndex(
            number, table["listener"].to_numpy().copy(), ids, by, pc.list_value_length(table["items"]).to_numpy() > 0
        )

    def block(self, number: int) -> ListBlock:
        table = self._table(number)
        lengths = pc.list_value_length(table["items"]).to_numpy()
        filled = np.arange(max(1, lengths.max())) < lengths[:, None]

        def dense(name: str, padding: np.generic) -> np.ndarray:
            values = pc.list_flatten(table[name]).to_numpy()
            if len(values) == filled.size:
                return values.reshape(filled.shape).astype(padding.dtype)
            matrix = np.full(filled.shape, padding)
            matrix[filled] = values
            return matrix

        items = dense("items", np.int32(END))
        scores = given = pinned = None
        if self.scored:
            scores = given = dense("scores", table["scores"].type.value_type.to_pandas_dtype()(0))
        if given is not None and len(disordered := np.flatnonzero(table["disordered"].to_numpy())):
            scores, pinned = given.copy(), np.zeros(given.shape, bool)
            for row in disordered:
                scores[row, : lengths[row]] = falling(given[row, : lengths[row]])
                real = np.flatnonzero(items[row] >= 0)
                pinned[row, real] = pinned_items(given[row, real].astype(float))
        clicks = dense("clicks", np.float32(0)) if "clicks" in table.column_names else None
        carried = None
        if self.carried:
            rows = np.where(filled, np.cumsum(filled).reshape(filled.shape) - 1, END)
            carried = Carried(pa.Table.from_struct_array(pc.list_flatten(table["carried"])), rows)
        return ListBlock(self._index(number, table), items, scores, given, clicks, carried, pinned)
