"""Given curves: every measure, goal and policy goes by them."""

import json
from pathlib import Path

import numpy as np
import pytest

import fairloop
from fairloop import FairloopError
from tests.helpers import audit, value

GIVEN = ["decay:0.6", "Radio=flat"]


def share_of_women(lists, labels):
    """By surface and for all, under GIVEN, worked out with pandas."""
    rows = lists.astype({"item": int})[lists["rank"] <= 10].merge(labels[["item", "gender"]])
    rows = rows[rows.gender.isin(["female", "male", "non-binary", "other", "mixed"])]
    rows["weight"] = np.where(rows.surface == "radio", 1, 0.6 ** (rows["rank"] - 1))
    rows["women"] = rows.weight * (rows.gender == "female")
    sums = rows.groupby("surface")[["women", "weight"]].sum()
    return dict(sums.women / sums.weight) | {"all": sums.women.sum() / sums.weight.sum()}


@pytest.fixture(scope="module")
def service():
    return fairloop.generate_service(1000, 800, depth=40, bands=0)


@pytest.mark.parametrize(("attention", "share"), [("flat", 1 / 3), ("decay:0.5", 1 / 7), ("DECAY: 0,5", 1 / 7)])
def test_a_curve_by_hand_which_leaves_ndcg_alone(attention, share):
    result = audit({"a": "M1 M2 F1"}, test={"a": "F1"}, attention=attention)
    assert value(result, "exposure", "female", result.answers["shown"]) == pytest.approx(share)
    assert value(result, "ndcg", k=result.answers["shown"]) == pytest.approx(0.5)


def test_each_surface_has_its_own_curve_in_the_measures_and_in_the_goal(service):
    options = {"labels": service.labels, "surface": "surface", "attention": GIVEN, "goal": "female>=0.35"}
    result = fairloop.audit(recs=service.candidates, strategy="target", frontier=False, **options)
    truth, rows = share_of_women(service.candidates, service.labels), result.segments
    rows = rows[(rows.metric == "exposure") & (rows.group == "female") & (rows.strategy == "none")]
    assert dict(zip(rows.segment, rows.value, strict=True)) | {"all": value(result, "exposure", "female", 10)} == (
        pytest.approx(truth)
    )
    reached = share_of_women(fairloop.rerank(service.candidates, **options).lists, service.labels)
    assert all(0.35 <= share <= 0.352 for share in reached.values())


def test_a_policy_keeps_its_attention(service, here):
    options = {"labels": service.labels, "surface": "surface"}
    fairloop.rerank(service.candidates, attention=GIVEN, goal="female>=0.35", save_policy="policy.json", **options)
    assert "flat" in json.dumps(json.loads(Path("policy.json").read_text())["attention"])
    result = fairloop.audit(recs=service.candidates, policy="policy.json", frontier=False, **options)
    assert value(result, "exposure", "female", 10, "policy") == pytest.approx(0.351, abs=0.001)


@pytest.mark.parametrize(
    ("attention", "message"),
    [
        ("decay:1.5", "D above 0 and at most 1"),
        ("steep", "give log, flat"),
        (["flat", "log"], "two curves for the same lists"),
        ("radio=flat", "radio"),
        (".", "has no clicks.json"),
    ],
)
def test_an_attention_that_cannot_be_used(attention, message, here):
    with pytest.raises(FairloopError, match=message):
        audit({"a": "M1 F1"}, attention=attention)
