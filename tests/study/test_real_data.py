"""Agreement with the papers' own code, and what fairloop claims of the real data."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from benchmarks import goals, promise, quality
from tests.helpers import value


def test_metrics_and_shift_match_the_authors_code(real, cli, here):
    at = real / "reference"
    cli(
        f"audit {at}/train.csv --test {at}/lists-test.csv --labels {at}/labels.csv --recs {at}/lists.csv "
        "--strategy shift:7 --strategy shift:20 --no-figures -o out"
    )
    ours = pd.read_csv("out/metrics.csv").query("stage == 'shown'")
    both = pd.read_csv(at / "lists-expected.csv").merge(ours, "left", ["strategy", "metric", "k", "group"])
    assert both.value_y.tolist() == pytest.approx(both.value_x.tolist(), abs=1e-4)


@pytest.mark.slow
def test_the_loop_matches_the_authors_code(real):
    figures = quality.loop_against_reference(real, "shift:7", 2)
    assert len(figures) == 42
    assert figures.off.max() <= 1


@pytest.mark.parametrize(("name", "most"), [("hetrec", 0.7), ("tracks", 0.45)])
@pytest.mark.slow
def test_the_default_als_beats_the_papers_and_target_costs_less_than_shift(real, name, most):
    inputs = quality.real_sets(real)[name]
    assert quality.gain_over_papers_als(inputs) >= 1.3
    target, shift = quality.losses_at_the_exposure_of_shift(inputs)
    assert target <= most * shift


@pytest.mark.slow
def test_half_the_exposure_is_still_more_accurate_than_the_papers_model(real):
    assert quality.gain_over_papers_als(quality.real_sets(real)["tracks"], "target:0.5", labelled_only=True) >= 1.8


def test_where_women_are_ahead_target_changes_nothing_and_says_so(real):
    result = fairloop.audit(**quality.real_sets(real)["hetrec"], model="als")
    assert value(result, "changed", k=100, strategy="target:0.5") == 0
    assert "Women lead in listening" in result.summary
    assert "needed no change, at 72.8%" in result.summary


def test_the_findings_of_2023_hold_on_the_reference_split(real):
    at = real / "reference"
    result = fairloop.simulate(
        at / "train.csv", test=at / "test.csv", labels=at / "labels.csv", protocol="bauer2023", rounds=0, seeds=1
    )
    assert [value(result, "first_position", "female", 100, strategy) for strategy in ("move-first", "balanced")] == [
        0,
        0,
    ]
    assert value(result, "share", "female", 100, "balanced") == 0.5
    covered = {
        strategy: value(result, "coverage", "female", 10, strategy) for strategy in ("none", "balanced", "combined")
    }
    assert covered["balanced"] > covered["none"] < covered["combined"]


@pytest.mark.parametrize(("name", "women", "loss"), [("tracks", 2.3, 1), ("hetrec", 1.4, 1), ("lfm1b", 2.1, 3.5)])
@pytest.mark.slow
def test_spread_reaches_more_women_for_little_more_and_keeps_the_men(real, name, women, loss):
    found = promise.breadth(quality.real_sets(real)[name], promise.GOALS[name], labelled_only=True)
    assert (found[0] >= women, found[1] <= loss, found[2] >= 0.97) == (True, True, True), found


@pytest.mark.slow
def test_holding_the_unlabelled_total_costs_less_than_keeping_their_places_did(real):
    """The parts of the score and of the nDCG that 0.2.0 lost, over the same five seeds."""
    formerly = {"tracks": (0.0142, 0.0112), "lfm1b": (0.01274, 0.0109), "hetrec": (0.01105, 0.0148)}
    sets, ratios = quality.real_sets(real), []
    for name, lost in formerly.items():
        result = goals.audited(sets[name], f"promoted>={goals.FOR_WOMEN[name]}", strategy="target")
        ratios.append(np.divide(goals.costs(result, "target")[:2], lost))
    scores, ndcgs = np.transpose(ratios)
    assert scores.max() <= 0.65
    assert ndcgs.mean() <= 0.75


@pytest.mark.slow
def test_one_policy_holds_parity_local_artists_and_a_ceiling_on_the_real_tracks(real):
    result = goals.audited(goals.with_countries(real), goals.TOGETHER, seeds=1)
    rows = result.goals.query("strategy != 'none'")
    assert len(rows) > 2 * 25
    assert ((rows.value - rows.wanted) * rows.goal.map(lambda goal: -1 if "<=" in goal else 1)).min() >= 0
    assert goals.costs(result, "target")[1] < 0.04
    assert "such as those whose country is CZ" in result.summary
