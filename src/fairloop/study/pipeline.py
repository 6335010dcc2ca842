"""The one way from a recommender to tallies and files, for `audit`, `simulate`, `recommend` and `rerank`.

Train, list, fit the strategies, apply and measure them, let the listeners choose, and write.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fairloop.core.dataset import SuppliedLists
from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.progress import Progress
from fairloop.core.runner import Runner
from fairloop.formats.write import Encoded, format_of, table_writer
from fairloop.metrics.segments import SegmentRow
from fairloop.metrics.sums import Gauge
from fairloop.metrics.tally import Row, Tally
from fairloop.runs.records import FrontierPoint, Outcome
from fairloop.strategies.cap import ArtistCap
from fairloop.strategies.labelled import Context, members
from fairloop.strategies.offered import Offered
from fairloop.strategies.own import OwnRule
from fairloop.strategies.promise import Check
from fairloop.strategies.rules import Rule
from fairloop.strategies.strategy import NONE, Fitting, Shares, Steps, Strategy
from fairloop.study.breakdowns import ListBreakdown
from fairloop.study.evaluate import Job, RuleTotal, Writing, Written, evaluate
from fairloop.study.frontier import Setting, sweep
from fairloop.study.listeners import ChoiceModel
from fairloop.study.scenario import Scenario
from fairloop.study.sources import Audience, ModelSource, Source, SuppliedSource
from fairloop.study.state import FactorPairs, Listens
from fairloop.study.trainer import Trainer


class ListFiles(NamedTuple):
    lists: Path
    listeners: Path | None = None
    organic: Path | None = None


@dataclass(eq=False)
class Application:
    """A strategy as it acts in one round, with all who wait for its lists."""

    strategy: Strategy
    strength: Fraction = Fraction(1)
    origins: Mapping[str, float] = field(default_factory=dict)  # where the ramp of each goal starts, once known
    choices: list[ChoiceModel] = field(default_factory=list)
    files: list[ListFiles] = field(default_factory=list)


class _Fitted(NamedTuple):
    rule: Rule
    origins: Mapping[str, float]
    goals: Shares  # after the ramp
    check: Check | None


@dataclass(frozen=True, eq=False)
class Applied:
    rule: Rule
    origins: Mapping[str, float]
    outcome: Outcome
    shown: Tally
    organic: Tally
    rows: list[Row]
    organic_rows: list[Row]
    listens: list[Listens]  # by choice model
    frontier: list[FrontierPoint]
    segments: list[SegmentRow]  # by the columns of the lists
    factors: FactorPairs = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Pipeline:
    scenario: Scenario
    audience: Audience
    context: Context
    gauge: Gauge  # its cut-offs are held to the longest list
    runner: Runner
    progress: Progress
    length: int | None = None  # of the lists written; by default all
    breakdowns: Sequence[ListBreakdown] = ()
    seconds: Counter[str] = field(default_factory=Counter)

    def run(
        self, recommender: SuppliedLists | Trainer, applications: Sequence[Application]
    ) -> dict[Application, Applied]:
        """The re-rankers share one source of lists; a strategy that trains has its own."""
        steps = {one: one.strategy.start() for one in applications}
        cap = ArtistCap.of(self.context.catalogue, self.scenario.listing.max_per_artist)
        if not isinstance(recommender, Trainer):
            return self._list(SuppliedSource(self.audience, recommender, cap), steps)
        rerankers = [one for one in applications if not one.strategy.trains]
        done: dict[Application, Applied] = {}
        for some in filter(None, [rerankers, *([one] for one in applications if one.strategy.trains)]):
            with self._timed("training"):
                trained, factors = recommender.train(some[0].strategy.name, steps[some[0]], float(some[0].strength))
            sweeps = self._sweeps(some)
            lifts = [*(name for one in some for name in one.strategy.lifts), *[PROMOTED] * sweeps]
            twice = sweeps or any(one.strategy.goal_metric == "exposure" or self._needs_origins(one) for one in some)
            depth, exclude = self.scenario.listing.depth, self.scenario.listing.exclude
            source = ModelSource(self.audience, trained, self.context.groups, lifts, depth, exclude, twice, cap)
            listed = self._list(source, {one: steps[one] for one in some}, recommender.model.entry.baseline)
            done |= {one: replace(applied, factors=factors) for one, applied in listed.items()}
        return done

    @contextmanager
    def _timed(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds.update({what: time.perf_counter() - start})

    def _sweeps(self, applications: Sequence[Application]) -> bool:
        return (
            self.scenario.measuring.frontier
            and self.context.round == 0
            and any(one.strategy is NONE for one in applications)
        )

    @staticmethod
    def _needs_origins(application: Application) -> bool:
        return bool(application.strategy.goals) and application.strength < 1 and not application.origins

    def _origins(self, one: Application, offered: Offered) -> Mapping[str, float]:
        if not self._needs_origins(one):
            return one.origins
        curve = offered.curve(tuple(one.strategy.goals))
        now = curve.exposure if one.strategy.goal_metric == "exposure" else curve.share
        return {group: now(kind) for kind, group in enumerate(one.strategy.goals)}

    def _fit(
        self, source: Source, steps: Mapping[Application, Steps], baseline: bool
    ) -> tuple[list[_Fitted], dict[Setting, Rule]]:
        """Also gives the frontier's rules. A baseline's leave out `spread`, whose sweep is dear and not shown."""
        by_score = source.scored and not self.scenario.listing.by_rank
        offered, fitted = Offered(source, self.context, by_score, self.runner, self.progress), []
        for one, own in steps.items():
            origins = self._origins(one, offered)
            fitting = Fitting(replace(self.context, strength=float(one.strength)), offered, _ramped(one, origins))
            rule = own.fit(fitting)
            fitted.append(_Fitted(rule, origins, fitting.goals, next(iter(fitting.checks), None)))
        strategies = () if baseline else self.scenario.strategies.values()
        return fitted, sweep(offered, strategies) if self._sweeps(list(steps)) else {}

    def _list(
        self, source: Source, steps: Mapping[Application, Steps], baseline: bool = False
    ) -> dict[Application, Applied]:
        applications, longest = list(steps), source.longest
        cutoffs = tuple(sorted({min(k, longest) for k in self.gauge.cutoffs}))
        gauge = replace(self.gauge, cutoffs=cutoffs, shown=min(self.gauge.shown, longest))
        files = [files for one in applications for files in one.files]
        writing = (
            Writing(format_of(files[0].lists), min(self.length or longest, longest), bool(files[0].organic))
            if files
            else None
        )
        with self._timed("listing"), ExitStack() as stack:
            fits, swept = self._fit(source, steps, baseline)
            rules, choices = [fitted.rule for fitted in fits], [one.choices for one in applications]
            job = Job(source, self.context, gauge, rules, choices, swept, writing, self.breakdowns)
            evaluation = evaluate(job, self.runner, _writer(stack, applications), self.progress)
        organic, done = evaluation.organic.rows(), {}
        for one, fitted, total in zip(applications, fits, evaluation.shown, strict=True):
            rows = organic if total.tally is evaluation.organic else total.tally.rows()
            done[one] = Applied(
                rule=fitted.rule,
                origins=fitted.origins,
                outcome=self._outcome(one.strategy, fitted, total, rows),
                shown=total.tally,
                organic=evaluation.organic,
                rows=rows,
                organic_rows=organic,
                listens=[Listens.joined(parts) for parts in zip(*total.listens, strict=True)],
                frontier=evaluation.frontier if one.strategy is NONE else [],
                segments=[
                    row
                    for breakdown, sums in zip(self.breakdowns, total.segments, strict=True)
                    for row in breakdown.rows(sums, gauge.shown, one.strategy is not NONE)
                ],
            )
        return done

    def _outcome(self, strategy: Strategy, fitted: _Fitted, total: RuleTotal, rows: Sequence[Row]) -> Outcome:
        groups, shown, goals, rule = self.context.groups, total.tally.gauge.shown, fitted.goals, fitted.rule
        at_shown = {(row.metric, row.group): row.value for row in rows if row.k == shown}

        def reached(name: str) -> float:
            parts = [PROMOTED] if name == PROMOTED else np.array(groups.names)[members(groups, name)]
            return float(sum(at_shown.get(("exposure", part), 0) for part in parts))

        return Outcome(
            goal=strategy.goal_metric,
            asked={name: float(goal) for name, goal in goals.items()},
            reached={name: reached(name) for name in goals or [PROMOTED]},
            changed=at_shown.get(("changed", ALL), 0.0),
            lists=int(total.tally.moments["changed"].totals[1].max()),
            short=total.short,
            shown=shown,
            trains=strategy.trains,
            reranks=strategy.reranks,
            ramps=strategy.ramps,
            rule=None
            if self.context.round or isinstance(rule, OwnRule)
            else rule.model_dump(mode="json", exclude={"shape"}),
            spread=strategy.spread,
            check=fitted.check,
        )


def _ramped(application: Application, origins: Mapping[str, float]) -> Shares:
    goals = dict(application.strategy.goals)
    for group, goal in goals.items() if application.strength < 1 else ():
        origin = min(goal, Fraction(int(origins[group] * 10**9), 10**9))
        goals[group] = origin + application.strength * (goal - origin)
    return goals


def _writer(stack: ExitStack, applications: Sequence[Application]) -> Callable[[int, Written], None]:
    def writers(files: ListFiles) -> list[Callable[[Encoded], None] | None]:
        return [stack.enter_context(table_writer(path)) if path else None for path in files]

    appends = [[writers(files) for files in one.files] for one in applications]

    def write(place: int, written: Written) -> None:
        for own in appends[place]:
            for append, piece in zip(own, written, strict=True):
                if append:
                    append(piece)

    return write
