"""Tables that people open in a spreadsheet, where a cell that starts with = would be run as a formula."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.files import atomic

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


def _cell(value: object) -> object:
    return escaped(value) if isinstance(value, str) else f"{value:.12g}" if isinstance(value, float) else value


def csv_lines(rows: Iterable[Iterable[object]], separator: str = ",") -> Iterator[str]:
    """The csv module quotes a lone carriage return only if its own lines end in one."""
    writer = csv.writer(SimpleNamespace(write=lambda line: line[:-2] + "\n"), delimiter=separator)
    return map(writer.writerow, rows)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    """Returns the number of rows."""
    count = -1
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        for line in csv_lines(map(_cell, row) for row in chain([header], rows)):
            file.write(line)
            count += 1
    return count
