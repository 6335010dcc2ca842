"""The one way in for every table, and the account of its rows."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from typing import Any, NoReturn, TypeVar

import numpy as np
import pyarrow as pa

from fairloop.core.dataset import Reading
from fairloop.core.errors import FairloopError
from fairloop.core.files import file_checksum
from fairloop.core.progress import Progress, silent
from fairloop.core.read_options import ReadOptions
from fairloop.core.threads import in_order
from fairloop.formats import text
from fairloop.formats.batch import Batch, blank
from fairloop.formats.columns import Shape
from fairloop.formats.containers import files_of
from fairloop.formats.layouts import HETREC_HEADER, LAYOUTS
from fairloop.formats.sheets import Opener, guarded

R = TypeVar("R")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


@dataclass
class Account:
    """What became of the rows read so far."""

    used: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    checksums: list[str] = field(default_factory=list)

    def add(self, other: "Account") -> None:
        self.used += other.used
        self.dropped.update(other.dropped)
        self.checksums += other.checksums


class Table:
    """An input whose header has been checked. `columns` maps each field found to the column's own name."""

    def __init__(self, source: Any, shape: Shape, options: ReadOptions, name: str | None = None) -> None:
        self.shape = shape
        self.options = options
        self.path = Path(source).expanduser() if is_path(source) else None
        if is_path(source) and not str(source):
            raise FairloopError(f"The path of the {shape.role} is empty. Give a file.")
        self.name = str(source) if self.path else name or f"the {shape.role} table"
        self.parts = files_of(self.path, shape.is_plays) if self.path else [source]
        self.account = Account()
        self._opener = Opener(shape, options, None if self.path else self.name)
        with closing(self._opener.sheets(self.parts[0])) as sheets:
            first = next(sheets)
        self.columns = {name: str(first.header[place]) for name, place in first.found.items()}
        self.ignored = [str(name) for place, name in enumerate(first.header) if place not in first.found.values()]
        self.layout = first.layout or (LAYOUTS["hetrec"] if first.header == HETREC_HEADER else None)

    def read(
        self,
        fields: Sequence[str],
        function: Callable[[Batch], R],
        progress: Progress = silent,
        parts: Sequence[Any] | None = None,
    ) -> Iterator[R]:
        """Apply `function`, on threads, to each batch of rows. `account` is whole once this is exhausted."""
        account = self.account = Account()
        parts = self.parts if parts is None else parts
        sizes = np.array([part.stat().st_size if self.path else 1 for part in parts])
        in_memory = hashlib.sha256()

        def tasks() -> Iterator[text.Parse]:
            for number, part in enumerate(parts):

                def report(done: float, number: int = number) -> None:
                    progress(f"reading {self.shape.role}", sizes[:number].sum() + done * sizes[number], sizes.sum())

                hashing = _checksum_meanwhile(part) if self.path else None
                for sheet in self._opener.sheets(part, report):
                    if differing := sheet.found.keys() ^ self.columns.keys():
                        raise FairloopError(
                            f"{sheet.where} and {self.parts[0]} differ in having a {differing.pop()} column. "
                            "Give all parts the same columns."
                        )
                    yield from guarded(sheet.where, sheet.rows({f: sheet.found[f] for f in fields if f in sheet.found}))
                if hashing:
                    account.checksums.append(hashing.result())
                report(1)

        def work(parse: text.Parse) -> tuple[Batch, list[R]]:
            batch = parse()
            batch.decimal = batch.decimal or self.options.decimal
            empty = np.ones(len(batch), bool)
            for column in batch.columns.values():
                empty = empty & blank(column) if empty.any() else empty
            batch.drop(empty, "empty row")
            return batch, [function(batch)] if len(batch) else []

        for batch, results in in_order(work, tasks(), self.options.threads):
            account.used += len(batch)
            account.dropped.update(batch.dropped)
            if not self.path:
                in_memory.update(pa.record_batch(batch.columns).serialize())
            yield from results
        if not self.path:
            account.checksums.append(in_memory.hexdigest())

    def fail_at(self, fields: Sequence[str], rows: Callable[[Batch], np.ndarray], cause: str, nth: int = 1) -> NoReturn:
        """Read again to name the line of the nth of some rows, whose fault showed only after a join."""
        for batch, found in self.read(fields, lambda batch: (batch, np.flatnonzero(rows(batch)))):
            if len(found) >= nth:
                batch.fail(found[nth - 1], cause)
            nth -= len(found)
        raise FairloopError(f"{self.name}: {cause}")

    def reading(self, fields: Sequence[str]) -> Reading:
        used, dropped, checksums = self.account.used, self.account.dropped, sorted(self.account.checksums)
        if not used:
            reasons = "".join(f"; {count:,} dropped: {reason}" for reason, count in dropped.items())
            raise FairloopError(f"{self.name} has no rows to use{reasons}.")
        checksum = checksums[0] if len(checksums) == 1 else hashlib.sha256("".join(checksums).encode()).hexdigest()
        columns = {name.removeprefix("="): self.columns[name] for name in fields if name in self.columns}
        return Reading(
            self.shape.role, self.name, checksum, used + dropped.total(), used, dict(sorted(dropped.items())), columns
        )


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
