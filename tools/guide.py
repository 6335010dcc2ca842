"""Runs the examples of the README and the guide, and holds the output and the pictures that they show to the real ones.

Run `make guide` to bring both pages up to date. A test fails while they differ by more than another processor would.
"""

import contextlib
import difflib
import io
import re
import shlex
import shutil
import tempfile
import textwrap
from pathlib import Path
from xml.etree import ElementTree

from fairloop.api.example_files import write_example_files
from fairloop.cli.main import run

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", ROOT / "docs/guide.md"
_BLOCK = re.compile(r"```(console|python)\n(.*?)```", re.DOTALL)
_PICTURE = re.compile(r"<!-- drawn as (\S+) -->\n!\[.*?\]\((\S+)\)")
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?\d[\d,]*(?:\.\d+)?")
_WIDTH, _INDENT = 110, "    "


def outputs(text):
    """Runs each example here. For each `console` block: its match, its command, the lines shown, and those printed."""
    for block in _BLOCK.finditer(text):
        if block[1] == "python":
            exec(block[2], {})
            continue
        command, shown = re.fullmatch(r"(\$ (?:.*\\\n)*.*\n)((?:.*\n)*)", block[2]).groups()
        with contextlib.redirect_stdout(printed := io.StringIO()):
            status = run(shlex.split(command.replace("\\\n", " "))[2:])
        assert status == 0, command
        lines = shown.replace(f"\n{_INDENT}", " ").splitlines()
        yield block, command, lines, [line.rstrip() for line in printed.getvalue().splitlines()]


def agree(shown, real):
    """Whether two texts have the same words, and nearly the same numbers."""
    if _NUMBER.sub("", shown).split() != _NUMBER.sub("", real).split():
        return False
    numbers = ([float(re.sub(r"[^\d.]", "", text)) for text in _NUMBER.findall(side)] for side in (shown, real))
    return all(abs(ours - theirs) <= 0.3 + 0.03 * theirs for ours, theirs in zip(*numbers, strict=True))


def pictures(page, text):
    """Each one that a page shows, with the file that its examples have drawn."""
    return [(page.parent / shown, Path(drawn)) for drawn, shown in _PICTURE.findall(text)]


def words_in(picture):
    return " ".join(ElementTree.parse(picture).getroot().itertext())


def update(page):
    """Each line that is shown gives way to the printed one that is most like it."""
    text = page.read_text()
    for block, command, shown, printed in reversed(list(outputs(text))):
        lines = [line if line in ("", "...") else difflib.get_close_matches(line, printed, 1, 0)[0] for line in shown]
        wrapped = "".join(
            textwrap.fill(line, _WIDTH, subsequent_indent=_INDENT, break_on_hyphens=False) + "\n" for line in lines
        )
        text = text[: block.start(2)] + command + wrapped + text[block.end(2) :]
    page.write_text(text)
    for shown, drawn in pictures(page, text):
        shutil.copyfile(drawn, shown)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_example_files(Path(folder))
        for page in PAGES:
            update(page)
