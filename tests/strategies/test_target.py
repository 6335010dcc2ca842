from itertools import permutations, product
from math import log2

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from fairloop.strategies.contenders import Contenders
from fairloop.strategies.curve import ExposureCurve
from tests.helpers import ITEMS, LABELS, audit, frame, rerank, some_lists, value


def weighed(order, scores, shown):
    """The weight of the promoted items, that of the labelled ones, and the weighted score."""
    top = [(1 / log2(place + 2), item) for place, item in enumerate(order[:shown])]
    return (
        sum(w for w, i in top if i[0] in "FN"),
        sum(w for w, i in top if i[0] in "FNM"),
        sum(w * scores[i] for w, i in top),
    )


@given(some_lists(longest=5, users=3), st.integers(0, 20), st.integers(1, 3))
def test_no_lists_with_as_much_exposure_score_higher(lists, twentieths, shown):
    after = rerank(lists, f"target:{twentieths}/20", shown=shown)
    exposure, labelled, score = map(
        sum, zip(*(weighed(after[user], lists[user], shown) for user in lists), strict=True)
    )
    choices = [
        {
            weighed(order, scores, shown)
            for order in permutations(scores)
            if all(a == b for a, b in zip(order, scores, strict=True) if b[0] in "UX")
        }
        for scores in lists.values()
    ]
    totals = [tuple(map(sum, zip(*choice, strict=True))) for choice in product(*choices)]
    assert not any(other >= exposure - 1e-9 and better > score + 1e-9 for other, _, better in totals)
    assert exposure >= min(twentieths / 20 * labelled, max(total[0] for total in totals)) - 1e-9


@pytest.fixture(scope="module")
def wide():
    data = fairloop.generate(5000, 400, 60_000)
    return {"plays": data.plays_table(), "labels": data.labels_table(), "factors": 8, "epochs": 3, "regularization": 5}


@pytest.mark.parametrize("model", ["als", "pop", "random"])
def test_it_overshoots_by_no_more_than_two_thousandths(wide, model):
    several = "target:female=0.45,non-binary=0.1"
    result = fairloop.audit(**wide, model=model, strategy=["target:0.5", "target:0.83", several], frontier=False)
    for strategy, group, goal in (
        ("target:0.5", "promoted", 0.5),
        ("target:0.83", "promoted", 0.83),
        (several, "female", 0.45),
        (several, "non-binary", 0.1),
    ):
        assert goal - 1e-9 <= value(result, "exposure", group, 10, strategy) <= goal + 0.002


def test_equal_lists_without_scores_are_split_by_a_seeded_hash():
    lists = {f"u{n}": "M1 M2 F1 M3 N1 F2" for n in range(3000)}
    several = "target:female=0.35,non-binary=0.3"
    result = audit(lists, strategy=["target:0.4", several], shown=3)
    assert 0.4 <= value(result, "exposure", "promoted", 3, "target:0.4") <= 0.401
    assert 0.35 <= value(result, "exposure", "female", 3, several) <= 0.352
    assert 0.3 <= value(result, "exposure", "non-binary", 3, several) <= 0.302
    assert rerank(lists, "target:0.4", shown=3) != rerank(lists, "target:0.4", shown=3, seed=1)


@pytest.mark.parametrize("scores", ["same lists", "none", "many ties", "wide"])
@pytest.mark.parametrize(("women", "others"), [(0.35, 0.45), (0.55, 0.31), (0.4, 0.58)])
def test_groups_that_compete_for_places_all_reach_their_floors(scores, women, others):
    rng = np.random.default_rng(0)
    items = np.array([rng.permutation(ITEMS) for _ in range(1500)])[np.arange(1500) * (scores != "same lists")]
    lists = pd.DataFrame({"user": np.arange(1500).repeat(30), "item": items.ravel()})
    drawn = {
        "many ties": rng.integers(0, 4, (1500, 30)),
        "wide": rng.normal(size=(1500, 30)) * rng.lognormal(0, 2, (1500, 1)),
    }
    lists = lists.assign(score=-np.sort(-drawn[scores]).ravel()) if scores in drawn else lists
    result = fairloop.rerank(lists, labels=LABELS, strategy=f"target:female={women},non-binary={others}", shown=5)
    reached = result.metrics.query("metric == 'exposure' and stage == 'shown'").set_index("group").value
    for one, goal in zip(result.policy.rule.offsets, (women, others), strict=True):
        assert goal - 1e-9 <= reached[one.group] <= (goal + 0.002 if one.offset else 1)  # a group may lead unaided


def test_it_says_when_the_target_is_out_of_reach_or_already_met():
    assert (
        "out of reach with these candidates: it got to 46.9%" in audit({"a": "M1 M2 F1"}, strategy="target:0.9").summary
    )
    assert (
        "changed no list in the top 2. The target of 50.0% is already met, at 61.3%"
        in audit({"a": "F1 M1"}, strategy="target:0.5").summary
    )


def test_the_frontier_runs_from_no_change_to_the_most_that_candidates_allow():
    result = audit(
        {
            user: dict(zip(["M1", "M2", "F1", "F2", "M3"], [9, 7, n, 0, -1], strict=True))
            for n, user in enumerate("abcdef", 1)
        },
        shown=3,
        frontier=True,
    )
    for _, curve in result.frontier.groupby("family"):
        assert curve.exposure.is_monotonic_increasing
        assert curve.score_loss.is_monotonic_increasing
        assert curve.exposure.iloc[[0, -1]].tolist() == pytest.approx([0.5 / 2.13093, 1.63093 / 2.13093], abs=1e-5)


def test_a_target_met_in_the_shown_places_is_not_called_out_of_reach_when_fewer_are_written():
    result = fairloop.rerank(frame({"a": "M1 M2 F1"}), labels=LABELS, strategy="target:0.25", shown=3, n=1)
    assert result.lists["item"].tolist() == ["M1"]
    assert "in the top 3: 29.6%" in result.summary
    assert "out of reach" not in result.summary


def test_a_point_of_the_frontier_equals_that_strategys_own_figures(small):
    result = fairloop.audit(**small, model=["als", "pop"], strategy=["target:0.5", "shift:7", "spread:0.5"])
    rows = (
        result.metrics.query("stage == 'shown' and k == 10").set_index(["model", "strategy", "metric", "group"]).value
    )
    changes = result.changes.query("metric == 'ndcg'").set_index(["model", "strategy"])
    points = result.frontier.replace("spread:0.5:0.3", "spread:0.5").set_index(["model", "strategy"])
    for key in changes.index.drop(("pop", "spread:0.5")):
        point = points.loc[[key]].iloc[0]
        measures = ("exposure", "promoted"), ("exposure_of_all", "promoted"), ("score_loss", "all"), ("ndcg", "all")
        assert [point[metric] for metric, _ in measures] == pytest.approx([rows[*key, *one] for one in measures])
        assert point.ndcg_low == pytest.approx(changes.low[key], abs=1e-6)


def test_guessing_over_many_lists_finds_the_same_offsets(small, monkeypatch):
    lists = fairloop.recommend(**small, n=50).lists
    halving = fairloop.rerank(lists, labels=small["labels"], strategy="target:0.6").policy.rule
    monkeypatch.setattr("fairloop.strategies.target._MANY", 20)
    assert fairloop.rerank(lists, labels=small["labels"], strategy="target:0.6").policy.rule == halving


@pytest.mark.parametrize("tied", [False, True])
def test_the_guess_at_an_offset_only_saves_work(monkeypatch, tied):
    rng = np.random.default_rng(4)
    names = [f"{letter}{number}" for letter in "FMU" for number in range(1, 7)]

    def scores(count):
        return sorted((rng.integers(0, 9, count) if tied else rng.normal(size=count)).tolist(), reverse=True)

    lists = {
        f"u{n}": dict(zip(rng.permutation(names)[: 3 + n % 12], scores(3 + n % 12), strict=True)) for n in range(300)
    }
    passes, worth = [], Contenders.worth
    monkeypatch.setattr(Contenders, "worth", lambda *given: passes.append(len(given[2])) or worth(*given))
    guessed, work = rerank(lists, "target:0.65", shown=4), sum(passes)
    monkeypatch.setattr(ExposureCurve, "around", lambda curve, gain: None)
    assert rerank(lists, "target:0.65", shown=4) == guessed
    assert work < sum(passes) - work
