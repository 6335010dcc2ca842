"""`--require`: conditions for a job that watches a service."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import pandas as pd

from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL, UNLABELLED
from fairloop.core.limits import LEAST_IN_SEGMENT, LEAST_LISTENERS
from fairloop.data.spellings import value_key
from fairloop.formats.columns import column_key
from fairloop.goals.judgement import whatever_is_missing
from fairloop.metrics.requirement import Requirement, asks_for_goals, conditions
from fairloop.report import findings
from fairloop.report.picks import verdict_of
from fairloop.report.results import Estimate, Results, by_model, percent, whole_percent
from fairloop.runs.records import RunRecord
from fairloop.runs.run import Run
from fairloop.study.scenario import POLICY

_WIDEST = 0.2  # of the interval of an estimate that counts by its value


class Judged(NamedTuple):
    requirement: str
    model: str
    value: float | None  # None where it was not measured, which is a miss
    met: bool
    segment: str = ALL  # under `each` and `on`, the worst
    cause: str = ""  # of a miss that the value does not explain


def check_requirements(record: RunRecord) -> None:
    """Before any long work."""
    groups = [group.name for group in record.data.groups]
    for condition in conditions(record.settings.require):
        condition.known(record.data.attribute, groups, record.own_metrics).refuse_if_idle(POLICY in record.strategies)
    can_fail = any(goal.share != (0 if goal.floor else 1) for goal in record.goals)
    if any(map(asks_for_goals, record.settings.require)) and not can_fail:
        raise FairloopError("--require goals: there is no goal that could be missed. Add --goal, or --policy.")


def judged(run: Run) -> Iterator[Judged]:
    """On every supplied recommender, or else on every model; in round 0, averaged over the seeds.

    The lists are those that a policy gives, if the run has one, and otherwise those that the recommender gave.
    """
    record, everybody = run.record, by_model(run) if run.record.settings.require else []
    strategy = POLICY if POLICY in record.strategies else "none"
    for results in [one for one in everybody if one.model not in record.settings.model] or everybody:
        for text in record.settings.require:
            if asks_for_goals(text):
                yield _of_goals(results, strategy, text)
            else:
                wanted = Requirement.of(text).known(record.data.attribute, list(results.groups), record.own_metrics)
                yield (_in_segments if wanted.columns else _overall)(results, strategy, wanted._replace(text=text))


def _too_few(results: Results, strategy: str, metric: str = "changed", group: str = ALL) -> str:
    """The cause, if the metric rests on too few of the listeners who have a list."""
    at = results.model, strategy
    left_out = next(one.listeners for one in results.record.left_out if (one.model, one.strategy) == at)
    keys = f"changed@{results.shown}/{ALL}", f"{metric}@{results.shown}/{group}", f"{metric}/{group}"
    enough = results.data.users - max(left_out.get(key, 0) for key in keys) >= LEAST_LISTENERS
    return "" if enough else f"it rests on fewer than {LEAST_LISTENERS} listeners"


def _of_goals(results: Results, strategy: str, text: str) -> Judged:
    """A few listeners who are left over under `each` do not count. A surface with so few is a miss."""
    rows, by_segment = findings.goal_rows(results, strategy), {goal.text for goal in results.record.goals if goal.each}
    if cause := _too_few(results, strategy):
        return Judged(text, results.model, None, False, ALL, cause)
    for row in (row for row in rows if row.value is None and row.goal not in by_segment):
        cause = f"somewhere {row.goal} rests on fewer than {LEAST_IN_SEGMENT} listeners who see a labelled artist"
        return Judged(text, results.model, None, False, row.segment, cause)
    if (verdict := verdict_of(results, strategy)) == "met":
        return Judged(text, results.model, None, True)
    row = min(rows, key=lambda row: (row.verdict != verdict, row.value is None))
    cause = f"{row.goal} is missed" if verdict == "missed" else f"missing labels leave {row.goal} open"
    return Judged(text, results.model, row.value, False, row.segment, cause)


def _overall(results: Results, strategy: str, wanted: Requirement) -> Judged:
    group = str(wanted.group)
    estimate = results.get("exposure_estimate", group, strategy) if wanted.metric == "exposure" else None
    if (found := estimate or results.get(wanted.metric, group, strategy)) is None:
        return Judged(wanted.text, results.model, None, False)
    estimated = estimate is not None or wanted.metric.endswith("_estimate")
    cause = _too_few(results, strategy, wanted.metric, group) or _too_unsure(
        results, strategy, wanted, found, estimated
    )
    return Judged(wanted.text, results.model, found.value, wanted.holds(found.value) and not cause, ALL, cause)


def _in_segments(results: Results, strategy: str, wanted: Requirement) -> Judged:
    """The worst of them. Each value that `on` names must be there."""
    metrics = ["exposure_estimate", wanted.metric] if wanted.metric == "exposure" else [wanted.metric]
    tables = {metric: _segments(results, strategy, wanted, metric) for metric in metrics}
    metric, rows = next(((metric, rows) for metric, rows in tables.items() if len(rows)), (metrics[-1], None))
    keys = [] if rows is None else rows["segment"].map(value_key).tolist()
    judged_rows: list[int] = []
    for values in product(*wanted.on.values()):
        named = value_key(", ".join(value.strip() for value in values))
        own = [row for row, key in enumerate(keys) if not named or key == named or key.startswith(f"{named},")]
        if not own:
            cause = f"it was not measured on {LEAST_IN_SEGMENT} listeners"
            return Judged(wanted.text, results.model, None, False, ",".join(values) or ALL, cause)
        judged_rows += own
    assert rows is not None
    worst = rows.iloc[judged_rows].sort_values("value", ascending=wanted.at_least, kind="stable").iloc[0]
    found = Estimate(float(worst["value"]), worst["low"], worst["high"])
    cause = _too_few(results, strategy) or _too_unsure(results, strategy, wanted, found, metric.endswith("_estimate"))
    return Judged(
        wanted.text, results.model, found.value, wanted.holds(found.value) and not cause, worst["segment"], cause
    )


def _segments(results: Results, strategy: str, wanted: Requirement, metric: str) -> pd.DataFrame:
    rows = findings.by_segment(results, metric, str(wanted.group), strategy)
    names = [column_key(name) for name in wanted.columns]
    return rows[[[column_key(name) for name in by.split(",")] == names for by in rows["by"]]] if len(rows) else rows


def _too_unsure(results: Results, strategy: str, wanted: Requirement, found: Estimate, estimated: bool) -> str:
    """The cause, if a few labelled artists stand for all. That is no matter where it holds whatever the others are."""
    if wanted.group in (ALL, UNLABELLED) or not wanted.holds(found.value):
        return ""
    if estimated:
        sure = found.high - found.low <= _WIDEST or (wanted.holds(found.low) and wanted.holds(found.high))
        return "" if sure else f"the label sample allows {percent(found.low)} to {percent(found.high)}"
    if not (missing := results.value("missing", ALL, strategy)) > findings.TOO_MUCH_MISSING:
        return ""
    if wanted.metric in ("exposure", "exposure_of_all") and not wanted.columns:
        inside = results.value("exposure_of_all", str(wanted.group), strategy)
        labelled = results.total("exposure_of_all", results.labelled_groups, strategy)
        ends = whatever_is_missing(inside, labelled if wanted.metric == "exposure" else 1 - missing, missing)
        if all(map(wanted.holds, ends)):
            return ""
    return f"labels are missing for {whole_percent(missing)} of the exposure"
