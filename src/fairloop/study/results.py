"""From the rounds' records to the run's tables, and the rest of run.json."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.clicks.model import FILE
from fairloop.core.dataset import Catalogue
from fairloop.core.system.files import write_text
from fairloop.data.labels.genders import NOT_FOUND
from fairloop.formats.write import write_table
from fairloop.runs.records import BASE, Branch, BranchOutcome, BranchRound, LeftOut, RunRecord
from fairloop.runs.run import OF_EVERY_SCENARIO, TABLES, TO_FILL_IN, schema_of
from fairloop.strategies.strategy import NONE
from fairloop.study.log import OfLog
from fairloop.study.loop.driver import Driver


class _Tables:
    """Rows are kept by loop and seed, since the tables go by those first and the records by round."""

    def __init__(self) -> None:
        self._parts: dict[str, list[tuple[Branch, dict[str, object], Sequence[NamedTuple]]]] = defaultdict(list)

    def add(self, table: str, branch: Branch, seed: int, rows: Sequence[NamedTuple], **key: object) -> None:
        if rows:
            self._parts[table].append((branch, branch._asdict() | {"seed": seed} | key, rows))

    def table(self, name: str, order: Mapping[Branch, int]) -> pa.Table:
        schema = schema_of(TABLES[name].split())
        parts = sorted(self._parts[name], key=lambda part: (order[part[0]], part[1]["seed"]))
        if not parts:
            return schema.empty_table()
        values = dict(
            zip(parts[0][2][0]._fields, zip(*(row for *_, rows in parts for row in rows), strict=True), strict=True)
        )
        values["baseline"] = values.get("none", ())
        part_of_row = np.repeat(np.arange(len(parts)), [len(rows) for *_, rows in parts])
        columns = [
            pa.array(values[field.name], field.type)
            if field.name in values
            else pa.array([key[field.name] for _, key, _ in parts], field.type).take(part_of_row)
            for field in schema
        ]
        return pa.table(columns, schema)


def _add_round(tables: _Tables, record: BranchRound, seed: int, round: int) -> None:
    branch = record.branch
    for stage, rows in record.rows.items():
        tables.add("scenarios", branch, seed, rows, round=round, stage=stage)
    for stage, changes in record.changes.items():
        tables.add("scenario-changes", branch, seed, changes, round=round, stage=stage)
    if branch.scenario != BASE:
        return
    for table, compared in ("pairs", record.pairs), ("comparisons", record.comparisons):
        for against, stages in compared.items():
            for stage, changes in stages.items():
                tables.add(table, branch, seed, changes, round=round, stage=stage, against=against)
    for stage, segments in record.segments.items():
        tables.add("segments", branch, seed, segments, round=round, stage=stage)
    if first := record.first:
        tables.add("frontier", branch, seed, first.frontier)
        tables.add("artists", branch, seed, first.artists)
        tables.add("bands", branch, seed, first.bands)
        tables.add("places", branch, seed, first.places)
        tables.add("concentration", branch, seed, first.concentration)
        tables.add("to-label", branch, seed, first.to_label)
        tables.add("label-sample", branch, seed, first.label_sample)


def _every_artist(driver: Driver) -> Iterator[pa.Table]:
    plan, branches = driver.plan, [branch for branch in driver.plan.branches(0) if branch.scenario == BASE]
    artists, size = plan.data.catalogue.artists, len(plan.data.catalogue.artists.ids)
    about = artists.ids.ids, artists.names, pa.array(plan.data.groups.names).take(artists.codes)
    for seed in plan.seeds:
        exposure = dict(zip(branches, driver.folder.arrays(f"artists-{seed}")["exposure"], strict=True))
        for branch in branches:
            key = [pa.repeat(value, size) for value in (branch.model, branch.strategy, seed)]
            values = exposure[branch._replace(strategy=NONE.name)], exposure[branch]
            yield pa.table([*key, *about, *values], TABLES["artist-exposure"].split())


def _artists_clicks(driver: Driver) -> Iterator[pa.Table]:
    """Of those whom a strategy, or the recommender, shows."""
    plan, columns = driver.plan, TABLES["artist-clicks"].split()
    artists = plan.data.catalogue.artists
    yield schema_of(columns).empty_table()
    for seed in plan.seeds:
        stored = driver.folder.arrays(f"artists-{seed}")
        for number, branch in enumerate(branch for branch in plan.branches(0) if branch.scenario == BASE):
            if branch.strategy != NONE.name and f"clicks-{number}" in stored:
                shown = np.flatnonzero(stored[f"clicks-{number}"][:2].any(axis=0))
                none, value, noise = stored[f"clicks-{number}"][:, shown]
                key = [pa.repeat(part, len(shown)) for part in (branch.model, branch.strategy, seed)]
                about = [*artists.about(shown)[:2], pa.array(plan.data.groups.names).take(artists.codes[shown])]
                yield pa.table(
                    [*key, *about, none, value, value - none, value - none - noise, value - none + noise], columns
                )


def _of_rows(rows: Sequence[tuple[object, ...]], columns: list[str]) -> pa.Table:
    """NaN is left blank."""
    schema = schema_of(columns)
    values = ([row[place] for row in rows] for place in range(len(columns)))
    return pa.table(
        [pa.array(*column, from_pandas=True) for column in zip(values, schema.types, strict=True)], schema=schema
    )


def _with_answers(table: pa.Table, catalogue: Catalogue, only_certain: bool) -> pa.Table:
    """With a column for each attribute, which holds what a filled sample has said, or that nothing was found.

    A file that will serve as labels takes only the certain artists' answers, or it would use the sample up.
    """
    cells = catalogue.sample.cells if catalogue.sample else defaultdict(list)
    artists = [
        artist if float(chance) == 1 or not only_certain else None
        for artist, chance in zip(cells["artist"], cells["chance"], strict=True)
    ]
    in_vain = catalogue.artists.ids.ids.filter(pa.array(catalogue.artists.not_found))
    otherwise = pc.if_else(pc.is_in(table["artist"], value_set=in_vain), NOT_FOUND, None)
    rows = pc.index_in(table["artist"], value_set=pa.array(artists, pa.string()))
    for attribute in catalogue.groups.attribute.split(","):
        answers = pa.array([text or None for text in cells[attribute]], pa.string())
        table = table.append_column(attribute, pc.coalesce(answers.take(rows), otherwise))
    return table


def _write_tables(driver: Driver, tables: _Tables, order: Mapping[Branch, int], of_log: OfLog) -> dict[str, int]:
    """Returns each one's count of rows."""
    whole = {name: tables.table(name, order) for name in TABLES}
    for name, of_all in OF_EVERY_SCENARIO.items():
        whole[name] = whole[of_all].filter(pc.equal(whole[of_all]["scenario"], BASE)).drop_columns("scenario")
    for name in TO_FILL_IN:
        whole[name] = _with_answers(whole[name], driver.plan.data.catalogue, only_certain=name == "to-label")
    pieces: dict[str, Iterable[pa.Table]] = {name: [table] for name, table in whole.items()}
    pieces |= {"artist-exposure": _every_artist(driver), "artist-clicks": _artists_clicks(driver)}
    for name, rows in ("attention", of_log.weights), ("arms", of_log.arms):
        pieces[name] = [_of_rows(rows, TABLES[name].split())]
    if of_log.model:
        write_text(driver.folder.files.staged / FILE, of_log.model.model_dump_json() + "\n")
    return {name: write_table(driver.folder.files.staged / f"{name}.csv", parts) for name, parts in pieces.items()}


def write_results(driver: Driver, record: RunRecord, of_log: OfLog) -> RunRecord:
    plan, tables = driver.plan, _Tables()
    outcomes, left_out, seconds = [], [], Counter[str]()
    for seed in plan.seeds:
        for round in plan.rounds:
            stored = driver.record(seed, round)
            seconds.update(stored.seconds)
            for ended in stored.branches:
                _add_round(tables, ended, seed, round)
                if ended.branch.scenario == BASE and round == record.scenarios[0].compared:
                    tables.add("goals", ended.branch, seed, ended.goals)
                outcomes.append(BranchOutcome(**dict(ended.outcome), **ended.branch._asdict(), seed=seed, round=round))
                if ended.first and ended.branch.scenario == BASE:
                    _, model, strategy = ended.branch
                    left_out.append(
                        LeftOut(model=model, strategy=strategy, seed=seed, round=0, listeners=ended.first.left_out)
                    )
    order = {branch: place for place, branch in enumerate(plan.branches(0))}
    counts = _write_tables(driver, tables, order, of_log)
    outcomes.sort(key=lambda outcome: (order[Branch(outcome.scenario, outcome.model, outcome.strategy)], outcome.seed))
    tuned = {}
    for (scenario, name, seed), picked in driver.tuned.items():
        if scenario == BASE:
            tuned[f"{seed} {name}" if str(seed) in tuned else str(seed)] = picked
    timings = {name: float(f"{value:.4g}") for name, value in seconds.items()}
    return record.model_copy(
        update={"outcomes": outcomes, "left_out": left_out, "tuned": tuned, "rows": counts, "timings": timings}
        | {"clicks": of_log.clicks, "test": of_log.test}
    )
