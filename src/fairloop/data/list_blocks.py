"""The second pass over supplied lists: a range of listeners gathers its rows from every run, and is checked and stored.

Lists are stored as long as they are. Those of like length share a block, so a few long ones cost no more than
their own rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from fairloop.core.block import BLOCK_SIZE, EMPTY_PLACE, END, ListBlock, ListIndex, falling
from fairloop.core.limits import MAX_DEPTH
from fairloop.data.list_runs import SortedRun, load_table, save_table

_SHORT = 128  # places; longer lists go by powers of two
_MOST_PLACES = 1 << 21  # in a block of several pieces

Stretch = tuple[SortedRun, int, int]  # a run, the first of some of its listeners, and how many


class Fault(NamedTuple):
    kind: Literal["long", "item twice", "rank twice", "gap", "no place", "several lists"]
    user: int
    item: int
    detail: str = ""


class Piece(NamedTuple):
    """A stored table with a row for each list."""

    file: Path
    size_class: int
    lists: int
    width: int


@dataclass
class Gathered:
    pieces: list[Piece] = field(default_factory=list)
    lists: int = 0
    disordered: int = 0  # lists whose scores do not follow their ranks
    items: int = 0
    heard: int = 0  # listed items that their listener has played

    def add(self, other: "Gathered") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass(frozen=True, eq=False)
class StoredLists:
    files: Sequence[Sequence[Path]]  # of each block
    longest: int
    scored: bool
    count: int
    columns: tuple[str, ...]

    @classmethod
    def of(cls, pieces: Sequence[Piece], scored: bool, columns: tuple[str, ...]) -> "StoredLists":
        blocks: list[list[Piece]] = []
        for piece in sorted(pieces, key=lambda piece: piece.size_class):
            last = blocks[-1] if blocks and blocks[-1][0].size_class == piece.size_class else []
            lists = piece.lists + sum(other.lists for other in last)
            if last and lists <= BLOCK_SIZE and lists * piece.width <= _MOST_PLACES:
                last.append(piece)
            else:
                blocks.append([piece])
        files = [[piece.file for piece in block] for block in blocks]
        return cls(files, max(piece.width for piece in pieces), scored, sum(piece.lists for piece in pieces), columns)

    @property
    def blocks(self) -> int:
        return len(self.files)

    def block(self, number: int) -> ListBlock:
        table = pa.concat_tables(map(load_table, self.files[number]))
        lengths = pc.list_value_length(table["items"]).to_numpy()
        filled = np.arange(max(1, lengths.max())) < lengths[:, None]

        def dense(name: str, padding: np.generic) -> np.ndarray:
            values = pc.list_flatten(table[name]).to_numpy()
            if len(values) == filled.size:
                return values.reshape(filled.shape).copy()
            matrix = np.full(filled.shape, padding)
            matrix[filled] = values
            return matrix

        scores = given = dense("scores", np.float64(0)) if self.scored else None
        if given is not None and len(disordered := np.flatnonzero(table["disordered"].to_numpy())):
            scores = given.copy()
            for row in disordered:
                scores[row, : lengths[row]] = falling(given[row, : lengths[row]])
        context = table.select([name for name in table.column_names if name.startswith("=")])
        context = context.rename_columns([name[1:] for name in context.column_names])
        index = ListIndex(number, table["listener"].to_numpy().copy(), context if context.num_columns else None)
        return ListBlock(index, dense("items", np.int32(END)), scores, given)


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows of some lists, list after list and best first."""

    list: np.ndarray  # counted from 0
    item: np.ndarray
    rank: np.ndarray | None
    score: np.ndarray | None

    def take(self, rows: np.ndarray) -> "_Rows":
        rank, score = (None if values is None else values[rows] for values in (self.rank, self.score))
        return _Rows(self.list[rows], self.item[rows], rank, score)

    @property
    def same_list(self) -> np.ndarray:
        """For each row but the first, whether the one before is of its list."""
        return self.list[1:] == self.list[:-1]

    def places(self, lists: int) -> np.ndarray:
        lengths = np.bincount(self.list, minlength=lists)
        return np.arange(len(self.list)) - np.repeat(np.cumsum(lengths) - lengths, lengths)


@dataclass(frozen=True, eq=False)
class Gatherer:
    folder: Path
    first_rank: float | None  # 0 or 1; None where there are no ranks
    gaps: Literal["places", "order"] | None
    scored: bool
    list_id: tuple[str, ...]  # the fields that tell a listener's lists apart
    constant: tuple[str, ...]  # those that must not differ within a list

    def gather(self, listeners: range, stretches: Sequence[Stretch], history: csr_matrix | None) -> Gathered | Fault:
        """`history` has a row for each of these listeners."""
        rows, context = self._load(listeners, stretches)
        owners = np.arange(len(listeners))
        contexts: dict[str, pa.Array] = {}
        if self.list_id:
            rows, owners, contexts = _by_list(rows, len(listeners), {name: context[name] for name in self.list_id})
        for name in self.constant:
            codes, one = np.asarray(context[name].dictionary_encode().indices), np.zeros(len(owners), np.int32)
            one[rows.list[::-1]] = codes[::-1]
            for row in np.flatnonzero(codes != one[rows.list])[:1]:
                return Fault("several lists", listeners[owners[rows.list[row]]], rows.item[row], name[1:])
        rows = _in_order(rows, len(owners))
        if fault := self._fault(rows, len(owners)):
            kind, row, detail = fault
            return Fault(kind, listeners[owners[rows.list[row]]], rows.item[row], detail)
        rows = rows if (rows.item != END).all() else rows.take(rows.item != END)
        done = Gathered(lists=len(np.flatnonzero(np.bincount(rows.list))), items=len(rows.item))
        disordered = np.zeros(len(owners), bool)
        if rows.score is not None:
            disordered[rows.list[np.isnan(rows.score)]] = True
            disordered[rows.list[1:][rows.same_list & (rows.score[1:] > rows.score[:-1])]] = True
        done.disordered = int(disordered.sum())
        if history is not None and len(rows.item):
            done.heard = int(np.count_nonzero(history[owners[rows.list], rows.item]))
        if self.gaps == "places" and rows.rank is not None:
            rows = _with_empty_places(rows, (rows.rank - self.first_rank).astype(np.int64), len(owners))
            disordered[rows.list[rows.item == EMPTY_PLACE]] = True
        done.pieces = list(self._store(listeners.start, rows, owners, {"disordered": disordered, **contexts}))
        return done

    def _load(self, listeners: range, stretches: Iterable[Stretch]) -> tuple[_Rows, dict[str, pa.Array]]:
        """The rows as written, with each listener as one list."""
        names = ["rank"] * (self.first_rank is not None) + ["score"] * self.scored
        parts: dict[str, list[np.ndarray]] = {name: [np.empty(0, np.int32)] for name in ("user", "item", *names)}
        context: dict[str, list[pa.Array]] = {
            name: [pa.array([], pa.string())] for name in (*self.list_id, *self.constant)
        }
        for run, first, count in stretches:
            starts = run.load("starts", np.int64, first, count + 1)
            span = int(starts[0]), int(starts[-1] - starts[0])
            parts["user"].append(
                np.repeat(run.load("users", np.int32, first, count) - listeners.start, np.diff(starts))
            )
            parts["item"].append(np.memmap(f"{run.stem}.items", np.int32, "r")[run.load("item", np.int32, *span)])
            for name in names:
                parts[name].append(run.load(name, np.float32 if name in run.narrow else np.float64, *span))
            table = load_table(f"{run.stem}.context").slice(*span) if context else None
            for name, texts in context.items():
                texts.append(table[name].chunk(0).dictionary_decode())  # type: ignore[index]
        whole = {name: np.concatenate(some) for name, some in parts.items()}
        rows = _Rows(whole["user"], whole["item"], whole.get("rank"), whole.get("score"))
        return rows, {name: pa.concat_arrays(texts) for name, texts in context.items()}

    def _fault(
        self, rows: _Rows, lists: int
    ) -> tuple[Literal["long", "item twice", "rank twice", "gap", "no place"], int, str] | None:
        """Its kind, its row, and the rank that it is about."""
        pairs = rows.list.astype(np.int64) << 32 | rows.item
        ordered = np.sort(pairs)
        for pair in ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0)][:1]:
            return "item twice", int((pairs == pair).argmax()), ""
        places = rows.places(lists)
        for row in np.flatnonzero(places == MAX_DEPTH)[:1]:
            return "long", row, ""
        if rows.rank is None or not (gaps := rows.rank != places + self.first_rank).any():
            return None
        real = rows.item != END
        for row in np.flatnonzero(rows.same_list & (rows.rank[1:] == rows.rank[:-1]) & real[1:] & real[:-1])[:1]:
            return "rank twice", row + 1, f"{rows.rank[row]:g}"
        if self.gaps == "places":
            place = rows.rank - self.first_rank
            gaps = (place < 0) | (place >= MAX_DEPTH) | (place % 1 > 0)
        for row in np.flatnonzero(gaps & real)[:1] if self.gaps != "order" else ():
            return "no place" if self.gaps else "gap", row, f"{rows.rank[row]:g}"
        return None

    def _store(self, first: int, rows: _Rows, owners: np.ndarray, more: dict[str, object]) -> Iterable[Piece]:
        lengths = np.bincount(rows.list, minlength=len(owners))
        offsets = np.append(0, np.cumsum(lengths))
        values = {"items": rows.item} | (
            {} if rows.score is None else {"scores": rows.score.astype(np.float64, copy=False)}
        )
        lists = {name: pa.LargeListArray.from_arrays(offsets, column) for name, column in values.items()}
        table = pa.table({"listener": owners + first, **lists, **more})
        longest = np.zeros(owners[-1] + 1, np.int64)  # of each listener's lists
        np.maximum.at(longest, owners, lengths)
        classes = np.ceil(np.log2(np.maximum(longest[owners], _SHORT) / _SHORT)).astype(int)
        for size_class in np.unique(classes):
            some, file = classes == size_class, self.folder / f"{first}-{size_class}"
            save_table(file, table if some.all() else table.filter(some))
            yield Piece(file, int(size_class), int(some.sum()), int(lengths[some].max()))


def _by_list(
    rows: _Rows, listeners: int, context: dict[str, pa.Array]
) -> tuple[_Rows, np.ndarray, dict[str, pa.Array]]:
    """Number the lists by listener and then by their ids, as text. Also gives each list's listener and ids."""
    unlisted = np.flatnonzero(np.bincount(rows.list, minlength=listeners) == 0)  # each gets one empty list
    users = lists = np.concatenate([rows.list, unlisted])
    for texts in context.values():
        codes = texts.dictionary_encode()
        in_order = np.asarray(pc.rank(codes.dictionary)).astype(np.int64)[np.asarray(codes.indices)]
        keys = lists.astype(np.int64) << 32 | np.append(in_order, np.zeros(len(unlisted), np.int64))
        _, firsts, lists = np.unique(keys, return_index=True, return_inverse=True)
    first_rows = pa.array(firsts, mask=firsts >= len(rows.list))
    numbered = _Rows(lists[: len(rows.list)], rows.item, rows.rank, rows.score)
    return numbered, users[firsts], {name: texts.take(first_rows) for name, texts in context.items()}


def _in_order(rows: _Rows, lists: int) -> _Rows:
    """By rank, else by falling score, else as written."""
    if (rows.list[1:] < rows.list[:-1]).any():
        rows = rows.take(np.argsort(rows.list.astype(np.min_scalar_type(lists)), kind="stable"))
    key = rows.rank if rows.rank is not None else None if rows.score is None else -rows.score
    if key is not None and (rows.same_list & ~(key[1:] >= key[:-1])).any():
        rows = rows.take(np.lexsort((key, rows.list)))
    return rows


def _with_empty_places(rows: _Rows, places: np.ndarray, lists: int) -> _Rows:
    lengths = np.zeros(lists, np.int64)
    lengths[rows.list] = places + 1  # the last row of a list is written last
    at = (np.cumsum(lengths) - lengths)[rows.list] + places
    items, scores = np.full(lengths.sum(), EMPTY_PLACE, np.int32), np.full(lengths.sum(), np.nan)
    items[at] = rows.item
    if rows.score is not None:
        scores[at] = rows.score
    return _Rows(np.repeat(np.arange(lists), lengths), items, None, None if rows.score is None else scores)
