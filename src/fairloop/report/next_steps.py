"""What a reader can do next. It offers nothing that would change no list."""

import shlex
from base64 import b64encode
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from fairloop.core.settings import DEFAULT_STRATEGIES, RerankSettings
from fairloop.data.genders import NOT_FOUND, TO_TYPE
from fairloop.data.grouping import PROMOTED_GENDERS, is_gendered
from fairloop.formats.spreadsheet import for_spreadsheet
from fairloop.formats.write import encode
from fairloop.report.advice import holds_no_candidates
from fairloop.report.answers import Answers
from fairloop.report.results import Results, fine_percent
from fairloop.runs.run import Run
from fairloop.study.describe import option_words

_NAMED = 10
_IN_PAGE = 500  # rows of to-label.csv
_READING = "items level credit attribute promote mixed same columns header encoding decimal where list_id surface ranks"
_RERANKING = "goal attention shown seed max_per_artist scores"


class Download(NamedTuple):
    name: str
    rows: int
    content: str  # in base 64


def artists_to_label(run: Run) -> list[tuple[str, str]]:
    table = run.tables.get("to-label")
    rows = () if table is None else table[table["exposure_of_all"] > 0][:_NAMED].itertuples()
    return [(row.name or row.artist, fine_percent(row.exposure_of_all)) for row in rows]


def values_to_type(run: Run) -> str:
    data = run.record.data
    if is_gendered(data.attribute):
        return f"As a gender, type {TO_TYPE}. Where you cannot find out, type {NOT_FOUND}; never guess."
    known = ", ".join([group.name for group in data.groups if group.labelled][:_NAMED])
    return f"Type the values as your labels spell them, such as {known}; or not applicable, or {NOT_FOUND}."


def downloads(answers: Answers) -> Iterator[Download]:
    """The files to fill in, for somebody who has only the page."""
    run, asked = answers.results.run, answers.labelling.rows if answers.labelling else 0
    for name, most in ("to-label", max(_IN_PAGE, asked or 0)), ("label-sample", None):
        if (table := run.tables.get(name)) is not None and len(table):
            rows = table[:most]
            header, content = encode(for_spreadsheet(pa.Table.from_pandas(rows, preserve_index=False)), ",")
            yield Download(f"{name}.csv", len(rows), b64encode(header + content.to_pybytes()).decode())


def apply_command(answers: Answers) -> str | None:
    """Only for a strategy that the advice stands by, or that the user named in a run without a goal."""
    results, verdict, strategy = answers.results, answers.pick.verdict, answers.followed
    named = verdict == "no goal" and results.settings.strategy != list(DEFAULT_STRATEGIES)
    if strategy is None or results.only_tests or not (named or verdict in ("take", "near", "closest")):
        return None
    outcome, settings = results.outcomes(strategy, results.round)[0], dict(results.settings)
    if not (outcome.changed or outcome.trains):
        return None
    plays = next((one.name for one in results.record.inputs if one.role == "plays"), "PLAYS.csv")
    words = ["recommend", plays] if outcome.trains else ["rerank", _own_lists(results)]
    words += option_words("labels", settings["labels"])
    words += ["--policy", settings["policy"]] if strategy == "policy" else ["--strategy", results.spec_of(strategy)]
    defaults = dict(RerankSettings()) | {"promote": PROMOTED_GENDERS}
    for name in f"{_READING} {_RERANKING}".split():
        if name == "attention" and strategy == "policy":
            continue
        if (value := settings.get(name)) and (tuple(value) if isinstance(value, list) else value) != defaults[name]:
            words += option_words(name, value)
    words += ["--sampled", settings["sampled"]] if settings.get("sampled") else []
    if settings.get("listeners") and any(goal.columns for goal in results.record.goals):
        words += ["--listeners", settings["listeners"]]
    rule = results.outcomes(strategy, 0)[0].rule
    if not outcome.trains:
        of_history = any(goal.share is None for goal in results.record.goals)
        words += ["--history", plays] if not rule or rule["kind"] == "calibrated" or of_history else []
        words += ["--save-policy", "policy.json"] if rule and strategy != "policy" and outcome.reaches_own_goals else []
    return shlex.join(["fairloop", *words, "-o", "reranked.csv"])


def _own_lists(results: Results) -> str:
    if holds_no_candidates(results):
        return "YOUR_CANDIDATES.csv"
    files = [one.name for one in results.record.inputs if one.role == "recs"]
    supplied = [model for model in results.record.models if model not in results.settings.model]
    return (
        files[supplied.index(results.model)]
        if results.model in supplied and len(files) == len(supplied)
        else "YOUR_LISTS.csv"
    )
