import json
import tarfile
import zipfile

import pytest

import fairloop
from benchmarks import files
from fairloop import FairloopError
from tests.helpers import groups_of, pairs, write

pytestmark = pytest.mark.usefixtures("here")
DATA = fairloop.generate(40, 100, 600)


def test_the_dirt_of_360k_is_skipped_and_counted_by_reason(here):
    folder = files.lastfm_360k(here / "360k", DATA)
    file = folder / "usersha1-artmbid-artname-plays.tsv"
    with tarfile.open("set.tar.gz", "w:gz") as tar:
        tar.add(folder, "lastfm-dataset-360K")
    (here / "renamed").write_bytes(file.read_bytes())
    for plays, layout in (folder, None), (file, None), ("set.tar.gz", None), ("renamed", "lastfm-360k"):
        found = fairloop.inspect(plays, labels=folder / "lfm-360-gender.json", layout=layout)
        assert found["dropped"] == {
            "artist is blank": 1,
            "plays is not a number": 1,
            "user is not an id": 1,
            "wrong number of fields": 1,
        }
        assert (found["rows"], found["plays"]) == (606, DATA.plays.sum() + 3 + 7)


def test_1k_keeps_rows_with_quotes_and_tells_artists_without_ids_apart():
    rows = [
        'u\t2009-05-04T23:08:57Z\t\tOne\t\t12" mix',
        'u\t2009-05-04T23:09:57Z\t\tTwo\t\t"open',
        "u\t2009-05-05T23:08:57Z\tid\tThree\tt\tSong",
    ]
    file = write("userid-timestamp-artid-artname-traid-traname.tsv", "\n".join(rows))
    assert pairs(fairloop.load(file)) == {("u", "name:One"): 1, ("u", "name:Two"): 1, ("u", "id"): 1}
    assert groups_of(fairloop.load(file, level="track", labels={"id": "F"})) == {
        'name:name:One - 12" mix': "unlabelled",
        'name:name:Two - "open': "unlabelled",
        "t": "female",
    }


def test_lfm_1b_gives_artists_or_tracks_and_refuses_the_other_label_file(here):
    folder = files.lfm_1b(here / "1b", DATA, 2000, tracks_an_artist=4)
    artists, tracks = (
        fairloop.load(folder, labels=folder / "lfm-gender.json", level=level) for level in (None, "track")
    )
    assert (artists.plays.sum(), tracks.plays.sum(), tracks.plays.nnz) == (2000, 2000, 600)
    assert all(group == groups_of(artists)[str(int(track) // 4)] for track, group in groups_of(tracks).items())
    with pytest.raises(FairloopError, match="not those of lfm-1b"):
        fairloop.load(folder, labels=write("lfm-360-gender.json", '{"1": "Male"}'))


def test_lfm_2b_finds_its_map_of_tracks():
    write("2b/listening-counts.tsv", "user_id\ttrack_id\tcount\n1\t10\t2\n1\t11\t3\n")
    write("2b/tracks.tsv", "track_id\tartist_name\ttrack_name\n10\tSade\tA\n11\tSade\tB\n")
    assert groups_of(fairloop.load("2b", labels={"Sade": "F"})) == {"10": "female", "11": "female"}
    assert pairs(fairloop.load("2b", level="artist")) == {("1", "Sade"): 5}


def test_listenbrainz_exports_and_dumps():
    duet = {
        "track_metadata": {
            "artist_name": "A & B",
            "track_name": "T",
            "mbid_mapping": {"artist_mbids": ["b", "a"], "recording_mbid": "t"},
        }
    }
    with zipfile.ZipFile("me.zip", "w") as export:
        export.writestr("listens/2024/1.jsonl", json.dumps({**duet, "listened_at": 5}) + "\n{cut")
        export.writestr("feedback.jsonl", "{}")
    data = fairloop.load("me.zip")
    assert (pairs(data), data.readings[0].dropped) == ({("export", "b"): 1}, {"not a listen": 1})
    dump = write("1.listens", json.dumps({**duet, "user_id": 7, "timestamp": 5}))
    data = fairloop.load(dump, level="track", credit="any", labels={"a": "F", "b": "M"}, split="temporal")
    assert (pairs(data), groups_of(data), data.times.tolist()) == ({("7", "t"): 1}, {"t": "female"}, [5])


@pytest.mark.parametrize(
    ("sample", "rows", "users"),
    [
        ("lastfm-360k", 10_000, 205),
        ("lastfm-1k", 5000, 2),
        ("lfm-1b", 20_000, 4),
        ("lfm-2b", 500, 1),
        ("lfm-2b/listening-events.tsv", 500, 1),
        ("listenbrainz", 7, 2),
        ("listenbrainz-parquet", 7, 1),
        ("spotify", 5, 1),
        ("recbole", 300, 12),
        ("../hetrec", 92_834, 1892),
    ],
)
def test_the_published_samples_are_read_whole(real, sample, rows, users):
    found = fairloop.inspect(real / "data/samples" / sample)
    assert (found["rows"], found["users"]) == (rows, users)
    assert sum(found["dropped"].values()) == (sample in ("listenbrainz", "spotify"))


def test_a_published_file_saved_again_by_a_spreadsheet():
    name = "usersha1-artmbid-artname-plays.tsv"
    assert pairs(fairloop.load(write(name, "ab;m;One, Two;12\n"))) == {("ab", "m"): 12}
    with pytest.raises(FairloopError, match="--decimal"):
        fairloop.load(write(name, "ab\tm\tOne\t2.137\n"))
    assert pairs(fairloop.load(name, decimal="comma")) == {("ab", "m"): 2137}
    assert pairs(fairloop.load(write("x.inter", "user_id:token \titem_id:token \n1\t2\n"))) == {("1", "2"): 1}
