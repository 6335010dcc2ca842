"""Other tools' lists. One list's oddity changes nothing for the others."""

from math import log2
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from fairloop.core.block import falling
from fairloop.core.config.read_options import ReadOptions
from fairloop.core.system.runner import Runner
from fairloop.data.lists import reader as reading
from fairloop.data.load import load
from tests.helpers import LABELS, as_lists, audit, frame, hint, listed, row, value, write

pytestmark = pytest.mark.usefixtures("here")
RERANK = "rerank recs.csv --labels labels.csv -o out.csv --strategy"


@pytest.fixture(scope="module")
def scored(small):
    lists = fairloop.recommend(**small, n=40).lists
    return lists[["user", "item"]].assign(score=lists.model_score.astype(float))


def loss(result):
    return result.metrics.query("stage == 'shown' and metric == 'score_loss'").value.item()


@pytest.mark.parametrize(
    ("name", "lists", "said"),
    [
        ("padding", {"u": ["0", "1"], "v": ["2", "3", "1"]}, "1 rows of recs.csv dropped: padding"),
        ("masked-score", {"u": ["m1", "m2"], "v": ["f2", "m1", "m2"]}, "1 rows of recs.csv dropped: masked"),
        ("podcasts-and-pads", {"u": ["f1", "m1"]}, "1 rows of recs.csv dropped: padding"),
    ],
)
def test_padding_and_masked_items_are_dropped_and_counted(case, cli, name, lists, said):
    case(name)
    assert said in cli(f"{RERANK} move-first")
    assert listed() == lists


def test_masked_ranks_leave_no_gap_and_a_service_drops_the_same():
    recs = frame({"a": {"F2": -np.inf, "M1": 2, "F1": 1, "-1": 0}, "b": {"F1": -1.7e308}}).assign(rank=[1, 2, 3, 4, 1])
    result = fairloop.rerank(recs, labels=LABELS, strategy="move-first")
    assert as_lists(result.lists) == {"a": ["F1", "M1"]}
    assert fairloop.Policy(result.policy, LABELS).rerank("a", ["F2", "M1", "F1", -1], [-np.inf, 2, 1, 0]) == [
        "F1",
        "M1",
    ]


def test_an_item_called_minus_one_is_real_where_the_labels_know_it():
    result = fairloop.rerank(frame({"a": "7 -1"}), labels={"7": "M", "-1": "F"}, strategy="move-first")
    assert as_lists(result.lists) == {"a": ["-1", "7"]}


@pytest.mark.parametrize(("place", "outlier"), [(39, -1e12), (0, 1e15)])
def test_one_outlier_hardly_changes_the_other_lists(small, scored, place, outlier):
    odd = scored.assign(score=scored.score.mask(scored.index == place, outlier))
    options = {"labels": small["labels"], "strategy": "target:0.5", "n": 10}
    plain, changed = (fairloop.rerank(recs, **options) for recs in (scored, odd))
    before, after = as_lists(plain.lists), as_lists(changed.lists)
    # A list that can no longer be lifted leaves its share to the next in line, and the search ends a little elsewhere.
    assert sum(before[user] != after[user] for user in before if user != "0") <= (0 if place else 0.15 * len(before))
    assert loss(changed) == pytest.approx(loss(plain), rel=0.02)


@pytest.mark.parametrize("change", [lambda s: s + 1000, lambda s: s - 0.3, lambda s: 50 * s - 1e6])
def test_the_cost_does_not_depend_on_the_scores_zero(small, scored, change):
    plain, moved = (
        fairloop.rerank(recs, labels=small["labels"], strategy="balanced")
        for recs in (scored, scored.assign(score=change(scored.score)))
    )
    assert 0.01 < loss(moved) == pytest.approx(loss(plain), rel=1e-6)


def test_a_pin_keeps_its_place_in_a_batch_and_in_a_service(case):
    case("pinned")
    write("labels.csv", "item,gender\npromo,male\nm1,male\nm2,male\nf1,female\n")
    others = pd.DataFrame({"user": "u2", "item": ["m1", "m2", "f1"], "rank": [1, 2, 3], "score": [2, 0.9, 0.25]})
    policy = fairloop.rerank(others, labels="labels.csv", strategy="target:0.28").policy
    batch = fairloop.rerank("recs.csv", labels="labels.csv", policy=policy)
    expected = ["promo", "m1", "f1", "m2"]
    assert (as_lists(batch.lists), batch.lists.model_score.tolist()) == ({"u1": expected}, [0.1, 0.9, 0.7, 0.8])
    service = fairloop.Policy(policy, "labels.csv")
    assert service.rerank("u1", ["promo", "m1", "m2", "f1"], [0.1, 0.9, 0.8, 0.7], ordered=True) == expected


@pytest.mark.parametrize("score", [-5, np.nan])
def test_only_the_list_whose_scores_disagree_goes_by_its_ranks(small, scored, score):
    ranked = scored.assign(rank=scored.groupby("user").cumcount() + 1)
    pinned = ranked.assign(score=ranked.score.mask(ranked.index == 0, score))
    plain = fairloop.rerank(ranked, labels=small["labels"], strategy="target:0.5")
    applied = fairloop.rerank(pinned, labels=small["labels"], policy=plain.policy)
    assert "In 1 of 300 lists" in applied.summary
    assert as_lists(applied.lists) | {"0": None} == as_lists(plain.lists) | {"0": None}
    own = pinned[pinned.user == "0"]
    served = fairloop.Policy(plain.policy, small["labels"]).rerank("0", own["item"], own.score, ordered=True)
    assert served == as_lists(applied.lists)["0"]
    assert fairloop.rerank(pinned, labels=small["labels"], strategy="target:0.5").policy.rule.by_score


def test_gaps_in_the_ranks_ask_what_they_mean(case, cli):
    case("rank-gaps")
    message = cli(f"{RERANK} move-first", fails=True)
    assert "recs.csv, line 3: user 'u1' has a gap in the ranks before 40" in message
    cli(f"{RERANK} move-first {hint(message)}")
    assert pd.read_csv("out.csv")[["item", "rank"]].to_numpy().tolist() == [
        ["f1", 1],
        ["m1", 40],
        ["f2", 90],
        ["f1", 2],
        ["m1", 55],
    ]
    as_places, as_order = (
        fairloop.audit(recs="recs.csv", labels="labels.csv", ranks=how) for how in ("places", "order")
    )
    women = 1 / log2(41) + 1 / log2(91) + 1 / log2(56)
    assert value(as_places, "exposure", "female", 10) == 0
    assert value(as_places, "exposure", "female", 90) == pytest.approx(women / (women + 1 + 1 / log2(3)))
    assert value(as_order, "exposure", "female", 3) == pytest.approx((2 / log2(3) + 0.5) / (2 / log2(3) + 2.5))


def test_a_list_that_starts_late_has_a_gap_and_ranks_may_start_at_zero():
    recs = frame({"a": "M1 F1", "b": "M1 F1"})
    with pytest.raises(FairloopError, match=r"row 3: .*--ranks places"):
        fairloop.audit(recs=recs.assign(rank=[1, 2, 3, 4]), labels=LABELS)
    with pytest.raises(FairloopError, match=r"rank 2\.5, which is no place"):
        fairloop.audit(recs=recs.assign(rank=[1, 2, 1, 2.5]), labels=LABELS, ranks="places")
    assert value(fairloop.audit(recs=recs.assign(rank=[0, 1, 0, 1]), labels=LABELS), "first_position", "female", 2) == 1


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("user,date,item,score\na,2024-01-01,M1,2\na,2024-01-01,F1,1\na,2024-01-02,M2,9\na,2024-01-02,F2,8\n", "date"),
        ("user,Shelf,item,rank\na,home,M1,1\na,radio,M2,1\na,radio,F2,2\na,home,F1,2\n", "Shelf"),
    ],
)
def test_a_listener_s_several_lists_are_not_merged(cli, content, column):
    write("recs.csv", content)
    LABELS.to_csv("labels.csv", index=False)
    message = cli(f"{RERANK} move-first", fails=True)
    assert hint(message) == f"--list-id {column}"
    for _ in range(2):  # the second replaces the first's output
        cli(f"{RERANK} move-first {hint(message)}")
    assert pd.read_csv("out.csv").groupby(column)["item"].agg(list).tolist() == [["F1", "M1"], ["F2", "M2"]]


def test_a_date_that_is_the_same_within_each_list_needs_no_option():
    recs = frame({"a": "M1 F1", "b": "F1"}).assign(date=["monday", "monday", "friday"])
    assert "date" in fairloop.rerank(recs, labels=LABELS, strategy="none").lists
    assert (
        len(fairloop.rerank(recs.assign(date=list("xyz")), labels=LABELS, strategy="none", list_id="user").lists) == 3
    )


def test_intervals_are_over_listeners_however_many_lists_each_has(small, scored, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_AT_ONCE", 5000)
    options = {"labels": small["labels"], "strategy": "target:0.5", "frontier": False}
    thrice = pd.concat([scored.assign(request=number) for number in range(3)]).sample(frac=1, random_state=0)
    once, repeated = (
        fairloop.audit(small["plays"], recs=scored, **options),
        fairloop.audit(small["plays"], recs=thrice, list_id="request", **options),
    )
    pd.testing.assert_frame_equal(repeated.metrics, once.metrics, atol=1e-7)
    pd.testing.assert_frame_equal(repeated.changes, once.changes, atol=1e-6)


def test_a_model_column_gives_one_recommender_for_each_value(case, cli):
    case("several-models")
    result = fairloop.audit(recs="recs.csv", labels="labels.csv", strategy=())
    shares = result.metrics.query("metric == 'share' and group == 'female' and k == 2 and stage == 'shown'")
    assert dict(zip(shares.model, shares.value, strict=True)) == {"als": 0.5, "pop": 0}
    assert "several recommenders (als, pop)" in cli(f"{RERANK} none", fails=True)


def test_recommenders_may_be_partitions_with_and_without_scores():
    write("recs/model=new/part-0.csv", "user,item,score\na,M1,1\na,F1,2\n")
    write("recs/model=old/part-0.csv", "user,item,score\na,M1,\na,F1,\n")
    metrics = fairloop.audit(recs="recs", labels=LABELS, strategy=(), frontier=False).metrics
    first = metrics.query("metric == 'first_position' and group == 'female' and k == 2 and stage == 'shown'")
    assert dict(zip(first.model, first.value, strict=True)) == {"new": 0, "old": 1}


def test_a_rating_is_the_score(case, cli):
    case("rating")
    cli(f"{RERANK} none")
    assert pd.read_csv("out.csv").model_score.tolist() == [4.8, 3.1, 1.2]


@pytest.mark.parametrize(("column", "best"), [("cosine_sim", "F1"), ("pClick_prob", "F1"), ("slot", "M1")])
def test_a_column_that_looks_like_the_score_or_the_rank_is_never_passed_over(cli, column, best):
    write("recs.csv", f"user,item,{column}\na,M2,2\na,F1,3\na,M1,1\n")
    LABELS.to_csv("labels.csv", index=False)
    cli(f"{RERANK} none {hint(cli(f'{RERANK} none', fails=True))}")
    assert listed()["a"][0] == best


def test_listed_items_that_the_listener_has_played_are_counted(case):
    case("heard-items")
    result = fairloop.audit("plays.csv", labels="labels.csv", recs="recs.csv", test="test.csv", shown=2)
    assert "4 of the 6 listed items in recs.csv are already in their listener's history" in result.summary
    assert "1 of the 3 listed items" in audit({"a": "M1 F1", "b": "M1"}, {"a": "M1", "b": "F1"}).summary
    assert "already in" not in audit({"a": "M1 F1"}, {"a": "M2"}).summary


def test_a_few_long_lists_take_only_their_own_room_and_are_ranked_as_if_alone(here):
    lengths = np.where(np.arange(5000) % 1000 == 7, 3000, 5)
    recs = pd.DataFrame(
        {"user": np.arange(5000).repeat(lengths), "item": np.concatenate([np.arange(n) for n in lengths])}
    )
    labels = {item: "F" if item % 1000 == 4 else "M" for item in range(3000)}
    data = load(ReadOptions(labels=labels), recs=[recs], runner=Runner(scratch=here))
    stored = data.lists["recs"]
    assert sum(stored.block(number).items.size for number in range(stored.blocks)) == len(recs)
    assert sum(file.stat().st_size for file in Path().rglob("*") if file.is_file()) < 8 * len(recs)
    lists = as_lists(fairloop.rerank(recs, labels=labels, strategy="balanced").lists)
    assert (lists["6"], lists["7"][:6], len(lists["7"])) == (list("40123"), ["4", "0", "1004", "1", "2004", "2"], 3000)
    result = fairloop.audit(recs=recs, labels=labels, strategy="target:0.5", frontier=False)
    assert row(result, "exposure", "female", 10, "target:0.5").value == pytest.approx(
        1 / sum(1 / np.log2(np.arange(2, 7))), abs=0.002
    )


def test_parts_whose_scores_need_32_and_64_bits_share_a_block(here):
    Path("recs").mkdir()
    for part, step in enumerate((1, 0.1)):
        lengths = [200, *[2] * 8191]
        rows = [
            (f"{part}-{user:04}", f"i{n}", (200 - n) * step) for user, count in enumerate(lengths) for n in range(count)
        ]
        pd.DataFrame(rows, columns=["user", "item", "score"]).to_parquet(f"recs/{part}.parquet")
    lists = fairloop.rerank("recs", labels={"i0": "male", "i1": "female"}, strategy="move-first").lists
    firsts = lists[lists["rank"] == 1]
    assert firsts["item"].tolist() == ["i1"] * 2 * 8192
    assert set(firsts["model_score"]) == {199, 199 * 0.1}


def test_a_blank_score_is_that_of_the_item_before():
    assert falling(np.array([9, np.nan, 5, np.nan, 7])).tolist() == [9, 9, 7, 5, 5]


def test_parts_with_plain_numbers_and_with_other_ids_name_the_same_listeners():
    write("recs/a.csv", "user,item,rank\n7,F1,1\n8,M1,1\n")
    write("recs/b.csv", "user,item,rank\n007,M2,1\n7,M1,2\nx,F2,1\n")
    lists = fairloop.rerank("recs", labels=LABELS, strategy="shift:0").lists
    assert as_lists(lists) == {"7": ["F1", "M1"], "8": ["M1"], "007": ["M2"], "x": ["F2"]}
