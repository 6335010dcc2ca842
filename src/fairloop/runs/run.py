"""A run folder's results, read back."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fairloop.core.errors import FairloopError
from fairloop.core.system.stored import read_stored
from fairloop.formats.spreadsheet import unescaped
from fairloop.runs import upgrade
from fairloop.runs.records import FORMAT, RunRecord

_METRICS = "model strategy seed round stage metric k group value low high"
_CHANGES = "model strategy seed round stage metric k group none value change low high relative worst_tenth arm_size"
# The rows of the run's own scenario stand in a table of their own too, for those who run only one.
OF_EVERY_SCENARIO = {"metrics": "scenarios", "changes": "scenario-changes"}
TABLES = {
    "metrics": _METRICS,
    "changes": _CHANGES,
    "scenarios": f"scenario {_METRICS}",
    "scenario-changes": f"scenario {_CHANGES}",
    "pairs": "model strategy against seed round stage metric k group baseline value change low high relative",
    "comparisons": "model against strategy seed round stage metric k group baseline value change low high relative",
    "segments": "model strategy seed round stage metric k group value low high by segment listeners change change_low "
    "change_high weight",
    "goals": "model strategy seed goal segment wanted value low high verdict",
    "frontier": (
        "model seed strategy family parameter k exposure exposure_of_all score_loss ndcg ndcg_change ndcg_low "
        "ndcg_high ndcg_relative effective_artists"
    ),
    "artists": "model strategy seed artist name group none value change part",
    "artist-exposure": "model strategy seed artist name group none value",
    "artist-clicks": "model strategy seed artist name group none value change low high",
    "attention": "surface rank weight low high",
    "arms": "arm metric group control value change low high relative smallest",
    "bands": "model strategy seed rule group exposure",
    "places": "model strategy seed place group share",
    "concentration": "model strategy seed group items exposure",
    "to-label": "artist name mbid exposure_of_all cumulative plays",
    "label-sample": "artist name mbid chance",
}
TO_FILL_IN = "to-label", "label-sample"  # in any program; they end in a column for the label
_TEXTS = {
    "model",
    "strategy",
    "stage",
    "metric",
    "group",
    "family",
    "artist",
    "name",
    "mbid",
    "against",
    "by",
    "segment",
    "scenario",
    "goal",
    "verdict",
    "rule",
    "surface",
    "arm",
}
_WHOLE = {"seed", "round", "place", "listeners", "rank"}


def read_record(folder: Path) -> RunRecord:
    record = read_stored(
        folder / "run.json",
        FORMAT,
        lambda stored: RunRecord.model_validate(upgrade.with_wanted_shares(stored)),
        f"{folder} is not a run folder: it has no run.json.",
    )
    return upgrade.completed_record(record)


@dataclass(frozen=True, eq=False)
class Run:
    record: RunRecord
    tables: Mapping[str, pd.DataFrame]

    @classmethod
    def open(cls, folder: Path) -> Run:
        record = read_record(folder)
        if not record.outcomes and record.finished:
            raise FairloopError(f"{folder / 'run.json'} is damaged: it has no outcomes.")
        if not record.outcomes:
            raise FairloopError(f"The run in {folder} was interrupted. Repeat its command to finish it.")
        return cls.of(record, folder)

    @classmethod
    def of(cls, record: RunRecord, folder: Path) -> Run:
        tables, attributes = {}, record.data.attribute.split(",")
        for name, columns in TABLES.items():
            file = folder / f"{name}.csv"
            if name in TO_FILL_IN:
                with suppress(FairloopError):
                    tables[name] = _read_table(file, [*columns.split(), *attributes], texts=attributes)
                continue
            if upgrade.lacks_table(record, name):
                tables[name] = schema_of(columns.split()).empty_table().to_pandas()
                continue
            tables[name] = _read_table(file, columns.split(), upgrade.lacking_columns(record, name))
            if not (_ends_in_a_whole_line(file) and upgrade.has_all_rows(record, name, tables[name])):
                raise FairloopError(f"{file} is damaged: it was cut off, or rows were changed. Copy it again.")
        upgrade.complete_tables(record, tables)
        return cls(record, tables)


def _ends_in_a_whole_line(file: Path) -> bool:
    with file.open("rb") as raw:
        raw.seek(-1, os.SEEK_END)
        return raw.read() == b"\n"


def schema_of(columns: Sequence[str], texts: Sequence[str] = ()) -> pa.Schema:
    return pa.schema(
        {
            name: pa.string() if name in (*_TEXTS, *texts) else pa.int64() if name in _WHOLE else pa.float64()
            for name in columns
        }
    )


def _read_table(
    file: Path, columns: Sequence[str], lacking: Sequence[str] = (), texts: Sequence[str] = ()
) -> pd.DataFrame:
    """`texts` names the columns of text that are not the same in every run."""
    stored = [name for name in columns if name not in lacking]
    convert = pyarrow.csv.ConvertOptions(column_types=schema_of(stored, texts), include_columns=stored)
    try:
        table = pyarrow.csv.read_csv(file, None, pyarrow.csv.ParseOptions(newlines_in_values=True), convert)
    except FileNotFoundError:
        raise FairloopError(f"{file} is missing.") from None
    except (OSError, pa.ArrowException) as error:
        raise FairloopError(f"{file} is damaged: {error}") from None
    plain = {name: unescaped(table[name]) if table[name].type == pa.string() else table[name] for name in stored}
    return pa.table(plain).to_pandas().reindex(columns=columns)
