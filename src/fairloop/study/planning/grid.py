"""The scenarios of a run: its own, and those of --vary or of a withdrawal test."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod

from fairloop.core.config.components import name_of
from fairloop.core.config.model_options import ALSOptions
from fairloop.core.config.options import as_tuple, checked, flag
from fairloop.core.config.settings import RunSettings, SimulateSettings
from fairloop.core.errors import FairloopError
from fairloop.core.limits import MAX_SCENARIOS
from fairloop.runs.records import BASE

FORGETFUL_MEMORY = 3  # rounds
_ORGANIC = 0.5
_OF_THE_LOOP = "rounds choice plays_per_listen retrain ramp stop_after organic memory"
_OF_THE_LISTS = "model strategy metric k shown depth exclude tune max_per_artist scores"
_VARIABLE = (*_OF_THE_LOOP.split(), *_OF_THE_LISTS.split(), *ALSOptions.model_fields)
_WITH_COMMAS = "choice", "model", "strategy", "metric", "k"
_UNSET = "all", "none", "never"  # for an option that may have no value


def variations(settings: RunSettings) -> dict[str, list[object]]:
    """Each varied option's values, as they were given."""
    given: dict[str, list[object]] = {}
    texts: dict[str, list[str]] = {}
    for entry in settings.vary:
        if isinstance(entry, Mapping):
            for name, values in entry.items():
                given.setdefault(_option(name, settings), []).extend(as_tuple(values))
        else:
            name, _, text = str(entry).partition("=")
            given.setdefault(name := _option(name, settings), [])
            texts.setdefault(name, []).append(text)
    for name, written in texts.items():
        # In cascade:play=0.4,leave=0.2 the comma goes on with one value.
        pieces = (piece for text in written for piece in re.split(r",(?![^,:]*=)", text))
        given[name] += [text.strip() for text in (written if len(written) > 1 and name in _WITH_COMMAS else pieces)]
    for name, values in given.items():
        if not values or "" in values:
            raise FairloopError(f"--vary {name}: give its values, as in organic=0.3,0.6.")
    return given


def _option(written: str, settings: RunSettings) -> str:
    name = written.strip().lstrip("-").lower().replace("-", "_")
    known = [option for option in _VARIABLE if option in type(settings).model_fields]
    if name not in known:
        raise FairloopError(
            f"--vary {written}: vary an option that leaves the data as it is: "
            f"{', '.join(flag(option)[2:] for option in known)}."
        )
    return name


def as_written(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(as_written, value))
    return (
        f"{value:.12g}" if isinstance(value, float) else str(value) if isinstance(value, int | None) else name_of(value)
    )


def grid(settings: RunSettings) -> dict[str, RunSettings]:
    """By name, the run's own first. A name holds only the values that differ from the run's own."""
    asked, given = variations(settings), dict(settings)
    if (count := prod(len(values) + 1 for values in asked.values())) > 4 * MAX_SCENARIOS:
        raise FairloopError(f"--vary gives up to {count:,} scenarios, past the limit of {MAX_SCENARIOS}.")
    choices = [[{}, *({name: value} for value in values)] for name, values in asked.items()]
    changes = [
        {name: value for part in combination for name, value in part.items()} for combination in product(*choices)
    ]
    scenarios = {BASE: settings}
    for change in [*changes, *_worlds_to_add(settings, changes)]:
        unset = {name: None for name, value in change.items() if _is_unset(settings, name, value)}
        varied = checked(
            type(settings), {name: given[name] for name in settings.model_fields_set} | dict(change) | unset
        )
        values = {name: value for name, value in varied if name in change and value != given[name]}
        words = (
            f"{flag(name)[2:]}={'all' if (name, value) == ('memory', None) else as_written(value)}"
            for name, value in values.items()
        )
        name = " ".join(words) or BASE
        if any(dict(scenarios.get(name, varied))[option] != value for option, value in values.items()):
            raise FairloopError(f"--vary gives two scenarios called {name}. Give each of your objects its own name.")
        scenarios.setdefault(name, varied)
    if len(scenarios) > MAX_SCENARIOS:
        raise FairloopError(f"--vary gives {len(scenarios):,} scenarios, past the limit of {MAX_SCENARIOS}.")
    return scenarios


def _is_unset(settings: RunSettings, name: str, value: object) -> bool:
    return type(settings).model_fields[name].default is None and str(value).lower() in _UNSET


def _worlds_to_add(settings: RunSettings, changes: Sequence[Mapping[str, object]]) -> list[dict[str, object]]:
    """Whether a gain lasts depends on how people listen and what the model forgets, so one world is no answer.

    `changes` are those of --vary. Each model and strategy among them gets a verdict, and so a world that forgets.
    """
    if not isinstance(settings, SimulateSettings) or _chooses_worlds(settings, changes):
        return []
    replays = settings.organic == "replay"
    forgetful: dict[str, object] = {"organic": settings.organic if replays else _ORGANIC, "memory": FORGETFUL_MEMORY}
    if settings.stop_after is None or settings.stop_after >= settings.rounds:
        return [{**change, **forgetful} for change in changes if change.keys() == {"stop_after"}]
    worlds = [{**change, **forgetful} for change in changes if change.keys() <= {"model", "strategy"}]
    return worlds if settings.vary or replays else [{"organic": _ORGANIC}, *worlds]


def _chooses_worlds(settings: SimulateSettings, changes: Sequence[Mapping[str, object]]) -> bool:
    given = settings.model_fields_set
    own_memory = "memory" in given or any("memory" in change for change in changes)
    own_share = "organic" in given and settings.organic != "replay"
    return own_memory or own_share or bool(settings.protocol) or not settings.worlds
