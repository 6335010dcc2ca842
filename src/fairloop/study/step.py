"""One round: train, list, apply the strategies, measure both stages, and let the listeners choose.

A step is a pure function of its state. Strategies whose listeners have heard the same so far, as all have
in round 0, take one step together and share the training and the lists.
"""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import popularity
from fairloop.core.files import slug
from fairloop.core.groups import PROMOTED
from fairloop.core.progress import Progress, silent
from fairloop.core.runner import Runner
from fairloop.formats.write import table_writer
from fairloop.metrics import changes as price
from fairloop.metrics.sums import Gauge
from fairloop.metrics.tally import Tally
from fairloop.strategies.labelled import Context
from fairloop.strategies.own import OwnRule
from fairloop.strategies.registry import Fitting, Strategy
from fairloop.strategies.rules import Keep, Rule
from fairloop.study.evaluate import Evaluation, Job, curves_of, evaluate
from fairloop.study.frontier import frontier_rows, sweep
from fairloop.study.outcome import describe, to_label
from fairloop.study.plan import Plan
from fairloop.study.sources import Audience, ModelSource, Source, SuppliedSource
from fairloop.study.trainer import Arrays, Trainer

_NONE = Strategy("none")


@dataclass(frozen=True, eq=False)
class Step:
    model: str
    strategies: Sequence[str]
    seed: int
    round: int
    state: Arrays = field(default_factory=dict)  # as the last round left it
    digest: str = ""  # of everything that led to that state
    origins: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # where each ramp starts
    tuned: Mapping[str, Any] = field(default_factory=dict)
    export: Path | None = None


@dataclass(frozen=True, eq=False)
class Done:
    """One strategy's round."""

    record: dict[str, Any]  # plain values, for the run folder
    state: Arrays
    headline: Arrays  # "stage/metric/group"


def take_step(plan: Plan, step: Step, runner: Runner | None = None, progress: Progress = silent) -> dict[str, Done]:
    return _Round(plan, step, runner or Runner(plan.settings.threads), progress).run()


class _Round:
    def __init__(self, plan: Plan, step: Step, runner: Runner, progress: Progress) -> None:
        self.plan, self.step, self.runner, self.progress = plan, step, runner, progress
        settings = self.settings = plan.settings.model_copy(update=step.tuned)
        history, held_out, _ = plan.split(step.seed)
        self.plays, heard = history, None
        self.per_listen = getattr(settings, "plays_per_listen", 0)
        if plan.parts.choice and history is not None:
            parts = tuple(step.state.get(f"heard/{name}") for name in ("data", "indices", "indptr"))
            heard = csr_matrix(parts, history.shape) if step.state else csr_matrix(history.shape, dtype=np.int32)
            self.plays = history + heard * float(self.per_listen)
        self.audience = Audience(plan.data.users, history, held_out, heard)
        plays = None if self.plays is None else popularity(self.plays)
        self.context = Context(plan.data.groups, settings.shown, step.seed, step.round, plays)
        withdrawn = getattr(settings, "stop_after", None) is not None and step.round > settings.stop_after
        self.strategies = {name: _NONE if withdrawn else plan.parts.strategies[name] for name in step.strategies}
        self.ramp = getattr(settings, "ramp", None)
        self.origins = {name: dict(step.origins.get(name, {})) for name in step.strategies}
        self.seconds = dict.fromkeys(("training", "listing"), 0.0)
        self.none_exposure: np.ndarray | None = None

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[what] += time.perf_counter() - start

    def run(self) -> dict[str, Done]:
        """The re-rankers share one source of lists; a strategy that trains has its own."""
        plan, step, settings = self.plan, self.step, self.settings
        rerankers = {name: strategy for name, strategy in self.strategies.items() if not strategy.train}
        sets = [rerankers, *({name: strategy} for name, strategy in self.strategies.items() if strategy.train)]
        done: dict[str, Done] = {}
        if step.model in plan.data.lists:
            done = self.measure(SuppliedSource(self.audience, plan.data.lists[step.model]), rerankers, {})
        else:
            trainer = Trainer(
                plan.parts.models[step.model], settings, self.plays, self.context, step.state, self.progress
            )
            for strategies in filter(None, sets):
                with self.timed("training"):
                    trained, factors = trainer.train(next(iter(strategies.values())))
                sweeps = self.sweeps(strategies)
                lifts = [*(name for strategy in strategies.values() for name in strategy.lifts), *[PROMOTED] * sweeps]
                twice = sweeps or any(self.surveys(strategy) for strategy in strategies.values())
                source = ModelSource(
                    self.audience, trained, plan.data.groups, lifts, settings.depth, settings.exclude, twice
                )
                done |= self.measure(
                    source, strategies, factors if getattr(settings, "retrain", None) == "warm" else {}
                )
        done[step.strategies[0]].record["seconds"] = self.seconds
        return {name: done[name] for name in step.strategies}

    def sweeps(self, strategies: Mapping[str, Strategy]) -> bool:
        return self.settings.frontier and self.step.round == 0 and "none" in strategies

    def surveys(self, strategy: Strategy) -> bool:
        return strategy.goal_metric == "exposure" or bool(strategy.goals and self.ramp and self.step.round == 0)

    def fitting(self, name: str, strategy: Strategy, curve: Any) -> Fitting:
        strength = min(Fraction(1), Fraction(self.step.round + 1, self.ramp or 1))
        goals = dict(strategy.goals)
        for kind, (group, goal) in enumerate(strategy.goals.items() if strength < 1 else ()):
            if self.step.round == 0:
                self.origins[name][group] = getattr(curve(tuple(goals)), str(strategy.goal_metric))(kind)
            origin = min(goal, Fraction(int(self.origins[name][group] * 10**9), 10**9))
            goals[group] = origin + strength * (goal - origin)
        return Fitting(self.context, curve, float(strength), goals)

    def measure(self, source: Source, strategies: Mapping[str, Strategy], factors: Arrays) -> dict[str, Done]:
        plan, settings = self.plan, self.settings
        shown = min(settings.shown, source.longest)
        cutoffs = tuple(sorted({min(k, source.longest) for k in (*settings.k, shown)}))
        gauge = Gauge(
            plan.data.groups,
            cutoffs,
            shown,
            self.context.popularity,
            self.per_listen,
            drop_heard=settings.exclude == "heard",
            own=plan.parts.metrics,
            keep_listeners=bool(self.step.export),
        )
        with self.timed("listing"), ExitStack() as files:
            curve = curves_of(source, self.context, self.runner, self.progress)
            fittings = {name: self.fitting(name, strategy, curve) for name, strategy in strategies.items()}
            rules = {name: strategy.fit(fittings[name]) for name, strategy in strategies.items()}
            swept = sweep(curve((PROMOTED,)), source.longest) if self.sweeps(strategies) else {}
            curve.cache_clear()  # type: ignore[attr-defined]
            choice = plan.parts.choice if self.step.round < plan.rounds[-1] else None
            exported = (plan.data.catalogue, ",", source.longest) if self.step.export else ()
            job = Job(source, self.context, gauge, rules, swept, choice, *exported)
            evaluation = evaluate(
                job, self.runner, self.exporter(files, list(rules)) if exported else None, self.progress
            )
        organic = evaluation.organic.rows(plan.data.catalogue)
        return {name: self.conclude(name, fittings[name], rules[name], evaluation, organic, factors) for name in rules}

    def exporter(self, files: ExitStack, names: Sequence[str]) -> Any:
        step, writers = self.step, {}
        assert step.export
        for name in names:
            model, strategy = slug(step.model, self.plan.models), slug(name, list(self.plan.parts.strategies))
            folder = step.export / f"seed-{step.seed}" / f"round-{step.round}"
            writers[name] = [
                files.enter_context(table_writer(folder / f"{model}.{strategy}.{what}.csv"))
                for what in ("lists", "listeners")
            ]

        def write(name: str, pieces: tuple[Any, ...]) -> None:
            for writer, piece in zip(writers[name], pieces, strict=True):
                writer(piece)

        return write

    def conclude(
        self, name: str, fitting: Fitting, rule: Rule, evaluation: Evaluation, organic: list[Any], factors: Arrays
    ) -> Done:
        catalogue, outcome = self.plan.data.catalogue, evaluation.shown[name]
        rows = organic if isinstance(rule, Keep) else outcome.tally.rows(catalogue)
        record: dict[str, Any] = {
            "rows": {"shown": rows, "organic": organic},
            "outcome": describe(self.strategies[name], fitting.goals, outcome, rows, self.context),
            "origins": self.origins[name],
            "tables": self.tables(name, outcome.tally, evaluation) if self.step.round == 0 else {},
        }
        if self.step.round == 0:
            record["left_out"] = outcome.tally.left_out(len(self.audience.users))
            record["outcome"]["rule"] = None if isinstance(rule, OwnRule) else rule.model_dump(mode="json")
        stages = (
            {"shown": outcome.tally, "organic": evaluation.organic} if self.step.round else {"shown": outcome.tally}
        )
        headline = {
            f"{stage}/{key}": values for stage, tally in stages.items() for key, values in tally.headline().items()
        }
        state: Arrays = {}
        if outcome.played and self.audience.heard is not None:
            played = np.concatenate(outcome.played, axis=1)
            heard = self.audience.heard + csr_matrix(
                (np.ones(played.shape[1], np.int32), played), self.audience.heard.shape
            )
            state = {f"heard/{part}": getattr(heard, part) for part in ("data", "indices", "indptr")} | factors
            record["digest"] = hashlib.sha256(
                repr((self.step.digest, sorted(factors))).encode() + played.tobytes()
            ).hexdigest()
        return Done(record, state, headline)

    def tables(self, name: str, tally: Tally, evaluation: Evaluation) -> dict[str, list[dict[str, Any]]]:
        catalogue = self.plan.data.catalogue
        exposure = price.artist_exposure(tally.exposure, catalogue)
        tables = {"places": list(price.by_place(tally)), "concentration": list(price.concentration(tally))}
        if name == "none":  # which always comes first
            self.none_exposure = exposure
            tables["frontier"] = list(frontier_rows(evaluation.sweep, catalogue))
            if (self.step.model, self.step.seed) == (self.plan.models[0], self.plan.seeds[0]):
                tables["to-label"] = to_label(exposure, self.context.popularity, catalogue)
        assert self.none_exposure is not None
        return tables | {"artists": list(price.movers(exposure, self.none_exposure, catalogue))}
