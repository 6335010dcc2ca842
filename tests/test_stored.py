"""What a released fairloop stored opens, whole. All samples are of generated or made-up data."""

from pathlib import Path

import pandas as pd
import pytest

import fairloop
from tests.helpers import STORED, as_lists, row


def test_a_tiny_run_and_policy_of_format_1_open(tmp_path):
    result = fairloop.open_run(STORED / "run-1")
    assert "Women get 38.7% of the exposure" in result.summary
    assert "The price of exposure" in result.write_report(tmp_path, figures=False).read_text()
    reranked = fairloop.rerank(STORED / "recs.csv", labels=STORED / "labels.csv", policy=STORED / "policy-1.json")
    assert as_lists(reranked.lists) == {"a": ["F1", "M1"], "b": ["M1", "F1"]}


@pytest.mark.parametrize("release", ["released", "second_release"])
@pytest.mark.parametrize("folder", ["audit", "loop"])
def test_a_whole_run_folder_opens_and_is_drawn_again(request, release, cli, folder):
    request.getfixturevalue(release)
    stored = {file: file.read_bytes() for file in [*Path(folder).glob("*.csv"), Path(folder, "run.json")]}
    result = fairloop.open_run(folder)
    for table in "metrics", "changes", "frontier", "artists":
        assert len(getattr(result, table)) == len(pd.read_csv(f"{folder}/{table}.csv")) > 0
    cli(f"report {folder} --no-figures")
    assert result.info["strategies"][1] in Path(folder, "report.html").read_text()
    assert {file: file.read_bytes() for file in stored} == stored


def test_every_kind_of_policy_of_format_1_gives_the_lists_that_it_gave(released):
    recs, played = pd.read_csv("recs.csv", dtype={"item": str}), pd.read_csv("plays.csv").groupby("user").item.agg(list)
    policies = sorted(Path("policies").glob("*.json"))
    assert len(policies) == 9
    for file in policies:
        then = as_lists(pd.read_csv(file.with_suffix(".csv"), dtype={"user": str, "item": str}))
        now = fairloop.rerank("recs.csv", labels="labels.csv", history="plays.csv", policy=file)
        assert as_lists(now.lists) == then
        policy = fairloop.Policy(file, "labels.csv")
        for user, own in recs.groupby("user"):
            assert policy.rerank(user, own["item"], own.model_score, history=played[user]) == then[str(user)]


def test_every_kind_of_policy_of_format_2_gives_the_lists_that_it_gave(second_release):
    policies = sorted(Path("policies").glob("*.json"))
    assert len(policies) == 14
    for file in policies:
        variant = file.stem.partition("-")[2]
        lists = f"{variant}.csv" if variant in ("pop", "ranks", "pinned") else "recs.csv"
        labels = {"labels": "artists.csv", "items": "tracks.csv"} if variant == "tracks" else {"labels": "labels.csv"}
        then = as_lists(pd.read_csv(file.with_suffix(".csv"), dtype={"user": str, "item": str}))
        for frozen in True, False:
            assert as_lists(fairloop.rerank(lists, **labels, policy=file, frozen=frozen).lists) == then, file
        policy = fairloop.Policy(file, **labels)
        for user, rows in pd.read_csv(lists, dtype={"user": str, "item": str}).groupby("user"):
            assert policy.rerank(user, rows["item"], rows.get("model_score"), ordered=True) == then[user], file


def test_a_filled_label_sample_of_the_second_release_gives_the_estimate_that_it_gave(second_release):
    now = fairloop.audit(recs="recs.csv", labels="labels.csv", sampled="label-sample.csv", strategy=(), frontier=False)
    then, now = (row(result, "exposure_estimate", "female") for result in (fairloop.open_run("audit"), now))
    assert now.value == pytest.approx(then.value)
    assert [now.low, now.high] == pytest.approx([then.low, then.high], abs=0.002)
