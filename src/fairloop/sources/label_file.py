"""The labels file that `fairloop labels` writes. Ids are exact; names are safe in a spreadsheet."""

import csv
from collections.abc import Iterable
from dataclasses import astuple, fields, replace
from pathlib import Path

import pyarrow as pa

from fairloop.core.errors import FairloopError
from fairloop.core.files import replacing
from fairloop.formats.spreadsheet import csv_lines, escaped, unescaped
from fairloop.sources.labelling import Entry

COLUMNS = [field.name for field in fields(Entry)]


def read_entries(output: Path) -> dict[str, Entry]:
    """The rows of an earlier output, which a user may have corrected since."""
    try:
        with output.open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file, delimiter=_separator(output))
        if header == COLUMNS:
            entries = [Entry(*row) for row in rows if row]
            names = unescaped(pa.array([entry.name for entry in entries], pa.string())).to_pylist()
            return {entry.artist: replace(entry, name=name) for entry, name in zip(entries, names, strict=True)}
    except (ValueError, TypeError, csv.Error):
        pass
    raise FairloopError(
        f"{output} exists, and is not as `fairloop labels` writes it. "
        "Give it with --labels and choose another output, or add --overwrite."
    )


def _separator(output: Path) -> str:
    return "\t" if output.suffix.lower() == ".tsv" else ","


def write_entries(output: Path, entries: Iterable[Entry]) -> None:
    with replacing(output) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        rows = (astuple(replace(entry, name=escaped(entry.name))) for entry in entries)
        file.writelines(csv_lines([COLUMNS, *rows], _separator(output)))
