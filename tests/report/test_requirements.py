"""The nightly check passes only on evidence."""

import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, audit, frame
from tests.report.test_answers import crowd

EVEN = crowd("F1", "M1", size=100)


def verdicts(result):
    return result.requirements.met.tolist()


def log(**surfaces):
    return pd.concat(frame(lists).assign(surface=name) for name, lists in surfaces.items())


def check(recs, *require, **options):
    return fairloop.audit(recs=recs, **{"labels": LABELS, "strategy": (), "frontier": False} | options, require=require)


def test_conditions_are_read_as_people_write_them():
    conditions = ["exposure:Women>=38%", "exposure >= 0,39", "coverage<=2", "ndcg>=0.1"]
    assert verdicts(audit(crowd("M1 F1"), require=conditions)) == [True, False, True, False]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("exposure:male<=60", "could never fail. For a percentage, write 60%"),
        ("exposure:female>=40", "could never hold. For a percentage, write 40%"),
        ("exposure:female>=0", "could never fail"),
        ("missing<=1", "could never fail"),
        ("coverage>=0", "could never fail"),
        ("score_loss<=0.0001", "Add --policy"),
        ("goals", "no goal that could be missed"),
        ("gini<=0.9 each surface", "`each` and `on` work for"),
        ("exposure>=0.3 each planet", "--require, planet: name a column"),
        ("exposure>=0.3 everywhere", "after the bound comes"),
        ("exposure:country=SE>=0.1", "set it as a --goal"),
    ],
)
def test_a_check_that_cannot_work_is_refused(condition, message):
    with pytest.raises(FairloopError, match=message):
        check(log(home=EVEN), condition)


def test_the_hint_for_a_percentage_leads_to_a_check_that_can_fail():
    assert [verdicts(audit(lists, require="exposure:male<=60%")) for lists in (EVEN, crowd("M1 F1"))] == [
        [True],
        [False],
    ]


def test_with_a_policy_it_judges_the_policy():
    lists = crowd({"M1": 2, "F1": 1}, size=200)
    policy = fairloop.rerank(frame(lists), labels=LABELS, goal="female>=0.4", shown=1).policy
    conditions = ["score_loss<=0.0001", "exposure:female>=0.39", "goals"]
    assert verdicts(audit(lists, policy=policy, require=conditions)) == [False, True, True]


def test_each_of_two_models_is_judged():
    data = fairloop.generate(200, 100, 3000)
    inputs = {"labels": data.labels_table(), "model": ["pop", "random"], "strategy": (), "frontier": False}
    found = fairloop.audit(data.plays_table(), **inputs, require="coverage>=80").requirements
    assert dict(zip(found.model, found.met, strict=True)) == {"pop": False, "random": True}


@pytest.mark.parametrize("condition", ["exposure:female>=0.4", "goals", "exposure:female>=0.4 each surface"])
def test_a_log_or_a_label_file_cut_to_one_row_is_a_miss(condition):
    whole = log(home=EVEN)
    assert verdicts(check(whole, condition, goal="female>=0.4")) == [True]
    assert verdicts(check(whole[:1], condition, goal="female>=0.4")) == [False]
    whole = log(home=crowd("F1", "M1", "M2", "M3", size=400))
    one_label = check(whole, condition, labels=LABELS[:1], goal="female>=0.4").requirements
    assert (one_label.value.item(), one_label.met.item(), "labels" in one_label.cause.item()) == (1, False, True)


def test_missing_labels_are_no_miss_where_it_holds_whatever_they_are():
    lists = crowd("F1", "F2", "U1", "U2", "M1", size=100)
    assert verdicts(audit(lists, require=["exposure:female>=0.4", "exposure:female>=0.41"])) == [True, False]


def test_with_a_sample_it_goes_by_the_estimate():
    lists = crowd("F1", "M1", "F2", "U1", size=400)
    sample = audit(lists).label_sample.assign(gender="male")
    found = [audit(lists, sampled=own, require="exposure:female>=0.6").requirements for own in (None, sample)]
    assert [(round(one.value.item(), 2), one.met.item()) for one in found] == [(0.67, True), (0.5, False)]


def test_a_surface_where_the_policy_is_off_does_not_hide_in_the_average(here, capsys):
    recs = log(home=crowd("F1", "F2", "F3", "M1", size=100), radio=crowd("F1", "M1", "M2", "M3", size=100))
    scopes = "", "each Surface", "on surface=home", "on surface=Home,radio", "on surface=car"
    found = check(
        recs, *(f"exposure:female>=0.4 {scope}" for scope in scopes), "goals", goal="female>=0.4"
    ).requirements
    assert found.met.tolist() == [True, False, True, False, False, False]
    assert found.segment.tolist() == ["all", "radio", "home", "radio", "car", "radio"]
    assert found.value.fillna(-1).tolist() == [0.5, 0.25, 0.75, 0.25, -1, 0.25]
    recs.to_csv("log.csv", index=False)
    LABELS.to_csv("labels.csv", index=False)
    line = "audit --recs log.csv --labels labels.csv --goal female>=0.4 --require goals --no-figures -o out"
    assert fairloop.cli.main.run(line.split()) == 3
    assert "MISSED: goals for log; it is 0.25 in radio; female>=0.4 is missed." in capsys.readouterr().out


def test_each_and_on_together_judge_the_segments_of_the_named_surface():
    recs = log(home=crowd("F1", "F2", "F3", "M1", size=200), radio=crowd("M1", "F1", size=200))
    users = recs.user.unique()
    listeners = pd.DataFrame({"user": users, "country": ["SE", "DE"] * 100})
    found = check(
        recs,
        "exposure>=0.4 each country on surface=home",
        "exposure>=0.4 each country on surface=radio",
        listeners=listeners,
    ).requirements
    assert list(zip(found.segment, found.value, found.met, strict=True)) == [
        ("home, DE", 0.5, True),
        ("radio, SE", 0, False),
    ]


def test_a_surface_cut_to_a_few_listeners_fails_the_goals():
    found = check(log(home=EVEN, radio=crowd("F1", size=3)), "goals", goal="female>=0.4").requirements
    assert (found.met.item(), "under 20 listeners" in found.cause.item()) == (False, True)


@pytest.mark.parametrize(
    ("radio", "cause"),
    [
        (crowd("U1 U2", size=100), "not measured"),
        (crowd("F1 U1 U2 U3", size=30), "labels are missing"),
        (crowd("M1", size=15), "leave it out with --where"),
    ],
)
def test_a_surface_that_cannot_be_judged_is_a_miss_under_each(radio, cause):
    recs, condition = log(home=crowd("F1 M1", size=400), radio=radio), "exposure:female>=0.4 each surface"
    found = check(recs, condition).requirements
    assert (found.met.item(), cause in found.cause.item()) == (False, True)
    assert verdicts(check(recs, condition, where="recs: surface <> 'radio'")) == [True]


def test_a_policy_that_had_to_be_fitted_again_or_lacks_a_surface_is_a_miss():
    lists = crowd({"M1": 2, "F1": 1}, size=200)
    policy = fairloop.rerank(log(home=lists), labels=LABELS, goal="female>=0.4", shown=1).policy
    louder = log(home=lists).assign(score=lambda rows: 100 * rows.score)
    found = [
        check(recs, "goals", policy=policy).requirements
        for recs in (log(home=lists), louder, log(home=lists, car=lists))
    ]
    assert [(one.met.item(), one.cause.item()[:25]) for one in found] == [
        (True, ""),
        (False, "the policy's stored offse"),
        (False, "the policy has no offsets"),
    ]


@pytest.mark.parametrize("condition", ["goals", "exposure:female>=0.4"])
def test_one_crawler_cannot_pass_the_check_for_everybody(condition):
    recs = pd.concat([frame(crowd("M1", "M1", "M1", "F1", size=400)), frame({"bot": ["F1"] * 600})]).reset_index(
        drop=True
    )
    found = check(recs.reset_index(names="request"), condition, goal="female>=0.4", list_id="request").requirements
    assert (found.value.item(), found.met.item(), "too wide" in found.cause.item()) == (0.7, False, True)
