"""The one way from a recommender to tallies and files, for `audit`, `simulate`, `recommend` and `rerank`.

Train, list, fit the strategies, apply and measure them, let the listeners choose, and write.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import SuppliedLists
from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED
from fairloop.core.system.progress import Progress
from fairloop.core.system.runner import Runner
from fairloop.formats.write import Encoded, format_of, table_writer
from fairloop.goals.bounds import Bounds
from fairloop.goals.goal import Goal
from fairloop.metrics.segments import SegmentRow
from fairloop.metrics.sums import Gauge
from fairloop.metrics.tally import Row, Tally
from fairloop.runs.records import FrontierPoint, GoalRow, Outcome
from fairloop.strategies.cap import ArtistCap
from fairloop.strategies.context import Context
from fairloop.strategies.offered import Offered
from fairloop.strategies.offsets.target import conflicts
from fairloop.strategies.ramp import ramp_origins, ramped_shares
from fairloop.strategies.rules import Rule
from fairloop.strategies.strategy import NONE, Aim, Fitting, Steps, Strategy
from fairloop.strategies.training import Merged, Trained
from fairloop.study.listing.candidates import CandidateLister, pools_of
from fairloop.study.listing.evaluate import Job, RuleTotal, Writing, Written, evaluate
from fairloop.study.listing.frontier import Setting, part_to_measure, publishable_points, references, sweep
from fairloop.study.listing.outcome import Fitted, Judged, bounds_to_judge
from fairloop.study.listing.sources import Audience, ModelSource, Source, SuppliedSource
from fairloop.study.listing.trainer import Trainer
from fairloop.study.loop.listeners import ChoiceModel
from fairloop.study.loop.state import FactorPairs, Listens
from fairloop.study.planning.aims import Aims
from fairloop.study.planning.breakdowns import ListBreakdown
from fairloop.study.planning.scenario import Scenario

_PROMOTED = Goal.floor_of(PROMOTED, 0)  # which the frontier raises
_MAIN_METRICS = "exposure", "ndcg", "score_loss", "changed"


class ListFiles(NamedTuple):
    lists: Path
    listeners: Path | None = None
    before_reranking: Path | None = None


@dataclass(eq=False)
class Application:
    """A strategy as it acts in one round, with all who wait for its lists."""

    strategy: Strategy
    strength: Fraction = Fraction(1)
    origins: Mapping[str, float] = field(default_factory=dict)  # where the ramp of each goal starts, once known
    choices: list[ChoiceModel] = field(default_factory=list)
    files: list[ListFiles] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Applied:
    rule: Rule
    origins: Mapping[str, float]
    outcome: Outcome
    goals: list[GoalRow]
    tally: Tally
    before_reranking: Tally
    rows: list[Row]
    rows_as_listed: list[Row]
    listens: list[Listens]  # by choice model
    frontier: list[FrontierPoint]
    segments: list[SegmentRow]  # by the columns of the lists
    factors: FactorPairs = field(default_factory=dict)
    trained: Trained | Merged | None = None  # None for supplied lists


@dataclass(frozen=True, eq=False)
class Pipeline:
    scenario: Scenario
    audience: Audience
    aims: Aims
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
        steps = {application: application.strategy.start() for application in applications}
        if not isinstance(recommender, Trainer):
            return self._list(SuppliedSource(self.audience, recommender, self.aims.cells, self._cap), steps)
        rerankers = [application for application in applications if not application.strategy.trains]
        done: dict[Application, Applied] = {}
        for together in filter(
            None, [rerankers, *([application] for application in applications if application.strategy.trains)]
        ):
            with self._timed("training"):
                trained, factors = recommender.train(
                    together[0].strategy.name, steps[together[0]], float(together[0].strength)
                )
            source = self._model_source(trained, together)
            listed = self._list(
                source, {application: steps[application] for application in together}, recommender.model.entry.baseline
            )
            done |= {
                application: replace(applied, factors=factors, trained=trained)
                for application, applied in listed.items()
            }
        return done

    def list_again(self, trained: Trained | Merged, application: Application, barred: csr_matrix) -> Applied:
        """List with the same model, but leave out the history and `barred`. Only the main metrics are measured."""
        listing, strategy = self.scenario.listing, application.strategy
        depth = listing.depth if strategy.reranks or strategy.trains else listing.shown
        again = replace(
            self,
            scenario=replace(self.scenario, listing=replace(listing, exclude="heard", depth=depth)),
            audience=replace(self.audience, heard=None, barred=barred),
            gauge=Gauge(self.gauge.catalogue, (listing.shown,), listing.shown, only=_MAIN_METRICS),
            breakdowns=(),
        )
        return again._list(again._model_source(trained, [application]), {application: strategy.start()})[application]

    @cached_property
    def _cap(self) -> ArtistCap | None:
        return ArtistCap.of(self.context.catalogue, self.scenario.listing.max_per_artist)

    def _model_source(self, trained: Trained | Merged, applications: Sequence[Application]) -> ModelSource:
        """It offers the candidates that these strategies, and any frontier, may bring in."""
        context, listing, strategies = (
            self.context,
            self.scenario.listing,
            [application.strategy for application in applications],
        )
        goals = [self.aims.goals_of(strategy.aim) for strategy in strategies if strategy.aim]
        if self._sweeps(applications):
            goals += [[_PROMOTED], *(self.aims.goals_of(aim) for aim in [self.aims.run] if aim)]
        kinds = [context.kinds(of_strategy) for of_strategy in goals]
        pools = pools_of(context.groups, [name for strategy in strategies for name in strategy.lifts], kinds)
        local = list(dict.fromkeys(attribute for of_goals in kinds for attribute in of_goals.local))
        lister = CandidateLister(trained, pools, listing.depth, self._cap, local, context.cells)
        twice = bool(goals) or any(application.strength < 1 and not application.origins for application in applications)
        return ModelSource(
            self.audience, lister, min(listing.depth, len(pools)), listing.exclude, twice, self.aims.cells
        )

    @contextmanager
    def _timed(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds.update({what: time.perf_counter() - start})

    def _sweeps(self, applications: Sequence[Application]) -> bool:
        return (
            self.scenario.measuring.frontier
            and self.context.round == 0
            and any(application.strategy is NONE for application in applications)
        )

    @cached_property
    def _known_bounds(self) -> dict[Aim, Bounds]:
        return {}

    def _bounds(self, aim: Aim) -> Bounds:
        if aim not in self._known_bounds:
            self._known_bounds[aim] = self.aims.bounds(aim, self.context.catalogue, self.audience.history)
        return self._known_bounds[aim]

    def _run_bounds(self) -> Bounds | None:
        return self._bounds(self.aims.run) if self.aims.run else None

    def _fit(self, application: Application, steps: Steps, offered: Offered) -> Fitted:
        strategy, strength, origins = application.strategy, application.strength, application.origins
        bounds = ramped = self._bounds(strategy.aim) if strategy.aim else None
        shares = strategy.shares
        if strength < 1:
            origins = origins or ramp_origins(bounds, shares, offered)
            ramped = bounds and bounds.part_of_the_way(
                [origins.get(name, np.nan) for name in bounds.names], float(strength)
            )
            shares = ramped_shares(shares, origins, strength)
        fitting = Fitting(replace(self.context, strength=float(strength)), offered, ramped, shares)
        rule, is_policy = steps.fit(fitting), strategy.aim and strategy.aim.stored
        rivals = conflicts(offered, ramped) if ramped and not is_policy else {}
        return Fitted(strategy, rule, origins, bounds, ramped, shares, next(iter(fitting.checks), None), rivals)

    def _fit_all(
        self, source: Source, steps: Mapping[Application, Steps], baseline: bool
    ) -> tuple[list[Fitted], dict[Setting, Rule]]:
        """Also gives the frontier's rules. A baseline's leave out `spread`, whose sweep is dear and not shown."""
        by_score = source.scored and not self.scenario.listing.by_rank
        offered = Offered(source, self.context, by_score, self.runner, self.progress)
        fits = [self._fit(application, its_steps, offered) for application, its_steps in steps.items()]
        if not self._sweeps(list(steps)):
            return fits, {}
        spreads = (
            (self._bounds(strategy.aim), strategy.spread)
            for strategy in self.scenario.strategies.values()
            if strategy.aim and strategy.spread and not (strategy.trains or baseline)
        )
        promoted = self.aims.survey.bounds([_PROMOTED], self.context.catalogue, None)
        rules = sweep(offered, promoted, self._run_bounds(), next(spreads, None))
        return fits, rules if self.aims.run else rules | references(offered, promoted, self._as_in_histories())

    def _as_in_histories(self) -> Bounds | None:
        """The promoted groups' share in the listeners' own histories, as a floor."""
        goal = _PROMOTED.model_copy(update={"share": None})
        try:
            return self.aims.survey.bounds([goal], self.context.catalogue, self.audience.history)
        except FairloopError:  # there is no labelled history
            return None

    def _list(
        self, source: Source, steps: Mapping[Application, Steps], baseline: bool = False
    ) -> dict[Application, Applied]:
        applications, longest = list(steps), source.longest
        cutoffs = tuple(sorted({min(k, longest) for k in self.gauge.cutoffs}))
        gauge = replace(
            self.gauge, cutoffs=cutoffs, shown=min(self.gauge.shown, longest), attention=self.context.place_weights
        )
        files = [files for application in applications for files in application.files]
        writing = (
            Writing(format_of(files[0].lists), min(self.length or longest, longest), bool(files[0].before_reranking))
            if files
            else None
        )
        run, named = self._run_bounds(), self._named_groups()
        with self._timed("listing"), ExitStack() as stack:
            fits, swept = self._fit_all(source, steps, baseline)
            rules, choices = [fitted.rule for fitted in fits], [application.choices for application in applications]
            judged_by = [bounds_to_judge(fitted, run) for fitted in fits]
            part = part_to_measure(swept, self.aims.survey.visits, self.audience.held_out, gauge) if swept else 1
            job = Job(
                source, self.context, gauge, rules, choices, swept, writing, self.breakdowns, judged_by, named, part
            )
            evaluation = evaluate(job, self.runner, _writer(stack, applications), self.progress)

        def rows_of(total: RuleTotal) -> list[Row]:
            more = (
                total.named.rows(self.context.terms(named), gauge.catalogue, gauge.shown)
                if total.named and named
                else ()
            )
            return [*total.tally.rows(), *more]

        before_reranking, done = rows_of(evaluation.before_reranking), {}
        for applying, fitted, total in zip(applications, fits, evaluation.by_rule, strict=True):
            rows = before_reranking if total.tally is evaluation.before_reranking.tally else rows_of(total)
            judged = Judged(fitted, run, total.evidence, self.context, int(total.tally.reaching[0]))
            done[applying] = Applied(
                rule=fitted.rule,
                origins=fitted.origins,
                outcome=judged.outcome(total, rows, longest),
                goals=judged.rows(),
                tally=total.tally,
                before_reranking=evaluation.before_reranking.tally,
                rows=rows,
                rows_as_listed=before_reranking,
                listens=[Listens.joined(parts) for parts in zip(*total.listens, strict=True)],
                frontier=publishable_points(evaluation.frontier, before_reranking) if applying.strategy is NONE else [],
                segments=[
                    row
                    for breakdown, sums in zip(self.breakdowns, total.segments, strict=True)
                    for row in breakdown.breakdown.rows(
                        sums, gauge.shown, applying.strategy is not NONE, gauge.catalogue.sample
                    )
                ],
            )
        return done

    def _named_groups(self) -> Bounds | None:
        goals = [goal.model_copy(update={"each": None, "on": {}}) for goal in self.aims.named_groups()]
        return Bounds.on_all_lists(goals) if goals else None


def _writer(stack: ExitStack, applications: Sequence[Application]) -> Callable[[int, Written], None]:
    def writers(files: ListFiles) -> list[Callable[[Encoded], None] | None]:
        return [stack.enter_context(table_writer(path)) if path else None for path in files]

    appends = [[writers(files) for files in application.files] for application in applications]

    def write(place: int, written: Written) -> None:
        for of_file in appends[place]:
            for append, piece in zip(of_file, written, strict=True):
                if append:
                    append(piece)

    return write
