"""The sentences at the top of the page must not mislead."""

import pandas as pd
import pytest

import fairloop
from tests.helpers import ITEMS, LABELS, audit


def crowd(*lists):
    return {f"u{n}": lists[n % len(lists)] for n in range(60)}


@pytest.mark.parametrize(
    ("listed", "heard", "sentence"),
    [
        ("M1 M2 M3 F1", "F5 M5 M6 F6 M4", "Yes, it widens the gap"),
        ("M1 M2 F1", "F5 M4 M5 M6", "No, it narrows the gap"),
        ("F1 F2 F3 M1", "F5 F6 M5", "Women lead in listening, and it widens their lead"),
        ("F1 F2 M1", "F4 F5 F6 M5", "it narrows their lead"),
        ("F1 F2 M1", "F5 M4 M5", "It favours women"),
        ("F1 M1", "F5 M5", "within the noise"),
        ("F1 M1", "M5", "cannot be told"),
    ],
)
def test_amplification(listed, heard, sentence):
    assert sentence in audit(crowd(listed), crowd(heard)).summary


def test_women_appear_by_themselves_with_their_share_of_all_and_its_bounds():
    summary = audit(crowd("F1", "N1", "M1", "M2", *["U1"] * 5, "X1")).summary
    assert (
        "Women get 25.0% of the exposure in the top 1 among labelled artists, which is 10.0% of all exposure" in summary
    )
    assert "promoted groups (female, non-binary) get 50.0%" in summary
    assert "Most of the exposure, 60.0%" in summary
    assert "anywhere from 10.0% to 70.0%" in summary
    assert "ahead" not in summary


def test_a_change_within_the_noise_is_called_that():
    lists, test = crowd("M1 F1"), crowd("M1", "F1", "F1", "M1", "M1")
    assert "is within the noise" in audit(lists, test=test, strategy="move-first").summary
    assert "It costs 36.9% of accuracy" in audit(lists, test=crowd("M1"), strategy="move-first").summary


def test_a_strategy_that_lowers_the_share_is_not_sold_as_a_gain():
    assert "That lowers their share" in audit(crowd("F1 F2 M1 M2"), strategy="balanced").summary


def test_another_attribute_is_not_spoken_of_as_gender():
    labels = pd.DataFrame({"item": ITEMS, "label": ["indie" if item[0] == "F" else "major" for item in ITEMS]})
    summary = audit(
        crowd("M1 F1"), crowd("M5 F5 F6"), strategy="balanced", labels=labels, attribute="label", promote="indie"
    ).summary
    assert "Artists labelled “indie” get 38.7%" in summary
    assert "It lists artists labelled “indie” less than" in summary
    assert "omen" not in summary


def test_women_are_summed_over_a_crossed_attribute():
    labels = LABELS.assign(country=["SE", "US"] * 15)
    summary = audit(
        crowd("F1", "F2", "M1", "M2"), labels=labels, attribute="gender,country", promote="female/SE"
    ).summary
    assert "Women get 50.0%" in summary
    assert "“female/SE” get 25.0%" in summary


def test_lists_without_any_labelled_item_give_no_share(tmp_path):
    result = audit(crowd("U1"), crowd("F1"), strategy="target:0.5", frontier=True, output=tmp_path)
    assert "no share can be given" in result.summary
    assert "nan" not in result.summary


def test_repetition_is_not_called_a_lasting_effect(small):
    options = {
        **small,
        "factors": 48,
        "strategy": "target:0.9",
        "seeds": 1,
        "rounds": 6,
        "choice": "all",
        "exclude": "history",
        "frontier": False,
    }
    summary = fairloop.simulate(**options, stop_after=4).summary
    assert "this is repetition" in summary
    assert "outlasted" not in summary
    assert "cannot tell whether an effect would last" in fairloop.simulate(**options | {"rounds": 1}).summary
