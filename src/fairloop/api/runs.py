"""What `audit`, `simulate`, `demo` and `reproduce` all do: from the options to a finished run."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from fairloop.api.inputs import dataset_of, inputs_of, require_labels, settled
from fairloop.api.result import Result
from fairloop.clicks.choosing import folders_named
from fairloop.core.config.given import FilePath, Input
from fairloop.core.config.settings import RunSettings
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.system.files import output_path, scratch
from fairloop.core.system.progress import Progress
from fairloop.report.facts.lasting import write_lasting
from fairloop.report.facts.requirements import check_requirements
from fairloop.runs.files import EXPORT, is_generated
from fairloop.runs.folder import RunFolder, locked
from fairloop.runs.records import Comparison
from fairloop.runs.run import Run
from fairloop.study.cluster import open_runner
from fairloop.study.log import read_log
from fairloop.study.loop.driver import Driver
from fairloop.study.planning.describe import describe_run
from fairloop.study.planning.grid import grid
from fairloop.study.planning.plan import Plan, columns_to_read
from fairloop.study.planning.scenario import Scenario
from fairloop.study.results import write_results


def execute(
    kind: type[RunSettings],
    plays: Input | Dataset | None,
    options: Mapping[str, object],
    output: FilePath | None,
    progress: Progress,
    *,
    command_line: str | None = None,
    conclude: Callable[[Run, RunFolder], Comparison] | None = None,
) -> Result:
    """`conclude` sets the results beside a paper's."""
    started = time.perf_counter()
    plays, settings = settled(kind, plays, options)
    require_labels(settings)
    scenarios = [Scenario.of_run(varied, plays is not None, name) for name, varied in grid(settings).items()]
    export = settings.export_format or ("csv" if settings.export else None)
    if output is None and export:
        raise FairloopError("export writes into the run folder. Give one with output=.")
    if output:
        from fairloop.report.drawing.figures import prepare_bundle

        prepare_bundle()
    with ExitStack() as stack:
        # Without an output, a cluster's workers still need a folder that they can see.
        path = output_path(output) if output else stack.enter_context(scratch(Path() if settings.remote else None))
        if path.resolve() in folders_named(settings.attention):
            raise FairloopError(f"--attention reads {path}, which this run would replace. Choose another with -o.")
        stack.enter_context(locked(path))
        folder = RunFolder(path, settings.overwrite, inputs_of(plays, settings))
        runner = stack.enter_context(open_runner(settings.scheduler, settings.threads, path / EXPORT))
        data = dataset_of(plays, settings, columns_to_read(settings, scenarios), runner, progress)
        plan = Plan.of(settings, scenarios, data, runner)
        del data  # the plan has what is left of it after the filter
        record = describe_run(plays, settings, plan)
        record.command_line = command_line or record.command_line
        record.generated = any(
            is_generated(Path(reading.name)) for reading in record.inputs if reading.role != "labels"
        )
        check_requirements(record)
        folder.begin(record)
        reading = time.perf_counter() - started
        driver = Driver(plan.with_taste(progress), folder, runner, progress, export)
        driver.run()
        measured = time.perf_counter()
        of_log = read_log(plan, bool(settings.reading.clicks), runner)
        learning = time.perf_counter() - measured
        record = write_results(driver, record, of_log)
        record.timings |= {"learning": round(learning, 3)} if of_log.clicks else {}
        record.timings |= {"reading": round(reading, 3), "total": round(time.perf_counter() - started, 3)}
        run = Run.of(record, folder.files.staged)
        record.study = conclude(run, folder) if conclude else None
        if output:
            from fairloop.report.page import write_report

            write_lasting(run, folder.files.staged)
            write_report(run, folder.files.staged, settings.figures, progress)
        folder.finish(record)
    return Result(run, path if output else None)
