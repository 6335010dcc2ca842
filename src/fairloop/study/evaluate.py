"""From blocks and rules to tallies: the one path of the audit, the trade-off, tuning, the loop and `rerank`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.core.block import Block
from fairloop.core.dataset import Catalogue
from fairloop.core.progress import Progress, silent
from fairloop.core.runner import Runner
from fairloop.core.streams import stream
from fairloop.formats.spreadsheet import escaped
from fairloop.formats.write import encode, list_table
from fairloop.metrics.sums import Gauge, ListenerSums
from fairloop.metrics.tally import Measured, ShownLists, Tally, measure
from fairloop.strategies.curve import Contenders, ExposureCurve
from fairloop.strategies.labelled import Context, Labelled
from fairloop.strategies.rules import Keep, Rule
from fairloop.study.listeners import ChoiceModel
from fairloop.study.sources import Source

_PRICE = ("ndcg", "precision", "score_loss", "exposure", "exposure_of_all", "share", "changed")


def price_gauge(gauge: Gauge) -> Gauge:
    """Only what says what a rule reached and what it cost."""
    return replace(gauge, cutoffs=(gauge.shown,), only=_PRICE, paired=("ndcg",), keep_listeners=False)


def curves_of(
    source: Source, context: Context, runner: Runner, progress: Progress = silent
) -> Callable[[tuple[str, ...]], ExposureCurve]:
    """Reads the lists once for each set of groups that a `target` names."""

    @cache
    def curve(names: tuple[str, ...]) -> ExposureCurve:
        shared, blocks = runner.share((source, context)), range(source.blocks)

        def parts() -> Any:
            for done, part in enumerate(runner.map(_contenders, ((shared, names, number) for number in blocks)), 1):
                progress("fitting target", done, len(blocks))
                yield part

        return ExposureCurve(
            names, parts(), source.count, source.audience.users.ids, context, source.by_score, runner.threads
        )

    return curve


def _contenders(shared: tuple[Source, Context], names: tuple[str, ...], number: int) -> Contenders:
    source, context = shared
    return Contenders.of(
        Labelled(source.audience.block(source.lists(number), source.longest), context), names, source.longest
    )


@dataclass(frozen=True, eq=False)
class Job:
    source: Source
    context: Context
    gauge: Gauge
    rules: Mapping[str, Rule]
    sweep: Mapping[str, Rule] = field(default_factory=dict)  # measured by `price_gauge` alone
    choice: ChoiceModel | None = None
    catalogue: Catalogue | None = None  # with it, the lists are encoded for writing
    write_as: str = ","
    write_length: int = 0

    @cached_property
    def sweep_gauge(self) -> Gauge:
        return price_gauge(self.gauge)


@dataclass(eq=False)
class _Shown:
    """What one rule made of one block."""

    measured: Measured
    short: int = 0
    played: np.ndarray | None = None  # listener and item, a column a listen
    encoded: tuple[Any, ...] = ()  # the lists, and each listener's metrics


@dataclass(eq=False)
class Outcome:
    tally: Tally
    short: int = 0  # lists whose candidates ran out within the shown places
    played: list[np.ndarray] = field(default_factory=list)


@dataclass(eq=False)
class Evaluation:
    organic: Tally
    shown: dict[str, Outcome]
    sweep: dict[str, Tally]


def _block(job: Job, number: int) -> tuple[Measured, dict[str, _Shown], dict[str, Measured]]:
    lists = job.source.lists(number)
    block, scores = job.source.audience.block(lists, job.source.longest), lists.given_scores
    gauge, listeners = job.gauge, ListenerSums(block, job.gauge)
    length = min(block.length, max(gauge.cutoffs[-1], job.write_length))
    as_listed = np.tile(np.arange(length, dtype=np.int32), (len(block.items), 1))
    organic = measure(listeners, as_listed)
    labelled = cache(lambda: Labelled(block, job.context))
    shown = {}
    for name, rule in job.rules.items():
        order, result = as_listed, _Shown(organic)
        if not isinstance(rule, Keep):
            chosen, met = rule.choose(labelled(), length)
            order = labelled().put_back(chosen, length)
            short = 0 if met is None else int((met < labelled().places(gauge.shown)).sum())
            result = _Shown(measure(listeners, order), short)
        if job.choice:
            items = result.measured.items[:, : gauge.shown]
            rng = stream(job.context.seed, "choice", job.context.round, number)
            who, where = np.nonzero(job.choice(ShownLists.of(listeners, items), rng))
            result.played = np.array([block.index.listeners[who], items[who, where]], np.int32)
        if job.catalogue:
            result.encoded = _encoded(job, block, scores, order[:, : job.write_length], result.measured)
        shown[name] = result
    briefly, k = ListenerSums(block, job.sweep_gauge), gauge.shown
    sweep = {
        name: measure(briefly, labelled().put_back(rule.choose(labelled(), k).chosen, k))
        for name, rule in job.sweep.items()
    }
    return organic, shown, sweep


def _encoded(
    job: Job, block: Block, scores: np.ndarray | None, order: np.ndarray, measured: Measured
) -> tuple[Any, ...]:
    assert job.catalogue
    items, scores = (
        None if values is None else np.take_along_axis(values, order, 1) for values in (block.items, scores)
    )
    assert items is not None
    tables = [list_table(block, items, scores, job.catalogue, len(job.write_as) == 1)]
    if measured.listeners:
        columns = {escaped(name): pa.array(values, from_pandas=True) for name, values in measured.listeners.items()}
        tables.append(pa.table({"user": job.source.audience.users.ids.take(block.index.distinct), **columns}))
    return tuple(encode(table, job.write_as) for table in tables)


def evaluate(
    job: Job, runner: Runner, write: Callable[[str, tuple[Any, ...]], None] | None = None, progress: Progress = silent
) -> Evaluation:
    organic = Tally(job.gauge)
    shown = {name: Outcome(organic if isinstance(rule, Keep) else Tally(job.gauge)) for name, rule in job.rules.items()}
    sweep = {name: Tally(job.sweep_gauge) for name in job.sweep}
    shared, blocks = runner.share(job), range(job.source.blocks)
    for done, (listed, results, swept) in enumerate(runner.map(_block, ((shared, number) for number in blocks)), 1):
        organic.add(listed)
        for name, result in results.items():
            outcome = shown[name]
            if outcome.tally is not organic:
                outcome.tally.add(result.measured)
            outcome.short += result.short
            if result.played is not None:
                outcome.played.append(result.played)
            if write:
                write(name, result.encoded)
        for name, measured in swept.items():
            sweep[name].add(measured)
        progress("listing", done, len(blocks))
    return Evaluation(organic, shown, sweep)
