"""Impression logs: a generated one with a planted gap, and how fast a large one is audited."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import fairloop
from benchmarks.measure import FIRST, SEED, command, generated, process, show, table, timed
from benchmarks.quality import real_sets

SURFACES = np.array(["home", "radio", "search"])
_DUCKDB = """
import duckdb, sys
duckdb.execute('''
    WITH known AS (
        SELECT surface, date, 1 / log2(rank + 1) AS w, gender = 'female' AS woman
        FROM read_parquet(?) JOIN read_csv(?) USING (item) WHERE gender IS NOT NULL
    ) SELECT surface, date, sum(w * woman::INT) / sum(w) FROM known GROUP BY GROUPING SETS ((), surface, date)
''', [sys.argv[1] + '/*.parquet', sys.argv[2]]).fetchall()
"""


def generated_log(labels, listeners, lists, seed, gap=0.0, first=0, day=None):
    """Lists of ten, over a week. Listeners differ in their share of women; on radio it is `gap` lower."""
    rng = np.random.default_rng(seed)
    women, others = (labels["item"].to_numpy()[(labels.gender == "female") == which] for which in (True, False))
    taste = np.random.default_rng(seed if day is None else 0).beta(3, 7, listeners)
    users, surfaces = rng.integers(0, listeners, lists), rng.integers(0, 3, lists)
    is_woman = rng.random((lists, 10)) < (taste[users] - gap * (surfaces == 1))[:, None]

    def ten_of(pool):
        steps = np.cumsum(rng.integers(1, len(pool) // 10 + 1, (lists, 10)), 1)
        return pool[(rng.integers(0, len(pool), (lists, 1)) + steps) % len(pool)]

    days = rng.integers(0, 7, lists) if day is None else np.full(lists, day)
    return pd.DataFrame(
        {
            "user": users.repeat(10),
            "request": np.arange(first, first + lists).repeat(10),
            "date": (np.datetime64("2026-03-02") + days).repeat(10),
            "surface": pd.Categorical.from_codes(surfaces.repeat(10), SURFACES),
            "item": np.where(is_woman, ten_of(women), ten_of(others)).ravel(),
            "rank": np.tile(np.arange(1, 11, dtype=np.int8), lists),
            "clicked": rng.random(10 * lists) < 0.05,
        }
    )


def write_large(folder, clicks=False, all_lists=10_000_000):
    """Gives the command that audits it."""
    labels = generated((1000, 100_000, 10_000)).labels_table()
    pyarrow.csv.write_csv(labels, folder / "labels.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    (folder / "log").mkdir()
    for part in range(14):
        lists = all_lists // 14 + (part < all_lists % 14)
        log = generated_log(labels.to_pandas(), all_lists // 10, lists, SEED + part, 0.03, part * 10**6, part // 2)
        if clicks:
            log["score"] = -np.sort(np.random.default_rng(part).standard_normal((lists, 10), np.float32)).ravel()
        pyarrow.parquet.write_table(
            pa.table(log if clicks else log.drop(columns="clicked")), folder / f"log/{part}.parquet"
        )
    by = "--by", "surface", "--by", "date"
    return "audit", "--recs", folder / "log", "--labels", folder / "labels.csv", "--list-id", "request", *by


def duckdb_seconds(folder):
    return min(process("-c", _DUCKDB, folder / "log", folder / "labels.csv")[0] for _ in range(2))


def large(folder):
    line = write_large(folder)
    theirs = duckdb_seconds(folder)
    table(f"100 million rows by surface and date; DuckDB takes {theirs:.1f} s", "run", "seconds", "peak GB", "ratio")
    alone = "--strategy", "none"
    for name, more in ("no strategy", alone), ("on Dask", (*alone, "--scheduler", "local")):
        seconds, peak = command(*line, *more, "-o", folder / name)
        show(name, seconds, peak, seconds / theirs)
    same = (folder / "no strategy/segments.csv").read_bytes() == (folder / "on Dask/segments.csv").read_bytes()
    print(f"\nDask gives the same bytes: {same}")


def default_segments(folder):
    made = generated(FIRST)
    data = fairloop.load(made.plays_table(), labels=made.labels_table())
    table("An audit of three models", "without segments s", "with s")
    show(*np.min([[timed(fairloop.audit, data, by=by)[0] for by in ("none", ())] for _ in range(2)], axis=0).tolist())


def among_real_listeners(folder, shuffles):
    """The segment named when one country's lists lose women; and how often one is named with the columns shuffled."""
    data = fairloop.load(**(inputs := real_sets(folder)["lfm1b"]))
    people = pd.read_csv(folder / "data/lfm1b-sample/listeners.tsv", sep="\t", dtype=str)
    lists = fairloop.recommend(data, labelled_only=True, n=20).lists
    known = {
        "plays": pd.read_csv(inputs["plays"], sep="\t"),
        "labels": inputs["labels"],
        "strategy": (),
        "frontier": False,
        "k": 10,
    }

    def named(recs, listeners):
        return fairloop.audit(**known, recs=recs, listeners=listeners).answers["worst_served"]

    lost = (
        lists.user.isin(people.user_id[people.country == "US"]) & (lists.group == "female") & (lists["rank"] % 2 == 1)
    )
    planted = named(lists[~lost].drop(columns="rank"), people)
    others = (
        people.assign(user_id=np.random.default_rng(seed).permutation(people.user_id)) for seed in range(shuffles)
    )
    return planted, sum(named(lists, listeners) is not None for listeners in others)
