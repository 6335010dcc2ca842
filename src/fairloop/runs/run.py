"""A run folder's results, read back."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fairloop.core.errors import FairloopError, check_format
from fairloop.formats.spreadsheet import unescaped

FORMAT = 2
_ALWAYS = (
    "finished",
    "command",
    "command_line",
    "generated",
    "settings",
    "models",
    "strategies",
    "inputs",
    "data",
    "versions",
    "identity",
)
_AT_THE_END = ("outcomes", "tuned")
TABLES = {
    "metrics": "model strategy seed round stage metric k group value low high",
    "changes": "model strategy seed round stage metric k group none value change low high relative worst_tenth",
    "frontier": (
        "model seed strategy family parameter k exposure exposure_of_all score_loss ndcg ndcg_change ndcg_low "
        "ndcg_high ndcg_relative"
    ),
    "artists": "model strategy seed artist name group none value change part",
    "places": "model strategy seed place group share",
    "concentration": "model strategy seed group items exposure",
    "to-label": "artist name mbid exposure_of_all cumulative plays",
}
_TEXTS = {"model", "strategy", "stage", "metric", "group", "family", "artist", "name", "mbid"}
_WHOLE = {"seed": "int64", "round": "int64", "place": "int64", "k": "float64"}


def read_info(folder: Path) -> dict[str, Any]:
    file = folder / "run.json"
    try:
        info = json.loads(file.read_bytes())
    except FileNotFoundError:
        raise FairloopError(f"{folder} is not a run folder: it has no run.json.") from None
    except ValueError as error:
        raise FairloopError(f"{file} is damaged: {error}.") from None
    check_format(file, info.get("format") if isinstance(info, dict) else None, FORMAT)
    if missing := [key for key in _ALWAYS if key not in info]:
        raise FairloopError(f"{file} is damaged: it has no {missing[0]}.")
    return info


@dataclass(frozen=True, eq=False)
class Run:
    info: Mapping[str, Any]  # run.json
    tables: Mapping[str, pd.DataFrame]

    @classmethod
    def open(cls, folder: Path) -> "Run":
        info = read_info(folder)
        if not info["finished"] and "outcomes" not in info:
            raise FairloopError(f"The run in {folder} was interrupted. Repeat its command to finish it.")
        if missing := [key for key in _AT_THE_END if key not in info]:
            raise FairloopError(f"{folder / 'run.json'} is damaged: it has no {missing[0]}.")
        return cls.of(info, folder)

    @classmethod
    def of(cls, info: Mapping[str, Any], folder: Path) -> "Run":
        tables = {}
        for name, columns in TABLES.items():
            file = folder / f"{name}.csv"
            if name == "to-label":  # which is there to be worked on, in any program
                with suppress(FairloopError):
                    tables[name] = _read_table(file, columns.split())
                continue
            tables[name] = _read_table(file, columns.split())
            if _is_cut(file, tables[name], info):
                raise FairloopError(f"{file} is damaged: it was cut off, or rows were changed. Copy it again.")
        return cls(info, tables)


def _is_cut(file: Path, table: pd.DataFrame, info: Mapping[str, Any]) -> bool:
    with file.open("rb") as raw:
        raw.seek(-1, os.SEEK_END)
        if raw.read() != b"\n":
            return True
    if info["format"] > 1:
        return len(table) != info.get("rows", {}).get(file.stem)
    if file.stem != "metrics":
        return False
    # Format 1 did not count its rows, but each stage of each round ends in this one.
    ends = table[(table["metric"] == "gini") & (table["group"] == "all")]
    ends = ends[ends["k"] == ends.groupby("model")["k"].transform("max")]
    return len(ends) != 2 * len(info["outcomes"])


def _read_table(file: Path, columns: list[str]) -> pd.DataFrame:
    texts = [column for column in columns if column in _TEXTS]
    kinds = {column: "str" if column in texts else _WHOLE.get(column, "float64") for column in columns}
    blanks = {column: [""] for column in columns if column not in texts}
    try:
        table = pd.read_csv(file, usecols=columns, dtype=kinds, keep_default_na=False, na_values=blanks)
    except (OSError, ValueError) as error:
        raise FairloopError(f"{file} is missing or damaged: {error}") from None
    for column in texts:
        table[column] = unescaped(pa.array(table[column], pa.string())).to_pandas()
    return table
