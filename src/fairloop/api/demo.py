"""`demo`: a run on a generated music service, with the files that the manual's examples use."""

import shlex
from contextlib import ExitStack
from typing import Literal

from fairloop.api.example_files import GOAL, LIKE_THE_DEMO, write_example_files
from fairloop.api.result import Result
from fairloop.api.runs import execute
from fairloop.core.config.given import FilePath, Input, NamedSpec, OneOrMore, Spec, Variation
from fairloop.core.config.options import given, keywords
from fairloop.core.config.settings import SimulateSettings, settle
from fairloop.core.system.files import output_path, scratch
from fairloop.core.system.progress import Progress, silent
from fairloop.runs.folder import RunFolder, locked
from fairloop.study.planning.describe import NO_EFFECT, option_words, plain_setting

_LOOP = {"rounds": 7, "stop_after": 2}


@keywords
def demo(
    *,
    output: FilePath | None = None,
    progress: Progress = silent,
    # Written by `make signatures`:
    threads: int | None = None,
    config: FilePath | None = None,
    promote: OneOrMore[str] | None = None,
    split: Literal["random", "temporal"] | None = None,
    test_share: float | None = None,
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
    """Audit a generated music service with a filled label sample, and simulate its loop.

    With `output`, its inputs and those of the manual's examples are left in `data/` there. The other keywords are those
    of `simulate`.
    """
    options = given(SimulateSettings, locals())
    with ExitStack() as stack:
        folder = output_path(output) if output else stack.enter_context(scratch())
        with locked(folder):
            RunFolder(folder, bool(overwrite), ())  # which refuses a finished run before any file is replaced
            write_example_files(data := folder / "data")
        inputs = {
            "labels": data / "labels.csv",
            "listeners": data / "listeners.csv",
            "sampled": data / "als-sample.csv",
        }
        defaults = inputs | LIKE_THE_DEMO | _LOOP | ({} if strategy else {"goal": GOAL})
        chosen = settle(SimulateSettings, options).model_fields_set  # by a config file and a protocol too
        settings = {name: value for name, value in defaults.items() if name not in chosen} | options
        command_line = None  # that of `simulate`, unless `fairloop demo` can say it
        if options.keys() <= {"strategy", *NO_EFFECT} - {"config"}:
            words = option_words("strategy", plain_setting("strategy", strategy)) if strategy else []
            command_line = shlex.join(["fairloop", "demo", *words])
        return execute(SimulateSettings, data / "plays.csv", settings, output, progress, command_line=command_line)
