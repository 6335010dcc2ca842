"""Running the steps of an audit or a simulation, round by round. It alone writes the progress."""

import logging
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import groupby, islice, starmap
from operator import itemgetter
from threading import Event
from typing import NamedTuple

import numpy as np

from fairloop.clicks.forecast import model_noise
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.runner import Runner
from fairloop.core.system.threads import workers
from fairloop.models.registry import Model
from fairloop.runs.folder import RunFolder
from fairloop.runs.records import BASE, Branch, BranchRound, RoundRecord, Tuned
from fairloop.strategies.strategy import NONE
from fairloop.study.listing.tune import tune
from fairloop.study.loop.compare import compare
from fairloop.study.loop.export import Export
from fairloop.study.loop.organic import organic_listens
from fairloop.study.loop.state import FactorPairs, Listens, LoopState
from fairloop.study.loop.step import BranchResult, Step, StepResult, take_step, training_key
from fairloop.study.planning.memory import steps_at_once
from fairloop.study.planning.plan import Plan, trainings

_LISTENS_KEPT = 20_000_000  # in memory, roughly; each round would otherwise read all earlier ones again


class _Start(NamedTuple):
    """Where the loops of one seed stand before a round."""

    seed: int
    round: int
    last: Mapping[Branch, BranchRound]  # the round before
    sharing: Mapping[str, Sequence[Branch]]  # the loops that share a step, by its key


class Driver:
    def __init__(self, plan: Plan, folder: RunFolder, runner: Runner, progress: Progress, export: str | None) -> None:
        self.plan, self.folder, self.runner, self.progress = plan, folder, runner, progress
        self.export = Export(folder.files.staged_export.resolve(), export) if export else None
        self.tuned: dict[tuple[str, str, int], Tuned] = {}  # by scenario, model and seed
        rounds_kept = _LISTENS_KEPT // (len(plan.data.users) * plan.base.listing.shown)
        self._listens = lru_cache(rounds_kept)(self._read_listens)

    def record(self, seed: int, round: int) -> RoundRecord:
        return self.folder.record(f"{seed}-{round}", RoundRecord)

    def run(self) -> None:
        """Take every round that the folder does not hold yet. Each needs the one before it, of the same seed."""
        plan = self.plan
        self._tune()
        if self.export:
            self.export.write_inputs(plan)
        to_do = [
            (seed, round) for round in plan.rounds for seed in plan.seeds if not self.folder.has(f"{seed}-{round}")
        ]
        self._announce([round for _, round in to_do])
        task, total = (
            "simulating" if plan.base.loop else "auditing",
            sum(len(plan.branches(round)) for _, round in to_do),
        )
        finished = 0
        self.progress(task, finished, total)
        shared_plan = self.runner.share(plan) if plan.base.models else None
        for round, of_round in groupby(to_do, key=itemgetter(1)):
            starts = [self._start_of(seed, round) for seed, _ in of_round]
            with closing(self._take_steps(starts, shared_plan)) as results:
                for start in starts:
                    of_seed = []
                    for result in islice(results, len(start.sharing)):
                        of_seed.append(result)
                        finished += len(result.branches)
                        self.progress(task, finished, total)
                    self._save(start.seed, round, of_seed, start.last)

    def _start_of(self, seed: int, round: int) -> _Start:
        last = self._last(seed, round)
        return _Start(seed, round, last, self._sharing_a_step(seed, round, last))

    def _take_steps(self, starts: Sequence[_Start], shared_plan: object) -> Generator[StepResult]:
        """The results of one round, seed after seed. The steps of all seeds are handed out at once, for a cluster.

        A model's step stays on one worker. That of supplied lists is taken here, and spreads its blocks over them all.
        """
        plan, supplied = self.plan, self.plan.data.lists
        every = [
            (start, key, branches[0].model in supplied) for start in starts for key, branches in start.sharing.items()
        ]
        of_models = [(start, key) for start, key, is_supplied in every if not is_supplied]
        with closing(self._train(starmap(self._step, of_models), len(of_models), shared_plan)) as trained:
            for start, key, is_supplied in every:
                yield (
                    take_step(plan, self._step(start, key), self.runner, self.progress)
                    if is_supplied
                    else next(trained)
                )

    def _train(self, steps: Iterable[Step], count: int, shared_plan: object) -> Generator[StepResult]:
        """The results of `count` steps of models, in order."""
        plan, runner = self.plan, self.runner
        sizes = len(plan.data.users), len(plan.data.catalogue.items)
        at_once = min(count, steps_at_once(plan.scenarios.values(), *sizes, plan.threads))
        if at_once > 1 and not runner.distributed:
            yield from _side_by_side(plan, steps, at_once)
        else:
            progress = silent if runner.distributed else self.progress
            yield from runner.map_heavy(take_step, ((shared_plan, step, None, progress) for step in steps))

    def _announce(self, rounds: Sequence[int]) -> None:
        if self.plan.base.loop:
            count, scenarios = sum(map(cache(partial(trainings, self.plan)), rounds)), len(self.plan.scenarios)
            where = f" in {scenarios} scenarios" if scenarios > 1 else ""
            logging.getLogger("fairloop").info("This takes at most %s trainings%s.", f"{count:,}", where)

    def _tune(self) -> None:
        plan, folder = self.plan, self.folder
        for seed in plan.seeds:
            training, _, times = plan.split(seed) if self._tunable() else (None, None, None)
            asked: list[object] = []  # so that scenarios which would tune alike do so once
            for scenario, model, shown in self._tunable():
                question = model.name, model.options, model.grid, shown
                if question not in asked:
                    asked.append(question)
                if not folder.has(name := f"tuned-{seed}-{asked.index(question)}"):
                    folder.save(name, tune(model, plan.data, training, times, shown, seed, plan.threads, self.progress))
                self.tuned[scenario, model.name, seed] = folder.record(name, Tuned)

    def _tunable(self) -> list[tuple[str, Model, int]]:
        scenarios = [scenario for scenario in self.plan.scenarios.values() if scenario.tune]
        return [
            (scenario.name, model, scenario.listing.shown)
            for scenario in scenarios
            for model in scenario.models.values()
            if model.grid
        ]

    def _tuned(self, branch: Branch, seed: int) -> Mapping[str, float]:
        tuned = self.tuned.get((branch.scenario, branch.model, seed))
        return tuned.settings if tuned else {}

    def _last(self, seed: int, round: int) -> dict[Branch, BranchRound]:
        """Without the rows, which the next round does not need."""
        branches = self.record(seed, round - 1).branches if round else []
        return {
            ended.branch: BranchRound(
                branch=ended.branch,
                rows={},
                outcome=ended.outcome,
                origins=ended.origins,
                heard=ended.heard,
                organic=ended.organic,
            )
            for ended in branches
        }

    def _sharing_a_step(self, seed: int, round: int, last: Mapping[Branch, BranchRound]) -> dict[str, list[Branch]]:
        """Until a strategy changes what anybody plays, its loop equals that of `none`, and one step serves both."""
        groups = defaultdict(list)
        for branch in self.plan.branches(round):
            scenario = self.plan.scenarios[branch.scenario]
            chosen = scenario.models.get(branch.model)
            model = chosen.with_options(self._tuned(branch, seed)) if chosen else branch.model
            pasts = [last[loop] for loop in (branch, *self.plan.followed(branch, round))] if round else []
            groups[training_key(scenario, model, seed, round, pasts)].append(branch)
        return groups

    def _step(self, start: _Start, key: str) -> Step:
        seed, round, last, branches = start.seed, start.round, start.last, start.sharing[key]
        tuned = self._tuned(branches[0], seed)
        if round == 0:
            return Step(branches, seed, round, key, tuned, export=self.export)
        state = self._state(last[branches[0]])
        if (loop := self.plan.scenarios[branches[0].scenario].loop) and loop.learning.warm:
            state = replace(state, factors=self._factors(state.digest))
        origins = {branch: last[branch].origins for branch in branches}
        needed = [
            other
            for branch in branches
            for other in (*self.plan.rivals(branch, round), *self.plan.followed(branch, round))
        ]
        others = {other: self._state(last[other]) for other in needed}
        return Step(branches, seed, round, key, tuned, state, origins, self.export, others)

    def _state(self, last: BranchRound) -> LoopState:
        listens, organic = list(map(self._listens, last.heard)), list(map(self._listens, last.organic))
        return LoopState(listens, organic, digest=last.heard[-1])

    def _read_listens(self, digest: str) -> Listens:
        return Listens(**self.folder.arrays(f"listens-{digest}"))

    def _factors(self, digest: str) -> FactorPairs:
        stored = self.folder.arrays(f"factors-{digest}")
        fits = {name.partition("/")[0] for name in stored}
        return {fit: (stored[f"{fit}/users"], stored[f"{fit}/items"]) for fit in sorted(fits)}

    def _save(self, seed: int, round: int, steps: Sequence[StepResult], last: Mapping[Branch, BranchRound]) -> None:
        """The record is written last, so a round that has one has its arrays too."""
        results = {result.record.branch: result for step in steps for result in step.branches}
        for result in {(result.digest, bool(result.factors)): result for result in results.values()}.values():
            self._save_state(result.digest, result)
        for branch, result in results.items():
            result.record.heard = [*(last[branch].heard if round else ()), result.digest]
        self._add_organic(seed, round, results, last)
        compare(results, self.plan, seed, round)
        if round == 0:
            base = [results[branch].artist_exposure for branch in self.plan.branches(0) if branch.scenario == BASE]
            self.folder.save_arrays(f"artists-{seed}", {"exposure": base, **_clicks_to_store(results, self.plan)})
        seconds = sum((step.seconds for step in steps), Counter[str]())
        branches = [results[branch].record for branch in self.plan.branches(round)]
        self.folder.save(f"{seed}-{round}", RoundRecord(branches=branches, seconds=dict(seconds)))
        for earlier in last.values():
            self.folder.drop_arrays(f"factors-{earlier.heard[-1]}")

    def _add_organic(
        self, seed: int, round: int, results: Mapping[Branch, BranchResult], last: Mapping[Branch, BranchRound]
    ) -> None:
        """Their number goes by the listens under `none`, so that they are the same under every strategy."""
        plan, drawn = self.plan, dict[int, Listens]()
        for branch, result in results.items():
            loop, none, organic = (
                plan.scenarios[branch.scenario].loop,
                results[branch._replace(strategy=NONE.name)],
                None,
            )
            if loop and loop.listening.organic and none.listens and plan.organic:
                count = int(len(none.listens.items) * loop.listening.organic / (1 - loop.listening.organic) + 0.5)
                digest = f"organic_{seed}_{round}_{count}"
                if count not in drawn:
                    drawn[count] = organic_listens(plan.organic, count, seed, round, plan.threads)
                    self.folder.save_arrays(f"listens-{digest}", drawn[count]._asdict())
                organic, result.record.organic = drawn[count], [*(last[branch].organic if round else ()), digest]
            if self.export and result.listens:
                self.export.write_played(plan, branch, seed, round, result.listens, organic)

    def _save_state(self, digest: str, result: BranchResult) -> None:
        if result.listens is None:
            return
        self.folder.save_arrays(f"listens-{digest}", result.listens._asdict())
        if result.factors:
            sides = {f"{key}/users": users for key, (users, _) in result.factors.items()}
            sides |= {f"{key}/items": items for key, (_, items) in result.factors.items()}
            self.folder.save_arrays(f"factors-{digest}", sides)


def _side_by_side(plan: Plan, steps: Iterable[Step], at_once: int) -> Generator[StepResult]:
    """The steps share any --threads. After an error or an interruption, each stops at its next progress."""
    plan, stopped = replace(plan, threads=plan.threads and plan.threads // at_once), Event()

    def stop_if_told(task: str, done: float, total: float | None) -> None:
        if stopped.is_set():
            raise CancelledError

    with workers(at_once) as pool:
        try:
            yield from pool.map(lambda step: take_step(plan, step, None, stop_if_told), steps)
        finally:
            stopped.set()


def _clicks_to_store(results: Mapping[Branch, BranchResult], plan: Plan) -> dict[str, np.ndarray]:
    """By the place of each loop that has a forecast: the artists' clicks under `none`, under it, and the noise."""
    stored = {}
    for number, branch in enumerate(branch for branch in plan.branches(0) if branch.scenario == BASE):
        if (clicks := results[branch].clicks) and (none := results[branch._replace(strategy=NONE.name)].clicks):
            noise = model_noise(clicks.of_artists - none.of_artists)
            stored[f"clicks-{number}"] = np.array([none.of_artists[:, 0], clicks.of_artists[:, 0], noise])
    return stored
