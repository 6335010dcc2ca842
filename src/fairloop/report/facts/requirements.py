"""`--require`: conditions for a job that watches a service."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import pandas as pd

from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL, SURFACE, UNLABELLED
from fairloop.core.limits import LEAST_IN_SEGMENT, LEAST_LISTENERS
from fairloop.data.spellings import Spellings, value_key
from fairloop.formats.columns import column_key
from fairloop.goals.judgement import whatever_is_missing
from fairloop.metrics.requirement import Requirement, asks_for_goals, conditions
from fairloop.report.facts import findings
from fairloop.report.facts.picks import verdict_of
from fairloop.report.facts.results import Estimate, Results, by_model, percent, whole_percent
from fairloop.runs.records import RunRecord
from fairloop.runs.run import Run
from fairloop.study.listing.outcome import TOO_FEW
from fairloop.study.planning.scenario import POLICY

_WIDEST = 0.2  # of the interval of a share that counts by its value
_SMALL_SURFACE = f"a surface has under {LEAST_IN_SEGMENT} listeners. If it is a stray one, leave it out with --where"
_UNEVEN = "its interval is too wide to tell, as when a few listeners have most of the lists"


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
    supplied = [results for results in everybody if results.model not in record.settings.model]
    for results in supplied or everybody:
        for text in record.settings.require:
            if asks_for_goals(text):
                judgement = _of_goals(results, strategy, text)
            else:
                wanted = Requirement.of(text).known(record.data.attribute, list(results.groups), record.own_metrics)
                judgement = (_in_segments if wanted.columns else _overall)(
                    results, strategy, wanted._replace(text=text)
                )
            cause = _policy_fails(results, strategy, asks_for_goals(text)) if judgement.met else ""
            yield judgement._replace(met=False, cause=cause) if cause else judgement


def _policy_fails(results: Results, strategy: str, of_goals: bool) -> str:
    """The cause. Offsets that were fitted on the very lists that are judged could hardly fail."""
    if not (check := results.outcomes(strategy, 0)[0].check):
        return ""
    if check.refitted:
        return "the policy's stored offsets miss, and had to be fitted again"
    if of_goals and check.unknown_surfaces and any(SURFACE not in goal.on for goal in results.record.goals):
        return f"the policy has no offsets for {check.unknown_surfaces} of these surfaces"
    return ""


def _too_few(results: Results, strategy: str, metric: str = "changed", group: str = ALL) -> str:
    """The cause, if the metric rests on too few of the listeners who have a list."""
    at = results.model, strategy
    left_out = next(entry.listeners for entry in results.record.left_out if (entry.model, entry.strategy) == at)
    keys = f"changed@{results.shown}/{ALL}", f"{metric}@{results.shown}/{group}", f"{metric}/{group}"
    enough = results.data.users - max(left_out.get(key, 0) for key in keys) >= LEAST_LISTENERS
    return "" if enough else f"it rests on fewer than {LEAST_LISTENERS} listeners"


def _of_goals(results: Results, strategy: str, text: str) -> Judged:
    """A few listeners who are left over under `each` do not count. A surface with so few is a miss."""
    rows, by_segment = findings.goal_rows(results, strategy), {goal.text for goal in results.record.goals if goal.each}
    if cause := _too_few(results, strategy):
        return Judged(text, results.model, None, False, ALL, cause)
    if any(row.segment in (TOO_FEW, ALL) and row.value is None and row.goal not in by_segment for row in rows):
        return Judged(text, results.model, None, False, ALL, _SMALL_SURFACE)
    if (verdict := verdict_of(results, strategy)) == "met":
        for row in (row for row in rows if row.goal not in by_segment and row.low is not None and row.high is not None):
            if row.high - row.low > _WIDEST and row.low < row.wanted < row.high:  # type: ignore[operator]
                return Judged(text, results.model, row.value, False, row.segment, _UNEVEN)
        return Judged(text, results.model, None, True)
    row = min(rows, key=lambda row: (row.verdict != verdict, row.value is None))
    cause = f"{row.goal} is missed" if verdict == "missed" else f"missing labels leave {row.goal} open"
    return Judged(text, results.model, row.value, False, row.segment, cause)


def _overall(results: Results, strategy: str, wanted: Requirement) -> Judged:
    group = str(wanted.group)
    estimate = results.get("exposure_estimate", group, strategy) if wanted.metric == "exposure" else None
    if (figure := estimate or results.get(wanted.metric, group, strategy)) is None:
        return Judged(wanted.text, results.model, None, False)
    estimated = estimate is not None or wanted.metric.endswith("_estimate")
    cause = _too_few(results, strategy, wanted.metric, group) or _too_wide(wanted, figure, estimated)
    if not (cause or estimated or _holds_whatever_is_missing(results, strategy, wanted)):
        cause = _too_much_missing(wanted, results.value("missing", ALL, strategy))
    return Judged(wanted.text, results.model, figure.value, wanted.holds(figure.value) and not cause, ALL, cause)


def _in_segments(results: Results, strategy: str, wanted: Requirement) -> Judged:
    """The worst of them. Each value that `on` names must be there."""
    miss = partial(Judged, wanted.text, results.model, None, False)
    by = next((by for by in results.table("segments")["by"].unique() if _is_of(by, wanted)), None)

    def rows_of(metric: str, group: str) -> pd.DataFrame:
        rows = findings.by_segment(results, metric, group, strategy)
        return rows[rows["by"] == by].set_index("segment")

    by_sample = wanted.metric == "exposure" and len(rows_of("exposure_estimate", str(wanted.group))) > 0
    metric = "exposure_estimate" if by_sample else wanted.metric
    rows, missing, estimated = (
        rows_of(metric, str(wanted.group)),
        rows_of("missing", ALL)["value"],
        metric.endswith("_estimate"),
    )
    if cause := _too_few(results, strategy):
        return miss(ALL, cause)
    if (
        wanted.each
        and _is_surface(results, wanted.each)
        and any(_is_of(name, wanted) for name in results.record.uncompared)
    ):
        return miss(ALL, _SMALL_SURFACE)
    judgements = []
    for named in _named_segments(results, wanted):
        key = value_key(named)
        segments = [
            name for name in missing.index if not key or value_key(name) == key or value_key(name).startswith(f"{key},")
        ]
        for segment in segments or [named or ALL]:
            if segment not in rows.index:
                judgements.append(miss(segment, f"it was not measured on {LEAST_IN_SEGMENT} listeners of its own"))
                continue
            figure = Estimate(*rows.loc[segment, ["value", "low", "high"]].astype(float))
            cause = _too_wide(wanted, figure, estimated) or (
                "" if estimated else _too_much_missing(wanted, missing[segment])
            )
            met = wanted.holds(figure.value) and not cause
            judgements.append(Judged(wanted.text, results.model, figure.value, met, segment, cause))
    sign = 1 if wanted.at_least else -1
    return min(
        judgements, key=lambda judgement: (judgement.met, judgement.value is None, sign * (judgement.value or 0))
    )


def _is_of(by: str, wanted: Requirement) -> bool:
    return [column_key(name) for name in by.split(",")] == [column_key(name) for name in wanted.columns]


def _is_surface(results: Results, column: str) -> bool:
    return column_key(column) in (SURFACE, column_key(dict(results.settings).get("surface") or SURFACE))


def _named_segments(results: Results, wanted: Requirement) -> list[str]:
    """Each combination of the values of `on`, as a segment's name starts. Without `on`, one that is empty."""
    same = dict(results.settings).get("same", ())
    values = ([Spellings.of(column, same).name(value) for value in named] for column, named in wanted.on.items())
    return [", ".join(combination) for combination in product(*values)]


def _too_wide(wanted: Requirement, figure: Estimate, estimated: bool) -> str:
    """The cause, if the interval of a share is very wide and lies on both sides of the bound."""
    is_share = wanted.metric.startswith(("exposure", "share", "click_share"))
    if not (is_share and figure.high - figure.low > _WIDEST and wanted.holds(figure.low) != wanted.holds(figure.high)):
        return ""
    return f"the label sample allows {percent(figure.low)} to {percent(figure.high)}" if estimated else _UNEVEN


def _too_much_missing(wanted: Requirement, missing: float) -> str:
    """The cause, if a few labelled artists stand for all."""
    too_much = wanted.group not in (ALL, UNLABELLED) and missing > findings.TOO_MUCH_MISSING
    return f"labels are missing for {whole_percent(missing)} of the exposure" if too_much else ""


def _holds_whatever_is_missing(results: Results, strategy: str, wanted: Requirement) -> bool:
    if wanted.metric not in ("exposure", "exposure_of_all"):
        return False
    inside, missing = (
        results.value("exposure_of_all", str(wanted.group), strategy),
        results.value("missing", ALL, strategy),
    )
    labelled = results.total("exposure_of_all", results.labelled_groups, strategy)
    ends = whatever_is_missing(inside, labelled if wanted.metric == "exposure" else 1 - missing, missing)
    return all(map(wanted.holds, ends))
