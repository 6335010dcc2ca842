"""Among many lists, the frontier is measured on a sample of them."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.study.listing import frontier

LABELS = pd.DataFrame({"item": ["w", "m1", "m2"], "gender": ["female", "male", "male"]})


def test_a_crawler_weighs_as_much_in_the_sample_as_among_all_lists(monkeypatch):
    """A quarter of the lists are one crawler's, and only those begin with a woman."""
    users = np.append(np.arange(1, 6001), np.zeros(2000, int))
    items = np.where(users[:, None] == 0, ["w", "m1", "m2"], ["m1", "m2", "w"]).ravel()
    log = pd.DataFrame(
        {"user": users.repeat(3), "request": np.arange(8000).repeat(3), "item": items, "rank": [1, 2, 3] * 8000}
    )

    def points():
        result = fairloop.audit(recs=log, labels=LABELS, list_id="request", shown=1, strategy=())
        return result.frontier.set_index("strategy")["exposure"]

    assert points()["shift:0"] == pytest.approx(0.25)
    monkeypatch.setattr(frontier, "_LISTENERS", 1500)
    sampled = points()
    assert 1e-6 < abs(sampled["shift:0"] - 0.25) < 0.03  # three standard errors
    assert sampled["target:1"] == 1


def test_a_samples_accuracy_is_that_of_its_own_listeners(monkeypatch):
    data = fairloop.generate(3000, 200, 60_000, seed=3)
    plays, labels = data.plays_table(), data.labels_table()

    def points():
        return fairloop.audit(plays, labels=labels, model="als", strategy=()).frontier.set_index("strategy")

    whole = points()
    monkeypatch.setattr(frontier, "_LISTENERS", 1400)
    sampled = points()
    assert 0 < abs(sampled.ndcg["shift:0"] / whole.ndcg["shift:0"] - 1) < 0.08
    assert sampled.ndcg_low["target:1"] < whole.ndcg_change["target:1"] < sampled.ndcg_high["target:1"] < 0


def _two_items_each(users):
    items = np.where(users[:, None] % 5, ["m1", "w"], ["w", "m1"]).ravel()
    return pd.DataFrame({"user": users.repeat(2), "item": items, "rank": [1, 2] * len(users)})


def test_a_small_recommender_beside_a_large_one_is_measured_on_all_its_lists(monkeypatch):
    monkeypatch.setattr(frontier, "_LISTENERS", 100)
    recs = pd.concat([_two_items_each(np.arange(count)).assign(model=name) for name, count in (("a", 4000), ("b", 40))])
    points = fairloop.audit(recs=recs, labels=LABELS, shown=1, strategy=()).frontier
    assert points.query("model == 'b' and strategy == 'shift:0'")["exposure"].item() == pytest.approx(0.2)


def test_few_listeners_with_held_out_plays_are_all_measured(monkeypatch):
    monkeypatch.setattr(frontier, "_LISTENERS", 100)
    test = pd.DataFrame({"user": np.arange(25), "item": "w"})
    points = fairloop.audit(
        recs=_two_items_each(np.arange(4000)), test=test, labels=LABELS, shown=1, strategy=()
    ).frontier
    assert points.query("strategy == 'shift:0'")["ndcg"].item() == pytest.approx(0.2)


def test_a_long_tail_of_artists_is_not_understated(monkeypatch):
    monkeypatch.setattr(frontier, "_LISTENERS", 100)
    rng = np.random.default_rng(0)
    items = (rng.integers(0, 2000, (3000, 1)) + np.arange(4)) % 2000
    recs = pd.DataFrame({"user": np.arange(3000).repeat(4), "item": items.ravel(), "score": rng.random(12_000)})
    labels = pd.DataFrame({"item": np.arange(2000), "gender": ["female", "male", "male", "male"] * 500})
    result = fairloop.audit(recs=recs, labels=labels, shown=2, k=2, strategy="spread:0.4")
    on_all = result.metrics.query("metric == 'effective_artists' and group == 'promoted' and strategy != 'none'")
    point = result.frontier.query("family == 'breadth' and parameter == 0.3")["effective_artists"].item()
    assert point == pytest.approx(on_all.query("stage == 'shown'")["value"].item(), rel=0.03)
