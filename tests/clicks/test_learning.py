"""Learned curves and forecasts, against generated listeners whose clicks are known, and on two real logs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairloop
from benchmarks.clicks import CURVES, World, audit_log, misplaced, musiclab, open_bandit, parity_labels
from fairloop import FairloopError
from tests.helpers import value


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    world, folder = World(CURVES["grid"]), tmp_path_factory.mktemp("log")
    return world, folder, *world.learn(60_000, folder)


def test_the_curve_is_found_where_the_raw_rate_is_too_steep(learned):
    world, _, result, log = learned
    curve, truth = result.attention, world.curve
    assert misplaced(curve.weight.to_numpy(), truth) < 0.01 < misplaced(log.groupby("rank").clicked.mean(), truth)
    assert ((curve.low <= truth) & (truth <= curve.high)).sum() >= 9


def test_a_cost_is_forecast_in_clicks_for_all_for_groups_and_for_artists(learned):
    world, folder, *_ = learned
    true, result = world.price(folder, 0.45)
    cost = result.answers["cost"]
    assert cost["metric"] == "expected_clicks"
    assert 0.01 < true < 0.05
    assert cost["value"] == pytest.approx(true, rel=0.25)
    assert cost["low"] < true < cost["high"]
    assert f"Expected clicks fall {cost['value']:.1%}" in result.answers["answers"]["What to do"]
    rows = result.changes[result.changes.metric == "expected_clicks"].set_index("group").change
    by_group = result.artist_clicks.groupby("group").change.sum()
    assert (by_group["female"], by_group.sum()) == pytest.approx((rows["female"], rows["all"]), rel=1e-3)


def test_scores_that_the_log_never_had_get_no_cost_in_clicks(learned):
    world, folder, *_ = learned
    offered = world.requests(500).assign(score=lambda rows: rows.score + 100)
    options = {"labels": world.labels, "list_id": "request", "goal": "female>=0.4", "frontier": False}
    answers = fairloop.audit(recs=offered, attention=folder, strategy="target", **options).answers
    assert answers["cost"]["metric"] == "score_loss"
    assert answers["answers"]["Clicks"].startswith("No cost in clicks: 100%")


def test_items_that_never_change_places_give_no_curve(learned, here):
    world = learned[0]
    log = world.requests(2000, 10).assign(item=lambda rows: rows["rank"])
    result = audit_log(world.clicked(log), labels=world.labels, output="out")
    assert result.attention.empty
    assert not Path("out/clicks.json").exists()
    assert "its items never change places" in result.answers["answers"]["Clicks"]


@pytest.mark.parametrize(("factor", "words"), [(0.7, "are clicked less"), (1, "not clearly clicked more or less")])
def test_the_answers_tell_of_a_group_that_is_clicked_less_and_of_a_curve_that_moves_the_headline(factor, words):
    """Women stand low in the lists, where nobody looks."""
    world = World(CURVES["steep"], size=(1000, 300))
    log = world.requests(15_000, 10).drop(columns="score")
    woman = (world.labels.gender == "female").to_numpy()[log.item]
    log["rank"] = (log.assign(key=world.rng.random(len(log)) + 0.5 * woman).groupby("request").key.rank()).astype(int)
    attention = 0.6 ** (log["rank"] - 1)
    log["clicked"] = world.rng.random(len(log)) < 0.5 * attention * np.where(woman, factor, 1)
    answers = audit_log(log, labels=world.labels).answers
    assert words in answers["answers"]["Clicks"]
    assert "By the attention that the clicks show, women get" in answers["answers"]["Clicks"]
    assert answers["clicks"]["at_equal_places"]["value"] == pytest.approx(factor, abs=0.08)
    labelled = (world.labels.gender != "mixed").to_numpy()[log.item]
    assert answers["clicks"]["exposure"]["as_learned"] == pytest.approx(attention @ woman / (attention @ labelled), 0.1)


def test_the_model_names_no_listener_and_no_item_that_few_were_shown(learned, here):
    world = learned[0]
    log = world.clicked(world.requests(5000, 10))
    audit_log(log.assign(user="listener" + log.user.astype(str)), labels=world.labels, output="out")
    assert not any(b"listener1" in file.read_bytes() for file in Path("out").glob("*.*"))
    [surface] = json.loads(Path("out/clicks.json").read_text())["surfaces"]
    audiences = log.groupby("item").user.nunique()
    assert set(map(int, surface["forecast"]["items"])) == set(audiences.index[audiences >= 20])


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "format"), ({"surfaces": []}, "damaged: surfaces"), ({"variation": -1}, "damaged: variation")],
)
def test_a_model_that_is_newer_or_damaged_is_refused(learned, here, change, message):
    world, folder, *_ = learned
    shutil.copytree(folder, "copy")
    Path("copy/clicks.json").write_text(json.dumps(json.loads((folder / "clicks.json").read_text()) | change))
    with pytest.raises(FairloopError, match=message):
        fairloop.audit(recs=world.requests(5), list_id="request", labels=world.labels, attention="copy")


def test_musiclab_gives_the_weights_of_a_plain_fit_of_place_and_song(real):
    log = musiclab(real)
    curve = audit_log(log, **parity_labels(log.item.unique())).attention.set_index("rank").weight
    assert list(curve[[2, 5, 10, 20]]) == pytest.approx([0.70, 0.42, 0.31, 0.16], abs=0.02)


def test_eighty_real_clicks_give_wide_intervals(real):
    log = open_bandit(real)
    curve = audit_log(log, ranks="places", **parity_labels(log.item.unique())).attention[1:]
    assert len(curve) == 2
    assert (curve.high / curve.low > 2.5).all()


def test_a_log_whose_order_is_not_that_of_its_scores_is_learned_from_the_scores_as_given(here):
    world = World(CURVES["steep"], size=(1500, 500))
    log = world.requests(12_000, 10)
    shuffled = (
        log.assign(key=world.rng.random(len(log))).sort_values(["request", "key"]).assign(rank=log["rank"].values)
    )
    result = audit_log(world.clicked(shuffled.drop(columns="key")), labels=world.labels, output=Path("log"))
    assert misplaced(result.attention.weight.to_numpy(), world.curve) < 0.02
    forecast = audit_log(world.clicked(log), labels=world.labels, attention=Path("log"))
    assert value(forecast, "expected_clicks") == pytest.approx(world.expected(log), rel=0.03)
    with pytest.raises(FairloopError, match="which this run would replace"):
        audit_log(world.clicked(log), labels=world.labels, attention="./log", output="log", overwrite=True)


def test_a_surface_without_a_curve_says_nothing_of_equal_places_and_gets_no_forecast(here):
    world = World(CURVES["flat"], size=(1000, 300))
    log, women = world.requests(8000, 10), world.labels.item[world.labels.gender == "female"].to_numpy()
    fixed = log.assign(surface="editorial", item=women[log["rank"]], clicked=world.rng.random(len(log)) < 0.6)
    log = pd.concat([log.assign(surface="home", clicked=world.rng.random(len(log)) < 0.1), fixed])
    answers = audit_log(log, labels=world.labels, output="out").answers
    assert answers["clicks"]["at_equal_places"]["value"] == pytest.approx(1, abs=0.1)
    notes = audit_log(log, labels=world.labels, attention="out").run.record.data.notes
    assert any("leave out its lists on editorial" in note for note in notes)
