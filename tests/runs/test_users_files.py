"""Nothing of a user's is lost: not an edit, a stopped run, another job's files or a file's owner."""

import os
import time
from pathlib import Path

import pytest

import fairloop
from fairloop import FairloopError
from fairloop.core.system import files
from tests.helpers import LABELS, frame, write

LISTS = frame({f"u{n}": {"M1": 3, "M2": 2, "F1": 1} for n in range(3)})


def rerank(**outputs):
    return fairloop.rerank(LISTS, labels=LABELS, goal="female>=0.3", shown=2, **outputs)


@pytest.mark.parametrize("option", ["output", "save_policy", "save_offsets"])
def test_an_output_is_replaced_only_while_it_is_as_fairloop_left_it(here, option):
    file = Path("kept.json" if option == "save_policy" else "kept.csv")
    rerank(**{option: file})
    rerank(**{option: file})
    file.write_text(edited := file.read_text().replace("1", "7", 1))
    with pytest.raises(FairloopError, match="has been changed since"):
        rerank(**{option: file})
    assert file.read_text() == edited
    rerank(**{option: file}, overwrite=True)
    assert file.read_text() != edited


def test_a_stopped_run_goes_on_though_its_command_says_overwrite(files, cli, monkeypatch, capsys):
    line, trained = (
        f"simulate {files} --strategy none --rounds 3 --seeds 1 --no-figures --no-frontier --overwrite -o out",
        [],
    )
    fit = fairloop.study.listing.trainer.Trainer.train

    def train(self, *arguments):
        trained.append(1)
        if len(trained) == 3:
            raise KeyboardInterrupt
        return fit(self, *arguments)

    monkeypatch.setattr("fairloop.study.listing.trainer.Trainer.train", train)
    assert "Interrupted. Repeat the command to go on." in cli(line, fails=True)
    assert fairloop.cli.main.run(line.split()) == 0
    assert "Going on with the interrupted run" in capsys.readouterr().err
    assert len(trained) == 5
    cli(line)  # a finished one starts afresh
    assert len(trained) == 9


def test_only_scratch_folders_that_are_surely_abandoned_are_removed(here):
    names = {
        f".partial-work-{files._THIS_MACHINE}-1": False,
        ".partial-work-another-1": True,
        ".partial-fairloop-1": True,  # of an earlier release
        ".partial-work-another-old": False,
    }
    for name in names:
        write(f"{name}/rows", "")
    for path in ".partial-work-another-old/rows", ".partial-work-another-old":
        os.utime(path, (time.time() - 8 * 86_400,) * 2)
    with files.scratch(here) as own:
        assert not own.match(".partial-fairloop-*")  # which an earlier release would remove
        assert {name: Path(name).exists() for name in names} == names


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_policy_keeps_its_owner_or_stays(here, monkeypatch):
    rerank(save_policy="policy.json")
    os.chown("policy.json", 4321, 8765)
    rerank(save_policy="policy.json")
    assert ((now := Path("policy.json").stat()).st_uid, now.st_gid) == (4321, 8765)

    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    with pytest.raises(FairloopError, match="belongs to another user or group"):
        rerank(save_policy="policy.json")
    assert Path("policy.json").stat().st_ino == now.st_ino


def test_a_run_that_is_killed_while_it_publishes_keeps_nothing_of_its_own(here, monkeypatch):
    options, replace = (
        {"recs": LISTS, "labels": LABELS, "strategy": (), "output": "out", "figures": False},
        Path.replace,
    )

    def dying(self, target):
        if Path(target).name == "run.json" and Path("out/metrics.csv").exists():
            raise KeyboardInterrupt
        return replace(self, target)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Path, "replace", dying)
        fairloop.audit(**options)
    assert fairloop.audit(**options).info["finished"]
    assert not Path("out/kept").exists()
