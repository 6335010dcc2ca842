"""Every example that the docs print, and those in examples/, runs as it stands."""

import re
import runpy
import shutil
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.logs import generated_log
from fairloop.metrics.definitions import METRICS, OVER_ITEMS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(<!-- not run: .*? -->\n)?```(bash|python|toml)\n(.*?)```", re.DOTALL)


@pytest.fixture
def inputs(small, files, cli, monkeypatch):
    monkeypatch.setattr(
        "fairloop.report.figures.figures_meanwhile", lambda *_: nullcontext()
    )  # slow; tested with the page
    plays, labels = small["plays"], small["labels"].assign(country=["SE", "US"] * 100)
    plays[plays.index % 5 > 0].to_csv("plays.csv", index=False)
    plays[plays.index % 5 == 0].to_csv("test.csv", index=False)
    plays.rename(columns={"item": "track"}).to_csv("track-plays.csv", index=False)
    days = pd.to_timedelta(plays.index * 7 % 500, "D")
    plays.assign(date=pd.Timestamp("2025-01-01") + days).to_csv("history.csv", index=False)
    labels.to_csv("labels.csv", index=False)
    labels.rename(columns={"item": "artist"}).to_csv("artists.csv", index=False)
    labels.assign(track=labels["item"], artist=labels["item"] // 2)[["track", "artist"]].to_csv(
        "tracks.csv", index=False
    )
    shutil.copytree(ROOT / "examples", "examples")
    cli(f"recommend {files} -n 100 -o recs.csv")
    recs = pd.read_csv("recs.csv")
    surfaces = {"home": recs, "radio": recs.assign(model_score=50 * recs.model_score)}
    pd.concat(surfaces, names=["surface"]).reset_index("surface").to_csv("candidates.csv", index=False)
    (log := generated_log(labels, 300, 900, seed=0)).to_csv("log.csv", index=False)
    arms = (log["user"] % 2).map({0: "control", 1: "new"})
    log.assign(arm=arms, seconds=100 * log["clicked"]).to_csv("test-log.csv", index=False)
    pd.DataFrame({"user": range(300), "country": ["SE", "US"] * 150}).to_csv("listeners.csv", index=False)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.stem in ("simulating", "scale", "auditing")))
        for page in PAGES
        if EXAMPLE.search(page.read_text())
    ],
)
def test_the_examples_on_a_page_run(page, inputs, cli, capsys):
    examples = EXAMPLE.findall(page.read_text())
    for kind, code in ((kind, code) for skipped, kind, code in examples if not skipped):
        if kind == "python":
            exec(code, {})
            assert capsys.readouterr().out
        elif kind == "toml":
            Path("run.toml").write_text(code)
            assert cli("audit plays.csv --config run.toml -o out/toml")
        else:
            for line in code.replace("\\\n", " ").splitlines():
                assert cli(line.removeprefix("fairloop "))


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
    assert "target:0.5 takes women from" in capsys.readouterr().out
    assert len(script.read_text().splitlines()) < 40


def test_links_lead_somewhere_and_every_metric_is_defined():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text().lower().replace("'", ""), (
                page,
                anchor,
            )
    assert all(f"`{name}`" in (ROOT / "docs/metrics.md").read_text() for name in METRICS | OVER_ITEMS)
