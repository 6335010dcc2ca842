"""Several label files side by side, and the columns beside the run's own attribute."""

import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from fairloop.data.spellings import Spellings
from tests.helpers import frame, groups_of, write

pytestmark = pytest.mark.usefixtures("here")
PLAYS = frame({"u": "a b c d e f"})


def values_of(data, name):
    attribute = data.further_labels.added_to(data, [name]).catalogue.further[name]
    return dict(zip(data.catalogue.item_ids, (attribute.values[code] for code in attribute.codes), strict=True))


def test_a_later_file_wins_and_a_blank_changes_nothing_in_a_batch_and_a_service():
    files = [
        write("first.csv", "item,gender\na,f\nb,m\nc,m\nd,m\ne,\n"),
        write("second.csv", "artist;Sex\nb;F\nc;\nd;unknown\ne;band\nf;nb\n"),
    ]
    data = fairloop.load(PLAYS, labels=files)
    expected = ["female", "female", "male", "unlabelled", "unlabelled", "non-binary"]
    assert list(groups_of(data).values()) == expected
    assert data.catalogue.missing.tolist() == [False, False, False, True, False, False]
    policy = fairloop.rerank(PLAYS, labels=files, strategy="move-first").policy
    assert fairloop.Policy(policy, files).groups("abcdef") == expected
    assert groups_of(fairloop.load(PLAYS, labels=files[::-1]))["b"] == "male"


def test_a_further_column_may_come_from_any_file_and_is_read_only_when_asked_for():
    genders = write("genders.csv", "item,gender,country,note\na,f,se,all\nb,m,UK,x\nc,m,,\nc,m,DE,y\n")
    countries = write("countries.csv", "id,Country\nd,GB\ne,SE\nf,SE\n")
    data = fairloop.load(PLAYS, labels=[genders, countries], same="country:UK=GB")
    assert list(values_of(data, "country").values()) == ["SE", "GB", "DE", "GB", "SE", "SE"]
    with pytest.raises(FairloopError, match="no column language, only item, gender, country"):
        values_of(data, "language")
    write("countries.csv", "id,Country\nd,GB\nd,FR\n")
    with pytest.raises(FairloopError, match="csv has changed since"):
        values_of(data, "country")
    with pytest.raises(FairloopError, match="line 3: 'd' is FR here and GB in line 2"):
        values_of(fairloop.load(PLAYS, labels=[genders, countries]), "country")


def test_tracks_take_one_attribute_from_their_artists_and_another_from_a_file_of_their_own():
    tracks = pd.DataFrame({"track": list("abcde"), "artist": list("xxyyz")})
    artists = pd.DataFrame({"artist": list("xy"), "gender": ["f", "m"], "country": ["SE", "US"]})
    own = pd.DataFrame({"track": list("abf"), "ai": [True, False, True]})
    data = fairloop.load(PLAYS, items=tracks, labels=[artists, own])
    assert list(values_of(data, "country").values()) == ["SE", "SE", "US", "US", "unlabelled", "unlabelled"]
    assert list(values_of(data, "ai").values()) == ["true", "false", *["unlabelled"] * 3, "true"]
    with pytest.raises(FairloopError, match="one labels tracks and the other artists"):
        fairloop.load(PLAYS, items=tracks, labels=[artists, own.assign(gender="f")])


def test_some_file_must_hold_the_attribute_and_one_that_matches_nothing_is_named():
    countries, strangers = write("c.csv", "item,country\na,SE\n"), write("s.csv", "item,gender\nz,f\n")
    with pytest.raises(FairloopError, match=r"c\.csv, line 1: no gender column"):
        fairloop.load(PLAYS, labels=[countries, countries])
    data = fairloop.load(PLAYS, labels=[write("g.csv", "item,gender\na,f\n"), strangers])
    assert any("is in s.csv" in note for note in data.notes)


def test_same_joins_spellings_in_any_order_and_refuses_what_is_badly_written():
    spellings = Spellings.of("Country", ["country:uk=GB,EL=GR", "language:no=nb", "country:GB=Britain"])
    assert [spellings.name(text) for text in ("UK ", "gb", "el", "no")] == ["Britain", "Britain", "GR", "no"]
    assert spellings.key("Malmo\u0308") == spellings.key("MALMÖ")
    assert spellings.key("25.0") == spellings.key("25")
    for entry in "UK=GB", "country:UK", "country:UK=GB=X":
        with pytest.raises(FairloopError, match="write COLUMN:ONE=OTHER"):
            Spellings.of("country", [entry])
