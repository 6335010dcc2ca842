"""What run.json says of a run's settings and data."""

import platform
import shlex
import zlib
from collections import Counter
from collections.abc import Mapping
from datetime import date
from importlib.metadata import version
from typing import Any

import numpy as np

from fairloop.core.config.components import name_of
from fairloop.core.config.options import as_tuple, flag
from fairloop.core.config.settings import PATHS, RunSettings, settle
from fairloop.core.dataset import Dataset, popularity
from fairloop.core.events import Replay, day_of
from fairloop.core.privacy import may_give_plays
from fairloop.data.anonymity import refuse_ids_in, without_listeners_named
from fairloop.formats.table import is_path
from fairloop.runs.records import (
    AsRead,
    Content,
    DataRecord,
    GroupSize,
    Identity,
    Replayed,
    RunRecord,
    ScenarioRecord,
    SettingsRecord,
)
from fairloop.study.planning.grid import as_written
from fairloop.study.planning.plan import Plan
from fairloop.study.planning.scenario import Scenario

_COMPONENTS = ("model", "strategy", "metric", "choice")
NO_EFFECT = ("threads", "scheduler", "overwrite", "config", "figures")  # on any number
_REPEATED = (
    "labels",
    "goal",
    "same",
    "model",
    "strategy",
    "metric",
    "recs",
    "header",
    "attention",
    "outcome",
    "where",
    "promote",
    "by",
    "require",
    "vary",
)
TABLE = "TABLE"  # stands for an input that was no file


def plain_setting(name: str, value: object) -> Any:
    """As JSON holds it."""
    if isinstance(value, tuple | list):
        return [plain for part in value for plain in as_tuple(plain_setting(name, part))]
    if isinstance(value, date):
        return value.isoformat()
    if name == "vary" and isinstance(value, Mapping):
        return [f"{option}={as_written(each)}" for option, values in value.items() for each in as_tuple(values)]
    if value is not None and name in (*PATHS, "config", "plays"):
        return str(value) if is_path(value) else TABLE
    if name in _COMPONENTS and isinstance(value, Mapping):
        return [f"{name_of(spec)}:as={alias}" for alias, spec in value.items()]
    return name_of(value) if name in _COMPONENTS else value


def command_line(plays: object, settings: RunSettings) -> str:
    """The command that repeats a run, without its -o."""
    defaults = settle(type(settings), {name: dict(settings).get(name) for name in ("protocol", "goal", "arm")})
    defaults = defaults.model_copy(update={"protocol": None, "goal": (), "arm": None})
    words = ["fairloop", settings.command, *([] if plays is None else [plain_setting("plays", plays)])]
    for name, value in settings:
        given_to_tune = settings.tune and name in settings.model_fields_set - defaults.model_fields_set
        if name not in NO_EFFECT and (
            plain_setting(name, value) != plain_setting(name, dict(defaults)[name]) or given_to_tune
        ):
            words += option_words(name, plain_setting(name, value))
    return shlex.join(words)


def option_words(name: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if name == "strategy" and not value:
        value = ["none"]
    values = as_tuple(value) if name in _REPEATED else [",".join(map(str, as_tuple(value)))]
    return [word for one in values for word in ([f"{flag(name)}={one}"] if one.startswith("-") else [flag(name), one])]


def _describe_data(data: Dataset, split: bool) -> DataRecord:
    groups, artists, size = data.groups, data.catalogue.artists, len(data.groups.names)
    matrices = [matrix for matrix in (data.plays, data.test) if matrix is not None]
    item_plays = sum((popularity(matrix) for matrix in matrices), start=np.zeros(len(groups.codes)))
    item_plays *= may_give_plays(matrices, len(data.users))
    items, plays = groups.totals(np.ones(len(groups.codes))), groups.totals(item_plays)
    people = np.bincount(artists.codes, minlength=size)
    sizes = [
        GroupSize(
            name=name,
            items=round(float(items[code]), 4) if groups.has_fractions else int(items[code]),
            artists=int(people[code]),
            plays=round(plays[code]),
            labelled=bool(groups.labelled[code]),
            promoted=bool(groups.promoted[code]),
        )
        for code, name in enumerate(groups.names)
    ]
    return DataRecord(
        users=len(data.users),
        items=len(groups.codes),
        artists=len(artists.ids),
        pairs=sum(matrix.nnz for matrix in matrices),
        plays=round(item_plays.sum()),
        level=data.catalogue.level,
        attribute=groups.attribute,
        groups=sizes,
        read=AsRead(**data.read),
        counts=dict(data.counts),
        notes=list(data.notes),
        split=split,
        replay=data.replay and _describe_replay(data.replay),
    )


def _describe_replay(replay: Replay) -> Replayed:
    return Replayed(
        period_ends=list(map(day_of, replay.ends)),
        newcomers=int(replay.newcomers.sum()),
        newcomers_share=replay.newcomers_share(),
    )


def _describe_scenario(scenario: Scenario, plan: Plan) -> ScenarioRecord:
    record = ScenarioRecord(
        name=scenario.name, models=plan.recommenders(scenario), strategies=list(scenario.strategies)
    )
    if loop := scenario.loop:
        record.rounds, record.ramp, record.stop_after = loop.rounds, loop.ramp, loop.stop_after
        record.organic, record.memory = loop.listening.organic, loop.learning.memory
    return record


def _is_user(role: str, field: str) -> bool:
    return field == "user" or (role, field) == ("listeners", "id")


def describe_run(plays: object, settings: RunSettings, plan: Plan) -> RunRecord:
    base, data, aims = plan.base, plan.data, next(iter(plan.aims.values()))
    refuse_ids_in({"--goal": settings.goal, "--require": settings.require, "--same": settings.same}, data.users)
    user_columns = [
        name for reading in data.readings for field, name in reading.columns.items() if _is_user(reading.role, field)
    ]
    # Too little of a hidden condition to find whom it names, and enough to tell most others from it.
    sign = zlib.crc32(repr(settings.where).encode(errors="replace")) % 256
    where = tuple(without_listeners_named(settings.where, user_columns, data.users))
    settings = settings.model_copy(update={"where": where})
    plain = {name: plain_setting(name, value) for name, value in settings} | {"promote": list(data.groups.promote)}
    inputs, roles = {}, Counter[str]()
    for reading in data.readings:
        roles[reading.role] += 1
        numbered = reading.role == "recs" or roles[reading.role] > 1
        role = f"{reading.role} {roles[reading.role]}" if numbered else reading.role
        inputs[role] = Content(name=reading.name, checksum=reading.checksum)
    for scenario in plan.scenarios.values():
        inputs |= {f"code of {name}": Content(name=name, checksum=code) for name, code in scenario.checksums().items()}
    versions = {name: version(name) for name in ("fairloop", "numpy", "scipy", "numba", "pyarrow")}
    decisive = {name: value for name, value in plain.items() if name not in (*NO_EFFECT, *PATHS)}
    decisive["attention"] = zlib.crc32(repr((base.listing.attention, base.clicks)).encode())
    decisive["catalogue"] = data.read["catalogue"]
    decisive["where"] = [*where, sign, *(reading.used for reading in data.readings)] if where else []
    labels = plain["labels"][0] if len(plain["labels"]) == 1 else plain["labels"]
    return RunRecord(
        finished=False,
        command=settings.command,
        command_line=command_line(plays, settings),
        generated=False,
        settings=SettingsRecord(**plain | {"model": list(base.models), "labels": labels}),
        models=plan.recommenders(base),
        model_options={name: dict(model.options) for name, model in base.models.items() if dict(model.options)},
        strategies=list(base.strategies),
        goals=list(aims.goals_of(aims.run)) if aims.run else [],
        scenarios=[_describe_scenario(scenario, plan) for scenario in plan.scenarios.values()],
        attention=base.listing.attention.name,
        uncompared=dict(plan.breakdowns.uncompared),
        date=date.today().isoformat(),
        own_metrics=[metric.name for metric in base.measuring.metrics],
        inputs=list(data.readings),
        data=_describe_data(data, not data.lists and settings.test is None),
        versions={"python": platform.python_version(), **versions},
        identity=Identity(command=settings.command, fairloop=versions["fairloop"], settings=decisive, inputs=inputs),
    )
