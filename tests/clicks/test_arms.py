"""Online tests, against tea-tasting and against truths that are planted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tea_tasting

import fairloop
from fairloop import FairloopError
from fairloop.metrics.arms import InArm, against
from fairloop.metrics.changes import Change, with_model_noise
from tests.helpers import LABELS

OPTIONS = {"labels": LABELS, "list_id": "request", "clicks": "clicked", "arm": "variant=old"}


def log_of(listeners=600, women=0.5, clicks=1.0, in_new=0.5, seed=0):
    """Lists of three. In the old arm a place has a woman three times in ten."""
    rng = np.random.default_rng(seed)
    users = np.repeat(np.arange(listeners), rng.integers(1, 6, listeners)).repeat(3)
    new, appetite = (rng.random(listeners) < in_new)[users], rng.beta(2, 5, listeners)[users]
    log = pd.DataFrame({"user": users, "request": np.arange(len(users)) // 3, "rank": np.arange(len(users)) % 3 + 1})
    log["item"] = np.where(rng.random(len(log)) < np.where(new, women, 0.3), "F", "M") + log["rank"].astype(str)
    log["clicked"] = rng.random(len(log)) < appetite * np.where(new, clicks, 1)
    return log.assign(variant=np.where(new, "new", "old"), seconds=log.clicked * rng.exponential(100, len(log)))


def test_arms_agree_with_tea_tasting():
    log = log_of(clicks=0.8)
    arms = fairloop.audit(recs=log, outcome="seconds", **OPTIONS).arms
    log["weight"] = 1 / np.log2(log["rank"] + 1)
    log["women"] = log.weight * log.item.str.startswith("F")
    totals = log.groupby(["user", "variant"], as_index=False)[["clicked", "seconds", "weight", "women"]].sum()
    metrics = {"clicks": tea_tasting.Mean("clicked"), "seconds": tea_tasting.Mean("seconds")}
    metrics["exposure"] = tea_tasting.RatioOfMeans("women", "weight")
    for metric, theirs in tea_tasting.Experiment(metrics).analyze(totals, control="old").items():
        [ours] = arms[(arms.metric == metric) & arms.group.isin(["all", "female"])].itertuples()
        ends = theirs.effect_size_ci_lower, theirs.effect_size_ci_upper
        assert (ours.control, ours.value, ours.low, ours.high, ours.relative) == pytest.approx(
            (theirs.control, theirs.treatment, *ends, theirs.rel_effect_size), rel=1e-5
        )


@pytest.mark.slow
def test_false_alarms_and_the_power_at_the_printed_size_and_at_the_smallest_change():
    rng = np.random.default_rng(0)

    def one_test(size, factor):
        control, new = (rng.poisson(rng.gamma(2, 2, size) * own).astype(float) for own in (1, factor))
        return against("new", "clicks", "all", InArm.of(new, np.ones(size)), InArm.of(control, np.ones(size)))

    def found(size, factor):
        return np.mean([not row.low <= 0 <= row.high for row in (one_test(size, factor) for _ in range(1000))])

    forecast = Change(**dict.fromkeys(Change._fields) | {"group": "all", "change": -0.2, "relative": -0.05})
    size = int(with_model_noise(forecast, np.zeros(9), (8 + 4) / 4**2).arm_size)
    assert found(size, 1) <= 0.07
    assert 0.75 <= found(size, 0.95) <= 0.85
    assert 0.75 <= found(size, 1 - one_test(size, 1).smallest / 4) <= 0.85


def test_the_answers_say_what_was_shown_and_what_could_not_be(cli, here):
    log_of().to_csv("log.csv", index=False)
    LABELS.to_csv("labels.csv", index=False)
    line = "audit --recs log.csv --labels labels.csv --list-id request --clicks clicked --arm Variant=OLD"
    line += " --outcome seconds --goal female>=0.45 --arm-shares old=50%,new=50%"
    found = json.loads(cli(f"{line} --json -o out"))
    answers, [clicks] = found["answers"], [row for row in found["test"]["arms"] if row["metric"] == "clicks"]
    assert list(answers) == ["The test", "Exposure in new", "Outcomes in new"]
    assert answers["Exposure in new"].endswith("The goal female>=0.45 is met there.")
    assert [row["verdict"] for row in found["test"]["goals"]["old"]] == ["missed"]
    assert f"the test could have seen {clicks['smallest'] / clicks['control']:.1%}" in answers["Outcomes in new"]
    assert "Smallest visible" in cli(f"{line} -o again")
    assert "The online test" in Path("out/report.html").read_text()


def test_a_split_that_chance_cannot_explain_comes_first():
    answers = fairloop.audit(recs=log_of(in_new=0.4, clicks=0.6), arm_shares="old=0.5,new=0.5", **OPTIONS).answers
    assert next(iter(answers["answers"])) == "Do not trust this test"
    assert answers["answers"]["Outcomes in new"].startswith("Clicks: lower")


def test_listeners_in_two_arms_or_in_none_are_left_out_and_counted():
    log = log_of()
    both = log[log.user < 7].assign(request=lambda rows: rows.request + 10**6, variant="old")
    log = pd.concat([log.assign(variant=log.variant.where(log.user >= 7, "new").where(log.user < 595, "")), both])
    result = fairloop.audit(recs=log, **OPTIONS)
    assert result.answers["test"]["left_out"] == {"in several arms": 7, "with lists in no arm": 5}
    assert result.arms.equals(fairloop.audit(recs=log[log.user.between(7, 594)], **OPTIONS).arms)


def test_the_arm_may_be_a_column_of_the_listeners_or_the_recommender():
    log = log_of()
    arms, people = fairloop.audit(recs=log, **OPTIONS).arms, log[["user", "variant"]].drop_duplicates()
    pd.testing.assert_frame_equal(
        fairloop.audit(recs=log.drop(columns="variant"), listeners=people, **OPTIONS).arms, arms
    )
    as_models = log.rename(columns={"variant": "model"}).replace({"model": {"old": "control"}})
    result = fairloop.audit(recs=as_models, strategy=(), **OPTIONS | {"arm": None})
    pd.testing.assert_frame_equal(result.arms, arms)
    assert result.comparisons.empty


def test_each_arms_accuracy_is_that_of_its_own_listeners(case, cli):
    case("ab-arms")
    line = Path("command.txt").read_text().removeprefix("fairloop ")
    assert "only 10 listeners" in cli(line, fails=True)
    for name in "log.csv", "test.csv":  # with twice the listeners, both arms may be published
        rows = pd.read_csv(name)
        pd.concat([rows, rows.assign(user=rows.user + "b")]).to_csv(name, index=False)
    cli(line)
    rows = pd.read_csv("out/metrics.csv").query("metric == 'ndcg' and group == 'all' and k == 1")
    assert rows.groupby("model").value.min().to_dict() == {"control": 1, "treatment": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": "variant"}, "write COLUMN=CONTROL"),
        ({"arm": "variant=base"}, "no such arm, only"),
        ({"arm": "bucket=old"}, "bucket"),
        ({"arm": None, "outcome": "seconds"}, "Name its arms with --arm"),
        ({"outcome": "skips"}, "skips"),
        ({"outcome": "variant"}, "row 1"),
        ({"arm_shares": "old=1"}, "give each arm a share"),
        ({"where": "recs: variant = 'old'"}, "two arms or more"),
    ],
)
def test_a_test_that_cannot_be_read(options, message):
    with pytest.raises(FairloopError, match=message):
        fairloop.audit(recs=log_of(100), **OPTIONS | options)


def test_a_small_recommender_within_a_large_one_is_paired_and_all_logs_of_a_test_count():
    log = log_of()
    both = pd.concat([log.assign(model="home"), log[log.user < 25].assign(model="radio")])
    assert len(fairloop.audit(recs=both, strategy=(), **OPTIONS | {"arm": None}).comparisons)
    [clicks] = fairloop.audit(recs=both, **OPTIONS).arms.query("metric == 'clicks'").value
    assert clicks == pytest.approx(both[both.variant == "new"].groupby("user").clicked.sum().mean())


def test_outcomes_may_be_negative_missing_or_written_with_a_comma(here):
    log = log_of().assign(stars=lambda rows: (rows.seconds - 50).round(1).where(rows.clicked))
    log.to_csv("log.csv", sep=";", decimal=",", na_rep="NA", index=False)
    [stars] = fairloop.audit(recs="log.csv", outcome="stars", **OPTIONS).arms.query("metric == 'stars'").value
    assert stars == pytest.approx(log[log.variant == "new"].groupby("user").stars.sum().mean())


def test_a_miss_within_the_noise_is_open_and_an_arm_without_clicks_is_no_finding():
    log = log_of(clicks=0)
    share = fairloop.audit(recs=log, **OPTIONS).arms.value[0]
    for more, verdict in (0.005, "open"), (0.1, "missed"):
        answers = fairloop.audit(recs=log, goal=f"female>={share + more:.3f}", **OPTIONS).answers["answers"]
        assert f"is {verdict} there: it is {share:.1%}" in answers["Exposure in new"]
    assert answers["Outcomes in new"] == "Clicks: none at all in this arm. Check the logging."
