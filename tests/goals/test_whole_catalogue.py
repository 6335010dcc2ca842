"""With a label sample, goals are fitted to and judged by the estimate for all artists."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from benchmarks.advice import filled_in, true_shares
from tests.helpers import LABELS, audit, value
from tests.report.test_answers import crowd
from tests.strategies.test_shipping_goals import by_list, in_sql

GOAL = "female>=0.3"


@pytest.fixture(scope="module")
def hidden():
    """Women are labelled four times as often, so the labelled artists flatter their share."""
    world = fairloop.generate_service(1200, 900, labelled=0.45, odds_for_women=4, depth=50, seed=3)
    inputs = {"recs": world.candidates, "labels": world.labels}
    drawn = fairloop.audit(**inputs, strategy=(), frontier=False).label_sample
    return world, inputs, filled_in(drawn, world.truth)


@pytest.mark.parametrize("strategy", ["target", "spread"])
def test_a_goal_is_fitted_to_the_estimate_and_then_holds_in_truth(hidden, strategy):
    world, inputs, sample = hidden
    among_labelled, for_all = (
        fairloop.rerank(**inputs, goal=GOAL, strategy=strategy, sampled=own) for own in (None, sample)
    )
    assert (true_shares(among_labelled.lists, world.truth) < 0.27).all()
    assert set(among_labelled.goals.verdict) == {"open"}
    assert true_shares(for_all.lists, world.truth).to_numpy() == pytest.approx(0.3, abs=0.015)
    assert for_all.goals.value.between(0.3, 0.303).all()


def test_a_ceiling_and_segments_go_by_the_estimate_too(hidden):
    world, inputs, sample = hidden
    goals = fairloop.rerank(**inputs, goal="male<=0.68 each country", listeners=world.listeners, sampled=sample).goals
    assert len(goals) == 10
    assert goals.value.between(0.672, 0.68).all()


def test_goals_and_metrics_give_one_estimate(hidden):
    world, inputs, sample = hidden
    home = world.candidates.query("surface == 'home'").drop(columns="surface")
    result = fairloop.audit(**inputs | {"recs": home}, goal=GOAL, sampled=sample, frontier=False)
    for found in result.goals.itertuples():
        assert found.value == pytest.approx(value(result, "exposure_estimate", "female", strategy=found.strategy))


def test_a_loop_and_its_ramp_go_by_the_estimate(hidden):
    world = hidden[0]
    options = {"labels": world.labels, "factors": 8, "epochs": 3, "frontier": False}
    drawn = fairloop.audit(world.plays, **options, model="als", strategy=()).label_sample
    options |= {"sampled": filled_in(drawn, world.truth), "goal": "female>=0.45", "strategy": "target"}
    result = fairloop.simulate(world.plays, **options, rounds=1, ramp=2, seeds=1)
    start, half, full = (
        value(result, "exposure_estimate", "female", strategy=strategy, round=round)
        for strategy, round in (("none", 0), ("target", 0), ("target", 1))
    )
    assert (half, full) == pytest.approx(((start + 0.45) / 2, 0.45), abs=0.003)


def test_a_policy_keeps_its_sample_and_is_held_to_the_estimate(hidden, here):
    world, inputs, sample = hidden
    fitted = fairloop.rerank(**inputs, goal=GOAL, sampled=sample, save_policy="policy.json")
    expected, policy = by_list(fitted.lists), fairloop.Policy("policy.json", world.labels)
    for (user, surface), own in world.candidates.groupby(["user", "surface"]):
        served = policy.rerank(user, own["item"].to_numpy(), own.score.to_numpy(), context={"surface": surface})
        assert list(map(str, served)) == expected[str(user), surface]
    status = policy.status()
    assert (status["missed"], status["refits"]) == (False, 0)
    assert [one["value"] for one in status["exposure"].values()] == pytest.approx(fitted.goals.value.tolist())
    assert by_list(in_sql(policy.sql(), recs=world.candidates, labels=world.labels)) == expected
    louder = world.candidates.assign(score=lambda rows: rows.score * 20)
    refitted = fairloop.rerank(louder, labels=world.labels, policy="policy.json")
    assert "fitted again" in refitted.summary
    assert true_shares(refitted.lists, world.truth).to_numpy() == pytest.approx(0.3, abs=0.015)


def test_a_service_estimates_tracks_with_guests_as_rerank_does(hidden, here):
    world, rng = hidden[0], np.random.default_rng(0)
    tracks = pd.DataFrame({"track": [*range(900), *range(300)], "artist": [*range(900), *rng.integers(300, 900, 300)]})
    recs = world.candidates.query("surface == 'home' and user < 300").rename(columns={"item": "track"})
    inputs = {"labels": world.labels.rename(columns={"item": "artist"}), "items": tracks, "credit": "any"}
    drawn = fairloop.audit(recs=recs, **inputs, strategy=(), frontier=False).label_sample
    fitted = fairloop.rerank(recs, **inputs, goal="female>=0.4", sampled=filled_in(drawn, world.truth))
    policy = fairloop.Policy(fitted.policy, **inputs, frozen=True)
    for user, own in recs.groupby("user"):
        policy.rerank(user, own.track, own.score)
    [served], [batch] = policy.status()["exposure"].values(), fitted.goals.itertuples()
    assert (served["value"], served["low"]) == pytest.approx((batch.value, batch.low))


def test_a_goal_of_history_is_not_met_by_labels_that_understate_the_histories():
    # Women have half of the lists. Of the histories they have a third of the labelled items, and in truth two thirds.
    lists, history = crowd("F1", "M1", "U1", "U2"), crowd("F2 M2 M3 U3 U4 U5")
    truth = pd.DataFrame({"item": ["U1", "U2", "U3", "U4", "U5"], "gender": ["m", "f", "f", "f", "f"]})
    sample = filled_in(audit(lists, history).label_sample, truth)
    by_sample = audit(lists, history, goal="female>=history", sampled=sample)
    assert (by_sample.goals.wanted.item(), by_sample.answers["verdict"]) == (pytest.approx(1 / 3), "open")
    lists_labelled = audit(lists, history, goal="female>=history", labels=[LABELS, truth[:2]])
    assert (lists_labelled.answers["verdict"], lists_labelled.answers["label_next"]) == ("open", None)
    assert audit(lists, history, goal="female>=history", labels=[LABELS, truth]).answers["verdict"] == "missed"
