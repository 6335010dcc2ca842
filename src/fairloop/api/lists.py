"""`recommend` and `rerank`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from fairloop.api.data import inputs_of, settled
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.files import output_path, scratch
from fairloop.core.groups import PROMOTED
from fairloop.core.progress import Progress, silent
from fairloop.core.runner import Runner
from fairloop.core.settings import ListSettings, RecommendSettings, RerankSettings
from fairloop.data.load import load
from fairloop.data.prepare import filtered
from fairloop.formats.write import check_list_output, read_lists, refuse_inputs
from fairloop.metrics.tally import Row
from fairloop.models.registry import prepare_model
from fairloop.report.results import percent
from fairloop.report.summary import goal_notes, reading_notes
from fairloop.strategies.own import OwnRule
from fairloop.strategies.policy import SavedPolicy
from fairloop.strategies.registry import Strategy, parse_strategy
from fairloop.study.cluster import open_runner
from fairloop.study.plan import check_room, check_training, dataset_of, require_labelled_items, require_labels
from fairloop.study.serve import Served, serve


@dataclass(frozen=True, eq=False, repr=False)
class Ranked:
    """What `recommend` and `rerank` return."""

    metrics: pd.DataFrame  # at the shown cut-off
    policy: SavedPolicy | None  # None for a strategy that trains, or for one of your own
    summary: str
    _read: Callable[[], pd.DataFrame]

    @property
    def lists(self) -> pd.DataFrame:
        """user, item, rank, group, model_score. With `output`, they are read back when first asked for."""
        return self._read()

    def __repr__(self) -> str:
        return self.summary


def recommend(plays: Any, *, output: str | Path | None = None, progress: Progress = silent, **options: Any) -> Ranked:
    """Train on all the plays and give every listener a list. The options are those of `fairloop recommend`."""
    plays, settings = settled(RecommendSettings, plays, options)
    strategy, model = parse_strategy(settings.strategy or "none"), prepare_model(settings.model)
    check_training(settings.model_copy(update={"shown": max(settings.n, settings.shown)}), [model])

    def read(runner: Runner) -> Dataset:
        data = filtered(dataset_of(plays, settings, runner, progress), settings, settings.seed)
        check_room(settings, data, [model], [strategy])
        return data

    return _write(settings, inputs_of(plays, settings), read, model, strategy, output, progress)


def rerank(recs: Any, *, output: str | Path | None = None, progress: Progress = silent, **options: Any) -> Ranked:
    """Apply a `strategy`, or a saved `policy`, to lists from any recommender, as `fairloop rerank` does."""
    _, settings = settled(RerankSettings, None, options)
    if (settings.strategy is None) == (settings.policy is None):
        raise FairloopError("Give either --strategy or --policy.")
    saved = None
    if settings.policy is None:
        strategy = parse_strategy(settings.strategy)
    else:
        saved = SavedPolicy.open(settings.policy)
        settings = saved.settings_for(settings)
        strategy = Strategy(saved.strategy, lambda fitting: saved.rule, needs_history=saved.rule.kind == "calibrated")
    if strategy.train:
        raise FairloopError(f"{strategy.name} changes training, so it cannot re-rank lists. Use `fairloop recommend`.")
    if strategy.needs_history and settings.history is None:
        raise FairloopError(f"{strategy.name} needs the listeners' plays. Give them with --history.")

    def read(runner: Runner) -> Dataset:
        key = saved.key if saved else None
        data = load(settings, settings.history, None, [{"recs": recs}], key=key, runner=runner, progress=progress)
        if len(data.lists) > 1:
            raise FairloopError(
                f"These are the lists of several recommenders ({', '.join(list(data.lists)[:5])}), whose scores are "
                "not on one scale. Give those of one."
            )
        if saved:
            saved.check_map(data.catalogue.through_map, data.catalogue.stated)
        return data

    return _write(settings, inputs_of(recs, settings), read, None, strategy, output, progress)


def _write(
    settings: ListSettings,
    inputs: list[Any],
    read: Callable[[Runner], Dataset],
    model: Any,
    strategy: Strategy,
    output: Any,
    progress: Progress,
) -> Ranked:
    require_labels(settings)
    if settings.save_policy:
        _check_policy_output(output_path(settings.save_policy, "--save-policy"), settings, strategy, [*inputs, output])
    with ExitStack() as stack:
        if output is None:
            path = stack.enter_context(scratch()) / "lists.parquet"
        else:
            path = output_path(output)
            refuse_inputs(path, inputs)
            check_list_output(path, settings.overwrite)
        runner = stack.enter_context(
            open_runner(getattr(settings, "scheduler", None), settings.threads, path.parent if output else Path())
        )
        data = read(runner)
        require_labelled_items(data)
        check_list_output(path, settings.overwrite, [name for lists in data.lists.values() for name in lists.columns])
        strategy.check(data.groups, data.plays is not None)
        served = serve(data, settings, model, strategy, path, runner, progress)
        lists = cache(lambda: read_lists(path))
        if output is None:
            lists()
    policy = None
    if not strategy.train and not isinstance(served.rule, OwnRule):
        own = {name: getattr(settings, name) for name in ("attribute", "credit", "shown")}
        policy = SavedPolicy(
            strategy=strategy.name,
            promote=data.groups.promote,
            rule=served.rule,
            key=data.catalogue.key,
            through_map=data.catalogue.through_map,
            **own,
        )
        if settings.save_policy:
            policy.save(settings.save_policy)
    rows = [(stage, *row) for stage, some in served.rows.items() for row in some]
    return Ranked(
        pd.DataFrame(rows, columns=["stage", *Row._fields]), policy, _summary(strategy.name, served, data), lists
    )


def _check_policy_output(path: Path, settings: ListSettings, strategy: Strategy, others: list[Any]) -> None:
    if strategy.train or strategy.own:
        raise FairloopError(f"{strategy.name} trains a model or runs your code, so it cannot be saved as a policy.")
    refuse_inputs(path, others)
    if path.is_dir():
        raise FairloopError(f"--save-policy {path} is a folder. Name a file, such as policy.json.")
    if path.exists() and not settings.overwrite:
        try:
            SavedPolicy.open(path)
        except FairloopError:
            raise FairloopError(f"{path} exists, and is no policy. Choose another name, or add --overwrite.") from None


def _summary(name: str, served: Served, data: Dataset) -> str:
    values = {(stage, row.metric, row.group): row.value for stage, rows in served.rows.items() for row in rows}
    outcome, lines = served.outcome, [*data.notes, *reading_notes(map(asdict, data.readings))]
    lines += [f"{count:,} {what}." for what, count in data.counts.items() if what.startswith("pairs")]
    for group, who in ("female", "women"), (PROMOTED, "the promoted groups"):
        if ("shown", "exposure", group) in values:
            before, after, of_all = (
                percent(values[stage, metric, group])
                for stage, metric in (("organic", "exposure"), ("shown", "exposure"), ("shown", "exposure_of_all"))
            )
            was = f", from {before}" if outcome["changed"] else ""
            lines.append(
                f"Exposure of {who} in the top {outcome['shown']}: {after} among labelled artists{was}; "
                f"{of_all} of all."
            )
    if outcome["changed"]:
        lines.append(
            f"{name} changed {percent(outcome['changed'])} of the lists, "
            f"for {percent(values.get(('shown', 'score_loss', 'all'), 0))} of their score."
        )
    elif name != "none" and not outcome["trains"]:
        lines.append(f"{name} changed no list in the top {outcome['shown']}.")
    return "\n".join([*lines, *goal_notes(outcome)])
