"""--where keeps the rows that meet a condition, in any format, and counts the rest."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, pairs, write

PLAYS = pd.DataFrame(
    {
        "user": ["007", "7", "7", "8"],
        "item": ["F1", "F2", "M1", "M2"],
        "Volume Level": [9, 10, None, 2.5],
        "limit_of": [10, 9, 1, 11],
        "day": pd.to_datetime(["2026-01-13", "2026-02-01", "2025-12-31", "2026-01-02"]),
        "device": ["car", "", "phone", "car"],
    }
)
FORMS = {
    "frame": lambda: PLAYS,
    "csv": lambda: PLAYS.to_csv("p.csv", index=False) or "p.csv",
    "German": lambda: PLAYS.to_csv("p.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y") or "p.csv",
    "parquet": lambda: PLAYS.to_parquet("p", partition_cols=["device"]) or "p",
    "json": lambda: PLAYS.to_json("p.json", orient="records", date_format="iso") or "p.json",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_a_condition_means_the_same_in_every_format(here, form):
    source = FORMS[form]()
    for condition, kept in {
        "volume_level > 8.5": "F1 F2",
        '"volume level" < limit_of': "F1 M2",
        "volume_level is null or user = '007'": "F1 M1",
        "day >= '2026-01-03'": "F1 F2",
        "device <> 'car'": "M1",
        "device is null": "F2",
    }.items():
        data = fairloop.load(source, where=f"Plays: {condition}")
        assert sorted(item for _, item in pairs(data)) == kept.split(), condition
        assert data.readings[0].dropped == {"left out by --where": 4 - len(kept.split())}


def test_conditions_add_up_and_each_input_has_its_own():
    where = ["plays: device = 'car'", "plays: limit_of > 9", "labels: item <> 'F1'"]
    found = fairloop.inspect(PLAYS, labels=LABELS, where=where)
    assert (found["plays"], found["groups"]["unlabelled"], found["inputs"][0]["unused"]) == (
        2,
        1,
        ("day", "Volume Level"),
    )


def test_a_row_that_is_left_out_need_not_be_sound(here):
    write("p.csv", "user,item,plays\nu,F1,2\n,M1,many\n")
    assert pairs(fairloop.load("p.csv", where="plays: user is not null")) == {("u", "F1"): 2}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("limit_of > 1", "write INPUT: CONDITION"),
        ("plays: planet = 3", "has no column planet, only user, item"),
        ("plays: limit_of >", "syntax error"),
        ("plays: device > 3", "Cannot compare"),
        ("plays: limit_of > 99", "no rows to use; 4 dropped: left out by --where"),
        ("plays: item in (select * from read_csv('labels.csv'))", "own columns only"),
        ("plays: true); copy (select 1) to 'made.csv'; select (1", "own columns only|Only SELECT"),
        ("plays: row_number() over () = 1", "own columns only"),
        ("test: limit_of > 1", "there is no such input"),
    ],
)
def test_a_condition_that_cannot_work_is_refused(here, where, message):
    with pytest.raises(FairloopError, match=message):
        fairloop.load(PLAYS, where=where)
    assert not Path("made.csv").exists()


CELLS = {
    "timestamp": ["1772442000", "1772528400", "2026-03-02T23:00:00-08:00", "0", "20260302", "13/03/2026", ""],
    "note": ["2026-03-02", "launch", ""],
    "label": ["0", "1", "2", "EMI"],
    "score": ["0.5", "1,5", "2", "\\N", "3.25"],
    "event": ["play", "skip"],
}


def outcome(function):
    try:
        return function()
    except FairloopError:
        return "refused"


@settings(max_examples=30)
@given(st.data(), st.sampled_from(list(CELLS)))
@pytest.mark.slow
def test_the_order_of_the_rows_changes_neither_a_result_nor_a_refusal(tmp_path_factory, data, column):
    kinds = data.draw(st.lists(st.sampled_from(CELLS[column]), min_size=2, max_size=3))
    rows = [
        f"u{n};{item};{rank};{kinds[n % len(kinds)]}\n"
        for n in range(60)
        for rank, item in enumerate(["F1", f"M{1 + n % 3}"])
    ]
    file, found = tmp_path_factory.mktemp("rows") / "rows.csv", []
    by = [column] if column in ("timestamp", "note") else []

    def as_lists():
        result = fairloop.audit(recs=file, labels=LABELS, by=by, strategy=(), frontier=False)
        return result.metrics.to_csv(), result.segments.to_csv()

    def as_plays():
        loaded = fairloop.load(file, split="temporal" if column == "timestamp" else None)
        return pairs(loaded), str(loaded.times)

    for order in rows, rows[2:] + rows[:2], data.draw(st.permutations(rows)):
        file.write_text(f"user;item;rank;{column}\n" + "".join(order))
        found.append((outcome(as_lists) if by or column == "score" else None, outcome(as_plays)))
    assert found[0] == found[1] == found[2]


def test_rerank_takes_a_condition_on_its_lists():
    recs = pd.DataFrame({"user": "u", "item": ["M1", "F1", "F2"], "position": [0, 1, -1]})
    assert len(fairloop.rerank(recs, labels=LABELS, strategy="move-first", where="recs: position >= 0").lists) == 2


@pytest.mark.parametrize(
    ("versions", "condition"), [("8.10 8.1", "= '8.10'"), ("8.9.1 ", "is not null"), ("8.1 9", "like '8%'")]
)
def test_a_version_is_text(versions, condition):
    plays = pd.DataFrame({"user": "u", "item": ["F1", "M1"], "version": versions.split(" ")})
    assert pairs(fairloop.load(plays, where=f"plays: version {condition}")) == {("u", "F1"): 1}
