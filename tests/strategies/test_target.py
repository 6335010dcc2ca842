from functools import partial
from itertools import permutations, product
from math import log2

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from fairloop.strategies.offsets import solver, target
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
    choices = [{weighed(order, scores, shown) for order in permutations(scores)} for scores in lists.values()]
    totals = [tuple(map(sum, zip(*choice, strict=True))) for choice in product(*choices)]
    alike = [total for total in totals if total[0] >= exposure - 1e-9 and abs(total[1] - labelled) < 1e-9]
    assert max(total[2] for total in alike) <= score + 1e-9
    # Whatever can be reached with the unlabelled where they were is reached.
    as_given = sum(weighed(list(scores), scores, shown)[1] for scores in lists.values())
    most = max(total[0] for total in totals if abs(total[1] - as_given) < 1e-9) / (as_given or 1)
    # Out of reach, so few lists may also move the unlabelled by a whole place, and get the most that this allows.
    if twentieths / 20 > most and labelled and abs(labelled - as_given) > 1e-9:
        most = max(total[0] for total in totals if abs(total[1] - labelled) < 1e-9) / labelled
    assert not labelled or exposure / labelled >= min(twentieths / 20, most) - 1e-9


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


@pytest.mark.parametrize("scores", ["same lists", "none", "many ties", "all equal", "wide", "outlier"])
@pytest.mark.parametrize(("women", "others"), [(0.35, 0.45), (0.55, 0.31), (0.4, 0.58)])
def test_groups_that_compete_for_places_all_reach_their_floors_and_the_unlabelled_are_held(scores, women, others):
    rng = np.random.default_rng(0)
    items = np.array([rng.permutation(ITEMS) for _ in range(1000)])[np.arange(1000) * (scores != "same lists")]
    lists = pd.DataFrame({"user": np.arange(1000).repeat(30), "item": items.ravel()})
    drawn = {
        "many ties": rng.integers(0, 4, (1000, 30)),
        "all equal": np.ones((1000, 30)),
        "wide": rng.normal(size=(1000, 30)) * rng.lognormal(0, 2, (1000, 1)),
        "outlier": rng.normal(size=(1000, 30)) + 1e12 * (np.arange(30_000).reshape(1000, 30) == 90),
    }
    lists = lists.assign(score=-np.sort(-drawn[scores]).ravel()) if scores in drawn else lists
    result = fairloop.rerank(lists, labels=LABELS, strategy=f"target:female={women},non-binary={others}", shown=5)
    before, after = (
        (1 / np.log2(rows["rank"] + 1)).groupby(rows["item"].str[0]).sum()
        for rows in (frame.query("rank <= 5") for frame in (lists.assign(rank=lists.index % 30 + 1), result.lists))
    )
    for letter, goal, binds in zip("FN", (women, others), result.policy.rule.acts(), strict=True):
        share = after[letter] / after.filter(list("FMN")).sum()
        assert goal - 1e-9 <= share <= (goal + 0.002 if binds else 1)  # a group may lead unaided
    assert after.filter(list("UX")).sum() == pytest.approx(before.filter(list("UX")).sum(), rel=0.003)


def test_it_says_when_the_target_is_out_of_reach_or_already_met():
    assert (
        "out of reach with these candidates: it got to 46.9%" in audit({"a": "M1 M2 F1"}, strategy="target:0.9").summary
    )
    assert "the 50% goal is already met" in audit({"a": "F1 M1"}, strategy="target:0.5").summary


def test_the_frontier_runs_from_no_change_to_the_most_that_candidates_allow():
    result = audit(
        {
            user: dict(zip(["M1", "M2", "F1", "F2", "M3"], [9, 7, n, 0, -1], strict=True))
            for n, user in enumerate("abcdef", 1)
        },
        shown=3,
        frontier=True,
    )
    for _, curve in result.frontier.query("family != 'reference'").groupby("family"):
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


def test_a_start_from_some_blocks_only_saves_passes_over_all(wide, monkeypatch):
    sizes, trial = [], target._Search._trial
    monkeypatch.setattr(
        target._Search, "_trial", lambda search, *given: sizes.append(len(search._parts)) or trial(search, *given)
    )
    passes_over_all = []
    for sample in 10**9, 1000:
        monkeypatch.setattr(target, "SAMPLE", sample)
        sizes.clear()
        assert 0.5 <= fairloop.recommend(**wide, model="pop", goal="promoted>=0.5").goals.value[0] <= 0.502
        passes_over_all.append(sizes.count(3))
    assert 2 * passes_over_all[1] < passes_over_all[0]


@pytest.mark.parametrize("misleading", [False, True])
def test_steps_by_a_sample_land_in_few_passes_and_a_misleading_sample_costs_one(misleading):
    """A share of 0.3 + x + x^2 must reach 0.35. The sample is 3 points off, and a tenth too steep or all but flat."""
    passes = []

    def share_of(multipliers, lift=0.0, steepness=1.0):
        (x,) = multipliers
        residual = np.array([lift - 0.05 + steepness * (x + x**2)])
        return solver.Trial(multipliers, (lift - 0.05) * x + steepness * (x**2 / 2 + x**3 / 3), residual, residual)

    ones = np.ones(1)
    problem = solver.Problem(
        lambda x: passes.append(x) or share_of(x), 0.002 * ones, ones < 0, 0.00025 * ones, ones, 0 * ones, 16 * ones
    )
    start = share_of(np.array([0.04]))
    rough = partial(share_of, lift=0.03, steepness=0.001 if misleading else 1.1)
    trial = solver.approach(problem, start, rough, 0.01)
    if misleading:
        assert (trial is start, len(passes)) == (True, 1)
    else:
        assert 0 <= trial.residuals[0] <= 0.0005
        assert len(passes) <= 3


@pytest.mark.parametrize("unseen", [False, True], ids=["fewer passes", "a surface that the sample all but lacks"])
def test_steps_by_a_sample_meet_the_goal_of_each_surface(monkeypatch, unseen):
    rng, lists = np.random.default_rng(0), 20_000
    recs = pd.DataFrame({"user": np.arange(lists).repeat(len(ITEMS)), "item": list(ITEMS) * lists})
    recs["surface"] = np.where(unseen & (recs.user % 1000 == 7), "rare", np.where(recs.user % 3, "home", "radio"))
    recs["score"] = rng.random(len(recs)) - 0.2 * recs["item"].str.startswith("F")
    passes, trial, least_stride = [], target._Search._trial, target._LEAST_STRIDE

    def counted(search, add_up, multipliers):
        passes[-1] += len(search._parts) == 10 and "_scaled_up" not in add_up.__qualname__
        return trial(search, add_up, multipliers)

    monkeypatch.setattr(target._Search, "_trial", counted)
    monkeypatch.setattr(target, "SAMPLE", 2000)
    for stride in 10**9, least_stride:
        monkeypatch.setattr(target, "_LEAST_STRIDE", stride)
        passes.append(0)
        shown = fairloop.rerank(recs, labels=LABELS, goal="female>=0.5", n=3, shown=3).lists.query(
            "group not in ('unlabelled', 'mixed')"
        )
        weights = 1 / np.log2(shown["rank"] + 1)
        shares = (weights * (shown.group == "female")).groupby(shown.surface).sum() / weights.groupby(
            shown.surface
        ).sum()
        assert shares[["home", "radio"]].between(0.5, 0.502).all()
        assert (shares >= 0.5).all()
    assert unseen or passes[1] < passes[0]


def test_a_jump_over_the_window_ends_the_minimising_where_it_may_give_up():
    """Most lists turn at a multiplier of 0.5, which takes the share from 4 points short of its bound to 6 past it."""

    def passes_until(give_up_at):
        def trial(multipliers):
            passes.append(x := multipliers[0])
            residual = np.array([0.02 * x - 0.05 + 0.1 * (x > 0.5)])
            dual = 0.01 * x**2 - 0.05 * x + 0.1 * max(0, x - 0.5)
            return solver.Trial(multipliers, 1000 * dual, 1000 * residual, residual)

        ones, passes = np.ones(1), []
        problem = solver.Problem(trial, 0.002 * ones, ones < 0, 0 * ones, 1000 * ones, 0 * ones, 16 * ones, give_up_at)
        assert solver.minimise(problem, trial(0 * ones), 0.1).multipliers == pytest.approx([0.5], abs=0.001)
        return len(passes)

    assert 1.5 * passes_until(5) < passes_until(np.inf)


def test_a_multiplier_that_is_out_of_reach_makes_no_jump_of_anothers_usual_step():
    ones = np.ones(2)
    problem = solver.Problem(None, 0.002 * ones, ones < 0, 0 * ones, 1000 * ones, 0 * ones, 99 * ones, give_up_at=5)

    def jumps(step):
        before = solver.Trial(np.array([99, 0.5]), 0, 0 * ones, 0 * ones)
        return problem.jumps_between(before, solver.Trial(np.array([99, 0.5 + step]), 0, 10 * ones, 0.01 * ones))

    assert (jumps(1e-4), jumps(0.02)) == (True, False)
