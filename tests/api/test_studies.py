from pathlib import Path

import pandas as pd
import pytest

import fairloop
from benchmarks import files
from fairloop.api import studies
from fairloop.papers.comparison import write_comparison
from fairloop.report.drawing.rounds import loop_charts
from fairloop.report.facts.results import by_model
from fairloop.runs.records import Comparison
from tests.helpers import value

QUICK = "--epochs 2 --factors 8 --no-figures"


@pytest.fixture
def data(here):
    made = fairloop.generate(600, 240, 24_000)
    files.lastfm_360k(here / "data/lastfm-dataset-360K", made)
    files.lfm_1b(here / "data/LFM-1b", made, 40_000, tracks_an_artist=2)


@pytest.mark.parametrize(
    ("study", "more", "rows"),
    [
        ("chiir2021-artists", "", 61),
        ("chiir2021-tracks", "", 53),
        ("chiir2021-loop", "--rounds 1", 13),
        ("bauer2023", "--rounds 1", 33),
    ],
)
@pytest.mark.slow
def test_every_study_fills_every_row_and_shows_no_difference_on_other_data(data, cli, study, more, rows):
    assert "not the paper's data" in cli(f"reproduce {study} --data data {QUICK} {more} -o out")
    table, result = pd.read_csv("out/comparison.csv"), fairloop.open_run("out")
    assert len(table) == rows
    assert "not run" not in set(table.ours)
    assert table.difference.isna().all()
    assert set(result.metrics.seed) == {0, 1, 2}
    assert Path("out/comparison.tex").read_text().count(r" \\") == rows + 2
    assert table.what.iloc[-1].replace("'", "&#39;") in result.write_report(figures=False).read_text()


def test_on_the_papers_data_a_difference_is_ours_minus_theirs(data, monkeypatch):
    monkeypatch.setattr(studies, "_is_real", lambda run, layout: True)
    result = fairloop.reproduce(
        "chiir2021-artists", data="data/lastfm-dataset-360K", epochs=2, seeds=1, figures=False, output="out"
    )
    table = pd.read_csv("out/comparison.csv").set_index(["data", "what"])
    share = result.metrics.query("model == 'pop' and metric == 'share' and k == 100 and group == 'female'").value.mean()
    ours = table.loc["lastfm-360k", "pop: % women"]
    assert (float(ours.ours), ours.difference) == pytest.approx((100 * share, 100 * share - 29.31), abs=0.006)
    assert set(table.loc["lfm-1b"].ours) == {"not run"}
    assert result.info["settings"]["factors"] == 200
    shaped = pd.read_csv("out/table-1.csv", dtype=str).set_index(["data", "model", "source"]).sort_index()
    assert shaped.loc[("lastfm-360k", "pop"), "% women"].to_dict() == {"ours": ours.ours, "published": "29.31"}
    assert shaped.shape == (12, 7)
    assert "changed by --epochs 2 --seeds 1" in result.info["study"]["note"]


def test_a_study_without_its_data_says_how_to_get_it(here, cli):
    assert "fairloop fetch lastfm-360k" in cli("reproduce bauer2023 -o out", fails=True)
    assert "withdrawn" in cli("reproduce chiir2021-tracks --data . -o out", fails=True)


def test_text_stays_text_in_latex_and_markdown(here):
    write_comparison(Comparison(name="x", note="50%_& <b>", columns=["a"], rows=[["[red]"], ["=1+1"]]), here)
    assert r"50\%\_\& \textless{}b\textgreater{}" in Path("comparison.tex").read_text()
    assert r"50%\_\& \<b\>" in Path("comparison.md").read_text()
    assert Path("comparison.csv").read_text() == "a\n[red]\n'=1+1\n"


def test_the_figure_and_the_table_mean_the_same_by_listened(small):
    result = fairloop.simulate(**small, protocol="chiir2021", min_item_users=5, rounds=1, seeds=1, strategy="shift:7")
    [view] = by_model(result.run)
    chart = next(chart for chart in loop_charts(view) if chart.name == "share-female-by-round")
    drawn = chart.spec["layer"][-1]["encoding"]["y"]["datum"]
    assert drawn == view.value("test_share", "female") != view.value("history_share", "female")


@pytest.mark.parametrize("gender", ["Other", "non-binary"])
def test_the_2023_protocol_has_women_and_men_only(small, gender):
    labels = small["labels"].assign(gender=lambda frame: frame.gender.mask(frame.index % 4 == 0, gender))
    result = fairloop.audit(
        **small | {"labels": labels}, protocol="bauer2023", min_item_users=5, model="als", strategy="move-first"
    )
    assert value(result, "first_position", "female", result.metrics.k.max(), "move-first") == 0
    assert {group["name"] for group in result.info["data"]["groups"] if group["items"]} == {"female", "male"}
