"""Formats whose values have types: Parquet, Feather, workbooks and frames. A number there is never read as text."""

import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any
from uuid import UUID
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.errors import FairloopError
from fairloop.formats.batch import Batch, Parse, each_as_text, id_text
from fairloop.formats.columns import ARTIST_KEYS, CARRIED, OWNER, EmptyPart, Listed
from fairloop.formats.files.containers import damaged
from fairloop.formats.readers.sheet import Header, HeaderFinder, Sheet
from fairloop.formats.readers.text import HEADER_LINES
from fairloop.formats.values import NUMERIC_FIELDS

BATCH_ROWS = 1 << 20
_CODED = "user", "item", "track"  # of supplied lists, whose reader takes them as dictionaries
# A formula that gave an empty text is marked t="str".
_NO_VALUE = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')

Leaves = dict[str, tuple[str, ...]]  # a column's name, to the steps that lead to it through records and lists


def guests_of(field: str) -> str:
    """The column that holds a row's artists after the first."""
    return f"{field} guests"


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def leaves_of(fields: Iterable[pa.Field], above: tuple[str, ...] = ()) -> Leaves:
    """`track: {id}` gives track.id, and `items: [{item, score}]` gives item and score."""
    fields = list(fields)
    leaves: Leaves = {}
    for field in fields:
        steps, kind = (*above, field.name), field.type
        if pa.types.is_struct(kind):
            leaves |= leaves_of(kind, steps)
        elif _is_list(kind) and pa.types.is_struct(kind.value_type):
            for inner in kind.value_type:
                taken = inner.name in leaves or any(inner.name == other.name != field.name for other in fields)
                leaves[Listed(f"{field.name}.{inner.name}" if taken else inner.name)] = (*steps, inner.name)
        else:
            leaves[(Listed if _is_list(kind) else str)(".".join(steps))] = steps
    return leaves


def credit_fields(header: Header, role: str) -> list[str]:
    """A list of artists beside one track or one time is that row's credit. Any other list is so many rows."""
    listed = {field: isinstance(header.names[at], Listed) for field, at in header.found.items() if at != OWNER}
    single = any(listed.get(field) is False for field in ("item", "track", "title", "timestamp", "date"))
    return [field for field in ARTIST_KEYS if listed.get(field) and single and role != "items"]


def typed_batch(
    where: str,
    table: pa.Table,
    wanted: Mapping[str, str],
    credits: Collection[str],
    lines: np.ndarray,
    coded: Collection[str] = (),
) -> Batch:
    """`wanted` names each field's column. A row with lists gives a row for each of their entries.

    The `coded` fields stay dictionaries of text.
    """
    leaves, batch = leaves_of(table.schema), Batch(where, {}, lines)
    listed: dict[str, pa.Array] = {}
    lengths = None
    for field, name in wanted.items():
        column, counts = _leaf(table, leaves[name]) if name in leaves else (pa.nulls(len(table)), None)
        if field.startswith(CARRIED) and pa.types.is_nested(column.type):
            column = pa.array(list(map(id_text, column.to_pylist())))
        if not (field in coded and pa.types.is_dictionary(column.type)):
            column = _plain(column, f"{where} {lines[0]}: {name}")
        if counts is None:
            batch.columns[field] = column
        elif field in credits:
            starts = np.cumsum(counts) - counts
            batch.columns[field] = column.take(pa.array(starts, mask=counts == 0))
            offsets = pa.array(np.append(starts, len(column)), pa.int32())
            everybody = pa.ListArray.from_arrays(offsets, column, mask=pa.array(counts == 0))
            batch.columns[guests_of(field)] = pc.list_slice(everybody, 1)
        else:
            if lengths is not None and (uneven := counts != lengths).any():
                batch.fail(
                    int(uneven.argmax()), f"the lists in {wanted[next(iter(listed))]} and {name} differ in length."
                )
            listed[field], lengths = column, counts
    if lengths is not None:
        batch.drop(lengths == 0, "empty list")
        rows = np.repeat(np.arange(len(batch)), lengths[lengths > 0])
        batch.columns = {field: column.take(rows) for field, column in batch.columns.items()} | listed
        batch.lines = batch.lines[rows]
    return batch


def _leaf(table: pa.Table, steps: Sequence[str]) -> tuple[pa.Array, np.ndarray | None]:
    """A column's values; and where they lie in lists, how many each row has."""
    column, counts = table[steps[0]].combine_chunks(), None
    for step in (*steps[1:], None):
        if _is_list(column.type) and counts is None:
            counts = np.asarray(pc.list_value_length(column).fill_null(0))
            column = pc.list_flatten(column)
        column = column if step is None else pc.struct_field(column, [column.type.get_field_index(step)])
    return column, counts


def _plain(column: pa.Array, where: str) -> pa.Array:
    """As text, a number or a time."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return _plain(column.dictionary, where).take(column.indices)
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.uuid":
            return each_as_text(column.storage, lambda raw: str(UUID(bytes=raw)))
        return _plain(column.storage, where)
    if types.is_float16(kind):
        return column.cast(pa.float32())
    if types.is_integer(kind) or types.is_floating(kind) or types.is_timestamp(kind):
        return column
    if types.is_decimal(kind) and kind.scale > 0:
        return column.cast(pa.string()).cast(pa.float64())  # the direct cast does not round correctly
    if types.is_fixed_size_binary(kind) or str(kind) in ("binary", "large_binary", "binary_view"):
        return each_as_text(column.cast(pa.binary()))
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise FairloopError(f"{where} holds {kind}; give texts or numbers.") from None


def _sheet(
    where: str,
    schema: pa.Schema,
    finder: HeaderFinder,
    tables: Callable[[list[str], list[str]], Iterator[pa.Table]],
    dictionaries: Collection[str] = (),
) -> Sheet:
    """`tables` gives the rows piece by piece, with the top-level columns that it is asked for.

    It is also told which of the `dictionaries` to give as such.
    """
    leaves = leaves_of(schema)
    header = finder.of(where, [*leaves, *{name for name in schema.names if schema.names.count(name) > 1}])
    credits = credit_fields(header, finder.shape.role)

    def rows(wanted: Mapping[str, int]) -> Iterator[Parse]:
        names, first = {field: header.own[place] for field, place in wanted.items()}, 1
        coded = {field: name for field, name in names.items() if field in _CODED and name in dictionaries}
        for table in filter(len, tables(sorted({leaves[name][0] for name in names.values()}), list(coded.values()))):
            lines = np.arange(first, first + len(table))
            yield partial(typed_batch, f"{where}, row", table, names, credits, lines, coded)
            first += len(table)

    return Sheet(where, header, rows)


def _slices(table: pa.Table) -> Iterator[pa.Table]:
    lengths = (pc.mean(pc.list_value_length(column)).as_py() or 0 for column in table.columns if _is_list(column.type))
    step = max(1, int(BATCH_ROWS / max([1, *lengths])))
    return (table.slice(start, step) for start in range(0, len(table), step))


def parquet(where: str, source: Any, finder: HeaderFinder, report: Callable[[float], None]) -> Sheet:
    import pyarrow.parquet

    opened = partial(pyarrow.parquet.ParquetFile, source, pre_buffer=False, buffer_size=1 << 20)
    file = opened()
    if not (count := file.metadata.num_rows):
        raise EmptyPart(f"{where} has no rows.")
    group = file.metadata.row_group(0)
    entries = max(group.column(place).num_values for place in range(group.num_columns)) / max(1, group.num_rows)
    step = max(1, int(BATCH_ROWS / max(1, entries)))

    def tables(names: list[str], coded: list[str]) -> Iterator[pa.Table]:
        chunks, start, done = [], 0, 0
        for chunk in opened(metadata=file.metadata, read_dictionary=coded).iter_batches(step, columns=names):
            chunks.append(chunk)  # with dictionaries, each row group ends one, however short
            if (done := done + len(chunk)) - start >= step // 2:
                report(start / count)
                yield pa.Table.from_batches(chunks)
                chunks, start = [], done
        if chunks:
            yield pa.Table.from_batches(chunks)

    return _sheet(where, file.schema_arrow, finder, tables, _repetitive(file) if finder.shape.role == "recs" else ())


def _repetitive(file: Any) -> list[str]:
    """The columns of text that a Parquet file holds as small numbers, so that none need be spelled out or hashed."""
    texts = {field.name for field in file.schema_arrow if field.type in (pa.string(), pa.large_string())}
    columns = map((group := file.metadata.row_group(0)).column, range(group.num_columns))
    coded = (
        column
        for column in columns
        if column.has_dictionary_page and column.total_uncompressed_size < 4 * column.num_values
    )
    return [column.path_in_schema for column in coded if column.path_in_schema in texts]


def feather(file: Path, finder: HeaderFinder) -> Sheet:
    reader = pa.ipc.open_file(pa.memory_map(str(file)))

    def tables(names: list[str], _: list[str]) -> Iterator[pa.Table]:
        for number in range(reader.num_record_batches):
            yield from _slices(pa.table(reader.get_batch(number)).select(names))

    return _sheet(str(file), reader.schema, finder, tables)


def frame(where: str, given: Any, finder: HeaderFinder) -> Sheet:
    if hasattr(given, "reset_index"):
        return _pandas(where, given, finder)
    if not hasattr(given, "__arrow_c_stream__") or hasattr(given, "dtype"):
        kind = type(given).__name__
        raise FairloopError(f"{finder.shape.role} is a {kind}; give a path, or a pandas, Polars or Arrow table.")
    table = pa.table(given)
    return _sheet(where, table.schema, finder, lambda names, _: _slices(table.select(names)))


def _pandas(where: str, given: Any, finder: HeaderFinder) -> Sheet:
    """A column of objects may mix numbers and text, so each is converted by itself, and only if it is wanted."""
    if given.ndim == 1:  # such as a groupby's size(), or its lists
        holds_lists = given.dtype == object and len(given) and np.ndim(given.iloc[0])
        default = "items" if holds_lists else "plays" if finder.shape.is_plays else "score"
        given = given.to_frame(default if given.name is None else given.name)
    given = given.reset_index([name for name in given.index.names if name is not None and name not in given.columns])
    series = [(str(name), column) for name, column in given.items()]
    schema = pa.schema(
        [
            (name, cells_to_arrow(column.dropna()[:1000]).type) if column.dtype == object else (name, pa.null())
            for name, column in series
        ]
    )

    def tables(names: list[str], _: list[str]) -> Iterator[pa.Table]:
        return _slices(pa.table({name: cells_to_arrow(column) for name, column in series if name in names}))

    return _sheet(where, schema, finder, tables)


def cells_to_arrow(cells: Any, numeric: bool = False) -> pa.Array:
    """Python's values as one column. Where they mix, all become text, and fractions can be read in only one way."""
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowException, OverflowError:
        exact = (f"{cell:.17e}" if numeric and isinstance(cell, float) and cell % 1 > 0 else cell for cell in cells)
        return pa.array(list(map(id_text, exact)), pa.string())


def workbook(file: Path, finder: HeaderFinder) -> Sheet:
    import python_calamine

    try:
        with file.open("rb") as raw:
            book = python_calamine.CalamineWorkbook.from_filelike(raw)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False) for name in book.sheet_names
        }
    except python_calamine.CalamineError as error:
        raise damaged(file, error) from None
    if finder.given:
        tops = [(name, 0, finder.given.split(",")) for name, cells in sheets.items() if cells]
    else:
        tops = [
            (name, line, list(map(id_text, row)))
            for name, cells in sheets.items()
            for line, row in enumerate(cells[:HEADER_LINES], 1)
        ]
    place, header = finder.among(str(file), [top[1:] for top in tops])
    name, above, _ = tops[place]
    shape = finder.shape
    if others := [n for n, _, row in tops if n != name and not shape.missing(shape.match(row, finder.named))]:
        raise FairloopError(f"{file}: the sheets {name} and {others[0]} both fit. Keep one of them.")

    def column(field: str, place: int) -> pa.Array:
        cells = (row[place] if place < len(row) else "" for row in sheets[name][above:])
        values = [cell if type(cell) in (int, float) else str(cell) or None for cell in cells]
        return _plain(cells_to_arrow(values, field in NUMERIC_FIELDS), str(file))

    def rows(wanted: Mapping[str, int]) -> Iterator[Parse]:
        for line, place in _formulas_without_values(file, name):
            row = sheets[name][line - 1] if line <= len(sheets[name]) else ()
            if line > above and place in wanted.values() and (place >= len(row) or row[place] == ""):
                raise FairloopError(
                    f"{file}, row {line}: the formula under {header.own[place]} has no value, since no spreadsheet "
                    "has worked it out. Open the file in one, and save it."
                )
        columns = {field: column(field, place) for field, place in wanted.items()}
        yield partial(Batch, f"{file}, row", columns, np.arange(above, len(sheets[name])) + 1)

    return Sheet(str(file), header, rows)


def _formulas_without_values(file: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """The line and the column of each, as a script leaves them in an .xlsx. The library reads them as blank."""
    with suppress(zipfile.BadZipFile, KeyError, StopIteration), zipfile.ZipFile(file) as book:
        listed = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        keys = next(column.attrib.values() for column in listed if column.get("name") == sheet)
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") in keys)
        for letters, line in _NO_VALUE.findall(book.read(f"xl/worksheets/{target.rpartition('/')[2]}")):
            yield int(line), reduce(lambda place, letter: 26 * place + letter - ord("A") + 1, letters, 0) - 1
