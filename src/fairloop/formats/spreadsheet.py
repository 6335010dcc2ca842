"""Tables that people open in a spreadsheet, where a cell that starts with = would be run as a formula."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
_is_formula = re.compile(_FORMULA).match


def is_ours(header: Sequence[str]) -> bool:
    """Whether this is to-label.csv or label-sample.csv come back, whose ids must be made exact again."""
    return any(name.strip().casefold() in ("exposure_of_all", "chance") for name in header)


def escaped(text: str) -> str:
    return f"'{text}" if _is_formula(text) else text


def all_escaped(column: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(column, f"^({_FORMULA})", r"'\1", max_replacements=1)


def unescaped(column: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^'({_FORMULA})", r"\1")


def for_spreadsheet(table: pa.Table) -> pa.Table:
    """With its texts escaped, and its numbers at 12 digits."""

    def shown(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            distinct = pc.unique(column)
            return column if all_escaped(distinct).equals(distinct) else all_escaped(column)
        if not pa.types.is_floating(column.type):
            return column
        values = column.to_numpy()
        scale = 10.0 ** np.clip(11 - np.floor(np.log10(np.fmax(abs(values), 1e-30))), 0, 22)
        return pa.array(np.round(values * scale) / scale + 0.0, from_pandas=True)

    return pa.table(list(map(shown, table.columns)), list(map(escaped, table.column_names)))


def csv_lines(rows: Iterable[Iterable[object]], separator: str = ",") -> Iterator[str]:
    """The csv module quotes a lone carriage return only if its own lines end in one."""
    writer = csv.writer(SimpleNamespace(write=lambda line: line[:-2] + "\n"), delimiter=separator)
    return map(writer.writerow, rows)
