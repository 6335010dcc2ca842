"""Whole commands, with the report and its figures, beside the last release and beside the peers' scripts."""

import os

import numpy as np

from benchmarks.features import write_inputs
from benchmarks.logs import duckdb_seconds, write_large
from benchmarks.measure import FIRST, HETREC, command, name, process, released, show, table

# What a user of `implicit` would write to get from a file of plays to a file of lists.
_IMPLICIT = """
import sys, numpy as np, pandas as pd
from scipy.sparse import csr_matrix
from benchmarks import peer
plays = pd.read_csv(sys.argv[1], engine="pyarrow")
(users, user_ids), (items, item_ids) = pd.factorize(plays.user), pd.factorize(plays["item"])
logs = np.log1p(plays.plays)
known = csr_matrix((1 + 16 * logs / logs.mean(), (users, items)), dtype=np.float32)
top = peer.top(peer.fit(known, 128, 10, 60), known)
ranks = np.tile(np.arange(1, 101), len(top))
pd.DataFrame({"user": user_ids.repeat(100), "item": item_ids[top.ravel()], "rank": ranks}).to_parquet(sys.argv[2])
"""

# LensKit's own way from a file of plays to saved lists, with our factors, epochs and regularization.
_LENSKIT = """
import sys, pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.als import ImplicitMFScorer
from lenskit.data import from_interactions_df
plays = pd.read_csv(sys.argv[1], engine="pyarrow")
data = from_interactions_df(plays[["user", "item"]], user_col="user", item_col="item")
pipeline = topn_pipeline(ImplicitMFScorer(embedding_size=128, epochs=10, regularization=60, weight=16), n=100)
pipeline.train(data)
batch.recommend(pipeline, data.users.ids(), n=100).save_parquet(sys.argv[2])
"""


def _compare(title, before, line, folder, turns=1, **variables):
    """The two sides take turns, and each one's best counts."""
    line = *line, "--overwrite", "-o"
    times = [
        [before(*line, folder / "before", **variables), command(*line, folder / "now", **variables)]
        for _ in range(turns)
    ]
    (old, new), peak = np.min(times, axis=0)[:, 0].tolist(), max(now[1] for _, now in times)
    show(title, old, new, old / new, peak)


def beside_the_release(folder):
    before = released(folder)
    table("With the default options", "work", "last release s", "now s", "ratio", "peak GB")
    plays, labels = write_inputs(folder, HETREC)
    audit, kernels = ("audit", plays, "--labels", labels), {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    _compare("the first audit, which compiles", before, audit, folder, **kernels)
    _compare(f"audit, {name(HETREC)}", before, audit, folder, turns=3, **kernels)
    write_inputs(folder, FIRST)
    _compare(f"audit, {name(FIRST)}", before, audit, folder, **kernels)
    _compare(f"audit --model als, {name(FIRST)}", before, (*audit, "--model", "als"), folder, **kernels)


def log_beside_the_release(folder):
    before = released(folder)
    table("100 million rows by surface and date", "strategies", "last release s", "now s", "ratio", "peak GB")
    (folder / "small").mkdir()
    rehearsal = write_large(folder / "small", all_lists=14_000)
    for side in before, command:  # which compiles the kernels
        side(*rehearsal, "--overwrite", "-o", folder / "rehearsal")
    audit = write_large(folder)
    print(f"DuckDB gives the exposure alone in {duckdb_seconds(folder):.1f} s.")
    _compare("none", before, (*audit, "--strategy", "none"), folder)
    _compare("the default", before, audit, folder)


def beside_the_peers(folder):
    """LensKit needs an environment of its own, whose Python LENSKIT_PYTHON names."""
    lenskit, lists = os.environ.get("LENSKIT_PYTHON"), folder / "peer.parquet"
    table("audit --model als, and scripts that only train and list", "data", "program", "seconds", "ratio")
    for size in HETREC, FIRST:
        plays, labels = write_inputs(folder, size)
        line = "audit", plays, "--labels", labels, "--model", "als", "--overwrite", "-o", folder / "run"
        turns = [[command(*line)[0], process("-c", _IMPLICIT, plays, lists)[0]] for _ in range(2)]
        ours, theirs = np.min(turns, axis=0).tolist()
        show(name(size), "fairloop", ours, "")
        show(name(size), "implicit", theirs, theirs / ours)
        if lenskit:
            theirs = process("-c", _LENSKIT, plays, lists, python=lenskit)[0]
            show(name(size), "LensKit", theirs, theirs / ours)
