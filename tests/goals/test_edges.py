"""Goals on lists and listeners that are not as the fit would like them."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest

import fairloop
from tests.goals.test_met import shares, shown
from tests.helpers import LABELS


@pytest.fixture(scope="module")
def home(service):
    return service.candidates.query("surface == 'home'").drop(columns="surface")


@pytest.mark.parametrize("frozen", [True, False])
def test_a_segment_that_the_policy_has_not_seen_is_lifted_and_judged(service, home, frozen):
    fitted = fairloop.rerank(home, labels=service.labels, listeners=service.listeners, goal="female>=0.4 each country")
    assert "others" not in set(fitted.goals.segment)
    moved = service.listeners.replace({"country": {"US": "FR"}})
    result = fairloop.rerank(home, labels=service.labels, listeners=moved, policy=fitted.policy, frozen=frozen)
    rows = shown(result.lists, service).query("labelled")
    share = shares(rows, rows.gender == "female", ["home"])["US"]
    assert share == pytest.approx(0.4, abs=0.05)
    assert result.goals.set_index("segment").value["others"] == pytest.approx(share)


def test_two_listeners_without_local_candidates_do_not_block_the_policy(service, home, here):
    listeners = service.listeners.assign(country=service.listeners.country.mask(service.listeners.user < 2, "IS"))
    goal = "country=local>=0.2 each country"
    labels = pd.concat([service.labels, pd.DataFrame({"item": [9999], "country": ["IS"]})])
    result = fairloop.rerank(home, labels=labels, listeners=listeners, goal=goal, save_policy="p.json")
    assert "out of reach with these candidates: it got to less than that among a few listeners" in result.summary
    *segments, others = fairloop.Policy("p.json", service.labels).saved.rule.multipliers[:6]
    assert min(segments) <= others <= max(segments)


def test_scores_rounded_to_whole_numbers_still_land():
    service = fairloop.generate_service(1000, 800, depth=40)
    lists = service.candidates.query("surface == 'home'").assign(score=lambda rows: rows.score.round())
    result = fairloop.rerank(
        lists, labels=service.labels, listeners=service.listeners, goal="female>=0.35 each country"
    )
    assert result.goals.value.between(0.35, 0.353).all()
    before, after = (rows.w @ ~rows.labelled for rows in (shown(lists, service), shown(result.lists, service)))
    assert after == pytest.approx(before, rel=0.003)


def test_the_summary_says_when_the_unlabelled_exposure_could_not_be_held(service, home):
    lists = home[home.user == 3]
    result = fairloop.rerank(lists, labels=service.labels, goal="female>=0.9")
    before, after = (rows.w @ ~rows.labelled for rows in (shown(lists, service), shown(result.lists, service)))
    assert f"moved by {abs(after / before - 1):.1%} of itself" in result.summary


def test_a_missed_goal_without_a_strategy_gets_an_answer(service, home):
    result = fairloop.audit(recs=home, labels=service.labels, goal="female>=0.6", strategy="none")
    assert "No strategy was tried" in result.answers["answers"]["What to do"]


def test_the_record_of_a_run_does_not_tell_one_listeners_share(service, here):
    lists = service.candidates
    lists = lists.assign(surface=lists.surface.mask((lists.user == 7) & (lists.surface == "radio"), "kiosk"))
    records = []
    for wanted in 0.98, 0.99:
        options = {"strategy": "target", "frontier": False, "figures": False, "output": "run", "overwrite": True}
        fairloop.audit(recs=lists, labels=service.labels, goal=f"female>={wanted} on surface=kiosk", **options)
        records.append(json.loads((here / "run/run.json").read_text())["outcomes"])
    assert records[0][0]["lacking"] == records[1][0]["lacking"] > 0
    assert not {"units", "multipliers"} & set(records[0][1]["rule"])


def test_a_flag_that_is_blank_for_the_others_is_refused_with_its_cure(service, home):
    flagged = service.labels["item"] % 5 == 0
    with pytest.raises(fairloop.FairloopError, match="give the others one too, such as false"):
        fairloop.rerank(home, labels=service.labels.assign(ai=np.where(flagged, "true", "")), goal="ai=true<=0.05")
    result = fairloop.rerank(home, labels=service.labels.assign(ai=flagged), goal="ai=true<=0.05")
    assert result.goals.verdict.tolist() == ["met"]


def test_a_service_takes_more_candidates_than_a_batch_may_have(service, home):
    policy = fairloop.Policy(fairloop.rerank(home, labels=service.labels, goal="female>=0.4").policy, LABELS)
    items = [f"x{number}" for number in range(12_000)]
    assert policy.rerank("a", items, -np.arange(12_000.0)) == items


@pytest.mark.parametrize("scope", ["on premium=yes", "each premium"])
def test_the_sql_fails_where_yes_and_no_were_read_as_true_and_false(service, home, here, scope):
    service.listeners.assign(premium=np.where(service.listeners.user % 2, "yes", "no")).to_csv("who.csv", index=False)
    result = fairloop.rerank(home, labels=service.labels, listeners="who.csv", goal=f"female>=0.4 {scope}")
    database, query = duckdb.connect(), result.policy.sql(listeners="who")
    database.register("recs", home)
    database.register("labels", service.labels)
    database.register("who", database.read_csv("who.csv"))
    with pytest.raises(duckdb.Error, match="Read it as text"):
        database.execute(query)
    database.register("who", database.read_csv("who.csv", all_varchar=True))
    ranked = database.execute(query).df().sort_values(["user", "rank"])
    assert (
        ranked["item"].tolist()
        == result.lists.astype({"user": int}).sort_values(["user", "rank"])["item"].astype(int).tolist()
    )


def test_nobody_makes_up_for_listeners_to_whom_no_artist_is_local(service, home):
    users = service.listeners.user
    listeners = service.listeners.assign(country=service.listeners.country.mask(users < 40, "FI").str.lower())
    result = fairloop.rerank(home, labels=service.labels, listeners=listeners, goal="country=local>=0.5")
    rows = shown(result.lists, service).query("user >= 40")
    assert np.average(rows.country == rows.home, weights=rows.w) == pytest.approx(0.501, abs=0.001)
    assert "No artist is local to 40 listeners" in result.summary
    assert set(result.policy.offsets(service.labels).country) == {*listeners.country, "unknown", "others"} - {"fi"}


@pytest.mark.parametrize("goal", ["ai!=true>=0.9", "female>=0.4 on surface!=radio", "country<>US>=0.5"])
def test_a_goal_that_says_not_is_refused(service, home, goal):
    with pytest.raises(fairloop.FairloopError, match="cannot say what a value is not"):
        fairloop.rerank(home, labels=service.labels, goal=goal)


def test_a_goal_that_the_strategy_is_not_fitted_to_is_judged_and_not_saved(service, home, here):
    options = {"labels": service.labels, "strategy": "target:0.4", "goal": "country=US<=0.01"}
    assert "not fitted to country=US<=0.01, and that goal is missed" in fairloop.rerank(home, **options).summary
    with pytest.raises(fairloop.FairloopError, match="would not hold it"):
        fairloop.rerank(home, **options, save_policy="p.json")


def test_a_policy_refuses_labels_that_have_lost_its_group_until_they_are_joined(service, home):
    flagged = service.labels["item"] % 5 == 0
    fitted = fairloop.rerank(home, labels=service.labels.assign(ai=flagged), goal="ai=true<=0.05")
    labels = service.labels.assign(ai=flagged.astype(int))
    with pytest.raises(fairloop.FairloopError, match="--same ai:THEIRS=true"):
        fairloop.rerank(home, labels=labels, policy=fitted.policy)
    with pytest.raises(fairloop.FairloopError, match="no longer have ai=true"):
        fairloop.Policy(fitted.policy, labels)
    assert fairloop.rerank(home, labels=labels, policy=fitted.policy, same="ai:1=true").lists.equals(fitted.lists)


def test_a_miss_names_only_the_bounds_that_are_missed(service, home):
    goals = ["female>=0.4", "country=US>=0.01"]
    policy = fairloop.rerank(home, labels=service.labels, goal=goals).policy
    summary = fairloop.rerank(
        home.assign(score=9 * home.score), labels=service.labels, policy=policy, frozen=True
    ).summary
    [miss] = (line for line in summary.splitlines() if "misses" in line)
    assert ("female" in miss, "US" in miss) == (True, False)


def test_a_refit_does_not_call_the_segments_that_it_leaves_alone_out_of_reach(service, home, here):
    options = {"labels": service.labels, "listeners": service.listeners}
    policy = fairloop.rerank(home, **options, goal="female>=0.4 each country").policy
    fewer = home.query("user < 230").assign(score=lambda rows: 9 * rows.score)
    result = fairloop.rerank(fewer, **options, policy=policy, save_policy="p.json")
    assert "fitted again" in result.summary
    assert (result.goals.value < 0.4).any()
