"""`audit`, `simulate` and `demo`."""

import json
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fairloop.api.data import inputs_of, settled
from fairloop.api.result import Result
from fairloop.core.errors import FairloopError
from fairloop.core.files import output_path, scratch
from fairloop.core.progress import Progress, silent
from fairloop.core.settings import AuditSettings, RunSettings, SimulateSettings
from fairloop.data.generator import generate
from fairloop.runs.files import EXPORT
from fairloop.runs.folder import RunFolder, locked
from fairloop.runs.run import Run
from fairloop.study.cluster import open_runner
from fairloop.study.describe import describe_run, option_words
from fairloop.study.driver import Driver
from fairloop.study.plan import Parts, Plan, dataset_of

Output = str | Path | None
_DEMO = {"rounds": 10, "stop_after": 6, "factors": 32, "epochs": 8, "regularization": 20}


def audit(plays: Any = None, *, output: Output = None, progress: Progress = silent, **options: Any) -> Result:
    """Measure who gets the exposure, and what each strategy would reach and cost.

    `plays`, like `labels`, `test`, `items` and `recs`, is a path or a pandas, Polars or Arrow table. The
    options are those of `fairloop audit`, as keywords. With `output`, the run folder is written there.
    """
    return execute(AuditSettings, plays, options, output, progress)


def simulate(plays: Any, *, output: Output = None, progress: Progress = silent, **options: Any) -> Result:
    """Let simulated listeners follow the recommender, and retrain it on what they play, round after round.

    The arguments are as for `audit`. With `output`, the same call goes on where an interrupted one stopped.
    """
    return execute(SimulateSettings, plays, options, output, progress)


def demo(*, output: Output = None, progress: Progress = silent, **options: Any) -> Result:
    """A short simulation on generated data."""
    data = generate(2000, 1500, 60_000)
    words = [word for name, value in options.items() if name == "strategy" for word in option_words(name, value)]
    extra = {"generated": True, "command_line": shlex.join(["fairloop", "demo", *words])}
    return execute(
        SimulateSettings,
        data.plays_table(),
        {"labels": data.labels_table(), **_DEMO, **options},
        output,
        progress,
        extra,
    )


def execute(
    kind: type[RunSettings],
    plays: Any,
    options: Mapping[str, Any],
    output: Output,
    progress: Progress,
    extra: Mapping[str, Any] | None = None,
    conclude: Callable[[Run, RunFolder], Mapping[str, Any]] | None = None,
) -> Result:
    """`extra` goes into run.json, and so does what `conclude` makes of the results."""
    started = time.perf_counter()
    plays, settings = settled(kind, plays, options)
    parts = Parts.of(settings, plays is not None)
    if output is None and settings.export:
        raise FairloopError("export writes into the run folder. Give one with output=.")
    with ExitStack() as stack:
        # Without an output, a cluster's workers still need a folder that they can see.
        remote = settings.scheduler not in (None, "local")
        path = stack.enter_context(scratch(Path() if remote else None)) if output is None else output_path(output)
        stack.enter_context(locked(path))
        folder = RunFolder(path, settings.overwrite, inputs_of(plays, settings))
        runner = stack.enter_context(open_runner(settings.scheduler, settings.threads, path / EXPORT))
        plan = Plan.of(settings, parts, dataset_of(plays, settings, runner, progress))
        info = describe_run(plays, settings, plan, extra or {})
        folder.begin(info)
        reading = time.perf_counter() - started
        driver = Driver(plan.with_taste(progress), folder, runner, progress)
        driver.run()
        info |= driver.write_tables()
        info["timings"] |= {"reading": round(reading, 3), "total": round(time.perf_counter() - started, 3)}
        run = Run.of(json.loads(json.dumps(info)), folder.files.staged)
        info = {**run.info, **(conclude(run, folder) if conclude else {})}
        if output:
            from fairloop.report.page import write_report

            write_report(Run(info, run.tables), folder.files.staged, settings.figures, progress)
        folder.finish(info)
    return Result(Run({**info, "finished": True}, run.tables), path if output else None)
