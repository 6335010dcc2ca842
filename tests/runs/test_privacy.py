"""No listener's id is in a run folder, export/ aside."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, frame, write
from tests.report.test_answers import crowd

MARK = "qzx9"


def leaks():
    files = [file for file in Path("out").rglob("*") if file.is_file() and "export" not in file.parts]
    return [file for file in files if MARK.encode() in file.read_bytes().lower() or MARK in str(file)]


@pytest.fixture
def provoking(here):
    """Inputs that call for every note: near misses of ids, cold listeners, pins, heard items, and more."""
    users = [f"{name}7@{MARK}.org" for name in ("user", "User", "0user", "cold")]
    items = ["M1", "F1", "M2", "U1", "F2"]
    for user in users[:1] + users[2:3]:
        write(f"plays/user={user}/part.csv", f"artist,{users[1]}\nm1,\nF1,\n\nnova,\n")
    recs = pd.DataFrame([(user, item) for user in users for item in items], columns=["user", "artist"])
    recs.assign(rank=[1, 2, 3, 4, 5] * 4, score=[0, 3, 2, 1, "-inf"] * 4, note=recs.user).to_csv(
        "recs.csv", index=False
    )
    Path("test.csv.gz").write_bytes(gzip.compress(f"user,artist,plays\n{users[0]},M2,1\n{users[3]},M3,0\n".encode()))
    labels = LABELS.rename(columns={"item": "name"})
    pd.concat([labels, pd.DataFrame({"name": "Nova", "gender": ["F", "M"]})]).to_csv("labels.csv", index=False)
    return "audit plays --recs recs.csv --test test.csv.gz --labels labels.csv --min-item-users 2 --export -o out"


def test_no_note_holds_a_listener_s_id(provoking, cli):
    said = cli(provoking)
    for note in (
        "kept apart",
        "not in the history",
        "already in",
        "do not follow",
        "ambiguous",
        "two ways",
        "masked",
        "did not apply",
        "Each row is one listen",
        "named for listeners",
    ):
        assert note in said
    assert MARK in Path("out/export/seed-0/train.csv").read_text()
    assert not leaks()


def test_a_run_that_fails_leaves_no_id(provoking, cli):
    write("fail.py", "def loudly(candidates): raise KeyError(candidates.users)")
    assert MARK in cli(f"{provoking} --strategy fail.py:loudly", fails=True)
    assert Path("out/run.json").exists()
    assert not leaks()


def test_a_listener_s_id_never_names_a_recommender():
    recs = pd.DataFrame({"user": ["ann", "bob"], "item": "F1", "model": ["ann", "bob"]})
    with pytest.raises(FairloopError, match="holds listeners' ids"):
        fairloop.audit(recs=recs, labels=LABELS)


QUICK = {"labels": LABELS, "frontier": False, "strategy": ()}


def test_one_listener_with_held_out_plays_gets_no_figure_and_a_count_is_that_of_its_metric():
    users = [f"u{number}" for number in range(300)]
    listeners = pd.DataFrame({"user": users, "country": np.repeat(["SE", "DE", "FR"], 100)})
    test = pd.DataFrame({"user": [users[0], *users[100:130], *users[200:250]], "item": "F1"})
    found = fairloop.audit(recs=frame(dict.fromkeys(users, "M1 F1")), test=test, listeners=listeners, **QUICK).segments
    counts = found.set_index(["metric", "group", "segment"]).listeners.sort_index()
    assert counts["ndcg", "all"].to_dict() == {"FR": 50}  # or the total less DE and FR would be that of SE
    assert counts["exposure", "female"].to_dict() == {"DE": 100, "FR": 100, "SE": 100}


def test_the_only_listener_of_a_country_is_pooled_with_the_next_smallest():
    users = [f"u{number}" for number in range(91)]
    listeners = pd.DataFrame({"user": users, "country": np.repeat(["SE", "DE", "IS"], [60, 30, 1])})
    found = fairloop.audit(recs=frame(dict.fromkeys(users, "M1 F1")), listeners=listeners, **QUICK).segments
    assert dict(zip(found.segment, found.listeners, strict=True)) == {"SE": 60, "others": 31}


@pytest.mark.parametrize("number", [lambda n: f"{MARK}-{n}", lambda n: 77_001 + n])
def test_ids_in_another_column_or_in_a_condition_stay_out_of_the_folder(here, number):
    users = list(map(number, range(90)))
    listeners = pd.DataFrame(
        {"user": users, "invited_by": np.repeat(users[:3], 30), "age": np.repeat([20, 30, 40], 30)}
    )
    recs = frame(dict.fromkeys(users, "M1 F1")).assign(friend=users[4])
    options = {"goal": "female>=0.3 each invited_by", "by": ["invited_by", "age", "friend"], "figures": False}
    where = [f"recs: user <> '{users[5]}'", "listeners: age < 99"]
    found = fairloop.audit(recs=recs, listeners=listeners, where=where, output="out", **QUICK | options)
    assert set(found.segments.by) == {"age"}
    assert found.info["settings"]["where"] == ["recs: (a condition on listeners)", "listeners: age < 99"]
    texts = [
        file.read_text()
        for file in Path("out").glob("*.*")
        if file.suffix in (".csv", ".html") or file.name == "run.json"
    ]
    assert not [user for user in users[:6] for text in texts if re.search(rf"(?<![\w.]){user}(?!\w)", text)]


def test_a_recommender_with_a_few_listeners_beside_one_with_many_is_refused():
    recs = pd.concat([frame(crowd("F1")).assign(model="old"), frame(crowd("M1", size=2)).assign(model="new")])
    with pytest.raises(FairloopError, match="new has lists for only 2 listeners"):
        fairloop.audit(recs=recs, **QUICK)
    assert fairloop.audit(recs=recs, where="recs: model <> 'new'", **QUICK).answers["exposure"]["value"] == 1


@settings(max_examples=15)
@given(st.lists(st.sampled_from([1, 4, 19, 20, 55]), min_size=3, max_size=5), st.integers(0, 999))
@pytest.mark.slow
def test_no_figure_and_no_total_less_its_segments_rests_on_fewer_than_20(sizes, seed):
    """Who is behind each figure is worked out from the inputs alone."""
    rng, countries = np.random.default_rng(seed), np.repeat([f"c{n}" for n in range(len(sizes))], sizes)
    countries = np.append(countries, ["large"] * 40)
    people = pd.DataFrame({"user": [f"u{n}" for n in range(len(countries))], "country": countries})
    people["sees_label"], people["holds_out"] = rng.random((2, len(people))) < rng.choice([0.1, 0.5, 1], (2, 1))
    people["long"] = rng.random(len(people)) < rng.choice([0.05, 0.6])
    lists = {
        one.user: ["U1", *(["M1", "F1"] if one.sees_label else ["U2", "U3"]), *(["U4"] * one.long)]
        for one in people.itertuples()
    }
    test = pd.DataFrame({"user": [*people.user[people.holds_out], "u0"], "item": "U1"})
    people.loc[0, "holds_out"] = True
    inputs = {"recs": frame(lists), "test": test, "listeners": people[["user", "country"]], "labels": LABELS}
    result = fairloop.audit(**inputs, goal="female>=0.6 each country", strategy="target")
    behind = {"exposure": people.sees_label, "ndcg": people.holds_out}
    for metric, flags in behind.items():
        for table in result.metrics, result.changes:
            assert ((table.metric == metric) & (table.group != "unlabelled")).any() == (flags.sum() >= 20)
        assert result.frontier[metric].notna().any() == (flags.sum() >= 20)
        rows = result.segments.query("metric == @metric and group in ('all', 'female') and strategy == 'none'")
        counts = flags.groupby(people.country).sum()
        named = rows[rows.segment != "others"]
        assert named.listeners.tolist() == counts[named.segment].tolist()
        assert (rows.listeners >= 20).all()
        assert rows.empty or not 0 < flags.sum() - rows.listeners.sum() < 20
    assert result.changes.query("metric == 'ndcg'").worst_tenth.isna().all() or people.holds_out.sum() > 190
    assert (4 in set(result.run.tables["places"].place)) == (people.long.sum() >= 20)
    shown = result.goals.query("strategy == 'none'").dropna(subset="value").segment
    sizes = people.country.map(people.country.value_counts())
    counts = people.sees_label.groupby(people.country.where(sizes >= 50, "others")).sum()
    assert (counts[shown] >= 20).all()
    assert shown.empty or not 0 < counts.drop(shown).sum() < 20


def test_one_listeners_history_or_list_is_not_published_nor_the_id_of_one_without_a_list():
    lists = crowd("U1 U2", size=90) | {"u0": "F1 M1"}
    listeners = pd.DataFrame({"id": [*lists, "user-90001"], "from_whom": ["user-90001"] * 45 + ["ad"] * 46})
    where = ["listeners: id <> 'user-5'", "listeners: from_whom is not null"]
    found = fairloop.audit(frame({"u1": "F2 U3"}), recs=frame(lists), listeners=listeners, where=where, **QUICK)
    assert set(found.run.tables["places"].group) == {"unlabelled"}
    assert (found.info["data"]["plays"], found.to_label.plays.sum()) == (0, 0)
    assert set(found.segments.query("by == 'from_whom'").segment) == {"ad", "others"}
    assert found.info["settings"]["where"] == ["listeners: (a condition on listeners)", where[1]]


def test_an_option_that_names_a_listener_is_refused():
    with pytest.raises(FairloopError, match="--same names a listener"):
        fairloop.audit(recs=frame({"user-0001": "F1"}), same="owner:user-0001=x", **QUICK)
