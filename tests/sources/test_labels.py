import io
import json
import re
import sqlite3
import tarfile
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import fairloop
from fairloop.sources.musicbrainz import Artist
from tests.helpers import groups_of, write


def mbid(number):
    return f"{number:08x}-0000-4000-8000-000000000000"


def artist(number, name, gender=None, kind="Person", members=()):
    ties = [{"type": "member of band", "direction": "backward", "artist": {"id": mbid(member)}} for member in members]
    return {"id": mbid(number), "name": name, "type": kind, "gender": gender, "relations": ties}


KNOWN = [
    artist(1, "Ada", "Female"),
    artist(2, "Bo", "Male"),
    artist(3, "Cy", "Non-binary"),
    artist(4, "Cartoon", "Not applicable", "Character"),
    artist(5, "Unset"),
    artist(6, "Nova", "Female"),
    artist(7, "Nova", "Male"),
    artist(8, "Duo", kind="Group", members=[1, 2]),
    artist(9, "Sisters", kind="Group", members=[1, 6, 1]),
    artist(10, "Half known", kind="Group", members=[2, 5]),
    artist(11, 'Say "hi" \\ OR x', "Female"),
    *(artist(number, f"Artist {number}", "Male") for number in range(100, 350)),
]
MERGED = 50


def musicbrainz(request):
    """A search has genders in lower case, no unset ones and no relations; a merged id is only redirected."""
    if request["path"] != "/ws/2/artist":
        wanted = request["path"].rpartition("/")[2]
        return (
            f"/ws/2/artist/{mbid(1)}"
            if wanted == mbid(MERGED)
            else next((one for one in KNOWN if one["id"] == wanted), 404)
        )
    phrase = re.fullmatch(r'artist:"((?:[^"\\]|\\.)*)"', request["query"])
    found = [
        one
        for one in KNOWN
        if (
            re.sub(r"\\(.)", r"\1", phrase[1]).lower() in one["name"].lower()
            if phrase
            else f"arid:{one['id']}" in request["query"]
        )
    ]
    brief = [
        {key: one[key] for key in ("id", "name", "type")} | ({"gender": one["gender"].lower()} if one["gender"] else {})
        for one in found
    ]
    return {"count": len(brief), "artists": brief[int(request["offset"]) :][:100]}


@pytest.fixture
def service(server):
    server.answer = musicbrainz
    return f"--musicbrainz {server.url}/ws/2 --rate 1000 --contact me@example.org"


def plays(artists):
    pd.DataFrame({"user": "u", "artist": artists, "plays": range(len(artists), 0, -1)}).to_csv("plays.csv", index=False)


def found(column="gender"):
    return pd.read_csv("found.csv", keep_default_na=False)[column].tolist()


def test_ids_are_looked_up_and_nothing_is_guessed(server, service, cli):
    plays([mbid(number) for number in (1, 2, 3, 4, 5, 8, MERGED, 99)] + ["Ada"])
    server.troubles = [503, "cut"]
    assert cli(f"labels plays.csv {service} -o found.csv").endswith(
        "Labelled: 44.4% of the 9 artists and 60.0% of their plays.\n"
    )
    assert found() == ["female", "male", "non-binary", "not applicable", "", "band", "female", "", ""]
    assert found("source")[4:] == ["musicbrainz id", "musicbrainz id, band", "musicbrainz id", "not found", "no id"]
    assert groups_of(fairloop.load("plays.csv", labels="found.csv"))[mbid(MERGED)] == "female"
    assert all(re.fullmatch(r"fairloop/\S+ \( me@example.org \)", request["agent"]) for request in server.requests)


@pytest.mark.parametrize("offline", [False, True])
def test_names_need_a_single_exact_match_and_bands_all_their_members(service, cli, offline):
    plays(["ada", "Nova", "Ad", 'Say "hi" \\ OR x', "Duo", "Sisters", mbid(10)])
    lines = "\n".join(map(json.dumps, KNOWN)).encode()
    with tarfile.open("artist.tar.xz", "w:xz") as tar:
        member = tarfile.TarInfo("mbdump/artist")
        member.size = len(lines)
        tar.addfile(member, io.BytesIO(lines))
    cli(f"labels plays.csv {'--dump artist.tar.xz' if offline else service} --by-name --bands -o found.csv")
    assert found() == ["female", "", "", "female", "female=1;male=1", "female", "band"]
    assert found("source")[:3] == ["musicbrainz name", "ambiguous name", "not found"]


def test_it_batches_keeps_to_its_rate_and_goes_on_after_an_interruption(server, service, cli):
    plays([mbid(number) for number in (*range(100, 350), MERGED)])
    server.troubles = [None, *[503] * 16]
    assert "what was finished is kept" in cli(f"labels plays.csv {service} -o found.csv", fails=True)
    assert not Path("found.csv").exists()
    server.requests.clear()
    cli(f"labels plays.csv {service.replace('1000', '10')} -o found.csv")
    assert found() == ["male"] * 250 + ["female"]
    assert len(server.requests) == 4  # two searches, and the merged id with its redirect
    assert all(b["time"] - a["time"] >= 0.1 for a, b in pairwise(server.requests))


def test_the_users_corrections_win_and_stay(service, cli):
    plays([mbid(number) for number in (1, 2, 3, 6)])
    write("mine.csv", f"artist,gender\n{mbid(1)},non-binary\n{mbid(2)},unknown\n{mbid(3)},\n")
    cli(f"labels plays.csv {service} --labels mine.csv --top 3 -o found.csv")
    assert (found(), found("source")) == (["non-binary", "", "non-binary"], ["user", "user", "musicbrainz id"])
    cli(f"labels plays.csv {service} -o found.csv")
    assert found() == ["non-binary", "", "non-binary", "female"]


def test_to_label_comes_back_with_exact_ids(service, cli):
    write("labels.csv", f"artist,name,mbid,gender\nhim,,,M\n=1+1,,{mbid(1)},\n+44,,{mbid(2)},\n")
    write("recs.csv", "user,artist\nu,=1+1\nu,him\nu,+44\n")
    cli("audit --recs recs.csv --labels labels.csv --no-figures -o out")
    assert "\n'=1+1," in Path("out/to-label.csv").read_text()
    cli(f"labels out/to-label.csv {service} --top 1 -o found.csv")
    assert (found("artist"), found()) == (["=1+1"], ["female"])
    cli(f"labels out/to-label.csv {service} --labels labels.csv -o found.csv")
    assert dict(zip(found("artist"), found(), strict=True)) == {"=1+1": "female", "+44": "male", "him": "male"}


def test_the_cache_of_format_1_is_read_and_a_newer_one_is_named(server, service, cli):
    plays([mbid(1)])
    Path("cache").mkdir()
    stored = json.dumps([{"mbid": mbid(1), "name": "Ada", "type": "Person", "gender": "other", "members": None}])
    with closing(sqlite3.connect("cache/musicbrainz.sqlite", isolation_level=None)) as cache:
        cache.executescript(
            "CREATE TABLE answers (address, question, artists, PRIMARY KEY (address, question)); "
            "PRAGMA user_version = 1"
        )
        cache.execute("INSERT INTO answers VALUES (?, ?, ?)", (f"{server.url}/ws/2", f"id:{mbid(1)}", stored))
        cli(f"labels plays.csv {service} -o found.csv")
        assert (found(), server.requests) == (["other"], [])
        cache.execute("PRAGMA user_version = 2")
    assert "newer fairloop" in cli(f"labels plays.csv {service} -o other.csv", fails=True)


def test_what_musicbrainz_would_refuse_is_refused_before_the_input_is_opened(here, cli):
    assert "--contact" in cli("labels absent.csv -o found.csv", fails=True)
    assert "one request a second" in cli("labels absent.csv --contact me@example.org --rate 5 -o found.csv", fails=True)


def test_recorded_answers_are_understood(real):
    def recorded(name):
        return json.loads((real / f"data/samples/musicbrainz/{name}.json").read_text())

    assert (
        Artist.of(recorded("lookup_person_male")).gender
        == Artist.of(recorded("search_person")["artists"][0]).gender
        == "male"
    )
    member, band = (
        Artist.of(recorded(name)) for name in ("lookup_person_female_member_of_band", "lookup_group_with_members_2014")
    )
    assert (member.gender, member.members, band.gender, band.is_band) == ("female", [], "", True)
    assert len(band.members) == len(set(band.members)) > 3


@pytest.mark.parametrize("content", ["artist,mbid\nAda,{}\n", "Artist;MBID\nAda;{}\n"])
def test_a_list_of_names_and_ids_is_two_columns(service, cli, content):
    cli(f"labels {write('artists.csv', content.format(mbid(1)))} {service} -o found.csv")
    assert (found("artist"), found()) == (["Ada"], ["female"])


@pytest.mark.parametrize("offline", [False, True])
def test_a_name_is_found_across_typography(server, service, cli, offline):
    known = {"id": mbid(50), "name": "Sinéad O\u2019Connor", "type": "Person", "gender": "Female"}
    server.answer = lambda request: {"count": 1, "artists": [known]}
    plays(["Sinéad O'Connor"])
    where = f"--dump {write('artist', json.dumps(known))}" if offline else service
    cli(f"labels plays.csv {where} --by-name -o found.csv")
    assert found() == ["female"]


def test_a_sample_is_filled_in_and_keeps_its_chances(service, cli):
    rows = "".join(
        f"a{n},,{mbid(n)},{chance},\n" for n, chance in ((1, "1"), (8, "0.25"), (5, "0.123456789012"), (2, "0.5"))
    )
    write("sample.csv", "artist,name,mbid,chance,gender\n" + rows)
    cli(f"labels sample.csv {service} --top 3 -o found.csv")
    assert found() == ["female", "band", "", ""]
    cli(f"labels sample.csv {service} -o found.csv")
    assert (found(), found("chance")) == (["female", "band", "", "male"], [1, 0.25, 0.123456789012, 0.5])
