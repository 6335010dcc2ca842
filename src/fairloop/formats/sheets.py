"""Opening one part of an input, whatever it is: text, Parquet, a workbook, or a frame in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.core.errors import FairloopError
from fairloop.core.read_options import ReadOptions
from fairloop.formats import text
from fairloop.formats.batch import Batch, cell_text
from fairloop.formats.columns import INPUTS, Shape, for_input, named_columns
from fairloop.formats.containers import DAMAGED, kind_of, members
from fairloop.formats.layouts import Layout, layout_named, recognise

_BATCH_ROWS = 1 << 20


@dataclass(frozen=True)
class Sheet:
    """A header and the rows below it; `rows` takes the fields wanted, with their positions."""

    where: str
    header: Sequence[object]
    found: Mapping[str, int]
    rows: Callable[[Mapping[str, int]], Iterator[text.Parse]]
    layout: Layout | None = None


@dataclass(frozen=True)
class Opener:
    shape: Shape
    options: ReadOptions
    name: str | None  # of a frame; None for files

    def sheets(self, part: Any, report: Callable[[float], None] = lambda done: None) -> Any:
        if self.name:
            yield self._frame(part)
            return
        try:
            kind = kind_of(part)
            if kind == "parquet":
                yield self._parquet(part, report)
            elif kind == "workbook":
                yield self._workbook(part)
            else:
                yield from self._texts(part, report)
        except DAMAGED as error:
            raise _damaged(str(part), error) from None

    def _texts(self, file: Path, report: Callable[[float], None]) -> Iterator[Sheet]:
        options, role = self.options, self.shape.role
        size = max(1, file.stat().st_size)
        with file.open("rb", buffering=0) as raw:
            for member, stream in members(file, raw):
                where = f"{file} ({member})" if member else str(file)
                layout = None
                if self.shape.is_plays and options.layout:
                    layout = layout_named(options.layout)
                elif self.shape.is_plays and (known := recognise(member or file.name)):
                    layout = known[0]
                encoding = for_input(role, options.encoding, INPUTS) or "utf-8"
                content = text.Text(where, stream, encoding, bool(layout and layout.dirty))
                if layout and layout.json_lines:
                    header: Sequence[str] = text.LISTEN_FIELDS
                    found: Mapping[str, int] = {name: place for place, name in enumerate(header)}
                    parse: Any = partial(text.listens, content, file.stem if member else "export")
                else:
                    given = (layout and layout.header) or for_input(role, options.header, ("plays", "test"))
                    dialect = text.read_header(content, self.shape, named_columns(options), given)
                    header, found, parse = (dialect.header, dialect.found, partial(text.delimited, content, dialect))

                def rows(wanted: Mapping[str, int], parse: Any = parse) -> Iterator[text.Parse]:
                    for task in parse(wanted):
                        report(raw.tell() / size)
                        yield task

                yield Sheet(where, header, found, rows, layout)

    def _typed(self, where: str, header: Sequence[Any], batches: Callable[[list[Any]], Iterator[Any]]) -> Sheet:
        """A sheet of Arrow batches; `batches` takes the names of the columns to read."""
        try:
            found = self.shape.choose(where, [(1, header)], named_columns(self.options))[1]
        except FairloopError as error:
            raise FairloopError(str(error).replace(", line 1:", ":").split("; if the file")[0]) from None

        def rows(wanted: Mapping[str, int]) -> Iterator[text.Parse]:
            first = 1
            for chunk in batches([header[place] for place in sorted(set(wanted.values()))]):
                columns = {name: chunk[str(header[place])] for name, place in wanted.items()}
                yield partial(_typed_batch, f"{where}, row", columns, first)
                first += len(chunk)

        return Sheet(where, list(header), found, rows)

    def _parquet(self, file: Path, report: Callable[[float], None]) -> Sheet:
        import pyarrow.parquet

        parquet = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)

        def batches(names: list[str]) -> Iterator[pa.RecordBatch]:
            for number, chunk in enumerate(parquet.iter_batches(_BATCH_ROWS, columns=names)):
                report(number * _BATCH_ROWS / parquet.metadata.num_rows)
                yield chunk

        return self._typed(str(file), parquet.schema_arrow.names, batches)

    def _frame(self, frame: Any) -> Sheet:
        if hasattr(frame, "reset_index"):  # pandas, where a column may mix numbers and text
            frame = frame.reset_index([n for n in frame.index.names if n is not None and n not in frame.columns])
            header = list(frame.columns)

            def select(names: list[Any]) -> pa.Table:
                return pa.table(
                    {str(n): frame[n].map(cell_text) if frame[n].dtype == object else frame[n] for n in names}
                )
        elif hasattr(frame, "__arrow_c_stream__"):
            table = pa.table(frame)
            header, select = table.column_names, table.select
        else:
            kind = type(frame).__name__
            raise FairloopError(f"{self.shape.role} is a {kind}; give a path, or a pandas, Polars or Arrow table.")

        def batches(names: list[Any]) -> Iterator[pa.Table]:
            chosen = select(names)
            return (chosen.slice(start, _BATCH_ROWS) for start in range(0, len(chosen), _BATCH_ROWS))

        return self._typed(str(self.name), header, batches)

    def _workbook(self, file: Path) -> Sheet:
        import python_calamine

        try:
            with file.open("rb") as raw:
                book = python_calamine.CalamineWorkbook.from_filelike(raw)
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
                for name in book.sheet_names
            }
        except python_calamine.CalamineError as error:
            raise _damaged(str(file), error) from None
        named = named_columns(self.options)
        if given := for_input(self.shape.role, self.options.header, ("plays", "test")):
            tops: Any = [(name, 0, given.split(",")) for name, cells in sheets.items() if cells]
        else:
            tops = [
                (name, n, row) for name, cells in sheets.items() for n, row in enumerate(cells[: text.HEADER_LINES], 1)
            ]
        place, found = self.shape.choose(str(file), [top[1:] for top in tops], named)
        name, above, header = tops[place]
        if others := [n for n, _, row in tops if n != name and not self.shape.missing(self.shape.match(row, named))]:
            raise FairloopError(f"{file}: the sheets {name} and {others[0]} both fit. Keep one of them.")

        def rows(wanted: Mapping[str, int]) -> Iterator[text.Parse]:
            cells = sheets[name][above:]
            columns = {f: pa.array([cell_text(row[at]) for row in cells], pa.string()) for f, at in wanted.items()}
            yield partial(Batch, f"{file}, row", columns, np.arange(len(cells)) + above + 1)

        return Sheet(str(file), header, found, rows)


def _typed_batch(where: str, columns: Mapping[str, Any], first: int) -> Batch:
    plain = {}
    for name, column in columns.items():
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        if pa.types.is_dictionary(column.type):
            column = column.dictionary.cast(pa.string()).take(column.indices)
        kind = column.type
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind)):
            try:
                column = column.cast(pa.string())
            except pa.ArrowException:
                raise FairloopError(f"{where} {first}: {name} holds {kind}; give one text or number a row.") from None
        plain[name] = column
    return Batch(where, plain, np.arange(first, first + len(column)))


def guarded(where: str, tasks: Iterator[text.Parse]) -> Iterator[text.Parse]:
    try:
        yield from tasks
    except DAMAGED as error:
        raise _damaged(where, error) from None


def _damaged(where: str, error: Exception) -> FairloopError:
    if isinstance(error, OSError) and error.strerror:
        return FairloopError(f"{where} cannot be read: {error.strerror}.")
    return FairloopError(f"{where} is damaged or cut off ({error}). Copy or save it again.")
