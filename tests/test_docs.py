"""Every example that the docs print, and those in examples/, runs as it stands."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import fairloop
from fairloop.api.example_files import write_example_files
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from tools import guide

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(<!-- not run: .*? -->\n)?```(bash|python|toml)\n(.*?)```", re.DOTALL)
REFERENCE = [page for page in PAGES if page not in guide.PAGES and EXAMPLE.search(page.read_text())]


@pytest.fixture(scope="module")
def few_listeners(tmp_path_factory):
    write_example_files(folder := tmp_path_factory.mktemp("few"), 300, 400)
    return folder


def run_examples(page, cli, capsys):
    for kind, code in ((kind, code) for skipped, kind, code in EXAMPLE.findall(page.read_text()) if not skipped):
        if kind == "python":
            exec(code, {})
            assert capsys.readouterr().out
        elif kind == "toml":
            Path("run.toml").write_text(code)
            assert cli("audit plays.csv --config run.toml -o out/toml --no-figures")
        else:
            for line in code.replace("\\\n", " ").splitlines():
                assert cli(line.removeprefix("fairloop ") + " --no-figures" * bool(re.search(" -o out/", line)))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[] if page.stem in ("shipping", "data") else [pytest.mark.slow])
        for page in REFERENCE
    ],
)
def test_the_examples_on_a_page_run(page, few_listeners, here, cli, capsys):
    shutil.copytree(few_listeners, here, dirs_exist_ok=True)
    run_examples(page, cli, capsys)


def test_no_two_examples_write_the_same_run_folder():
    examples = "".join(re.sub(r"<!-- not run: .*?```\n", "", page.read_text(), flags=re.DOTALL) for page in PAGES)
    folders = re.findall(r" -o (out/\S+)", examples)
    assert len(set(folders)) == len(folders) > 20


def test_the_output_and_the_pictures_of_the_readme_and_the_guide_are_current(here, cli):
    """If this fails, run `make guide`, and read whether the text around them still holds."""
    write_example_files(here)
    for page in guide.PAGES:
        for _, command, shown, printed in guide.outputs(page.read_text()):
            for line in (line for line in shown if line not in ("", "...")):
                assert any(guide.agree(line, real) for real in printed), (command, line, printed)
        for shown, drawn in guide.pictures(page, page.read_text()):
            assert guide.agree(guide.words_in(shown), guide.words_in(drawn)), shown


@pytest.mark.slow
def test_the_demo_leaves_its_files_and_keeps_one_that_was_edited(here, cli):
    quick = {"rounds": 0, "seeds": 1, "figures": False, "frontier": False, "output": "out", "overwrite": True}
    assert fairloop.demo(**quick).summary.startswith("Generated data")
    Path("out/data/plays.csv").write_text("user,item\na,1\n")
    mine = "audit out/data/plays.csv --labels out/data/labels.csv --test out/data/plays.csv --exclude none --model pop"
    assert "Generated" not in cli(f"{mine} --no-figures -o mine")
    assert "label sample" in fairloop.demo(**quick).summary
    assert Path("out/data/kept/plays.csv").read_text() == "user,item\na,1\n"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "script",
    sorted({*(ROOT / "examples").glob("*.py")} - {ROOT / "examples/service.py"}),
    ids=lambda script: script.name,
)
@pytest.mark.slow
def test_an_example_is_short_and_runs(script, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert "Who is shown:" in capsys.readouterr().out
    assert len(script.read_text().splitlines()) < 40


def test_links_lead_somewhere_and_every_metric_is_defined():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text().lower().replace(
                "'", ""
            ).replace("?", ""), (
                page,
                anchor,
            )
    assert all(f"`{name}`" in (ROOT / "docs/metrics.md").read_text() for name in METRICS | OVER_ITEMS)
