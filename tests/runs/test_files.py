"""A run folder knows its own files, and whether they are as it wrote them."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

import fairloop
from tests.helpers import STORED, write

MINE = ["figures/mine.pdf", "export/notes.txt", "export/seed-0/notes.csv.txt", "comparison.csv", "progress/plan.json"]


def contents(folder="out"):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()
    }


@pytest.fixture
def audit(files, cli):
    line = f"audit {files} --model pop --strategy balanced --no-frontier -o out"
    cli(f"{line} --export --no-figures")
    return lambda more="--no-figures": cli(f"{line} --overwrite {more}")


def test_only_what_the_run_wrote_is_replaced(audit):
    audit("--export")
    assert {"figures/pop-groups.pdf", "export/seed-0/round-0/pop.none.lists.csv"} < contents().keys()
    for name in MINE:
        write(f"out/{name}", name)
    audit()
    assert {name: text for name, text in contents().items() if "/" in name or name in MINE} == {
        name: name.encode() for name in MINE
    }


@pytest.mark.parametrize(
    ("edited", "kept"),
    [("to-label.csv", "kept{}/to-label.csv"), ("export/seed-0/test.csv", "export/kept{}/seed-0/test.csv")],
)
def test_a_file_edited_since_the_run_is_kept_each_time(audit, caplog, edited, kept):
    original = contents()[edited]
    for typed in b"female", b"male":
        Path("out", edited).write_bytes(original + typed)
        audit("--export --no-figures")
    now = contents()
    assert (now[edited], now[kept.format("")], now[kept.format("-2")]) == (
        original,
        original + b"female",
        original + b"male",
    )
    assert f"it is now {Path('out', kept.format('-2'))}." in caplog.text


def test_drawing_again_keeps_a_file_of_the_user_that_is_in_the_way(audit, cli):
    write("out/figures/pop-groups.svg", "mine")
    for _ in range(2):
        cli("report out")
    assert {name: text for name, text in contents().items() if "kept" in name} == {
        "kept/figures/pop-groups.svg": b"mine"
    }


def test_nothing_of_a_format_1_folder_is_lost_when_it_is_overwritten(released, cli):
    for name in MINE:
        write(f"audit/{name}", name)
    before = contents("audit")
    cli("audit plays.csv --labels labels.csv --model pop --no-figures --overwrite -o audit")
    now = contents("audit")
    for name in before.keys() - {".lock"}:
        kept = name.replace("export/", "export/kept/") if name.startswith("export") else f"kept/{name}"
        assert now[name if name in MINE else kept] == before[name]
    assert os.listdir("audit/figures") == ["mine.pdf"]


def test_a_record_that_names_a_file_elsewhere_is_not_followed(audit):
    record = json.loads(Path("out/.files.json").read_text())
    record["files"]["../elsewhere.csv"] = record["files"]["metrics.csv"]
    Path("elsewhere.csv").write_bytes(Path("out/metrics.csv").read_bytes())
    write("out/.files.json", json.dumps(record))
    audit()
    assert Path("elsewhere.csv").exists()


@pytest.mark.parametrize("table", ["metrics", "changes"])
@pytest.mark.parametrize("cut", [lambda text: text[:-4], lambda text: text[: text.rindex("\n", 0, -1) + 1]])
def test_a_cut_table_is_refused(audit, cli, table, cut):
    write(f"out/{table}.csv", cut(Path(f"out/{table}.csv").read_text()))
    assert f"{table}.csv is damaged" in cli("report out", fails=True)


def test_format_1_metrics_cut_at_any_row_are_refused(here, cli):
    for file in (STORED / "run-1").iterdir():
        write(f"out/{file.name}", file.read_text())
    lines = Path("out/metrics.csv").read_text().splitlines(keepends=True)
    for rows in [*range(1, len(lines), 6), len(lines) - 1]:
        write("out/metrics.csv", "".join(lines[:rows]))
        assert "metrics.csv is damaged" in cli("report out", fails=True)


@pytest.mark.parametrize("key", ["settings", "data", "outcomes"])
def test_a_run_json_with_a_part_missing_is_refused(audit, cli, key):
    info = json.loads(Path("out/run.json").read_text())
    del info[key]
    write("out/run.json", json.dumps(info))
    assert "run.json is damaged" in cli("report out", fails=True)


def test_to_label_may_be_saved_by_a_spreadsheet(audit):
    pd.read_csv("out/to-label.csv").to_csv("out/to-label.csv", sep=";", decimal=",")
    result = fairloop.open_run("out")
    assert "Who is shown" in result.summary
    with pytest.raises(fairloop.FairloopError, match="saved in another form"):
        _ = result.to_label
