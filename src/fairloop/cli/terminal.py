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

from fairloop.core.system.progress import Progress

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
    from fairloop.report.words.text import Line, as_text

    for block in as_text(result.run):
        if isinstance(block, Line):
            parts = _text(block.heading, "bold"), _text(block.text)
            Console().print(*filter(None, parts), soft_wrap=True)
        else:
            show_table(*block)
    assert result.folder
    say(f"Report: {result.folder / 'report.html'}")


def show_inspection(inspection: Mapping[str, Any]) -> None:
    say(
        f"{inspection['users']:,} listeners, {inspection['items']:,} {inspection['level']}s, "
        f"{inspection['pairs']:,} pairs, {inspection['plays']:,} plays",
        "bold",
    )
    for reading in inspection["inputs"]:
        columns = ", ".join(f"{field} from {name}" for field, name in reading["columns"].items())
        columns += f"; not used: {', '.join(reading['unused'])}" if reading["unused"] else ""
        dropped = "".join(f"; {count:,} dropped: {reason}" for reason, count in reading["dropped"].items())
        say(
            f"{reading['role']}: {reading['name']} ({columns}); {reading['used']:,} of "
            f"{reading['rows']:,} rows used{dropped}"
        )
    for note in inspection["notes"]:
        say(note)
    groups = ((name, count, inspection["plays_by_group"][name]) for name, count in inspection["groups"].items())
    rows = (
        (name, f"{count:,}", f"{count / inspection['items']:.1%}", f"{plays:,}", f"{plays / inspection['plays']:.1%}")
        for name, count, plays in groups
    )
    show_table(["group", "items", "of all", "plays", "of all"], rows)
    show_table(
        ["most played", "artist", "group", "plays"],
        ((*list(item.values())[:3], f"{item['plays']:,}") for item in inspection["most_played"]),
        3,
    )
