"""Picking a model's settings on a validation split, which is cut from the training data alone."""

from functools import cache

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.config.read_options import SplitOptions
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL
from fairloop.core.system.progress import Progress
from fairloop.core.system.runner import Runner
from fairloop.core.system.streams import stream
from fairloop.data.prepare import split
from fairloop.metrics.sums import Gauge
from fairloop.models.registry import Model
from fairloop.models.scorers import Fit
from fairloop.runs.records import Tuned
from fairloop.strategies.context import Context
from fairloop.strategies.training import Trained
from fairloop.study.listing.candidates import CandidateLister
from fairloop.study.listing.evaluate import Job, evaluate
from fairloop.study.listing.known_items import KnownItems
from fairloop.study.listing.sources import Audience, ModelSource

_PASSES = 2


def tune(
    model: Model,
    data: Dataset,
    plays: csr_matrix,
    times: np.ndarray | None,
    shown: int,
    seed: int,
    threads: int | None,
    progress: Progress,
) -> Tuned:
    """One setting at a time, the value with the best nDCG at the shown cut-off."""
    if data.replay:
        known = KnownItems.of(plays)
        data, plays = known.data(data), known.plays(plays)
    how = SplitOptions(split="random" if times is None else "temporal")
    training, validation, _ = split(plays, times, how, stream(seed, "validation"))
    if not validation.nnz:
        raise FairloopError("--tune needs listeners with at least three training items, to hold some out.")
    audience, shown = Audience(data.users, training, validation), min(shown, plays.shape[1])
    context, gauge = Context(data.catalogue, shown), Gauge(data.catalogue, (shown,), shown, only=("ndcg",))

    @cache
    def quality(**values: float) -> float:
        scorer = model.with_options(values).fit(Fit(training, seed, seed, threads=threads))
        lister = CandidateLister(Trained(scorer), np.zeros(plays.shape[1], np.int64), shown)
        source = ModelSource(audience, lister, shown, "history", False)
        rows = evaluate(Job(source, context, gauge), Runner(threads)).before_reranking.tally.rows()
        return next(row.value for row in rows if row.group == ALL)

    grid = model.grid
    best = {name: value for name, value in model.options if name in grid}
    for done, name in enumerate([*grid] * _PASSES, 1):
        qualities = {value: quality(**best | {name: value}) for value in (best[name], *grid[name])}
        best[name] = max(qualities, key=qualities.__getitem__)
        progress("tuning", done, len(grid) * _PASSES)
    return Tuned(settings=best, validation_ndcg=quality(**best), model=model.name, seed=seed)
