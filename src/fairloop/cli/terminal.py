"""What the command line shows. Users' text is never read as markup or as a terminal's control code."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars
from rich.table import Table
from rich.text import Text

from fairloop.core.progress import Progress

if TYPE_CHECKING:
    from fairloop.api.result import Result

_LOG_EVERY = 15  # seconds, where the progress goes to a file


def _text(value: object, style: str = "") -> Text:
    text = str(value).replace("\N{MINUS SIGN}", "-")  # which most code pages lack
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text), style)


def say(text: object, style: str = "", error: bool = False) -> None:
    Console(stderr=error).print(_text(text, style), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1) -> None:
    """The first `texts` columns are text, and the rest numbers."""
    table = Table(
        box=None,
        pad_edge=False,
        header_style="underline",
    )
    for place, title in enumerate(header):
        table.add_column(_text(title), justify="left" if place < texts else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.line()
    console.print(table)


@contextmanager
def watching() -> Iterator[Progress]:
    """Bars with the time left on a terminal; elsewhere a line now and then."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    tasks: dict[str, Any] = {}
    logged = monotonic()
    with Bars(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=3600
    ) as bars:

        def progress(task: str, done: float, total: float | None) -> None:
            nonlocal logged
            if task not in tasks:
                tasks[task] = bars.add_task(_text(task).plain)
            bars.update(tasks[task], completed=done, total=total)
            if done == total:
                bars.remove_task(tasks.pop(task))
            if not console.is_terminal and bars.tasks and monotonic() - logged > _LOG_EVERY:
                logged, outer = monotonic(), bars.tasks[0]
                left = f", about {outer.time_remaining:,.0f} s left" if outer.time_remaining else ""
                say(f"{outer.description}: {outer.percentage:.0f}%{left}", error=True)

        with _notices():
            yield progress


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), error=True)


@contextmanager
def _notices() -> Iterator[None]:
    """What the library logs goes to standard error."""
    logger, handler = logging.getLogger("fairloop"), _Notices()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def show_result(result: Result) -> None:
    from fairloop.report import clicks, glossary, overview
    from fairloop.report.answers import Answers, headed
    from fairloop.report.page_tables import requirement_line
    from fairloop.report.requirements import judged
    from fairloop.report.results import by_model
    from fairloop.report.summary import reading_notes, strategy_notes

    record, everybody = result.run.record, by_model(result.run)
    results, answers = everybody[0], Answers(everybody[0])
    if record.generated:
        say("Generated data: these figures describe no real listeners or artists.", "bold")
    if len(everybody) > 1:
        say(f"Recommender: {results.model}", "bold")
    for heading, text in answers.sentences.items():
        Console().print(_text(headed(heading), "bold"), _text(text), soft_wrap=True)
    for other in everybody[1:]:
        if lasts := Answers(other).sentences.get("Does it last?") if other.last_round else None:
            Console().print(_text(f"Does it last{other.under_model}?", "bold"), _text(lasts), soft_wrap=True)
    if answers.lasting and answers.lasting.command:
        say(f"This would tell: {answers.lasting.command}")
    for line in overview.group_lines(results):
        say(line)
    for line in clicks.lessons(results):
        say(line)
    if arms := overview.arms(results):
        in_words = (
            [*row[0], *(f"{text} ({small})" if small else text for text, small in row[1:])] for row in arms.rows
        )
        show_table([arms.header[0], "Measure", *arms.header[1:]], in_words, 2)
        say(glossary.ARMS)
    if goals := overview.goals(answers):
        named_goals = ([*row[0], *(" ".join(filter(None, cell)) for cell in row[1:])] for row in goals.rows)
        show_table([goals.header[0], "Where", *goals.header[1:]], named_goals, 2)
        say(glossary.VERDICTS)
    if len(results.strategies) > 1:
        header, rows = overview.strategies(answers)
        places = [place for place, title in enumerate(header) if place and not title.startswith(("Test", "Lists"))]
        named = (
            [row[0].text, glossary.explained(results, row[0].text).brief, *(row[place].text for place in places)]
            for row in rows
        )
        show_table([header[0], "What it is", *(header[place] for place in places)], named, 2)
    if len(everybody) > 1:
        header, rows = overview.recommenders(everybody)
        show_table(header[:5], ([cell.text for cell in row[:5]] for row in rows))
    for strategy in results.strategies[1:]:
        if (notes := strategy_notes(results, strategy)) and (answers.pick.verdict != "met" or strategy == "policy"):
            say(f"{strategy}: {' '.join(notes)}")
    terms = {"ndcg": glossary.ACCURACY, "expected_clicks": glossary.CLICKS}
    for note in (
        *(terms[metric] for metric in terms if results.get(metric)),
        *record.data.notes,
        *reading_notes(record.inputs),
    ):
        say(note)
    for one in judged(result.run):
        say(requirement_line(one), "" if one.met else "bold")
    assert result.folder
    say(f"Report: {result.folder / 'report.html'}")


def show_inspection(found: Mapping[str, Any]) -> None:
    say(
        f"{found['users']:,} listeners, {found['items']:,} {found['level']}s, {found['pairs']:,} pairs, "
        f"{found['plays']:,} plays",
        "bold",
    )
    for reading in found["inputs"]:
        columns = ", ".join(f"{field} from {name}" for field, name in reading["columns"].items())
        columns += f"; not used: {', '.join(reading['unused'])}" if reading["unused"] else ""
        dropped = "".join(f"; {count:,} dropped: {reason}" for reason, count in reading["dropped"].items())
        say(
            f"{reading['role']}: {reading['name']} ({columns}); {reading['used']:,} of "
            f"{reading['rows']:,} rows used{dropped}"
        )
    for note in found["notes"]:
        say(note)
    groups = ((name, count, found["plays_by_group"][name]) for name, count in found["groups"].items())
    rows = (
        (name, f"{count:,}", f"{count / found['items']:.1%}", f"{plays:,}", f"{plays / found['plays']:.1%}")
        for name, count, plays in groups
    )
    show_table(["group", "items", "of all", "plays", "of all"], rows)
    show_table(
        ["most played", "artist", "group", "plays"],
        ((*list(item.values())[:3], f"{item['plays']:,}") for item in found["most_played"]),
        3,
    )
