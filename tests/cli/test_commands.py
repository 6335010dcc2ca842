import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fairloop
from fairloop import FairloopError
from fairloop.cli.help import SECTIONS
from fairloop.core.config.options import flag
from fairloop.core.config.settings import AuditSettings, SimulateSettings
from tests.helpers import write


def test_help_imports_nothing_heavy():
    for words in ["--help"], ["simulate", "--help"]:
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "fairloop", *words], capture_output=True, text=True, check=True
        )
        assert " cyclopts\n" in done.stderr
        assert not any(f" {name}\n" in done.stderr for name in ("numba", "pandas", "numpy"))


def test_inspect_shows_what_was_read(here, cli):
    write("p.csv", "user,artist,plays\na,x,3\nb,x,4\nb,[red]\x1b[2J,1\nc,z,0\n")
    write("l.csv", "artist,gender\nx,F\n")
    found = json.loads(cli("inspect p.csv --labels l.csv --json"))
    expected = {
        "users": 2,
        "items": 2,
        "pairs": 3,
        "plays": 8,
        "groups": {"female": 1, "unlabelled": 1},
        "dropped": {"zero plays": 1},
    }
    assert {key: found[key] for key in expected} == expected
    assert r"[red]\x1b[2J" in cli("inspect p.csv --labels l.csv")


@pytest.mark.slow
def test_an_audit_runs_three_models_and_the_default_strategies(files, cli, small):
    assert "target:0.5" in cli(f"audit {files} --no-figures -o out")
    assert (
        Path("out/metrics.csv")
        .read_text()
        .startswith("model,strategy,seed,round,stage,metric,k,group,value,low,high\nals,none,0,0,shown,precision,1,")
    )
    metrics = fairloop.open_run("out").metrics
    assert list(metrics.model.unique()) == ["als", "pop", "random"]
    assert list(metrics.strategy.unique()) == ["none", "shift:7", "move-first", "balanced", "target:0.5", "spread:0.5"]
    assert metrics.equals(fairloop.audit(fairloop.load("plays.csv", labels="labels.csv"), factors=8, epochs=3).metrics)


def test_options_are_settled_from_defaults_protocol_file_and_command_line(files, cli):
    write(
        "conf/run.toml",
        'labels = "../labels.csv"\nprotocol = "chiir2021"\nepochs = 2\nfactors = 4\nmin-item-users = 3\nk = [5]\n',
    )
    cli(
        "simulate plays.csv --config conf/run.toml --factors 6 --choice cascade --rounds 0 --seeds 1 "
        "--no-figures -o out"
    )
    settings = fairloop.open_run("out").info["settings"]
    expected = {
        "depth": 100,
        "confidence": "raw",
        "exclude": "none",
        "epochs": 2,
        "min_item_users": 3,
        "k": [5],
        "factors": 6,
        "choice": "cascade",
    }
    assert {key: settings[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("audit absent.csv --labels labels.csv", "absent.csv does not exist"),
        ("audit plays.csv", "--labels"),
        ("audit --labels labels.csv", "Give PLAYS"),
        ("audit labels.csv --labels labels.csv", "no user column"),
        ("audit FILES --min-user-items 900", "Lower --min-user-items"),
        ("audit FILES --strategy magic", "There is no strategy 'magic'"),
        ("audit FILES --model magic", "There is no model"),
        ("audit FILES --model absent.py:x", "does not exist"),
        ("audit FILES --model implicit:bpr:magic=1", "magic"),
        ("audit FILES --split temporal", "no timestamp column"),
        ("audit FILES --shown 200", "Raise --depth"),
        ("audit FILES --depth 99999", "--depth 99999"),
        ("audit FILES --k 0", "--k"),
        ("audit FILES --k ten", "ten"),
        ("audit FILES --test-share 1", "--test-share"),
        ("audit FILES --alpha nan", "--alpha"),
        ("audit FILES --exclude some", "some"),
        ("audit FILES --colour red", "--colour"),
        ("audit FILES --config plays.csv", "not TOML"),
        ("audit FILES --encoding klingon", "no such encoding"),
        ("audit FILES --layout klingon", "the layouts are"),
        ("audit FILES --tune --model pop", "--tune needs"),
        ("audit plays.csv --labels labels.csv --factors 5000", "2048"),
        ("simulate FILES --choice cascade:play=2", "from 0 to 1"),
        ("simulate FILES --choice magic", "There is no choice model"),
        ("simulate FILES --model pop --retrain warm", "--model als"),
        ("rerank plays.csv --labels labels.csv", "Give --goal or --strategy"),
        ("recommend FILES -n 200", "Raise --depth"),
        ("recommend FILES --strategy div1 --save-policy p.json", "cannot be saved"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(files, cli, line, message):
    error = cli(line.replace("FILES", files) + " -o out", fails=True)
    assert message in error
    assert error.count("Error:") == 1
    assert not Path("out").exists()


def test_python_names_an_unknown_option(small):
    with pytest.raises(FairloopError, match="Did you mean strategy"):
        fairloop.audit(**small, strategies=["balanced"])
    assert all(getattr(fairloop, name) for name in fairloop.__all__)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.slow
def test_a_pipe_that_is_not_utf_8_does_not_fail_a_finished_run(files, encoding):
    Path("plays.csv").rename("再生.csv")
    with open("再生.csv", "a") as plays:
        plays.write("1,1,0\n")
    line = f"audit {files} --model als --no-figures -o out".replace("plays.csv", "再生.csv")
    out = subprocess.check_output(
        [sys.executable, "-m", "fairloop", *line.split()], env=os.environ | {"PYTHONIOENCODING": encoding}
    )
    assert b"zero plays" in out
    assert b"Report: out" in out


def test_help_comes_in_sections_with_the_usual_options_first(cli):
    usual, _, rest = cli("audit --help").partition("Usual options")[2].partition("Labels and groups")
    assert re.findall(r"^│ \*? *(--[a-z-]+)", usual, re.MULTILINE)[:3] == ["--output", "--labels", "--recs"]
    assert all(flag(name) in usual + rest for name in AuditSettings.model_fields)
    in_sections = " ".join(SECTIONS.values()).split()
    assert {flag(name)[2:] for name in AuditSettings.model_fields | SimulateSettings.model_fields} <= set(in_sections)


def test_rerank_names_the_policy_that_it_saved(here, cli):
    write("recs.csv", "user,item,rank\na,M1,1\na,F1,2\n")
    write("labels.csv", "item,gender\nM1,male\nF1,female\n")
    said = cli("rerank recs.csv --labels labels.csv --strategy balanced --save-policy p.json -o out.csv")
    assert said.endswith("Lists: out.csv\nPolicy: p.json\n")
