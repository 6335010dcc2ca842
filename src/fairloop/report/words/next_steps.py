"""What a reader can do next. It offers nothing that would change no list."""

import re
import shlex
from base64 import b64encode
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from fairloop.core.config.components import kind_of
from fairloop.core.config.options import as_tuple
from fairloop.core.config.settings import DEFAULT_STRATEGIES, ListSettings, RecommendSettings, RerankSettings
from fairloop.data.labels.genders import NOT_FOUND, TO_TYPE
from fairloop.data.labels.grouping import PROMOTED_GENDERS, is_gendered
from fairloop.formats.spreadsheet import for_spreadsheet
from fairloop.formats.write import encode
from fairloop.models.registry import MODELS
from fairloop.report.facts.results import Results, fine_percent
from fairloop.report.words.advice import holds_no_candidates
from fairloop.report.words.answers import Answers
from fairloop.runs.run import Run
from fairloop.study.planning.describe import NO_EFFECT, TABLE, option_words
from fairloop.study.planning.scenario import POLICY

WOULD_TELL = "Find out whether it lasts"
_NAMED = 10
_IN_PAGE = 500  # rows of to-label.csv
_NOT_PASSED_ON = (*NO_EFFECT, "model", "strategy", "policy", "protocol", "catalogue", "clicks")


class Download(NamedTuple):
    name: str
    rows: int
    content: str  # in base 64


def artists_to_label(answers: Answers) -> list[tuple[str, str]]:
    """None once a label sample has settled the answers."""
    table = None if answers.results.sampled and not answers.labelling else answers.results.run.tables.get("to-label")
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


def hints(answers: Answers) -> Iterator[str]:
    """The options with which to do what the answers ask for."""
    results, verdict, step = answers.results, answers.pick.verdict, answers.labelling
    if step:
        option = "--sampled" if step.file == "label-sample.csv" else "a further --labels"
        yield f"Once {step.file} is filled in, give it as {option}."
    if (test := results.record.test) and test.split_chance is None:
        yield "Give the planned split as --arm-shares, to have it checked."
    if results.only_tests:
        return
    if verdict == "no goal":
        yield f"Set a goal, such as --goal '{results.lead}>=0.4'."
    if verdict in ("none tried", "overshoots"):
        yield "Add --strategy target, to price just the goals."
    if holds_no_candidates(results) and len(results.table("frontier")):
        yield "These lists hold only what was shown. To price a goal, give the recommender's candidates as --recs."
    if results.only_listed:
        yield "To count the items that no list holds, add --catalogue labels, or --catalogue FILE."
    if results.last_round and answers.followed and not answers.lasting:
        yield "Add --stop-after, to see whether a gain outlasts its strategy."


def commands(answers: Answers) -> dict[str, str]:
    """By their headings. Each runs as it stands, so there is none where an input was no file."""
    offered = {
        f"Apply {answers.followed}": _apply_command(answers),
        WOULD_TELL: answers.lasting and answers.lasting.command,
        "Repeat this run": f"{answers.results.record.command_line} -o out/again",
    }
    return {heading: line for heading, line in offered.items() if line and TABLE not in shlex.split(line)}


def is_worth_applying(answers: Answers) -> bool:
    """Whether the advice stands by a strategy, or the user has named it in a run without a goal."""
    results, verdict, strategy = answers.results, answers.pick.verdict, answers.followed
    named = verdict == "no goal" and results.settings.strategy != list(DEFAULT_STRATEGIES)
    if strategy is None or results.only_tests or not (named or verdict in ("take", "near", "closest")):
        return False
    outcome = results.outcomes(strategy, results.round)[0]
    return bool(outcome.changed or outcome.trains)


def _apply_command(answers: Answers) -> str | None:
    """`recommend` for one of fairloop's models, and `rerank` for supplied candidates."""
    results, strategy, settings = answers.results, answers.followed, dict(answers.results.settings)
    if not (strategy and is_worth_applying(answers)) or holds_no_candidates(results):
        return None
    outcome, rule = results.outcomes(strategy, results.round)[0], results.outcomes(strategy, 0)[0].rule
    plays = next((reading.name for reading in results.record.inputs if reading.role == "plays"), None)
    kind: type[ListSettings] = RecommendSettings if results.model in results.settings.model else RerankSettings
    if kind is RecommendSettings:
        if strategy == POLICY or kind_of(results.model) not in (*MODELS, "implicit"):
            return None
        words = ["recommend", _file(plays), "--model", results.model]
    else:
        words = ["rerank", _file(_file_of_lists(results))]
        needs_history = (
            not rule or rule["kind"] == "calibrated" or any(goal.share is None for goal in results.record.goals)
        )
        words += ["--history", _file(plays)] if needs_history and plays else []
    words += ["--policy", settings["policy"]] if strategy == POLICY else ["--strategy", results.spec_of(strategy)]
    defaults = dict(kind()) | {"promote": PROMOTED_GENDERS}
    skipped = {*_NOT_PASSED_ON, *(["attention"] if strategy == POLICY else [])}
    if not any(goal.columns for goal in results.record.goals):
        skipped.add("listeners")
    for name, default in defaults.items():
        value = settings.get(name)
        if name not in skipped and value not in (None, []) and as_tuple(value) != as_tuple(default):
            words += option_words(name, value)
    if rule and not outcome.trains and strategy != POLICY and outcome.reaches_own_goals:
        words += ["--save-policy", "policy.json"]
    return shlex.join(["fairloop", *words, "-o", "reranked.csv"])


def _file(name: str | None) -> str:
    """A table that Python was given has a name too, which no command could open."""
    return TABLE if name is None or re.fullmatch(r"the \w+ table", name) else name


def _file_of_lists(results: Results) -> str | None:
    """None where a file holds several recommenders."""
    files = [reading.name for reading in results.record.inputs if reading.role == "recs"]
    supplied = [model for model in results.record.models if model not in results.settings.model]
    return files[supplied.index(results.model)] if len(files) == len(supplied) else None
