"""`reproduce`: the papers' studies."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

from fairloop.api.result import Result
from fairloop.api.runs import execute
from fairloop.core.config.given import FilePath, Input, LabelInput, NamedSpec, OneOrMore, Spec, Variation
from fairloop.core.config.options import given, keywords
from fairloop.core.config.settings import AuditSettings, RunSettings, SimulateSettings
from fairloop.core.errors import FairloopError
from fairloop.core.system.progress import Progress, silent
from fairloop.formats.layouts import LAYOUTS, PAPER_LABELS, bare_name, recognise
from fairloop.papers import published
from fairloop.papers.claims import CLAIMS_2021, CLAIMS_2023, Claim
from fairloop.papers.comparison import COLUMNS, compare, write_comparison, write_paper_tables
from fairloop.papers.published import LFM_1B, LFM_360K, Figures
from fairloop.runs.folder import SECOND_RUN, RunFolder
from fairloop.runs.records import Comparison
from fairloop.runs.run import Run, read_record
from fairloop.sources.datasets import cache_folder
from fairloop.study.planning.describe import NO_EFFECT, option_words, plain_setting

_FACTORS = {LFM_1B: 300, LFM_360K: 200}
_ROWS = {LFM_1B: range(10**9, 12 * 10**8), LFM_360K: range(17_550_000, 17_570_000)}  # of the complete files
_ARCHIVES = {"lfm-1b.zip": LFM_1B, "lastfm-dataset-360k.tar.gz": LFM_360K}
_TABLES_ONLY = {"protocol": "chiir2021", "strategy": (), "frontier": False}


@dataclass(frozen=True)
class Study:
    kind: type[RunSettings]
    options: Mapping[str, Any]
    layouts: Sequence[str]  # that it can run on, the paper's first
    numbers: Sequence[published.Number]
    claims: Sequence[Claim] = ()


STUDIES = {
    "chiir2021-artists": Study(AuditSettings, _TABLES_ONLY, (LFM_1B, LFM_360K), published.ARTISTS_2021),
    "chiir2021-tracks": Study(AuditSettings, {**_TABLES_ONLY, "level": "track"}, (LFM_1B,), published.TRACKS_2021),
    "chiir2021-loop": Study(
        SimulateSettings, {"protocol": "chiir2021"}, (LFM_1B, LFM_360K), published.LOOP_2021, CLAIMS_2021
    ),
    "bauer2023": Study(
        SimulateSettings, {"protocol": "bauer2023"}, (LFM_360K, LFM_1B), published.LOOP_2023, CLAIMS_2023
    ),
}


def _find(data: Any) -> dict[str, Path]:
    """Plays by their layout and the papers' labels by their name: in `data`, or else in the cache."""
    place = (
        cache_folder() / data
        if data in (LFM_360K,) and not Path(data).exists()
        else Path(data or cache_folder()).expanduser()
    )
    if data and not place.exists():
        raise FairloopError(f"--data {data} does not exist.")
    files = [place, *place.parent.glob("*.json")] if place.is_file() else sorted(place.rglob("*"))
    paths: dict[str, Path] = {}
    for file in sorted(
        [*files, *(cache_folder() / "gender").glob("*")], key=lambda file: file.name.lower() in _ARCHIVES
    ):
        known = recognise(file.name)
        paths.setdefault(known[0].name if known else _ARCHIVES.get(file.name.lower(), bare_name(file.name)), file)
    return paths


def _is_real(run: Run, layout: str) -> bool:
    labels = next(reading for reading in run.record.inputs if reading.role == "labels")
    return run.record.data.read.rows in _ROWS[layout] and PAPER_LABELS.get(labels.checksum) == LAYOUTS[layout].labels


@keywords
def reproduce(
    study: str,
    *,
    output: FilePath,
    data: FilePath | None = None,
    progress: Progress = silent,
    # Written by `make signatures`:
    labels: OneOrMore[LabelInput] | None = None,
    items: Input | None = None,
    credit: Literal["primary", "any"] | None = None,
    level: Literal["artist", "track"] | None = None,
    columns: OneOrMore[str] | None = None,
    header: OneOrMore[str] | None = None,
    encoding: OneOrMore[str] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    where: OneOrMore[str] | None = None,
    threads: int | None = None,
    config: FilePath | None = None,
    attribute: OneOrMore[str] | None = None,
    promote: OneOrMore[str] | None = None,
    mixed: Literal["apart", "share", "any", "half"] | None = None,
    same: OneOrMore[str] | None = None,
    layout: str | None = None,
    catalogue: Input | None = None,
    split: Literal["random", "temporal"] | None = None,
    test_share: float | None = None,
    split_at: date | str | None = None,
    test: Input | None = None,
    min_item_users: int | None = None,
    min_user_items: int | None = None,
    labelled_only: bool | None = None,
    sample_users: int | None = None,
    factors: int | None = None,
    epochs: int | None = None,
    regularization: float | None = None,
    alpha: float | None = None,
    confidence: Literal["log", "linear", "raw"] | None = None,
    init: Literal["normal", "uniform"] | None = None,
    protocol: Literal["chiir2021", "bauer2023"] | None = None,
    tune: bool | None = None,
    depth: int | None = None,
    exclude: Literal["heard", "recent", "history", "none"] | None = None,
    seed: int | None = None,
    overwrite: bool | None = None,
    scheduler: str | None = None,
    goal: OneOrMore[str] | None = None,
    sampled: Input | None = None,
    listeners: Input | None = None,
    attention: OneOrMore[FilePath] | None = None,
    max_per_artist: int | None = None,
    scores: Literal["score", "rank"] | None = None,
    model: OneOrMore[NamedSpec] | None = None,
    strategy: OneOrMore[NamedSpec] | None = None,
    metric: OneOrMore[NamedSpec] | None = None,
    k: OneOrMore[int] | str | None = None,
    shown: int | None = None,
    seeds: int | None = None,
    by: OneOrMore[str] | None = None,
    label_sample: int | None = None,
    require: OneOrMore[str] | None = None,
    export: bool | None = None,
    export_format: Literal["csv", "parquet"] | None = None,
    vary: OneOrMore[Variation] | None = None,
    frontier: bool | None = None,
    figures: bool | None = None,
    rounds: int | None = None,
    choice: Spec | None = None,
    plays_per_listen: int | None = None,
    retrain: Literal["cold", "warm"] | None = None,
    ramp: int | None = None,
    stop_after: int | None = None,
    organic: float | Literal["replay"] | None = None,
    memory: int | None = None,
    worlds: bool | None = None,
) -> Result:
    """Run a paper's study with three seeds, and write comparison.md, .csv and .tex into its run folder.

    `data` is a folder that holds the published files. The other keywords, those of `simulate`, change the protocol.
    """
    return _reproduce(study, output, data, given(SimulateSettings, locals()), progress)


def _reproduce(
    study: str, output: FilePath, data: FilePath | None, options: Mapping[str, object], progress: Progress
) -> Result:
    if study not in STUDIES:
        raise FairloopError(f"There is no study {study!r}. Choose {', '.join(STUDIES)}.")
    plan, files = STUDIES[study], _find(data)
    paper_sets = {number.layout for number in plan.numbers}
    layouts = [layout for layout in plan.layouts if layout in files and options.get("layout") in (None, layout)][
        : len(paper_sets)
    ]
    if not layouts:
        advice = (
            "Run `fairloop fetch lastfm-360k`, or give"
            if LFM_360K in plan.layouts
            else "LFM-1b was withdrawn; if you have a copy, give"
        )
        raise FairloopError(
            f"{study} needs {' or '.join(plan.layouts)}, which {data or 'the cache'} does not hold. "
            f"{advice} its folder with --data."
        )
    for name in (str(LAYOUTS[layout].labels) for layout in layouts):
        if name not in files and "labels" not in options:
            raise FairloopError(
                f"{study} needs the papers' labels, {name}. Run `fairloop fetch gender`, or put it beside the plays."
            )
    changed = [
        word
        for name, value in options.items()
        if name not in (*NO_EFFECT, "layout")
        for word in option_words(name, plain_setting(name, value))
    ]

    def options_for(layout: str) -> dict[str, object]:
        factors = {"factors": _FACTORS[layout]} if study.startswith("chiir") else {}
        return {"labels": files.get(str(LAYOUTS[layout].labels)), "seeds": 3, **factors, **plan.options, **options}

    def conclude(run: Run, folder: RunFolder) -> Comparison:
        runs, second = {layouts[0]: run}, folder.path / SECOND_RUN
        for layout in layouts[1:]:
            if not ((second / "run.json").exists() and read_record(second).finished):
                execute(plan.kind, files[layout], options_for(layout), second, progress)
            runs[layout] = Run.open(second)
        real = {layout: layout in paper_sets and _is_real(run, layout) for layout, run in runs.items()}
        notes = [
            f"Run on the paper's data, {layout}."
            if is_real
            else f"This {layout} input is not the paper's data, so no differences are shown for it."
            for layout, is_real in real.items()
        ]
        notes += [f"The paper used {plan.layouts[0]}."] if layouts[0] not in paper_sets else []
        notes += [f"The protocol was changed by {shlex.join(changed)}."] if changed else []
        rows = list(compare(plan.numbers, plan.claims, {layout: Figures(run) for layout, run in runs.items()}, real))
        comparison = Comparison(name=study, note=" ".join(notes), columns=list(COLUMNS), rows=rows)
        write_comparison(comparison, folder.files.staged)
        write_paper_tables(comparison, folder.files.staged)
        return comparison

    source = ["--data", str(data)] if data else []
    source += ["--layout", str(options["layout"])] if options.get("layout") else []
    first, command = layouts[0], shlex.join(["fairloop", "reproduce", study, *source, *changed])
    return execute(
        plan.kind, files[first], options_for(first), output, progress, command_line=command, conclude=conclude
    )
