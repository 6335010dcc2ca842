"""Run folders of formats 1 and 2, brought up to date as they are opened. The files stay as they are."""

from contextlib import suppress
from typing import Any

import pandas as pd

from fairloop.core.config.model_options import ALSOptions
from fairloop.core.groups import ALL, PROMOTED, UNLABELLED
from fairloop.data.labels.grouping import belongs, canonical, is_gendered
from fairloop.goals.goal import Goal
from fairloop.goals.judgement import ROUNDING, Share, whatever_is_missing, worst
from fairloop.runs.records import BASE, Lacking, RunRecord, ScenarioRecord, Tuned, Unmet

_TABLES_OF_FORMAT_1 = ("metrics", "changes", "frontier", "artists", "places", "concentration", "to-label")
_NOT_IN_2: frozenset[Lacking] = frozenset(["sample's answers", "estimates by segment", "held unlabelled"])
_LACKS: dict[int, frozenset[Lacking]] = {1: _NOT_IN_2 | {"exposure_gap", "missing", "label sample"}, 2: _NOT_IN_2}
_LACKING_IN_2 = {"scenario-changes": ("worst_tenth", "arm_size"), "segments": ("weight",)}  # columns, by table


def with_wanted_shares(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 2 kept the goal that a policy was checked against only beside the check."""
    with suppress(LookupError, TypeError, AttributeError):  # whatever is damaged is named when the record is validated
        for outcome in stored["outcomes"] if stored["format"] == 2 else ():
            for group, exposure in (outcome["check"] or {"exposure": {}})["exposure"].items():
                exposure["wanted"] = outcome["asked"][group]
    return stored


def completed_record(record: RunRecord) -> RunRecord:
    """Format 1 had one scenario, and one model with options, which it kept among the run's."""
    record.lacks = _LACKS.get(record.format, frozenset())
    if record.format == 1:
        loop = {name: value for name, value in record.settings if name in ("rounds", "ramp", "stop_after")}
        record.scenarios = [ScenarioRecord(models=record.models, strategies=record.strategies, **loop)]
        options = {name: value for name, value in record.settings if name in ALSOptions.model_fields}
        als = Tuned.model_fields["model"].default
        record.model_options = {model: options for model in record.settings.model if model == als}
    return record


def lacks_table(record: RunRecord, name: str) -> bool:
    return (record.format == 1 and name not in _TABLES_OF_FORMAT_1) or (
        record.format < 3 and name in ("goals", "bands", "artist-clicks", "attention", "arms")
    )


def lacking_columns(record: RunRecord, table: str) -> tuple[str, ...]:
    if record.format == 1:
        return "effective_artists", "arm_size"
    return _LACKING_IN_2.get(table, ()) if record.format == 2 else ()


def has_all_rows(record: RunRecord, name: str, table: pd.DataFrame) -> bool:
    if record.format > 1:
        return len(table) == record.rows.get(name)
    if name != "metrics":
        return True
    # Format 1 did not count its rows, but each stage of each round ends in this one.
    ends = table[(table["metric"] == "gini") & (table["group"] == "all")]
    ends = ends[ends["k"] == ends.groupby("model")["k"].transform("max")]
    return len(ends) == 2 * len(record.outcomes)


def complete_tables(record: RunRecord, tables: dict[str, pd.DataFrame]) -> None:
    """Work out from the tables what later formats store."""
    if record.format == 1:
        tables["scenarios"] = tables["metrics"].assign(scenario=BASE)[tables["scenarios"].columns]
    if record.format < 3:
        stored = tables["scenario-changes"]
        of_base = tables["changes"].assign(scenario=BASE)[stored.columns]
        tables["scenario-changes"] = pd.concat([of_base, stored[stored["scenario"] != BASE]], ignore_index=True)
        _add_goals(record, tables)


def _add_goals(record: RunRecord, tables: dict[str, pd.DataFrame]) -> None:
    """A goal was a floor for a group, and the run's were those of the first strategy named that had any."""
    with_goals = [outcome for outcome in record.outcomes if outcome.goal == "exposure"]
    for outcome in (outcome for outcome in with_goals if not outcome.check or outcome.check.refitted):
        outcome.unmet = [
            Unmet(goal=Goal.floor_of(group, share), segment=ALL, wanted=share, reached=outcome.reached[group])
            for group, share in outcome.asked.items()
            if outcome.reached[group] < share - ROUNDING
        ]
    compared = BASE, record.scenarios[0].compared
    floors = next((outcome.asked for outcome in with_goals if (outcome.scenario, outcome.round) == compared), {})
    named = any(word in record.command_line.split() for word in ("--strategy", "--policy", "--protocol"))
    record.goals = [Goal.floor_of(group, share) for group, share in floors.items() if named]
    metrics, goal_rows = tables["metrics"], []
    metrics = metrics[(metrics["stage"] == "shown") & (metrics["round"] == compared[1])]
    figures = metrics.set_index(["metric", "group"]).groupby(["model", "strategy", "seed", "k"])
    for outcome in (outcome for outcome in record.outcomes if (outcome.scenario, outcome.round) == compared):
        at = outcome.model, outcome.strategy, outcome.seed
        numbers = figures.get_group((*at, outcome.shown))
        shares = {group: _share(numbers, _parts(group, record), record) for group in {*floors, *outcome.asked}}
        if outcome.goal == "exposure":
            outcome.own_verdict = worst(shares[group].verdict(share, True) for group, share in outcome.asked.items())
        verdicts = {goal.text: shares[goal.group].verdict(goal.share or 0, True) for goal in record.goals}
        outcome.verdict = worst(verdicts.values())
        for goal in record.goals:
            share = shares[goal.group]
            goal_rows.append((*at, goal.text, ALL, goal.share, share.value, share.low, share.high, verdicts[goal.text]))
            outcome.lacking += lacks if (lacks := share.shortfall(goal.share or 0, True)) > ROUNDING else 0
    if goal_rows:
        tables["goals"] = pd.DataFrame(goal_rows, columns=tables["goals"].columns)


def _share(metrics: pd.DataFrame, parts: list[str], record: RunRecord) -> Share:
    """From one strategy's rows, by metric and group. The intervals of several groups are added up."""

    def total(metric: str, groups: list[str]) -> list[float]:
        rows = metrics[["value", "low", "high"]].reindex([(metric, group) for group in groups])
        return rows.sum().tolist()

    if ("exposure_estimate", PROMOTED) in metrics.index:
        value, low, high = total("exposure_estimate", parts)
        return Share(value, low, high, low, high, 0)
    labelled = total("exposure_of_all", [size.name for size in record.data.groups if size.labelled])[0]
    missing = total("missing", [ALL])[0] if record.format > 1 else total("exposure_of_all", [UNLABELLED])[0]
    ends = whatever_is_missing(total("exposure_of_all", parts)[0], labelled, missing) if labelled + missing else (0, 1)
    return Share._make([*total("exposure", parts), *ends, 0, None])


def _parts(group: str, record: RunRecord) -> list[str]:
    attribute = record.data.attribute
    name = canonical(group, is_gendered(attribute))
    parts = [size.name for size in record.data.groups if size.labelled and belongs(size.name, name, attribute)]
    return [PROMOTED] if group == PROMOTED else parts
