"""Labels, tracks and lists, and the joins that would fail quietly."""

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given

import fairloop
from fairloop import FairloopError
from fairloop.core.vocabulary import index_in
from fairloop.formats.readers import typed
from tests.helpers import LABELS, as_lists, audit, frame, groups_of, pairs, some_lists, value, write

pytestmark = pytest.mark.usefixtures("here")


def load(plays, labels, items=None, **options):
    return fairloop.load(
        write("p.csv", plays), labels=write("l.csv", labels), items=items and write("i.csv", items), **options
    )


def test_genders_are_read_in_any_spelling_and_none_is_taken_for_male():
    spelled = {
        "F": "female",
        "Woman": "female",
        "m": "male",
        "Non-binary": "non-binary",
        "non binary": "non-binary",
        "Other": "other",
        "MIXED": "mixed",
    }
    spelled |= dict.fromkeys(("Not applicable", "unknown", "", "Band", "N/A"), "unlabelled")
    rows = list(enumerate(spelled))
    data = load(
        "user,item\na,absent\n" + "".join(f"a,{n}\n" for n, _ in rows),
        "item,Sex\n" + "".join(f"{n},{text}\n" for n, text in rows),
    )
    assert groups_of(data) == {"absent": "unlabelled"} | {str(n): spelled[text] for n, text in rows}
    flags = dict(zip(data.groups.names, zip(data.groups.labelled, data.groups.promoted, strict=True), strict=True))
    assert flags == {
        "female": (1, 1),
        "non-binary": (1, 1),
        "other": (1, 1),
        "male": (1, 0),
        "mixed": (0, 0),
        "unlabelled": (0, 0),
    }


def test_mixed_counts_as_labelled_once_it_is_promoted():
    groups = load("user,item\na,x\n", "item,gender\nx,mixed\n", promote="F,Mixed").groups
    assert (groups.labelled.tolist(), groups.promoted.tolist()) == ([True, False], [True, False])


def test_another_attribute_needs_promote_and_two_are_crossed():
    plays, labels = "user,item\na,x\na,y\na,z\na,w\n", "item,gender,Country\nx,F,NA\ny,M,SE\nz,F,se\nw,,SE\n"
    with pytest.raises(FairloopError, match="--promote, among NA, SE"):
        load(plays, labels, attribute="country")
    with pytest.raises(FairloopError, match="no such group"):
        load(plays, labels, attribute="country", promote="DK")
    assert groups_of(load(plays, labels, attribute="country", promote="na")) == {
        "x": "NA",
        "y": "SE",
        "z": "SE",
        "w": "SE",
    }
    crossed = load(plays, labels, attribute="gender,country", promote="women/se")
    assert groups_of(crossed) == {"x": "female/NA", "y": "male/SE", "z": "female/SE", "w": "unlabelled"}
    assert crossed.groups.item_promoted.tolist() == [False, False, False, True]


def test_a_track_takes_its_first_artist_or_any_promoted_one():
    files = (
        "user,track,plays\na,duet,2\na,solo,3\na,lost,1\n",
        "artist,gender\nher,F\nhim,M\n",
        "track,artist\nduet,him\nduet,her\nsolo,him\n",
    )
    assert groups_of(load(*files)) == {"duet": "male", "solo": "male", "lost": "unlabelled"}
    assert groups_of(load(*files, credit="any")) == {"duet": "female", "solo": "male", "lost": "unlabelled"}
    by_artist = load(*files, level="artist")
    assert (pairs(by_artist), by_artist.counts) == ({("a", "him"): 5}, {"plays: pairs whose track has no artist": 1})
    assert pairs(load(*files, level="artist", credit="any")) == {("a", "him"): 5, ("a", "her"): 2}


def test_a_column_of_row_numbers_is_not_taken_for_the_artists_ids():
    data = load("user,artist\na,1\na,2\na,3\n", "id,artist_id,gender\n1,3,F\n2,1,M\n3,77,M\n")
    assert groups_of(data) == {"1": "male", "2": "unlabelled", "3": "female"}


def test_ids_that_a_float_cannot_hold_are_refused():
    with pytest.raises(FairloopError, match="floating-point"):
        fairloop.load(pd.DataFrame({"user": [2.0**60], "item": "x"}))


def test_namesakes_stay_unlabelled_and_are_listed():
    data = load("user,artist\na,Nova\na,Solo\n", "artist_id,name,gender\n1,Nova,F\n2,Nova,M\n3,Solo,M\n")
    assert groups_of(data) == {"Nova": "unlabelled", "Solo": "male"}
    assert "ambiguous" in data.notes[0]
    assert "Nova" in data.notes[0]


@pytest.mark.parametrize(
    ("plays", "labels", "message"),
    [
        ("user,item\na,x\n", "item,gender\nx,F\ny,M\nx,M\n", "l.csv, line 4: 'x' is male here and female in line 2"),
        ("user,item\na,x\n", "item,gender\nx,1\n", "l.csv, line 2: gender '1' is no known spelling"),
        ("user,item\na,x\n", "item,gender\ny,F\n", "No item in p.csv .* matches"),
        ("user,item\na,x\n", "item,country\nx,SE\n", "no gender column .*--attribute"),
        ("user,item\na,1\na,2\n", "item,gender\n1,F\n2.0,M\n", "'2' in p.csv is '2.0' in l.csv"),
        ("user,item\na,x\na,Abba\n", "item,gender\nx,F\nABBA,M\n", "letter case"),
        ("user,item\na,x\na,Bj\u00f6rk\n", "item,gender\nx,F\nBjo\u0308rk,F\n", "Unicode form"),
        ("user,item\na,x\na,y \n", "item,gender\nx,F\ny,M\n", "spaces"),
        ("user,track_id\na,1\n", "artist_id,gender\n1,F\n", "names tracks and .* names artists.*--items"),
        ("user,artist_id\na,1\n", "track_id,gender\n1,F\n", "names artists and .* names tracks"),
        ("user,track_id\na,1\n", '{"1": "Female"}', "names tracks"),
        ("user,item\na,1\n", '{"1": "Female",\n', "l.csv, line 2: not a JSON map"),
    ],
)
def test_a_wrong_join_is_refused(plays, labels, message):
    with pytest.raises(FairloopError, match=message):
        load(plays, labels)


@pytest.mark.parametrize(
    ("recs", "test", "message"),
    [
        ("user,item\nzed,F1\n", None, "No user in r.csv"),
        ("user,item\nAnn,F1\n", None, "'Ann' in r.csv is 'ann'"),
        ("user,item\nann,F1\nann,M1\nann,F1\n", None, "r.csv, line 4: user 'ann' has the item 'F1' twice"),
        ("user,item,rank\nann,F1,1\nann,M1,1\n", None, "r.csv, line 3: .*two items at rank 1"),
        ("user,item,rank\nann,F1,first\n", None, "r.csv, line 2: rank 'first' is not a number"),
        ("user,item,score\nann,F1,1\nann,M1,\n", None, "r.csv, line 3: the score is blank"),
        ("user,item,score\nann,F1,inf\n", None, "r.csv, line 2: score 'inf'"),
        ("user,item\nann,F1\n", "user,item\nann,M1\nann,M2\n", "t.csv, line 3: .*also in the training"),
        pytest.param(
            "user,item\nann,M2\n" + "".join(f"ann,{n}\n" for n in range(10_000)),
            None,
            "line 10002: .*limit of 10,000",
            id="long",
        ),
    ],
)
def test_unsound_lists_are_refused(recs, test, message):
    with pytest.raises(FairloopError, match=message):
        fairloop.audit(
            frame({"ann": "M2"}), labels=LABELS, recs=write("r.csv", recs), test=test and write("t.csv", test)
        )


def test_some_users_without_history_are_counted():
    assert "1 of 2 users" in audit({"ann": "F1", "zed": "M1"}, history={"ann": "M2"}).summary


def test_too_many_groups_are_refused():
    items = pd.DataFrame({"user": "a", "item": range(501), "label": range(501)})
    with pytest.raises(FairloopError, match="limit of 500"):
        fairloop.load(items[["user", "item"]], labels=items, attribute="label", promote="1")


@given(some_lists())
def test_lists_do_not_depend_on_row_order_or_parts(tmp_path_factory, monkeypatch, lists):
    monkeypatch.setattr(typed, "BATCH_ROWS", 4)
    table, folder = frame(lists), tmp_path_factory.mktemp("parts")
    table = table.assign(rank=table.groupby("user").cumcount() * 2).sample(frac=1, random_state=0)
    for part in range(3):
        table[part::3].to_parquet(folder / f"{part}.parquet")
    assert as_lists(fairloop.rerank(folder, labels=LABELS, strategy="none", ranks="order").lists) == {
        user: list(items) for user, items in lists.items()
    }


def test_the_real_joins_that_look_right_are_refused(real):
    tracks = real / "data/lfm2b-tracks"
    with pytest.raises(FairloopError, match="--items"):
        fairloop.load(tracks / "interactions.tsv", labels=tracks / "labels.tsv")
    with pytest.raises(FairloopError, match="not those of hetrec"):
        fairloop.load(real / "data/hetrec/user_artists.dat", labels=real / "data/gender/lfm-gender.json")
    plays = fairloop.inspect(tracks / "interactions.tsv", labels=tracks / "labels.tsv", items=tracks / "tracks.tsv")[
        "plays_by_group"
    ]
    assert round(plays["female"] / (plays["female"] + plays["male"]), 2) == 0.24


@pytest.mark.parametrize("odd", [[], ["007"], ["x"], [""], ["999999999"]])
def test_numbers_are_looked_up_as_the_texts_that_they_are(odd):
    known, ids = [str(3 * number) for number in range(2000, 0, -1)], [str(number) for number in range(7000)] + odd
    places = {text: place for place, text in enumerate(known)}
    assert index_in(pa.array(ids), pa.array(known)).tolist() == [places.get(text, -1) for text in ids]


def test_a_track_is_missing_while_a_guests_label_could_change_its_group():
    tracks = pd.DataFrame(
        [("t1", "M1"), ("t1", "U1"), ("t2", "F1"), ("t2", "U1"), ("t3", "M1"), ("t4", "M2")],
        columns=["track", "artist"],
    )
    recs = pd.DataFrame({"user": list("abcd"), "track": ["t1", "t2", "t3", "t4"], "rank": 1})
    inputs = {"recs": recs, "items": tracks, "labels": LABELS.rename(columns={"item": "artist"}), "strategy": ()}
    assert value(fairloop.audit(**inputs), "missing") == 0
    result = fairloop.audit(**inputs, credit="any", goal=["female>=0.5", "female>=0.51"], require="missing<=0.01")
    assert (value(result, "missing"), value(result, "exposure", "female")) == (0.25, 0.25)
    assert result.goals.verdict.tolist() == ["open", "missed"]
    assert not result.requirements.met.item()


def test_a_name_never_overrules_a_musicbrainz_id_that_contradicts_it():
    ours, theirs = (f"{digit * 8}-{'-'.join([digit * 4] * 3)}-{digit * 12}" for digit in "ab")
    plays = pd.DataFrame({"user": "u", "mbid": [ours, ""], "name": ["Nova", "Ada"]})
    labels = pd.DataFrame({"mbid": [theirs, ""], "name": ["Nova", "Ada"], "gender": ["male", "female"]})
    assert fairloop.inspect(plays, labels=labels)["groups"]["unlabelled"] == 1


@pytest.mark.parametrize("genders", [["", "female"], ["female", ""]])
def test_of_an_ids_two_rows_the_labelled_one_wins(genders):
    labels = pd.DataFrame({"item": "7", "gender": genders})
    assert fairloop.inspect(pd.DataFrame({"user": ["u"], "item": "7"}), labels=labels)["groups"]["female"] == 1


def test_a_track_that_plays_credit_to_two_artists_is_that_of_the_more_frequent():
    plays = pd.DataFrame({"user": list("abc"), "track": "t", "artist": ["Ada", "Bo", "Bo"]})
    labels = pd.DataFrame({"artist": ["Ada", "Bo"], "gender": ["female", "male"]})
    assert fairloop.inspect(plays, labels=labels, level="track")["most_played"][0]["group"] == "male"
