"""Charts as files, and the script that draws them in the page."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import vl_convert

from fairloop.core.system.files import atomic
from fairloop.core.system.progress import Progress
from fairloop.jit import cache_folder
from fairloop.report.drawing.converter import bundle_meanwhile, convert, make_bundle, to_svg
from fairloop.report.drawing.vega import Chart

_COLUMN = 330  # pixels; scaled to a paper's column of 3.3 inches, the text is about 8 points
# As JSON writes them. One in a label would abort the whole process, inside the converter.
_NOT_IN_XML = re.compile(r"(\\\\)|\\u00[01][0-9a-f]|\\[bf]|[\ufffe\uffff]")
_GENERATED = {"title": {"text": "Generated data", "anchor": "end", "fontSize": 10, "fontWeight": "normal"}}


def _spec(chart: Chart, generated: bool) -> str:
    spec = json.dumps(chart.spec | {"width": _COLUMN} | (_GENERATED if generated else {}), ensure_ascii=False)
    return _NOT_IN_XML.sub(lambda match: match[1] or "\ufffd", spec)


def svg(chart: Chart, generated: bool) -> str:
    return to_svg(_spec(chart, generated))


def _bundle_file() -> Path | None:
    """Making the bundle takes over a second, so it is kept beside the compiled kernels."""
    return (folder := cache_folder()) and folder / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]


def prepare_bundle() -> None:
    """At the start of a run. After installing, a helper can then make it while the kernels are compiled."""
    if (file := _bundle_file()) and not file.exists():
        bundle_meanwhile(file)


@cache
def bundle() -> str:
    file = _bundle_file()
    return file.read_text(encoding="utf-8") if file and file.exists() else make_bundle(file)


@contextmanager
def figures_meanwhile(charts: Mapping[str, Chart], generated: bool, folder: Path, progress: Progress) -> Iterator[None]:
    """They are written when the block ends."""
    converted = convert([_spec(chart, generated) for chart in charts.values()])
    yield
    for done, (name, (drawn, pdf)) in enumerate(zip(charts, converted, strict=True), 1):
        for suffix, content in ("svg", drawn.encode()), ("pdf", pdf), ("png", vl_convert.svg_to_png(drawn, ppi=216)):
            with atomic(folder / f"{name}.{suffix}") as temporary:
                temporary.write_bytes(content)
        progress("drawing", done, len(charts))
