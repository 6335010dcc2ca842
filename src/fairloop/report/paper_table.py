"""Tables for a paper: some metrics of a run, laid out by its scenarios, models, strategies, rounds or segments."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import pandas as pd

from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL
from fairloop.data.labels.grouping import canonical, is_gendered
from fairloop.formats.columns import column_key
from fairloop.report.facts.differences import AXES, MARKS, differences, marks, reference_row
from fairloop.report.facts.results import Results, capital, in_every_scenario
from fairloop.report.table import Table
from fairloop.runs.records import BASE
from fairloop.runs.run import Run

Round = int | Literal["mean"] | None
_TITLES = {"ndcg": "nDCG", "map": "MAP", "awrf": "AWRF", "gini": "Gini index", "hellinger": "Hellinger distance"}


class _Column(NamedTuple):
    written: str  # as it was asked for
    title: str
    values: pd.DataFrame  # a row for each scenario, model, strategy, round, segment and seed


def metric_table(
    run: Run, metrics: Sequence[str], by: Sequence[str], round: Round, stage: str, against: Sequence[str] = ()
) -> Table:
    if not by or not metrics:
        raise FairloopError(f"Give some metrics, and lay the table out by any of {', '.join(AXES)} and segment.")
    breakdowns = _breakdowns(run, [name for name in by if name not in AXES])
    axes = list(dict.fromkeys(name if name in AXES else "segment" for name in by))
    if breakdowns and "scenario" in axes:
        raise FairloopError("Only a run's own scenario has segments. Lay the table out by one of the two.")
    everybody = in_every_scenario(run)
    if round is None and run.record.data.replay:  # its last round has no period to be judged on
        round = max(0, everybody[0].last_round - 1)
    columns = [_column(everybody, written, axes, breakdowns, round, stage) for written in metrics]
    parts: dict[str, pd.Series] = {}
    for column in columns:
        by_seed = column.values.groupby([*axes, "seed"], sort=False)["value"].mean().groupby(axes, sort=False)
        parts |= {column.written: by_seed.mean(), f"{column.written} sd": by_seed.std()}
    reference = reference_row(against, pd.concat(column.values for column in columns), axes)
    by_seed_alone = []
    for column in columns if reference else ():
        tested = differences(run, column.values, axes, reference)
        parts |= {f"{column.written} {name}": tested[name] for name in ("difference", "low", "high", "p")}
        by_seed_alone += [column.title] if tested["by_seed_alone"].any() else []
    frame = pd.concat(parts, axis=1, sort=False).reset_index()
    named = {"segment": breakdowns[0]} if len(breakdowns) == 1 else {}
    header = [capital(named.get(axis, axis)) for axis in axes]
    cells = [frame[axis].astype(str).tolist() for axis in axes]
    for column in columns:
        header += [column.title, *(["Difference"] if reference else [])]
        cells += _cells(frame, column.written)
    caption = [_about(everybody, axes, round, stage), *_about_differences(run, reference, by_seed_alone)]
    return Table(frame, header, list(zip(*cells, strict=True)), len(axes), " ".join(caption))


def _breakdowns(run: Run, names: Sequence[str]) -> list[str]:
    """Those that a table is laid out by. `segment` stands for all, and several names for their crossing."""
    known = list(run.tables["segments"]["by"].unique()) if names else []
    wanted = [by for by in known if list(map(column_key, by.split(","))) == list(map(column_key, names))]
    if names and not wanted and not (known and list(names) == ["segment"]):
        segments = f"segment, or one of its breakdowns: {'; '.join(known)}" if known else "and this run has no segments"
        raise FairloopError(f"--by {','.join(names)}: lay the table out by any of {', '.join(AXES)}, {segments}.")
    return wanted or known


def _column(
    everybody: Sequence[Results], written: str, axes: Sequence[str], breakdowns: Sequence[str], round: Round, stage: str
) -> _Column:
    """Of METRIC[@K][:GROUP]. Without a group, it is of all, or else of the group that the report follows."""
    if not (parts := re.fullmatch(r"([^@:]+)(?:@(\d+))?(?::(.+))?", written.strip())):
        raise FairloopError(f"{written}: write METRIC[@K][:GROUP], as in ndcg@10 or exposure:female.")
    first, (metric, k, group) = everybody[0], parts.groups()
    groups = [canonical(group, is_gendered(first.data.attribute))] if group else [ALL, first.lead]
    chosen = [
        results
        for results in everybody
        if ("model" in axes or results.model == results.scenario.models[0])
        and (results.scenario.name == BASE or "scenario" in axes)
    ]
    for group in groups:
        values = pd.concat(_values(results, metric, group, int(k or 0), breakdowns, round, axes) for results in chosen)
        values = values[(values["stage"] == stage) & ("strategy" in axes or values["strategy"] == "none")]
        if len(values):
            return _Column(written, _title(first, metric, group, values), values)
    where, file = (" by segment", "segments.csv") if breakdowns else ("", "metrics.csv")
    raise FairloopError(f"The run did not measure {written}{where} in that round and stage. See its {file}.")


def _values(
    results: Results, metric: str, group: str, k: int, breakdowns: Sequence[str], round: Round, axes: Sequence[str]
) -> pd.DataFrame:
    if breakdowns:
        rows = results.rows(metric, group, k, "segments")
        rows = rows[rows["by"].isin(breakdowns)]
        rows = rows.assign(segment=rows["by"] + ": " + rows["segment"]) if len(breakdowns) > 1 else rows
    else:
        rows = results.rows(metric, group, k).assign(segment=ALL)
    if "round" not in axes and round != "mean":
        rows = rows[rows["round"] == (results.last_round if round is None else round)]
    return rows.assign(scenario=results.scenario.name)


def _title(results: Results, metric: str, group: str, values: pd.DataFrame) -> str:
    cutoffs = values["k"].dropna().unique()
    title = _TITLES.get(metric, capital(metric.replace("_", " "))) + (f"@{cutoffs[0]:.0f}" if len(cutoffs) == 1 else "")
    return title if group == ALL else f"{title}, {results.people(group)}"


def _cells(frame: pd.DataFrame, name: str) -> list[list[str]]:
    """A metric's column, and that of its differences if there is one."""
    largest = frame[name].abs().max()
    places = 4 if largest < 1.5 else 2 if largest < 100 else 0

    def written(number: float, style: str = "", before: str = "") -> str:
        return "" if pd.isna(number) else f"{before}{number:{style}.{places}f}"

    columns = [[written(mean) + written(sd, before=" ± ") for mean, sd in frame[[name, f"{name} sd"]].to_numpy()]]
    if f"{name} p" in frame:
        rows = frame[[f"{name} difference", f"{name} p"]].to_numpy()
        columns.append([written(difference, "+") + marks(p) for difference, p in rows])
    return columns


def _about(everybody: Sequence[Results], axes: Sequence[str], round: Round, stage: str) -> str:
    record, text = everybody[0].record, _left_out(everybody, axes)
    text += f"Mean ± standard deviation over {seeds} seeds" if (seeds := record.settings.seeds) > 1 else "One seed"
    if everybody[0].loop and "round" not in axes:
        text += (
            ", in the last round"
            if round is None
            else ", over all rounds"
            if round == "mean"
            else f", in round {round}"
        )
    if stage == "organic":
        text += ", before re-ranking"
    return f"Generated data. {text}." if record.generated else f"{text}."


def _about_differences(run: Run, reference: dict[str, object], by_seed_alone: Sequence[str]) -> list[str]:
    if not reference:
        return []
    whose = " and ".join(f"{axis} {value}" for axis, value in reference.items())
    sentences = [f"Differences are from {whose}, paired by seed{'' if by_seed_alone else ' and listener'}."]
    if by_seed_alone:
        untested = ", and with one seed are not tested" if run.record.settings.seeds == 1 else ""
        sentences.append(f"Some or all of {'; '.join(by_seed_alone)} are not paired by listener too{untested}.")
    levels = ", ".join(f"{mark} p < {level:g}" for level, mark in sorted(MARKS.items(), reverse=True))
    return [*sentences, f"{levels}, each test by itself."]


def _left_out(everybody: Sequence[Results], axes: Sequence[str]) -> str:
    """Names the one model, scenario and strategy that a table shows, where the run has others."""
    shown = (
        everybody
        if "scenario" in axes
        else [results for results in everybody if results.scenario is everybody[0].scenario]
    )
    values = {
        "model": ([results.model for results in everybody], [results.scenario.models[0] for results in shown]),
        "scenario": ([results.scenario.name for results in everybody], [everybody[0].scenario.name]),
        "strategy": (everybody[0].strategies, ["none"]),
    }
    named = [
        f"{axis} {' or '.join(dict.fromkeys(chosen))}"
        for axis, (every, chosen) in values.items()
        if axis not in axes and len(set(every)) > 1
    ]
    return f"For {', '.join(named)}. " if named else ""
