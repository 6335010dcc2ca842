"""Our figures beside the published ones, as Markdown, CSV and LaTeX."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fairloop.core.files import write_text
from fairloop.formats.spreadsheet import write_table
from fairloop.papers.claims import Claim
from fairloop.papers.published import Figures, Number
from fairloop.runs.records import Comparison

COLUMNS = ("source", "data", "what", "ours", "theirs", "difference")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "\n": " ",
} | {character: "\\" + character for character in "&%$#_{}"}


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


def latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", text.replace("\n", " "))


def write_comparison(study: Comparison, folder: Path) -> None:
    table = [study.columns, *study.rows]
    cells = ([float(cell) if re.fullmatch(r"[+-]?[\d.]+", cell) else cell for cell in row] for row in study.rows)
    write_table(folder / "comparison.csv", study.columns, cells)
    lines = ["| " + " | ".join(map(_markdown, row)) + " |" for row in table]
    head = [
        f"# {study.name}",
        "",
        _markdown(study.note),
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
