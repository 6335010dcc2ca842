"""From a user's inputs to one Dataset."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from fairloop.core.block import PADDING_IDS
from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import Dataset, JoinKey, Reading, SuppliedLists
from fairloop.core.errors import FairloopError
from fairloop.core.events import Events, seconds_at
from fairloop.core.groups import UNLABELLED
from fairloop.core.limits import MAX_GROUPS
from fairloop.core.privacy import least_listeners
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.runner import Runner
from fairloop.core.vocabulary import Numbering, Vocabulary
from fairloop.data.identity import aligned, whole
from fairloop.data.inputs import Inputs
from fairloop.data.keys import TRACK_KEYS, Mentions
from fairloop.data.labels.catalogue import credits_of
from fairloop.data.labels.grouping import apart
from fairloop.data.labels.labelling import Labeller
from fairloop.data.labels.near_misses import check_join, refuse_lists_as_text
from fairloop.data.lists.reader import ArtistTwice, ListReader, Recommender
from fairloop.data.pairs import Pairs
from fairloop.data.plays import read_catalogue, read_plays
from fairloop.formats.batch import Batch, as_text, flags
from fairloop.formats.columns import EACH_FILE
from fairloop.formats.layouts import bare_name
from fairloop.formats.table import Table, is_path

_FEW_ITEMS = 19  # so many may all be new to the first input


def list_names(recs: Sequence[Any]) -> dict[str, Any]:
    """Name each source of lists: a file by its stem, a table by its key in a dict or by its place."""
    named: dict[str, Any] = {}
    for number, source in enumerate(recs, 1):
        default = (
            Path(bare_name(str(Path(source).resolve()))).stem
            if is_path(source)
            else f"recs{number if len(recs) > 1 else ''}"
        )
        for name, table in source.items() if isinstance(source, Mapping) else [(default, source)]:
            if name in named:
                raise FairloopError(f"Two list files are called {name}, which names them in the results. Rename one.")
            named[str(name)] = table
    return named


def load(
    options: ReadOptions,
    plays: Any = None,
    test: Any = None,
    recs: Sequence[Any] = (),
    *,
    timed: bool = False,
    split_at: date | None = None,
    repeats: bool = False,
    by: Sequence[str] = (),
    carry: bool = False,
    keys: Sequence[JoinKey] = (),
    runner: Runner | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Read and join.

    `timed` reads the timestamps, and `split_at` keeps each one from that day on.
    `repeats` lets a held-out pair be in the plays too. `keys` are those of a policy.
    `by` may name columns of the lists, to keep; `carry` keeps them all, to write them out again.
    """
    inputs = Inputs(options, plays, test, list_names(recs))
    if (timed or split_at) and inputs.played[0].columns.keys().isdisjoint(("timestamp", "date")):
        raise FairloopError(
            f"{'--split-at' if split_at else '--split temporal'} needs times, and {inputs.played[0].name} has no "
            "timestamp column. Name it with --columns timestamp=NAME, or use --split random."
        )
    timed, apart_from = timed or split_at is not None, seconds_at(split_at) if split_at else None
    loading = partial(_Loading, timed=timed, apart_from=apart_from, by=by, carry=carry, keys=keys, progress=progress)
    runner = runner or Runner(options.threads)
    try:
        return loading(inputs, runner=runner).dataset(repeats)
    except ArtistTwice:
        if options.level or any(table.columns.keys().isdisjoint(TRACK_KEYS) for table in inputs.main):
            raise
    by_track = Inputs(options.model_copy(update={"level": "track"}), plays, test, list_names(recs))
    note = "A list holds two tracks by one artist, so the items are tracks, as with --level track."
    return loading(by_track, runner=runner).dataset(repeats).noting([note])


class _Loading:
    """Reads every input on construction. `users` and `items` hold each table's ids as it spells them."""

    def __init__(
        self,
        inputs: Inputs,
        timed: bool,
        apart_from: float | None,
        by: Sequence[str],
        carry: bool,
        keys: Sequence[JoinKey],
        runner: Runner,
        progress: Progress,
    ) -> None:
        self.inputs = inputs
        self.readings: list[Reading] = []
        self.notes = [note for table in inputs.main for note in _assumed(table)]
        self.counts: dict[str, int] = {}
        self.users: dict[Table, pa.Array] = {}
        self.items: dict[Table, pa.Array] = {}
        self.pairs: dict[Table, Pairs] = {}
        self.readers: dict[str, ListReader] = {}
        mentions = Mentions()
        for table in inputs.played:
            plays = read_plays(table, inputs.keys[table], timed and table.shape.role == "plays", progress, apart_from)
            self.pairs[table], self.users[table], self.items[table] = plays.pairs, plays.pairs.left, plays.pairs.right
            self.readings.append(plays.reading)
            mentions.add(plays.mentions)
        for name, table in inputs.recs.items():
            reader = self.readers[name] = ListReader(
                table, inputs.keys[table], self._padding(), by, carry, runner, progress
            )
            self.users[table], self.items[table] = reader.users, reader.items
            self.readings.append(reader.reading)
            mentions.add(reader.mentions)
        for table in inputs.catalogue:
            self.items[table], mentioned, reading = read_catalogue(table, inputs.keys[table])
            self.readings.append(reading)
            mentions.add(mentioned)
        labelled = [ids for file in inputs.label_files for ids in file.labels.keys.values()]
        for table, items in self.items.items():
            refuse_lists_as_text(
                items, table.name, [*labelled, *(ids for ids in self.items.values() if ids is not items)]
            )
        self.labeller = Labeller(inputs, mentions, keys)
        for table in inputs.summed:
            self._sum_by_artist(table)

    def _padding(self) -> list[str]:
        """An id that the labels or the plays know is a real one."""
        known = [self.items[table] for table in self.pairs]
        known += [ids for file in self.inputs.label_files for ids in file.labels.keys.values()]
        return [text for text in PADDING_IDS if not any(pc.any(pc.equal(ids, text)).as_py() for ids in known)]

    def _sum_by_artist(self, table: Table) -> None:
        credits, pairs = self.labeller.credits, replace(self.pairs[table].distinct(), right=whole(self.items[table]))
        assert credits
        self.labeller.check_map(pairs.right)
        pairs, lost = _by_artist(pairs, credits, self.inputs.options.credit == "any")
        self.pairs[table], self.users[table], self.items[table] = pairs, pairs.left, pairs.right
        if lost:
            self.counts[f"{table.shape.role}: pairs whose track has no artist"] = lost
            self.notes.append(f"{lost:,} pairs in {table.name} were left out: their track has no artist in the map.")

    def _final_items(self) -> dict[Table, pa.Array]:
        if self.inputs.level == "track":
            return {table: whole(ids) for table, ids in self.items.items()}
        items = [self.labeller.artist_ids(ids) for ids in self.items.values()]
        if self.inputs.names(of_artists=True):
            count = len(self.users)  # the catalogue comes last in `items`, but its spelling must not win
            items, changed = aligned([*items[count:], *items[:count]])
            items = [*items[len(items) - count :], *items[: len(items) - count]]
            if changed:
                self.notes.append(
                    f"{changed:,} names are spelled in two ways in two inputs; each counts as one artist."
                )
        return dict(zip(self.items, items, strict=True))

    def _vocabulary(self, what: str, ids: Mapping[Table, pa.Array]) -> Vocabulary:
        (first, theirs), *others = ids.items()
        for table, table_ids in others:
            may_differ = _FEW_ITEMS if what == "item" and table not in self.inputs.catalogue else 0
            self.notes += check_join(what, table_ids, table.name, theirs, first.name, may_differ)
        return Vocabulary.of(pa.chunked_array(list(ids.values())))

    def dataset(self, repeats: bool) -> Dataset:
        inputs, labeller = self.inputs, self.labeller
        user_ids, item_ids = {table: whole(ids) for table, ids in self.users.items()}, self._final_items()
        users, items = self._vocabulary("user", user_ids), self._vocabulary("item", item_ids)
        if inputs.labels_are_catalogue and inputs.label_files:
            items = Vocabulary.of(pa.chunked_array([items.ids, labeller.everything(items.ids)]))
        catalogue = labeller.catalogue(items)

        def numbering(table: Table) -> tuple[Numbering, Numbering]:
            return (
                Numbering(self.users[table], users.index(user_ids[table]), len(users)),
                Numbering(self.items[table], items.index(item_ids[table]), len(items)),
            )

        numbered = {
            table.shape.role: replace(pairs, left=user_ids[table], right=item_ids[table]).renumbered(users, items)
            for table, pairs in self.pairs.items()
        }
        events = None
        if (dated := numbered.get("plays")) and dated.times is not None and dated.apart_from is not None:
            events = Events(dated.rows, dated.columns, dated.counts.astype(float), dated.times)
            numbered["plays"] = replace(dated, apart_from=None).distinct()
        history, held_out = (numbered[role].matrix() if role in numbered else None for role in ("plays", "test"))
        if history is not None and held_out is not None:
            if not repeats and (both := history.multiply(held_out)).nnz:
                _refuse_overlap(inputs, both, *numbering(inputs.played[1]))
            for axis, what in (1, "listeners"), (0, "items"):
                self.counts[f"cold {what}"] = int(((history.getnnz(axis) == 0) & (held_out.getnnz(axis) > 0)).sum())
        lists: dict[str, SuppliedLists] = {}
        listed: dict[str, int] = {}
        for stem, reader in self.readers.items():
            _refuse_listeners_as_models(reader, users)
            for recommender in reader.finish(*numbering(reader.table), history):
                name = recommender.name if len(reader.models) > 1 and recommender.name else stem
                name = f"{stem}/{name}" if name in lists or (name != stem and name in self.readers) else name
                lists[name], listed[name] = recommender.lists, int(recommender.listed.sum())
                self._note_lists(name, recommender, reader.table, history)
        _refuse_a_few_among_many(listed)
        given = inputs.labels_are_catalogue or inputs.catalogue
        sizes: dict[str, Any] = {
            "rows": self.readings[0].rows,
            "users": len(users),
            "items": len(items),
            "artists": len(catalogue.artists.ids),
            "catalogue": "given" if given else "listed" if history is None else "played",
        }
        if inputs.label_files:
            labels = labeller.column().files[0].labels
            rows = Counter[str]()
            for label, count in zip(labels.names, np.bincount(labels.codes).tolist(), strict=True):
                rows[apart(label, catalogue.groups.attribute) or UNLABELLED] += count
            sizes["labels"] = dict(rows.most_common(MAX_GROUPS))
        times = numbered["plays"].times if history is not None else None
        readings = tuple(without_listeners(reading, users) for reading in (*self.readings, *labeller.readings))
        notes = (*self.notes, *labeller.notes)
        data = Dataset(users, catalogue, history, times, held_out, lists, readings, self.counts, notes, sizes)
        return replace(data, further_labels=labeller.other_columns(), events=events)

    def _note_lists(self, name: str, recommender: Recommender, table: Table, history: csr_matrix | None) -> None:
        counts, listed = recommender.counts, recommender.listed
        where = table.name if name in self.readers else f"{table.name} ({name})"
        if history is not None and (cold := int((listed & (history.getnnz(1) == 0)).sum())):
            self.counts[f"{name}: listeners without history"] = cold
            self.notes.append(f"{cold:,} of {listed.sum():,} users in {where} are not in the history.")
        if counts.heard:
            self.counts[f"{name}: listed items that the listener has played"] = counts.heard
            accuracy = " They count for exposure, and keep accuracy low unless they are held out too."
            self.notes.append(
                f"{counts.heard:,} of the {counts.items:,} listed items in {where} are already in their listener's "
                f"history.{accuracy * (len(self.pairs) > 1)}"
            )
        if counts.rises:
            score = table.columns["score"]
            self.notes.append(f"The lists in {where} were sorted by {score}, taking higher for better.")
        if counts.disordered:
            self.counts[f"{name}: lists whose scores do not follow their ranks"] = counts.disordered
            self.notes.append(
                f"In {counts.disordered:,} of {counts.lists:,} lists in {where} the scores have gaps or do not follow "
                "the ranks. Those lists go by their ranks."
            )


def _assumed(table: Table) -> Iterator[str]:
    """What was taken for granted, since no column says otherwise."""
    if table.shape.is_plays and table.columns["user"] == EACH_FILE:
        yield f"{table.name} has no listener column, so each file or export in it is one listener."
    lacks = {"rank", "score"} if table.shape.role == "recs" else {"plays", "timestamp", "date"}
    if table.shape.role != "catalogue" and not table.layout and table.unknown and lacks.isdisjoint(table.columns):
        meaning, field = (
            ("Each row is one listen", "plays") if table.shape.is_plays else ("Lists are ordered as written", "rank")
        )
        score = " (or score=NAME, if higher is better)" if field == "rank" else ""
        yield f"{meaning} in {table.name}. If another of its columns says otherwise, add --columns {field}=NAME{score}."


def without_listeners(reading: Reading, users: Vocabulary) -> Reading:
    """A reading goes into the run folder, and a wide table may have a column for each listener."""
    names = pa.array(reading.unused, pa.string())
    named = users.ids.filter(pc.is_in(users.ids, value_set=names)) if reading.unused else names
    theirs = flags(pc.is_in(names, value_set=named))
    unused = [name for name, listener in zip(reading.unused, theirs, strict=True) if not listener]
    return replace(reading, unused=(*unused, *([f"{theirs.sum():,} named for listeners"] if theirs.any() else [])))


def _refuse_listeners_as_models(reader: ListReader, users: Vocabulary) -> None:
    named = pa.array([model for model in reader.models if not model.isdecimal()], pa.string())
    if len(reader.models) > 1 and (users.index(named) >= 0).any():
        raise FairloopError(
            f"The column {reader.table.columns['model']} of {reader.table.name} holds listeners' ids, which must "
            "not name a recommender in the results. Leave it out with --columns model="
        )


def _refuse_a_few_among_many(listed: Mapping[str, int]) -> None:
    for name, count in listed.items():
        if count < least_listeners(max(listed.values())):
            raise FairloopError(
                f"The recommender {name} has lists for only {count} listeners, whose own figures the results would "
                "show. Leave it out: its file, or its rows with --where."
            )


def _by_artist(pairs: Pairs, credits: Pairs, every: bool) -> tuple[Pairs, int]:
    """Plays of tracks as plays of their artists, and the count of pairs whose track has none."""
    tracks = Vocabulary.of(pairs.right)
    artists, matrix = credits_of(tracks, credits, every)
    each = matrix[tracks.index(pairs.right)[pairs.columns]].tocoo()
    heard, rows = np.unique(pairs.rows[each.row], return_inverse=True)
    times = None if pairs.times is None else pairs.times[each.row]
    summed = Pairs(pairs.left.take(heard), artists.ids, rows, each.col, pairs.counts[each.row], times, pairs.apart_from)
    return summed.distinct(), len(pairs.rows) - len(np.unique(each.row))


def _refuse_overlap(inputs: Inputs, both: csr_matrix, users: Numbering, items: Numbering) -> None:
    rows, columns = both.nonzero()
    user, item = users.spellings(rows[0]), items.spellings(columns[0])
    plays, test = inputs.played

    def pair(batch: Batch) -> np.ndarray:
        inputs.keys[test].take(batch)
        same_item = test in inputs.summed or flags(pc.is_in(as_text(batch.columns["item"]), value_set=item))
        return flags(pc.is_in(as_text(batch.columns["user"]), value_set=user)) & same_item

    cause = (
        f"the held-out item {item[0].as_py()!r} of user {user[0].as_py()!r} is also in the training plays, "
        f"{plays.name}; {both.nnz:,} pairs are in both. Remove them from one file, or score repeat "
        "listening with --exclude none."
    )
    test.stop_at(inputs.keys[test].fields, pair, cause)
    raise FairloopError(f"{test.name}: {cause}")
