"""Running the steps of an audit or a simulation, round by round. It alone writes the progress and the tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from fairloop.core.progress import Progress, silent
from fairloop.core.runner import Runner
from fairloop.formats.spreadsheet import write_table
from fairloop.formats.write import write_plays
from fairloop.metrics.changes import changes
from fairloop.runs.folder import RunFolder
from fairloop.runs.run import TABLES
from fairloop.study.plan import Plan
from fairloop.study.step import Done, Step, take_step
from fairloop.study.trainer import Arrays
from fairloop.study.tune import tune


class Driver:
    def __init__(self, plan: Plan, folder: RunFolder, runner: Runner, progress: Progress) -> None:
        self.plan, self.folder, self.runner, self.progress = plan, folder, runner, progress
        self.strategies = list(plan.parts.strategies)
        self.arms = list(product(plan.models, self.strategies, plan.seeds))
        self.export = folder.files.staged_export.resolve() if plan.settings.export else None
        self.tuned: dict[int, dict[str, Any]] = {}

    def name(self, model: str, strategy: str, seed: int, round: int) -> str:
        return f"{self.plan.models.index(model)}-{self.strategies.index(strategy)}-{seed}-{round}"

    def run(self) -> None:
        plan, runner = self.plan, self.runner
        self.prepare_seeds()
        left = {round: sum(not self.folder.has(self.name(*arm, round)) for arm in self.arms) for round in plan.rounds}
        task, total, finished = "simulating" if plan.parts.choice else "auditing", sum(left.values()), 0
        shared = runner.share(plan) if plan.parts.models else None
        watched = silent if runner.distributed else self.progress
        for round in filter(left.get, plan.rounds):
            self.progress(task, finished, total)
            groups = list(self.groups(round))
            supplied = [group for group in groups if group[0] in plan.data.lists]
            trained = [group for group in groups if group not in supplied]
            # Supplied lists spread their blocks over the workers; a model's step stays on one.
            here = (take_step(plan, self.step(*group, round), runner, self.progress) for group in supplied)
            there = runner.map_heavy(
                take_step, ((shared, self.step(*group, round), None, watched) for group in trained)
            )
            for some, results in (supplied, here), (trained, there):
                for (model, _, seed), done in zip(some, results, strict=True):
                    self.save(model, seed, round, done)
                    finished += len(done)
                    self.progress(task, min(finished, total), total)
            for arm in self.arms:
                self.folder.drop_arrays(self.name(*arm, round - 1))

    def prepare_seeds(self) -> None:
        plan, folder = self.plan, self.folder
        for seed in plan.seeds:
            if plan.settings.tune:
                if not folder.has(f"tuned-{seed}"):
                    plays, _, times = plan.split(seed)
                    folder.save(f"tuned-{seed}", tune(plan.data, plays, times, plan.settings, seed, self.progress))
                self.tuned[seed] = folder.record(f"tuned-{seed}")
            if self.export:
                for name, plays in zip(("train", "test"), plan.split(seed)[:2], strict=True):
                    if plays is not None:
                        write_plays(self.export / f"seed-{seed}" / f"{name}.csv", plays, plan.data)

    def groups(self, round: int) -> Iterator[tuple[str, list[str], int]]:
        """The strategies that share a step. One that was cut short is taken again whole, so its bits are the same."""
        for seed, model in product(self.plan.seeds, self.plan.models):
            alike = defaultdict(list)
            for strategy in self.strategies:
                digest = self.folder.record(self.name(model, strategy, seed, round - 1))["digest"] if round else ""
                alike[digest].append(strategy)
            for strategies in alike.values():
                if not all(self.folder.has(self.name(model, strategy, seed, round)) for strategy in strategies):
                    yield model, strategies, seed

    def step(self, model: str, strategies: list[str], seed: int, round: int) -> Step:
        tuned = self.tuned[seed]["settings"] if self.tuned else {}
        if round == 0:
            return Step(model, strategies, seed, round, tuned=tuned, export=self.export)
        names = {strategy: self.name(model, strategy, seed, round - 1) for strategy in strategies}
        last = {strategy: self.folder.record(name) for strategy, name in names.items()}
        state, digest = self.folder.arrays(names[strategies[0]], "state/"), last[strategies[0]]["digest"]
        return Step(
            model,
            strategies,
            seed,
            round,
            state,
            digest,
            {s: record["origins"] for s, record in last.items()},
            tuned,
            self.export,
        )

    def save(self, model: str, seed: int, round: int, done: dict[str, Done]) -> None:
        none = (
            done["none"].headline
            if "none" in done
            else self.folder.arrays(self.name(model, "none", seed, round), "headline/")
        )
        for strategy, result in done.items():
            record, arrays = result.record, {f"state/{key}": values for key, values in result.state.items()}
            if strategy != "none":
                record["tables"]["changes"] = [
                    {"stage": stage, **change}
                    for stage in ("shown", "organic")
                    for change in changes(
                        _stage(result.headline, stage), _stage(none, stage), record["outcome"]["shown"]
                    )
                ]
            elif round:
                arrays |= {f"headline/{key}": values for key, values in none.items()}
            self.folder.save(self.name(model, strategy, seed, round), record, arrays)

    def write_tables(self) -> dict[str, Any]:
        """Derive the tables from the rounds' records, and return the rest of run.json."""
        rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        outcomes, left_out, counts = [], [], {}
        seconds: Counter[str] = Counter()

        def metrics() -> Iterator[tuple[Any, ...]]:
            for (model, strategy, seed), round in product(self.arms, self.plan.rounds):
                record = self.folder.record(self.name(model, strategy, seed, round))
                key = {"model": model, "strategy": strategy, "seed": seed, "round": round}
                yield from ((*key.values(), stage, *row) for stage, some in record["rows"].items() for row in some)
                for table, some in record["tables"].items():
                    rows[table] += [key | row for row in some]
                outcomes.append(key | record["outcome"])
                left_out.extend([key | {"listeners": record["left_out"]}] if round == 0 else [])
                seconds.update(record.get("seconds", {}))

        for table, names in TABLES.items():  # metrics come first, and reading them gathers the others
            columns = names.split()
            blank = self.plan.data.groups.attribute.split(",") if table == "to-label" else []
            lines = (
                metrics()
                if table == "metrics"
                else ([row.get(column) for column in columns] + [None] * len(blank) for row in rows[table])
            )
            counts[table] = write_table(self.folder.files.staged / f"{table}.csv", columns + blank, lines)
        timings = {name: float(f"{value:.4g}") for name, value in seconds.items()}
        return {"outcomes": outcomes, "left_out": left_out, "tuned": self.tuned, "rows": counts, "timings": timings}


def _stage(headline: Arrays, stage: str) -> Arrays:
    return {key.removeprefix(f"{stage}/"): values for key, values in headline.items() if key.startswith(f"{stage}/")}
