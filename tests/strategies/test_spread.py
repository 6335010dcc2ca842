from math import exp, log, log2

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from fairloop.strategies import offered
from tests.helpers import LABELS, as_lists, audit, frame, rerank, some_lists, value

TRACKS = pd.DataFrame({"track": list("abcdefg"), "artist": ["F1", "F1", "F1", "F2", "M1", "M1", "U1"]})
BY_ARTIST = {"items": TRACKS, "labels": LABELS.rename(columns={"item": "artist"})}


def exposure(lists, letters="FN", shown=3):
    weights = [(item[0], 1 / log2(r + 2)) for items in lists.values() for r, item in enumerate(list(items)[:shown])]
    return sum(w for g, w in weights if g in letters) / (sum(w for g, w in weights if g in "FMN") or 1)


@given(some_lists(), st.sampled_from([0.3, 0.5, 0.8, 1]), st.sampled_from([0.1, 0.3, 1]))
@pytest.mark.slow
def test_it_keeps_the_candidates_and_reaches_what_target_reaches(lists, goal, strength):
    spread, target = (rerank(lists, name, shown=3) for name in (f"spread:{goal}:{strength}", f"target:{goal}"))
    for user, items in lists.items():
        assert sorted(spread[user]) == sorted(items)
    assert exposure(spread) >= min(goal, exposure(target)) - 1e-9
    if exposure(lists) >= goal:
        assert spread == {user: list(items) for user, items in lists.items()}
    assert rerank(lists, f"spread:{goal}:0", shown=3) == target


@pytest.mark.parametrize("options", [{}, {"model": "pop"}, {"scores": "rank"}])
def test_it_shares_the_gain_more_widely_and_overshoots_by_one_listener_at_most(small, options):
    strategies = ["target:0.6", "spread:0.6", "spread:0.6:0.8"]
    result = fairloop.audit(**small, **{"model": "als"} | options, strategy=strategies, frontier=False)
    breadth = [value(result, "effective_artists", "female", 10, name) for name in strategies]
    assert breadth[0] < breadth[1]
    assert breadth[0] <= breadth[2]
    assert options or breadth[1] < breadth[2]
    for name in strategies:
        assert 0.6 <= value(result, "exposure", "promoted", 10, name) < 0.6 + 1 / 280


def test_a_sample_of_the_lists_is_enough_for_the_shape(small, monkeypatch):
    whole = fairloop.audit(**small, model="als", strategy=["target:0.6", "spread:0.6"], frontier=False)
    monkeypatch.setattr(offered, "SAMPLE", 100)
    sampled = fairloop.audit(**small, model="als", strategy="spread:0.6", frontier=False)
    assert value(sampled, "exposure", "promoted", 10, "spread:0.6") == pytest.approx(0.6005, abs=0.0005)
    target, *both = (
        value(result, "effective_artists", "female", 10, name)
        for result, name in ((whole, "target:0.6"), (whole, "spread:0.6"), (sampled, "spread:0.6"))
    )
    assert both[0] != both[1] > target + 0.7 * (both[0] - target)


def test_it_ramps_holds_several_floors_and_has_its_own_frontier(small):
    several = "spread:female=0.5,non-binary=0.04:0.5"
    result = fairloop.simulate(**small, strategy=["spread:0.6", several], rounds=1, ramp=2, seeds=1)
    reached = [value(result, "exposure", "promoted", 10, "spread:0.6", round=round) for round in (0, 1)]
    assert reached == pytest.approx([(value(result, "exposure", "promoted", 10) + 0.6) / 2, 0.6], abs=0.002)
    for group, goal in ("female", 0.5), ("non-binary", 0.04):
        assert goal <= value(result, "exposure", group, 10, several, round=1) <= goal + 0.004
    breadth = result.frontier.query("family == 'breadth'")
    assert breadth.effective_artists.is_monotonic_increasing
    assert breadth.score_loss.is_monotonic_increasing
    assert breadth.exposure.tolist() == pytest.approx([0.6] * 4, abs=0.002)
    for model, strategy in ("als", "target:0.6"), ("pop", "spread:0.6"):
        assert set(fairloop.audit(**small, model=model, strategy=strategy).frontier.family) == {"target", "shift"}


def test_effective_artists_and_every_artists_exposure_worked_by_hand():
    result = fairloop.audit(recs=frame({"u": "e a b", "v": "d g c"}), **BY_ARTIST, strategy="move-first")
    first, second = 1 / log2(3) + 0.5 + 0.5, 1
    shares = np.array([first, second]) / (first + second)
    assert value(result, "effective_artists", "female", 3) == pytest.approx(exp(-sum(p * log(p) for p in shares)))
    rows, total = result.artist_exposure.query("strategy == 'move-first'").set_index("artist"), 3 + 2 / log2(3)
    assert (rows.none * total).to_dict() == pytest.approx({"F1": first, "F2": 1, "M1": 1, "U1": 1 / log2(3)})
    assert (rows.value * total).to_dict() == pytest.approx({"F1": 2, "F2": 1, "M1": 1 / log2(3), "U1": 1 / log2(3)})


def test_further_tracks_are_dropped_under_none_too_and_empty_places_stay():
    recs = pd.DataFrame({"user": "u", "item": list("abcedf"), "rank": [1, 2, 4, 5, 6, 7]})
    lists = fairloop.rerank(recs, **BY_ARTIST, strategy="none", max_per_artist=1, ranks="places").lists
    assert list(zip(lists["item"], lists["rank"], strict=True)) == [("a", 1), ("e", 2), ("d", 4)]
    with pytest.raises(fairloop.FairloopError, match="needs the tracks' artists"):
        fairloop.rerank(frame({"u": "F1"}), labels=LABELS, strategy="none", max_per_artist=1, level="track")


def test_a_capped_model_lists_as_deeply_as_it_takes(small):
    tracks = pd.DataFrame({"track": range(200), "artist": np.minimum(np.arange(200), 12)})  # one has nearly all
    labels = pd.DataFrame({"artist": range(13), "gender": ["female", "male", ""] * 4 + ["male"]})
    inputs = small | {"items": tracks, "labels": labels, "plays": small["plays"].rename(columns={"item": "track"})}
    whole = fairloop.recommend(**inputs, n=200, depth=200).lists
    expected = whole.assign(artist=np.minimum(whole["item"].astype(int), 12)).drop_duplicates(["user", "artist"])
    capped = fairloop.recommend(**inputs, n=5, depth=5, max_per_artist=1).lists
    assert as_lists(capped) == as_lists(expected.groupby("user").head(5))


def test_by_rank_the_scores_do_not_matter_but_their_loss_is_still_measured():
    lists = {"a": {"M1": 100, "F1": 0}, "b": {"M1": 2, "M2": 1.5, "F1": 1.4}}
    by_order = rerank({user: list(items) for user, items in lists.items()}, "target:0.5", shown=1)
    assert rerank(lists, "target:0.5", shown=1, scores="rank") == by_order != rerank(lists, "target:0.5", shown=1)
    assert (
        value(audit(lists, strategy="target:0.5", shown=1, scores="rank"), "score_loss", k=1, strategy="target:0.5")
        == 0.5
    )
