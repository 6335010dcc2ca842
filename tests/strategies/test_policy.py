import json
import re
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
        "target:female=0.4,non-binary=0.05",
        "quota:1/3",
        "fair:0.5",
        "calibrated",
    ],
)
def test_a_saved_policy_gives_the_same_lists_in_bulk_and_one_at_a_time(small, lists, strategy):
    inputs = {"labels": small["labels"], "history": small["plays"]}
    fitted = as_lists(fairloop.rerank(lists, strategy=strategy, save_policy="policy.json", **inputs).lists)
    assert Path("policy.json").stat().st_size < 1000
    some = lists[lists.user < "15"]
    assert as_lists(fairloop.rerank(some, policy="policy.json", **inputs).lists) == {
        user: fitted[user] for user in set(some.user)
    }
    policy, played = (fairloop.Policy("policy.json", small["labels"]), small["plays"].groupby("user").item.agg(list))
    for user, own in some.groupby("user"):
        assert policy.rerank(user, own["item"], own.score, history=played[int(user)]) == fitted[user]


@pytest.mark.parametrize("scored", [True, False])
def test_the_sql_in_the_docs_gives_the_same_lists(small, lists, scored):
    recs = lists[["user", "item", "rank", *["score"] * scored]]
    ours = fairloop.rerank(recs, labels=small["labels"], strategy="target:0.6", save_policy="policy.json").lists
    [query] = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/strategies.md").read_text(), re.DOTALL)
    rule = json.loads(Path("policy.json").read_text())["rule"]
    database = duckdb.connect()
    database.register("recs", recs if scored else database.from_df(recs).project("*, 1 / log2(rank + 1) AS score").df())
    database.register("labels", small["labels"].astype({"item": str}))
    numbers = {name: rule["offsets"][0][name] for name in ("offset", "otherwise", "fraction")}
    theirs = database.execute(query, numbers | {"seed": rule["seed"]}).df()
    assert as_lists(theirs) == as_lists(ours) != as_lists(recs)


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
    fairloop.rerank(frame({"a": {"M1": 2, "F1": 1}}), labels=LABELS, strategy="target:0.6", save_policy="p.json")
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
