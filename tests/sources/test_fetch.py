import hashlib
import io
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import fairloop
from benchmarks import files
from fairloop.sources.datasets import DATA_SETS


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture
def published(server, here, monkeypatch):
    folder = files.lastfm_360k(here / "made", fairloop.generate(400, 100, 8000))
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        tar.add(folder / "usersha1-artmbid-artname-plays.tsv", "lastfm-dataset-360K/usersha1-artmbid-artname-plays.tsv")
        tar.add(folder / "lfm-360-gender.json", "../../escaped")
        link = tarfile.TarInfo("README.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(folder)
        tar.addfile(link)
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("user_artists.dat", "userID\tartistID\tweight\n2\t51\t9\n")
        archive.writestr("../artists.dat", "id\tname\n51\tOne\n")
    labels = {"lfm-360-gender.json": (folder / "lfm-360-gender.json").read_bytes(), "lfm-gender.json": b'{"1": "Male"}'}
    answers = {
        "/records/6090214/files/lastfm-dataset-360K.tar.gz": "/moved",
        "/moved": packed.getvalue(),
        "/datasets/hetrec2011/hetrec2011-lastfm-2k.zip": zipped.getvalue(),
        "/api/records/3748787": {
            "files": [{"key": name, "checksum": f"md5:{md5(content)}"} for name, content in labels.items()]
        },
        **{f"/api/records/3748787/files/{name}/content": content for name, content in labels.items()},
    }
    for name, content in ("lastfm-360k", packed), ("hetrec", zipped):
        monkeypatch.setitem(DATA_SETS, name, replace(DATA_SETS[name], md5=md5(content.getvalue())))
    server.answer = lambda request: answers.get(request["path"], 404)
    return answers


def cached():
    return sorted(str(file.relative_to("cache")) for file in Path("cache").rglob("*") if file.suffix != ".lock")


def test_two_commands_lead_from_nothing_to_the_2023_study(server, published, cli):
    assert "fairloop fetch lastfm-360k" in cli("inspect lastfm-360k", fails=True)
    server.troubles = [503, None, "cut", 503]
    assert "non-commercial" in cli(f"fetch lastfm-360k --mirror {server.url}")
    assert cached() == [
        "gender",
        "gender/lfm-360-gender.json",
        "gender/lfm-gender.json",
        "lastfm-360k",
        "lastfm-360k/usersha1-artmbid-artname-plays.tsv",
    ]
    assert not list(Path().rglob("escaped"))
    assert fairloop.inspect("lastfm-360k")["groups"]["female"] == 18
    assert "balanced: first woman" in cli("reproduce bauer2023 --rounds 1 --seeds 1 --epochs 2 --no-figures -o out")
    asked = len(server.requests)
    cli(f"fetch lastfm-360k --mirror {server.url}")
    assert len(server.requests) == asked


def test_a_zip_is_unpacked_into_its_own_folder(server, published):
    folder = fairloop.fetch("hetrec", mirror=server.url)
    assert sorted(file.name for file in folder.iterdir()) == ["artists.dat", "user_artists.dat"]
    assert fairloop.inspect("hetrec")["plays"] == 9


@pytest.mark.parametrize(
    ("troubles", "content", "message"),
    [
        ([], b"other", "checksum"),
        ([503] * 16, b"", "failed 16 times"),
        (["cut"] * 32, b"half of it", "failed 16 times"),
        ([], 404, "no longer there"),
        ([403], b"", "403"),
    ],
)
def test_a_failed_download_leaves_nothing(server, published, cli, troubles, content, message):
    server.troubles, published["/moved"] = list(troubles), content
    assert message in cli(f"fetch 360k --mirror {server.url}", fails=True)
    assert cached() == []


def test_a_withdrawn_set_is_not_offered(cli):
    assert "withdrawn" in cli("fetch lfm-1b", fails=True)
