"""Charts as files, and the script that draws them in the page."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import vl_convert

from fairloop.core.files import atomic, write_text
from fairloop.core.progress import Progress
from fairloop.jit import cache_folder
from fairloop.report.converter import to_svg, to_svgs
from fairloop.report.vega import Chart

_COLUMN = 330  # pixels; scaled to a paper's column of 3.3 inches, the text is about 8 points
# As JSON writes them. One in a label would abort the whole process, inside the converter.
_NOT_IN_XML = re.compile(r"(\\\\)|\\u00[01][0-9a-f]|\\[bf]|[\ufffe\uffff]")
_GENERATED = {"title": {"text": "Generated data", "anchor": "end", "fontSize": 10, "fontWeight": "normal"}}


def _spec(chart: Chart, generated: bool) -> str:
    spec = json.dumps(chart.spec | {"width": _COLUMN} | (_GENERATED if generated else {}), ensure_ascii=False)
    return _NOT_IN_XML.sub(lambda found: found[1] or "\ufffd", spec)


def svg(chart: Chart, generated: bool) -> str:
    return to_svg(_spec(chart, generated))


@cache
def bundle() -> str:
    """Making it takes over a second, so it is kept beside the compiled kernels."""
    file = (folder := cache_folder()) and folder / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    if file and file.exists():
        return file.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").replace("</script", r"<\/script")
    if file:
        with suppress(OSError):
            write_text(file, script)
    return script


def write_figures(charts: Mapping[str, Chart], generated: bool, folder: Path, progress: Progress) -> None:
    svgs = to_svgs([_spec(chart, generated) for chart in charts.values()])
    for done, (name, drawn) in enumerate(zip(charts, svgs, strict=True), 1):
        contents = drawn.encode(), vl_convert.svg_to_pdf(drawn), vl_convert.svg_to_png(drawn, ppi=216)
        for suffix, content in zip(("svg", "pdf", "png"), contents, strict=True):
            with atomic(folder / f"{name}.{suffix}") as temporary:
                temporary.write_bytes(content)
        progress("drawing", done, len(charts))
