"""From a user's inputs to one Dataset."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Catalogue, Dataset, Reading
from fairloop.core.errors import FairloopError
from fairloop.core.groups import UNLABELLED
from fairloop.core.limits import MAX_GROUPS
from fairloop.core.progress import Progress, silent
from fairloop.core.read_options import ReadOptions
from fairloop.core.runner import Runner
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.batch import Batch, as_text, flags
from fairloop.data.catalogue import LabelJoin, credits_of, make_catalogue
from fairloop.data.columns import ITEMS, PLAYS, RECS, TEST, named_columns, plain
from fairloop.data.joins import check_join, refuse_levels
from fairloop.data.labels import Labels, open_labels, read_labels
from fairloop.data.layouts import bare_name
from fairloop.data.lists import ListReader
from fairloop.data.pairs import PairCounter, Pairs
from fairloop.data.plays import Keys, Plays, id_fields, read_credits, read_plays, take_ids
from fairloop.data.tables import Table, is_path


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


class _Joiner:
    """Opens every input and checks that they fit together, before any is read in full."""

    def __init__(self, options: ReadOptions, plays: Any, test: Any, recs: Mapping[str, Any]) -> None:
        self.options = options
        self.notes: list[str] = []
        self.readings: list[Reading] = []
        self.played = [Table(s, shape, options) for s, shape in ((plays, PLAYS), (test, TEST)) if s is not None]
        self.recs = {name: Table(source, RECS, options) for name, source in recs.items()}
        self.main = [*self.played, *self.recs.values()]
        self.layout = self.main[0].layout if self.main else None
        self.map = self._open_map()
        labels = None if options.labels is None else open_labels(options.labels, options)
        tables = [*self.main, *filter(None, [self.map, labels and labels[0]])]
        for field, name in named_columns(options).items():
            if not any(plain(table.columns.get(field)) == plain(name) for table in tables):
                raise FairloopError(f"--columns {field}={name}: no input that takes a {field} has that column.")
        self.labels: Labels | None = read_labels(*labels) if labels else None
        if self.labels and self.layout and self.labels.paper_file not in (None, self.layout.labels):
            raise FairloopError(
                f"{self.labels.reading.name} is the papers' {self.labels.paper_file}, whose ids are not those "
                f"of {self.layout.name}: matches would be coincidences. Use labels made for this data set."
            )
        wanted = options.level or ("track" if self.map or (self.labels and "track" in self.labels.keys) else None)
        self.keys = {table: Keys.of(table, wanted) for table in self.main}
        self.level = self._level()
        self.label_keys, self.by_artist = self._label_keys() if self.labels else ([], True)

    def _open_map(self) -> Table | None:
        source = self.options.items
        if source is None and self.layout and self.layout.tracks:
            beside = sorted(self.main[0].parts[0].parent.glob(f"{self.layout.tracks}*"))
            source = beside[0] if beside else None
        return None if source is None else Table(source, ITEMS, self.options)

    def _level(self) -> str | None:
        """Also sets `summed`: the tables that name tracks, whose plays are added up by artist."""
        asked = self.options.level
        self.summed = [t for t in self.played if self.map and asked == "artist" and self.keys[t].level != "artist"]
        level: str | None
        level, source = asked or ("track" if self.map else None), "--level" if asked else "--items"
        for table in self.main:
            own = self.keys[table].level
            if table not in self.summed:
                if self.map and not asked and own == "artist":
                    raise FairloopError(f"{table.name} names artists, so it needs no map. Leave out --items.")
                refuse_levels(f"{table.name} ({table.columns[self.keys[table].item]})", own, source, level)
                level, source = (level, source) if level else (own, table.name)
        return level

    def _label_keys(self) -> tuple[list[str], bool]:
        """The columns that the labels may be joined by, and whether they name artists rather than items."""
        assert self.labels
        have, name = list(self.labels.keys), self.labels.reading.name
        own = [key for key in have if key in ("track", "item")]
        mapped = self.map or any(keys.artist for keys in self.keys.values())
        if self.level == "track" and (own or not mapped):
            keys, theirs = own or [key for key in have if key == "id"], "artist"
            by_artist = False
        elif self.level is None and own:
            keys, theirs, by_artist = own, None, False
            self.level = "track" if "track" in own else None
        else:
            keys, theirs, by_artist = [key for key in have if key != "track"], "track", True
        if not keys:
            column = self.main[0].columns[self.keys[self.main[0]].item]
            key = self.labels.reading.columns[have[0]]
            refuse_levels(f"{self.main[0].name} ({column})", self.level, f"{name} ({key})", theirs)
        return keys, by_artist

    def credits(self, played: Sequence[Plays]) -> Pairs | None:
        if self.map:
            credits, reading = read_credits(self.map)
            self.readings.append(reading)
            return credits
        counter, carried = PairCounter(), [plays.credits for plays in played if plays.credits]
        for credits in carried:
            counter.add(credits)
        return counter.total() if carried else None

    def check_map(self, tracks: pa.Array, credits: Pairs) -> None:
        if self.map and self.main:
            self.notes += check_join("track", tracks, self.main[0].name, credits.left, self.map.name)

    def catalogue(self, items: Vocabulary, credits: Pairs | None, names: pa.Table | None) -> Catalogue:
        credited = None
        if credits and self.level == "track":
            self.check_map(items.ids, credits)
            credited = credits_of(items, credits, self.options.credit == "any")
            if orphans := int((credited[1].getnnz(axis=1) == 0).sum()):
                self.notes.append(f"{orphans:,} of {len(items):,} tracks have no artist in the map.")
        join = None
        if self.labels:
            ids = credited[0] if credited and self.by_artist else items
            source = self.map if self.map and self.by_artist else next(iter(self.main), None)
            what = "artist" if self.by_artist else "item"
            join = LabelJoin(self.labels, self.label_keys, ids, what, source.name if source else "the labels")
            self.notes += join.notes
            reading = self.labels.reading
            unused = {f"{what} not in the catalogue": join.unused} if join.unused else {}
            columns = {k: v for k, v in reading.columns.items() if k == join.key or k not in self.labels.keys}
            used, dropped = reading.used - join.unused, {**reading.dropped, **unused}
            self.readings.append(replace(reading, used=used, dropped=dropped, columns=columns))
        label_names = self.labels.names if self.labels else []
        level = self.level or "artist"
        return make_catalogue(items, level, credited, join, label_names, self.by_artist, names, self.options)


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
    joiner = _Joiner(options, plays, test, list_names(recs))
    notes, counts = joiner.notes, {}
    if timed and "timestamp" not in joiner.played[0].columns:
        raise FairloopError(
            f"--split temporal needs times, and {joiner.played[0].name} has no timestamp column. "
            "Name it with --columns timestamp=NAME, or use --split random."
        )
    played = {t: read_plays(t, joiner.keys[t], timed and t.shape is PLAYS, progress) for t in joiner.played}
    runner = runner or Runner(options.threads)
    readers = {name: ListReader(t, joiner.keys[t], runner, progress) for name, t in joiner.recs.items()}
    joiner.readings += [read.reading for read in played.values()] + [read.reading for read in readers.values()]
    notes += [note for table in joiner.main for note in _ignored_columns(table)]
    credits = joiner.credits(list(played.values()))
    pairs = {table: read.pairs for table, read in played.items()}
    for table in joiner.summed:
        assert credits
        joiner.check_map(pairs[table].right, credits)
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
    catalogue = joiner.catalogue(items, credits, names)
    numbered = {table.shape.role: read.renumbered(users, items) for table, read in pairs.items()}
    history, held_out = (numbered[role].matrix() if role in numbered else None for role in ("plays", "test"))
    if history is not None and held_out is not None:
        if not repeats:
            _refuse_overlap(joiner, history.multiply(held_out), users, items)
        for axis, what in (1, "listeners"), (0, "items"):
            counts[f"cold {what}"] = int(((history.getnnz(axis) == 0) & (held_out.getnnz(axis) > 0)).sum())
    lists = {}
    for name, reader in readers.items():
        lists[name], listed = reader.finish(users, items)
        if history is not None and (cold := int((listed & (history.getnnz(1) == 0)).sum())):
            counts[f"{name}: listeners without history"] = cold
            notes.append(f"{cold:,} of {listed.sum():,} users in {reader.table.name} are not in the history.")
        if lists[name].scored and not lists[name].scores_fall:
            notes.append(f"The scores in {reader.table.name} do not follow its ranks, so only the ranks are used.")
    sizes: dict[str, Any] = {
        "rows": joiner.readings[0].rows,
        "users": len(users),
        "items": len(items),
        "artists": len(catalogue.artists.ids),
    }
    if labels := joiner.labels:
        sizes["labels"] = {
            labels.names[code] or UNLABELLED: count
            for code, count in Counter(labels.codes.tolist()).most_common(MAX_GROUPS)
        }
    times = numbered["plays"].times if history is not None else None
    return Dataset(
        users, catalogue, history, times, held_out, lists, tuple(joiner.readings), counts, tuple(notes), sizes
    )


def load_catalogue(options: ReadOptions) -> Catalogue:
    """Every item that the labels, or the map of tracks, can give a group."""
    joiner = _Joiner(options, None, None, {})
    assert joiner.labels
    credits = joiner.credits([])
    by_track = credits and joiner.level == "track"
    ids = credits.left if credits and by_track else joiner.labels.keys[joiner.label_keys[0]]
    return joiner.catalogue(Vocabulary.of(ids.filter(pc.not_equal(ids, ""))), credits, None)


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


def _refuse_overlap(joiner: _Joiner, both: csr_matrix, users: Vocabulary, items: Vocabulary) -> None:
    if not both.nnz:
        return
    rows, columns = both.nonzero()
    user, item = users.ids[rows[0]], items.ids[columns[0]]
    plays, test = joiner.played

    def pair(batch: Batch) -> np.ndarray:
        take_ids(batch, joiner.keys[test])
        same_item = test in joiner.summed or flags(pc.equal(as_text(batch.columns["item"]), item))
        return flags(pc.equal(as_text(batch.columns["user"]), user)) & same_item

    test.fail_at(
        id_fields(test, joiner.keys[test]),
        pair,
        f"the held-out item {item.as_py()!r} of user {user.as_py()!r} is also in the training plays, "
        f"{plays.name}; {both.nnz:,} pairs are in both. Remove them from one file, or score repeat "
        "listening with --exclude none.",
    )
