"""What run.json says of a run's settings and data."""

import platform
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np

from fairloop.core.components import code_checksum, is_own, name_of
from fairloop.core.dataset import Dataset, popularity
from fairloop.core.options import as_tuple, flag
from fairloop.core.settings import PATHS, RunSettings, settle
from fairloop.formats.table import is_path
from fairloop.runs.run import FORMAT
from fairloop.study.plan import Plan

_OWN = ("model", "strategy", "metric", "choice")
NO_EFFECT = ("threads", "scheduler", "overwrite", "config", "figures")  # on any number
_REPEATED = ("model", "strategy", "metric", "recs", "header", "promote")
TABLE = "TABLE"  # stands for an input that was no file


def plain_setting(name: str, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [plain_setting(name, part) for part in value]
    if value is not None and name in (*PATHS, "config", "plays"):
        return str(value) if is_path(value) else TABLE
    return name_of(value) if name in _OWN else value


def command_line(plays: Any, settings: RunSettings) -> str:
    """The command that repeats a run, without its -o."""
    defaults = settle(type(settings), {"protocol": settings.protocol}).model_copy(update={"protocol": None})
    words = ["fairloop", settings.command, *([] if plays is None else [plain_setting("plays", plays)])]
    for name, value in settings:
        given_to_tune = settings.tune and name in settings.model_fields_set - defaults.model_fields_set
        if name not in NO_EFFECT and (
            plain_setting(name, value) != plain_setting(name, getattr(defaults, name)) or given_to_tune
        ):
            words += option_words(name, plain_setting(name, value))
    return shlex.join(words)


def option_words(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if name == "strategy" and not value:
        value = ["none"]
    values = as_tuple(value) if name in _REPEATED else [",".join(map(str, as_tuple(value)))]
    return [word for one in values for word in ([f"{flag(name)}={one}"] if one.startswith("-") else [flag(name), one])]


def describe_data(data: Dataset) -> dict[str, Any]:
    groups, artists = data.groups, data.catalogue.artists
    matrices = [matrix for matrix in (data.plays, data.test) if matrix is not None]
    item_plays = sum((popularity(matrix) for matrix in matrices), start=np.zeros(len(groups.codes)))
    size = len(groups.names)
    counts = (
        np.bincount(groups.codes, minlength=size),
        np.bincount(artists.codes, minlength=size),
        np.bincount(groups.codes, item_plays, size),
    )
    return {
        "users": len(data.users),
        "items": len(groups.codes),
        "artists": len(artists.ids),
        "pairs": sum(matrix.nnz for matrix in matrices),
        "plays": int(item_plays.sum()),
        "level": data.catalogue.level,
        "attribute": groups.attribute,
        "groups": [
            {
                "name": name,
                "items": int(items),
                "artists": int(people),
                "plays": int(plays),
                "labelled": bool(labelled),
                "promoted": bool(promoted),
            }
            for name, items, people, plays, labelled, promoted in zip(
                groups.names, *counts, groups.labelled, groups.promoted, strict=True
            )
        ],
        "read": dict(data.read),
        "counts": dict(data.counts),
        "notes": list(data.notes),
    }


def describe_run(plays: Any, settings: RunSettings, plan: Plan, extra: Mapping[str, Any]) -> dict[str, Any]:
    plain = {name: plain_setting(name, value) for name, value in settings} | {"model": list(plan.parts.models)}
    plain["promote"] = list(plan.data.groups.promote)
    lists = count(1)
    inputs = {
        f"recs {next(lists)}" if r.role == "recs" else r.role: {"name": r.name, "checksum": r.checksum}
        for r in plan.data.readings
    }
    for spec in (spec for name in _OWN for spec in as_tuple(getattr(settings, name, ())) if is_own(spec)):
        inputs[f"code of {name_of(spec)}"] = {"name": name_of(spec), "checksum": code_checksum(spec)}
    return {
        "format": FORMAT,
        "finished": False,
        "command": settings.command,
        "command_line": command_line(plays, settings),
        "generated": False,
        "settings": plain,
        "models": plan.models,
        "strategies": list(plan.parts.strategies),
        "inputs": [asdict(reading) for reading in plan.data.readings],
        "data": describe_data(plan.data) | {"split": plan.splits},
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("fairloop", "numpy", "scipy", "numba", "pyarrow")},
        # What must be the same for an interrupted run to go on. An input counts by its content, not its path.
        "identity": {
            "command": settings.command,
            "fairloop": version("fairloop"),
            "settings": {name: value for name, value in plain.items() if name not in (*NO_EFFECT, *PATHS)},
            "inputs": inputs,
        },
        **extra,
    }
