"""A split at a date, and the real later plays in the loop."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, value

pytestmark = pytest.mark.usefixtures("here")
QUICK = {"seeds": 1, "frontier": False, "k": 10, "by": "none", "figures": False, "export_format": "parquet"}
BY_HAND = pd.DataFrame(
    [
        ("a", "M1", "2020-01-01"),
        ("a", "M1", "2020-02-01"),
        ("b", "M1", "2020-01-01"),
        ("b", "M2", "2020-01-01"),
        ("c", "M2", "2020-01-01"),
        ("c", "M3", "2020-12-31"),  # too rare until the second period
        ("a", "M1", "2021-01-01"),  # the first period: a repeat, a find, and a newcomer
        ("a", "M2", "2021-01-01"),
        ("a", "F1", "2021-01-02"),
        ("late", "F1", "2021-01-03"),
        ("b", "F1", "2021-01-07"),  # the second
        ("b", "M3", "2021-01-11"),
    ],
    columns=["user", "item", "date"],
)
FILTER = {"labels": LABELS, "split_at": "2021-01-01", "min_item_users": 2, "min_user_items": 1}


def exported(name, folder="out"):
    return pd.read_parquet(f"{folder}/export/{name}.parquet")


def test_a_split_at_a_date_counts_only_the_earlier_plays_and_holds_out_later_finds():
    result = fairloop.audit(BY_HAND, **FILTER, **QUICK, model="pop", strategy=(), output="out")
    assert exported("seed-0/train").to_numpy().tolist() == [
        ["a", "M1", 2],
        ["b", "M1", 1],
        ["b", "M2", 1],
        ["c", "M2", 1],
    ]
    assert exported("seed-0/test").to_numpy().tolist() == [["a", "M2", 1]]
    assert sorted(count for what, count in result.info["data"]["counts"].items() if "later" in what) == [1, 3]


def test_each_round_trains_on_its_past_and_is_judged_on_the_next_period():
    seen = []

    def model(plays):
        seen.append(plays.toarray().tolist())
        return fairloop.Factors(np.ones((3, 1), np.float32), -np.arange(plays.shape[1], dtype=np.float32)[:, None])

    loop = {"organic": "replay", "rounds": 2, "choice": "random:play=0", "shown": 1}
    result = fairloop.simulate(BY_HAND, **FILTER, **QUICK | {"k": 1}, **loop, model=model, strategy=(), output="out")
    assert seen == [
        [[2, 0], [1, 1], [0, 1]],  # M1, M2
        [[1, 3, 1], [0, 1, 1], [0, 0, 1]],  # F1, M1, M2
        [[1, 3, 1, 0], [1, 1, 1, 1], [0, 0, 1, 1]],  # and M3
    ]
    # In round 1, b and c are shown F1, and a has heard everything. In the next period b finds F1 and M3.
    assert [value(result, "newcomers", round=round) for round in range(3)] == pytest.approx([0, 1, 1 / 2])
    assert (value(result, "recall", k=1, round=1), len(result.metrics.query("metric == 'ndcg' and round == 2"))) == (
        0.5,
        0,
    )
    assert "are 50.0% of what listeners really found" in result.summary


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": ["spread:0.6", "combined"], "retrain": "warm"},
        pytest.param(
            {"model": ["ease", "random"], "strategy": "target", "goal": "female>=history"}, marks=pytest.mark.slow
        ),
        pytest.param({"model": "ease", "strategy": "calibrated", "tune": True}, marks=pytest.mark.slow),
    ],
)
def test_changing_the_later_plays_leaves_the_earlier_lists_as_they_are(small, options):
    rng = np.random.default_rng(0)
    plays = small["plays"].sample(9000, replace=True, random_state=0)
    plays["day"] = np.maximum(rng.integers(0, 100, len(plays)), plays["item"] % 7 * 14)
    late = plays.day > 80
    other = plays[late].assign(item=rng.integers(0, 260, late.sum()), user=rng.integers(0, 400, late.sum()))
    for folder, rows in ("out", plays), ("other", pd.concat([plays[~late], other, other])):
        dated = rows.assign(date=pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.day, "D")).drop(columns="day")
        loop = {"split_at": "2020-03-01", "organic": "replay", "rounds": 2}  # days 60 to 79.5, and 79.5 to 99
        result = fairloop.simulate(**small | {"plays": dated}, **QUICK, **options, **loop, output=folder)
    for file in result.folder.glob("export/seed-0/round-*/*.lists.parquet"):
        name = str(file.relative_to("other/export").with_suffix(""))
        assert exported(name).equals(exported(name, "other")) == ("round-2" not in name), name
    assert (result.metrics.query("metric == 'newcomers' and group == 'all' and round == 1").value > 0).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split_at": "2019-01-01"}, "no play before it. The first is on 2020-01-01"),
        ({"split_at": "2022-01-01"}, "no play on or after it. The last is on 2021-01-11"),
        ({"split_at": "01/02/2021"}, "--split-at 01/02/2021"),
        ({"split_at": None, "organic": "replay"}, "Add --split-at"),
        ({"organic": "replay"}, "16 of the 20 periods up to the last play"),
        ({"split": "temporal"}, "--split cannot apply"),
        ({"organic": "replay", "choice": "taste"}, "must hide"),
        ({"organic": "replay", "vary": "rounds=3"}, "neither can vary"),
        ({"plays": BY_HAND[["user", "item"]]}, "--split-at needs times"),
    ],
)
def test_what_cannot_be_split_or_replayed_is_refused(options, message):
    with pytest.raises(FairloopError, match=message):
        fairloop.simulate(**{"plays": BY_HAND, **FILTER, **options})


def test_loaded_data_keeps_its_date():
    data = fairloop.load(BY_HAND, labels=LABELS, split_at="2021-01-01")
    quick = {"model": "pop", "strategy": (), "min_item_users": 2, "min_user_items": 1}
    assert fairloop.audit(data, **quick).metrics.equals(fairloop.audit(BY_HAND, **FILTER | quick).metrics)
    with pytest.raises(FairloopError, match="added up as they are read"):
        fairloop.audit(data, **quick, split_at="2020-06-01")


def test_a_spreadsheets_day_numbers_are_named_as_the_cause():
    plays = pd.DataFrame({"user": ["a", "a", "b"], "item": ["F1", "M1", "F1"], "timestamp": [45000, 45400, 45500]})
    with pytest.raises(FairloopError, match="plain numbers of up to 45500, such as a spreadsheet's day numbers"):
        fairloop.audit(plays, labels=LABELS, split_at="2024-01-01")
