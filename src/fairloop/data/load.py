"""From a user's inputs to one Dataset."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Catalogue, Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.groups import UNLABELLED
from fairloop.core.limits import MAX_GROUPS
from fairloop.core.progress import Progress, silent
from fairloop.core.read_options import ReadOptions
from fairloop.core.runner import Runner
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.catalogue import credits_of
from fairloop.data.inputs import Inputs
from fairloop.data.joins import check_join
from fairloop.data.lists import ListReader
from fairloop.data.pairs import Pairs
from fairloop.data.plays import id_fields, read_plays, take_ids
from fairloop.formats.batch import Batch, as_text, flags
from fairloop.formats.columns import PLAYS, RECS
from fairloop.formats.layouts import bare_name
from fairloop.formats.table import Table, is_path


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
    repeats: bool = False,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Read and join. `timed` reads the timestamps; `repeats` lets a held-out pair be in the plays too."""
    inputs = Inputs(options, plays, test, list_names(recs))
    notes, counts = inputs.notes, {}
    if timed and "timestamp" not in inputs.played[0].columns:
        raise FairloopError(
            f"--split temporal needs times, and {inputs.played[0].name} has no timestamp column. "
            "Name it with --columns timestamp=NAME, or use --split random."
        )
    played = {t: read_plays(t, inputs.keys[t], timed and t.shape is PLAYS, progress) for t in inputs.played}
    runner = runner or Runner(options.threads)
    readers = {name: ListReader(t, inputs.keys[t], runner, progress) for name, t in inputs.recs.items()}
    inputs.readings += [read.reading for read in played.values()] + [read.reading for read in readers.values()]
    notes += [note for table in inputs.main for note in _ignored_columns(table)]
    credits = inputs.credits(list(played.values()))
    pairs = {table: read.pairs for table, read in played.items()}
    for table in inputs.summed:
        assert credits
        inputs.check_map(pairs[table].right, credits)
        pairs[table], lost = _by_artist(pairs[table], credits, options.credit == "any")
        if lost:
            counts[f"{table.shape.role}: pairs whose track has no artist"] = lost
            notes.append(f"{lost:,} pairs in {table.name} were left out: their track has no artist in the map.")
    ids = [(table, read.left, read.right) for table, read in pairs.items()]
    ids += [(reader.table, reader.users, reader.items) for reader in readers.values()]
    for table, *theirs in ids[1:]:
        for what, these, those in zip(("user", "item"), theirs, ids[0][1:], strict=True):
            notes += check_join(what, these, table.name, those, ids[0][0].name, apart=what == "item")
    users, items = (Vocabulary.of(pa.chunked_array([each[side] for each in ids])) for side in (1, 2))
    names = next((read.names for read in played.values()), None)
    catalogue = inputs.catalogue(items, credits, names)
    numbered = {table.shape.role: read.renumbered(users, items) for table, read in pairs.items()}
    history, held_out = (numbered[role].matrix() if role in numbered else None for role in ("plays", "test"))
    if history is not None and held_out is not None:
        if not repeats:
            _refuse_overlap(inputs, history.multiply(held_out), users, items)
        for axis, what in (1, "listeners"), (0, "items"):
            counts[f"cold {what}"] = int(((history.getnnz(axis) == 0) & (held_out.getnnz(axis) > 0)).sum())
    lists = {}
    for name, reader in readers.items():
        lists[name], listed = reader.finish(users, items)
        if history is not None and (cold := int((listed & (history.getnnz(1) == 0)).sum())):
            counts[f"{name}: listeners without history"] = cold
            notes.append(f"{cold:,} of {listed.sum():,} users in {reader.table.name} are not in the history.")
        if lists[name].scored and not lists[name].scores_fall:
            notes.append(
                f"The scores in {reader.table.name} have gaps or do not follow its ranks, so only the ranks are used."
            )
    sizes: dict[str, Any] = {
        "rows": inputs.readings[0].rows,
        "users": len(users),
        "items": len(items),
        "artists": len(catalogue.artists.ids),
    }
    if labels := inputs.labels:
        sizes["labels"] = {
            labels.names[code] or UNLABELLED: count
            for code, count in Counter(labels.codes.tolist()).most_common(MAX_GROUPS)
        }
    times = numbered["plays"].times if history is not None else None
    return Dataset(
        users, catalogue, history, times, held_out, lists, tuple(inputs.readings), counts, tuple(notes), sizes
    )


def load_catalogue(options: ReadOptions) -> Catalogue:
    """Every item that the labels, or the map of tracks, can give a group."""
    inputs = Inputs(options, None, None, {})
    assert inputs.labels
    credits = inputs.credits([])
    by_track = credits and inputs.level == "track"
    ids = credits.left if credits and by_track else inputs.labels.keys[inputs.label_keys[0]]
    return inputs.catalogue(Vocabulary.of(ids.filter(pc.not_equal(ids, ""))), credits, None)


def _ignored_columns(table: Table) -> list[str]:
    """A count or a rank under an unusual name would otherwise be passed over in silence."""
    lacks = {"rank", "score"} if table.shape is RECS else {"plays", "timestamp"}
    if table.layout or not table.ignored or not lacks.isdisjoint(table.columns):
        return []
    meaning, field = (
        ("Lists are ordered as written", "rank") if table.shape is RECS else ("Each row is one listen", "plays")
    )
    ignored = ", ".join(table.ignored[:5])
    return [
        f"{meaning} in {table.name}. If one of its other columns ({ignored}) holds the {field}, "
        f"add --columns {field}=NAME."
    ]


def _by_artist(pairs: Pairs, credits: Pairs, every: bool) -> tuple[Pairs, int]:
    """Plays of tracks as plays of their artists, and the count of pairs whose track has none."""
    tracks = Vocabulary.of(pairs.right)
    artists, matrix = credits_of(tracks, credits, every)
    each = matrix[tracks.index(pairs.right)[pairs.columns]].tocoo()
    heard, rows = np.unique(pairs.rows[each.row], return_inverse=True)
    times = None if pairs.times is None else pairs.times[each.row]
    summed = Pairs(pairs.left.take(heard), artists.ids, rows, each.col, pairs.counts[each.row], times)
    return summed.distinct(), len(pairs.rows) - len(np.unique(each.row))


def _refuse_overlap(inputs: Inputs, both: csr_matrix, users: Vocabulary, items: Vocabulary) -> None:
    if not both.nnz:
        return
    rows, columns = both.nonzero()
    user, item = users.ids[rows[0]], items.ids[columns[0]]
    plays, test = inputs.played

    def pair(batch: Batch) -> np.ndarray:
        take_ids(batch, inputs.keys[test])
        same_item = test in inputs.summed or flags(pc.equal(as_text(batch.columns["item"]), item))
        return flags(pc.equal(as_text(batch.columns["user"]), user)) & same_item

    test.fail_at(
        id_fields(test, inputs.keys[test]),
        pair,
        f"the held-out item {item.as_py()!r} of user {user.as_py()!r} is also in the training plays, "
        f"{plays.name}; {both.nnz:,} pairs are in both. Remove them from one file, or score repeat "
        "listening with --exclude none.",
    )
