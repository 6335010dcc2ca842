from collections import Counter
from itertools import product
from math import log2, sqrt
from statistics import mean

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

import fairloop
from tests.helpers import GENDERS, ITEMS, LABELS, audit, frame, rerank, row, some_lists, value

LETTERS = {name or "unlabelled": letter for letter, name in GENDERS.items()} | {"promoted": "FN", "all": "FMNXU"}


def oracle(metric, k, group, lists, before, history, test):
    """Each definition, written out plainly; None where it is undefined."""
    letters, base = LETTERS[group], "FMNXU" if group in ("unlabelled", "mixed") else "FMN"
    tops = {user: items[:k] for user, items in lists.items()}

    def of(items, these=letters):
        return [item for item in items if item[0] in these]

    def weight(top, these):
        return sum(1 / log2(r + 2) for r, item in enumerate(top) if item[0] in these)

    def average(values):
        return mean(values) if (values := list(values)) else None

    def share(sets):
        return average(len(of(sets[u])) / len(of(sets[u], base)) for u in lists if of(sets.get(u, []), base))

    def pooled(these):
        return sum(weight(t, letters) for t in tops.values()) / (sum(weight(t, these) for t in tops.values()) or np.nan)

    def hellinger(sets):
        both = [(of(tops[u], "FMN"), of(sets.get(u, []), "FMN")) for u in lists]
        return average(
            sqrt(sum((sqrt(len(of(a, g)) / len(a)) - sqrt(len(of(b, g)) / len(b))) ** 2 for g in "FMN") / 2)
            for a, b in both
            if a and b
        )

    def given_up(user):
        lowest = min(before[user].values())
        own, shown = (
            sum((before[user][item] - lowest) / log2(r + 2) for r, item in enumerate(items[:k]))
            for items in (list(before[user]), lists[user])
        )
        return 1 - shown / own if own else 0

    def gap():
        known = [user for user in lists if of(history.get(user, []), base)]
        due = sum(weight(tops[u], base) * len(of(history[u])) / len(of(history[u], base)) for u in known)
        return (sum(weight(tops[u], letters) for u in known) - due) / (
            sum(weight(tops[u], base) for u in known) or np.nan
        )

    def as_in_histories():
        known = [user for user in lists if of(history.get(user, []), base)]
        due = sum(weight(tops[u], base) * len(of(history[u])) / len(of(history[u], base)) for u in known)
        return due / (sum(weight(tops[u], base) for u in known) or np.nan)

    def effective():
        weights = Counter()
        for top in tops.values():
            weights.update({item: 1 / log2(top.index(item) + 2) for item in of(top)})
        return np.exp(entropy(list(weights.values()))) if weights else None

    hits = {user: [r for r, item in enumerate(tops.get(user, [])) if item in of(held)] for user, held in test.items()}
    holders = [user for user in test if of(test[user])]
    catalogue = of({item for sets in (lists, history, test) for items in sets.values() for item in items})
    listed, played = (
        Counter(item for top in tops.values() for item in top),
        Counter(item for items in history.values() for item in items),
    )
    return {
        "precision": lambda: average(len(hits[u]) / k for u in test),
        "group_precision": lambda: average(len(hits[u]) / k for u in holders),
        "ndcg": lambda: average(
            sum(1 / log2(r + 2) for r in hits[u]) / weight(of(test[u])[:k], letters) for u in holders
        ),
        "map": lambda: average(sum(n / (r + 1) for n, r in enumerate(hits[u], 1)) / min(k, len(test[u])) for u in test),
        "recall": lambda: average(len(hits[u]) / len(test[u]) for u in test),
        "score_loss": lambda: average(map(given_up, lists)),
        "exposure_gap": gap,
        "exposure_gap_by_plays": gap,  # each item was played once
        "history_exposure": as_in_histories,
        "share": lambda: share(tops),
        "exposure": lambda: pooled(base),
        "exposure_of_all": lambda: pooled("FMNXU"),
        "first_position": lambda: average(t.index(of(t)[0]) if of(t) else k + 1 for t in tops.values()),
        "absent": lambda: average(not of(t) for t in tops.values()),
        "history_share": lambda: share(history),
        "test_share": lambda: share(test),
        "hellinger": lambda: hellinger(history),
        "hellinger_test": lambda: hellinger(test),
        "bias_disparity": lambda: share(tops) / share(history) - 1,
        "awrf": lambda: average(
            1 - np.nan_to_num(jensenshannon([weight(t, "FN"), weight(t, "M")], [1, 1], 2)) ** 2
            for t in tops.values()
            if of(t, "FMN")
        ),
        "effective_artists": effective,
        "missing": lambda: sum(weight(t, "U") for t in tops.values()) / sum(weight(t, letters) for t in tops.values()),
        "coverage": lambda: len(of(listed)),
        "gini": lambda: (
            sum(abs(listed[a] - listed[b]) for a in catalogue for b in catalogue)
            / (2 * len(catalogue) * sum(listed[a] for a in catalogue))
        ),
        "popularity": lambda: average(mean(played[item] for item in of(t)) for t in tops.values() if of(t)),
        "changed": lambda: average(tops[u] != list(before[u])[:k] for u in lists),
        "moved": lambda: average(len(set(tops[u]) - set(list(before[u])[:k])) for u in lists),
    }[metric]()


def is_defined(*arguments):
    try:
        return np.isfinite(oracle(*arguments))
    except TypeError, ZeroDivisionError:  # nobody to average over, or nothing to divide by
        return False


GROUPS_OF = {
    "all": "map recall score_loss hellinger hellinger_test awrf changed moved missing",
    "each": "group_precision share exposure exposure_of_all exposure_gap first_position absent history_share "
    "test_share "
    "bias_disparity",
    "both": "precision ndcg coverage gini popularity effective_artists",
}
SETS = st.dictionaries(
    st.sampled_from(["u0", "u1", "u2", "u3", "cold"]),
    st.lists(st.sampled_from(ITEMS), min_size=1, max_size=9, unique=True),
)


@given(some_lists(), SETS, SETS)
def test_every_metric_equals_its_definition_and_stays_in_range(lists, history, test):
    history, test = history | {"u0": ["F1", "M5"]}, test | {"u0": ["F1", "M6"]}
    lists = {user: {item: score + 4 for item, score in scores.items()} for user, scores in lists.items()}
    rows = audit(lists, history, test, "balanced", k=[1, 3, 7], shown=3, exclude="none").metrics.query(
        "strategy == 'balanced'"
    )
    stages = {"organic": {user: list(items) for user, items in lists.items()}, "shown": rerank(lists, "balanced")}
    written = {(one.stage, one.metric, None if np.isnan(one.k) else one.k, one.group) for one in rows.itertuples()}
    groups = sorted({GENDERS[item[0]] for sets in (lists, history, test) for items in sets.values() for item in items})
    groups = [*filter(None, groups), "unlabelled", "promoted"]
    for stage, k, (kind, metrics) in product(stages, set(rows.k.dropna().astype(int)), GROUPS_OF.items()):
        for metric, group in product(metrics.split(), {"all": ["all"], "each": groups, "both": [*groups, "all"]}[kind]):
            due = is_defined(metric, k, group, stages[stage], lists, history, test)
            key = stage, metric, None if metric in ("history_share", "test_share") else k, group
            assert (key in written) == due, key
    for one in rows.itertuples():
        k = None if np.isnan(one.k) else int(one.k)
        assert one.value == pytest.approx(
            oracle(one.metric, k, one.group, stages[one.stage], lists, history, test), abs=1e-7
        ), one
        assert not one.low > one.value
        assert not one.high < one.value
        if one.metric not in (
            "effective_artists",
            "first_position",
            "coverage",
            "popularity",
            "moved",
            "bias_disparity",
            "exposure_gap",
            "exposure_gap_by_plays",
        ):
            assert 0 <= one.value <= 1


@pytest.mark.parametrize(
    ("lists", "test", "metric", "k", "expected"),
    [
        ({"a": "M1", "b": "M1 M2 M3"}, {"a": "F1"}, "precision", 3, 0),  # padding is no item
        ({"a": "F1 M1 M2 M3 M4"}, {"a": "F1"}, "precision", 5, 0.2),
        ({"a": "F1 F2 F3"}, {"a": "F1 F2 F3 F4"}, "ndcg", 2, 1),
        ({"a": "F1 M1 M2"}, {"a": "F1 F2 F3 F4"}, "ndcg", 2, 0.6131),
        ({"a": "F1 M1 M2"}, {"a": "F1 F1"}, "precision", 3, 1 / 3),
        ({"a": "F1", "c": "F1"}, {"a": "F1", "b": "F1"}, "ndcg", 1, 0.5),
    ],
)
def test_accuracy_worked_by_hand(lists, test, metric, k, expected):
    assert value(audit(lists, test=test, k=k), metric, k=k) == pytest.approx(expected, abs=1e-4)


def test_listeners_for_whom_a_metric_is_undefined_are_counted():
    result = audit({"a": "F1", "c": "F1"}, test={"a": "F1", "b": "F1"})
    assert result.info["left_out"][0]["listeners"]["ndcg@1/all"] == 1


def test_supplied_ranks_win_over_equal_scores():
    recs = pd.DataFrame({"user": "a", "item": ["F1", "M1"], "rank": [2, 1], "score": 1.0})
    assert value(fairloop.audit(recs=recs, test=frame({"a": "M1"}), labels=LABELS), "ndcg", k=2) == 1


def test_shares_are_among_the_labelled_and_never_nan():
    one, two = audit({"a": "F1 M1 U1 U2"}), audit({"a": "U1 U2", "b": "F1 M1"})
    assert (
        value(one, "share", "female", 4),
        value(one, "share", "unlabelled", 4),
        value(two, "share", "female", 2),
    ) == (0.5, 0.5, 0.5)
    assert two.metrics.value.notna().all()
    assert set(one.metrics.k.dropna()) == {1, 4}


def test_a_listener_or_item_only_in_the_test_file_is_cold():
    result = fairloop.audit(
        frame({"a": "F1 M1", "b": "M1 M2"}), test=frame({"a": "M2 F6", "new": "F1"}), labels=LABELS, model="pop", k=1
    )
    assert result.info["data"]["counts"] == {"cold listeners": 1, "cold items": 1}
    assert value(result, "precision", k=1) == 0.5


def test_artists_are_covered_through_their_tracks():
    tracks = pd.DataFrame({"track": ["x", "y", "z"], "artist": ["F1", "F1", "M1"]})
    result = fairloop.audit(recs=frame({"a": "x y z"}), items=tracks, labels=LABELS.rename(columns={"item": "artist"}))
    assert [value(result, metric, "female", 3) for metric in ("coverage", "artist_coverage")] == [2, 1]


def test_intervals_and_paired_changes_agree_with_the_listeners_own_values():
    rng = np.random.default_rng(0)
    lists, history, test = (
        {f"u{n}": list(rng.choice(ITEMS, size, replace=False)) for n in range(5000)} for size in (6, 5, 5)
    )
    result, after = (audit(lists, history, test, "balanced", k=3, shown=3, exclude="none"), rerank(lists, "balanced"))
    none, own = (
        np.array([len(set(shown[user][:3]) & set(test[user])) / 3 for user in lists]) for shown in (lists, after)
    )
    for found, values in (
        (row(result, "precision", k=3), none),
        (row(result, "precision", strategy="balanced", table="changes"), own - none),
    ):
        half = 1.959964 * values.std(ddof=1) / sqrt(5000)
        assert (found.low, found.high) == pytest.approx((values.mean() - half, values.mean() + half), abs=1e-7)
    assert found.worst_tenth == pytest.approx(np.sort(own - none)[:500].mean())

    def counts(sets, letters, weights):
        return np.array(
            [sum(w for w, item in zip(weights, sets[user], strict=False) if item[0] in letters) for user in lists]
        )

    draws = rng.integers(0, 5000, (1000, 5000))
    women, labelled = (counts(lists, letters, [1, 1 / log2(3), 0.5]) for letters in ("F", "FMN"))
    with np.errstate(invalid="ignore"):
        listed, heard = (
            np.nanmean((counts(sets, "F", [1] * k) / counts(sets, "FMN", [1] * k))[draws], 1)
            for sets, k in ((lists, 3), (history, 5))
        )
    for metric, resampled in (
        ("exposure", women[draws].sum(1) / labelled[draws].sum(1)),
        ("bias_disparity", listed / heard - 1),
    ):
        found = row(result, metric, "female", 3)
        assert found.high - found.low == pytest.approx(2 * 1.96 * resampled.std(), rel=0.08)


def test_who_gains_and_whose_label_is_wanted():
    result = audit({"a": "M1 U2 F1", "b": "U1 U2 F2"}, strategy="move-first", shown=2)
    total = 2 + 2 / log2(3)
    assert result.artists.set_index("artist").change.to_dict() == pytest.approx({"F1": 1 / total, "M1": -1 / total})
    assert result.to_label.set_index("artist").exposure_of_all.to_dict() == pytest.approx(
        {"U2": 2 / log2(3) / total, "U1": 1 / total}
    )
    assert result.to_label.artist.tolist() == ["U2", "U1"]


def test_the_worst_tenth_of_the_score_is_those_who_give_up_most():
    lists = {f"u{n}": {"M1": 10, "F1": 9 if n % 10 else 2, "M2": 0} for n in range(300)}
    found = audit(lists, strategy="move-first", shown=1).changes.query("metric == 'score_loss'")
    assert (found.change.item(), found.worst_tenth.item()) == pytest.approx((0.17, 0.8))


def test_a_groups_share_of_a_place_is_among_the_labelled_and_that_of_the_unlabelled_among_all():
    places = audit({"a": "F1", "b": "M1", "c": "M2", "d": "U1"}).run.tables["places"].set_index("group").share
    assert places[["female", "male", "unlabelled"]].tolist() == pytest.approx([1 / 3, 2 / 3, 1 / 4])


def test_the_artists_of_a_track_share_its_exposure_and_plays_order_those_without_any():
    tracks = pd.DataFrame({"track": ["t1", "t1", "t2", "t3", "t4"], "artist": ["F1", "U1", "M1", "U2", "U3"]})
    plays = pd.DataFrame({"user": "a", "track": ["t3", "t4"], "plays": [1, 5]})
    inputs = {"items": tracks, "labels": LABELS.rename(columns={"item": "artist"}), "credit": "any", "shown": 1}
    found = fairloop.audit(plays, recs=pd.DataFrame({"user": ["a", "b"], "track": ["t1", "t2"]}), **inputs, strategy=())
    assert found.artist_exposure.set_index("artist").value[["F1", "U1", "M1"]].tolist() == [0.25, 0.25, 0.5]
    assert found.to_label.artist.tolist() == ["U1", "U3", "U2"]
