"""Running the steps of an audit or a simulation, round by round. It alone writes the progress."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain

import numpy as np

from fairloop.clicks.forecast import model_noise
from fairloop.core.progress import Progress, silent
from fairloop.core.runner import Runner
from fairloop.models.registry import Model
from fairloop.runs.folder import RunFolder
from fairloop.runs.records import BASE, Arm, ArmRound, RoundRecord, Tuned
from fairloop.strategies.strategy import NONE
from fairloop.study.compare import compare
from fairloop.study.export import Export
from fairloop.study.organic import organic_listens
from fairloop.study.plan import Plan, trainings
from fairloop.study.state import Listens, LoopState
from fairloop.study.step import ArmResult, Step, StepResult, take_step, training_key
from fairloop.study.tune import tune


class Driver:
    def __init__(self, plan: Plan, folder: RunFolder, runner: Runner, progress: Progress, export: str | None) -> None:
        self.plan, self.folder, self.runner, self.progress = plan, folder, runner, progress
        self.export = Export(folder.files.staged_export.resolve(), export) if export else None
        self.tuned: dict[tuple[str, str, int], Tuned] = {}  # by scenario, model and seed

    def record(self, seed: int, round: int) -> RoundRecord:
        return self.folder.record(f"{seed}-{round}", RoundRecord)

    def run(self) -> None:
        plan, runner = self.plan, self.runner
        self._tune()
        if self.export:
            self.export.write_inputs(plan)
        left = {round: [seed for seed in plan.seeds if not self.folder.has(f"{seed}-{round}")] for round in plan.rounds}
        self._announce([round for round, seeds in left.items() for _ in seeds])
        task = "simulating" if plan.base.loop else "auditing"
        total, finished = sum(len(seeds) * len(plan.arms(round)) for round, seeds in left.items()), 0
        shared = runner.share(plan) if plan.base.models else None
        watched = silent if runner.distributed else self.progress
        for round in filter(left.get, plan.rounds):
            self.progress(task, finished, total)
            last = {seed: self._last(seed, round) for seed in left[round]}
            groups = {seed: self._groups(seed, round, last[seed]) for seed in last}

            def steps(seed: int, supplied: bool, round: int = round) -> Iterator[Step]:
                for key, arms in groups[seed].items():  # noqa: B023 (used within its round)
                    if (arms[0].model in plan.data.lists) == supplied:
                        yield self._step(arms, seed, round, key, last[seed])  # noqa: B023

            # A model's step stays on one worker; supplied lists spread their blocks over them all.
            trained = runner.map_heavy(
                take_step, ((shared, step, None, watched) for seed in last for step in steps(seed, False))
            )
            for seed in last:
                results: list[StepResult] = []
                here = (take_step(plan, step, runner, self.progress) for step in steps(seed, True))
                for _, result in zip(groups[seed], chain(here, trained), strict=False):
                    results.append(result)
                    finished += len(result.arms)
                    self.progress(task, finished, total)
                self._save(seed, round, results, last[seed])

    def _announce(self, rounds: Sequence[int]) -> None:
        if self.plan.base.loop:
            count, scenarios = sum(map(cache(partial(trainings, self.plan)), rounds)), len(self.plan.scenarios)
            where = f" in {scenarios} scenarios" * (scenarios > 1)
            logging.getLogger("fairloop").info("This takes at most %s trainings%s.", f"{count:,}", where)

    def _tune(self) -> None:
        plan, folder = self.plan, self.folder
        for seed in plan.seeds:
            training, _, times = plan.split(seed) if self._tunable() else (None, None, None)
            asked: list[object] = []  # so that scenarios which would tune alike do so once
            for scenario, model, shown in self._tunable():
                question = model.name, model.options, model.grid, shown
                asked += [question] * (question not in asked)
                if not folder.has(name := f"tuned-{seed}-{asked.index(question)}"):
                    folder.save(name, tune(model, plan.data, training, times, shown, seed, plan.threads, self.progress))
                self.tuned[scenario, model.name, seed] = folder.record(name, Tuned)

    def _tunable(self) -> list[tuple[str, Model, int]]:
        scenarios = [scenario for scenario in self.plan.scenarios.values() if scenario.tune]
        return [
            (one.name, model, one.listing.shown) for one in scenarios for model in one.models.values() if model.grid
        ]

    def _tuned(self, arm: Arm, seed: int) -> Mapping[str, float]:
        tuned = self.tuned.get((arm.scenario, arm.model, seed))
        return tuned.settings if tuned else {}

    def _last(self, seed: int, round: int) -> dict[Arm, ArmRound]:
        """Without the rows, which the next round does not need."""
        arms = self.record(seed, round - 1).arms if round else []
        return {
            one.arm: ArmRound(
                arm=one.arm, rows={}, outcome=one.outcome, origins=one.origins, heard=one.heard, organic=one.organic
            )
            for one in arms
        }

    def _groups(self, seed: int, round: int, last: Mapping[Arm, ArmRound]) -> dict[str, list[Arm]]:
        """The loops that share a step, by its key."""
        groups = defaultdict(list)
        for arm in self.plan.arms(round):
            scenario = self.plan.scenarios[arm.scenario]
            own = scenario.models.get(arm.model)
            model = own.with_options(self._tuned(arm, seed)) if own else arm.model
            groups[training_key(scenario, model, seed, round, last.get(arm))].append(arm)
        return groups

    def _step(self, arms: Sequence[Arm], seed: int, round: int, key: str, last: Mapping[Arm, ArmRound]) -> Step:
        tuned = self._tuned(arms[0], seed)
        if round == 0:
            return Step(arms, seed, round, key, tuned, export=self.export)
        heard, loop = last[arms[0]].heard, self.plan.scenarios[arms[0].scenario].loop
        stored = self.folder.arrays(f"factors-{heard[-1]}") if loop and loop.learning.warm else {}
        factors = {
            name[:-6]: (values, stored[f"{name[:-6]}/items"])
            for name, values in stored.items()
            if name.endswith("/users")
        }
        listens, organic = (
            [Listens(**self.folder.arrays(f"listens-{digest}")) for digest in digests]
            for digests in (heard, last[arms[0]].organic)
        )
        state = LoopState(listens, organic, factors)
        return Step(arms, seed, round, key, tuned, state, {arm: last[arm].origins for arm in arms}, self.export)

    def _save(self, seed: int, round: int, steps: Sequence[StepResult], last: Mapping[Arm, ArmRound]) -> None:
        """The record is written last, so a round that has one has its arrays too."""
        results = {result.record.arm: result for step in steps for result in step.arms}
        for result in {(result.digest, bool(result.factors)): result for result in results.values()}.values():
            self._save_state(result.digest, result)
        for arm, result in results.items():
            result.record.heard = [*(last[arm].heard if round else ()), result.digest]
        self._add_organic(seed, round, results, last)
        compare(results, self.plan, seed, round)
        if round == 0:
            base = [results[arm].artist_exposure for arm in self.plan.arms(0) if arm.scenario == BASE]
            self.folder.save_arrays(f"artists-{seed}", {"exposure": base, **_clicks_to_store(results, self.plan)})
        seconds = sum((step.seconds for step in steps), Counter[str]())
        arms = [results[arm].record for arm in self.plan.arms(round)]
        self.folder.save(f"{seed}-{round}", RoundRecord(arms=arms, seconds=dict(seconds)))
        for earlier in last.values():
            self.folder.drop_arrays(f"factors-{earlier.heard[-1]}")

    def _add_organic(
        self, seed: int, round: int, results: Mapping[Arm, ArmResult], last: Mapping[Arm, ArmRound]
    ) -> None:
        """Their number goes by the listens under `none`, so that they are the same under every strategy."""
        plan, drawn = self.plan, dict[int, Listens]()
        for arm, result in results.items():
            loop, none, organic = plan.scenarios[arm.scenario].loop, results[arm._replace(strategy=NONE.name)], None
            if loop and loop.listening.organic and none.listens and plan.organic:
                count = int(len(none.listens.items) * loop.listening.organic / (1 - loop.listening.organic) + 0.5)
                digest = f"organic_{seed}_{round}_{count}"
                if count not in drawn:
                    drawn[count] = organic_listens(plan.organic, count, seed, round, plan.threads)
                    self.folder.save_arrays(f"listens-{digest}", drawn[count]._asdict())
                organic, result.record.organic = drawn[count], [*(last[arm].organic if round else ()), digest]
            if self.export and result.listens:
                self.export.write_played(plan, arm, seed, round, result.listens, organic)

    def _save_state(self, digest: str, result: ArmResult) -> None:
        if result.listens is None:
            return
        self.folder.save_arrays(f"listens-{digest}", result.listens._asdict())
        if result.factors:
            sides = {f"{key}/users": users for key, (users, _) in result.factors.items()}
            sides |= {f"{key}/items": items for key, (_, items) in result.factors.items()}
            self.folder.save_arrays(f"factors-{digest}", sides)


def _clicks_to_store(results: Mapping[Arm, ArmResult], plan: Plan) -> dict[str, np.ndarray]:
    """By the place of each loop that has a forecast: the artists' clicks under `none`, under it, and the noise."""
    stored = {}
    for number, arm in enumerate(arm for arm in plan.arms(0) if arm.scenario == BASE):
        if (own := results[arm].clicks) and (none := results[arm._replace(strategy=NONE.name)].clicks):
            noise = model_noise(own.of_artists - none.of_artists)
            stored[f"clicks-{number}"] = np.array([none.of_artists[:, 0], own.of_artists[:, 0], noise])
    return stored
