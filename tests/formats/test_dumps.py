"""MLHD+ and ListenBrainz's Parquet dump, from their tars."""

import io
import tarfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import fairloop
from benchmarks import files
from fairloop import FairloopError
from tests.helpers import groups_of, pairs

pytestmark = pytest.mark.usefixtures("here")
ADA, BO, SONG, DUET = (f"{n:08x}-0000-4000-8000-000000000000" for n in range(4))
LABELS = pd.DataFrame({"mbid": [ADA, BO], "gender": ["female", "male"]})


def mlhd(**listeners):
    with tarfile.open("part.tar", "w") as tar:
        for name, text in listeners.items():
            member, content = tarfile.TarInfo(f"0a/{name}.txt.zst"), pa.compress(text.encode(), "zstd").to_pybytes()
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return "part.tar"


def test_a_listener_is_a_file_and_a_listen_counts_for_its_first_artist():
    one = f"1500000000\t{ADA}\t\t{SONG}\n1500000001\t{ADA}\t\t{SONG}\n\n1500000002\t\t\t\n"
    tar = mlhd(one=one, empty="", two=f"1500000000\t{BO},{ADA}\t\t{DUET}")
    with tarfile.open(tar) as packed:
        packed.extractall("unpacked", filter="data")
    for source in tar, "unpacked":
        data = fairloop.load(source, labels=LABELS, split="temporal")
        assert pairs(data) == {("one", ADA): 2, ("two", BO): 1}
        assert (data.readings[0].rows, data.readings[0].used) == (5, 3)
    for credit, duet in ("primary", "male"), ("any", "female"):
        assert groups_of(fairloop.load(tar, labels=LABELS, level="track", credit=credit)) == {
            SONG: "female",
            DUET: duet,
        }


@pytest.mark.parametrize(
    ("line", "message"), [(f"1500000001\t{ADA}", "not a time and three"), (f"soon\t{ADA}\t\t", "not a date")]
)
def test_a_bad_line_is_named_within_its_listeners_file(line, message):
    good = f"1500000000\t{ADA}\t\t{SONG}\n"
    with pytest.raises(FairloopError, match=rf"part.tar \(0a/two.txt.zst\), line 2: .*{message}"):
        fairloop.load(mlhd(one=good * 3, two=good + line), split="temporal")


@pytest.mark.parametrize("dump", [0, 1])
def test_generated_dumps_give_their_plays_and_a_cut_one_is_refused(here, dump, monkeypatch):
    monkeypatch.setattr("fairloop.formats.readers.mlhd._BYTES", 5000)
    made = fairloop.generate(100, 80, 1500)
    tar = files.open_dumps(here, made, 4500)[dump]
    data = fairloop.load(tar, labels="labels.csv")
    assert (data.plays.nnz, set(data.plays.data), data.plays.shape[0]) == (1500, {3}, 100)
    assert list(groups_of(data).values()) == [gender or "unlabelled" for gender in made.genders]
    Path("cut.tar").write_bytes(tar.read_bytes()[: tar.stat().st_size // 2 + 100])
    with pytest.raises(FairloopError, match="cut off"):
        fairloop.load("cut.tar")


def test_the_real_parts_of_listenbrainz_read_the_same_from_a_tar(real):
    folder = real / "data/samples/listenbrainz-parquet"
    with tarfile.open("dump.tar", "w") as tar:
        tar.add(folder, "dump")
    packed, plain = (
        fairloop.load(source, labels=real / "data/gender/lfm-360-gender.json") for source in ("dump.tar", folder)
    )
    assert pairs(packed) == pairs(plain)
    assert ("1", "9806e551-9a63-4a9d-be1b-5297b2ac0e76") in pairs(packed)
