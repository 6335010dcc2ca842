"""Organic listens, memory, grids of scenarios, and what a researcher takes from them."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairloop
from benchmarks import quality
from fairloop import FairloopError
from fairloop.core.config.components import parse
from fairloop.core.config.settings import SimulateSettings
from fairloop.models.scorers import Factors
from fairloop.study.loop.listeners import choose_choice
from fairloop.study.loop.organic import organic_listens, true_to
from fairloop.study.planning.grid import _VARIABLE, grid
from tests.helpers import LABELS, frame, value

pytestmark = pytest.mark.usefixtures("here")
QUICK = {"seeds": 1, "frontier": False, "strategy": "target:0.6", "k": 10}


def exported(name, round=None):
    return pd.read_parquet(f"out/export/seed-0/{'' if round is None else f'round-{round}/als.'}{name}.parquet")


@pytest.mark.parametrize("exclude", ["heard", "recent", "history"])
@pytest.mark.slow
def test_a_later_round_is_recomputed_from_the_export_alone(small, exclude):
    options = {"organic": 0.4, "memory": 1, "exclude": exclude, "choice": "biased", "export_format": "parquet"}
    result = fairloop.simulate(**small, **QUICK, **options, rounds=3, output="out", figures=False)
    played = pd.concat(exported("target-0-6.played", round).assign(round=round) for round in range(3))
    barred = {"heard": played, "recent": played[played["round"] == 2], "history": played[:0]}[exclude]
    gone = pd.concat([barred, played[played.source == "organic"]]).set_index(["user", "item"]).index
    test, groups = exported("test"), pd.read_parquet("out/export/items.parquet").set_index("item").group
    test = test[~test.set_index(["user", "item"]).index.isin(gone)]
    for stage, name in ("shown", "lists"), ("organic", "organic"):
        lists = exported(f"target-0-6.{name}", 3)
        assert lists.merge(barred).empty
        assert lists.merge(played).empty == (exclude == "heard")
        top = lists[lists["rank"] <= 10].assign(w=lambda rows: 1 / np.log2(rows["rank"] + 1))
        ideal = test.groupby("user").size().clip(upper=10).map(lambda n: (1 / np.log2(np.arange(n) + 2)).sum())
        ndcg = (top.merge(test).groupby("user").w.sum().reindex(ideal.index).fillna(0) / ideal).mean()
        weights = top.groupby(top["item"].map(groups)).w.sum().drop("unlabelled")
        found = (value(result, *key, 10, "target:0.6", stage, 3) for key in (("ndcg", "all"), ("exposure", "female")))
        assert list(found) == pytest.approx([ndcg, weights["female"] / weights.sum()])
    own, none = (exported(f"{name}.played", 2) for name in ("target-0-6", "none"))
    assert own.query("source == 'organic'").to_numpy().tolist() == none.query("source == 'organic'").to_numpy().tolist()
    assert (none.source == "organic").mean() == pytest.approx(0.4, abs=0.002)


def test_the_model_trains_on_the_real_plays_and_the_rounds_that_it_remembers(small):
    totals = []

    def model(plays):
        totals.append(plays.sum())
        return fairloop.ALS(factors=4, epochs=1).fit(plays)

    result = fairloop.simulate(
        **small, **QUICK | {"strategy": ()}, model=model, choice="all", shown=2, memory=2, rounds=4
    )
    assert np.diff(totals).tolist() == [20 * result.info["data"]["users"]] * 2 + [0, 0]


def test_organic_listens_follow_the_square_of_the_score():
    items = np.zeros((150, 1), np.float32)
    items[[3, 70, 149, 20], 0] = 1, 2, 3, -5
    drawn = organic_listens(Factors(np.ones((7, 1), np.float32), items), 50_000, 0, 0, 2).items
    assert np.bincount(drawn)[[3, 70, 149]] / 50_000 == pytest.approx(np.array([1, 4, 9]) / 14, abs=0.007)
    assert set(drawn) == {3, 70, 149}


@pytest.mark.parametrize("name", ["hetrec", "tracks", "lfm1b"])
def test_organic_listens_hold_women_as_the_real_plays_do(real, name):
    options = {"model": "pop", "strategy": (), "choice": "all", "rounds": 1, "organic": 0.8, "labelled_only": True}
    result = fairloop.simulate(
        **quality.real_sets(real)[name], **QUICK | options, export_format="parquet", output="out", figures=False
    )
    played = pd.read_parquet("out/export/seed-0/round-0/pop.none.played.parquet").query("source == 'organic'")
    women = (played.merge(pd.read_parquet("out/export/items.parquet")).group == "female").mean()
    assert women == pytest.approx(result.answers["listening"], abs=0.02)


def test_a_wary_listener_leaves_sooner_the_further_a_list_is_from_all_that_was_heard():
    data = fairloop.load(frame({"a": "F1 M1 M2 M3", "b": "F1 F2"}), labels=LABELS)
    rows, items = np.repeat([0, 1], 20_000), np.tile([0, 1, 2, 0], (40_000, 1))  # three quarters women
    shown = fairloop.ShownLists([], rows, items, np.zeros(items.shape), data.catalogue, data.plays[rows])
    played = choose_choice(parse("wary:play=1,leave=0.2"))(shown, np.random.default_rng(0))
    assert (played[:20_000, 1].mean(), played[20_000:, 1].mean()) == pytest.approx((0.8 * 0.5, 0.8), abs=0.01)


def test_each_scenario_equals_its_own_run_and_what_they_share_is_trained_once(small, monkeypatch, caplog):
    fits, fit = [], fairloop.ALS.fit
    monkeypatch.setattr(fairloop.ALS, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    vary = {"memory": [1], "choice": ["wary"], "organic": [0, 0.5]}
    with caplog.at_level(logging.INFO, "fairloop"):
        whole = fairloop.simulate(**small, **QUICK, rounds=2, stop_after=0, vary=vary)
    assert len(fits) - 1 <= 1 + 8 + 16  # beside the taste model: round 1 does not yet depend on the memory
    assert "at most 25 trainings in 8 scenarios" in caplog.text
    for name, options in (
        ("base", {"worlds": False}),
        ("memory=1 choice=wary organic=0.5", {"memory": 1, "choice": "wary", "organic": 0.5}),
    ):
        name = next(one for one in whole.scenarios.scenario.unique() if set(one.split()) == set(name.split()))
        alone = fairloop.simulate(**small, **QUICK, rounds=2, stop_after=0, **options)
        own = whole.scenarios[whole.scenarios.scenario == name].drop(columns="scenario").reset_index(drop=True)
        assert own.equals(alone.metrics)


def listed_first(lists):
    return lists.promoted[:, 0]


OTHER_VALUES = {
    "rounds": 3,
    "choice": "all",
    "plays_per_listen": 3,
    "retrain": "warm",
    "ramp": 2,
    "stop_after": 0,
    "organic": 0.5,
    "memory": 1,
    "model": "ease",
    "strategy": "shift:3",
    "metric": listed_first,
    "k": 5,
    "shown": 5,
    "depth": 12,
    "exclude": "history",
    "tune": True,
    "max_per_artist": 1,
    "scores": "rank",
    "factors": 4,
    "epochs": 1,
    "regularization": 1,
    "alpha": 2,
    "confidence": "raw",
    "init": "uniform",
}


@pytest.mark.parametrize("option", _VARIABLE)
@pytest.mark.slow
def test_every_option_that_can_vary_gives_what_its_own_run_gives(small, option):
    tracks = pd.DataFrame({"track": range(200), "artist": [number // 2 for number in range(200)]})
    options = small | QUICK | {"items": tracks, "rounds": 2, "worlds": False, "sample_users": 100}
    varied = fairloop.simulate(**options, vary={option: [OTHER_VALUES[option]]}).scenarios
    base, other = (
        rows.drop(columns="scenario").reset_index(drop=True) for _, rows in varied.groupby(varied.scenario != "base")
    )
    assert other.equals(fairloop.simulate(**options | {option: OTHER_VALUES[option]}).metrics)
    assert not other.equals(base)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"stop_after": 3}, ["organic=0.5", "organic=0.5 memory=3"]),
        ({"stop_after": 3, "worlds": False}, []),
        ({"stop_after": 3, "memory": 2}, []),
        ({"stop_after": 3, "vary": "memory=2"}, ["memory=2"]),
        ({"stop_after": 3, "vary": "choice=all"}, ["choice=all", "organic=0.5 memory=3"]),
        (
            {"stop_after": 3, "vary": "model=pop"},
            ["model=pop", "organic=0.5 memory=3", "model=pop organic=0.5 memory=3"],
        ),
        ({"vary": "stop-after=3"}, ["stop-after=3", "stop-after=3 organic=0.5 memory=3"]),
        ({"stop_after": 3, "protocol": "chiir2021"}, []),
        ({"vary": ["Organic=0,0.50", "memory=all,3"]}, ["memory=3", "organic=0.5", "organic=0.5 memory=3"]),
        ({"vary": "choice=cascade:play=0.4,leave=0.2,all"}, ["choice=cascade:play=0.4,leave=0.2", "choice=all"]),
        ({"vary": ["k=1,5", "k=20"]}, ["k=1,5", "k=20"]),
    ],
)
def test_scenarios_are_named_for_what_differs(options, names):
    assert list(grid(SimulateSettings(**options))) == ["base", *names]


@pytest.mark.parametrize(
    ("vary", "message"),
    [("split=temporal", "leaves the data"), ("organic", "give its values"), ("organic=2", "--organic 2")],
)
def test_what_cannot_vary_is_refused(small, vary, message):
    with pytest.raises(FairloopError, match=message):
        fairloop.simulate(**small, vary=vary)


def test_what_is_left_the_mean_cost_and_the_tables(files, cli):
    Path("run.toml").write_text("[vary]\norganic = [0.5]\n")
    cli(
        f"simulate {files} --config run.toml --strategy target:0.6 --rounds 2 --stop-after 1 --seeds 2 --no-worlds "
        "--no-figures -o out"
    )
    result = fairloop.open_run("out")
    assert "--vary organic=0.5" in result.info["command_line"]
    rows = result.scenarios.query("scenario == 'organic=0.5' and stage == 'shown' and k == 10")
    women, ndcg = (
        rows.query(f"metric == '{m}' and group == '{g}'") for m, g in (("exposure", "female"), ("ndcg", "all"))
    )
    gain = women.pivot_table("value", "round", "strategy").diff(axis=1).iloc[:, 1]
    assert pd.read_csv("out/lasting.csv").left.iloc[-1] == pytest.approx(gain[2] / gain[1], abs=1e-5)
    means = ndcg[ndcg["round"] <= 1].groupby("strategy").value.mean()
    assert result.costs.query("metric == 'ndcg'").cost.iloc[-1] == pytest.approx(
        1 - means["target:0.6"] / means["none"], abs=1e-5
    )
    table, last = (
        result.table(["ndcg@10", "exposure:women"], "scenario,strategy"),
        ndcg.query("round == 2 and strategy != 'none'").value,
    )
    assert table.frame.iloc[-1, :4].tolist() == [
        "organic=0.5",
        "target:0.6",
        pytest.approx(last.mean()),
        pytest.approx(last.std()),
    ]
    assert f"| organic=0.5 | target:0.6 | {last.mean():.4f} ± {last.std():.4f} |" in table.to_markdown()
    assert (
        cli("table out --metric ndcg@10 --metric exposure:women --by scenario,strategy --format latex").strip()
        == table.to_latex().strip()
    )
    assert "did not measure ndcg@7" in cli("table out --metric ndcg@7", fails=True)


def test_generated_listeners_differ_in_taste_as_real_ones_do():
    data = fairloop.generate(3000, 2000, 90_000)
    assert 0.2 < quality.spread_of_tastes(fairloop.load(data.plays_table(), labels=data.labels_table())) < 0.29


def test_organic_listens_are_scaled_to_each_groups_share_of_the_plays():
    data = fairloop.load(frame({"a": "F1 M1", "b": "F1 M1"}).assign(plays=[1, 3, 1, 3]), labels=LABELS)
    taste = Factors(np.ones((2, 1), np.float32), np.array([[3], [1]], np.float32))  # which would draw 90% women
    drawn = organic_listens(true_to(data.plays, taste, data.groups, 0, 1), 20_000, 0, 0, 1)
    assert (drawn.items == 0).mean() == pytest.approx(0.25, abs=0.01)
