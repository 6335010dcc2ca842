"""Logs, and results by segment, against plain pandas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairloop
from benchmarks.logs import generated_log
from fairloop import FairloopError
from tests.helpers import LABELS, audit, row, value, write

pytestmark = pytest.mark.usefixtures("here")
LOG = {"list_id": "request", "clicks": "clicked", "frontier": False}


@pytest.fixture(scope="module")
def world(small):
    log = generated_log(small["labels"], listeners=300, lists=1500, seed=1)
    people = pd.DataFrame(
        {"user": range(295), "country": ["SE"] * 150 + ["us"] * 30 + ["US"] * 90 + ["FI", "NO"] * 12 + [""]}
    )
    plays = small["plays"]
    return {
        "plays": plays[plays.index % 5 > 0],
        "test": plays[plays.index % 5 == 0],
        "labels": small["labels"],
        "recs": log,
    }, people


def exposure(log, labels):
    known = log.merge(labels.query("gender != ''")).assign(w=lambda rows: 1 / np.log2(rows["rank"] + 1.0))
    by_user = known.assign(top=known.w * (known.gender == "female")).groupby("user")[["top", "w"]].sum()
    share = by_user.top.sum() / by_user.w.sum()
    half = 1.959964 * (by_user.top - share * by_user.w).std() / by_user.w.mean() / np.sqrt(len(by_user))
    women = known[known.gender == "female"]
    return share, share - half, women.clicked.sum() / known.clicked.sum(), women.clicked.sum() / women.w.sum()


def test_each_segment_equals_pandas_and_an_audit_of_it_alone_and_they_add_up(world):
    inputs, people = world
    log = inputs["recs"].assign(country=inputs["recs"].user.map(people.set_index("user").country.str.upper()))
    log["country"] = log.country.where(log.country.isin(["SE", "US"]), "others")
    policy = fairloop.rerank(inputs["recs"], labels=inputs["labels"], strategy="spread:0.5", list_id="request").policy
    options = {**LOG, "policy": policy, "frozen": True, "exclude": "none"}
    whole = fairloop.audit(**inputs, **options, listeners=people, by=["surface", "country", "Surface,country", "date"])
    log["date"] = log.date.astype(str)
    for by in "surface", "country", "date":
        segments = whole.segments[whole.segments.by == by]
        assert set(segments.segment) == set(log[by])
        for name, own in list(log.groupby(by))[:3]:
            found = segments[segments.segment == name].set_index(["strategy", "metric", "group"]).sort_index()
            women = found.loc["none"].xs("female", level="group")
            ours = women.value["exposure"], women.low["exposure"], women.value["click_share"], women.value["click_rate"]
            assert ours == pytest.approx(exposure(own, inputs["labels"]), abs=1e-6)
            assert found.listeners["none", "changed", "all"] == own.user.nunique()
            test = inputs["test"][inputs["test"].user.isin(own.user)]
            alone = fairloop.audit(**inputs | {"recs": own.drop(columns="country"), "test": test}, **options, by="none")
            for (strategy, metric, group), one in found.iterrows():
                expected = row(alone, metric, group, 10, strategy)
                if by != "country" or metric != "ndcg":  # there, listeners without a list count, as in the whole
                    assert one.value == pytest.approx(expected.value, abs=1e-6)
                    assert metric == "missing" or one.high == pytest.approx(expected.high, abs=1e-6)
            change = row(alone, "exposure", "female", 10, "policy", table="changes")
            ours = found.loc["policy", "exposure", "female"]
            assert (ours.change, ours.change_low) == pytest.approx((change.change, change.low), abs=1e-6)
    changed = (
        whole.segments.query("strategy == 'policy' and metric == 'changed' and by == 'surface'")
        .set_index("segment")
        .value
    )
    lists = log.groupby("surface").request.nunique()
    assert (changed * lists).sum() / lists.sum() == pytest.approx(value(whole, "changed", k=10, strategy="policy"))
    assert "home, SE" in set(whole.segments.segment)


def test_repeating_every_list_leaves_the_intervals_as_wide(world):
    log, labels = world[0]["recs"], world[0]["labels"]
    once, twice = (
        fairloop.audit(recs=recs, labels=labels, **LOG, by="surface", strategy="balanced")
        for recs in (log, pd.concat([log, log.assign(request=log.request + 10**6)]).sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(once.segments, twice.segments, atol=1e-7)
    assert row(once, "exposure", "female", 10).low == pytest.approx(row(twice, "exposure", "female", 10).low)


def test_histories_give_three_breakdowns_in_the_first_and_the_last_round(small):
    result = fairloop.simulate(
        **small, strategy=["target:0.5", "div1"], rounds=2, seeds=1, export=True, output="out", figures=False
    )
    train = pd.read_csv("out/export/seed-0/train.csv").merge(small["labels"])
    train["popularity"] = train.groupby("item").plays.transform("sum")
    share = train.query("gender != ''").assign(p=lambda rows: rows.gender != "male").groupby("user").p.mean()
    expected = {
        "activity": pd.qcut(train.groupby("user").size(), 4, labels=False),
        "mainstream": pd.qcut(train.groupby("user").popularity.mean(), 4, labels=False),
        "history-share": (share > 0) * 1 + (share >= 0.25) + (share >= 0.5),
    }
    assert set(result.segments["round"]) == {0, 2}
    none, own = (
        pd.read_csv(f"out/export/seed-0/round-2/als.{name}.listeners.csv", index_col="user")["ndcg/all"]
        for name in ("none", "div1")
    )
    last = result.segments.query("round == 2 and stage == 'shown' and strategy == 'div1' and metric == 'ndcg'")
    for by, codes in expected.items():
        large, found = codes.value_counts().sort_index() >= 20, last[(last.by == by) & (last.segment != "others")]
        assert found.value.tolist() == pytest.approx(own.groupby(codes).mean()[large].tolist(), abs=1e-6)
        assert found.change.tolist() == pytest.approx(
            (own.groupby(codes).mean() - none.groupby(codes).mean())[large].tolist(), abs=1e-6
        )


def test_no_segment_of_fewer_than_20_listeners_is_in_any_file(world):
    inputs, _ = world
    log = inputs["recs"].assign(shelf=lambda rows: np.where(rows.user < 19, "rare-marker", "usual"))
    people = pd.DataFrame({"user": range(300), "town": [f"marker{n}" if n < 5 else "big" for n in range(300)]})
    result = fairloop.audit(
        recs=log, labels=inputs["labels"], **LOG, listeners=people, by=["shelf", "town"], output="out", figures=False
    )
    assert set(result.segments.segment) == {"home", "radio", "search"}  # the total less the large ones would tell
    assert not [
        file
        for file in Path("out").glob("*.*")
        if b"rare-marker" in file.read_bytes() or b"marker3" in file.read_bytes()
    ]


@pytest.mark.parametrize(
    ("days", "spelling", "first", "count"),
    [(60, "%d.%m.%Y", "2024-01-01", 60), (61, "%Y%m%d", "week of 2024-01-01", 9), (430, "%b %d, %Y", "2024-01", 15)],
)
def test_dates_become_days_weeks_or_months(days, spelling, first, count):
    dates = pd.date_range("2024-01-01", periods=days).strftime(spelling)
    log = pd.DataFrame([(user, date, "F1") for user in range(20) for date in dates], columns=["user", "day", "item"])
    found = fairloop.audit(
        recs=log, labels=LABELS, list_id="day", by="date", strategy=(), frontier=False
    ).segments.segment
    assert (found.iloc[0], found.nunique()) == (first, count)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "shelf"}, "name a column of the lists or of --listeners"),
        ({"by": "activity"}, "needs the listeners' history"),
        ({"by": "clicked"}, "A segment must hold whole lists"),
        ({"clicks": "surface"}, "row 1: surface .* is no count of clicks"),
        ({"listeners": pd.DataFrame({"user": [1, 2, 1], "age": [3, 4, 5]})}, "row 3: this user has another age"),
        ({"require": "exposure>0.4"}, "write METRIC"),
        ({"require": "exposure:blue>=0.4"}, "no group blue"),
    ],
)
def test_what_cannot_be_meant_is_refused(world, options, message):
    with pytest.raises(FairloopError, match=message):
        fairloop.audit(recs=world[0]["recs"], labels=world[0]["labels"], **LOG | options)


def test_more_than_200_segments_are_refused():
    log = pd.DataFrame(
        [(user, f"s{shelf}", "F1") for user in range(20) for shelf in range(201)], columns=["user", "shelf", "item"]
    )
    with pytest.raises(FairloopError, match="201 segments"):
        fairloop.audit(recs=log, labels=LABELS, list_id="shelf", by="shelf")


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_rerank_writes_the_other_columns_beside_their_items(output):
    write("log.csv", 'user,request,item,position,group,title\na,1,M1,1,A,"x, y"\na,1,F1,3,A,007\na,2,M2,1,B,\n')
    for _ in range(2):  # its own output may be replaced
        lists = fairloop.rerank(
            "log.csv", labels=LABELS, strategy="move-first", list_id="request", ranks="places", output=output
        ).lists
    assert lists.drop(columns="model_score").to_numpy().tolist() == [
        ["a", "F1", 1, "female", "1", "A", "007"],
        ["a", "M1", 3, "male", "1", "A", "x, y"],
        ["a", "M2", 1, "male", "2", "B", ""],
    ]
    assert list(lists)[5:] == ["request", "given_group", "title"]


def test_recommenders_and_strategies_are_compared_in_pairs(small):
    plays, rng = small["plays"], np.random.default_rng(0)
    inputs = {"plays": plays[plays.index % 5 > 0], "labels": small["labels"]}
    recs = {name: fairloop.recommend(**inputs, model=name, n=20).lists for name in ("pop", "ease")}
    long = pd.DataFrame(
        {"user": "7", "item": list(map(str, rng.permutation(200))), "rank": range(1, 201)}
    )  # in a block apart
    recs["ease"] = pd.concat([recs["ease"].query("user != '7'")[["user", "item", "rank"]], long])
    fairloop.audit(
        **inputs,
        test=plays[plays.index % 5 == 0],
        recs=recs,
        strategy=["balanced", "shift:3"],
        export=True,
        output="out",
        figures=False,
    )
    result = fairloop.open_run("out")

    def ndcg(name):
        return pd.read_csv(f"out/export/seed-0/round-0/{name}.listeners.csv", index_col="user")["ndcg/all"].dropna()

    for found, difference in (
        (result.comparisons.query("strategy == 'none' and against == 'pop'"), ndcg("ease.none") - ndcg("pop.none")),
        (result.pairs.query("model == 'ease' and against == 'balanced'"), ndcg("ease.shift-3") - ndcg("ease.balanced")),
    ):
        [one] = found.query("metric == 'ndcg'").itertuples()
        assert (one.change, one.high - one.change) == pytest.approx(
            (difference.mean(), 1.959964 * difference.sem()), abs=1e-6
        )
    before, after = ndcg("ease.none"), ndcg("ease.balanced")
    needed = 7.8489 * (before.var() + after.var()) / (after - before).mean() ** 2
    found = result.changes.query("model == 'ease' and strategy == 'balanced' and metric == 'ndcg'")
    assert found.arm_size.item() == pytest.approx(needed, rel=1e-3, abs=1)


def test_the_rest_is_the_exposure_of_all_other_lists_however_many_each_listener_has():
    """Everybody has one list on `rare` and on `radio`, and eight on `home`, so `home` weighs most in the rest."""
    shown = {"rare": ["M1", "M2"], "radio": ["M1", "F1"], "home": ["F1", "F2"]}
    log = pd.DataFrame(
        [
            (user, request, surface, item, rank)
            for user in range(40)
            for request, surface in enumerate(["rare", "radio", *["home"] * 8])
            for rank, item in enumerate(shown[surface], 1)
        ],
        columns=["user", "request", "surface", "item", "rank"],
    )
    result = fairloop.audit(recs=log, labels=LABELS, list_id="request", strategy=(), attention="flat", frontier=False)
    worst = result.answers["worst_served"]
    assert (worst["segment"], worst["rest"]) == ("rare", pytest.approx(17 / 18))
    rows = result.segments.query("metric == 'exposure' and group == 'female'")
    assert dict(zip(rows.segment, rows.weight, strict=True)) == {"home": 0.8, "radio": 0.1, "rare": 0.1}


def test_the_weights_do_not_tell_of_the_one_listener_without_a_history():
    lists, history = dict.fromkeys(range(200), "F1 M1"), dict.fromkeys(range(1, 200), "F2")
    people = pd.DataFrame({"user": range(200), "country": ["SE"] * 50 + ["US"] * 70 + ["FI"] * 80})
    rows = audit(lists, history, listeners=people, by="country").segments.query("by == 'country' and group == 'female'")
    exposure, gap = (rows[rows.metric == metric] for metric in ("exposure", "exposure_gap"))
    assert exposure.listeners.sum() == gap.listeners.sum() + 1
    assert exposure.weight.tolist() == gap.weight.tolist() == [0.4, 0.25, 0.35]
