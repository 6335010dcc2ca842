"""A batch, a service and the SQL meet the labels in one way, in which the weaker key never wins."""

import uuid

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from fairloop import FairloopError
from tests.helpers import as_lists, groups_of, pairs, write

pytestmark = pytest.mark.usefixtures("here")
ONE, TWO, THREE = (str(uuid.UUID(int=2**127 + number)) for number in (1, 2, 3))
ARTISTS = pd.DataFrame(
    {
        "artist_id": [311, 12, 7, 40, 5],
        "name": ["Sinéad O\u2019Connor", "311", "Bo Ek", "Ada Rue", "Cy"],
        "mbid": [str(uuid.UUID(int=2**127 + number)) for number in range(5)],
        "gender": ["female", "male", "male", "female", ""],
    }
)
IDS = {
    "number": ("item", lambda row: row.artist_id),
    "text": ("artist_id", lambda row: str(row.artist_id)),
    "float": ("item", lambda row: float(row.artist_id)),
    "float as text": ("item", lambda row: f"{row.artist_id}.0"),
    "bytes": ("item", lambda row: str(row.artist_id).encode()),
    "mbid": ("item", lambda row: row.mbid),
    "uuid": ("artist", lambda row: uuid.UUID(row.mbid)),
    "name": ("item", lambda row: row.name),
    "loud name": ("artist", lambda row: row.name.upper().replace("\u2019", "'")),
    "track": ("item", lambda row: 45 - row.Index),
}


@given(
    st.sampled_from(list(IDS)),
    st.sampled_from([int, float, str, lambda user: str(user).encode()]),
    st.lists(st.permutations(range(5)), min_size=2, max_size=6),
    st.sampled_from([0.6, 0.7]),
)
@pytest.mark.slow
def test_rerank_a_service_and_the_sql_give_the_same_lists_for_every_kind_of_id(kind, user_of, orders, goal):
    column, id_of = IDS[kind]
    ids = [id_of(row) for row in ARTISTS.itertuples()]
    inputs = {"labels": ARTISTS}
    if kind == "track":
        inputs["items"] = pd.DataFrame({"track": ids, "artist_id": ARTISTS.artist_id})
    rows = [(user, place, rank) for user, order in enumerate(orders) for rank, place in enumerate(order, 1)]
    plain = pd.DataFrame(rows, columns=["user", "item", "rank"]).eval("score = 6.0 - rank")
    truth = fairloop.rerank(plain, labels=dict(ARTISTS.gender), strategy=f"target:{goal}")
    expected = [[ids[int(place)] for place in order] for order in as_lists(truth.lists).values()]

    recs = plain.assign(user=plain.user.map(user_of), item=[ids[place] for place in plain["item"]])
    batch = fairloop.rerank(recs.rename(columns={"item": column}), strategy=f"target:{goal}", **inputs)
    assert batch.lists[["group", "model_score"]].equals(truth.lists[["group", "model_score"]])

    policy = fairloop.Policy(batch.policy, **inputs)
    served = [
        policy.rerank(user_of(n), [ids[place] for place in order], [5, 4, 3, 2, 1]) for n, order in enumerate(orders)
    ]
    assert served == expected

    database = duckdb.connect()
    database.register("recs", plain)
    database.register("labels", pd.DataFrame({"item": range(5), "gender": policy.groups(ids)}))
    theirs = as_lists(database.execute(policy.sql()).df())
    assert [[ids[place] for place in order] for order in theirs.values()] == expected


def test_a_policy_fitted_on_ids_serves_names_and_mbids_as_rerank_does():
    saved = fairloop.rerank(pd.DataFrame({"user": 1, "item": [7, 40]}), labels=ARTISTS, strategy="move-first").policy
    for ids in ["Bo Ek", "Ada Rue"], list(ARTISTS.mbid[2:4]), np.array([7, 40], np.float32):
        assert fairloop.Policy(saved, ARTISTS).rerank(1, ids) == list(ids[::-1])
        lists = fairloop.rerank(pd.DataFrame({"user": 1, "item": ids}), labels=ARTISTS, policy=saved).lists
        assert lists.group.tolist() == ["female", "male"]


def test_a_policy_fitted_with_a_map_is_refused_without_it():
    recs, tracks = pd.DataFrame({"user": 1, "item": [7, 40]}), pd.DataFrame({"track": [7, 40], "artist_id": [40, 7]})
    saved = fairloop.rerank(recs, labels=ARTISTS, items=tracks, strategy="move-first").policy
    with pytest.raises(FairloopError, match="--items"):
        fairloop.Policy(saved, ARTISTS)
    with pytest.raises(FairloopError, match="--items"):
        fairloop.rerank(recs, labels=ARTISTS, policy=saved)
    assert fairloop.Policy(saved, ARTISTS, items=tracks).rerank(1, [40, 7]) == [7, 40]
    assert fairloop.Policy(saved, ARTISTS, level="artist").rerank(1, [7, 40]) == [40, 7]


def test_lists_that_name_their_tracks_artists_are_joined_through_those():
    recs = pd.DataFrame({"user": 1, "item": [7, 40], "artist_id": [40, 7]})
    assert fairloop.rerank(recs, labels=ARTISTS, strategy="none").lists.group.tolist() == ["female", "male"]


def test_loaded_data_keeps_the_settings_that_it_was_loaded_with(small):
    labels = small["labels"].assign(country=["SE", "US"] * 100)
    data = fairloop.load(small["plays"], labels=labels, attribute="country", promote="SE", credit="any", test_share=0.5)
    policy = fairloop.recommend(data, model="pop", strategy="move-first").policy
    assert (policy.attribute, policy.promote, policy.credit) == (("country",), ("SE",), "any")
    options = {"model": "pop", "strategy": (), "frontier": False}
    result = fairloop.audit(data, **options)
    assert [result.info["settings"][name] for name in ("attribute", "credit", "test_share")] == [
        ["country"],
        "any",
        0.5,
    ]
    direct = fairloop.audit(small["plays"], labels=labels, attribute="country", promote="SE", test_share=0.5, **options)
    assert result.metrics.equals(direct.metrics)


@pytest.mark.parametrize(("labels", "men"), [("labels.csv", 1), ("by-id.csv", 4)])
def test_namesakes_are_told_apart_by_their_ids(case, labels, men):
    case("namesakes")
    found = fairloop.inspect("plays.csv", labels=labels)
    assert (found["items"], found["plays_by_group"]) == (3, {"female": 1, "male": men, "unlabelled": 4 - men})


def test_a_name_alone_labels_no_namesake(case):
    case("namesakes")
    data = fairloop.load("plays.csv", labels=write("names.csv", "artist,gender\nNova,female\nBo Ek,male\n"))
    assert sorted(groups_of(data).values()) == ["male", "unlabelled", "unlabelled"]
    assert "ambiguous" in data.notes[0]
    tracks = write("tracks.csv", f"track,artist,artist_mbid\nx,Nova,{ONE}\ny,Nova,{TWO}\n")
    labels = write("both.csv", f"artist,mbid,gender\nNova,{ONE},F\nNova,{TWO},M\n")
    data = fairloop.load(write("p.csv", "user,track\na,x\na,y\n"), items=tracks, labels=labels)
    assert groups_of(data) == {"x": "female", "y": "male"}


def test_an_id_on_only_some_rows_makes_one_artist_where_the_name_has_one_id(case):
    case("id-on-some-rows")
    found = fairloop.inspect("listens.jsonl", labels="labels.csv")
    assert (found["items"], found["plays_by_group"]["female"]) == (2, 3)
    rows = [("Ada", ONE), ("ADA", ""), ("Nova", TWO), ("Nova", THREE), ("Nova", "")]
    data = fairloop.load(pd.DataFrame(rows, columns=["artist", "artist_mbid"]).assign(user="a"), labels={TWO: "F"})
    assert pairs(data) == {("a", "Ada"): 2, ("a", TWO): 1, ("a", THREE): 1, ("a", "Nova"): 1}
    assert groups_of(data)["Nova"] == "unlabelled"


def test_names_match_across_case_form_and_typography_and_are_counted(case):
    case("name-case")
    data = fairloop.load("plays.csv", labels="labels.csv")
    assert groups_of(data) == {"Ada of Rue": "female", "Bo Ek": "male"}
    assert data.notes[0].startswith("1 names match a label only in another letter case")
    plays = pd.DataFrame({"user": "a", "artist": ["Sine\u0301ad O'Connor", "Jay\u2010Z", "lisa", "LISA"]})
    labels = {"Sinéad O\u2019Connor": "F", "JAY-Z": "M", "LISA": "F", "Lisa": "M"}
    assert list(groups_of(fairloop.load(plays, labels=labels)).values()) == ["male", "female", "female", "unlabelled"]
    with pytest.raises(FairloopError, match="Ids must match exactly"):
        fairloop.load(plays.rename(columns={"artist": "artist_id"}), labels=labels)


def test_a_history_meets_lists_that_spell_a_name_otherwise():
    recs, history = (pd.DataFrame({"user": "a", "artist": names}) for names in (["Bo Ek", "Ada Rue"], ["ADA RUE"]))
    result = fairloop.rerank(recs, history=history, labels=ARTISTS, strategy="calibrated")
    assert as_lists(result.lists) == {"a": ["Ada Rue", "Bo Ek"]}
    assert "1 names are spelled in two ways" in result.summary


@pytest.mark.parametrize("promote", ["Korea, Republic of", "Sweden,Korea, Republic of", "korea, republic of, Sweden"])
def test_a_group_s_name_may_hold_a_comma(promote):
    labels = pd.DataFrame({"item": list("abc"), "country": ["Korea, Republic of", "Sweden", "Chile"]})
    options = {"labels": labels, "attribute": "country", "promote": promote}
    recs = pd.DataFrame({"user": 1, "item": list("cba")})
    data = fairloop.load(recs, **options)
    assert data.groups.item_promoted.tolist() == [True, "Sweden" in promote, False]
    result = fairloop.rerank(recs, strategy="quota:Korea, Republic of=1/2,Sweden=1/3", **options)
    assert as_lists(result.lists) == {"1": ["c", "a", "b"]}
    assert fairloop.Policy(result.policy, **options).rerank(1, list("cba")) == list("cab")


def test_wikidata_s_spellings(case):
    case("wikidata")
    assert groups_of(fairloop.load("plays.csv", labels="query.csv")) == {"Ada Rue": "female", "Bo Ek": "male"}
    spelled = {
        "cisgender woman": "female",
        "transgender female": "female",
        "trans man": "male",
        "Cisgender Male": "male",
    }
    spelled |= dict.fromkeys(("genderfluid", "genderqueer", "agender"), "non-binary")
    plays = pd.DataFrame({"user": "a", "item": list(spelled)})
    assert groups_of(fairloop.load(plays, labels={text: text for text in spelled})) == spelled
