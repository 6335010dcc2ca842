"""The sentences at the top of the page must not mislead."""

from pathlib import Path

import pandas as pd
import pytest

import fairloop
from tests.helpers import ITEMS, LABELS, audit, value


def crowd(*lists):
    return {f"u{n}": lists[n % len(lists)] for n in range(60)}


@pytest.mark.parametrize(
    ("listed", "heard", "sentence"),
    [
        ("M1 M2 M3 F1", "F5 M5 M6 F6 M4", "Yes, it widens the gap"),
        ("M1 F1 M2", "F5 M4 M5 M6", "No, it narrows the gap"),
        ("F1 F2 F3 M1", "F5 F6 M5", "Women lead in listening, and it widens their lead"),
        ("F1 M1 F2", "F4 F5 F6 M5", "it narrows their lead"),
        ("F1 F2 M1", "F5 M4 M5", "It favours women"),
        ("M1 M2 F1 F2", "F5 M5", "Yes, it widens the gap"),  # as many women as in the history, but last
        ("F1 M1 M2 M3", "F5 M4 M5 M6", "No, it narrows the gap"),  # as few, but first
        ("M1 M2", "M5", "No: women get just the exposure"),
        ("F1 M1", "U5", "cannot be told"),
    ],
)
def test_amplification(listed, heard, sentence):
    assert sentence in audit(crowd(listed), crowd(heard), catalogue="labels").summary


def test_each_promoted_group_has_its_share_and_women_the_range_that_missing_labels_leave():
    summary = audit(crowd("F1", "N1", "M1", "M2", *["U1"] * 5, "X1")).summary
    assert "Women (1 labelled) get 25.0% of the labelled exposure" in summary
    assert "Non-binary artists (1 labelled) get 25.0%" in summary
    assert "Labels cover 50% of the exposure. In all, women could get 11% to 67%" in summary


def test_a_change_within_the_noise_is_called_that():
    lists, test, options = crowd("M1 F1"), crowd("M1", "F1", "F1", "M1", "M1"), {"strategy": "target:0.6"}
    assert "is within the noise" in audit(lists, test=test, **options).summary
    assert "Held-out accuracy falls" in audit(lists, test=crowd("M1"), **options).summary


def test_a_strategy_that_lowers_the_share_is_not_sold_as_a_gain():
    assert "balanced: It lowers the share of women." in audit(crowd("F1 F2 M1 M2"), strategy="balanced").summary


def test_another_attribute_is_not_spoken_of_as_gender():
    labels = pd.DataFrame({"item": ITEMS, "label": ["indie" if item[0] == "F" else "major" for item in ITEMS]})
    summary = audit(
        crowd("M1 F1"), crowd("M5 F5 F6"), strategy="balanced", labels=labels, attribute="label", promote="indie"
    ).summary
    assert "Artists labelled “indie” are under-exposed: they get 38.7%" in summary
    assert "It shows artists labelled “indie” less than" in summary
    assert "omen" not in summary


def test_a_crossed_group_is_named():
    labels = LABELS.assign(country=["SE", "US"] * 15)
    result = audit(crowd("F1", "F2", "M1", "M2"), labels=labels, attribute="gender,country", promote="female/SE")
    assert "“female/SE” (1 labelled) get 25.0%" in result.summary


def test_lists_without_any_labelled_item_give_no_share(tmp_path):
    result = audit(crowd("U1"), crowd("F1"), strategy="target:0.5", frontier=True, output=tmp_path)
    assert "no share can be given" in result.summary
    assert "nan" not in result.summary


def test_a_gap_within_the_noise_is_inconclusive():
    assert "Inconclusive: 0.0 points" in audit(crowd("F1", "M1"), crowd("F5 M5")).summary


def test_women_who_are_listed_as_often_as_played_but_last_are_seen(case):
    case("women-last")
    result = fairloop.audit("plays.csv", labels="labels.csv", recs="recs.csv", strategy=(), frontier=False)
    assert value(result, "bias_disparity", "female", 10) == pytest.approx(0, abs=0.01)
    assert value(result, "exposure_gap", "female", 10) == pytest.approx(
        value(result, "exposure", "female", 10) - 0.3, abs=0.001
    )
    assert "Yes, it widens the gap" in result.summary


@pytest.mark.parametrize("catalogue", ["labels", "labels.csv"])
def test_what_was_only_listed_is_not_called_the_catalogue(case, cli, catalogue):
    case("never-listed")
    line = "audit --recs recs.csv --labels labels.csv --strategy none --no-figures"
    assert "10% of those listed at all" in cli(f"{line} -o listed")
    page = Path("listed/report.html").read_text()
    assert "Gini index, of the items listed at all" in page
    assert "The catalogue" not in page
    assert "50% of the catalogue" in cli(f"{line} --catalogue {catalogue} -o whole")
    assert value(fairloop.open_run("whole"), "gini", "female", 10) == pytest.approx(0.9)


def test_a_catalogue_of_tracks_is_the_whole_map():
    tracks = pd.DataFrame({"track": list("wxyz"), "artist": ["F1", "F1", "F2", "M1"]})
    labels = LABELS.rename(columns={"item": "artist"})
    summary = audit(crowd("w z"), items=tracks, labels=labels, catalogue="labels").summary
    assert "75% of the catalogue" in summary


@pytest.mark.parametrize(
    ("promote", "who"), [("non-binary", "non-binary artists"), ("male,non-binary", "the promoted groups")]
)
def test_a_loop_follows_the_promoted_groups(small, promote, who):
    summary = fairloop.simulate(
        **small, promote=promote, strategy="balanced", rounds=1, seeds=1, frontier=False
    ).summary
    assert f"With no strategy, {who} go" in summary
    assert "women" not in summary


@pytest.fixture(scope="module")
def withdrawn(small):
    return fairloop.simulate(
        **small, strategy="target:0.6", rounds=3, ramp=8, stop_after=2, worlds=False, frontier=False
    )


def test_a_ramp_that_was_cut_short_says_how_far_it_got(withdrawn, small):
    assert "The ramp got to 3/8 of its full strength by round 2" in withdrawn.summary
    options = {**small, "strategy": "shift:4", "rounds": 1, "seeds": 1, "frontier": False}
    assert "The ramp got to 2/3" in fairloop.simulate(**options, ramp=3).summary
    assert "The ramp" not in fairloop.simulate(**options, ramp=2).summary


def test_accuracy_that_starts_at_zero_is_measured(case):
    case("zero-baseline")
    result = fairloop.audit(recs="recs.csv", test="test.csv", labels="labels.csv", strategy="move-first", shown=1)
    assert "Held-out accuracy (nDCG) goes from 0 to 1." in result.summary
    assert "from 0 to 0." in audit(crowd("M1 F1"), test=crowd("F2"), strategy="move-first").summary
