"""The first pass over supplied lists: each batch of rows is sorted by listener, and put aside on disk as a run."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.block import END, MASKED_SCORE
from fairloop.core.limits import MAX_RECOMMENDERS
from fairloop.core.system.progress import Progress, silent
from fairloop.core.vocabulary import compact
from fairloop.data.keys import Keys, Mentions
from fairloop.data.lists.columns import ListColumns
from fairloop.data.pairs import encoded
from fairloop.formats.batch import Batch, as_text, blank, flags
from fairloop.formats.files.parts import Part
from fairloop.formats.table import Account, Table
from fairloop.formats.values import amounts, clicks, days, numbers, ranks

DAY = "day"  # before a field, for its dates as days
_MOST = 1e150  # of a score, so that sums of their squares stay finite


def save_table(file: Path | str, table: pa.Table) -> None:
    with pa.ipc.new_stream(str(file), table.schema) as out:
        out.write_table(table)


def load_table(file: Path | str) -> pa.Table:
    """Mapped, so that only what is used is read."""
    return pa.ipc.open_stream(pa.memory_map(str(file))).read_all()


def beginnings(columns: Sequence[pa.Array | pa.ChunkedArray]) -> np.ndarray:
    """Flags the first row, and each that differs from the one before in some column."""
    differs = reduce(pc.or_, (pc.not_equal(column[1:], column[:-1]).fill_null(True) for column in columns))
    return np.append(True, differs.to_numpy(zero_copy_only=False))[: len(columns[0])]


def stable_order(numbers: np.ndarray) -> np.ndarray:
    """As a stable `np.argsort`, for numbers below 2^31. Sorting values is several times faster than sorting indices."""
    keys = numbers.astype(np.int64) << 32 | np.arange(len(numbers))
    keys.sort()
    return keys & 0xFFFFFFFF


@dataclass(frozen=True)
class SortedRun:
    """Files that hold some rows of one recommender, with their own numbering of users and items."""

    stem: Path
    model: str
    scores: int = 0  # how many of its items have one
    lowest_rank: float = np.inf
    narrow: tuple[str, ...] = ()  # the columns that 32 bits hold exactly

    def save(self, name: str, values: np.ndarray) -> None:
        values.tofile(f"{self.stem}.{name}")

    def load(self, name: str, dtype: Any, start: int = 0, count: int = -1) -> np.ndarray:
        return np.fromfile(f"{self.stem}.{name}", dtype, count, offset=start * np.dtype(dtype).itemsize)

    def lengths(self) -> np.ndarray:
        """Of each of its listeners' rows."""
        return np.diff(self.load("starts", np.int64)[self.load("firsts", np.int64)])

    def ids(self, side: str) -> pa.Array:
        """As `compact` gives them."""
        return load_table(f"{self.stem}.{side}.ids")["id"].combine_chunks()


@dataclass
class SortedParts:
    runs: list[SortedRun] = field(default_factory=list)
    account: Account = field(default_factory=Account)
    mentions: Mentions = field(default_factory=Mentions)


@dataclass(frozen=True, eq=False)
class RunSorter:
    table: Table
    keys: Keys
    columns: ListColumns
    padding: tuple[str, ...]  # ids that stand for no item
    folder: Path

    @property
    def fields(self) -> list[str]:
        return [*self.keys.fields, "rank", "score", "model", *self.columns.of_lists, *self.columns.of_rows]

    def sort_parts(self, parts: Sequence[Part], progress: Progress = silent) -> SortedParts:
        done = SortedParts()
        for runs, mentions in self.table.read(self.fields, self._sort_batch, done.account, progress, parts):
            done.runs += runs
            done.mentions.add(mentions)
        return done

    def _sort_batch(self, batch: Batch) -> tuple[list[SortedRun], Mentions]:
        batch.require(*(field for field in self.columns.ids if field != f"={self.columns.surface}"))
        self.keys.take(batch)
        item_ids, items = encoded(batch.columns["item"])
        padding = flags(pc.is_in(item_ids, value_set=pa.array(self.padding, pa.string())))
        padded = padding[items] if padding.any() else np.zeros(len(items), bool)
        values, masked = {}, np.zeros(len(batch), bool)
        if "rank" in batch.columns:
            values["rank"] = ranks(batch, self.table.notation)
            if not self.columns.ranks_are_distances and values["rank"].min() < 0:
                problem = "is no place, and mostly marks an item that was not shown"
                batch.refuse((values["rank"] == -1) & ~padded, "rank", problem, keep=">= 0")
        if "score" in batch.columns:
            scores = values["score"] = numbers(batch, "score", self.table.notation)
            if not MASKED_SCORE < scores.min(initial=0) <= scores.max(initial=0) < _MOST:
                masked = (scores <= MASKED_SCORE) & ~padded
                unsound = ~(np.abs(scores) < _MOST) & ~blank(batch.columns["score"]) & ~masked & ~padded
                batch.refuse(unsound, "score", "is not a finite number")
        if self.columns.clicks:
            values["clicks"] = clicks(batch, self.columns.clicks, self.table.notation)
        for name in self.columns.outcomes:
            batch.columns[name] = pa.array(amounts(batch, name, self.table.notation_of(name)))
        # Such rows stay until their list is whole, or they would look like gaps in its ranks.
        values["item"] = np.where(padded | masked, END, items) if padded.any() or masked.any() else items
        runs = [self._save(batch, model, rows, values, item_ids) for model, rows in _by_model(batch) if len(batch)]
        batch.drop(padded, "padding")
        batch.drop(masked[~padded], "masked by a score of minus infinity, or the lowest float")
        return runs, self.keys.mentions(batch)

    def _save(
        self, batch: Batch, model: str, rows: np.ndarray | None, values: Mapping[str, np.ndarray], item_ids: pa.Array
    ) -> SortedRun:
        stretches = _Stretches.of(batch, ["user", *self.columns.of_lists], rows)
        order, heads = stretches.order, stretches.heads
        ordered = {name: _narrowed(column).take(order) for name, column in values.items()}
        real = ordered["item"] != END
        if not real.all():
            kept, ordered["item"][real] = np.unique(ordered["item"][real], return_inverse=True)
            item_ids = item_ids.take(kept)
        scores = int(np.count_nonzero(real & ~np.isnan(ordered["score"]))) if "score" in ordered else 0
        lowest = float(ordered["rank"].min()) if "rank" in ordered else np.inf
        narrow = tuple(name for name, column in ordered.items() if column.dtype == np.float32)
        run = SortedRun(self.folder / secrets.token_hex(8), model, scores, lowest, narrow)
        for side, ids in ("users", stretches.user_ids), ("items", item_ids):
            save_table(f"{run.stem}.{side}.ids", pa.table({"id": compact(ids)}))
        run.save("firsts", stretches.firsts)
        run.save("starts", stretches.starts)
        for name, column in ordered.items():
            run.save(name, column)
        if fields := self.columns.of_lists:
            firsts = replace(
                batch, columns={name: batch.columns[name].take(heads) for name in fields}, lines=batch.lines[heads]
            )
            context = {name: as_text(firsts.columns[name]) for name in (*self.columns.ids, *self.columns.constant)}
            context |= {DAY + name: days(firsts, name, calendar) for name, calendar in self.columns.calendars.items()}
            save_table(f"{run.stem}.context", pa.table(context))
        if self.columns.carried:
            carried = {
                name: batch.columns.get(field, pa.nulls(len(batch))) for name, field in self.columns.carried.items()
            }
            save_table(f"{run.stem}.carried", pa.table(carried).take(order))
        return run


class _Stretches(NamedTuple):
    """Rows that follow each other and agree in their listener and their list, sorted by listener.

    A file is mostly written list by list, so far fewer of these than of rows need to be hashed and sorted.
    """

    user_ids: pa.Array  # in their order as text
    firsts: np.ndarray  # each listener's first stretch, and the end
    starts: np.ndarray  # each stretch's first place in `order`, and the end
    heads: np.ndarray  # each stretch's first row in the batch
    order: np.ndarray  # the batch's rows

    @classmethod
    def of(cls, batch: Batch, fields: Sequence[str], rows: np.ndarray | None) -> _Stretches:
        columns = [batch.columns[name] if rows is None else batch.columns[name].take(rows) for name in fields]
        keys = (column.indices if pa.types.is_dictionary(column.type) else column for column in columns)
        heads = np.flatnonzero(beginnings(list(keys)))
        user_ids, users = encoded(columns[0].take(heads))
        by_id = np.asarray(pc.sort_indices(user_ids)).astype(np.int32)
        places = np.empty_like(by_id)
        places[by_id] = np.arange(len(by_id))
        by_user = stable_order(places[users])
        lengths, heads = np.diff(heads, append=len(columns[0]))[by_user], heads[by_user]
        firsts, starts = (np.append(0, np.cumsum(counts)) for counts in (np.bincount(users)[by_id], lengths))
        order = heads if len(heads) == starts[-1] else np.repeat(heads - starts[:-1], lengths) + np.arange(starts[-1])
        return cls(
            user_ids.take(by_id), firsts, starts, *((heads, order) if rows is None else (rows[heads], rows[order]))
        )


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Ranks and most scores lose nothing in 32 bits, which halves what is written and sorted."""
    if values.dtype != np.float64:
        return values
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if (narrow == values).all() else values


def _by_model(batch: Batch) -> list[tuple[str, np.ndarray | None]]:
    """Each recommender in a batch with its rows; None is all."""
    if "model" not in batch.columns:
        return [("", None)]
    names, codes = encoded(batch.columns["model"])
    advice = "If the column names no recommenders, add --columns model="
    batch.stop_at(codes >= MAX_RECOMMENDERS, "model", f"is past the limit of {MAX_RECOMMENDERS} recommenders", advice)
    return [
        (name, np.flatnonzero(codes == code) if len(names) > 1 else None) for code, name in enumerate(names.to_pylist())
    ]
