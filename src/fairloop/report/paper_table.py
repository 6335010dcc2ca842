"""Tables for a paper, as a frame, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL
from fairloop.data.grouping import canonical, is_gendered
from fairloop.report.results import Results, in_every_scenario
from fairloop.runs.run import Run

AXES = "scenario", "model", "strategy", "round"
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "\n": " ",
} | {character: "\\" + character for character in "&%$#_{}"}


def latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", text.replace("\n", " "))


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    frame: pd.DataFrame  # for each metric its mean over the seeds, and under "NAME sd" their standard deviation
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: int  # the first so many columns; the rest are numbers
    caption: str

    def to_markdown(self) -> str:
        rule = ["---"] * self.texts + ["---:"] * (len(self.header) - self.texts)
        lines = [list(map(markdown, self.header)), rule, *(list(map(markdown, row)) for row in self.rows)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{markdown(self.caption)}\n"

    def to_latex(self) -> str:
        header, *rows = (" & ".join(map(latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "l" * self.texts + "r" * (len(self.header) - self.texts)
        start = (
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex(self.caption)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
        )
        return "\n".join([*start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}", ""])

    def __repr__(self) -> str:
        return self.to_markdown()

    _repr_markdown_ = to_markdown


def _rows(results: Results, written: str) -> pd.DataFrame:
    """Those of METRIC[@K][:GROUP]. Without a group, it is of all, or else of the group that the report follows."""
    if not (parts := re.fullmatch(r"([^@:]+)(?:@(\d+))?(?::(.+))?", written.strip())):
        raise FairloopError(f"{written}: write METRIC[@K][:GROUP], as in ndcg@10 or exposure:female.")
    groups = [canonical(parts[3], is_gendered(results.data.attribute))] if parts[3] else [ALL, results.lead]
    return max(
        (results.rows(parts[1], group, int(parts[2] or 0)) for group in groups), key=lambda rows: bool(len(rows))
    )


def metric_table(
    run: Run, metrics: Sequence[str], by: Sequence[str], round: int | Literal["mean"] | None, stage: str
) -> Table:
    if not by or not metrics or not set(by) <= set(AXES):
        raise FairloopError(f"Give some metrics, and lay the table out by any of {', '.join(AXES)}.")
    everybody, parts = in_every_scenario(run), []
    for results in everybody:
        same_model = results.model == results.scenario.models[0]
        if ("model" in by or same_model) and ("scenario" in by or results.scenario is everybody[0].scenario):
            for metric in metrics:
                rows = _rows(results, metric).assign(column=metric, scenario=results.scenario.name)
                at = (
                    "round" in by
                    or round == "mean"
                    or rows["round"] == (results.last_round if round is None else round)
                )
                parts.append(rows[(rows["stage"] == stage) & at & ("strategy" in by or rows["strategy"] == "none")])
    by_seed = pd.concat(parts).groupby(["column", *by, "seed"], sort=False)["value"].mean()
    found = by_seed.groupby(["column", *by], sort=False).agg(["mean", "std"])
    for metric in (metric for metric in metrics if metric not in found.index.get_level_values("column")):
        raise FairloopError(f"The run did not measure {metric} in that round and stage. See its metrics.csv.")
    columns = {
        metric + suffix: found.loc[metric][name]
        for metric in metrics
        for name, suffix in (("mean", ""), ("std", " sd"))
    }
    frame = pd.concat(columns, axis=1, sort=False).reset_index()
    cells = [frame[axis].astype(str) for axis in by] + [_cells(frame[name], frame[f"{name} sd"]) for name in metrics]
    when = {None: ", in the last round", "mean": ", over all rounds"}.get(round, f", in round {round}")  # type: ignore[arg-type]
    when *= everybody[0].loop and "round" not in by
    spread = f"Mean ± standard deviation over {seeds} seeds" if (seeds := run.record.settings.seeds) > 1 else "One seed"
    about = f"{'Generated data. ' * run.record.generated}{_left_out(everybody, by)}"
    caption = f"{about}{spread}{when}{', before re-ranking' * (stage == 'organic')}."
    return Table(frame, [*by, *metrics], list(zip(*cells, strict=True)), len(by), caption)


def _left_out(everybody: Sequence[Results], by: Sequence[str]) -> str:
    """Names the one model, scenario and strategy that a table shows, where the run has others."""
    shown = everybody if "scenario" in by else [one for one in everybody if one.scenario is everybody[0].scenario]
    values = {
        "model": ([one.model for one in everybody], [one.scenario.models[0] for one in shown]),
        "scenario": ([one.scenario.name for one in everybody], [everybody[0].scenario.name]),
        "strategy": (everybody[0].strategies, ["none"]),
    }
    named = [
        f"{axis} {' or '.join(dict.fromkeys(own))}"
        for axis, (every, own) in values.items()
        if axis not in by and len(set(every)) > 1
    ]
    return f"For {', '.join(named)}. " if named else ""


def _cells(means: pd.Series, spreads: pd.Series) -> list[str]:
    places = 4 if means.abs().max() < 1.5 else 2 if means.abs().max() < 100 else 0
    return [
        "" if mean != mean else f"{mean:.{places}f}" + (f" ± {spread:.{places}f}" if spread == spread else "")
        for mean, spread in zip(means, spreads, strict=True)
    ]
