"""Reading supplied lists, however long the file and whatever the order of its rows."""

import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from fairloop.core.block import BLOCK_SIZE, END
from fairloop.core.errors import FairloopError
from fairloop.core.limits import MAX_DEPTH, MAX_RECOMMENDERS
from fairloop.core.system.progress import Progress
from fairloop.core.system.runner import Runner
from fairloop.core.vocabulary import Numbering, distinct, joined
from fairloop.data.keys import TRACK_KEYS, Keys, Mentions
from fairloop.data.lists.columns import ListColumns
from fairloop.data.lists.gathering import Fault, Gathered, Gatherer, Share
from fairloop.data.lists.runs import RunSorter, SortedParts, SortedRun, load_table
from fairloop.data.lists.stored import StoredLists
from fairloop.formats.batch import Batch, as_text, blank, flags
from fairloop.formats.columns import named_columns
from fairloop.formats.readers.text import TREC
from fairloop.formats.sieve import may_change_a_row
from fairloop.formats.table import Account, Table

_RISES, _RISES_FOR_A_FALL = 5, 9  # so many scores that rise, and so few that fall, are no chance
_TWO_BASES = (
    "Others start at 0. In place of any other --ranks: if they only count differently, add --ranks order; if something "
    "else filled the first place, add --ranks places-from-0."
)
_IDS_AT_ONCE = 1 << 22
_ROWS_A_READ = 20_000  # so many make up for opening a run's files
_ROWS_AT_ONCE = 1 << 21  # of a range of listeners, unless one has more


class ArtistTwice(FairloopError):
    """Lists that name tracks and artists were read as lists of artists, and are not."""


@dataclass(frozen=True, eq=False)
class Recommender:
    """One recommender's lists, and what a user should know of them."""

    name: str  # in the file's model column, if it has several
    lists: StoredLists
    listed: np.ndarray  # which listeners have one
    counts: Gathered


class ListReader:
    """Reads a table on construction; `finish` numbers it as the data set does."""

    def __init__(
        self,
        table: Table,
        keys: Keys,
        padding: Sequence[str],
        by: Sequence[str],
        carry: bool,
        runner: Runner,
        progress: Progress,
    ) -> None:
        """`by` may name its columns; with `carry`, all others are kept to be written out."""
        assert runner.scratch
        self.table, self._runner, self._progress = table, runner, progress
        self._folder = Path(tempfile.mkdtemp(dir=runner.scratch))
        (self._folder / "runs").mkdir()
        self._columns = ListColumns.of(table, keys.item, by, carry)
        self._sorter = RunSorter(table, keys, self._columns, tuple(padding), self._folder / "runs")
        self._runs: list[SortedRun] = []
        self.mentions, account = Mentions(), Account()
        for parts in self._sorted_parts():
            self._runs += parts.runs
            account.add(parts.account)
            self.mentions.add(parts.mentions)
        self.reading = table.reading([*keys.fields, "rank", "score", "model", *self._columns.used], account)
        self.models = sorted({run.model for run in self._runs})
        if len(self.models) > MAX_RECOMMENDERS:
            raise FairloopError(
                f"{table.name} holds over {MAX_RECOMMENDERS} recommenders. If not, add --columns model="
            )
        if "rank" not in table.columns and 0 < sum(run.scores for run in self._runs) < account.used:
            self._refuse_blank_scores()
        self.users, self.items = (self._distinct(side) for side in ("users", "items"))

    def _sorted_parts(self) -> Iterator[SortedParts]:
        """On one machine, all parts are one stream of batches, so that no thread waits at the end of a file."""
        table, runner = self.table, self._runner
        if not runner.distributed:
            yield self._sorter.sort_parts(table.parts, self._progress)
            return
        # Workers have working folders of their own.
        table.parts = [replace(part, file=part.file.absolute()) for part in table.parts]
        sorter = runner.share(self._sorter)
        for done, part in enumerate(
            runner.map_heavy(RunSorter.sort_parts, ((sorter, [part]) for part in table.parts)), 1
        ):
            yield part
            self._progress("reading recs", done, len(table.parts))

    @cached_property
    def _carried(self) -> pa.Schema | None:
        """Where parts differ in a column's type, the wider one, or else text."""
        if not self._columns.carried:
            return None
        schemas, fields = {load_table(f"{run.stem}.carried").schema for run in self._runs}, []
        for name in self._columns.carried:
            try:
                kinds = [pa.schema([schema.field(name)]) for schema in schemas]
                fields.append(pa.unify_schemas(kinds, promote_options="permissive").field(name))
            except pa.ArrowException:
                fields.append(pa.field(name, pa.string()))
        return pa.schema(fields)

    def _refuse_blank_scores(self) -> None:
        scored = pa.array({run.model for run in self._runs if run.scores}, pa.string())
        padding = pa.array(self._sorter.padding, pa.string())

        def rows(batch: Batch) -> np.ndarray:
            self._sorter.keys.take(batch)
            models = as_text(batch.columns.get("model", pa.repeat("", len(batch))))
            padded = flags(pc.is_in(as_text(batch.columns["item"]), value_set=padding))
            return blank(batch.columns["score"]) & flags(pc.is_in(models, value_set=scored)) & ~padded

        cause = "the score is blank, and there is no rank to order the list by. Fill it in."
        self.table.stop_at(self._sorter.fields, rows, cause)

    def _distinct(self, side: str) -> pa.Array:
        known = pa.array([], pa.int32())
        for _, ids in _together(self._runs, side, lambda: len(known)):  # noqa: B023 (it is meant to see `known` grow)
            known = distinct(joined([known, *ids]))
        return known.cast(pa.string())

    def finish(self, users: Numbering, items: Numbering, history: csr_matrix | None) -> list[Recommender]:
        for side, numbering in ("users", users), ("items", items):
            for runs, ids in _together(self._runs, side, numbering.as_read.__len__):
                places = np.split(numbering.index(joined(ids)), np.cumsum([len(part) for part in ids]))
                for run, place in zip(runs, places, strict=False):
                    run.save(side, np.append(place, END).astype(np.int32))  # so that END stays END
        recommenders = [self._gather(model, users, items, history) for model in self.models]
        shutil.rmtree(self._folder / "runs")
        return recommenders

    def _gather(self, model: str, users: Numbering, items: Numbering, history: csr_matrix | None) -> Recommender:
        """Bring each listener's rows together, from however many runs they are in.

        Every run is sorted by listener, so a range of listeners is one stretch of each. A task reads those stretches:

            run A   ann ann bob | eve         task 1 takes ann and bob: the first part of both runs
            run B   ann bob     | dan eve     task 2 takes dan and eve: the second
        """
        runs = [run for run in self._runs if run.model == model]
        listeners_of_runs = [run.load("users", np.int32)[:-1] for run in runs]
        rows_of_listeners = np.zeros(users.size, np.int64)
        for run, listeners in zip(runs, listeners_of_runs, strict=True):
            rows_of_listeners[listeners] += run.lengths()
        if not self._columns.ids and rows_of_listeners.max() > _ROWS_AT_ONCE:
            self._refuse(Fault("long", int(rows_of_listeners.argmax()), END), model, users, items)
        piece_edges = _piece_edges(rows_of_listeners)
        task_edges = _task_edges(piece_edges, rows_of_listeners, listeners_of_runs)
        shares = _shares(runs, listeners_of_runs, task_edges)
        gatherer = self._gatherer(runs, items.size)
        tasks = (
            (
                piece_edges[piece_edges.index(start) : piece_edges.index(stop) + 1],
                shares_of_task,
                None if history is None else history[start:stop],
            )
            for (start, stop), shares_of_task in zip(pairwise(task_edges), shares, strict=True)
        )
        total = Gathered()
        for done, result in enumerate(self._runner.map(gatherer.gather, tasks), 1):
            if isinstance(result, Fault):
                self._refuse(result, model, users, items)
            total.add(result)
            self._progress("sorting recs", done, len(shares))
        if not total.items:
            raise FairloopError(f"{self.table.name}: every item of {model} is padding, or masked.")
        self._refuse_if_in_doubt(total)
        stored = StoredLists.of(total.pieces, gatherer.scored, self._columns, self._carried)
        return Recommender(model, stored, rows_of_listeners > 0, total)

    def _gatherer(self, runs: Sequence[SortedRun], items: int) -> Gatherer:
        """With what only all runs together can tell: where the ranks start, and whether there are scores."""
        ranks, first_rank = self.table.options.ranks, None
        if "rank" in self.table.columns:
            from_zero = ranks == "places-from-0" or any(run.lowest_rank == 0 for run in runs)
            first_rank = 0.0 if from_zero else 1.0
        return Gatherer(
            folder=Path(tempfile.mkdtemp(dir=self._folder)),
            items=items,
            first_rank=first_rank,
            gaps="places" if ranks == "places-from-0" else ranks,
            scored=any(run.scores for run in runs),
            narrow=frozenset.intersection(*(frozenset(run.narrow) for run in runs)),
            columns=self._columns,
            carried=self._carried,
            trec=TREC in self.table.header,
        )

    def _refuse_if_in_doubt(self, total: Gathered) -> None:
        """Where all lists together could be read in two ways."""
        table, score = self.table, self.table.columns.get("score")
        settled = "score" in named_columns(table.options) or TREC in table.header
        mostly_rise = total.rises > _RISES_FOR_A_FALL * total.falls
        if total.rises >= _RISES and (mostly_rise or not total.unlike_places) and not settled:
            lower, higher = shlex.quote(f"rank={score},score="), shlex.quote(f"score={score}")
            raise FairloopError(
                f"{table.name}: the column {score} rises down every list, as a distance does, or counts its places. "
                f"If lower is better, add --columns {lower} --ranks order; if higher is, add --columns {higher}."
            )
        if total.from_one and not total.with_gaps and table.options.ranks == "places":
            raise FairloopError(f"{table.name}: {total.from_one:,} of {total.lists:,} lists start at 1. {_TWO_BASES}")

    def _refuse(self, fault: Fault, model: str, users: Numbering, items: Numbering) -> NoReturn:
        wanted = {"user": users.spellings(fault.user)}
        if fault.item != END and fault.kind != "long":
            wanted["item"] = items.spellings(fault.item)
        if "model" in self.table.columns:
            wanted["model"] = pa.array([model])

        def rows(batch: Batch) -> np.ndarray:
            self._sorter.keys.take(batch)
            return np.all([flags(pc.is_in(as_text(batch.columns[f]), value_set=ids)) for f, ids in wanted.items()], 0)

        others = [
            name for name in self._columns.likely_ids or self.table.unknown if f"={name}" not in self._columns.ids
        ]
        several = ""
        if others:
            named = ",".join([*self.table.options.list_id, *others]) if self._columns.likely_ids else "NAME"
            several = f" If a column ({', '.join(others[:8])}) tells a listener's lists apart, add --list-id {named}."
        if kinds := may_change_a_row(self.table.unknown, of_plays=True, counted=True):
            several = f" If {kinds[0]} tells impressions from other rows, keep only the impressions with --where."
        item = wanted["item"][0].as_py() if "item" in wanted else ""
        by = f"={fault.detail}" in self._columns.by.values()
        cause = {
            "long": f"has a list longer than the limit of {MAX_DEPTH:,} items. Keep each listener's best.{several}",
            "item twice": f"has the item {item!r} twice. List it once.{several}",
            "rank twice": f"has two items at rank {fault.detail}. Give each rank once.{several}",
            "gap": f"has a gap in the ranks before {fault.detail}. If the missing ranks are places that something "
            "else filled, add --ranks places; if the ranks give only the order, add --ranks order.",
            "starts at 1": f"has a list that starts at 1. {_TWO_BASES}",
            "no place": f"has the rank {fault.detail}, which is no place from 0 or 1 to {MAX_DEPTH:,}. "
            "If the ranks give only the order, use --ranks order.",
            "several lists": f"has rows that differ in {fault.detail}.{several} "
            + ("A segment must hold whole lists." if by else "If they are one list, add --list-id user."),
        }[fault.kind]
        if (
            fault.kind == "item twice"
            and self._sorter.keys.level == "artist"
            and self.table.columns.keys() & set(TRACK_KEYS)
        ):
            raise ArtistTwice(
                f"{self.table.name}: user {wanted['user'][0].as_py()!r} has two tracks by {item!r} in one list, which "
                "cannot be set against inputs that name only artists. Give those by track too, or leave them out."
            )
        cause = f"user {wanted['user'][0].as_py()!r} {cause}"
        self.table.stop_at(
            self._sorter.fields, rows, cause, {"long": MAX_DEPTH + 1, "item twice": 2}.get(fault.kind, 1)
        )
        raise FairloopError(f"{self.table.name}: {cause}")


def _together(
    runs: Sequence[SortedRun], side: str, least: Callable[[], int]
) -> Iterator[tuple[list[SortedRun], list[pa.Array]]]:
    """The runs' ids, so many at a time that hashing the known ids again does not dominate."""
    waiting, ids = [], []
    for run in runs:
        waiting.append(run)
        ids.append(run.ids(side))
        if sum(map(len, ids)) > max(_IDS_AT_ONCE, least()) or run is runs[-1]:
            yield waiting, ids
            waiting, ids = [], []


def _piece_edges(lengths: np.ndarray) -> list[int]:
    """Where the stored pieces' listeners start, and the last ends."""
    crossings = np.flatnonzero(np.diff(np.cumsum(lengths) // _ROWS_AT_ONCE)) + 1
    blocks = np.arange(0, len(lengths), BLOCK_SIZE)
    crowded = np.add.reduceat(lengths, blocks) > _ROWS_AT_ONCE
    return sorted({*blocks.tolist(), *crossings[crowded[crossings // BLOCK_SIZE]].tolist(), len(lengths)})


def _task_edges(piece_edges: list[int], lengths: np.ndarray, listeners_of_runs: Sequence[np.ndarray]) -> list[int]:
    """Those of the edges where a task starts.

    In a log, every run holds a little of every piece. A task then takes several pieces, or it would mostly open files.
    """
    reads = sum(len(np.unique(np.searchsorted(listeners, piece_edges))) - 1 for listeners in listeners_of_runs)
    rows_a_task = min(_ROWS_AT_ONCE, _ROWS_A_READ * reads // len(piece_edges))
    rows_before, starts = np.append(0, np.cumsum(lengths))[piece_edges], [0]
    for piece in range(1, len(piece_edges) - 1):
        if rows_before[piece + 1] - rows_before[starts[-1]] > rows_a_task:
            starts.append(piece)
    return [*(piece_edges[piece] for piece in starts), piece_edges[-1]]


def _shares(
    runs: Sequence[SortedRun], listeners_of_runs: Sequence[np.ndarray], task_edges: list[int]
) -> list[list[Share]]:
    """For each task, its stretch of each run that has one."""
    shares: list[list[Share]] = [[] for _ in task_edges[1:]]
    for run, listeners in zip(runs, listeners_of_runs, strict=True):
        cuts = np.searchsorted(listeners, task_edges)
        for task in np.flatnonzero(np.diff(cuts)):
            shares[task].append((run, cuts[task], cuts[task + 1] - cuts[task]))
    return shares
