"""The second pass over supplied lists: some listeners gather their rows from every run, to be checked and stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from fairloop.core.block import EMPTY_PLACE, END
from fairloop.core.limits import MAX_DEPTH
from fairloop.data.lists.checks import count_heard, first_repeat, ranks_are_places
from fairloop.data.lists.columns import ListColumns
from fairloop.data.lists.runs import DAY, SortedRun, beginnings, load_table, save_table, stable_order
from fairloop.data.lists.stored import BY, Piece

# A piece has about so many places. Smaller ones keep the threads waiting for Python, and larger ones leave the cache.
_PLACES, _FEWEST_LISTS, _MOST_LISTS = 1 << 18, 4096, 12_288
_SHORT = 128  # places; longer lists go by powers of two

Kind = Literal["long", "item twice", "rank twice", "gap", "starts at 1", "no place", "several lists"]
Share = tuple[SortedRun, int, int]  # a run, the first of some of its listeners, and how many


class Fault(NamedTuple):
    kind: Kind
    user: int
    item: int
    detail: str = ""


@dataclass
class Gathered:
    pieces: list[Piece] = field(default_factory=list)
    lists: int = 0
    disordered: int = 0  # lists whose scores do not follow their ranks
    items: int = 0
    heard: int = 0  # listed items that their listener has played
    # Without ranks: how often a row's score is above that of the row before it in its list, and below.
    rises: int = 0
    falls: int = 0
    unlike_places: int = 0  # the lists whose scores are not just 1, 2, 3 and so on, in some order
    # With places that count from 0: the lists that fill those from 1 on, and those that have other gaps.
    from_one: int = 0
    with_gaps: int = 0

    def add(self, other: Gathered) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows of some lists, list after list and best first."""

    lists: int  # how many, with the empty ones
    list: np.ndarray  # counted from 0
    item: np.ndarray
    rank: np.ndarray | None
    score: np.ndarray | None
    clicks: np.ndarray | None = None
    source: np.ndarray | None = None  # the row among the carried columns; END for an empty place

    def take(self, rows: np.ndarray) -> _Rows:
        more = self.rank, self.score, self.clicks, self.source
        return _Rows(
            self.lists, self.list[rows], self.item[rows], *(None if values is None else values[rows] for values in more)
        )

    @cached_property
    def same_list(self) -> np.ndarray:
        """For each row but the first, whether the one before is of its list."""
        return self.list[1:] == self.list[:-1]

    @cached_property
    def starts(self) -> np.ndarray:
        """Each list's first row, and the end."""
        begins_a_list = np.append(len(self.list) > 0, ~self.same_list)
        firsts = np.flatnonzero(begins_a_list)  # an empty list has no row, and starts where the next one does
        following = np.searchsorted(self.list[firsts], np.arange(self.lists + 1, dtype=self.list.dtype))
        return np.append(firsts, len(self.list))[following]


@dataclass(frozen=True, eq=False)
class Gatherer:
    folder: Path
    items: int  # in the catalogue
    first_rank: float | None  # 0 or 1; None where there are no ranks
    gaps: Literal["places", "order"] | None
    scored: bool
    narrow: frozenset[str]  # the columns that 32 bits hold in all runs; every piece must have the same types
    columns: ListColumns
    carried: pa.Schema | None
    trec: bool  # whether equal scores go by their items' ids, the last first, as in trec_eval

    def gather(self, edges: Sequence[int], shares: Sequence[Share], history: csr_matrix | None) -> Gathered | Fault:
        """The listeners between two edges are stored together. `history` has a row for each of them all."""
        listeners = range(edges[0], edges[-1])
        rows, stretches, carried = self._load(listeners, shares)
        lists, owners, firsts = _numbered(stretches, len(listeners), self.columns.ids)
        rows = _by_list(rows, lists, stretches["length"].to_numpy(), len(owners))
        some_list_is_split = len(firsts) - firsts.null_count < len(stretches)  # or else none can differ within itself
        for name in self.columns.constant if some_list_is_split else ():
            differs = pc.not_equal(stretches[name], stretches[name].take(firsts).take(lists))
            if differs.to_numpy().any():
                odd = lists[differs.to_numpy().argmax()]
                return Fault("several lists", listeners[owners[odd]], rows.item[(rows.list == odd).argmax()], name[1:])
        steps = np.diff(rows.score)[rows.same_list] if rows.rank is None and rows.score is not None else np.zeros(0)
        rows = rows.take(np.lexsort((-rows.item, rows.list))) if self.trec else rows
        rows = _best_first(rows)
        if fault := self._fault(rows):
            kind, row, detail = fault
            return Fault(kind, listeners[owners[rows.list[row]]], rows.item[row], detail)
        rows = rows if (rows.item != END).all() else rows.take(rows.item != END)
        starts = rows.starts
        done = Gathered(lists=int(np.count_nonzero(np.diff(starts))), items=len(rows.item))
        done.rises, done.falls = int((steps > 0).sum()), int((steps < 0).sum())
        done.unlike_places = _unlike_places(rows.score, starts) if len(steps) else 0
        disordered = np.zeros(len(owners), bool)
        if rows.score is not None:
            disordered[rows.list[np.isnan(rows.score)]] = True
            disordered[rows.list[1:][rows.same_list & (rows.score[1:] > rows.score[:-1])]] = True
        done.disordered = int(disordered.sum())
        if history is not None:
            seen = np.zeros(self.items, bool)
            done.heard = count_heard(starts, rows.item, owners, history.indptr, history.indices, seen)
        if self.gaps == "places" and rows.rank is not None:
            if self.first_rank == 0:
                done.from_one, done.with_gaps = _count_gaps(rows.rank, starts)
            rows = _with_empty_places(rows, (rows.rank - self.first_rank).astype(np.int64))
            disordered[rows.list[rows.item == EMPTY_PLACE]] = True
        about_lists = {"disordered": disordered, **self._contexts(stretches, lists, firsts)}
        done.pieces = list(self._store(edges, rows, owners, about_lists, carried))
        return done

    def _contexts(self, stretches: pa.Table, lists: np.ndarray, firsts: pa.Array) -> dict[str, pa.ChunkedArray]:
        """Each list's ids, and its value in each column of --by. Its day is the earliest of its rows."""
        contexts = {name: stretches[name].take(firsts) for name in self.columns.ids}
        for name, column in self.columns.by.items():
            if column in self.columns.calendars:
                values = np.full(len(firsts), np.nan)
                np.fmin.at(values, lists, stretches[DAY + column].to_numpy())
            else:
                values = stretches[column].take(firsts).fill_null("")
            contexts[BY + name] = pc.dictionary_encode(values)
        return contexts

    def _load(self, listeners: range, shares: Iterable[Share]) -> tuple[_Rows, pa.Table, pa.Table | None]:
        """The rows as written, not yet in lists; their stretches; and their carried columns."""
        names = (
            (["rank"] if self.first_rank is not None else [])
            + (["score"] if self.scored else [])
            + (["clicks"] if self.columns.clicks else [])
        )
        parts: dict[str, list[np.ndarray]] = {
            name: [np.empty(0, np.float32 if name in self.narrow else np.float64)] for name in names
        }
        parts |= {name: [np.empty(0, np.int32)] for name in ("user", "length", "item")}
        texts = dict.fromkeys((*self.columns.ids, *self.columns.constant), pa.string())
        contexts = [pa.schema(texts | {DAY + name: pa.float64() for name in self.columns.calendars}).empty_table()]
        carried = [self.carried.empty_table()] if self.carried else []
        for run, first, count in shares:
            firsts = run.load("firsts", np.int64, first, count + 1)
            starts = run.load("starts", np.int64, firsts[0], firsts[-1] - firsts[0] + 1)
            span = int(starts[0]), int(starts[-1] - starts[0])
            parts["user"].append(
                np.repeat(run.load("users", np.int32, first, count) - listeners.start, np.diff(firsts))
            )
            parts["length"].append(np.diff(starts))
            parts["item"].append(np.memmap(f"{run.stem}.items", np.int32, "r").take(run.load("item", np.int32, *span)))
            for name in names:
                parts[name].append(run.load(name, np.float32 if name in run.narrow else np.float64, *span))
            if self.columns.of_lists:
                contexts.append(load_table(f"{run.stem}.context")[firsts[0] : firsts[-1]])
            if self.carried:
                carried.append(load_table(f"{run.stem}.carried").slice(*span).cast(self.carried))
        whole = {name: np.concatenate(pieces) for name, pieces in parts.items()}
        context = pa.concat_tables(contexts).combine_chunks()
        stretches = pa.table(
            {name: context[name] for name in context.column_names} | {name: whole[name] for name in ("user", "length")}
        )
        source = np.arange(len(whole["item"])) if carried else None
        rows = _Rows(0, np.empty(0), whole["item"], whole.get("rank"), whole.get("score"), whole.get("clicks"), source)
        return rows, stretches, pa.concat_tables(carried) if carried else None

    def _fault(self, rows: _Rows) -> tuple[Kind, int, str] | None:
        """Its kind, its row, and the rank that it is about."""
        starts = rows.starts
        if (row := first_repeat(starts, rows.item, np.zeros(self.items + 1, bool))) >= 0:
            return "item twice", row, ""
        if (too_long := np.diff(starts) > MAX_DEPTH).any():
            return "long", starts[too_long.argmax()] + MAX_DEPTH, ""
        if (
            rows.rank is None
            or self.columns.ranks_are_distances
            or ranks_are_places(starts, rows.rank, self.first_rank)
        ):
            return None
        gaps = rows.rank != np.arange(len(rows.list)) - starts[rows.list] + self.first_rank
        real = rows.item != END
        if (twice := rows.same_list & (rows.rank[1:] == rows.rank[:-1]) & real[1:] & real[:-1]).any():
            row = twice.argmax()
            return "rank twice", row + 1, f"{rows.rank[row]:g}"
        if self.gaps == "places":
            place = rows.rank - self.first_rank
            gaps = (place < 0) | (place >= MAX_DEPTH) | (place % 1 > 0)
        if self.gaps != "order" and (gaps & real).any():
            row = (gaps & real).argmax()
            starts_at_one = rows.rank[row] == 1 and self.first_rank == 0
            return "no place" if self.gaps else "starts at 1" if starts_at_one else "gap", row, f"{rows.rank[row]:g}"
        return None

    def _store(
        self, edges: Sequence[int], rows: _Rows, owners: np.ndarray, more: dict[str, object], carried: pa.Table | None
    ) -> Iterable[Piece]:
        lengths = np.diff(offsets := rows.starts)
        values = {"items": rows.item, "scores": rows.score, "clicks": rows.clicks}
        if carried is not None and rows.source is not None:
            taken = carried.take(pa.array(rows.source, mask=rows.source == END))
            values["carried"] = pa.StructArray.from_arrays(
                [part.combine_chunks() for part in taken.columns], fields=taken.schema
            )
        lists = {
            name: pa.LargeListArray.from_arrays(offsets, column)
            for name, column in values.items()
            if column is not None
        }
        table = pa.table({"listener": owners + edges[0], **lists, **more})
        longest = np.maximum.reduceat(lengths, np.flatnonzero(np.diff(owners, prepend=-1)))  # of each listener's lists
        classes = np.ceil(np.log2(np.maximum(longest[owners], _SHORT) / _SHORT)).astype(int)
        for start, stop in pairwise(_cuts(owners + edges[0], edges, lengths)):
            for size_class in np.unique(classes[start:stop]):
                in_class, file = (
                    classes[start:stop] == size_class,
                    self.folder / f"{owners[start] + edges[0]}-{size_class}",
                )
                save_table(file, table[start:stop] if in_class.all() else table[start:stop].filter(in_class))
                yield Piece(file, int(size_class), int(in_class.sum()), int(lengths[start:stop][in_class].max()))


def _cuts(owners: np.ndarray, edges: Sequence[int], lengths: np.ndarray) -> list[int]:
    """Among the lists: at each edge, and between two listeners wherever a piece has grown large."""
    cuts = np.searchsorted(owners, edges)
    within = []
    for start, stop in pairwise(cuts):
        lists_a_piece = np.clip(_PLACES // lengths[start:stop].max(initial=1), _FEWEST_LISTS, _MOST_LISTS)
        within.append(np.searchsorted(owners, owners[start:stop:lists_a_piece]))
    return np.unique(np.concatenate([cuts, *within])).tolist()


def _numbered(stretches: pa.Table, listeners: int, ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Number the lists by listener and then by their ids, as text. A listener without any gets an empty one.

    Gives each stretch's list, and each list's listener and first stretch.
    """
    users = stretches["user"].to_numpy()
    unlisted = np.flatnonzero(np.bincount(users, minlength=listeners) == 0)
    order = pc.sort_indices(stretches, [(name, "ascending") for name in ("user", *ids)])  # which is stable
    begins = beginnings([stretches[name].take(order) for name in ("user", *ids)])
    order = np.asarray(order).astype(np.int64)
    owners = users[firsts := order[begins]]
    lists = np.empty(len(users), np.int32)
    lists[order] = np.cumsum(begins) - 1 + np.searchsorted(unlisted, users[order])
    gaps = np.searchsorted(owners, unlisted)
    firsts = np.insert(firsts, gaps, END)
    return lists, np.insert(owners, gaps, unlisted), pa.array(firsts, mask=firsts == END)


def _count_gaps(ranks: np.ndarray, starts: np.ndarray) -> tuple[int, int]:
    """How many lists have the ranks 1, 2, 3 and so on; and how many others lack some rank from 0 on."""
    starts = np.unique(starts)
    lengths, firsts, lasts = np.diff(starts), ranks[starts[:-1]], ranks[starts[1:] - 1]
    from_one = (firsts == 1) & (lasts == lengths)
    return int(from_one.sum()), int((~from_one & (lasts != lengths - 1)).sum())


def _unlike_places(scores: np.ndarray | None, starts: np.ndarray) -> int:
    """The scores fall along each list."""
    assert scores is not None
    starts = np.unique(starts)
    highest, lowest = scores[starts[:-1]], scores[starts[1:] - 1]
    return int((~np.isin(lowest, (0, 1)) | (highest - lowest != np.diff(starts) - 1)).sum())


def _by_list(rows: _Rows, lists: np.ndarray, lengths: np.ndarray, count: int) -> _Rows:
    """From each stretch's list and length. Only the stretches are sorted, so a list's rows keep their order."""
    rows = replace(rows, lists=count, list=np.repeat(lists, lengths))
    if not (lists[1:] < lists[:-1]).any():
        return rows
    order = stable_order(lists)
    moves = np.cumsum(lengths[order]) - np.cumsum(lengths)[order]  # by how many rows sorting moves each stretch's end
    return rows.take(np.arange(len(rows.list)) - np.repeat(moves, lengths[order]))


def _best_first(rows: _Rows) -> _Rows:
    """By rank, else by falling score, else as they stand."""
    key = rows.rank if rows.rank is not None else None if rows.score is None else -rows.score
    if key is not None and (rows.same_list & ~(key[1:] >= key[:-1])).any():
        rows = rows.take(np.lexsort((key, rows.list)))
    return rows


def _with_empty_places(rows: _Rows, places: np.ndarray) -> _Rows:
    lengths = np.zeros(rows.lists, np.int64)
    lengths[rows.list] = places + 1  # the last row of a list is written last
    at = (np.cumsum(lengths) - lengths)[rows.list] + places

    def spaced(values: np.ndarray | None, filling: float) -> np.ndarray | None:
        if values is None:
            return None
        all_places = np.full(lengths.sum(), filling, values.dtype)
        all_places[at] = values
        return all_places

    items, more = spaced(rows.item, EMPTY_PLACE), ((rows.score, np.nan), (rows.clicks, 0), (rows.source, END))
    assert items is not None
    return _Rows(rows.lists, np.repeat(np.arange(rows.lists), lengths), items, None, *(spaced(*pair) for pair in more))
