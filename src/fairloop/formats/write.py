"""Writing lists and plays for programs to read: ids stay exact, and nothing is held in memory."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from scipy.sparse import csr_matrix

from fairloop.core.block import ListBlock, block_ranges
from fairloop.core.dataset import Catalogue, Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.system.files import replacing
from fairloop.formats.files.receipts import refuse_to_replace
from fairloop.formats.layouts import bare_name
from fairloop.formats.spreadsheet import csv_lines, escaped, for_spreadsheet, unescaped
from fairloop.formats.table import is_path

LIST_COLUMNS = ("user", "item", "rank", "group", "model_score")
type Encoded = Any  # a table for Parquet; for text, its header and its rows as bytes
_PART_ROWS = 10_000_000


def refuse_inputs(output: Path, inputs: Iterable[Any]) -> None:
    """No output may replace an input, nor lie in a folder of input parts, where it would be read next time."""
    place = output.resolve()
    for source in filter(is_path, inputs):
        other = Path(source).expanduser().resolve()
        if (
            other.is_relative_to(place)
            or place.is_relative_to(other)
            or (place.exists() and other.exists() and place.samefile(other))
        ):
            raise FairloopError(f"Writing {output} would change the input {source}. Choose another place with -o.")


def format_of(path: Path) -> str:
    suffix = Path(bare_name(path.name)).suffix.lower()
    if path.is_dir() or not path.suffix:
        return "parts"
    if path.suffix.lower() in (".parquet", ".pq"):
        return "parquet"
    if suffix in (".csv", ".tsv", ".txt") and path.suffix.lower() != ".xz":
        return "\t" if suffix == ".tsv" else ","
    raise FairloopError(
        f"{path}: end the name in .csv, .tsv, .csv.gz or .parquet, or in nothing for a folder of Parquet parts."
    )


def check_list_output(path: Path, overwrite: bool) -> None:
    """Not even `overwrite` replaces a folder that holds anything but lists."""
    format_of(path)
    if path.is_dir():
        if Path.cwd().is_relative_to(path.resolve()):
            raise FairloopError(f"-o {path} would replace the folder that you work in. Name a file, such as lists.csv.")
        for part in path.iterdir():
            if not (
                part.match("part-*.parquet") and tuple(_header(part, "parquet")[: len(LIST_COLUMNS)]) == LIST_COLUMNS
            ):
                raise FairloopError(f"The folder {path} holds other files than lists. Choose another with -o.")
    refuse_to_replace(path, overwrite)


def _header(file: Path, kind: str) -> list[str]:
    try:
        if kind in ("parts", "parquet"):
            return pyarrow.parquet.read_schema(file.absolute()).names
        with pa.input_stream(str(file)) as stream:
            return next(csv.reader([stream.read(1 << 16).partition(b"\n")[0].decode()], delimiter=kind))
    except pa.ArrowException, OSError, UnicodeError, csv.Error:
        return []


def read_lists(path: Path) -> Any:
    """Lists that fairloop wrote, as a pandas frame."""
    if (kind := format_of(path)) in ("parts", "parquet"):
        return pyarrow.parquet.read_table(path).to_pandas()
    types = dict.fromkeys(_header(path, kind), pa.string()) | {"rank": pa.int32(), "model_score": pa.float64()}
    parse, convert = (
        pyarrow.csv.ParseOptions(delimiter=kind, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types),
    )
    table = pyarrow.csv.read_csv(path, parse_options=parse, convert_options=convert)
    return table.set_column(3, "group", unescaped(table["group"])).to_pandas()


def list_table(lists: ListBlock, users: pa.Array, catalogue: Catalogue, text: bool) -> pa.Table:
    """`users` has an id for each list."""
    items, scores = lists.items, lists.given_scores
    real = items >= 0
    rows, places = np.nonzero(real)
    listed, groups = items[real], catalogue.groups
    names = pa.array([escaped(name) for name in groups.names] if text else groups.names)
    model_score = pa.nulls(len(rows), pa.float64()) if scores is None else pa.array(scores[real], from_pandas=True)
    columns = (
        users.take(rows),
        catalogue.items.ids.take(listed),
        (places + 1).astype(np.int32),
        names.take(groups.codes[listed]),
        model_score,
    )
    table, context = pa.table(columns, LIST_COLUMNS), lists.index.context
    for name in [] if context is None else context.column_names:
        table = table.append_column(name, context[name].take(rows))  # type: ignore[index]
    if lists.carried:
        carried = lists.carried.table.take(lists.carried.rows[real])
        table = pa.table([*table.columns, *carried.columns], [*table.column_names, *carried.column_names])
    return table


def encode(table: pa.Table, kind: str) -> Encoded:
    """The part of writing that any thread or worker can do."""
    if kind in ("parts", "parquet"):
        return table
    for quoting in "none", "needed":  # the second quotes every text, so it is kept for ids that need it
        sink = pa.BufferOutputStream()
        try:
            pyarrow.csv.write_csv(
                table,
                sink,
                pyarrow.csv.WriteOptions(include_header=False, batch_size=8192, delimiter=kind, quoting_style=quoting),
            )
            break
        except pa.ArrowInvalid:
            continue
    return next(csv_lines([table.column_names], kind)).encode(), sink.getvalue()


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Encoded], None]]:
    """Give a function that appends what `encode` returned. The output appears when all is written."""
    kind = format_of(path)
    with replacing(path) as temporary, ExitStack() as files:
        out: Any = None
        parts = rows = 0

        def write(piece: Any) -> None:
            nonlocal out, parts, rows
            if kind not in ("parts", "parquet"):
                if out is None:
                    out = files.enter_context(pa.output_stream(str(temporary)))
                    out.write(piece[0])
                out.write(piece[1])
                return
            if out is None or (kind == "parts" and rows >= _PART_ROWS):
                files.close()
                file = temporary / f"part-{parts:05}.parquet" if kind == "parts" else temporary
                file.parent.mkdir(exist_ok=True)
                words = [field.name for field in piece.schema if not pa.types.is_floating(field.type)]
                out = files.enter_context(
                    pyarrow.parquet.ParquetWriter(file, piece.schema, use_dictionary=words, write_statistics=["user"])
                )
                parts, rows = parts + 1, 0
            out.write_table(piece)
            rows += len(piece)

        yield write


def write_table(path: Path, pieces: Iterable[pa.Table]) -> int:
    """A table of results, for people. Returns the number of rows."""
    rows = 0
    with table_writer(path) as write:
        for piece in pieces:
            write(encode(for_spreadsheet(piece), ","))
            rows += len(piece)
    return rows


def write_plays(path: Path, plays: csr_matrix, data: Dataset) -> None:
    whole = (plays.data == np.floor(plays.data)).all()
    with table_writer(path) as write:
        for rows in block_ranges(plays.shape[0]):
            pairs = plays[rows.start : rows.stop].tocoo()
            columns = (
                data.users.ids.take(pairs.row + rows.start),
                data.catalogue.items.ids.take(pairs.col),
                pairs.data.astype(np.int64) if whole else pairs.data,
            )
            write(encode(pa.table(columns, ("user", "item", "plays")), format_of(path)))
