"""Vega-Lite to SVG and PDF, in this process or in a helper.

The converter takes a third of a second to start and holds the GIL. So the command line runs this file beside itself,
where it starts while the libraries load, and draws while the page and the PNG files are made.
"""

import json
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_REHEARSAL = {
    "data": {"values": [{"x": 0.5, "y": "a"}]},
    "encoding": {
        "x": {"field": "x", "type": "quantitative", "axis": {"format": "%"}},
        "y": {"field": "y"},
        "color": {"field": "y"},
    },
    "layer": [{"mark": mark} for mark in ("bar", "line", "point", "rule", "text")],
}
_helpers: list[subprocess.Popen[bytes]] = []  # the one that is running, if any


def to_svg(spec: str) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def make_bundle(file: Path | None) -> str:
    """The script that draws the charts in a page. It is kept in the file, if that can be written."""
    import vl_convert

    from fairloop.core.system.files import write_text

    script = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").replace("</script", r"<\/script")
    if file:
        with suppress(OSError):
            write_text(file, script)
    return script


def _converted(spec: str) -> tuple[str, bytes]:
    import vl_convert

    return (svg := to_svg(spec)), vl_convert.svg_to_pdf(svg)


@contextmanager
def helper() -> Iterator[None]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    _helpers.append(process := subprocess.Popen([sys.executable, "-P", __file__], **pipes))
    try:
        yield
    finally:
        _helpers.clear()
        process.kill()
        process.communicate()


def convert(specs: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """A helper begins at once. What it does not deliver is drawn here, which also raises any error that stopped it."""
    _ask({"specs": specs})
    return map(_delivered, specs)


def bundle_meanwhile(file: Path) -> None:
    """Have any helper write `make_bundle`'s file."""
    _ask({"bundle": str(file)})


def _ask(request: dict[str, object]) -> None:
    for process in _helpers:
        assert process.stdin
        with suppress(OSError):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()


def _delivered(spec: str) -> tuple[str, bytes]:
    for process in _helpers:
        assert process.stdout
        with suppress(EOFError, pickle.UnpicklingError):
            return pickle.load(process.stdout)
    return _converted(spec)


def _serve() -> None:
    """It ends with its input, and so with the command, however that ends."""

    def send(converted: tuple[str, bytes]) -> None:
        sys.stdout.buffer.write(pickle.dumps(converted))
        sys.stdout.flush()

    _converted(json.dumps(_REHEARSAL))
    with ThreadPoolExecutor(1) as sender:  # so that a full pipe does not hold the drawing up
        for line in sys.stdin:
            request = json.loads(line)
            if "bundle" in request:
                make_bundle(Path(request["bundle"]))
            for spec in request.get("specs", ()):
                sender.submit(send, _converted(spec))


if __name__ == "__main__":
    _serve()
