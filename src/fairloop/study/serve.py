"""Writing lists for listeners: `recommend` and `rerank`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairloop.core.dataset import Dataset, popularity
from fairloop.core.progress import Progress
from fairloop.core.runner import Runner
from fairloop.formats.write import format_of, table_writer
from fairloop.metrics.sums import Gauge
from fairloop.metrics.tally import Row
from fairloop.strategies.labelled import Context
from fairloop.strategies.registry import Fitting, Strategy
from fairloop.strategies.rules import Rule
from fairloop.study.evaluate import Job, curves_of, evaluate, price_gauge
from fairloop.study.outcome import describe
from fairloop.study.sources import Audience, ModelSource, Source, SuppliedSource
from fairloop.study.trainer import Trainer
from fairloop.study.tune import tune


@dataclass(frozen=True, eq=False)
class Served:
    rule: Rule
    rows: dict[str, list[Row]]  # by stage
    outcome: dict[str, Any]


def serve(
    data: Dataset, settings: Any, model: Any, strategy: Strategy, output: Path, runner: Runner, progress: Progress
) -> Served:
    """List by `model`, or where that is None, re-rank the data's one set of lists."""
    audience = Audience(data.users, data.plays)
    context = Context(
        data.groups, settings.shown, settings.seed, 0, None if data.plays is None else popularity(data.plays)
    )
    source: Source
    if model is None:
        source = SuppliedSource(audience, *data.lists.values())
    else:
        if settings.tune:
            settings = settings.model_copy(
                update=tune(data, data.plays, None, settings, settings.seed, progress)["settings"]
            )
        trained = Trainer(model, settings, data.plays, context, {}, progress).train(strategy)[0]
        twice = strategy.goal_metric == "exposure"
        source = ModelSource(audience, trained, data.groups, strategy.lifts, settings.depth, settings.exclude, twice)
    rule = strategy.fit(Fitting(context, curves_of(source, context, runner, progress), goals=strategy.goals))
    length = min(settings.n or source.longest, source.longest)
    shown = min(settings.shown, source.longest)
    gauge = price_gauge(Gauge(data.groups, (shown,), shown))
    job = Job(
        source, context, gauge, {"": rule}, catalogue=data.catalogue, write_as=format_of(output), write_length=length
    )
    with table_writer(output) as write:
        evaluation = evaluate(job, runner, lambda _, pieces: write(*pieces), progress)
    outcome = evaluation.shown[""]
    rows = {"shown": outcome.tally.rows(data.catalogue), "organic": evaluation.organic.rows(data.catalogue)}
    return Served(rule, rows, describe(strategy, strategy.goals, outcome, rows["shown"], context))
