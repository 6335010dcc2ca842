"""Time and memory at the largest sizes, and how they grow."""

import json
import time

import numpy as np
import pandas as pd
import pyarrow.csv

import fairloop
from benchmarks import files
from benchmarks.features import write_inputs
from benchmarks.measure import FIRST, SEED, command, generated, process, show, table, timed
from benchmarks.quality import gain_over_papers_als
from fairloop.data.generated.plays import PAPER_SIZES

_DUCKDB = """
import duckdb, sys
duckdb.execute('''CREATE TABLE pairs AS SELECT column0, column1, count(*)
    FROM read_csv(?, delim='\t', header=false) GROUP BY ALL''', [sys.argv[1]])
"""


def defaults(folder):
    table("The generator at the papers' sizes", "size", "seconds")
    for title, size in PAPER_SIZES.items():
        show(title, timed(generated, size)[0])
    data = generated(PAPER_SIZES["360k"])
    gain = gain_over_papers_als({"plays": data.plays_table(), "labels": data.labels_table()})
    print(f"\nOn generated data of the first size, the default ALS has {gain:.2f} times the nDCG@10 of the papers'.")


def lists(folder):
    table("2 million lists of 100", "command", "seconds", "peak GB")
    parts = files.list_parts(folder / "lists", 2_000_000, 100_000, SEED)
    pyarrow.csv.write_csv(generated((1000, 100_000, 10_000)).labels_table(), labels := folder / "labels.csv")
    show("audit --recs", *command("audit", "--recs", parts, "--labels", labels, "-o", folder / "audit"))
    for strategy in "target:0.5", "spread:0.5":
        show(strategy, *command("rerank", parts, "--labels", labels, "--strategy", strategy, "-o", folder / "reranked"))


def events(folder):
    table("Listening events to a data set", "events", "pairs", "order", "fairloop s", "peak GB", "DuckDB s", "ratio")
    data = generated((120_000, 300_000, 10_000_000))
    for count, shuffle in (25_000_000, False), (100_000_000, False), (100_000_000, True):
        file = files.lfm_1b(folder / "lfm", data, count, shuffle=shuffle) / "LFM-1b_LEs.txt"
        ours, peak = min(command("inspect", file, "--labels", file.with_name("lfm-gender.json")) for _ in range(2))
        theirs = min(process("-c", _DUCKDB, file)[0] for _ in range(2))
        show(
            f"{count:,}",
            f"{data.plays.nnz:,}",
            "shuffled" if shuffle else "by listener",
            ours,
            peak,
            theirs,
            ours / theirs,
        )


def growth(folder):
    table("Round 0 at 200 factors, with the default strategies", "listeners", "seconds", "peak GB")
    for listeners in FIRST[0] // 10, FIRST[0], FIRST[0] * 10:
        plays, labels = write_inputs(folder, (listeners, FIRST[1], listeners * 20))
        options = "--rounds", 0, "--seeds", 1, "--factors", 200, "--no-figures", "--overwrite"
        show(f"{listeners:,}", *command("simulate", plays, "--labels", labels, *options, "-o", folder / "run"))
    data, ends = generated((50_000, FIRST[1], 1_000_000)), {}

    def progress(task, done, total):
        if task == "simulating":
            ends.setdefault(done, time.perf_counter())

    fairloop.simulate(
        data.plays_table(),
        labels=data.labels_table(),
        strategy=(),
        seeds=1,
        choice="all",
        frontier=False,
        progress=progress,
    )
    table("50,000 listeners who play all ten items each round", "round", "pairs", "seconds")
    for round in 1, 10, 20:
        show(round, f"{800_000 + round * 500_000:,}", ends[round + 1] - ends[round])


def studies(folder):
    table(
        "The studies on generated files of the published sizes",
        "study",
        "rows",
        "listeners x items",
        "seconds",
        "peak GB",
    )

    def study(name, data, *options):
        seconds, peak = command("reproduce", name, "--data", data, "--seeds", 1, *options, "-o", folder / name)
        sizes = json.loads((folder / name / "run.json").read_text())["data"]
        show(name, f"{sizes['read']['rows']:,}", f"{sizes['users']:,} x {sizes['items']:,}", seconds, peak)

    data = files.lastfm_360k(folder / "360k", generated((359_347, 160_000, 17_500_000), unlabelled=0.72))
    study("chiir2021-artists", data)
    study("chiir2021-loop", data, "--rounds", 2)
    study("bauer2023", data, "--rounds", 2)
    data = files.lfm_1b(folder / "1b", generated((112_291, 465_064, 50_000_000), unlabelled=0), 60_000_000, 14)
    study("chiir2021-tracks", data, "--epochs", 3, "--min-item-users", 1)


def dumps(folder):
    table("100 million events in 5 million pairs, from a tar", "layout", "GB", "seconds", "peak GB")
    for file in files.open_dumps(folder, generated((20_000, 100_000, 5_000_000)), 100_000_000):
        show(file.name, file.stat().st_size / 1e9, *command("inspect", file, "--labels", folder / "labels.csv"))


def shapes(folder):
    """Inputs of one size in two shapes should take about as long, and as much memory."""
    rng, lists = np.random.default_rng(SEED), 100_000
    pd.DataFrame({"item": range(5000), "gender": rng.choice(["f", "m"], 5000)}).to_csv(
        folder / "labels.csv", index=False
    )
    items = (rng.integers(0, 5000, (lists, 1)) + 7 * np.arange(10)).ravel() % 5000
    log = pd.DataFrame({"request": np.repeat(range(lists), 10), "item": items})
    table("Odd shapes", "input", "seconds", "peak GB")
    audit = "audit", "--labels", folder / "labels.csv", "--recs", folder / "log.parquet", "--list-id", "request"
    audit += "--overwrite", "-o", folder / "out"
    for listeners in 10_000, 1:
        log.assign(user=log.request % listeners).to_parquet(folder / "log.parquet")
        plays = {"user": np.repeat(range(listeners), 1000), "item": rng.integers(0, 5000, 1000 * listeners)}
        pd.DataFrame(plays).to_parquet(folder / "plays.parquet")
        show(f"{lists:,} lists of {listeners:,} listeners", *command(*audit, folder / "plays.parquet"))
    log[:50_000].assign(user=log.request).to_parquet(folder / "log.parquet")
    for columns in 30, 300:
        about = {f"c{number}": rng.choice(list("abc"), 5000) for number in range(columns)}
        pd.DataFrame({"user": range(5000), **about}).to_csv(folder / "listeners.csv", index=False)
        show(f"--listeners with {columns} columns", *command(*audit, "--listeners", folder / "listeners.csv"))
