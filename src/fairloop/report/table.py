"""A table as a frame, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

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


def _latex_cell(text: str) -> str:
    """A negative number gets a minus, not a hyphen."""
    return re.sub(r"^-(?=\d)", "$-$", latex(text))


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", text.replace("\n", " "))


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`frame` has each metric's mean over the seeds, and under "NAME sd" their standard deviation.

    Against a row it also has "NAME difference", its 95% interval as "NAME low" and "NAME high", and "NAME p".
    """

    frame: pd.DataFrame
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: int  # the first so many columns; the rest are numbers
    caption: str

    def to_markdown(self) -> str:
        rule = ["---"] * self.texts + ["---:"] * (len(self.header) - self.texts)
        lines = [list(map(markdown, self.header)), rule, *(list(map(markdown, row)) for row in self.rows)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{markdown(self.caption)}\n"

    def to_latex(self) -> str:
        header, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in (self.header, *self.rows))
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
