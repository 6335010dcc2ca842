"""A folder or an archive is read only if its members belong together."""

import gzip
import json
import shutil
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, pairs, write

ROWS = "user,item\nu,F1\n"
STREAM = {"endTime": "2026-01-01 10:00", "artistName": "Ada", "trackName": "A", "msPlayed": 60_000}
LISTEN = {"listened_at": 1.7e9, "track_metadata": {"artist_name": "Ada", "track_name": "A"}}


@pytest.mark.parametrize("form", ["zip", "gztar"])
@pytest.mark.parametrize(("file", "content"), [("StreamingHistory0.json", [STREAM]), ("listens/2026/1.jsonl", LISTEN)])
def test_several_exports_in_one_archive_are_as_many_listeners(here, form, file, content):
    for listener in "ann", "bob":
        write(f"all/{listener}/{file}", json.dumps(content) + "\n")
    packed = pairs(fairloop.load(shutil.make_archive("packed", form, "all")))
    assert packed == pairs(fairloop.load("all"))
    assert sorted(user for user, _ in packed) == ["ann", "bob"]


@pytest.mark.parametrize(
    ("folder", "options"), [("unload", {"clicks": "clicked", "list_id": "request"}), ("athena", {})]
)
def test_a_warehouse_s_sidecar_files_are_skipped_and_counted(case, folder, options):
    case("sidecar-files")
    result = fairloop.audit(recs=folder, labels="labels.csv", strategy=(), frontier=False, **options)
    assert f"1 other files in {folder} were not read." in result.summary
    assert result.answers["exposure"]["value"] == pytest.approx(0.469, abs=0.001)


def test_so_are_a_dump_s_checksum_and_licence(here):
    write("inner/listens/1.listens", json.dumps(LISTEN | {"user_name": "ann"}) + "\n")
    shutil.make_archive("dump/listens", "tar", "inner")
    for name in "listens.tar.md5", "COPYING":
        write(f"dump/{name}", "some words\n")
    data = fairloop.load("dump")
    assert (data.plays.sum(), data.readings[0].other_files) == (1, 2)


def test_parts_that_databricks_did_not_commit_are_refused(here):
    first, second = (write(f"t/part-00000-tid-{job}-x.csv", ROWS) for job in (11, 22))
    write("t/_committed_11", json.dumps({"added": [Path(first).name], "removed": []}))
    write("t/_started_22", "")
    with pytest.raises(FairloopError, match=r"tid-22-x\.csv was never committed"):
        fairloop.load("t")
    write("t/_committed_22", json.dumps({"added": [Path(second).name], "removed": [Path(first).name]}))
    with pytest.raises(FairloopError, match=r"tid-11-x\.csv was replaced"):
        fairloop.load("t")
    Path(first).unlink()
    assert pairs(fairloop.load("t")) == {("u", "F1"): 1}


@pytest.mark.parametrize("form", ["tar", "zip", "gz"])
def test_an_archive_beside_what_was_unpacked_from_it_is_refused(here, form):
    Path("d/dump").mkdir(parents=True)
    pd.DataFrame({"user": ["u"], "item": "F1"}).to_parquet("d/dump/0.parquet")
    if form == "gz":
        Path(write("d/rows.csv", ROWS) + ".gz").write_bytes(gzip.compress(ROWS.encode()))
    else:
        shutil.make_archive("d/copy", form, "d", "dump")
    with pytest.raises(FairloopError, match="would count twice"):
        fairloop.load("d")


def test_a_dangling_link_is_refused(here):
    write("d/day=1/a.csv", ROWS)
    Path("d/day=1/b.csv").symlink_to("gone.csv")
    with pytest.raises(FairloopError, match=r"b\.csv is a link to gone\.csv"):
        fairloop.load("d")


def test_a_relative_path_may_hold_a_colon(here):
    Path("run:1").mkdir()
    pd.DataFrame({"user": ["u"], "item": "F1"}).to_parquet(here / "run:1/12:00.parquet")
    assert pairs(fairloop.load("run:1")) == pairs(fairloop.load("run:1/12:00.parquet")) == {("u", "F1"): 1}
    for _ in range(2):
        assert len(fairloop.rerank("run:1", labels=LABELS, strategy="shift:1", output="out:1.parquet").lists) == 1


@pytest.mark.parametrize(("place", "byte", "cause"), [(8, 1, "is encrypted"), (10, 9, "Deflate64")])
def test_a_zip_that_python_cannot_unpack_is_a_message(here, place, byte, cause):
    with zipfile.ZipFile("p.zip", "w") as archive:
        archive.writestr("p.csv", ROWS)
    content = bytearray(Path("p.zip").read_bytes())
    content[content.index(b"PK\x01\x02") + place] = byte  # the flags, or the method, in its directory
    Path("p.zip").write_bytes(content)
    with pytest.raises(FairloopError, match=f"{cause}. Unpack it"):
        fairloop.load("p.zip")


def test_a_partition_s_key_and_value_are_decoded(here):
    write("d/user%20id=ann%2Fb/a.csv", "item\nF1\n")
    assert pairs(fairloop.load("d")) == {("ann/b", "F1"): 1}


def test_a_formula_that_nobody_has_worked_out_is_a_message(here):
    book = openpyxl.Workbook()
    for row in ["item", "gender", "note"], ["F1", "female", "=1+1"]:
        book.active.append(row)
    book.save("labels.xlsx")
    assert fairloop.inspect(write("p.csv", ROWS), labels="labels.xlsx")["groups"]["female"] == 1
    book.active.append(["F2", "=B2"])
    book.save("labels.xlsx")
    with pytest.raises(FairloopError, match="row 3: the formula under gender has no value"):
        fairloop.inspect("p.csv", labels="labels.xlsx")


@pytest.mark.parametrize("copy", ["part (1).csv", "part.csv.bak", "part.tsv"])
def test_a_copy_of_a_part_is_refused(here, copy):
    rows = ROWS + "u,M1\n" * 999
    write("d/part.csv", rows)
    write(f"d/{copy}", rows if "(1)" in copy else ROWS)
    with pytest.raises(FairloopError, match="seems to be a copy"):
        fairloop.load("d")


def test_each_zip_of_a_folder_is_the_listener_that_it_is_named_for(here):
    write("x/Spotify Account Data/StreamingHistory0.json", json.dumps([STREAM]))
    for listener in "ann", "readme_fan":
        shutil.make_archive(f"zips/{listener}", "zip", "x")
    assert fairloop.load("zips").users.ids.to_pylist() == ["ann", "readme_fan"]


def test_parts_without_rows_are_no_copies_of_each_other(here):
    rows = pd.DataFrame({"user": ["a"], "item": ["F1"], "plays": [2]})
    Path("parts").mkdir()
    for number, part in enumerate([rows, rows[:0], rows[:0]]):
        part.to_parquet(f"parts/part-{number}.parquet")
    assert fairloop.load("parts").plays.sum() == 2
