"""`rerank`, a service, the SQL and the table of offsets give the same lists."""

import logging
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, as_lists, frame, write

pytestmark = pytest.mark.usefixtures("here")
GOALS = [
    "female>=0.35",
    "female+non-binary>=0.3 each country",
    "country=local>=0.35",
    "country=local>=history each country on surface=home",
    "country=US+GB<=0.45 on country=SE,DE",
    "male<=0.6 on surface=radio",
]


def by_list(rows):
    return (
        rows.astype({"user": str, "item": str})
        .sort_values("rank")
        .groupby(["user", "surface"])["item"]
        .agg(list)
        .to_dict()
    )


def in_sql(query, **tables):
    database = duckdb.connect()
    for name, table in tables.items():
        database.register(name, database.read_csv(table) if isinstance(table, str) else table)
    return database.execute(query).df()


def by_table(recs, offsets):
    """As an engine would: join, add, and sort."""
    recs = recs.astype({"item": str})
    if "country" in offsets:
        recs["country"] = recs.country.where(recs.country.isin(offsets.country), "others")
    rows = recs.merge(offsets, how="left").assign(value=lambda rows: rows.score + rows.offset.fillna(0))
    return by_list(
        rows.assign(
            rank=rows.sort_values("rank").groupby(["user", "surface"]).value.rank(method="first", ascending=False)
        )
    )


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(GOALS), min_size=1, max_size=3, unique=True),
    st.sampled_from(["target", "spread"]),
    st.booleans(),
)
@pytest.mark.slow
def test_all_four_give_the_same_lists(service, goals, strategy, alike):
    recs, listeners = service.candidates.query("user < 260"), service.listeners.rename(columns={"user": "user_id"})
    recs = recs.assign(score=recs.score.groupby(recs["rank"]).transform("first").round(1)) if alike else recs
    recs = recs.assign(item=recs["item"].groupby(recs["rank"]).transform("first")) if alike else recs
    inputs = {"labels": service.labels, "listeners": listeners, "history": service.plays}
    ranked = fairloop.rerank(recs, **inputs, goal=goals, strategy=strategy)
    ours, policy = by_list(ranked.lists), fairloop.Policy(ranked.policy, service.labels, frozen=True)
    assert by_list(fairloop.rerank(recs, **inputs, policy=ranked.policy, frozen=True).lists) == ours
    with_country = recs.merge(service.listeners)
    served = {
        (str(user), surface): policy.rerank(
            user, rows["item"].astype(str), rows.score, context={"surface": surface, "Country": country}
        )
        for (user, surface, country), rows in with_country.groupby(["user", "surface", "country"])
    }
    assert served == ours
    assert by_list(in_sql(policy.sql(listeners="people"), recs=recs, labels=service.labels, people=listeners)) == ours
    assert alike or not ranked.policy.rule.tie_spreads
    assert alike or by_table(with_country, ranked.policy.offsets(service.labels)) == ours != by_list(recs)


def test_tracks_with_two_label_files_as_users_keep_them(service, cli):
    genders = service.labels.gender.replace({"female": "F", "male": "Man", "non-binary": "non binary"})
    pd.DataFrame({"artist_id": range(400), "Sex": genders[:400]}).to_csv("genders.csv", index=False)
    pd.DataFrame({"id": range(400), "country": service.labels.country[:400].str.lower()}).to_csv(
        "countries.csv", index=False
    )
    pd.DataFrame({"track_id": range(800), "artist_id": np.arange(800) // 2}).to_csv("tracks.csv", index=False)
    recs = (
        service.candidates.query("user < 200")
        .merge(service.listeners.replace("GB", "UK"))
        .rename(columns={"surface": "placement"})
    )
    recs.to_csv("recs.csv", index=False)
    inputs = "recs.csv --labels genders.csv --labels countries.csv --items tracks.csv"
    goals = (
        "--goal 'female>=0.4' --goal 'country=local>=0.3' --same country:UK=GB --surface placement --strategy spread"
    )
    cli(f"rerank {inputs} {goals} --save-policy p.json --save-offsets offsets.csv -o first.csv")
    cli(f"rerank {inputs} --policy p.json -o second.csv")
    assert Path("first.csv").read_text() == Path("second.csv").read_text()
    ours, policy = (
        by_list(pd.read_csv("first.csv").rename(columns={"placement": "surface"})),
        fairloop.SavedPolicy.open("p.json"),
    )
    tables = {"recs": "recs.csv", "genders": "genders.csv", "countries": "countries.csv", "tracks": "tracks.csv"}
    found = in_sql(policy.sql(labels=["genders", "countries"], items="tracks"), **tables)
    assert by_list(found.rename(columns={"placement": "surface"})) == ours
    with pytest.raises(duckdb.Error, match=r"sql\(items="):
        in_sql(policy.sql(labels=["genders", "countries"]), **tables)
    offsets = pd.read_csv("offsets.csv", dtype={"item": str})
    as_the_table = recs.rename(columns={"placement": "surface"}).assign(country=recs.country.replace("UK", "GB"))
    assert by_table(as_the_table, offsets) == ours
    service = fairloop.Policy("p.json", ["genders.csv", "countries.csv"], items="tracks.csv")
    for (user, surface, country), rows in recs.groupby(["user", "placement", "country"]):
        context = {"placement": surface, "country": country}
        assert service.rerank(user, rows["item"].astype(str), rows.score, context=context) == ours[str(user), surface]


@pytest.mark.parametrize(
    ("recs", "labels", "message"),
    [
        ("a,M1,1,0.1\na,F1,2,0.9", "", "blank score or a pinned item"),
        ("a,M1,1,\na,F1,2,0.9", "", "blank score or a pinned item"),
        ("a,M1,1,2\na,F1,3,1", "", "ranks that repeat or have gaps"),
        ("a,M1,1,2\na,M1,2,1", "", "repeated item"),
        ("a,M1,1,2\na,F1,2,-inf", "", "blank score|masked"),
        ("a,M1,1,2\na,-1,2,1", "", "padding"),
        ("a,M1,1,2\na,ada rue,2,1", "", "another column or spelling"),
        ("a,x,1,2\na,y,2,1", "", "no listed item in the labels"),
        ("a,M1,1,2\na,F1,2,1", "F1,,male", "Two labels are given for F1"),
        ("a,M1,1,2\na,F1,2,1", "F2,,lady", "F2 in labels is no known spelling"),
    ],
)
def test_the_sql_fails_with_a_message_where_it_would_differ(recs, labels, message):
    write("labels.csv", "artist,name,gender\nM1,Bo,m\nF1,Ada Rue,f\n")
    policy = fairloop.rerank(frame({"a": {"M1": 2, "F1": 1}}), labels="labels.csv", goal="female>=1", shown=1).policy
    write("labels.csv", f"{Path('labels.csv').read_text()}{labels}\n")
    with pytest.raises(duckdb.Error, match=f"fairloop: .*({message})"):
        in_sql(policy.sql(), recs=write("recs.csv", f"user,item,rank,score\n{recs}\n"), labels="labels.csv")


@pytest.mark.parametrize("promote", ["female/SE", "female,mixed"])
def test_the_sql_crosses_attributes_and_counts_mixed_bands_as_rerank_does(promote):
    labels, rng = LABELS.assign(country=["SE", "US", ""] * 10), np.random.default_rng(0)
    recs = frame({f"u{n}": rng.permutation(labels["item"]).tolist() for n in range(40)}).assign(rank=[*range(30)] * 40)
    ranked = fairloop.rerank(recs, labels=labels, attribute="gender,country", promote=promote, strategy="target:0.7")
    joined = labels[["item"]].assign(
        **{"gender,country": fairloop.Policy(ranked.policy, labels).groups(labels["item"])}
    )
    for table in labels, joined:
        assert (
            as_lists(in_sql(ranked.policy.sql(), recs=recs, labels=table)) == as_lists(ranked.lists) != as_lists(recs)
        )


def test_the_sql_of_a_stored_policy_gives_its_old_lists(second_release):
    for name, lists in ("spread-two", "recs"), ("target-pop", "pop"), ("spread-ranks", "ranks"), ("quota", "recs"):
        found = in_sql(
            fairloop.SavedPolicy.open(f"policies/{name}.json").sql(), recs=f"{lists}.csv", labels="labels.csv"
        )
        assert as_lists(found) == as_lists(pd.read_csv(f"policies/{name}.csv"))


def test_a_stored_policy_that_misses_is_fitted_again_by_the_solver_and_can_be_saved(second_release):
    recs = pd.read_csv("recs.csv").assign(model_score=lambda rows: 100 * rows.model_score)
    ranked = fairloop.rerank(recs, labels="labels.csv", policy="policies/spread.json", save_policy="new.json")
    assert ranked.goals.value[0] == pytest.approx(0.501, abs=0.001)
    assert fairloop.rerank(recs, labels="labels.csv", policy="new.json").lists.equals(ranked.lists)
    fairloop.SavedPolicy.open("policies/spread.json").save("copy.json")
    assert fairloop.SavedPolicy.open("copy.json") == fairloop.SavedPolicy.open("policies/spread.json")


def test_an_unknown_surface_is_served_unchanged_counted_and_logged_once(service, caplog):
    saved = fairloop.rerank(service.candidates, labels=service.labels, goal="female>=0.6").policy
    policy, rows = fairloop.Policy(saved, service.labels), service.candidates[:40]
    with caplog.at_level(logging.WARNING):
        for _ in range(3):
            assert policy.rerank(0, rows["item"], rows.score, context={"surface": "car"}) == rows["item"].tolist()
    assert (policy.status()["unknown_surfaces"], len(caplog.records)) == ({"car": 3}, 1)
    assert policy.rerank(0, rows["item"], rows.score, context={"surface": " Home"}) != rows["item"].tolist()
    with pytest.raises(FairloopError, match="Give context="):
        policy.rerank(0, rows["item"], rows.score)
    batch = fairloop.rerank(rows.assign(surface="car"), labels=service.labels, policy=saved)
    assert "does not know 1 of these surfaces" in batch.summary
    assert batch.lists["item"].astype(int).tolist() == rows["item"].tolist()


def test_only_the_surface_whose_scores_changed_is_fitted_again(service):
    inputs = {"labels": service.labels, "listeners": service.listeners}
    first = fairloop.rerank(service.candidates, **inputs, goal="female>=0.4 each country", strategy="spread")
    changed = service.candidates.assign(score=lambda rows: rows.score * np.where(rows.surface == "radio", 0.01, 1))
    second = fairloop.rerank(changed, **inputs, policy=first.policy)
    assert "fitted again" in second.summary
    assert second.goals.value.between(0.4, 0.403).all()
    assert second.lists.query("surface == 'home'").equals(first.lists.query("surface == 'home'"))
