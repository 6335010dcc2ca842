"""Picking ALS settings on a validation split, which is cut from the training data alone."""

from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.progress import Progress
from fairloop.core.read_options import SplitOptions
from fairloop.core.runner import Runner
from fairloop.core.streams import stream
from fairloop.data.prepare import split
from fairloop.metrics.sums import Gauge
from fairloop.models.registry import make_model
from fairloop.strategies.labelled import Context
from fairloop.strategies.training import Trained
from fairloop.study.evaluate import Job, evaluate
from fairloop.study.sources import Audience, ModelSource

GRID: dict[str, tuple[float, ...]] = {
    "regularization": (3, 10, 30, 60, 120, 300),
    "alpha": (2, 4, 8, 16, 32, 64),
    "factors": (32, 64, 128, 256),
}
_PASSES = 2


def tunable(settings: Any) -> list[str]:
    unused = {"alpha"} if settings.confidence == "raw" else set()
    return [name for name in GRID if name not in settings.model_fields_set | unused]


def tune(
    data: Dataset, plays: csr_matrix, times: np.ndarray | None, settings: Any, seed: int, progress: Progress
) -> dict[str, Any]:
    """One setting at a time, the value with the best nDCG at the shown cut-off."""
    how = SplitOptions(split="random" if times is None else "temporal")
    training, validation, _ = split(plays, times, how, stream(seed, "validation"))
    if not validation.nnz:
        raise FairloopError("--tune needs listeners with at least three training items, to hold some out.")
    audience, shown = Audience(data.users, training, validation), min(settings.shown, plays.shape[1])
    gauge = Gauge(data.groups, (shown,), shown, only=("ndcg",))

    @cache
    def quality(**values: Any) -> float:
        scorer = make_model("als", settings.model_copy(update=values), seed, settings.threads).fit(training)
        source = ModelSource(audience, Trained(scorer), data.groups, (), shown, "history", False)
        rows = evaluate(Job(source, Context(data.groups, shown), gauge, {}), Runner(settings.threads)).organic.rows(
            data.catalogue
        )
        return next(row.value for row in rows if row.group == "all")

    names = tunable(settings)
    best = {name: getattr(settings, name) for name in names}
    for done, name in enumerate(names * _PASSES, 1):
        qualities = {value: quality(**best | {name: value}) for value in (best[name], *GRID[name])}
        best[name] = max(qualities, key=qualities.__getitem__)
        progress("tuning", done, len(names) * _PASSES)
    return {"settings": best, "validation_ndcg": quality(**best)}
