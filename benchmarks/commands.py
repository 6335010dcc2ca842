"""Whole commands, with the report and its figures, beside the last release and beside the peers' scripts."""

import os

import numpy as np

import fairloop
from benchmarks.features import write_inputs
from benchmarks.measure import FIRST, HETREC, command, name, process, released, show, table

_FOUR = [word for one in ("shift:7", "move-first", "balanced", "target:0.5") for word in ("--strategy", one)]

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


def beside_the_release(folder):
    before = released(folder)
    table("With the same four strategies; the better of two turns", "work", "0.1.0 s", "now s", "ratio")
    for size in HETREC, FIRST:
        plays, labels = write_inputs(folder, size)
        jobs = {"audit": ["audit"]}
        if size == FIRST:
            fairloop.recommend(plays, labels=labels, n=100, output=(lists := folder / "lists.parquet"))
            jobs |= {"audit --recs": ["audit", "--recs", lists]}
            jobs |= {"simulate": ["simulate", "--rounds", 2, "--seeds", 1]}
        for title, words in jobs.items():
            line = *words, plays, "--labels", labels, *_FOUR, "--overwrite", "-o"
            turns = [[before(*line, folder / "before")[0], command(*line, folder / "now")[0]] for _ in range(2)]
            old, new = np.min(turns, axis=0).tolist()
            show(f"{title}, {name(size)}", old, new, old / new)


def beside_the_peers(folder):
    """LensKit needs an environment of its own, whose Python LENSKIT_PYTHON names."""
    lenskit, lists = os.environ.get("LENSKIT_PYTHON"), folder / "peer.parquet"
    table("audit --model als, and scripts that only train and list", "data", "program", "seconds", "ratio")
    for size in HETREC, FIRST:
        plays, labels = write_inputs(folder, size)
        line = "audit", plays, "--labels", labels, "--model", "als", *_FOUR, "--overwrite", "-o", folder / "run"
        turns = [[command(*line)[0], process("-c", _IMPLICIT, plays, lists)[0]] for _ in range(2)]
        ours, theirs = np.min(turns, axis=0).tolist()
        show(name(size), "fairloop", ours, "")
        show(name(size), "implicit", theirs, theirs / ours)
        if lenskit:
            theirs = process("-c", _LENSKIT, plays, lists, python=lenskit)[0]
            show(name(size), "LensKit", theirs, theirs / ours)
