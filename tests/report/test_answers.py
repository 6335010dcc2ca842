"""Each verdict, on data built to deserve it and on data built to fool it."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import fairloop
from benchmarks import logs, quality
from fairloop.report.facts.trend import change_of_line
from tests.helpers import LABELS, audit, frame


def crowd(*lists, size=60):
    return {f"u{n}": lists[n % len(lists)] for n in range(size)}


def said(result):
    return result.answers["answers"]


def is_short(result):
    text = " ".join(f"{heading} {sentence}" for heading, sentence in said(result).items())
    further_goals = max(0, len(result.info["goals"]) - 1)
    assert "--" not in text
    return len(text.split()) <= 150 + 25 * further_goals and text.count("%") <= 10 + 2 * further_goals


@pytest.mark.parametrize(
    ("lists", "label", "is_open"),
    [
        (["F1", "M1", "U1", "U1", "U1"], "", True),
        (["F1", "M1", "U1", "U1", "U1"], "band", False),  # as much is unlabelled, but nothing is missing
        (["F1"] * 4 + ["M1"] * 4 + ["U1"] * 2, "", True),  # little is missing, but it decides
        (["F1"] + ["M1"] * 7 + ["U1"] * 2, "", False),
    ],
)
def test_missing_labels_come_first_only_where_they_leave_the_question_open(lists, label, is_open):
    answers = said(audit(crowd(*lists), labels=LABELS.replace({"gender": {"": label}})))
    assert (next(iter(answers)) == "Still open") == is_open
    assert ("audit again" in next(iter(answers.values()))) == is_open


@pytest.mark.parametrize(
    ("lists", "history", "words"),
    [
        (["M1 F1"], "F5 M5", "Women are under-exposed: they get 38.7% of the exposure, against 50% of listeners' own"),
        (["F1 M1 U1"], "F5 M5", "Among the labelled 80% of artists, women are over-exposed"),
        (["F1", "M1"], "F5 M5", "Women are not clearly under- or over-exposed"),
        (["M1 M2 F1"], None, "Women get 23.5% of the exposure, against 33% of those listed at all."),
    ],
)
def test_the_first_answer_says_whether_the_group_is_under_exposed(lists, history, words):
    assert said(audit(crowd(*lists), history and crowd(history)))["Who is shown"].startswith(words)


def test_each_of_several_goals_gets_a_line_and_a_bar(service, tmp_path):
    goals = ["female>=0.35", "country=local>=history each country", "country=US<=0.9"]
    inputs = {"recs": service.candidates, "labels": service.labels, "listeners": service.listeners, "goal": goals}
    result = fairloop.audit(service.plays, **inputs, strategy="target", frontier=False, figures=False, output=tmp_path)
    radio = result.goals.query("strategy == 'none' and goal == 'female>=0.35' and segment == 'radio'").value.item()
    assert said(result)["Goal 1"] == f"female>=0.35 is missed, at {radio:.1%} in radio."
    assert said(result)["Goal 3"].startswith("country=US<=0.9 is met")
    assert is_short(result)
    assert 'data-name="each-goal"' in (tmp_path / "report.html").read_text()


def test_a_trend_is_told_where_there_is_one_and_seldom_where_days_only_vary():
    def trend(slope, seed):
        rng = np.random.default_rng(seed)
        days = np.arange(2800) % 14
        share = 0.3 + slope * days / 13 + rng.normal(0, 0.03, 14)[days]
        log = pd.DataFrame({"user": range(2800), "item": np.where(rng.random(2800) < share, "F1", "M1")})
        log["date"] = pd.Timestamp("2026-03-02") + pd.to_timedelta(days, "D")
        return fairloop.audit(recs=log, labels=LABELS, by="date", strategy=(), frontier=False).answers

    falling = trend(-0.2, 0)
    assert falling["trend"]["change"]["low"] < -0.2 < falling["trend"]["change"]["high"]
    assert falling["answers"]["Trend"].startswith("The share fell by")
    rng, errors = np.random.default_rng(0), np.full(7, 0.02)
    for of_days in 0, 0.02, 0.1:
        weeks = rng.normal(0.3, np.hypot(0.02, of_days), (1000, 7))
        assert np.mean([change_of_line(np.arange(7), week, errors).sign != 0 for week in weeks]) < 0.065


@pytest.mark.parametrize(("where", "values"), [("listeners", ["2019-03", "2024-05"]), ("recs", ["2023-24", "2024-25"])])
def test_cohorts_and_seasons_are_no_trend(where, values):
    recs = frame(crowd("F1", "M1", "M2")).assign(since=values * 30)
    inputs = {"recs": recs[["user", "item"]], where: recs[["user", "since"]] if where == "listeners" else recs}
    result = fairloop.audit(**inputs, labels=LABELS, by="since", strategy=(), frontier=False)
    assert ("Trend" in said(result), result.segments.segment.nunique()) == (False, 2)


def test_a_promoted_group_that_a_goal_for_another_pushes_down_is_named():
    summary = audit(crowd("N1 M1 F1"), goal="female>=0.45", strategy="target").summary
    assert "Non-binary artists fall from 46.9% to" in summary


def test_a_filled_sample_settles_it():
    lists = crowd("F1", "M1", "U1", "U2", "U3")
    answers = said(audit(lists, sampled=audit(lists).label_sample.assign(gender="male")))
    assert "Still open" not in answers
    assert re.search(r"the label sample puts it at \d+% to \d+%", answers["How sure"])


@pytest.mark.parametrize(
    ("lists", "strategies", "verdict", "strategy"),
    [
        (["M1 F1"], ["balanced", "target:0.5"], "take", "target:0.5"),
        (["M1 M2 M3 F1 F2 F3"], ["shift:2", "target:0.5"], "take", "target:0.5"),  # shift is cheaper, but falls short
        (["F1 M1"], ["balanced", "target:0.5"], "met", None),
        (["M1 M2 M3 M4 F1"], ["shift:1", "target:0.5"], "closest", "target:0.5"),
        (["M1 M2"], ["target:0.5"], "out of reach", None),
        (["M1 F1"], ["balanced"], "no goal", None),
    ],
)
def test_the_pick_is_the_cheapest_that_reaches_the_goal(tmp_path, lists, strategies, verdict, strategy):
    result = audit(crowd(*lists), strategy=strategies, output=tmp_path, figures=False)
    assert result.answers["pick"] == {"verdict": verdict, "strategy": strategy, "cheapest": None}
    assert ("Before you apply" in (tmp_path / "report.html").read_text()) == (verdict not in ("met", "out of reach"))
    assert ("Nothing needs doing" in said(result)["What to do"]) == (verdict == "met")


@pytest.mark.parametrize(("half", "strategy"), [(0.02, "spread:0.6"), (0.001, "target:0.6")])
def test_spread_is_taken_only_where_its_further_cost_is_within_the_noise(small, half, strategy):
    result = fairloop.audit(**small, model="als", strategy=["target:0.6", "spread:0.6"], frontier=False)
    changes, pairs = result.changes, result.pairs
    changes.loc[changes.metric == "ndcg", "change"] = -0.01, -0.02
    pairs.loc[pairs.metric == "ndcg", ["change", "low", "high"]] = -0.01, -0.01 - half, -0.01 + half
    assert result.answers["pick"]["strategy"] == strategy


def test_who_pays_is_named_only_where_somebody_pays_more():
    lists, people = (
        crowd("M1 F1", size=120),
        pd.DataFrame({"user": [f"u{n}" for n in range(120)], "plan": ["free", "paid"] * 60}),
    )
    options = {"strategy": "target:0.6", "listeners": people}
    assert said(audit(lists, test=crowd("M1", "M1 F1", size=120), **options))["Who pays most"].startswith(
        "Plan “free”: 3"
    )
    assert said(audit(lists, test=crowd("M1", "M1", "M1 F1", size=120), **options))["Who pays most"].startswith(
        "No segment"
    )


@pytest.mark.slow
def test_a_planted_gap_is_found_and_none_is_seldom_invented(small):
    def named(seed, gap):
        log = logs.generated_log(small["labels"], 500, 2500, seed, gap)
        people = pd.DataFrame({"user": range(500), "town": np.random.default_rng(seed).integers(0, 22, 500)})
        options = {"list_id": "request", "listeners": people, "by": ["surface", "date", "town"], "frontier": False}
        return fairloop.audit(recs=log, labels=small["labels"], strategy=(), **options).answers["worst_served"]

    assert {named(seed, 0.06)["segment"] for seed in range(3)} == {"radio"}
    assert sum(named(seed, 0) is not None for seed in range(20)) <= 2


@pytest.mark.slow
def test_among_real_listeners_a_planted_gap_is_found_and_shuffled_columns_seldom_name_one(real):
    planted, shuffled = logs.among_real_listeners(real, 20)
    assert (planted["by"], planted["segment"]) == ("country", "US")
    assert shuffled <= 2


@pytest.mark.parametrize(("every", "goal"), [(3, ()), (3, "female>=0.4"), (1.25, "female>=0.4")])
@pytest.mark.slow
def test_the_longest_answers_are_still_short(small, every, goal):
    labels = small["labels"][small["labels"].index % every < 1]
    people = pd.DataFrame({"user": range(300), "plan": ["free", "paid"] * 150})
    options = {"listeners": people, "rounds": 1, "stop_after": 0, "seeds": 1, "goal": goal, "frontier": not goal}
    result = fairloop.simulate(**small | {"labels": labels}, **options)
    assert said(result).keys() >= {"Still open", "Who is shown", "Amplified?", "Where", "What to do", "Does it last?"}
    assert is_short(result)


@pytest.mark.parametrize("name", ["hetrec", "lfm1b"])
def test_the_real_sets_get_short_answers_that_ask_for_labels(real, name):
    result = fairloop.audit(**quality.real_sets(real)[name], model="als", goal="female>=0.5", frontier=False)
    assert (is_short(result), result.answers["pick"]["verdict"]) == (True, "label first")


@pytest.mark.slow
def test_the_terminal_json_the_notebook_and_the_page_give_the_same_answers(files, cli):
    printed = cli(f"audit {files} --no-figures -o out")
    as_json = json.loads(cli(f"audit {files} --no-figures --json --overwrite -o out"))
    result = fairloop.open_run("out")
    assert as_json == result.answers | {"folder": "out"}
    assert len(printed.splitlines()) <= 35
    assert printed.startswith("Recommender: als\nWho is shown: ")
    page = (result.folder / "report.html").read_text(encoding="utf-8").partition("<script>")[0]
    for shown in re.sub(r" -(?=\d)", " \N{MINUS SIGN}", printed), result.summary, page, result._repr_html_():
        assert all(text in re.sub("</?b>", "", shown).replace("&#39;", "'") for text in as_json["answers"].values())
    assert "No artist here has the label" not in printed


def test_a_missed_requirement_exits_with_3_after_writing_everything(here, capsys):
    frame(crowd("M1 F1")).to_csv("recs.csv", index=False)
    LABELS.to_csv("labels.csv", index=False)
    line = [
        "audit",
        "--recs",
        "recs.csv",
        "--labels",
        "labels.csv",
        "--no-figures",
        "--json",
        "--overwrite",
        "-o",
        "out",
        "--require",
    ]
    for condition, status in ("exposure:female>=0.3", 0), ("exposure:female>=0.4", 3):
        assert fairloop.cli.main.run([*line, condition]) == status
        assert json.loads(capsys.readouterr().out)["passed"] == (not status)
    assert "MISSED: exposure:female&gt;=0.4" in (here / "out/report.html").read_text()
