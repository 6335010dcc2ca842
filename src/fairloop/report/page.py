"""report.html, and a result's view in a notebook."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path

import jinja2

from fairloop.core.system.files import slug, write_text
from fairloop.core.system.progress import Progress, silent
from fairloop.report import overview, page_tables
from fairloop.report.drawing import charts, comparing, figures
from fairloop.report.drawing.rounds import loop_charts
from fairloop.report.facts.requirements import judged
from fairloop.report.facts.results import Results, by_model, percent
from fairloop.report.words import clicks, glossary, next_steps, notes
from fairloop.report.words.answers import Answers
from fairloop.runs.run import Run


def _around(paragraph: str, strategies: Sequence[str]) -> tuple[str, str, str]:
    """A paragraph cut at the strategy that it speaks of, which the page sets in bold."""
    named = max((name for name in strategies if name in paragraph), key=len, default=None)
    return paragraph.partition(named) if named else (paragraph, "", "")


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("fairloop.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "percent": percent, "around": _around}
    environment.globals |= {"glossary": glossary, "overview": overview, "tables": page_tables, "next_steps": next_steps}
    environment.globals |= {"notes": notes, "clicks": clicks}
    return environment


class _Recommender:
    """One recommender's answers and charts."""

    def __init__(self, results: Results) -> None:
        self.results, self.answers = results, Answers(results)
        self.opening = list(charts.opening(self.answers))
        self.goals = list(charts.goals(self.answers))
        self.groups = [charts.shares(results)]
        self.prices = [*charts.goals_price(results), *charts.trade_off(results), *charts.breadth(results)]
        self.segments = list(comparing.segments(self.answers))
        self.worlds = list(comparing.worlds(self.answers))
        self.rounds = list(loop_charts(results)) if results.last_round else []
        self.closer = [*charts.by_place(results), charts.concentration(results)]
        is_first = results.model == results.record.models[0]
        self.curves = list(clicks.curves(results)) if is_first else []
        self.arms = list(comparing.arms(results)) if is_first else []
        self.charts = [
            *self.opening,
            *self.goals,
            *self.curves,
            *self.arms,
            *self.groups,
            *self.prices,
            *self.segments,
            *self.worlds,
            *self.rounds,
            *self.closer,
        ]


def write_report(run: Run, folder: Path, with_figures: bool = True, progress: Progress = silent) -> None:
    record, everybody = run.record, by_model(run)
    told = [
        _Recommender(results)
        for results in everybody
        if results is everybody[0] or results.last_round or not results.is_baseline
    ]
    compared = [*comparing.recommenders(everybody), *comparing.loops(everybody)]
    by_name = {
        f"{slug(recommender.results.model, record.models)}-{chart.name}": chart
        for recommender in told
        for chart in recommender.charts
    }
    drawn = by_name | {chart.name: chart for chart in compared} if with_figures else {}
    with figures.figures_meanwhile(drawn, record.generated, folder / "figures", progress):
        content = {"run": run, "record": record, "everybody": everybody, "told": told, "compared": compared}
        page = (
            _templates()
            .get_template("report.html")
            .render(content, requirements=list(judged(run)), bundle=figures.bundle())
        )
        write_text(folder / "report.html", page)


def notebook_html(run: Run) -> str:
    """Charts go in as pictures, so that they show offline and in a saved notebook."""
    everybody = by_model(run)
    answers = Answers(everybody[0])
    first = everybody[0]
    shown = chain(charts.opening(answers), clicks.curves(first), charts.trade_off(first), comparing.worlds(answers))
    pictures = [(chart, b64encode(figures.svg(chart, run.record.generated).encode()).decode()) for chart in shown]
    return (
        _templates()
        .get_template("notebook.html")
        .render(record=run.record, everybody=everybody, answers=answers, pictures=pictures)
    )
