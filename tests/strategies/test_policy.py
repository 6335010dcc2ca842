from pathlib import Path

import duckdb
import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, as_lists, frame, write

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(scope="module", params=["als", "pop"])
def lists(request, small):
    return fairloop.recommend(**small, model=request.param, n=60).lists.rename(columns={"model_score": "score"})


@pytest.mark.parametrize(
    "strategy",
    [
        "none",
        "shift:7",
        "move-first",
        "balanced",
        "target:0.6",
        "target:female=0.4,male=0.3",
        "spread:0.6",
        "quota:1/3",
        "fair:0.5",
        "calibrated",
    ],
)
def test_a_saved_policy_gives_the_same_lists_in_bulk_and_one_at_a_time(small, lists, strategy):
    inputs = {"labels": small["labels"], "history": small["plays"]}
    fitted = as_lists(fairloop.rerank(lists, strategy=strategy, save_policy="policy.json", **inputs).lists)
    assert Path("policy.json").stat().st_size < (10_000 if "spread" in strategy else 2500)
    some = lists[lists.user < "15"]
    assert as_lists(fairloop.rerank(some, policy="policy.json", frozen=True, **inputs).lists) == {
        user: fitted[user] for user in set(some.user)
    }
    policy, played = (fairloop.Policy("policy.json", small["labels"]), small["plays"].groupby("user").item.agg(list))
    for user, own in some.groupby("user"):
        assert policy.rerank(user, own["item"], own.score, history=played[int(user)]) == fitted[user]


@pytest.mark.parametrize("scored", [True, False])
@pytest.mark.parametrize(
    "strategy",
    ["target:0.6", "spread:0.6", "spread:female=0.5,non-binary=0.05", "shift:7", "balanced", "fair:0.7", "quota:2/3"],
)
def test_a_policys_sql_gives_its_lists(small, lists, strategy, scored):
    recs = lists[["user", "item", "rank", *["score"] * scored]]
    ours = fairloop.rerank(recs, labels=small["labels"], strategy=strategy, catalogue="labels")
    database = duckdb.connect()
    database.register("recs", recs)
    database.register("labels", small["labels"].astype({"item": str}))
    assert as_lists(database.execute(ours.policy.sql()).df()) == as_lists(ours.lists) != as_lists(recs)


def test_tracks_are_spread_and_capped_by_their_artists_in_a_batch_a_service_and_sql(small, lists):
    tracks = pd.DataFrame({"track": map(str, range(200)), "artist": [f"o'{n // 4}\"); --" for n in range(200)]})
    labels = pd.DataFrame({"artist": tracks.artist.unique(), "gender": small["labels"].gender[:50]})
    recs, inputs = lists[["user", "item", "rank", "score"]], {"labels": labels, "items": tracks}
    ours = fairloop.rerank(recs, **inputs, strategy="spread:0.6", max_per_artist=2, save_policy="p.json")
    assert ours.lists.merge(tracks, left_on="item", right_on="track").groupby(["user", "artist"]).size().max() == 2
    assert set(ours.policy.rule.shape.exposure) <= set(labels.artist)
    assert fairloop.rerank(recs, **inputs, policy="p.json").lists.equals(ours.lists)
    policy, database = fairloop.Policy("p.json", **inputs, frozen=True), duckdb.connect()
    served = {user: policy.rerank(user, own["item"], own.score) for user, own in recs.groupby("user")}
    database.register("my lists", recs)
    database.register("labels", tracks.merge(labels).rename(columns={"track": "item"}))
    assert served == as_lists(ours.lists) == as_lists(database.execute(policy.sql("my lists")).df())


def test_a_batch_need_not_hold_every_group_of_a_policy():
    saved = fairloop.rerank(frame({"a": "M1 F1 N1"}), labels=LABELS, strategy="target:female=0.4,non-binary=0.3").policy
    assert as_lists(fairloop.rerank(frame({"a": "M1 F1"}), labels=LABELS, policy=saved).lists) == {"a": ["F1", "M1"]}


def test_a_service_may_give_candidates_in_any_order_and_unknown_items():
    policy = fairloop.Policy(
        fairloop.rerank(frame({"a": "M1 F1"}), labels=LABELS, strategy="move-first").policy, LABELS
    )
    assert policy.rerank("a", ["F1", "new", "M1"], [1, 2, 3]) == ["F1", "new", "M1"]
    assert policy.rerank("a", ["M1", "M2", "F1"], n=2) == ["F1", "M1"]
    assert policy.rerank("a", []) == []
    with pytest.raises(FairloopError, match="twice"):
        policy.rerank("a", ["M1", "M1"])


def test_a_policy_is_not_bent_to_other_lists_or_groups():
    fairloop.rerank(
        frame({"a": {"M1": 2, "F1": 1}}), labels=LABELS, strategy="target:0.6", shown=1, save_policy="p.json"
    )
    with pytest.raises(FairloopError, match="fitted on scores"):
        fairloop.rerank(frame({"a": "M1 F1"}), labels=LABELS, policy="p.json")
    with pytest.raises(FairloopError, match="another --promote"):
        fairloop.rerank(frame({"a": "M1 F1"}), labels=LABELS, policy="p.json", promote="male")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 99}', "newer fairloop"),
        ("[]", "no fairloop format"),
        ("{", "not a policy"),
        ('{"format": 1}', "no sound policy"),
    ],
)
def test_a_file_that_is_no_policy_of_ours_is_refused(content, message):
    with pytest.raises(FairloopError, match=message):
        fairloop.rerank(pd.DataFrame(), labels=LABELS, policy=write("p.json", content))
