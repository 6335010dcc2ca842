from math import log2
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairloop
from benchmarks import advice, quality, sampling
from fairloop.metrics.sampling import chances_of
from tests.helpers import LABELS, frame, row, value

pytestmark = pytest.mark.usefixtures("here")
QUICK = {"strategy": (), "frontier": False}


@pytest.fixture(scope="module")
def world():
    data = fairloop.generate(1500, 900, 30_000, unlabelled=0)
    labels = data.labels_table().to_pandas()
    lists = fairloop.recommend(data.plays_table(), labels=labels, factors=16, regularization=2).lists
    inputs = {"recs": lists, "labels": labels[labels.index % 5 == 0], **QUICK}
    drawn = fairloop.audit(**inputs, label_sample=80).label_sample
    filled = drawn.assign(gender=labels.gender[drawn.artist.astype(int)].tolist())
    return inputs, filled, value(fairloop.audit(**inputs | {"labels": labels}), "exposure", "female", 10)


def test_chances_are_proportional_and_the_largest_are_certain():
    assert chances_of(np.array([100.0, 10, 4, 3, 2, 1]), 3) == pytest.approx([1, 1, 0.4, 0.3, 0.2, 0.1])
    assert chances_of(np.array([2.0, 1]), 5).tolist() == [1, 1]


def test_a_band_is_not_missing_and_a_census_gives_the_exact_answer():
    labels = pd.DataFrame(
        {"item": ["F1", "M1", "B1", "B2", "X1"], "gender": ["f", "m", "Band", "Not applicable", "mixed"]}
    )
    inputs = {"recs": frame({"a": "U1 F1 B1", "b": "M1 U2 U3", "c": "B2 X1"}), "labels": labels, **QUICK}
    first, w = fairloop.audit(**inputs), 1 / log2(3)
    assert set(first.to_label.artist) == set(first.label_sample.artist) == {"U1", "U2", "U3"}
    assert value(first, "missing", k=3) == pytest.approx((1.5 + w) / (4 + 3 * w))
    result = fairloop.audit(**inputs, sampled=first.label_sample.assign(gender=["male", "female", "band"]))
    assert value(result, "exposure_estimate", "female") == pytest.approx(w / (1 + w))
    assert value(result, "exposure_of_all_estimate", "female") == pytest.approx(2 * w / (4 + 3 * w))


def test_the_estimate_is_horvitz_and_thompsons_and_blanks_widen_it_by_all_that_they_could_be(world):
    inputs, filled, truth = world
    result = fairloop.audit(**inputs, sampled=filled)
    exposure = result.artist_exposure.set_index("artist").none
    stands_for = exposure[filled.artist].to_numpy() / filled.chance
    full = row(result, "exposure_of_all_estimate", "female")
    assert len(filled) == 80
    assert full.value == pytest.approx(
        value(result, "exposure_of_all", "female", 10) + stands_for[filled.gender == "female"].sum()
    )
    assert full.low < truth < full.high
    blank = filled.index % 4 == 0
    part = row(
        fairloop.audit(**inputs, sampled=filled.assign(gender=filled.gender.mask(blank, ""))),
        "exposure_of_all_estimate",
        "female",
    )
    assert (part.high - part.low) - (full.high - full.low) == pytest.approx(stands_for[blank].sum(), abs=0.015)


def test_artists_who_had_no_chance_widen_the_interval(world):
    inputs, filled, _ = world
    new = inputs["recs"].assign(item=lambda rows: rows["item"].mask(rows["rank"] == 1, "newcomer"))
    before, after = (
        row(fairloop.audit(**inputs | {"recs": recs}, sampled=filled), "exposure_of_all_estimate", "female")
        for recs in (inputs["recs"], new)
    )
    assert after.high - after.low > before.high - before.low + 0.15  # the first place holds 22%


def test_a_deleted_row_counts_as_a_blank_one(world):
    inputs, filled, _ = world
    gone = filled.index >= 70
    deleted, blank = (
        row(fairloop.audit(**inputs, sampled=sample), "exposure_estimate", "female")
        for sample in (filled[~gone], filled.assign(gender=filled.gender.mask(gone, "")))
    )
    assert deleted.value == pytest.approx(blank.value)
    assert (deleted.low, deleted.high) == pytest.approx((blank.low, blank.high), abs=0.02)
    assert deleted.high - deleted.low > 0.15


def test_a_sample_stays_usable_and_is_topped_up_once_the_top_artists_are_labelled(world):
    inputs, filled, truth = world
    genders = inputs["recs"].drop_duplicates("item").set_index("item").group
    top = fairloop.audit(**inputs).to_label[:25]
    more = inputs | {"labels": [inputs["labels"], top.assign(gender=top.artist.map(genders))]}
    result = fairloop.audit(**more, sampled=filled, label_sample=80)
    estimate, fresh = row(result, "exposure_estimate", "female"), result.label_sample.set_index("artist")
    assert estimate.low < truth < estimate.high
    since = filled.artist.isin(top.artist)
    assert f"{since.sum()} rows of the sampled dropped: labelled since." in result.summary.replace(" table", "")
    assert set(filled.artist[~since]) <= set(fresh.index)  # the smaller rest only raises their chances
    assert fresh.gender[fresh.gender != ""].to_dict() == filled[~since].set_index("artist").gender.to_dict()
    answered = result.to_label.query("gender != ''")
    assert set(answered.artist) == set(filled[~since & (filled.chance == 1)].artist)


def test_a_segments_estimate_is_that_of_its_lists_alone(world):
    inputs, filled, _ = world
    recs = inputs["recs"].assign(half=inputs["recs"].user.astype(int) % 2)
    people = recs[["user", "half"]].drop_duplicates()
    alone = row(
        fairloop.audit(**inputs | {"recs": recs[recs.half == 1]}, sampled=filled), "exposure_estimate", "female"
    )
    for given in {"recs": recs, "by": "half"}, {"listeners": people}:
        rows = fairloop.audit(**inputs | given, sampled=filled).segments
        [found] = rows.query("metric == 'exposure_estimate' and group == 'female' and segment == '1'").itertuples()
        assert (found.value, found.low, found.high) == pytest.approx((alone.value, alone.low, alone.high))


def test_under_credit_any_the_sample_asks_for_the_guests():
    credits = {"t1": "M1 U1", "t2": "M1 U2", "t3": "U3 M1", "t4": "F1 U4", "t5": "M2"}
    tracks = pd.DataFrame(
        [(track, one) for track, own in credits.items() for one in own.split()], columns=["track", "artist"]
    )
    recs = pd.DataFrame({"user": list("abcde"), "track": list(credits), "rank": 1})
    labels = LABELS.rename(columns={"item": "artist"})
    inputs = {"recs": recs, "items": tracks, "labels": labels, "credit": "any", **QUICK}
    drawn = fairloop.audit(**inputs).label_sample
    assert drawn.artist.tolist() == ["U1", "U2", "U3"]
    result = fairloop.audit(**inputs, sampled=drawn.assign(gender=["female", "band", "band"]))
    assert value(result, "exposure_estimate", "female") == pytest.approx(2 / 4)  # t2 stays a man's, and t3 a band's


def test_the_sample_comes_back_from_a_spreadsheet(cli):
    frame({"a": ["F1", "=x", "M1"], "b": ["-y", "M1"]}).to_csv("recs.csv", index=False)
    LABELS.to_csv("labels.csv", index=False)
    cli("audit --recs recs.csv --labels labels.csv --strategy none --no-figures -o one")
    assert Path("one/label-sample.csv").read_text() == "artist,name,mbid,chance,gender\n'-y,,,1,\n'=x,,,1,\n"
    Path("filled.csv").write_text("artist;name;mbid;Chance;Gender\n'-y;;;1,0;Female\n\n'=x;;;1;F\n")
    cli("audit --recs recs.csv --labels labels.csv --strategy none --sampled filled.csv --no-figures -o two")
    w = 1 / log2(3)
    assert value(fairloop.open_run("two"), "exposure_estimate", "female") == pytest.approx((2 + w) / (2.5 + 2 * w))


@pytest.mark.parametrize("blank", [0, 0.2])
@pytest.mark.slow
def test_on_real_data_it_is_unbiased_and_holds_the_truth(real, blank):
    found = sampling.trials(quality.real_sets(real)["lfm1b"], blank)
    assert (found.bias.abs() < 0.005).all(), found
    assert (found.holds >= 0.92).all(), found


@pytest.mark.slow
def test_on_real_data_few_rows_are_new_after_a_change_and_the_old_sample_still_holds_the_truth(real):
    found = sampling.from_week_to_week(*advice.real_cases(real)["lfm1b"][:2], seed=0)
    assert (found.most_new.drop("half of the missing exposure labelled") <= 50).all(), found
    assert (found.holds >= 0.92).all(), found
