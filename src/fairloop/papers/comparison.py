"""Our figures beside the published ones, as Markdown, CSV and LaTeX."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fairloop.core.system.files import write_text
from fairloop.formats.spreadsheet import csv_lines, escaped
from fairloop.formats.write import write_table
from fairloop.papers.claims import Claim
from fairloop.papers.published import Figures, Number
from fairloop.report.table import Table, latex, markdown
from fairloop.runs.records import Comparison

COLUMNS = ("source", "data", "what", "ours", "theirs", "difference")


def _measured(function: Callable[[Figures], Any], figures: Figures | None) -> Any:
    """None where the options given left it unmeasured."""
    try:
        value = function(figures) if figures else None
    except KeyError:
        return None
    return None if value is None or math.isnan(value) else value


def compare(
    numbers: Sequence[Number], claims: Sequence[Claim], runs: Mapping[str, Figures], real: Mapping[str, bool]
) -> Iterator[list[str]]:
    """`runs` and `real` go by layout. A study with one run measures every number on it, whatever its layout."""
    first = next(iter(runs))
    one_set = len({number.layout for number in numbers}) == 1
    for number in numbers:
        layout = first if one_set else number.layout
        ours, places = _measured(number.ours, runs.get(layout)), len(number.theirs.partition(".")[2])
        theirs = number.theirs.replace(",", "")
        comparable = ours is not None and layout == number.layout and real[layout]
        shown = "not run" if ours is None else f"{ours:.{places}f}"
        yield [
            number.where,
            layout,
            number.what,
            shown,
            theirs,
            f"{ours - float(theirs):+.{places}f}" if comparable else "",
        ]
    for claim in claims:
        holds = _measured(claim.holds, runs[first])
        yield [
            claim.where,
            first,
            claim.what,
            "not run" if holds is None else "holds" if holds else "fails",
            "holds",
            "",
        ]


def write_paper_tables(study: Comparison, folder: Path) -> None:
    """The 2021 paper's tables in their own shape, each row of ours above the published one."""
    rows = pd.DataFrame(study.rows, columns=study.columns)
    for source, table_rows in rows[rows["source"].str.fullmatch(r"Table \d")].groupby("source"):
        cells: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for row in table_rows.itertuples():
            model, column = row.what.split(": ")
            cells[row.data, model, "ours"][column], cells[row.data, model, "published"][column] = row.ours, row.theirs
        frame = pd.DataFrame.from_dict(cells, orient="index").reset_index(names=["data", "model", "source"])
        table = Table(
            frame, list(frame), frame.to_numpy().tolist(), 3, f"{source} of Ferraro et al. (2021). {study.note}"
        )
        stem = folder / str(source).lower().replace(" ", "-")
        write_table(stem.with_suffix(".csv"), [pa.Table.from_pandas(frame, preserve_index=False)])
        write_text(stem.with_suffix(".md"), table.to_markdown())
        write_text(stem.with_suffix(".tex"), table.to_latex())


def write_comparison(study: Comparison, folder: Path) -> None:
    table = [study.columns, *study.rows]
    cells = ([cell if re.fullmatch(r"[+-]?[\d.]+", cell) else escaped(cell) for cell in row] for row in table)
    write_text(folder / "comparison.csv", "".join(csv_lines(cells)))
    lines = ["| " + " | ".join(map(markdown, row)) + " |" for row in table]
    head = [
        f"# {study.name}",
        "",
        markdown(study.note),
        "",
        lines[0],
        "| --- | --- | --- | ---: | ---: | ---: |",
    ]
    write_text(folder / "comparison.md", "\n".join([*head, *lines[1:], ""]))
    lines = [" & ".join(map(latex, row)) + r" \\" for row in table]
    head = [
        r"% Needs \usepackage{longtable}",
        r"\begin{longtable}{llp{0.3\linewidth}rrr}",
        rf"\caption{{{latex(study.note)}}} \\",
        r"\hline",
        lines[0],
        r"\hline\endhead",
    ]
    write_text(folder / "comparison.tex", "\n".join([*head, *lines[1:], r"\hline", r"\end{longtable}", ""]))
