"""Bands by their members, and the rules for mixed ones."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from fairloop.data.labels.genders import stated
from tests.helpers import as_lists, audit, frame, value

RULES = "apart", "share", "any", "half"
CELLS = {
    "f;m;m;m": "female=1;male=3",
    "Male = 3; FEMALE=1": "female=1;male=3",
    "m;f": "female=1;male=1",
    "woman, man & nb": "female=1;male=1;non-binary=1",
    "male-female": "mixed",
    "M/F": "mixed",
    "f;f;": "female",
    "female=0;male=4": "male",
    "m;m;?": "band",  # the unknown member is not counted as a man
    "m;f;unknown": "female=1;male=1",
    "f;band": None,
    "f;drummer": None,
    "female=0": None,
    "male-to-female": None,
}


def weights_by_hand(women, men, rule):
    """For each artist, what counts for women, and what counts at all."""
    mixed, part = (women > 0) & (men > 0), women / (women + men)
    counted = {"apart": part * ~mixed, "share": part, "any": part > 0, "half": part >= 0.5}[rule]
    return counted.astype(float), (part.notna() & ~(mixed & (rule == "apart"))).astype(float)


def exposure_by_hand(lists, members, rule):
    rows = lists[lists["rank"] <= 10].astype({"item": str}).merge(members.astype({"item": str}))
    counted, labelled = weights_by_hand(rows.women, rows.men, rule)
    attention = 1 / np.log2(rows["rank"] + 1)
    return (attention * counted).sum() / (attention * labelled).sum()


@pytest.fixture(scope="module")
def bands():
    world = fairloop.generate_service(400, 500, bands=0.4, surfaces={"home": fairloop.Surface(1, 0.4)}, depth=40)
    truth = world.truth[world.truth.gender.isin(["female", "male", "band"])]
    cells = truth.members.where(truth.gender == "band", truth.gender.map({"female": "1;0", "male": "0;1"}))
    counts = cells.str.extract(r"(\d+)\D+(\d+)").astype(int)
    labels = truth[["item"]].assign(gender=truth.members.where(truth.gender == "band", truth.gender))
    members = truth[["item"]].assign(women=counts[0], men=counts[1])
    return world.candidates.drop(columns="surface"), labels, members, world.plays


@pytest.mark.parametrize(("cell", "label"), CELLS.items())
def test_a_cell_may_list_the_members(cell, label):
    assert stated(cell) == label


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_equals_a_plain_computation(bands, rule):
    lists, labels, members, plays = bands
    result = fairloop.audit(plays, recs=lists, labels=labels, mixed=rule, strategy=())
    expected = {other: exposure_by_hand(lists, members, other) for other in RULES}
    assert len({round(share, 3) for share in expected.values()}) == 4
    assert value(result, "exposure", "female", 10) == pytest.approx(expected[rule])
    assert result.frontier.query("strategy == 'shift:0'").exposure.item() == pytest.approx(expected[rule])
    assert dict(result.bands.query("group == 'female'")[["rule", "exposure"]].to_numpy()) == pytest.approx(expected)
    assert f"{rule} (used here) {expected[rule]:.1%}" in result.summary
    heard = plays.merge(members)
    counted, labelled = (own.groupby(heard.user).sum() for own in weights_by_hand(heard.women, heard.men, rule))
    assert value(result, "history_share", "female") == pytest.approx((counted / labelled).mean())


@pytest.mark.parametrize("strategy", ["target", "spread"])
@pytest.mark.parametrize("rule", RULES)
def test_a_goal_and_its_policy_go_by_the_rule(bands, here, rule, strategy):
    lists, labels, members, _ = bands
    result = fairloop.rerank(
        lists, labels=labels, mixed=rule, goal="female>=0.4", strategy=strategy, save_policy="p.json"
    )
    assert 0.4 <= exposure_by_hand(result.lists, members, rule) < 0.403
    policy, expected = fairloop.Policy("p.json", labels, frozen=True), as_lists(result.lists)
    for user, own in list(lists.groupby("user"))[:60]:
        assert list(map(str, policy.rerank(user, own["item"], own.score))) == expected[str(user)]
    if rule != "apart":
        with pytest.raises(FairloopError, match="has no SQL"):
            policy.sql()


def test_a_band_with_a_woman_is_womens_first_place_under_share():
    labels = pd.DataFrame({"item": ["M", "B", "F"], "gender": ["m", "f;m;m;m", "f"]})
    result = audit({"a": "M B F"}, labels=labels, mixed="share")
    assert value(result, "first_position", "female", 3) == 1
    assert value(result, "share", "female", 3) == pytest.approx(1.25 / 3)


def test_crossed_attributes_keep_a_bands_shares():
    labels = pd.DataFrame({"item": ["B", "M"], "gender": ["f;m;m;m", "m"], "country": ["SE", "A/B"]})
    for attribute, group in ("gender,country", "female/SE"), ("country,gender", "SE/female"):
        result = audit({"a": "B", "b": "M"}, labels=labels, mixed="share", attribute=attribute)
        assert value(result, "exposure", group) == pytest.approx(0.125)


@pytest.mark.parametrize("cell", CELLS)
def test_the_sql_reads_members_as_rerank_does(cell):
    labels = pd.DataFrame({"item": ["M", "B", "F"], "gender": ["m", "band", "f"]})
    recs = frame({"a": "M B F", "b": "B M F"}).assign(rank=[1, 2, 3] * 2)
    query = fairloop.rerank(recs, labels=labels, strategy="shift:2").policy.sql()
    labels.loc[1, "gender"] = cell
    if CELLS[cell] is None:
        with pytest.raises(duckdb.Error, match="no known spelling"):
            duckdb.sql(query).df()
    else:
        expected = fairloop.rerank(recs, labels=labels, strategy="shift:2").lists
        assert as_lists(duckdb.sql(query).df()) == as_lists(expected)


def test_a_rule_that_cannot_apply_is_refused():
    with pytest.raises(FairloopError, match="no band is left in the group mixed"):
        audit({"a": "F1 X1"}, mixed="any", promote="female,mixed")
    with pytest.raises(FairloopError, match="the attribute is country"):
        labels = pd.DataFrame({"item": ["F1"], "country": ["SE"]})
        audit({"a": "F1"}, labels=labels, mixed="any", attribute="country", promote="SE")


def test_the_real_bands_beside_the_labels_of_hetrec(real):
    folder = real / "data"
    read = {"sep": "\t", "quoting": 3, "keep_default_na": False}
    solo = pd.read_csv(folder / "hetrec/labels.tsv", **read)
    names = pd.read_csv(folder / "hetrec/artists.dat", **read)
    groups = pd.read_csv(folder / "gender/bands.tsv", **read).merge(names)[["id", "gender"]]
    files = [own.set_axis(["item", "gender"], axis=1) for own in (solo.iloc[:, [0, -1]], groups)]
    lists = fairloop.recommend(folder / "hetrec/user_artists.dat", labels=files, factors=16, epochs=3).lists
    known = pd.concat(files).assign(gender=lambda rows: rows.gender.str.lower()).query("gender != ''")
    known = known.drop_duplicates("item", keep="last")
    members = known.assign(
        women=1 * known.gender.isin(["female", "mixed"]), men=1 * known.gender.isin(["male", "mixed"])
    )
    result = fairloop.audit(recs=lists[["user", "item", "rank"]], labels=files, strategy=(), frontier=False)
    found = dict(result.bands.query("group == 'female'")[["rule", "exposure"]].to_numpy())
    assert found == pytest.approx({rule: exposure_by_hand(lists, members, rule) for rule in RULES})
    without = fairloop.audit(recs=lists[["user", "item", "rank"]], labels=files[0], strategy=(), frontier=False)
    assert value(without, "exposure", "female", 10) > found["any"] + 0.05  # leaving bands out flatters the share
