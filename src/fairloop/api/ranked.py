"""What `recommend` and `rerank` share: writing the lists and the policy, and the result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from fairloop.api.inputs import require_labels
from fairloop.core.config.given import FilePath
from fairloop.core.config.settings import ListSettings, RerankSettings
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.system.files import output_path, scratch
from fairloop.core.system.progress import Progress
from fairloop.core.system.runner import Runner
from fairloop.formats.files.receipts import leave_receipt, refuse_to_replace
from fairloop.formats.write import check_list_output, encode, format_of, read_lists, refuse_inputs, table_writer
from fairloop.goals.goal import Goal, read_goals
from fairloop.goals.judgement import whatever_is_missing
from fairloop.goals.membership import can_be_estimated
from fairloop.metrics.tally import Row
from fairloop.report.facts.results import percent
from fairloop.report.words.goals import by_shortfall, goal_lines, goal_notes, unmet_notes
from fairloop.report.words.notes import reading_notes
from fairloop.runs.records import GoalRow
from fairloop.serving.offset_table import offset_table
from fairloop.serving.policy import SavedPolicy
from fairloop.serving.service import lookup_for
from fairloop.strategies.context import Context
from fairloop.strategies.strategy import NONE, Strategy
from fairloop.study.cluster import open_runner
from fairloop.study.listing.pipeline import Applied
from fairloop.study.listing.serve import serve
from fairloop.study.planning.aims import Aims, with_attributes, with_label_sample
from fairloop.study.planning.columns import Columns
from fairloop.study.planning.plan import check_fit, check_surfaces, columns_to_read, require_labelled_items
from fairloop.study.planning.scenario import Scenario


@dataclass(frozen=True, eq=False, repr=False)
class Ranked:
    """What `recommend` and `rerank` return."""

    metrics: pd.DataFrame  # at the shown cut-off
    goals: pd.DataFrame  # each goal in each segment, as in goals.csv
    policy: SavedPolicy | None  # None for a strategy that trains, or for one of your own
    summary: str
    _lists: pd.DataFrame | Path

    @cached_property
    def lists(self) -> pd.DataFrame:
        """user, item, rank, group, model_score. With `output`, they are read back when first asked for."""
        return read_lists(self._lists) if isinstance(self._lists, Path) else self._lists

    def __repr__(self) -> str:
        return self.summary


def write_lists(
    settings: ListSettings,
    inputs: Sequence[object],
    read: Callable[[Sequence[str], Runner], Dataset],
    scenario: Scenario,
    output: FilePath | None,
    progress: Progress,
) -> Ranked:
    require_labels(settings)
    if isinstance(settings, RerankSettings) and settings.policy is not None and settings.attention:
        raise FairloopError(
            "A policy keeps the attention that it was fitted with. Leave --attention out, or fit again."
        )
    [strategy] = scenario.strategies.values()
    own_goals = [goal.text for goal in strategy.aim.goals] if strategy.aim else []
    only_judged = [goal for goal in read_goals(settings.goal) if goal.text not in own_goals]
    if only_judged and (settings.save_policy or settings.save_offsets):
        raise FairloopError(
            f"{strategy.name} is only judged by the goal {only_judged[0].text}, so what is saved would not hold it. "
            "Give every goal as a --goal, with target or spread and no number."
        )
    if settings.save_policy:
        _check_policy_output(output_path(settings.save_policy, "--save-policy"), settings, strategy, [*inputs, output])
    if settings.save_offsets:
        _check_offsets_output(settings, strategy, [*inputs, output, settings.save_policy])
    with ExitStack() as stack:
        if output is None:
            path = stack.enter_context(scratch()) / "lists.parquet"
        else:
            path = output_path(output)
            refuse_inputs(path, inputs)
            check_list_output(path, settings.overwrite)
        scheduler = settings.scheduler if isinstance(settings, RerankSettings) else None
        runner = stack.enter_context(open_runner(scheduler, settings.threads, path.parent if output else Path()))
        names = columns_to_read(settings, [scenario])
        data = with_attributes(read(names, runner), scenario.aims)
        require_labelled_items(data)
        data = with_label_sample(data, settings, scenario.aims)
        check_fit(scenario, data, settings.threads, remote=False)
        columns, data = Columns.of(settings, data, names, False, runner)
        aims = Aims.of(scenario.aims, scenario.aim, data, next(iter(data.lists), ""), columns, settings.same, runner)
        check_surfaces(scenario, [aims])
        data = data.noting(aims.notes)
        unfit = _only_shown_places(strategy, data, settings.shown)
        if unfit and (settings.save_policy or settings.save_offsets):
            raise FairloopError(f"No policy can be saved from these lists. {unfit}")
        applied = serve(data, scenario, aims, settings, path, runner, progress)
        lists = path.absolute() if output else read_lists(path)
        if output:
            leave_receipt(path)
    if not (unfit or applied.outcome.reaches_own_goals):
        unfit = " ".join(
            [*unmet_notes(applied.outcome), "Loosen the goal, narrow it with `on`, or offer more candidates."]
        )
    policy = (
        SavedPolicy.of(strategy, applied.rule, settings, scenario.listing.attention, data, unfit)
        if strategy.can_be_saved
        else None
    )
    if policy and (settings.save_policy or settings.save_offsets):
        _save(policy, settings, data, (f" The lists are in {output}." if output else ""))
    stages = {"shown": applied.rows, "organic": applied.rows_as_listed}
    metrics = pd.DataFrame(
        [(stage, *row) for stage, rows in stages.items() for row in rows], columns=["stage", *Row._fields]
    )
    goals = pd.DataFrame(applied.goals, columns=GoalRow._fields)
    return Ranked(metrics, goals, policy, _summary(strategy, only_judged, applied, data), lists)


def _only_shown_places(strategy: Strategy, data: Dataset, shown: int) -> str:
    """Offsets that had to make do with the shown items are far too large once there are candidates."""
    longest = max((lists.longest for lists in data.lists.values()), default=shown + 1)
    if not strategy.aim or longest > shown:
        return ""
    return (
        f"The lists hold nothing beyond the {longest} places that are shown, so its offsets would overshoot on real "
        "candidates. Fit it on the recommender's candidates, 100 or more a list, or set --shown to what listeners see."
    )


def _save(policy: SavedPolicy, settings: ListSettings, data: Dataset, lists_note: str) -> None:
    try:
        policy.refuse_if_unfit()
    except FairloopError as error:
        raise FairloopError(f"{error}{lists_note}") from None
    if settings.save_policy:
        policy.save(settings.save_policy)
        leave_receipt(output_path(settings.save_policy))
    if settings.save_offsets:
        path, lookup = output_path(settings.save_offsets), lookup_for(policy, settings.reading)
        with table_writer(path) as write:
            for piece in offset_table(
                [policy.rule], lookup, Context(lookup.catalogue, policy.shown), data.catalogue.item_ids
            ):
                write(encode(piece, format_of(path)))
        leave_receipt(path)


def _check_offsets_output(settings: ListSettings, strategy: Strategy, others: list[object]) -> None:
    path = output_path(str(settings.save_offsets), "--save-offsets")
    if not (strategy.aim and strategy.can_be_saved):
        raise FairloopError(f"{strategy.name} has no offsets to save. Use --goal, target or spread.")
    if any(isinstance(source, Dataset) for source in settings.labels):
        raise FairloopError(
            "save_offsets reads the labels anew. With loaded data, call .policy.offsets(labels) instead."
        )
    if format_of(path) == "parts":
        raise FairloopError(f"--save-offsets {path}: name a file, such as offsets.csv.")
    refuse_inputs(path, others)
    refuse_to_replace(path, settings.overwrite)


def _check_policy_output(path: Path, settings: ListSettings, strategy: Strategy, others: list[object]) -> None:
    if not strategy.can_be_saved:
        raise FairloopError(f"{strategy.name} trains a model or runs your code, so it cannot be saved as a policy.")
    refuse_inputs(path, others)
    if path.is_dir():
        raise FairloopError(f"--save-policy {path} is a folder. Name a file, such as policy.json.")
    refuse_to_replace(path, settings.overwrite)


def _summary(strategy: Strategy, only_judged: Sequence[Goal], applied: Applied, data: Dataset) -> str:
    before, after = (
        {(row.metric, row.group): row.value for row in rows} for rows in (applied.rows_as_listed, applied.rows)
    )
    outcome, lines = applied.outcome, [*data.notes, *reading_notes(data.readings)]
    lines += [f"{count:,} {what}." for what, count in data.counts.items() if what.startswith("pairs")]
    missing = after.get(("missing", ALL), 0)
    for group, who in ("female", "women"), (PROMOTED, "the promoted groups"):
        if ("exposure", group) in after:
            was = f", from {percent(before['exposure', group])}" if outcome.changed else ""
            lines.append(
                f"Exposure of {who} in the top {outcome.shown}: {percent(after['exposure', group])} among labelled "
                f"artists{was}; {percent(after['exposure_of_all', group])} of all, bands and the unlabelled included."
            )
            lines += _for_all_artists(group, applied) if missing else ()
    if outcome.changed:
        lines.append(
            f"{strategy.name} changed {percent(outcome.changed)} of the lists, "
            f"for {percent(after.get(('score_loss', ALL), 0))} of their score."
        )
    elif strategy is not NONE and not outcome.trains:
        lines.append(f"{strategy.name} changed no list in the top {outcome.shown}.")

    def is_estimated(goal: Goal) -> bool:
        return bool(data.catalogue.sample) and can_be_estimated(goal, data.groups.attribute)

    lines += goal_lines(strategy.aim.goals if strategy.aim else (), applied.goals, is_estimated)
    for goal in only_judged:
        worst = by_shortfall(goal, applied.goals)[0]
        lines.append(f"{strategy.name} was not fitted to {goal.text}, and that goal is {worst.verdict}.")
    lines += goal_lines(only_judged, applied.goals, is_estimated)
    return "\n".join([*lines, *goal_notes(outcome)])


def _for_all_artists(group: str, applied: Applied) -> Iterator[str]:
    rows = {row.metric: row for row in applied.rows if row.group in (group, ALL)}
    if estimate := rows.get("exposure_estimate"):
        ends = f"{percent(estimate.low or 0)} to {percent(estimate.high or 0)}"
        yield f"  For all artists, the label sample puts it at {percent(estimate.value)} (95% interval {ends})."
        return
    catalogue, exposure = applied.tally.gauge.catalogue, applied.tally.exposure()
    labelled = exposure[catalogue.groups.item_labelled].sum() / exposure.sum()
    missing, overlap = rows["missing"].value, applied.outcome.labelled_yet_missing
    low, high = whatever_is_missing(rows["exposure_of_all"].value, labelled - overlap, missing)
    covered = f"Labels cover {percent(1 - missing)} of the exposure"
    yield f"  {covered}. For all artists it is {percent(low)} to {percent(high)}."
