"""report.html, the figure files, and a result's view in a notebook."""

import json
import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import vl_convert

from fairloop.core.files import atomic, slug, write_text
from fairloop.core.progress import Progress, silent
from fairloop.report import page_tables
from fairloop.report.charts import audit_charts
from fairloop.report.results import Results, by_model, percent
from fairloop.report.rounds import loop_charts
from fairloop.report.summary import summary
from fairloop.report.vega import Chart
from fairloop.runs.run import Run

_COLUMN = 330  # pixels; scaled to a paper's column of 3.3 inches, the text is about 8 points
# As JSON writes them. One in a label would abort the whole process, inside the converter.
_NOT_IN_XML = re.compile(r"(\\\\)|\\u00[01][0-9a-f]|\\[bf]|[\ufffe\uffff]")
_EXPORTS = "window.vegaEmbed = vegaEmbed;"
_IN_NOTEBOOK = ("groups", "trade-off", "exposure-female-by-round", "exposure-promoted-by-round")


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
    return environment


def _section(results: Results) -> dict[str, Any]:
    return {
        "results": results,
        "summary": summary(results),
        "charts": list(audit_charts(results)),
        "rounds": list(loop_charts(results)) if results.last_round else [],
        "comparison": page_tables.comparison(results),
        "movers": list(page_tables.movers(results)),
    }


def _svg(chart: Chart, generated: bool) -> str:
    mark = (
        {"title": {"text": "Generated data", "anchor": "end", "fontSize": 10, "fontWeight": "normal"}}
        if generated
        else {}
    )
    spec = json.dumps({**chart.spec, "width": _COLUMN, **mark}, ensure_ascii=False)
    return vl_convert.vegalite_to_svg(_NOT_IN_XML.sub(lambda found: found[1] or "\ufffd", spec), allowed_base_urls=[])


def write_report(run: Run, folder: Path, figures: bool = True, progress: Progress = silent) -> None:
    sections = [_section(results) for results in by_model(run)]
    page = (
        _templates()
        .get_template("report.html")
        .render(
            info=run.record,
            sections=sections,
            assumptions=list(page_tables.assumptions(run.record)),
            apply_command=page_tables.apply_command(sections[0]["results"]),
            bundle=vl_convert.javascript_bundle(_EXPORTS).replace("</script", r"<\/script"),
        )
    )
    write_text(folder / "report.html", page)
    if figures:
        _write_figures(run, sections, folder / "figures", progress)


def _write_figures(run: Run, sections: Sequence[dict[str, Any]], folder: Path, progress: Progress) -> None:
    charts = [
        (section["results"].model, chart) for section in sections for chart in section["charts"] + section["rounds"]
    ]
    for done, (model, chart) in enumerate(charts, 1):
        svg = _svg(chart, run.record.generated)
        for suffix, content in (
            ("svg", svg.encode()),
            ("pdf", vl_convert.svg_to_pdf(svg)),
            ("png", vl_convert.svg_to_png(svg, ppi=216)),
        ):
            with atomic(folder / f"{slug(model, run.record.models)}-{chart.name}.{suffix}") as temporary:
                temporary.write_bytes(content)
        progress("drawing", done, len(charts))


def notebook_html(run: Run) -> str:
    """Charts go in as pictures, so that they show offline and in a saved notebook."""
    sections = [_section(results) for results in by_model(run)]
    for section in sections:
        charts = [chart for chart in section["charts"] + section["rounds"] if chart.name in _IN_NOTEBOOK]
        section["pictures"] = [
            (chart, b64encode(_svg(chart, run.record.generated).encode()).decode()) for chart in charts
        ]
    return _templates().get_template("notebook.html").render(info=run.record, sections=sections)
