"""Nothing lost: interrupted runs, second writers, and what must not be replaced."""

import json
import random
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fairloop
from fairloop import FairloopError
from fairloop.study.planning import memory
from tests.helpers import write

LOOP = (
    "--strategy target:0.5 --strategy combined --rounds 5 --seeds 2 --ramp 3 --retrain warm --vary organic=0.5 "
    "--no-figures"
)


def launch(line, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "fairloop", *shlex.split(line)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def records():
    return len(list(Path("out/progress").glob("[0-9]*.json")))


def wait_for_records(process, count):
    count = max(count, records() + 1)  # so that this process is past its start-up
    while records() < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def tables(folder):
    return {file.name: file.read_bytes() for file in Path(folder).glob("*.csv")}


@pytest.mark.parametrize(("how", "seed"), [(signal.SIGKILL, 0), (signal.SIGINT, 2)])
@pytest.mark.slow
def test_a_killed_run_goes_on_to_the_same_bytes(files, cli, how, seed):
    cli(f"simulate {files} {LOOP} -o whole")
    chance = random.Random(seed)
    for count in sorted(chance.sample(range(2, 9), 2)):
        process = launch(
            f"simulate {files} {LOOP} -o out", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        wait_for_records(process, count)
        time.sleep(chance.uniform(0, 0.02))
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
    kept = {file: file.stat().st_mtime_ns for file in Path("out/progress").glob("?-0.json")}
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "fairloop.runs.folder.RunFolder.finish",
            lambda *_: seen.append({file: file.stat().st_mtime_ns for file in kept}),
        )
        cli(f"simulate {files} {LOOP} --threads 1 -o out")
    assert len(kept) == 2
    assert seen == [kept]  # the finished rounds were not run again
    cli(f"simulate {files} {LOOP} -o out")  # as after a kill just before the end
    assert tables("out") == tables("whole")
    assert sorted(file.name for file in Path("out").iterdir()) == sorted(file.name for file in Path("whole").iterdir())


@pytest.mark.slow
def test_a_full_disk_is_a_message_and_the_run_goes_on(files, cli):
    cli(f"simulate {files} {LOOP} -o whole")
    for size in 30_000, 500_000:
        process = launch(
            f"simulate {files} {LOOP} -o out",
            preexec_fn=lambda size=size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        )
        assert "Make room, and repeat the command" in process.communicate()[1]
        assert not Path("out/metrics.csv").exists()
    cli(f"simulate {files} {LOOP} -o out")
    assert tables("out") == tables("whole")


@pytest.mark.slow
def test_a_second_writer_other_settings_and_changed_inputs_are_refused(files, cli):
    process = launch(f"simulate {files} --rounds 900 -o out")
    wait_for_records(process, 1)
    assert "Another run is writing" in cli(f"simulate {files} --rounds 900 -o out", fails=True)
    process.kill()
    process.communicate()
    assert "--shown was 10, now 5" in cli(f"simulate {files} --rounds 900 --shown 5 -o out", fails=True)
    assert "interrupted" in cli("report out", fails=True)
    with open("plays.csv", "a") as plays:
        plays.write("1,1,1\n")
    assert "the plays (plays.csv) changed" in cli(f"simulate {files} --rounds 900 -o out", fails=True)


def test_a_finished_run_is_replaced_only_when_asked_and_only_by_a_run_that_can_start(files, cli):
    cli(f"audit {files} --model pop --no-figures --export -o out")
    before = tables("out")
    write("out/notes.txt", "mine")
    assert "--overwrite" in cli(f"audit {files} --model pop -o out", fails=True)
    assert "Nothing is left" in cli(f"audit {files} --min-item-users 999 --overwrite -o out", fails=True)
    assert "would change the input" in cli(
        "audit out/export/seed-0/train.csv --labels labels.csv --overwrite -o out", fails=True
    )
    assert tables("out") == before
    cli(f"audit {files} --model random --no-figures --overwrite -o out")
    assert tables("out") != before
    assert (Path("out/notes.txt").read_text(), Path("out/export").exists()) == ("mine", False)


def test_no_output_replaces_an_input_or_a_file_of_the_user(files, cli):
    cli(f"recommend {files} -o recs.csv")
    write("paper/figures/mine.pdf", "mine")
    Path("link.csv").symlink_to("recs.csv")
    before = {file: file.read_bytes() for file in Path().rglob("*.*") if file.is_file()}
    rerank = "rerank recs.csv --labels labels.csv --strategy balanced"
    for line in (
        f"{rerank} --overwrite -o recs.csv",
        f"{rerank} --overwrite -o link.csv",
        f"{rerank} --overwrite -o labels.csv",
        f"{rerank} -o plays.csv",
        f"{rerank} --overwrite -o paper",
        f"{rerank} --save-policy plays.csv -o new.csv",
        f"{rerank} --save-policy new.csv -o new.csv",
        f"audit {files} --overwrite -o paper",
    ):
        cli(line, fails=True)
    assert "would change the input" in cli("labels plays.csv --dump x --overwrite -o plays.csv", fails=True)
    assert {
        file: file.read_bytes() for file in Path().rglob("*.*") if file.is_file() and file.name != ".lock"
    } == before


def test_a_run_too_large_for_the_machine_is_refused_before_training(small, monkeypatch):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 10**8)
    with pytest.raises(FairloopError, match=r"needs about 0.4 GB .* has 0.1 GB"):
        fairloop.audit(**small)


def test_a_newer_run_folder_is_named_as_such(files, cli):
    write("out/run.json", json.dumps({"format": 99}))
    assert "newer fairloop" in cli("report out", fails=True)
    assert "newer fairloop" in cli(f"audit {files} -o out", fails=True)
