"""Goals are met, at the least cost, by figures that pandas and a linear programme confirm."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.sparse import coo_matrix

import fairloop
from fairloop.data.lists.checks import pinned_items
from tests.helpers import LABELS, as_lists, frame, value

GOALS = ["female>=0.35", "country=local>=history each country", "country=US<=0.3 on surface=radio"]


def shown(lists, service):
    """The first ten rows of each list, with their weights, and what the goals ask of each."""
    rows = lists[lists["rank"] <= 10].astype({"user": int, "item": int}).merge(service.labels, on="item")
    rows = rows.merge(service.listeners.rename(columns={"country": "home"}), on="user")
    return rows.assign(w=1 / np.log2(rows["rank"] + 1), labelled=rows.gender.isin(["female", "male", "non-binary"]))


def shares(rows, inside, by):
    return (rows.w * inside).groupby([rows[name] for name in by]).sum() / rows.w.groupby(
        [rows[name] for name in by]
    ).sum()


def goals_by_pandas(lists, service):
    rows = shown(lists, service)
    known, local = rows[rows.labelled], shares(rows, rows.country == rows.home, ["surface", "home"])
    found = {
        (GOALS[0], surface): share for surface, share in shares(known, known.gender == "female", ["surface"]).items()
    }
    found |= {(GOALS[1], ", ".join(segment)): share for segment, share in local.items()}
    return found | {(GOALS[2], "radio"): shares(rows, rows.country == "US", ["surface"])["radio"]}


@pytest.fixture(scope="module")
def inputs(service):
    return {"labels": service.labels, "listeners": service.listeners, "goal": GOALS}


@pytest.mark.parametrize("strategy", ["target", "spread"])
def test_several_goals_hold_on_two_surfaces_whose_scores_differ_fifty_fold(service, inputs, strategy):
    result = fairloop.rerank(service.candidates, **inputs, history=service.plays, strategy=strategy)
    table = result.goals.set_index(["goal", "segment"])
    assert table.value.to_dict() == pytest.approx(goals_by_pandas(result.lists, service))
    played = service.plays.merge(service.truth).merge(service.listeners, on="user")
    own = (played.country_x == played.country_y).groupby([played.country_y, played.user]).mean().groupby(level=0).mean()
    assert table.wanted[GOALS[1]].to_dict() == pytest.approx(
        {f"{surface}, {home}": own[home] for surface in service.surfaces for home in own.index}
    )
    passed_by = (table.value - table.wanted) * np.where(table.index.get_level_values("goal") == GOALS[2], -1, 1)
    assert passed_by.min() >= 0
    rule = result.policy.rule
    acts = [acts for acts, bound in zip(rule.acts(), rule.bounds.bounds, strict=True) if bound.segment != "others"]
    assert passed_by[acts].max() <= 0.002
    before, after = (
        shares(rows, ~rows.labelled, ["surface"])
        for rows in (shown(service.candidates, service), shown(result.lists, service))
    )
    assert after.tolist() == pytest.approx(before.tolist(), rel=0.003)


def test_lists_that_no_goal_covers_are_left_as_they_are(service):
    result = fairloop.rerank(
        service.candidates, labels=service.labels, goal="female>=0.4 on surface=radio", strategy="spread"
    )
    both = result.lists.astype({"user": int, "item": int}).merge(service.candidates, on=["user", "surface", "rank"])
    assert (both.item_x == both.item_y).groupby(both.surface).all().to_dict() == {"home": True, "radio": False}


def test_results_depend_on_neither_threads_nor_row_order(inputs):
    service = fairloop.generate_service(2500, 800, depth=30)  # several blocks, for the solver's threads
    options = inputs | {"history": service.plays, "strategy": "spread"}
    options |= {"labels": service.labels, "listeners": service.listeners}
    first = fairloop.rerank(service.candidates, **options, threads=1)
    second = fairloop.rerank(service.candidates.sample(frac=1, random_state=0), **options, threads=3)
    assert first.lists.equals(second.lists)
    assert first.policy.rule == second.policy.rule


@pytest.mark.parametrize("goals", [["female>=0.5"], ["female>=0.45", "country=US<=0.2", "country=SE+BR>=0.35"]])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_score_given_up_is_that_of_a_linear_programmes_optimum(service, goals, seed):
    lists = service.candidates.query(f"surface == 'home' and rank <= 30 and user // 60 == {seed}").reset_index(
        drop=True
    )
    ours = shown(fairloop.rerank(lists, labels=service.labels, goal=goals).lists, service)
    rows, weights = lists.merge(service.labels, how="left"), 1 / np.log2(np.arange(10) + 2)
    groups = [lambda r: r.gender == "female", lambda r: ~r.gender.isin(["female", "male", "non-binary"])]
    groups += [lambda r: r.country == "US", lambda r: r.country.isin(["SE", "BR"])] * (len(goals) > 1)
    # One variable for each candidate and place. Each place is filled once, and each candidate is used at most once.
    candidates, places = np.divmod(np.arange(10 * len(rows)), 10)
    filled, used = (
        coo_matrix((np.ones(len(places)), (row, np.arange(len(places)))))
        for row in (candidates // 30 * 10 + places, candidates)
    )
    exposure = [np.outer(group(rows), weights).ravel() for group in groups]
    best = linprog(
        -np.outer(rows.score, weights).ravel(),
        A_ub=used,
        b_ub=np.ones(len(rows)),
        A_eq=np.vstack([filled.toarray(), *exposure]),
        b_eq=[*np.ones(600), *(ours.w @ group(ours) for group in groups)],
    )
    as_given = (given := shown(lists, service)).w @ given.score
    assert as_given - ours.w @ ours.model_score == pytest.approx(as_given + best.fun, rel=0.03)
    assert as_given + best.fun > 1


def test_goals_that_cannot_all_be_met_are_told_from_one_that_is_out_of_reach(service, here):
    lists, labels = service.candidates.query("surface == 'home'"), service.labels
    summary = fairloop.rerank(lists, labels=labels, goal=["female>=0.45", "male>=0.6", "country=US<=0.5"]).summary
    assert ("conflicts with male>=0.6: it could" in summary) != ("conflicts with female>=0.45: it could" in summary)
    assert "out of reach" not in summary
    with pytest.raises(
        fairloop.FairloopError, match=r"not saved.*non-binary is out of reach.*The lists are in out\.csv"
    ) as refusal:
        fairloop.rerank(
            lists, labels=labels, goal=["non-binary>=0.5", "country=US<=0.5"], save_policy="p.json", output="out.csv"
        )
    rows = shown(pd.read_csv("out.csv").assign(surface="home"), service).query("labelled")
    assert f"got to {shares(rows, rows.gender == 'non-binary', ['surface'])['home']:.1%}" in str(refusal.value)
    assert not (here / "p.json").exists()


def test_no_policy_is_saved_from_lists_that_hold_only_the_shown_places(service, here):
    log = service.log(300)
    with pytest.raises(fairloop.FairloopError, match="nothing beyond the 10 places"):
        fairloop.rerank(log, labels=service.labels, list_id="request", goal="female>=0.17", save_policy="p.json")
    with pytest.raises(fairloop.FairloopError, match="not saved"):
        fairloop.rerank(log, labels=service.labels, list_id="request", goal="female>=0.17").policy.save("p.json")


def test_small_segments_are_pooled_and_tiny_ones_have_no_name_or_figure(service):
    listeners = service.listeners.assign(
        town=np.select([service.listeners.user < n for n in (30, 60, 500)], ["x", "y", "p"], "q")
    )
    lists = service.candidates.assign(
        surface=np.where(service.candidates.user < 5, "secret" + service.candidates.surface, service.candidates.surface)
    )
    table = fairloop.audit(
        recs=lists,
        labels=service.labels,
        listeners=listeners,
        goal="female>=0.3 each town",
        strategy="target",
        frontier=False,
    ).goals
    table = table[table.strategy == "target"].set_index("segment")
    assert set(table.index) == {
        f"{surface}, {town}" for surface in ("home", "radio") for town in ("p", "q", "others")
    } | {"small segments"}
    # The smallest named one has no figure either, or the total would tell that of the tiny ones.
    assert (table.value.isna()["small segments"], table.value.isna().sum()) == (True, 2)
    assert table.value.min() >= 0.3


def test_an_audit_has_rows_for_the_groups_that_its_goals_name(service, inputs):
    labels = service.labels.assign(country=service.labels.country.mask(service.labels["item"] % 7 == 0, ""))
    result = fairloop.audit(service.plays, recs=service.candidates, **inputs | {"labels": labels})
    rows = shown(service.candidates, service).assign(country=lambda rows: rows.country.mask(rows["item"] % 7 == 0, ""))
    known = rows[rows.country != ""]
    played = service.plays.merge(labels[labels.country != ""]).merge(
        service.listeners.rename(columns={"country": "home"})
    )
    for group, is_inside in (
        ("country=US", lambda r: r.country == "US"),
        ("country=local", lambda r: r.country == r.home),
    ):
        by_artist = known.w[is_inside(known)].groupby(known["item"]).sum() / known.w[is_inside(known)].sum()
        heard = known.user.map(is_inside(played).groupby(played.user).mean())
        expected = {
            "exposure": np.average(is_inside(known), weights=known.w),
            "exposure_gap": np.average(is_inside(known) - heard, weights=known.w),
            "missing": np.average(rows.country == "", weights=rows.w),
            "effective_artists": np.exp(-by_artist @ np.log(by_artist)),
        }
        assert {metric: value(result, metric, group) for metric in expected} == pytest.approx(expected)
    way = result.frontier.query("family == 'goals'")
    assert way.score_loss.is_monotonic_increasing
    assert way.score_loss.iloc[[0, -1]].tolist() == pytest.approx(
        [0, value(result, "score_loss", k=10, strategy="target")]
    )
    assert result.answers["pick"] == {"verdict": "open", "strategy": "target", "cheapest": None}
    assert set(result.segments.by) >= {"surface", "country"}


@pytest.mark.parametrize(
    ("items", "goal", "verdict"),
    [
        ("F1 M1", "female>=0.6", "met"),
        ("F1 M1", "female>=0.62", "missed"),
        ("F1 M1", "female<=0.6", "missed"),
        ("F1 M1 X1", "female>=0.6", "met"),  # a mixed band is not missing
        ("F1 M1 U1", "female>=0.6", "open"),  # from 46.9% to 70.4%
        ("F1 M1 U1", "female>=0.475", "met"),
        ("F1 M1 U1", "female>=0.7", "open"),
        ("F1 M1 U1", "female>=0.71", "missed"),
        ("F1 M1 U1", "female<=0.7", "met"),
        ("U1 U2 F1", "female<=0.2", "missed"),
    ],
)
def test_a_verdict_allows_for_whatever_the_missing_labels_are(items, goal, verdict):
    assert fairloop.audit(
        recs=frame({"a": items}), labels=LABELS, goal=goal, strategy=(), frontier=False
    ).goals.verdict.tolist() == [verdict]


@pytest.mark.parametrize("model", ["als", "pop"])
@pytest.mark.parametrize("cap", [None, 1])
def test_a_model_offers_each_listener_the_local_tracks_that_a_goal_needs(service, model, cap):
    tracks = pd.DataFrame({"track": range(800), "artist": np.arange(800) // 2})
    labels = service.labels[:400].rename(columns={"item": "artist"})
    options = {
        "items": tracks,
        "labels": labels,
        "listeners": service.listeners,
        "model": model,
        "factors": 8,
        "depth": 10,
    }
    result = fairloop.recommend(service.plays, **options, goal="country=local>=0.8 each country", max_per_artist=cap)
    rows = (
        result.lists.astype({"user": int, "item": int})
        .merge(tracks, left_on="item", right_on="track")
        .merge(labels, on="artist")
    )
    rows = rows.merge(service.listeners, on="user").assign(w=lambda rows: 1 / np.log2(rows["rank"] + 1))
    assert shares(rows, rows.country_x == rows.country_y, ["country_y"]).between(0.8, 0.803).all()
    assert not rows.duplicated(["user", "artist" if cap else "item"]).any()
    assert rows.merge(service.plays, on=["user", "item"]).empty


def test_the_ramp_moves_every_bound_from_where_it_starts(service):
    options = {"labels": service.labels, "listeners": service.listeners, "factors": 8, "seeds": 1, "frontier": False}
    result = fairloop.simulate(
        service.plays,
        **options,
        goal=["female>=0.5 each country", "country=US<=0.1"],
        strategy="target",
        ramp=2,
        rounds=1,
    )
    start, half, whole = (
        value(result, "exposure", "country=US", 10, name, round=round)
        for name, round in (("none", 0), ("target", 0), ("target", 1))
    )
    assert (half, whole) == pytest.approx(((start + 0.1) / 2 - 0.001, 0.099), abs=0.00101)
    women = (
        result.segments.query("by == 'country' and metric == 'exposure' and group == 'female' and round == 0")
        .set_index(["strategy", "segment"])
        .value
    )
    assert women["target"].tolist() == pytest.approx(((women["none"] + 0.5) / 2).tolist(), abs=0.003)
    assert result.goals.query("strategy == 'target' and segment != 'all'").value.between(0.5, 0.503).all()


@pytest.mark.parametrize(
    ("scores", "pinned"),
    [
        ([0.1, 0.9, 0.8, np.nan, 0.7], [0, 3]),
        ([0.1, 0.2, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4], [0, 1]),
        ([9, 8, 999, 7, 7], [2]),
        ([1, 2, 3, 4, 5, 6, 7, 8], []),
        ([np.nan, np.nan], []),
    ],
)
def test_which_items_count_as_pinned(scores, pinned):
    assert np.flatnonzero(pinned_items(np.array(scores, float))).tolist() == pinned


def test_a_pinned_item_and_an_empty_place_stay_and_count_for_the_goal():
    recs = pd.DataFrame(
        {"user": "a", "item": ["M1", "M2", "M3", "F1", "F2"], "rank": [1, 2, 4, 5, 6], "score": [0.1, 9, 8, 2, 1]}
    )
    result = fairloop.rerank(recs, labels=LABELS, goal="female>=0.5", ranks="places", shown=4)
    assert dict(zip(result.lists["rank"], result.lists["item"], strict=True)) == {
        1: "M1",
        2: "F1",
        4: "F2",
        5: "M2",
        6: "M3",
    }
    policy = fairloop.Policy(result.policy, LABELS)
    assert policy.rerank("a", recs["item"], recs.score, ordered=True) == as_lists(result.lists)["a"]
