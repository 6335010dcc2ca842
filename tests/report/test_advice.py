"""The advice is true: doing what it says gives what it promises."""

import html
import re

import pandas as pd
import pytest

import fairloop
from benchmarks import advice
from tests.helpers import LABELS, audit, frame
from tests.report.test_answers import crowd, is_short, said

TRUTH = pd.DataFrame({"item": [f"U{number}" for number in range(1, 7)], "gender": "male"})


def command_on_the_page(result):
    found = re.search(r"<pre>(fairloop re.*?)</pre>", result.write_report(result.folder, figures=False).read_text())
    return found and html.unescape(found[1])


@pytest.mark.parametrize("seed", range(4))
def test_a_goal_that_is_called_reached_holds_in_truth(seed):
    found = advice.on_a_generated_service(seed, listeners=400, artists=1500)
    assert found["verdict"] in ("met", "take")
    assert found["short"] <= 0.015
    assert found["labels"] + found["sampled"] <= 700


def test_on_real_data_the_advice_gets_there_with_500_labels_and_one_sample(real):
    found = advice.on_real_data(*advice.real_cases(real)["lfm1b"], seed=0)
    assert (found["verdict"], found["true share"]) == ("take", pytest.approx(0.4, abs=0.015))
    assert found["labels"] <= 500
    assert found["sampled"] == 200


def test_a_goal_that_only_the_labelled_artists_meet_is_open_and_then_missed():
    lists = crowd("F1", "F1", "F2", "M1", "M1", "M2", "M3", "U1", "U2", "U3")  # 43% of the labelled, and 30% of all
    options = {"goal": "female>=0.4", "strategy": "target"}
    first = audit(lists, **options)
    assert said(first)["What to do"].startswith("The 40% goal is open.")
    assert first.answers["label_next"] == {"file": "label-sample.csv", "attribute": "gender", "rows": 3}
    assert "already met" not in first.summary
    second = audit(lists, **options, sampled=advice.filled_in(first.label_sample, TRUTH))
    assert second.answers["verdict"] == "missed"
    assert said(second)["Who is shown"].startswith("By the label sample, women get 30.0%")


def test_with_over_a_third_missing_it_says_how_many_rows_leave_a_tenth(tmp_path):
    # The missing artists have 30%, 15%, 10% and 5%.
    lists = crowd(*["F1"] * 2, *["M1"] * 6, *["U1"] * 6, *["U2"] * 3, *["U3"] * 2, "U4")
    result = audit(lists, goal="female>=0.3", strategy="target", output=tmp_path, figures=False)
    assert result.answers["pick"]["verdict"] == "label first"
    assert "Label the first 3 rows of to-label.csv" in said(result)["What to do"]
    assert "Labels cover 40% of the exposure. In all, women could get 10% to 70%." in said(result)["Still open"]
    assert command_on_the_page(result) is None
    assert "type female, male, non-binary, other, band, mixed" in (tmp_path / "report.html").read_text()


def test_a_filled_to_label_is_a_further_label_file(here, cli):
    frame(crowd("F1 M1", "U1 M1", "=x U1", "U1 U2")).to_csv("recs.csv", index=False)
    LABELS.to_csv("labels.csv", index=False)
    line = "audit --recs recs.csv --labels labels.csv --goal female>=0.3 --no-figures --no-frontier"
    cli(f"{line} -o first")
    rows = pd.read_csv("first/to-label.csv")
    rows.assign(gender=["Band", "f", ""]).to_csv("first/to-label.csv", index=False, sep=";", decimal=",")
    cli(f"{line} --labels first/to-label.csv -o second")
    assert fairloop.open_run("second").to_label.artist.tolist() == ["U2"]


def test_a_goal_on_another_column_asks_for_that_column():
    labels = LABELS.assign(country=LABELS["item"].map({"F1": "SE", "M1": "US"}))
    result = audit(crowd("M1 F1", "M2 M3"), labels=labels, goal="country=SE>=0.5", strategy="target")
    assert "Add the country of the most exposed artists" in said(result)["What to do"]


def test_a_policy_that_overshoots_is_not_recommended_and_one_strategy_is_not_the_cheapest():
    lists = crowd("M1 M2 F1 F2")
    policy = fairloop.rerank(frame(lists), labels=LABELS, goal="female>=0.88", shown=2).policy
    answers = said(audit(lists, policy=policy, goal="female>=0.28", shown=2))
    assert answers["What to do"].startswith("policy (your saved policy) overshoots the 28% goal, 88%.")
    alone = said(audit(lists, goal="female>=0.28", strategy="target", shown=2))["What to do"]
    assert "It reaches the 28% goal." in alone
    assert "cheapest" not in alone


def test_a_policy_that_falls_just_short_is_not_said_to_reach_its_goal():
    policy = fairloop.rerank(frame(crowd("M1 F1", size=1000)), labels=LABELS, goal="female>=0.4", shown=1).policy
    result = audit(crowd("M1 F1", size=1000) | {f"new{n}": "M1 M2" for n in range(12)}, policy=policy)
    assert re.match(r"policy .* is 0\.[2-5] points short of the 40% goal", said(result)["What to do"])


def test_without_a_goal_parity_and_the_listeners_share_are_priced_and_neither_is_recommended(tmp_path):
    scored = {"M1": 4, "M2": 3, "F1": 2, "F2": 1}
    inputs = {"recs": frame(crowd(scored, size=1000)), "labels": LABELS, "shown": 1}
    result = fairloop.audit(frame(crowd("F3 M3 M4 M5", size=1000)), **inputs, output=tmp_path, figures=False)
    costs = [fairloop.audit(**inputs, goal=f"female>={share}").answers["cost"]["value"] for share in (0.5, 0.25)]
    assert costs == pytest.approx([1 / 3, 1 / 6], abs=0.002)  # a woman in first place gives up 2 of 3
    prices = f"Parity costs {costs[0]:.1%} of the lists' score; listeners' own share costs {costs[1]:.1%}."
    assert said(result)["What to do"] == f"No goal was set. {prices}"
    assert result.answers["pick"]["strategy"] is None
    assert command_on_the_page(result) is None
    assert is_short(result)


@pytest.mark.parametrize(("shown", "lists"), [(10, None), (2, "recs.csv")])
def test_the_next_step_after_a_log_is_to_fit_on_candidates(here, shown, lists):
    frame(crowd("M1 M2 F1 F2")).to_csv("recs.csv", index=False)
    options = {"goal": "female>=0.45", "shown": shown, "output": "out", "figures": False, "frontier": False}
    LABELS.to_csv("labels.csv", index=False)
    result = fairloop.audit(recs="recs.csv", labels="labels.csv", **options)
    assert ((command := command_on_the_page(result)) and command.split()[2]) == lists
    assert ("Fit and price it on candidates." in said(result)["What to do"]) == (shown == 10)


def test_on_a_log_a_goal_out_of_reach_asks_for_candidates_and_gives_no_price():
    answer = said(audit(crowd("M1 M2 F1"), goal="female>=0.9", strategy=["target", "spread"]))["What to do"]
    assert re.fullmatch(r"No strategy reaches .* target .* hold only what was shown: audit candidates\.", answer)


@pytest.mark.parametrize(("goal", "more"), [("female>=0.34", 0), ("female>=0.4", 6)])
def test_a_policy_neither_overshoots_nor_is_near_while_missing_labels_leave_it_open(goal, more):
    lists = crowd("M1 F1", "M2 F2", "U1 U2", size=1500)  # it gives 40% among the labelled, and 27% if U1 is a man
    policy = fairloop.rerank(frame(lists), labels=LABELS, goal="female>=0.4", shown=1).policy
    answers = audit(
        lists | {f"new{n}": "M1 M2" for n in range(more)} | {"last": "M3"}, policy=policy, goal=goal
    ).answers
    assert (answers["pick"]["verdict"], answers["label_next"]["file"]) == ("open", "label-sample.csv")


@pytest.mark.parametrize("unfindable", [0.15, 0.6])
def test_the_advice_ends_where_some_artists_cannot_be_found(unfindable):
    world = fairloop.generate_service(300, 800, labelled=0.25, surfaces=advice.SURFACES[0], depth=30)
    truth = world.truth.copy()
    truth.loc[truth.sample(frac=unfindable, random_state=0).index, "gender"] = "Not found"
    done = advice.follow(
        {"recs": world.candidates, "labels": world.labels}, truth, goal="female>=0.3", strategy="target"
    )
    assert (done.verdict, done.audits <= 5) == ("open", True)
    assert "More labelling cannot settle it: artists not found hold" in said(done.result)["What to do"]
    assert is_short(done.result)


def test_a_sample_that_nobody_filled_in_is_not_called_an_estimate():
    lists = crowd("F1", "M1", "U1")
    answer = said(audit(lists, sampled=audit(lists).label_sample))["Who is shown"]
    assert answer.startswith("No row of the sample is filled in. Among the labelled")
