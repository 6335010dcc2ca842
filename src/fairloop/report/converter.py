"""Vega-Lite to SVG, in this process or in a helper.

The converter takes a third of a second to start and holds the GIL. So the command line runs this file beside itself,
where it starts while the libraries load, and draws one chart while the last becomes PDF and PNG.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
_helpers: list["subprocess.Popen[bytes]"] = []  # the one that is running, if any


def to_svg(spec: str) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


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


def to_svgs(specs: Sequence[str]) -> Iterator[str]:
    """What a helper does not deliver is drawn here, which also raises any error that stopped it."""
    done = 0
    for process in _helpers:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError, json.JSONDecodeError):
            process.stdin.write(json.dumps(specs).encode() + b"\n")
            process.stdin.flush()
            while done < len(specs):
                yield json.loads(process.stdout.readline())
                done += 1
    yield from map(to_svg, specs[done:])


if __name__ == "__main__":  # it ends with its input, and so with the command, however that ends
    to_svg(json.dumps(_REHEARSAL))
    for line in sys.stdin:
        for one in json.loads(line):
            print(json.dumps(to_svg(one)), flush=True)
