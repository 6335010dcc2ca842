"""Answers that would mislead if they went by one figure alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.report.facts import findings
from fairloop.report.facts.results import by_model
from tests.helpers import LABELS, audit, frame, value
from tests.report.test_answers import crowd, said

QUICK = {"labels": LABELS, "strategy": (), "frontier": False}


def test_the_sentence_and_the_chart_have_the_one_reference_that_the_gap_is_measured_from(tmp_path):
    plays = frame(crowd("F1 M1 M2 M3")).assign(plays=[97, 1, 1, 1] * 60)
    result = fairloop.audit(plays, recs=frame(crowd("F2", "M4")), **QUICK, output=tmp_path, figures=False)
    assert "50.0% of the exposure, against 25% of listeners' own histories" in said(result)["Who is shown"]
    assert "25.0 points" in said(result)["Amplified?"]
    assert "97%" not in " ".join(said(result).values())
    assert "Listeners\\u0027 own histories" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("men_first", "verdict"), [(0.9, "It depends on whether"), (0.99, "Yes, it widens the gap")])
def test_a_direction_needs_distinct_items_and_plays_to_agree(men_first, verdict):
    plays = frame(crowd("F1 M1", size=400)).assign(plays=[1, 9] * 400)
    lists = {f"u{n}": "M1" if n < 400 * men_first else "F1" for n in range(400)}
    assert said(fairloop.audit(plays, recs=frame(lists), **QUICK))["Amplified?"].startswith(verdict)


def test_surfaces_that_point_in_different_directions_are_said_to_differ():
    lists = {
        "home": "M1 M2 M3 M4 F1",
        "radio": "M1 M2 M3 M4 F1",
        "search": "M1 M2 M3 M4 F1",
        "editorial": "F1 F2 F3 F4",
    }
    recs = pd.concat(frame(crowd(items)).assign(surface=name) for name, items in lists.items())
    result = fairloop.audit(frame(crowd("F5 M5 M6 M1")), recs=recs, **QUICK)
    assert result.answers["exposure_gap"]["value"] > 0
    expected = "The surfaces differ (less for women on home, radio, search; more on editorial)"
    assert said(result)["Amplified?"].startswith(expected)


def test_where_names_the_segment_furthest_below_its_rest_with_its_own_share():
    """Women get 10% on the free plan against 30%, and 15% in the north against 25%."""
    people = pd.DataFrame({"user": [f"u{n}" for n in range(4000)], "plan": ["free", "paid"] * 2000})
    people["region"] = np.where(people.index < 2000, "north", "south")
    share = 0.2 + np.where(people.plan == "free", -0.1, 0.1) + np.where(people.region == "north", -0.05, 0.05)
    recs = people[["user"]].assign(item=np.where(people.index // 2 % 100 < (100 * share).round(), "F1", "M1"))
    inputs = {"recs": recs, "listeners": people, **QUICK}
    assert said(fairloop.audit(**inputs))["Where"] == "In plan “free”, women get 10.0%, 20.0 points below the rest."
    expected = "In plan “free”, women get 10.0%: \N{MINUS SIGN}40.0 points against histories, and \N{MINUS SIGN}20.0 in"
    assert said(fairloop.audit(frame(crowd("F2 M2", size=4000)), **inputs))["Where"].startswith(expected)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("small-segment", "Segments too small to compare hold 15 listeners by country. In the smallest segments"),
        ("unknown-segment", "In country “unknown”, women get"),
        ("numeric-age", "In age “"),
    ],
)
def test_small_unknown_and_numeric_segments_are_not_passed_over(case, name, words):
    case(name)
    result = fairloop.audit(recs="recs.csv", labels="labels.csv", listeners="listeners.csv", strategy=())
    assert said(result)["Where"].startswith(words)
    if name == "numeric-age":
        ranges = result.segments.query("metric == 'changed'")
        assert ranges.segment.tolist() == ["16 to 27", "28 to 39", "40 to 51", "52 to 63", "64 to 75"]
        assert set(ranges.listeners) == {60}


def test_under_a_ramp_who_pays_is_told_at_full_strength(small):
    labels = small["labels"].replace({"gender": {"": "band"}})
    options = {"goal": "female>=0.8", "strategy": "target", "rounds": 3, "ramp": 3, "seeds": 1, "frontier": False}
    result = fairloop.simulate(**small | {"labels": labels}, **options)
    metric, rows = findings.costs_by_segment(by_model(result.run)[0], "target")
    rows = rows[rows.by == "activity"]
    at_full_strength = value(result, "score_loss", k=10, strategy="target", round=2)
    assert (metric, np.average(rows.value, weights=rows.listeners)) == ("score_loss", pytest.approx(at_full_strength))


def test_arm_size_gives_its_power_where_most_listeners_see_no_labelled_artist():
    rng = np.random.default_rng(0)
    kinds = rng.choice(["U1 U2", "M1 M2", "M1 F1", "F1 M1"], 3000, p=[0.7, 0.18, 0.04, 0.08])
    result = audit({f"u{n}": items for n, items in enumerate(kinds)}, strategy="move-first", shown=1)
    size = int(result.changes.query("metric == 'exposure' and group == 'female'").arm_size.item())
    labelled, shares = (
        np.mean(kinds != "U1 U2"),
        [np.isin(kinds, some).mean() for some in (["F1 M1"], ["F1 M1", "M1 F1"])],
    )
    counts = rng.binomial(size, labelled, (2, 4000))
    found = rng.binomial(counts, np.divide(shares, labelled)[:, None]) / counts
    power = np.mean(found[1] - found[0] > 1.96 * np.sqrt((found * (1 - found) / counts).sum(axis=0)))
    assert power == pytest.approx(0.8, abs=0.03)


def test_with_several_models_each_verdict_and_table_says_whose_it_is(files, cli):
    options = "--model als --model pop --strategy target:0.6 --rounds 1 --stop-after 0 --seeds 1 --no-frontier"
    printed = cli(f"simulate {files} {options} --no-figures -o out")
    assert printed.startswith("Recommender: als")
    assert "Does it last under pop?" in printed
    page = Path("out/report.html").read_text()
    assert all(f"What listeners see of target:0.6 under {model}" in page for model in ("als", "pop"))
    assert "The loop under each model" in page
    assert "For model als, scenario base. One seed" in cli("table out --by strategy")
    assert "For " not in cli("table out --by scenario,model,strategy")


def test_a_warm_model_goes_on_from_the_factors_of_a_withdrawn_strategy(small):
    options = {"retrain": "warm", "rounds": 2, "stop_after": 1, "seeds": 1, "worlds": False, "frontier": False}
    last = fairloop.simulate(**small, **options, strategy="upweight:1").metrics.query("round == 2 and metric == 'ndcg'")
    none, upweighted = (last.value[last.strategy == name].tolist() for name in ("none", "upweight:1"))
    assert upweighted == pytest.approx(none, abs=1e-4)
