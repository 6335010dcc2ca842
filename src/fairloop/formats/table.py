"""The one way in for every table: one plan for reading all its parts, and the account of its rows and columns."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import Reading
from fairloop.core.errors import FairloopError
from fairloop.core.system.files import file_checksum
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.threads import in_order
from fairloop.formats import lookalikes
from fairloop.formats.batch import Batch, Parse, as_text, blank
from fairloop.formats.columns import CARRIED, EACH_FILE, OWNER, EmptyPart, Shape, for_input, named_columns, plain
from fairloop.formats.files.containers import DAMAGED, damaged
from fairloop.formats.files.opening import open_file
from fairloop.formats.files.parts import Part, parts_of
from fairloop.formats.layouts import HETREC_HEADER, LAYOUTS
from fairloop.formats.readers.sheet import HeaderFinder, Sheet
from fairloop.formats.readers.typed import frame
from fairloop.formats.sieve import Sieve, may_change_a_row
from fairloop.formats.values import Notation, holds_dates
from fairloop.formats.where import option

_SCANNED_FIRST = 256  # values, which mostly settle a question


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


@dataclass
class Account:
    """What became of the rows read so far, and the columns met."""

    used: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    checksums: list[str] = field(default_factory=list)
    unknown: dict[str, None] = field(default_factory=dict)  # columns that are no field, in their order

    def add(self, other: Account) -> None:
        self.used += other.used
        self.dropped.update(other.dropped)
        self.checksums += other.checksums
        self.unknown |= other.unknown


class Table:
    """An input with its reading plan: `columns` names each field's column, and `notation` reads the values."""

    def __init__(self, source: Any, shape: Shape, options: ReadOptions, name: str | None = None) -> None:
        if is_path(source) and not str(source):
            raise FairloopError(f"The path of the {shape.role} is empty. Give a file.")
        self.shape = shape
        self.options = options.model_copy(update={"labels": (), "items": None})  # a table is sent to workers
        self.path = Path(source).expanduser() if is_path(source) else None
        self.name = str(source) if self.path else name or f"the {shape.role} table"
        self._frame = None if self.path else source
        self.parts, self._other_files = parts_of(self.path, shape.is_plays) if self.path else ([Part(Path())], 0)
        self.notation, self._notations = Notation(self._scan, self.options), dict[str, Notation]()
        given = for_input(shape.role, options.header, ("plays", "test"))
        self._finder = HeaderFinder(shape, named_columns(options), given)
        self._sieve = Sieve({}, {})
        self._plan()

    def _plan(self) -> None:
        """The first part that has a header sets the columns for all."""
        with closing(sheet for part in self.parts for sheet in self._sheets(part)) as sheets:
            if (first := next(sheets, None)) is None:
                raise FairloopError(f"{self.name} is empty.")
            header = first.header
            self.columns, self.unknown, self._first = header.columns, header.unused, first.where
            self.header = header.names
        self.layout = first.layout or (LAYOUTS["hetrec"] if header.own == HETREC_HEADER else None)
        if suspected := lookalikes.suspects(self.shape, self.columns, self.unknown, self._finder.named):
            taken = lookalikes.settle(first.where, self.shape, suspected, self._scan_all_rows)
            self.columns |= taken
            self.unknown = [name for name in self.unknown if name not in taken.values()]
        settled = {field: name for field, name in self.columns.items() if header.found.get(field) != OWNER}
        self._finder = replace(self._finder, named={**self._finder.named, **settled})
        doubtful = may_change_a_row(self.unknown, self.shape.is_plays, "plays" in self.columns)
        self._sieve = Sieve.of(self.name, self.shape.role, self.header, doubtful, self._scan_all_rows, self.options)
        self._also(self._sieve.names, "=", needed=False)

    def also_read(self, names: Sequence[str]) -> list[str]:
        """Make fields of these columns of the header, and return those fields."""
        return self._also(names, "=", needed=True)

    def also_carry(self, names: Sequence[str]) -> list[str]:
        """The same for columns that are only passed on."""
        return self._also(names, CARRIED, needed=False)

    def _also(self, names: Sequence[str], mark: str, needed: bool) -> list[str]:
        fields, shape = [f"{mark}{name}" for name in names], self.shape
        needs = (*shape.needs, *((field,) for field in fields))
        self.shape = replace(shape, needs=needs) if needed else replace(shape, may=(*shape.may, *fields))
        self._finder = replace(self._finder, shape=self.shape)
        self.columns |= dict(zip(fields, names, strict=True))
        return fields

    def named(self, name: str) -> str | None:
        """The column that a user means by this name, in any letter case."""
        return next((column for column in self.header if plain(column) == plain(name)), None)

    def calendars(self, fields: Sequence[str]) -> dict[str, Notation]:
        """For those of some fields that hold dates, how they are written. One look at the start rules most out."""
        start = next(self._batches(fields), None) if fields else None

        def holds_them(field: str) -> bool:
            pieces = chain([start.columns[field]] if start and field in start.columns else [], self._scan([field]))
            return holds_dates(pieces, self.columns[field])

        return {field: self.notation_of(field) for field in fields if holds_them(field)}

    def notation_of(self, field: str) -> Notation:
        """For a further column, which goes by its own values alone."""
        return self._notations.setdefault(field, Notation(partial(self._scan_field, field), self.options))

    def _hint(self, field: str, test: str) -> str:
        column = self.columns.get(field, EACH_FILE)
        return "" if column == EACH_FILE else option(self.shape.role, column, test)

    def _sheets(self, part: Part, report: Callable[[float], None] = lambda done: None) -> Iterator[Sheet]:
        if self.path is None:
            yield replace(frame(self.name, self._frame, self._finder), listener=part.listener)
            return
        try:
            yield from open_file(part, replace(self._finder, partition=part.partition), self.options, report)
        except EmptyPart:
            return
        except DAMAGED as error:
            raise damaged(part.file, error) from None

    def _tasks(self, sheet: Sheet, wanted: Mapping[str, int], finish: Callable[[Batch], None]) -> Iterator[Parse]:
        header = sheet.header
        in_file = {field: place for field, place in wanted.items() if 0 <= place < len(header.own)}
        constant = {
            field: sheet.listener if place == OWNER else header.partition[header.names[place]]
            for field, place in wanted.items()
            if field not in in_file
        }

        def complete(parse: Parse) -> Batch:
            batch = parse()
            empty = np.ones(len(batch), bool)
            for column in batch.columns.values():
                empty = empty & blank(column) if empty.any() else empty
            batch.drop(empty, "empty row")
            batch.columns.pop("", None)
            batch.columns |= {field: pa.repeat(value, len(batch)) for field, value in constant.items()}
            batch.hint = self._hint
            finish(batch)
            return batch

        try:
            # Where the folder gives all that is wanted, some column must still count the rows.
            yield from (partial(complete, parse) for parse in sheet.rows(in_file or {"": 0}))
        except DAMAGED as error:
            raise damaged(sheet.where, error) from None

    def _tasks_of(
        self, part: Part, fields: Sequence[str], account: Account, report: Callable[[float], None] = lambda done: None
    ) -> Iterator[Parse]:
        for_sieve = [field for name in self._sieve.names if (field := f"={name}") not in fields]

        def finish(batch: Batch) -> None:
            self._sieve.apply(batch)
            batch.columns = {field: column for field, column in batch.columns.items() if field not in for_sieve}
            if "user" in batch.columns and sheet.header.found["user"] == OWNER and self.shape.role == "recs":
                batch.columns["user"] = self._names_of_lists(batch)

        for sheet in self._sheets(part, report):
            located = sheet.header.found
            if differing := {field for field in located.keys() ^ self.columns.keys() if not field.startswith(CARRIED)}:
                raise self._differ(sheet.where, min(differing))
            self._meet(sheet.where, sheet.header.unused, account)
            wanted = {field: located[field] for field in (*fields, *for_sieve) if field in located}
            yield from self._tasks(sheet, wanted, finish)

    def _names_of_lists(self, batch: Batch) -> pa.Array:
        """For a log that names no listener: the ids of each row's list, or else its place in the input."""
        keys = [plain(name) for name in self.options.list_id]
        ids = [as_text(column) for field, column in batch.columns.items() if field[0] == "=" and plain(field) in keys]
        return pc.binary_join_element_wise(*(ids or [batch.where, as_text(pa.array(batch.lines))]), " ")

    def _differ(self, where: str, field: str) -> FairloopError:
        return FairloopError(
            f"{where} and the start of {self._first} differ in having a {field.removeprefix('=')} column. "
            "Give all rows the same columns."
        )

    def _meet(self, where: str, names: Sequence[str], account: Account) -> None:
        """Account for columns that no field took. One that the first part lacked must not matter."""
        account.unknown |= dict.fromkeys(names)
        new = sorted(set(names) - set(self.unknown))
        for name in lookalikes.suspects(self.shape, self.columns, new, self._finder.named):
            raise self._differ(where, name)
        for name in may_change_a_row(new, self.shape.is_plays, "plays" in self.columns):
            if not self.named(name):
                raise self._differ(where, name)
        for missed in self.shape.match(new, self._finder.named).keys() - self.columns.keys():
            raise self._differ(where, missed)

    def _batches(self, fields: Sequence[str]) -> Iterator[Batch]:
        for part in self.parts if self.columns.keys() & set(fields) else ():
            yield from (parse() for parse in self._tasks_of(part, fields, Account()))

    def _scan(self, fields: Sequence[str]) -> Iterator[pa.Array]:
        for batch in self._batches(fields):
            columns = [column for name, column in batch.columns.items() if name in fields]
            yield from (column[:_SCANNED_FIRST] for column in columns)
            yield from (column[_SCANNED_FIRST:] for column in columns if len(column) > _SCANNED_FIRST)

    def _scan_field(self, field: str, _: Sequence[str]) -> Iterator[pa.Array]:
        return self._scan_all_rows(self.columns[field])  # a row that is left out may show how dates are written

    def _scan_all_rows(self, name: str) -> Iterator[pa.Array]:
        """A column of the header in all rows, those that the sieve leaves out too. A part may lack it."""
        for sheet in (sheet for part in self.parts for sheet in self._sheets(part)):
            places = [place for place, heading in enumerate(sheet.header.names) if plain(heading) == plain(name)]
            for parse in self._tasks(sheet, {"=": places[0]}, lambda batch: None) if places else ():
                yield from parse().columns.values()

    def read[R](
        self,
        fields: Sequence[str],
        function: Callable[[Batch], R],
        account: Account,
        progress: Progress = silent,
        parts: Sequence[Part] | None = None,
        first: Callable[[Batch], None] | None = None,
    ) -> Iterator[R]:
        """Apply `function`, on threads, to each batch of rows. `account` is whole once this is exhausted.

        `first` is given the batches before that, in their order, and so on one thread.
        """
        parts = self.parts if parts is None else parts
        ends = np.cumsum([0, *(part.file.stat().st_size if self.path else 1 for part in parts)])
        in_memory = hashlib.sha256()

        def tasks() -> Iterator[Parse]:
            for part, start, end in zip(parts, ends, ends[1:], strict=False):

                def report(done: float, start: int = start, end: int = end) -> None:
                    progress(f"reading {self.shape.role}", start + done * (end - start), ends[-1])

                hashing = _checksum_meanwhile(part.file) if self.path else None
                yield from self._tasks_of(part, fields, account, report)
                if hashing:
                    place = [f"{key}={value}" for key, value in part.partition.items()]
                    account.checksums.append("/".join([*place, hashing.result()]))
                report(1)

        def work(parse: Parse) -> tuple[Batch, list[R]]:
            batch = parse()
            if first and len(batch):
                first(batch)
            return batch, [function(batch)] if len(batch) else []

        for batch, results in in_order(work, tasks(), 1 if first else self.options.threads):
            account.used += len(batch)
            account.dropped.update(batch.dropped)
            if batch.others:
                self._meet(f"{batch.where}s {batch.lines[0]} to {batch.lines[-1]}", batch.others, account)
            if not self.path:
                in_memory.update(pa.record_batch(batch.columns).serialize())
            yield from results
        if not self.path:
            account.checksums.append(in_memory.hexdigest())

    def stop_at(self, fields: Sequence[str], rows: Callable[[Batch], np.ndarray], cause: str, nth: int = 1) -> None:
        """Read again to name the line of the nth of some rows, whose fault showed only after a join."""
        for batch, flagged in self.read(fields, lambda batch: (batch, np.flatnonzero(rows(batch))), Account()):
            if len(flagged) >= nth:
                batch.fail(flagged[nth - 1], cause)
            nth -= len(flagged)

    def reading(self, fields: Sequence[str], account: Account) -> Reading:
        used, dropped, checksums = account.used, account.dropped, sorted(account.checksums)
        if not used:
            why = "".join(f"; {count:,} dropped: {reason}" for reason, count in dropped.items())
            raise FairloopError(f"{self.name} has no rows to use{why}.")
        single = len(checksums) == 1 and "/" not in checksums[0]
        checksum = checksums[0] if single else hashlib.sha256("".join(checksums).encode()).hexdigest()
        columns = {name.lstrip("="): str(self.columns[name]) for name in fields if name in self.columns}
        met = dict.fromkeys(map(str, [*self.columns.values(), *account.unknown]))
        unused = tuple(name for name in met if name not in {*columns.values(), *self._sieve.names})
        rows, reasons = used + dropped.total(), dict(sorted(dropped.items()))
        return Reading(self.shape.role, self.name, checksum, rows, used, reasons, columns, unused, self._other_files)


def _checksum_meanwhile(file: Path) -> Future[str]:
    """On a daemon thread, so that the refusal of a bad row need not wait for it."""
    checksum: Future[str] = Future()

    def work() -> None:
        try:
            checksum.set_result(file_checksum(file))
        except OSError as error:
            checksum.set_exception(error)

    Thread(target=work, daemon=True).start()
    return checksum
