"""The labels file that `fairloop labels` writes. Ids are exact; names are safe in a spreadsheet."""

import csv
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import pyarrow as pa

from fairloop.core.errors import FairloopError
from fairloop.core.system.files import replacing
from fairloop.formats.spreadsheet import csv_lines, escaped, unescaped
from fairloop.sources.labelling import Entry

COLUMNS = ["artist", "name", "mbid", "gender", "source"]
SAMPLE_COLUMNS = ["artist", "name", "mbid", "chance", "gender", "source"]


def read_entries(output: Path) -> dict[str, Entry]:
    """The rows of an earlier output, which a user may have corrected since."""
    try:
        with output.open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file, delimiter=_separator(output))
        if header in (COLUMNS, SAMPLE_COLUMNS):
            entries = [Entry(**dict(zip(header, row, strict=False))) for row in rows if row]
            names, ids = (
                unescaped(pa.array(texts, pa.string())).to_pylist()
                for texts in ([entry.name for entry in entries], [entry.artist for entry in entries])
            )
            ids = ids if header == SAMPLE_COLUMNS else [entry.artist for entry in entries]
            if all(len(row) <= len(header) for row in rows):
                return {
                    id: replace(entry, artist=id, name=name)
                    for entry, id, name in zip(entries, ids, names, strict=True)
                }
    except ValueError, TypeError, csv.Error:
        pass
    raise FairloopError(
        f"{output} exists, and is not as `fairloop labels` writes it. "
        "Give it with --labels and choose another output, or add --overwrite."
    )


def _separator(output: Path) -> str:
    return "\t" if output.suffix.lower() == ".tsv" else ","


def write_entries(output: Path, entries: Iterable[Entry], columns: list[str]) -> None:
    safe = ("name", "artist") if columns == SAMPLE_COLUMNS else ("name",)
    with replacing(output) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        cells = map(asdict, entries)
        rows = ([escaped(row[name]) if name in safe else row[name] for name in columns] for row in cells)
        file.writelines(csv_lines([columns, *rows], _separator(output)))
