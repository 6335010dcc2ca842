"""From what a public function is given to its settings and its data."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairloop.core.config.given import Input
from fairloop.core.config.options import as_tuple, flag
from fairloop.core.config.read_options import ReadOptions
from fairloop.core.config.settings import (
    PATHS,
    AuditSettings,
    RecommendSettings,
    RerankSettings,
    RunSettings,
    Settings,
    settle,
)
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.system.progress import Progress
from fairloop.core.system.runner import Runner
from fairloop.data.load import load
from fairloop.data.prepare import women_against_men
from fairloop.formats.where import split
from fairloop.serving.policy import SavedPolicy
from fairloop.sources.datasets import fetched


def settled[S: Settings](kind: type[S], plays: Any, options: Mapping[str, object]) -> tuple[Any, S]:
    """The plays and the settings, where a fetched set's name stands for its files."""
    settings = settle(kind, options)
    plays, labels = fetched(plays)
    if labels and not settings.labels:
        settings = settings.model_copy(update={"labels": (labels,)})
    if isinstance(plays, Dataset):
        if again := settings.model_fields_set & {*ReadOptions.model_fields, "test", "recs"} - {"threads"}:
            raise FairloopError(
                f"The data is loaded already, so {min(again)} comes too late. Give it to fairloop.load, "
                "or give the plays themselves."
            )
        if not any(reading.role == "labels" for reading in plays.readings):
            raise FairloopError("The data was loaded without labels. Give labels= to fairloop.load.")
        theirs = {name: value for name, value in plays.options.items() if name in kind.model_fields}
        given = {name: value for name, value in options.items() if value is not None}
        settings = settle(kind, theirs | given).model_copy(update={"labels": (plays,)})
    if not isinstance(plays, Dataset):
        _refuse_idle_conditions(settings, plays is not None or isinstance(settings, RerankSettings))
    policy = policy_of(settings)
    return plays, policy.settings_for(settings) if policy else settings


def _refuse_idle_conditions(settings: Settings, has_first: bool) -> None:
    """A --where for an input that is not given would keep every row of the one that was meant."""
    options = dict(settings)
    first = "recs" if isinstance(settings, RerankSettings) else "plays"
    for entry in settings.where:
        role = split(entry)[0]
        source = options.get("history" if role == "plays" else role)
        if not (role == first and has_first) and (source is None or (isinstance(source, tuple) and not source)):
            raise FairloopError(f"--where {entry}: there is no such input here.")


def policy_of(settings: Settings) -> SavedPolicy | None:
    if not isinstance(settings, AuditSettings | RerankSettings):
        return None
    if settings.frozen and settings.policy is None:
        raise FairloopError("--frozen is for a saved policy. Give one with --policy.")
    return None if settings.policy is None else SavedPolicy.open(settings.policy)


def require_labels(settings: Settings) -> None:
    if not settings.labels:
        raise FairloopError("Give the labels with --labels FILE. `fairloop labels` can look them up.")


def inputs_of(plays: object, settings: Settings) -> list[object]:
    """Every input that could be a file."""
    if isinstance(plays, Dataset):
        return [reading.name for reading in plays.readings]
    inputs = [plays]
    for name, value in settings:
        for source in as_tuple(value) if name in {*PATHS, "config"} - {"save_policy", "save_offsets"} else ():
            inputs += source.values() if name == "recs" and isinstance(source, Mapping) else [source]
    return inputs


def dataset_of(
    plays: Input | Dataset | None,
    settings: RunSettings | RecommendSettings,
    by: Sequence[str],
    runner: Runner,
    progress: Progress,
) -> Dataset:
    """Read the inputs, unless `plays` is what `fairloop.load` returned. `by` may name columns of the lists."""
    test, timed = (settings.test, settings.split == "temporal") if isinstance(settings, RunSettings) else (None, False)
    split_at = settings.split_at if isinstance(settings, RunSettings) else None
    if split_at and (others := settings.model_fields_set & {"split", "test_share", "test"}):
        raise FairloopError(f"--split-at holds out all later plays, so {flag(min(others))} cannot apply. Keep one.")
    recs = settings.recs if isinstance(settings, AuditSettings) else ()
    policy = policy_of(settings)
    if isinstance(data := plays, Dataset):
        if timed and data.times is None and data.test is None:
            raise FairloopError('A temporal split needs times: give split="temporal" to fairloop.load too.')
        if split_at != data.options.get("split_at") and split_at:
            raise FairloopError(
                f'The plays are added up as they are read: give split_at="{split_at}" to fairloop.load.'
            )
    else:
        timed, repeats = timed and test is None and not recs, settings.exclude == "none"
        keys = policy.keys if policy else ()
        data = load(
            settings.reading,
            plays,
            test,
            recs,
            timed=timed,
            split_at=None if recs else split_at,
            repeats=repeats,
            by=by,
            keys=keys,
            runner=runner,
            progress=progress,
        )
    if settings.protocol == "bauer2023" and not settings.promote and data.groups.attribute == "gender":
        return women_against_men(data)  # that paper has no other gender
    return policy.for_data(data) if policy else data
