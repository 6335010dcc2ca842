"""What results can be broken down by: columns about the listeners or their lists, and their histories."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from fairloop.core.block import ListIndex
from fairloop.core.config.given import Input
from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import Reading, popularity
from fairloop.core.errors import FairloopError
from fairloop.core.groups import Groups
from fairloop.core.vocabulary import Vocabulary, renumbered
from fairloop.data.anonymity import are_listeners
from fairloop.data.identity import whole
from fairloop.data.labels.near_misses import check_join
from fairloop.data.spellings import Spellings
from fairloop.formats.batch import Batch, as_text
from fairloop.formats.columns import LISTENERS, Listed, column_key, plain
from fairloop.formats.table import Account, Table
from fairloop.formats.values import days

UNKNOWN, OTHERS = "unknown", "others"  # the segment of the blanks, and that which pools the small ones
OF_HISTORY = "activity", "mainstream", "history-share"
_MOST_DATES = 60
_QUARTERS = "lowest quarter", "second quarter", "third quarter", "highest quarter"
_SHARES = "none", "under a quarter", "under half", "half or more"


@dataclass(frozen=True, eq=False)
class Naming:
    """From a column's values to its segments. `unknown` is the last, and holds the blanks."""

    names: list[str]
    values: Mapping[object, int]  # each one's place in `codes`
    codes: np.ndarray  # of those values, and last that of any other

    @classmethod
    def of(cls, counts: Mapping[Any, int], dates: bool, spellings: Spellings) -> Naming:
        """The spellings of one value are one segment, named by the commonest."""
        values = list(counts)
        if dates:
            named = _periods(np.array(values, float).astype("datetime64[D]"))
        else:
            commonest = spellings.commonest(counts)
            named = [UNKNOWN if spellings.key(value) in ("", UNKNOWN) else commonest[value] for value in values]
        names = [
            *sorted(set(named) - {UNKNOWN}, key=lambda name: name.zfill(20) if name.isdecimal() else name),
            UNKNOWN,
        ]
        number = {name: code for code, name in enumerate(names)}
        codes = np.array([number[name] for name in (*named, UNKNOWN)], np.int32)
        return cls(names, {value: place for place, value in enumerate(values)}, codes)

    def __call__(self, column: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Lists are stored with a dictionary of their few values, so only those are looked up."""
        if not pa.types.is_dictionary(column.type):
            column = pc.dictionary_encode(column, null_encoding="encode")
        coded = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        places = [self.values.get(value, -1) for value in coded.dictionary.to_pylist()]
        return self.codes[places].take(coded.indices.to_numpy())


def without_ids[Named: (Naming, Dimension)](column: str, named: Named, users: pa.Array) -> Named:
    """Segments that would be named by listeners' ids become `others`."""
    *values, blank = named.names
    if not (ids := are_listeners(column, values, users)).any():
        return named
    renamed = [OTHERS if is_id else value for value, is_id in zip(values, ids, strict=True)] + [blank]
    codes = {name: code for code, name in enumerate(dict.fromkeys(renamed))}
    return replace(named, names=list(codes), codes=np.array([codes[name] for name in renamed], np.int32)[named.codes])


def note_on_ids(column: str) -> str:
    return f"The column {column} holds listeners' ids, which name no segment: they count as {OTHERS}."


def value_counts(column: pa.Array | pa.ChunkedArray) -> Counter[object]:
    """Without the blanks, which are null or NaN."""
    counts = pc.value_counts(column)
    pairs = zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True)
    return Counter({value: count for value, count in pairs if value is not None and value == value})


def is_period(segment: str) -> bool:
    return bool(re.fullmatch(r"(week of )?\d{4}-\d\d(-\d\d)?", segment))


def _periods(dates: np.ndarray) -> list[str]:
    """Days, weeks or months, whichever first are few enough. A week goes by its Monday."""
    mondays = dates - (dates.astype(int) + 3) % 7
    if len(np.unique(dates)) <= _MOST_DATES:
        return [str(day) for day in dates]
    if len(np.unique(mondays)) <= _MOST_DATES:
        return [f"week of {day}" for day in mondays]
    return [str(month) for month in dates.astype("datetime64[M]")]


@dataclass(frozen=True, eq=False)
class Dimension:
    names: Sequence[str]
    codes: np.ndarray  # each listener's


@dataclass(frozen=True, eq=False)
class Crossing:
    """Some columns of the lists or the listeners. Their combinations are numbered as by `np.ravel_multi_index`."""

    parts: Mapping[str, Naming | Dimension]

    @property
    def _sizes(self) -> list[int]:
        return [len(part.names) for part in self.parts.values()]

    def numbers(self, index: ListIndex) -> np.ndarray:
        """Each list's combination."""
        codes = [
            part(index.by[name]) if isinstance(part, Naming) else part.codes[index.listeners]
            for name, part in self.parts.items()
        ]
        return np.ravel_multi_index(codes, self._sizes) if codes else np.zeros(len(index.listeners), np.intp)

    def by_listener(self, index: ListIndex) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each listener and combination that have lists in a block, and how many."""
        numbers, places = renumbered(self.numbers(index))
        pairs = index.listener_of_list * len(numbers) + places
        pairs, pair_of_list = renumbered(pairs if index.listed is None else pairs[index.listed])
        listeners, places = np.divmod(pairs, len(numbers))
        return index.distinct[listeners].astype(np.int32), numbers[places], np.bincount(pair_of_list).astype(np.int32)

    def values(self, numbers: np.ndarray) -> list[dict[str, str]]:
        """For each of some combinations, every column's value, by `column_key`."""
        codes = np.unravel_index(numbers, self._sizes) if self.parts else ()
        columns = {
            column_key(name): [part.names[code] for code in part_codes]
            for (name, part), part_codes in zip(self.parts.items(), codes, strict=True)
        }
        return [{name: values[row] for name, values in columns.items()} for row in range(len(numbers))]


def of_history(name: str, history: csr_matrix, groups: Groups) -> Dimension:
    def summed(by_item: np.ndarray) -> np.ndarray:
        return csr_matrix((np.ones(history.nnz), history.indices, history.indptr), history.shape) @ by_item

    if name == "history-share":
        promoted, labelled = summed(groups.item_promoted), summed(groups.item_labelled)
        codes = (promoted > 0) * (1 + (4 * promoted >= labelled) + (2 * promoted >= labelled))
        return Dimension([*_SHARES, "no labelled history"], np.where(labelled > 0, codes, 4))
    sizes = np.diff(history.indptr)
    values = sizes if name == "activity" else summed(popularity(history)) / np.maximum(1, sizes)
    codes = np.searchsorted(np.quantile(values[sizes > 0], [0.25, 0.5, 0.75]), values)  # equal values stay together
    return Dimension([*_QUARTERS, "no history"], np.where(sizes > 0, codes, 4))


def read_listeners(
    source: Input, options: ReadOptions, users: Vocabulary, wanted: Sequence[str], every: bool
) -> tuple[dict[str, Dimension], Reading, list[str]]:
    """Those of the wanted columns that the file has, and with `every` all others too; its reading; and notes."""
    table = Table(source, LISTENERS, options.model_copy(update={"layout": None}))
    key, uses = "user" if "user" in table.columns else "id", Counter(map(plain, table.unknown))
    others = [
        name for name in table.unknown if name.strip() and not isinstance(name, Listed) and uses[plain(name)] == 1
    ]
    unnamed = [name for name in others if every and plain(name) not in map(plain, wanted)]
    columns = {name: table.named(name) for name in (*wanted, *unnamed)}
    fields = {name: table.also_read([column])[0] for name, column in columns.items() if column}
    calendars = dict.fromkeys(fields.values()) | table.calendars(list(fields.values()))

    def convert(batch: Batch) -> Batch:
        batch.require(key)
        values = {
            field: pa.array(days(batch, field, how)) if how else as_text(batch.columns[field])
            for field, how in calendars.items()
        }
        return replace(batch, columns={"user": as_text(batch.columns[key]), **values})

    batches = list(table.read([key, *calendars], convert, account := Account()))
    reading = table.reading([key, *calendars], account)
    whole_file = {name: pa.concat_arrays([batch.columns[name] for batch in batches]) for name in batches[0].columns}
    ids = whole(whole_file["user"])
    notes, rows = check_join("user", ids, table.name, users.ids, "the other inputs"), users.index(ids)
    used, dimensions = np.flatnonzero(rows >= 0), {}
    if not len(used):
        raise FairloopError(f"No user of {table.name} is among the listeners.")
    everybody = pa.concat_arrays([ids, users.ids])
    for name, field in fields.items():
        column = whole_file[field].take(used)
        naming = Naming.of(value_counts(column), calendars[field] is not None, Spellings.of(name, options.same))
        codes, codes_of_values = np.full(len(users), len(naming.names) - 1, np.int32), naming(column)
        codes[rows[used][::-1]] = codes_of_values[::-1]
        for row in used[codes[rows[used]] != codes_of_values][:1]:
            lines = np.concatenate([batch.lines for batch in batches])
            raise FairloopError(
                f"{batches[0].where} {lines[row]}: this user has another {name} in an earlier row. Keep one."
            )
        dimensions[name] = without_ids(name, Dimension(naming.names, codes), everybody)
        notes += [note_on_ids(name)] if dimensions[name].names != naming.names else []
    if absent := len(users) - len(np.unique(rows[used])):
        notes.append(f"{absent:,} of {len(users):,} listeners are not in {table.name}; their segment is {UNKNOWN}.")
    unused = {"not among the listeners": len(rows) - len(used)} if len(used) < len(rows) else {}
    return dimensions, replace(reading, used=len(used), dropped={**reading.dropped, **unused}), notes
