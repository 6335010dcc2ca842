"""The commands. Each hands its options to the function of the same name, and shows what comes back."""

import errno
import gc
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

import fairloop
from fairloop.cli.help import in_sections
from fairloop.cli.terminal import say, show_inspection, show_result, show_table, watching
from fairloop.core.config.options import Options, problem_with
from fairloop.core.config.settings import (
    AuditSettings,
    InspectSettings,
    LabelSettings,
    ListSettings,
    RecommendSettings,
    RerankSettings,
    RunSettings,
    SimulateSettings,
)
from fairloop.core.errors import FairloopError
from fairloop.core.system.machine import keep_freed_memory
from fairloop.report.drawing import converter

app = App(
    name="fairloop",
    help="Audit which artists a music recommender exposes, simulate its feedback loop, and mitigate the imbalance.",
    help_format="plaintext",
    help_formatter=in_sections,
    suppress_keyboard_interrupt=False,
    version=lambda: fairloop.__version__,
    default_parameter=Parameter(negative_iterable=(), consume_multiple=False, json_list=False, json_dict=False),
)
Flat = Parameter(name="*", short_alias=lambda field, used: "-n" if field.name == "n" else None)
Folder = Annotated[Path, Parameter(name=["--output", "-o"], help="The run folder to write.")]
ListFile = Annotated[
    Path, Parameter(name=["--output", "-o"], help="The lists to write: .csv, .tsv, .csv.gz, .parquet, or a folder.")
]
Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print one JSON object, and nothing else.")]
Plays = Annotated[str, Parameter(help="A file or folder of plays, or the name of a fetched data set.")]


def _given(settings: Options | None) -> dict[str, Any]:
    return {name: value for name, value in settings if name in settings.model_fields_set} if settings else {}


def _call[R](function: Callable[..., R], first: str | None, settings: Options | None, **more: object) -> R:
    with watching() as progress:
        return function(first, progress=progress, **more, **_given(settings))


def _drawing(settings: RunSettings | None) -> AbstractContextManager[None]:
    """Enter it before the library is first touched, so that the two start side by side."""
    return converter.helper() if not settings or (settings.figures and settings.threads != 1) else nullcontext()


def _conclude(result: fairloop.Result, as_json: bool) -> int:
    """The exit status: 3 where a condition of --require is missed."""
    if as_json:
        print(json.dumps(result.answers | {"folder": str(result.folder)}, indent=2))
    else:
        show_result(result)
    return 0 if result.requirements["met"].all() else 3


def _show_ranked(ranked: fairloop.Ranked, output: Path, settings: ListSettings | None) -> None:
    files = {"Lists": output} | ({"Policy": settings.save_policy, "Offsets": settings.save_offsets} if settings else {})
    say("\n".join([ranked.summary, *(f"{name}: {file}" for name, file in files.items() if file)]))


@app.command(sort_key=0)
def demo(
    *, output: Folder = Path("out/demo"), strategy: tuple[str, ...] = (), overwrite: bool = False, as_json: Json = False
) -> int:
    """Audit and simulate a generated music service. Its files are left in data/, for the manual's examples.

    Args:
        strategy: A strategy to compare with none; may be repeated.
        overwrite: Replace a finished run in the folder.
    """
    with converter.helper(), watching() as progress:
        result = fairloop.demo(output=output, progress=progress, overwrite=overwrite, strategy=strategy or None)
    return _conclude(result, as_json)


@app.command(sort_key=1)
def inspect(
    plays: Plays,
    /,
    *,
    as_json: Json = False,
    settings: Annotated[InspectSettings | None, Flat] = None,
) -> None:
    """Show what was read and joined, before any filter."""
    inspection = _call(fairloop.inspect, plays, settings)
    if as_json:
        print(json.dumps(inspection, indent=2))
    else:
        show_inspection(inspection)


@app.command(sort_key=2)
def audit(
    plays: Plays | None = None,
    /,
    *,
    output: Folder,
    as_json: Json = False,
    settings: Annotated[AuditSettings | None, Flat] = None,
) -> int:
    """Measure who gets the exposure, and what each strategy would reach and cost."""
    with _drawing(settings):
        return _conclude(_call(fairloop.audit, plays, settings, output=output), as_json)


@app.command(sort_key=3)
def simulate(
    plays: Plays, /, *, output: Folder, as_json: Json = False, settings: Annotated[SimulateSettings | None, Flat] = None
) -> int:
    """Run the feedback loop. After an interruption, the same command goes on."""
    with _drawing(settings):
        return _conclude(_call(fairloop.simulate, plays, settings, output=output), as_json)


@app.command(sort_key=4)
def recommend(plays: Plays, /, *, output: ListFile, settings: Annotated[RecommendSettings | None, Flat] = None) -> None:
    """Train on all the plays, and write a list for every listener."""
    _show_ranked(_call(fairloop.recommend, plays, settings, output=output), output, settings)


@app.command(sort_key=5)
def rerank(
    recs: Annotated[str, Parameter(help="A file or folder of lists.")],
    /,
    *,
    output: ListFile,
    settings: Annotated[RerankSettings | None, Flat] = None,
) -> None:
    """Apply a strategy or a saved policy to lists from any recommender."""
    _show_ranked(_call(fairloop.rerank, recs, settings, output=output), output, settings)


@app.command(sort_key=6)
def report(folder: Path, /, *, figures: bool = True) -> None:
    """Draw the report and the figures again from a run folder.

    Args:
        folder: The run folder.
        figures: Write each chart as PDF, SVG and PNG, beside the page.
    """
    with converter.helper() if figures else nullcontext():
        say(f"Report: {fairloop.open_run(folder).write_report(figures=figures)}")


@app.command(sort_key=6)
def table(
    folder: Path,
    /,
    *,
    metric: tuple[str, ...] = ("exposure", "ndcg"),
    by: tuple[str, ...] = ("model", "strategy"),
    round: int | Literal["mean"] | None = None,
    stage: Literal["shown", "organic"] = "shown",
    against: tuple[str, ...] = (),
    format: Literal["markdown", "latex"] = "markdown",
) -> None:
    """Print some of a run's metrics as a table for a paper, with their spread over the seeds.

    Args:
        folder: The run folder.
        metric: As METRIC[@K][:GROUP], such as ndcg@10 or exposure:female; may be repeated.
        by: Any of scenario, model, strategy and round, as A,B; and segment, or a breakdown such as activity.
        round: By default the last, or under replay the last with held-out plays; mean averages over them all.
        stage: The lists as shown, or before re-ranking.
        against: A row to give paired differences from, such as none or model=als; may be repeated.
        format: How to write it.
    """
    laid_out = fairloop.open_run(folder).table(metric, by, round=round, stage=stage, against=against)
    say(laid_out.to_latex() if format == "latex" else laid_out.to_markdown())


@app.command(sort_key=7)
def labels(
    file: Annotated[str, Parameter(help="Plays, a run's to-label.csv or label-sample.csv, or a list of artists.")],
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"], help="The labels file to write.")],
    settings: Annotated[LabelSettings | None, Flat] = None,
) -> None:
    """Look up the artists' gender in MusicBrainz."""
    looked_up = _call(fairloop.find_labels, file, settings, output=output)
    counts = looked_up.labels.groupby(["source", "gender"]).size()
    show_table(["source", "gender", "artists"], ((*key, f"{count:,}") for key, count in counts.items()), 2)
    plays = "" if looked_up.plays_labelled is None else f" and {looked_up.plays_labelled:.1%} of their plays"
    say(f"Labels: {output}\nLabelled: {looked_up.artists_labelled:.1%} of the {looked_up.artists:,} artists{plays}.")


@app.command(sort_key=8)
def fetch(name: str, /, *, mirror: str | None = None) -> None:
    """Download a public data set into the cache. Its name then works as PLAYS.

    Args:
        name: lastfm-360k, lastfm-1k, hetrec, or gender for the papers' labels.
        mirror: An address to use in place of the publishers' scheme and host.
    """
    from fairloop.api.sources import terms

    say(terms(name))
    say(f"Fetched: {_call(fairloop.fetch, name, None, mirror=mirror)}")


@app.command(sort_key=9)
def reproduce(
    study: Annotated[str, Parameter(help="chiir2021-artists, chiir2021-tracks, chiir2021-loop or bauer2023.")],
    /,
    *,
    output: Folder,
    data: Annotated[
        str | None, Parameter(help="A folder with the published files; by default the fetched ones.")
    ] = None,
    settings: Annotated[SimulateSettings | None, Flat] = None,
) -> None:
    """Run a paper's study, and set our figures beside the published ones. Options change its protocol."""
    with _drawing(settings):
        comparison = _call(fairloop.reproduce, study, settings, data=data, output=output).run.record.study
    assert comparison
    show_table(comparison.columns, comparison.rows, 3)
    say(f"{comparison.note}\nTables: {output / 'comparison.md'}, .csv and .tex\nReport: {output / 'report.html'}")


def run(arguments: Sequence[str]) -> int:
    """The exit status. What a user can mend is one message; only a fault of ours is a traceback."""
    try:
        return app(arguments, exit_on_error=False, print_error=False, result_action="return_value") or 0
    except CycloptsError as error:
        cause = error.__cause__ or error.__context__
        problem, status = (problem_with(cause) if isinstance(cause, ValidationError) else f"{error} See --help.", 2)
    except FairloopError as error:
        problem, status = str(error), 1
    except KeyboardInterrupt:
        problem, status = "Interrupted. Repeat the command to go on.", 130
    except MemoryError:
        problem, status = "Out of memory. Lower --factors or --depth, or use --sample-users.", 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        problem = f"{error.filename or 'A file'} could not be used: {error.strerror or error}."
        problem, status = problem + (" Make room, and repeat the command to go on." if full else ""), 1
    say(f"Error: {problem}", error=True)
    return status


def main() -> None:
    gc.set_threshold(200_000)  # imports and catalogues make many objects that live on, and few cycles
    keep_freed_memory()
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin while Python starts
    for name in "SIGTERM", "SIGHUP":  # so that temporary files are removed; under nohup, SIGHUP stays ignored
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a pipe on Windows is cp1252
    status = run(sys.argv[1:])
    gc.freeze()  # or Python would search all those objects for cycles on its way out
    sys.exit(status)
