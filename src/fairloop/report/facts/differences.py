"""A table's rows against one that the user chose: paired differences, and their significance."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from fairloop.core.errors import FairloopError
from fairloop.moments import Z
from fairloop.report.facts.results import over_seeds
from fairloop.runs.records import BASE
from fairloop.runs.run import Run

AXES = "scenario", "model", "strategy", "round"
MARKS = {0.001: "***", 0.01: "**", 0.05: "*"}
_Loop = tuple[str, str, str]  # scenario, model and strategy
_Pair = tuple[frozenset[_Loop], int, int]  # two loops, in one round of one seed


def marks(p: float) -> str:
    return next((mark for level, mark in MARKS.items() if p < level), "")


def reference_row(written: Sequence[str], values: pd.DataFrame, axes: Sequence[str]) -> dict[str, object]:
    """Each of `written` is a value of one of the table's axes, or AXIS=VALUE. Gives those values by their axes."""
    choices = {axis: {str(value): value for value in values[axis].unique()} for axis in axes if axis in AXES}
    reference: dict[str, object] = {}
    for text in map(str, written):
        named = [
            (axis, value)
            for axis in choices
            for name, value in choices[axis].items()
            if text in (name, f"{axis}={name}")
        ]
        if len(named) != 1 or named[0][0] in reference:
            known = "; ".join(f"{axis} {', '.join(list(names)[:12])}" for axis, names in choices.items())
            raise FairloopError(
                f"--against {text}: name one row of the table, as VALUE or AXIS=VALUE. It has: {known}."
            )
        reference.update(named)
    return reference


def differences(run: Run, values: pd.DataFrame, axes: Sequence[str], reference: Mapping[str, object]) -> pd.DataFrame:
    """Each row of the table against the one that has the values of `reference`, and is otherwise the same.

    A difference must stand out from the noise of the listeners and from that of the seeds, so p is the larger of two.
    """
    keys = [key for key in dict.fromkeys([*axes, "seed"]) if key not in reference]
    if "round" not in axes and values.groupby([*axes, "seed"]).size().max() > 1:  # a mean over the rounds
        keys.append("round")
    is_reference = np.logical_and.reduce([values[axis] == value for axis, value in reference.items()])
    pairs = values[~is_reference].merge(values[is_reference], on=keys, suffixes=("", " theirs"))
    pairs = pairs.assign(**{f"{key} theirs": pairs[key] for key in keys})
    pairs["difference"] = pairs["value"] - pairs["value theirs"]
    pairs["half"] = _half_widths(run, pairs) if len(pairs) else np.nan
    by_seed = pairs.groupby([*axes, "seed"], sort=False)[["difference", "half"]].mean(skipna=False)
    tested = by_seed.groupby(list(axes), sort=False)[["difference", "half"]].apply(_tested)
    return tested.reindex(columns=["difference", "low", "high", "p", "by_seed_alone"]).astype(float)


def _tested(by_seed: pd.DataFrame) -> pd.Series:
    changes, halves = by_seed["difference"].to_numpy(), by_seed["half"].to_numpy()
    estimate, seeds = over_seeds(changes, changes - halves, changes + halves), len(changes)
    with np.errstate(all="ignore"):
        of_listeners = 2 * ndtr(-Z * abs(estimate.value) / halves.mean())
        of_seeds = (
            2 * stdtr(seeds - 1, -abs(estimate.value) * np.sqrt(seeds) / changes.std(ddof=1)) if seeds > 1 else np.nan
        )
    p = np.fmax(of_listeners, of_seeds) if estimate.value else 1.0
    figures = {"difference": estimate.value, "low": estimate.low, "high": estimate.high, "p": p}
    return pd.Series(figures | {"by_seed_alone": np.isnan(halves).any()})


def _half_widths(run: Run, pairs: pd.DataFrame) -> list[float]:
    """Of each pair's interval over listeners; NaN where the run did not pair those two by listener."""
    stored, halves = {} if "by" in pairs else _stored_half_widths(run, pairs.iloc[0]), []
    for pair in pairs.to_dict("records"):
        ours, theirs = (tuple(pair[axis + side] for axis in AXES[:3]) for side in ("", " theirs"))
        if pair["round"] != pair["round theirs"]:
            halves.append(np.nan)
        elif "by" not in pair:
            halves.append(stored.get((frozenset((ours, theirs)), pair["round"], pair["seed"]), np.nan))
        elif ours[:2] == theirs[:2] and "none" in (ours[2], theirs[2]):  # a segment's row has its change against `none`
            side = " theirs" if ours[2] == "none" else ""
            halves.append(pair[f"change_high{side}"] - pair[f"change{side}"])
        else:
            halves.append(np.nan)
    return halves


def _stored_half_widths(run: Run, example: pd.Series) -> dict[_Pair, float]:
    """For the metric, group and stage of the example, at its cut-off."""
    halves = {}
    for name in "scenario-changes", "pairs", "comparisons":
        table = run.tables[name]
        wanted = (table[["metric", "group", "stage"]] == example[["metric", "group", "stage"]]).all(axis=1)
        for row in table[wanted & (table["k"].isna() | (table["k"] == example["k"]))].itertuples():
            scenario = getattr(row, "scenario", BASE)
            if name == "comparisons":
                other = scenario, row.against, row.strategy
            else:
                other = scenario, row.model, getattr(row, "against", "none")
            halves[frozenset([(scenario, row.model, row.strategy), other]), row.round, row.seed] = row.high - row.change
    return halves
