"""Reading supplied lists, however long the file and whatever the order of its rows.

Each batch of rows is sorted by listener and put aside on disk as a run. Once all ids are known, each
block of listeners gathers its stretch of every run and is stored as dense arrays.
"""

import copy
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.block import BLOCK_SIZE, Lists, block_ranges
from fairloop.core.limits import MAX_DEPTH
from fairloop.core.progress import Progress
from fairloop.core.runner import Runner
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.pairs import encoded
from fairloop.data.plays import Keys, id_fields, take_ids
from fairloop.formats.batch import Batch, as_text, blank, flags
from fairloop.formats.table import Account, Table
from fairloop.formats.values import numbers, ranks

_IDS_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class StoredLists:
    folder: Path
    longest: int
    scored: bool
    scores_fall: bool

    def block(self, rows: range) -> Lists:
        name = self.folder / str(rows.start)
        return Lists(np.load(f"{name}.items.npy"), np.load(f"{name}.scores.npy") if self.scored else None)


@dataclass(frozen=True)
class _Run:
    """Files that hold some rows, sorted by listener, with their own numbering of users and items."""

    stem: Path

    def save(self, name: str, values: np.ndarray) -> None:
        values.tofile(f"{self.stem}.{name}")

    def load(self, name: str, dtype: Any, start: int = 0, count: int = -1) -> np.ndarray:
        return np.fromfile(f"{self.stem}.{name}", dtype, count, offset=start * np.dtype(dtype).itemsize)

    def save_ids(self, side: str, ids: pa.Array) -> None:
        with pa.ipc.new_stream(f"{self.stem}.{side}.ids", pa.schema([("id", pa.string())])) as out:
            out.write_batch(pa.record_batch({"id": ids}))

    def ids(self, side: str) -> pa.Array:
        with pa.OSFile(f"{self.stem}.{side}.ids") as file:
            return pa.ipc.open_stream(file).read_next_batch()["id"]


@dataclass(frozen=True)
class _Fault:
    user: int
    item: int | None
    cause: str
    nth: int = 1


class ListReader:
    """Reads a table on construction; `finish` numbers it by the data set's vocabularies."""

    def __init__(self, table: Table, keys: Keys, runner: Runner, progress: Progress) -> None:
        self.table, self._keys, self._runner, self._progress = table, keys, runner, progress
        self._fields = [*id_fields(table, keys), "rank", "score"]
        assert runner.scratch
        self._folder = Path(tempfile.mkdtemp(dir=runner.scratch))
        (self._folder / "runs").mkdir()
        self._runs: list[_Run] = []
        account, scores = Account(), 0
        parts = [part.resolve() for part in table.parts] if runner.distributed and table.path else table.parts
        shared = runner.share(table)
        tasks = ((shared, keys, self._fields, part, self._folder / "runs") for part in parts)
        for done, (runs, counted, scored) in enumerate(runner.map_heavy(_sort_part, tasks), 1):
            self._runs += runs
            account.add(counted)
            scores += scored
            progress("reading recs", done, len(table.parts))
        table.account = account
        self.reading = table.reading(self._fields)
        self._scored = scores > 0
        if 0 < scores < account.used and "rank" not in table.columns:
            cause = "the score is blank, and there is no rank to order the list by. Fill it in."
            table.fail_at(self._fields, lambda batch: blank(batch.columns["score"]), cause)
        self.users, self.items = (self._distinct(side) for side in ("users", "items"))

    def _together(self, side: str, least: Callable[[], int]) -> Iterator[tuple[list[_Run], list[pa.Array]]]:
        """The runs' ids, so many at a time that hashing the known ids again does not dominate."""
        runs, ids = [], []
        for run in self._runs:
            runs.append(run)
            ids.append(run.ids(side))
            if sum(map(len, ids)) > max(_IDS_AT_ONCE, least()) or run is self._runs[-1]:
                yield runs, ids
                runs, ids = [], []

    def _distinct(self, side: str) -> pa.Array:
        known = pa.array([], pa.string())
        for _, ids in self._together(side, lambda: len(known)):  # noqa: B023 (it is meant to see `known` grow)
            known = pc.unique(pa.chunked_array([known, *ids]))
        return known

    def finish(self, users: Vocabulary, items: Vocabulary) -> tuple[StoredLists, np.ndarray]:
        """The lists by blocks, and which listeners have one."""
        blocks = block_ranges(len(users))
        edges = [*(block.start for block in blocks), len(users)]
        stretches: list[list[tuple[_Run, int, int]]] = [[] for _ in blocks]
        lengths = np.zeros(len(users), np.int64)
        for side, vocabulary in ("users", users), ("items", items):
            for runs, ids in self._together(side, vocabulary.__len__):
                places = np.split(vocabulary.index(pa.chunked_array(ids)), np.cumsum([len(part) for part in ids]))
                for run, place in zip(runs, places, strict=False):
                    run.save(side, place.astype(np.int32))
                    if side == "users":
                        lengths[place] += np.diff(run.load("starts", np.int64))
                        cuts = np.searchsorted(place, edges)
                        for number in np.flatnonzero(np.diff(cuts)):
                            stretches[number].append((run, cuts[number], cuts[number + 1] - cuts[number]))
        if lengths.max() > MAX_DEPTH:
            cause = f"has a list longer than the limit of {MAX_DEPTH:,} items. Keep each listener's best."
            self._fail(_Fault(int(lengths.argmax()), None, cause, MAX_DEPTH + 1), users, items)
        ranked = "rank" in self.table.columns
        tasks = ((self._folder, *task, ranked, self._scored) for task in zip(blocks, stretches, strict=True))
        fall = self._scored
        for done, result in enumerate(self._runner.map(_gather_block, tasks), 1):
            if isinstance(result, _Fault):
                self._fail(result, users, items)
            fall = fall and bool(result)
            self._progress("sorting recs", done, len(blocks))
        shutil.rmtree(self._folder / "runs")
        stored = StoredLists(self._folder, int(lengths.max()), self._scored, fall)
        return stored, lengths > 0

    def _fail(self, fault: _Fault, users: Vocabulary, items: Vocabulary) -> None:
        def rows(batch: Batch) -> np.ndarray:
            take_ids(batch, self._keys)
            same = flags(pc.equal(as_text(batch.columns["user"]), users.ids[fault.user]))
            if fault.item is None:
                return same
            return same & flags(pc.equal(as_text(batch.columns["item"]), items.ids[fault.item]))

        item = "" if fault.item is None else items.ids[fault.item].as_py()
        cause = f"user {users.ids[fault.user].as_py()!r} " + fault.cause.replace("ITEM", repr(item))
        self.table.fail_at(self._fields, rows, cause, fault.nth)


def _sort_part(
    table: Table, keys: Keys, fields: Sequence[str], part: Any, folder: Path
) -> tuple[list[_Run], Account, int]:
    """Returns the runs of one file, the account of its rows, and how many of them have a score."""

    table = copy.copy(table)  # tasks on one worker share it, and each keeps its own account

    def sort(batch: Batch) -> tuple[_Run, int]:
        take_ids(batch, keys)
        run = _Run(folder / secrets.token_hex(8))
        (user_ids, users), (item_ids, items) = encoded(batch.columns["user"]), encoded(batch.columns["item"])
        by_id = np.asarray(pc.sort_indices(user_ids)).astype(np.int32)
        places = np.empty_like(by_id)
        places[by_id] = np.arange(len(by_id))
        order = np.argsort(places[users], kind="stable")
        run.save_ids("users", user_ids.take(by_id))
        run.save_ids("items", item_ids)
        run.save("starts", np.append(0, np.cumsum(np.bincount(users)[by_id])))
        run.save("item", items[order])
        if "rank" in batch.columns:
            run.save("rank", ranks(batch)[order])
        if "score" not in batch.columns:
            return run, 0
        scores, missing = numbers(batch, "score"), blank(batch.columns["score"])
        batch.refuse(~(np.abs(scores) < 1e150) & ~missing, "score", "is not a finite number")
        run.save("score", scores[order])
        return run, int((~missing).sum())

    done = list(table.read(fields, sort, parts=[part]))
    return [run for run, _ in done], table.account, sum(scored for _, scored in done)


def _gather_block(
    folder: Path, rows: range, stretches: Iterable[tuple[_Run, int, int]], ranked: bool, scored: bool
) -> bool | _Fault:
    """Store one block; return whether its scores fall along every list, or what is wrong with a list."""
    parts: dict[str, list[np.ndarray]] = {name: [np.empty(0, np.int32)] for name in ("user", "item", "rank", "score")}
    for run, first, count in stretches:
        starts = run.load("starts", np.int64, first, count + 1)
        span = int(starts[0]), int(starts[-1] - starts[0])
        parts["user"].append(np.repeat(run.load("users", np.int32, first, count) - rows.start, np.diff(starts)))
        parts["item"].append(np.memmap(f"{run.stem}.items", np.int32, "r")[run.load("item", np.int32, *span)])
        for name in ["rank"] * ranked + ["score"] * scored:
            parts[name].append(run.load(name, np.float64, *span))
    user, item, rank, score = (np.concatenate(part) for part in parts.values())
    key = rank if ranked else -score if scored else np.zeros(len(user))
    order = np.argsort(user.astype(np.min_scalar_type(BLOCK_SIZE)), kind="stable")
    user, key = user[order], key[order]
    same_list = user[1:] == user[:-1]
    if (same_list & (key[1:] < key[:-1])).any():
        within = np.lexsort((key, user))
        order, key = order[within], key[within]
    lengths = np.bincount(user, minlength=len(rows))
    filled = np.arange(max(1, lengths.max())) < lengths[:, None]
    items = np.full(filled.shape, -1, np.int32)
    items[filled] = item[order]
    sorted_items = np.sort(items, axis=1)
    for row, place in np.argwhere((sorted_items[:, 1:] == sorted_items[:, :-1]) & (sorted_items[:, 1:] >= 0))[:1]:
        return _Fault(rows[row], sorted_items[row, place], "has the item ITEM twice. List it once.", 2)
    for at in np.flatnonzero(same_list & (key[1:] == key[:-1]))[:1] if ranked else ():
        cause = f"has two items at rank {key[at]:g}. Give one list a listener, each rank once."
        return _Fault(rows[user[at]], item[order[at + 1]], cause)
    np.save(folder / f"{rows.start}.items.npy", items)
    if not scored:
        return False
    scores = np.zeros(filled.shape)
    scores[filled] = score = score[order]
    np.save(folder / f"{rows.start}.scores.npy", scores)
    return not (same_list & (score[1:] > score[:-1])).any() and not np.isnan(score).any()
