"""From blocks and rules to tallies, listens and written lists, block by block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairloop.core.block import Block, ListBlock
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.runner import Runner
from fairloop.core.system.streams import stream
from fairloop.formats.spreadsheet import escaped
from fairloop.formats.write import Encoded, encode, list_table
from fairloop.goals.bounds import Bounds
from fairloop.goals.judgement import ByList, Evidence
from fairloop.metrics.named import NamedSums
from fairloop.metrics.own import ShownLists
from fairloop.metrics.segments import Sums
from fairloop.metrics.sums import Gauge, ListenerSums
from fairloop.metrics.tally import Measured, Tally, measure
from fairloop.runs.records import FrontierPoint
from fairloop.strategies.context import Context
from fairloop.strategies.reranking import Reranking
from fairloop.strategies.rules import Keep, Rule
from fairloop.study.listing.frontier import Setting, Swept, lists_to_measure
from fairloop.study.listing.sources import Source
from fairloop.study.loop.listeners import ChoiceModel
from fairloop.study.loop.state import Listens
from fairloop.study.planning.breakdowns import ListBreakdown


@dataclass(frozen=True)
class Writing:
    kind: str  # as `format_of` gives it
    length: int
    before_reranking: bool  # whether the lists before re-ranking are written too


@dataclass(frozen=True, eq=False)
class Job:
    source: Source
    context: Context
    gauge: Gauge
    rules: Sequence[Rule] = ()
    choices: Sequence[Sequence[ChoiceModel]] = ()  # for each rule, the listeners who meet its lists
    sweep: Mapping[Setting, Rule] = field(default_factory=dict)
    writing: Writing | None = None
    breakdowns: Sequence[ListBreakdown] = ()
    judged_by: Sequence[Sequence[Bounds]] = ()  # for each rule
    named: Bounds | None = None  # one for each group that only a goal names
    swept_part: float = 1  # of the lists, on which the `sweep` is measured


class Written(NamedTuple):
    lists: Encoded
    listeners: Encoded | None  # each listener's metrics
    before_reranking: Encoded | None


@dataclass(eq=False)
class _RuleBlock:
    """What one rule made of one block."""

    measured: Measured
    short: int = 0
    listens: list[Listens] = field(default_factory=list)  # by choice model
    segments: list[Sums] = field(default_factory=list)  # by breakdown
    written: Written | None = None
    evidence: list[Evidence] = field(default_factory=list)  # as in `judged_by`
    named: NamedSums | None = None


@dataclass(eq=False)
class RuleTotal:
    tally: Tally
    short: int = 0  # lists whose candidates ran out within the shown places
    listens: list[list[Listens]] = field(default_factory=list)  # by block and choice model
    segments: list[Sums] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    named: NamedSums | None = None

    def add(self, block: _RuleBlock) -> None:
        self.evidence = [
            so_far + new for so_far, new in zip(self.evidence, block.evidence, strict=False)
        ] or block.evidence
        self.named = self.named + block.named if self.named and block.named else block.named
        self.short += block.short
        self.listens.append(block.listens)
        pairs = zip(block.segments, self.segments, strict=False)
        self.segments = [
            {key: sums + so_far[key] for key, sums in new.items()} for new, so_far in pairs
        ] or block.segments


@dataclass(eq=False)
class Evaluation:
    before_reranking: RuleTotal
    by_rule: list[RuleTotal]
    frontier: list[FrontierPoint]


def _block(job: Job, number: int) -> tuple[_RuleBlock, list[_RuleBlock], Swept | None]:
    lists = job.source.lists(number)
    block, gauge = job.source.block(lists), job.gauge
    listeners = ListenerSums(block, gauge)
    length = min(block.length, max(gauge.cutoffs[-1], job.writing.length if job.writing else 0))
    as_listed = np.tile(np.arange(length, dtype=np.int32), (len(block.items), 1))
    before_reranking, by_list_as_listed = measure(listeners, as_listed, as_given=True)
    reranking, as_listed_result = (
        Reranking(block, job.context),
        _RuleBlock(before_reranking, named=_named(job, block, before_reranking)),
    )
    as_given = _encoded(job, lists, as_listed) if job.writing and job.writing.before_reranking else None
    results, by_list = [], [by_list_as_listed]
    for place, rule in enumerate(job.rules):
        order, result, kept = as_listed, _RuleBlock(before_reranking, named=as_listed_result.named), by_list_as_listed
        if not isinstance(rule, Keep):
            order, short = rule.reorder(reranking, length)
            measured, kept = measure(listeners, order)
            result = _RuleBlock(measured, short, named=_named(job, block, measured))
        for bounds in job.judged_by[place] if job.judged_by else ():
            by_goal = ByList.of(
                job.context.terms(bounds), block, result.measured.items[:, : gauge.shown], listeners.weights
            )
            result.evidence.append(Evidence.of(by_goal, len(bounds.bounds)))
        for choice in job.choices[place] if job.choices else ():
            shown = ShownLists.of(listeners, order[:, : gauge.shown])
            items = shown.items.copy()  # a user's code may change its own
            who, where = np.nonzero(choice(shown, stream(job.context.seed, "choice", job.context.round, number)))
            result.listens.append(Listens(block.index.listeners[who].astype(np.int32), items[who, where]))
        if job.writing:
            result.written = Written(_encoded(job, lists, order), _by_listener(job, result.measured), as_given)
        results.append(result)
        by_list.append(kept)
    entries = [result.measured.entries for result in results]
    for breakdown in job.breakdowns:
        for result, sums in zip(results, breakdown.sums(block.index, by_list, entries), strict=True):
            result.segments.append(sums)
    return as_listed_result, results, _swept(job, reranking, listeners) if job.sweep else None


def _swept(job: Job, lists: Reranking, listeners: ListenerSums) -> Swept | None:
    if job.swept_part < 1:
        some = lists_to_measure(lists.block, job.swept_part, job.context.seed)
        if not len(some.items):
            return None
        lists, listeners = Reranking(some, job.context), ListenerSums(some, job.gauge)
    return Swept.of(job.sweep, lists, listeners)


def _named(job: Job, block: Block, measured: Measured) -> NamedSums | None:
    if job.named is None:
        return None
    gauge, terms = job.gauge, job.context.terms(job.named)
    return NamedSums.of(terms, gauge.catalogue, block, measured.items[:, : gauge.shown], measured.weights)


def _encoded(job: Job, lists: ListBlock, order: np.ndarray) -> Encoded:
    assert job.writing
    kind, users = job.writing.kind, job.source.user_ids.take(lists.index.listeners)
    shown = replace(lists, scores=None).picked(order[:, : job.writing.length])
    if shown.given_scores is not None:
        shown = replace(shown, given_scores=shown.given_scores.astype(job.source.score_type, copy=False))
    return encode(list_table(shown, users, job.gauge.catalogue, len(kind) == 1), kind)


def _by_listener(job: Job, measured: Measured) -> Encoded | None:
    if not (job.writing and measured.exported):
        return None
    columns = {
        escaped("/".join(name)): pa.array(values, from_pandas=True) for name, values in measured.exported.items()
    }
    return encode(pa.table({"user": job.source.user_ids.take(measured.listeners), **columns}), job.writing.kind)


def evaluate(
    job: Job, runner: Runner, write: Callable[[int, Written], None] | None = None, progress: Progress = silent
) -> Evaluation:
    """`write` is given each rule's place and its blocks, in order."""
    before_reranking = Tally(job.gauge, listeners := len(job.source.user_ids))
    totals = [
        RuleTotal(before_reranking if isinstance(rule, Keep) else Tally(job.gauge, listeners)) for rule in job.rules
    ]
    as_listed = RuleTotal(before_reranking)
    sweep: Swept | None = None
    shared = runner.share(job)
    tasks = ((shared, number) for number in range(job.source.blocks))
    for done, (listed, results, swept) in enumerate(runner.map(_block, tasks), 1):
        before_reranking.add(listed.measured)
        as_listed.add(listed)
        for place, (total, result) in enumerate(zip(totals, results, strict=True)):
            if total.tally is not before_reranking:
                total.tally.add(result.measured)
            total.add(result)
            if write and result.written:
                write(place, result.written)
        sweep = sweep + swept if sweep and swept else sweep or swept
        progress("listing", done, job.source.blocks)
    return Evaluation(as_listed, totals, list(sweep.points(job.sweep, job.gauge)) if sweep else [])
