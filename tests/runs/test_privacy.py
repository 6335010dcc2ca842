"""No listener's id is in a run folder, export/ aside."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, write

MARK = "qzx9"


def leaks():
    files = [file for file in Path("out").rglob("*") if file.is_file() and "export" not in file.parts]
    return [file for file in files if MARK.encode() in file.read_bytes().lower() or MARK in str(file)]


@pytest.fixture
def provoking(here):
    """Inputs that call for every note: near misses of ids, cold listeners, pins, heard items, and more."""
    users = [f"{name}7@{MARK}.org" for name in ("user", "User", "0user", "cold")]
    items = ["M1", "F1", "M2", "U1", "F2"]
    for user in users[:1] + users[2:3]:
        write(f"plays/user={user}/part.csv", f"artist,{users[1]}\nm1,\nF1,\n\nnova,\n")
    recs = pd.DataFrame([(user, item) for user in users for item in items], columns=["user", "artist"])
    recs.assign(rank=[1, 2, 3, 4, 5] * 4, score=[0, 3, 2, 1, "-inf"] * 4, note=recs.user).to_csv(
        "recs.csv", index=False
    )
    Path("test.csv.gz").write_bytes(gzip.compress(f"user,artist,plays\n{users[0]},M2,1\n{users[3]},M3,0\n".encode()))
    labels = LABELS.rename(columns={"item": "name"})
    pd.concat([labels, pd.DataFrame({"name": "Nova", "gender": ["F", "M"]})]).to_csv("labels.csv", index=False)
    return "audit plays --recs recs.csv --test test.csv.gz --labels labels.csv --min-item-users 2 --export -o out"


def test_no_note_holds_a_listener_s_id(provoking, cli):
    said = cli(provoking)
    for note in (
        "kept apart",
        "not in the history",
        "already in",
        "do not follow",
        "ambiguous",
        "two ways",
        "masked",
        "did not apply",
        "Each row is one listen",
        "named for listeners",
    ):
        assert note in said
    assert MARK in Path("out/export/seed-0/train.csv").read_text()
    assert not leaks()


def test_a_run_that_fails_leaves_no_id(provoking, cli):
    write("fail.py", "def loudly(candidates): raise KeyError(candidates.users)")
    assert MARK in cli(f"{provoking} --strategy fail.py:loudly", fails=True)
    assert Path("out/run.json").exists()
    assert not leaks()


def test_a_listener_s_id_never_names_a_recommender():
    recs = pd.DataFrame({"user": ["ann", "bob"], "item": "F1", "model": ["ann", "bob"]})
    with pytest.raises(FairloopError, match="holds listeners' ids"):
        fairloop.audit(recs=recs, labels=LABELS)
