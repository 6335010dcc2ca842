"""Reading plays, maps from tracks to their artists, and catalogues."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.dataset import Reading
from fairloop.core.system.progress import Progress
from fairloop.data.keys import ArtistKeys, Keys, Mentions
from fairloop.data.pairs import PairCounter, Pairs, encoded
from fairloop.formats.batch import Batch, as_text, blank, flags, matches
from fairloop.formats.columns import EACH_FILE, ITEM_KEYS
from fairloop.formats.lookalikes import is_grade
from fairloop.formats.table import Account, Table
from fairloop.formats.values import ranks, take_counts, take_times

_OF_A_LISTEN = [*ITEM_KEYS, "title"]
_A_ROW = 1e-10  # of a rank, so that a track's artists of equal rank keep the order of their rows


@dataclass(frozen=True, eq=False)
class Plays:
    pairs: Pairs
    mentions: Mentions
    reading: Reading


def read_plays(table: Table, keys: Keys, timed: bool, progress: Progress, apart_from: float | None = None) -> Plays:
    """`apart_from` is as in `Pairs`."""
    personal = table.columns["user"] == EACH_FILE and "timestamp" in table.columns
    fields = [*keys.fields, "plays", *(["timestamp", "date"] if timed or personal else [])]
    fields += _OF_A_LISTEN if personal else []
    pattern, grades = table.layout and table.layout.user_pattern, is_grade(table.shape, table.columns.get("plays", ""))

    def count(batch: Batch) -> tuple[Pairs, Mentions]:
        if pattern and not matches(batch.columns["user"].unique(), pattern).all():
            batch.drop(~matches(batch.columns["user"], pattern), "user is not an id")
        keys.take(batch)
        if "plays" in batch.columns:
            take_counts(batch, table.notation, grades)
        if timed:
            take_times(batch, table.notation)
        mentions, columns = keys.mentions(batch), batch.columns
        times = columns["timestamp"] if timed else None
        return Pairs.of(columns["user"], columns["item"], columns.get("plays"), times, apart_from), mentions

    plays, mentions, account = PairCounter(), Mentions(), Account()
    for pairs, mentioned in table.read(fields, count, account, progress, first=_Overlaps().drop if personal else None):
        plays.add(pairs)
        mentions.add(mentioned)
    reading = table.reading(fields, account)
    return Plays(plays.total(), mentions, reading)


class _Overlaps:
    """The files of a personal export may overlap. A listen counts as often as any one of them holds it."""

    def __init__(self) -> None:
        self._listens = defaultdict[str, dict[str, list[pa.Array]]](dict)  # by listener and file, each as one text

    def drop(self, batch: Batch) -> None:
        """For batch after batch."""
        columns = (
            as_text(batch.columns[field]) for field in ("timestamp", "date", *_OF_A_LISTEN) if field in batch.columns
        )
        listens, files = pc.binary_join_element_wise(*columns, "\n"), self._listens[batch.columns["user"][0].as_py()]
        file_listens, repeated = files.setdefault(batch.where, []), np.zeros(len(batch), bool)

        def counts(pieces: list[pa.Array]) -> Counter[str]:
            return Counter(
                text for piece in pieces for text in piece.filter(pc.is_in(piece, value_set=listens)).to_pylist()
            )

        elsewhere = reduce(
            or_, (counts(pieces) for pieces in files.values() if pieces is not file_listens), Counter[str]()
        )
        elsewhere -= counts(file_listens) if elsewhere else Counter()
        for row in np.flatnonzero(flags(pc.is_in(listens, value_set=pa.array(list(elsewhere), pa.string())))):
            repeated[row] = elsewhere[listen := listens[row].as_py()] > 0
            elsewhere[listen] -= 1
        file_listens.append(listens)
        batch.drop(repeated, "also in another file of the export")


def read_map(table: Table) -> tuple[Mentions, Reading]:
    """A track's first artist has the lowest rank, or else the first row."""
    track, artist = next(key for key in ("track", "item", "id") if key in table.columns), ArtistKeys.of(table)
    assert artist
    fields = [track, *artist.fields, "rank"]

    def credit(batch: Batch) -> tuple[Batch, np.ndarray]:
        batch.require(track)
        artist.take(batch)
        batch.drop(blank(batch.columns["artist"]), "no artist")
        places = ranks(batch, table.notation) if "rank" in batch.columns else np.zeros(len(batch))
        return replace(batch, columns={**batch.columns, "item": batch.columns[track]}), places

    mentions, account, rows = Mentions(), Account(), 0
    for batch, places in table.read(fields, credit, account):
        mentions.add(Mentions.of(batch, artist, places + _A_ROW * np.arange(rows, rows + len(batch))))
        rows += len(batch)
    return mentions, table.reading(fields, account)


def read_catalogue(table: Table, keys: Keys) -> tuple[pa.Array, Mentions, Reading]:
    """The distinct items of a table."""

    def distinct(batch: Batch) -> tuple[pa.Array, Mentions]:
        keys.take(batch)
        return encoded(batch.columns["item"])[0], keys.mentions(batch)

    ids, mentions, account = [], Mentions(), Account()
    for distinct_ids, mentioned in table.read(keys.fields, distinct, account):
        ids.append(distinct_ids)
        mentions.add(mentioned)
    reading = table.reading(keys.fields, account)
    return pa.chunked_array(ids).unique(), mentions, reading
