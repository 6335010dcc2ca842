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
    monkeypatch.setattr(frontier, "_MEASURED", 2000)
    sampled = points()
    assert 1e-6 < abs(sampled["shift:0"] - 0.25) < 0.03  # three standard errors
    assert sampled["target:1"] == 1


def test_a_samples_accuracy_is_that_of_its_own_listeners(monkeypatch):
    data = fairloop.generate(3000, 200, 60_000, seed=3)
    plays, labels = data.plays_table(), data.labels_table()

    def points():
        return fairloop.audit(plays, labels=labels, model="als", strategy=()).frontier.set_index("strategy")

    whole = points()
    monkeypatch.setattr(frontier, "_MEASURED", 1400)
    sampled = points()
    assert 0 < abs(sampled.ndcg["shift:0"] / whole.ndcg["shift:0"] - 1) < 0.08
    assert sampled.ndcg_low["target:1"] < whole.ndcg_change["target:1"] < sampled.ndcg_high["target:1"] < 0
