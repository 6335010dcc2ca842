"""Reading: uneven lists, each kind of file beside the last release, and our readers beside DuckDB's."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import fairloop
from benchmarks import files
from benchmarks.measure import FIRST, SEED, command, generated, released, show, table, timed
from fairloop.core.config.read_options import ReadOptions
from fairloop.core.system.runner import Runner
from fairloop.data.load import load


def _lists_of(lengths, items):
    rng = np.random.default_rng(SEED)
    return pa.table(
        {
            "user": np.arange(len(lengths)).repeat(lengths),
            "item": np.concatenate([rng.choice(items, length, replace=False) for length in lengths]),
            "score": np.concatenate([-np.sort(-rng.random(length)) for length in lengths]),
        }
    )


def _store(recs, labels):
    """Read and sort some lists, and return the megabytes that they take on disk."""
    with tempfile.TemporaryDirectory() as scratch:
        load(ReadOptions(labels=labels), recs=[recs], runner=Runner(scratch=Path(scratch)))
        return sum(file.stat().st_size for file in Path(scratch).rglob("*") if file.is_file()) / 1e6


def uneven(folder):
    table("20,000 lists with 600,000 rows", "lists", "MB on disk", "audit s", "rerank s")
    labels = generated((1000, 20_000, 10_000)).labels_table()
    shapes = {
        "all of 30": np.full(20_000, 30),
        "of 20, but 20 of 10,000": np.where(np.arange(20_000) % 1000, 20, 10_000),
    }
    for title, lengths in shapes.items():
        pyarrow.csv.write_csv(_lists_of(lengths, 20_000), recs := folder / "recs.csv")
        audit = timed(fairloop.audit, recs=recs, labels=labels, repeats=3)[0]
        rerank = timed(fairloop.rerank, recs, labels=labels, strategy="target:0.5", repeats=3)[0]
        show(title, _store(recs, labels), audit, rerank)


def formats(folder):
    table("Reading on the command line, the best of three", "input", "now s", "last release s")
    data, before = generated(FIRST), released(folder)
    pyarrow.csv.write_csv(data.labels_table(), labels := folder / "labels.csv")
    pyarrow.csv.write_csv(data.plays_table(), plays := folder / "plays.csv")
    parts = files.list_parts(folder / "lists", 200_000, FIRST[1], SEED)
    pyarrow.csv.write_csv(pyarrow.parquet.read_table(parts), recs := folder / "recs.csv")
    events = files.lfm_1b(folder / "1b", data, 25_000_000)
    named = files.lastfm_360k(folder / "360k", generated((100_000, 160_000, 5_000_000)))
    rerank = "--labels", labels, "--strategy", "none", "-n", 1, "-o", folder / "first.parquet"
    for title, arguments in {
        "3.5 million plays": ("inspect", plays, "--labels", labels),
        "25 million events": ("inspect", events, "--labels", events / "lfm-gender.json"),
        "5 million rows with names and MusicBrainz ids": ("inspect", named, "--labels", named / "lfm-360-gender.json"),
        "20 million list rows in Parquet": ("rerank", parts, *rerank),
        "20 million list rows in CSV": ("rerank", recs, *rerank),
    }.items():
        times = np.array([[run(*arguments)[0] for run in (command, before)] for _ in range(3)])
        show(title, *times.min(axis=0))


def sorting(folder):
    table("Sorting 50 million list rows on disk", "by", "seconds")
    parts, labels = files.list_parts(folder / "lists", 500_000, 100_000, SEED), generated((1000, 100_000, 10_000))
    show("fairloop, which also numbers and checks them", timed(_store, parts, labels.labels_table())[0])
    database = duckdb.connect(config={"memory_limit": "1GB", "temp_directory": str(folder / "spill")})
    query = f"""COPY (SELECT * FROM '{parts}/*.parquet' ORDER BY "user"::VARCHAR, rank) TO '{folder}/sorted.parquet'"""
    show("DuckDB, within 1 GB", timed(database.execute, query)[0])
