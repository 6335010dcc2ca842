"""Where lists, policies and labels are written, and what stays behind."""

import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fairloop.core.system.files import scratch
from tests.helpers import LABELS, write

RERANK = "rerank recs.csv --labels labels.csv --strategy move-first"


@pytest.fixture(autouse=True)
def inputs(here):
    LABELS.to_csv("labels.csv", index=False)
    write("recs.csv", "user,item\na,M1\na,F1\n")


@pytest.mark.parametrize("content", ["\nname,notes\nann,mine\n", "\r\nuser,item,rank,group,model_score\n"])
def test_a_file_that_starts_with_a_blank_line_is_the_user_s(cli, content):
    write("mine.csv", content)
    assert "fairloop did not write it" in cli(f"{RERANK} -o mine.csv", fails=True)
    assert Path("mine.csv").read_bytes() == content.encode()


@pytest.mark.parametrize(
    ("name", "option"), [("lists.csv", "-o"), ("parts", "-o"), ("policy.json", "-o x.csv --save-policy")]
)
def test_a_link_s_target_is_written_and_keeps_its_permissions(cli, name, option):
    cli(f"{RERANK.replace('move-first', 'none')} {option} store/{name}")
    target = Path("store", name)
    target.chmod(mode := 0o700 if target.is_dir() else 0o600)
    Path(name).symlink_to(target)
    file = target / "part-00000.parquet" if target.is_dir() else target
    before = file.read_bytes()
    cli(f"{RERANK} {option} {name}")
    assert Path(name).is_symlink()
    assert file.read_bytes() != before
    assert stat.S_IMODE(target.stat().st_mode) == mode
    assert sorted(os.listdir("store")) == [f".{name}.fairloop", name]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{RERANK} --output=-", "not to a stream"),
        (f"{RERANK} -o -", "not to a stream"),
        (f"{RERANK} -o x.csv --save-policy=-", "not to a stream"),
        (f"{RERANK} --overwrite -o pipe.csv", "not to a stream"),
        ("audit --recs recs.csv --labels labels.csv -o -", "not to a stream"),
        (f"{RERANK} -o .", "would change the input"),
        (f"{RERANK} -o x.csv --save-policy empty", "is a folder"),
    ],
)
def test_an_output_that_is_no_file_is_refused(cli, line, message):
    os.mkfifo("pipe.csv")
    os.mkdir("empty")
    before = sorted(os.listdir())
    assert message in cli(line, fails=True)
    assert sorted(os.listdir()) == before


def test_the_working_folder_is_not_replaced_by_lists_but_may_hold_a_run(cli, monkeypatch):
    os.mkdir("empty")
    monkeypatch.chdir("empty")
    assert "folder that you work in" in cli(
        "rerank ../recs.csv --labels ../labels.csv --strategy none -o .", fails=True
    )
    cli("audit --recs ../recs.csv --labels ../labels.csv --no-figures -o .")
    assert Path("report.html").exists()


def test_a_tilde_is_the_home_folder(cli, monkeypatch, here):
    monkeypatch.setenv("HOME", str(here / "home"))
    cli(f"{RERANK} --save-policy=~/p.json --output=~/x.csv")
    cli("rerank recs.csv --labels labels.csv --policy=~/p.json --output=~/y.csv")
    assert sorted(name for name in os.listdir("home") if name[0] != ".") == ["p.json", "x.csv", "y.csv"]
    assert not Path("~").exists()


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL])
@pytest.mark.slow
def test_temporary_files_go_with_the_process_or_with_the_next_run(here, how):
    write("slow.py", "import pathlib, time\ndef wait(c):\n    pathlib.Path('waiting').touch()\n    time.sleep(2)")
    os.mkdir("tmp")
    command = [sys.executable, "-m", "fairloop", *RERANK.split(), "-o", "lists/x.csv"]
    options = {"env": os.environ | {"TMPDIR": str(here / "tmp")}, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        [word.replace("move-first", "slow.py:wait") for word in command],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        **options,
    )
    while not Path("waiting").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(how)
    process.wait()
    assert bool(os.listdir("tmp")) == bool(os.listdir("lists")) == (how == signal.SIGKILL)
    subprocess.run(command, check=True, **options)
    assert (os.listdir("tmp"), sorted(os.listdir("lists"))) == ([], [".x.csv.fairloop", "x.csv"])


def test_a_scratch_folder_in_use_is_private_and_left_alone(here):
    with scratch(here / "tmp") as first, scratch(here / "tmp"):
        assert stat.S_IMODE(first.stat().st_mode) == 0o700
    assert not os.listdir("tmp")
