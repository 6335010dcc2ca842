"""From the rounds' records to the run's tables, and the rest of run.json."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.clicks.model import FILE
from fairloop.core.dataset import Catalogue
from fairloop.core.files import write_text
from fairloop.data.genders import NOT_FOUND
from fairloop.formats.write import write_table
from fairloop.runs.records import BASE, Arm, ArmOutcome, ArmRound, LeftOut, RunRecord
from fairloop.runs.run import OF_EVERY_SCENARIO, TABLES, TO_FILL_IN, schema_of
from fairloop.strategies.strategy import NONE
from fairloop.study.driver import Driver
from fairloop.study.log import OfLog


class _Tables:
    """Rows are kept by loop and seed, since the tables go by those first and the records by round."""

    def __init__(self) -> None:
        self._parts: dict[str, list[tuple[Arm, dict[str, object], Sequence[NamedTuple]]]] = defaultdict(list)

    def add(self, table: str, arm: Arm, seed: int, rows: Sequence[NamedTuple], **key: object) -> None:
        if rows:
            self._parts[table].append((arm, arm._asdict() | {"seed": seed} | key, rows))

    def table(self, name: str, order: Mapping[Arm, int]) -> pa.Table:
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


def _add_round(tables: _Tables, one: ArmRound, seed: int, round: int) -> None:
    arm = one.arm
    for stage, rows in one.rows.items():
        tables.add("scenarios", arm, seed, rows, round=round, stage=stage)
    for stage, changes in one.changes.items():
        tables.add("scenario-changes", arm, seed, changes, round=round, stage=stage)
    if arm.scenario != BASE:
        return
    for table, compared in ("pairs", one.pairs), ("comparisons", one.comparisons):
        for against, stages in compared.items():
            for stage, changes in stages.items():
                tables.add(table, arm, seed, changes, round=round, stage=stage, against=against)
    for stage, segments in one.segments.items():
        tables.add("segments", arm, seed, segments, round=round, stage=stage)
    if first := one.first:
        tables.add("frontier", arm, seed, first.frontier)
        tables.add("artists", arm, seed, first.artists)
        tables.add("bands", arm, seed, first.bands)
        tables.add("places", arm, seed, first.places)
        tables.add("concentration", arm, seed, first.concentration)
        tables.add("to-label", arm, seed, first.to_label)
        tables.add("label-sample", arm, seed, first.label_sample)


def _every_artist(driver: Driver) -> Iterator[pa.Table]:
    plan, arms = driver.plan, [arm for arm in driver.plan.arms(0) if arm.scenario == BASE]
    artists, size = plan.data.catalogue.artists, len(plan.data.catalogue.artists.ids)
    about = artists.ids.ids, artists.names, pa.array(plan.data.groups.names).take(artists.codes)
    for seed in plan.seeds:
        exposure = dict(zip(arms, driver.folder.arrays(f"artists-{seed}")["exposure"], strict=True))
        for arm in arms:
            key = [pa.repeat(value, size) for value in (arm.model, arm.strategy, seed)]
            values = exposure[arm._replace(strategy=NONE.name)], exposure[arm]
            yield pa.table([*key, *about, *values], TABLES["artist-exposure"].split())


def _artists_clicks(driver: Driver) -> Iterator[pa.Table]:
    """Of those whom a strategy, or the recommender, shows."""
    plan, columns = driver.plan, TABLES["artist-clicks"].split()
    artists = plan.data.catalogue.artists
    yield schema_of(columns).empty_table()
    for seed in plan.seeds:
        stored = driver.folder.arrays(f"artists-{seed}")
        for number, arm in enumerate(arm for arm in plan.arms(0) if arm.scenario == BASE):
            if arm.strategy != NONE.name and f"clicks-{number}" in stored:
                shown = np.flatnonzero(stored[f"clicks-{number}"][:2].any(axis=0))
                none, value, noise = stored[f"clicks-{number}"][:, shown]
                key = [pa.repeat(part, len(shown)) for part in (arm.model, arm.strategy, seed)]
                about = [*artists.about(shown)[:2], pa.array(plan.data.groups.names).take(artists.codes[shown])]
                yield pa.table(
                    [*key, *about, none, value, value - none, value - none - noise, value - none + noise], columns
                )


def _of_rows(rows: Sequence[tuple[object, ...]], columns: list[str]) -> pa.Table:
    """NaN is left blank."""
    schema = schema_of(columns)
    values = ([row[place] for row in rows] for place in range(len(columns)))
    return pa.table([pa.array(*own, from_pandas=True) for own in zip(values, schema.types, strict=True)], schema=schema)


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


def _write_tables(driver: Driver, tables: _Tables, order: Mapping[Arm, int], of_log: OfLog) -> dict[str, int]:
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
    return {name: write_table(driver.folder.files.staged / f"{name}.csv", own) for name, own in pieces.items()}


def write_results(driver: Driver, record: RunRecord, of_log: OfLog) -> RunRecord:
    plan, tables = driver.plan, _Tables()
    outcomes, left_out, seconds = [], [], Counter[str]()
    for seed in plan.seeds:
        for round in plan.rounds:
            stored = driver.record(seed, round)
            seconds.update(stored.seconds)
            for one in stored.arms:
                _add_round(tables, one, seed, round)
                if one.arm.scenario == BASE and round == record.scenarios[0].compared:
                    tables.add("goals", one.arm, seed, one.goals)
                outcomes.append(ArmOutcome(**dict(one.outcome), **one.arm._asdict(), seed=seed, round=round))
                if one.first and one.arm.scenario == BASE:
                    _, model, strategy = one.arm
                    left_out.append(
                        LeftOut(model=model, strategy=strategy, seed=seed, round=0, listeners=one.first.left_out)
                    )
    order = {arm: place for place, arm in enumerate(plan.arms(0))}
    counts = _write_tables(driver, tables, order, of_log)
    outcomes.sort(key=lambda one: (order[Arm(one.scenario, one.model, one.strategy)], one.seed))
    tuned = {}
    for (scenario, name, seed), picked in driver.tuned.items():
        if scenario == BASE:
            tuned[f"{seed} {name}" if str(seed) in tuned else str(seed)] = picked
    timings = {name: float(f"{value:.4g}") for name, value in seconds.items()}
    return record.model_copy(
        update={"outcomes": outcomes, "left_out": left_out, "tuned": tuned, "rows": counts, "timings": timings}
        | {"clicks": of_log.clicks, "test": of_log.test}
    )
