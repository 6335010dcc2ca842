"""A result as plain text: what the terminal shows, and `Result.summary`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairloop.report import overview
from fairloop.report.facts.requirements import judged
from fairloop.report.facts.results import Results, by_model
from fairloop.report.overview import Cell, Grid
from fairloop.report.page_tables import requirement_line
from fairloop.report.words import clicks, glossary, next_steps, notes
from fairloop.report.words.answers import Answers
from fairloop.runs.run import Run


class Line(NamedTuple):
    text: str = ""
    heading: str = ""  # stands before it, in bold where that can be shown

    def __str__(self) -> str:
        return " ".join(filter(None, [self.heading, self.text]))


class Columns(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: int  # the first so many columns; the rest are numbers

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        aligned = (
            [
                text.ljust(width) if place < self.texts else text.rjust(width)
                for place, (text, width) in enumerate(zip(row, widths, strict=True))
            ]
            for row in (self.header, *self.rows)
        )
        return "".join(f"\n{'  '.join(row)}" for row in aligned)


def as_text(run: Run) -> Iterator[Line | Columns]:
    record, everybody = run.record, by_model(run)
    results, answers = everybody[0], Answers(everybody[0])
    if record.generated:
        yield Line(heading=glossary.GENERATED)
    if len(everybody) > 1:
        yield Line(heading=f"Recommender: {results.model}")
    for heading, text in answers.sentences.items():
        yield Line(text, heading if heading.endswith("?") else f"{heading}:")
    for other in everybody[1:]:
        if lasts := Answers(other).sentences.get("Does it last?") if other.last_round else None:
            yield Line(lasts, f"Does it last{other.under_model}?")
    yield from (Line(hint, "Next:") for hint in next_steps.hints(answers))
    if command := next_steps.commands(answers).get(next_steps.WOULD_TELL):
        yield Line(command, "This would tell:")
    yield from map(Line, [*notes.group_notes(results), *notes.loop_notes(results), *clicks.lessons(results)])
    yield from _tables(answers, everybody)
    for strategy in results.strategies[1:]:
        if (said := notes.strategy_notes(results, strategy)) and (
            answers.pick.verdict != "met" or strategy == "policy"
        ):
            yield Line(f"{strategy}: {' '.join(said)}")
    terms = {"ndcg": glossary.ACCURACY, "expected_clicks": glossary.CLICKS}
    yield from (Line(term) for metric, term in terms.items() if results.get(metric))
    yield from map(Line, [*record.data.notes, *notes.reading_notes(record.inputs)])
    for requirement in judged(run):
        yield Line(requirement_line(requirement)) if requirement.met else Line(heading=requirement_line(requirement))


def _tables(answers: Answers, everybody: Sequence[Results]) -> Iterator[Line | Columns]:
    results = answers.results
    if arms := overview.arms(results):
        yield _in_full(arms, "Measure", "{} ({})")
        yield Line(glossary.ARMS)
    if goals := overview.goals(answers):
        yield _in_full(goals, "Where", "{} {}")
        yield Line(glossary.VERDICTS)
    if len(results.strategies) > 1:
        header, rows = overview.strategies(answers).in_brief()
        named = [
            [row[0].text, glossary.explained(results, row[0].text).brief, *(cell.text for cell in row[1:])]
            for row in rows
        ]
        yield Columns([header[0], "What it is", *header[1:]], named, 2)
    if len(everybody) > 1:
        header, rows = overview.recommenders(everybody).in_brief()
        yield Columns(header, [[cell.text for cell in row] for row in rows], 1)


def _in_full(grid: Grid, second_heading: str, with_small_print: str) -> Columns:
    """The small print of the first column gets a column of its own."""

    def written(cell: Cell) -> str:
        return with_small_print.format(*cell) if cell.small else cell.text

    rows = [[*row[0], *map(written, row[1:])] for row in grid.rows]
    return Columns([grid.header[0], second_heading, *grid.header[1:]], rows, 2)
