"""From the rounds' records to the run's tables, and the rest of run.json."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from fairloop.formats.spreadsheet import all_escaped, escaped, write_table
from fairloop.formats.write import encode, table_writer
from fairloop.runs.records import BASE, Arm, ArmOutcome, ArmRound, LeftOut, RunRecord
from fairloop.runs.run import TABLES, TO_FILL_IN
from fairloop.strategies.strategy import NONE
from fairloop.study.driver import Driver

_EVERY_ARTIST = "artist-exposure"


class _Tables:
    """Rows are kept by loop and seed, since the tables go by those first and the records by round."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[tuple[Arm, int], list[tuple[object, ...]]]] = defaultdict(lambda: defaultdict(list))

    def add(self, table: str, arm: Arm, seed: int, rows: Iterable[NamedTuple], **key: object) -> None:
        columns = TABLES[table].replace("baseline", "none").split()
        known = arm._asdict() | {"seed": seed} | key
        self._rows[table][arm, seed] += (tuple(map((known | row._asdict()).get, columns)) for row in rows)

    def rows(self, table: str, order: Mapping[Arm, int]) -> Iterable[tuple[object, ...]]:
        own = self._rows[table]
        return (row for key in sorted(own, key=lambda key: (order[key[0]], key[1])) for row in own[key])


def _add_round(tables: _Tables, one: ArmRound, seed: int, round: int) -> None:
    arm = one.arm
    if arm.scenario != BASE:
        return
    for stage, rows in one.rows.items():
        tables.add("metrics", arm, seed, rows, round=round, stage=stage)
    for stage, changes in one.changes.items():
        tables.add("changes", arm, seed, changes, round=round, stage=stage)
    for table, compared in ("pairs", one.pairs), ("comparisons", one.comparisons):
        for against, stages in compared.items():
            for stage, changes in stages.items():
                tables.add(table, arm, seed, changes, round=round, stage=stage, against=against)
    for stage, segments in one.segments.items():
        tables.add("segments", arm, seed, segments, round=round, stage=stage)
    if first := one.first:
        tables.add("frontier", arm, seed, first.frontier)
        tables.add("artists", arm, seed, first.artists)
        tables.add("places", arm, seed, first.places)
        tables.add("concentration", arm, seed, first.concentration)
        tables.add("to-label", arm, seed, first.to_label)
        tables.add("label-sample", arm, seed, first.label_sample)


def _write_every_artist(driver: Driver) -> int:
    """By Arrow, since it has a row for each artist, loop and seed."""
    plan, arms = driver.plan, [arm for arm in driver.plan.arms(0) if arm.scenario == BASE]
    artists, size = plan.data.catalogue.artists, len(plan.data.catalogue.artists.ids)
    groups = pa.array(plan.data.groups.names).take(artists.codes)
    about = [all_escaped(column) for column in (artists.ids.ids, artists.names, groups)]
    with table_writer(driver.folder.files.staged / f"{_EVERY_ARTIST}.csv") as write:
        for seed in plan.seeds:
            exposure = dict(zip(arms, driver.folder.arrays(f"artists-{seed}")["exposure"].round(12), strict=True))
            for arm in arms:
                key = [pa.repeat(value, size) for value in (escaped(arm.model), escaped(arm.strategy), seed)]
                values = exposure[arm._replace(strategy=NONE.name)], exposure[arm]
                write(encode(pa.table([*key, *about, *values], TABLES[_EVERY_ARTIST].split()), ","))
    return size * len(arms) * len(plan.seeds)


def write_results(driver: Driver, record: RunRecord) -> RunRecord:
    plan, tables = driver.plan, _Tables()
    outcomes, left_out, seconds = [], [], Counter[str]()
    for seed in plan.seeds:
        for round in plan.rounds:
            stored = driver.record(seed, round)
            seconds.update(stored.seconds)
            for one in stored.arms:
                _add_round(tables, one, seed, round)
                outcomes.append(ArmOutcome(**dict(one.outcome), **one.arm._asdict(), seed=seed, round=round))
                if one.first and one.arm.scenario == BASE:
                    _, model, strategy = one.arm
                    left_out.append(
                        LeftOut(model=model, strategy=strategy, seed=seed, round=0, listeners=one.first.left_out)
                    )
    order, counts = {arm: place for place, arm in enumerate(plan.arms(0))}, {}
    counts[_EVERY_ARTIST] = _write_every_artist(driver)
    for table, names in ((table, names) for table, names in TABLES.items() if table != _EVERY_ARTIST):
        blank = plan.data.groups.attribute.split(",") if table in TO_FILL_IN else []
        rows = (row + (None,) * len(blank) for row in tables.rows(table, order))
        counts[table] = write_table(driver.folder.files.staged / f"{table}.csv", names.split() + blank, rows)
    outcomes.sort(key=lambda one: (order[Arm(one.scenario, one.model, one.strategy)], one.seed))
    tuned = {}
    for (scenario, model, seed), picked in driver.tuned.items():
        if scenario == BASE:
            tuned[f"{seed} {model}" if str(seed) in tuned else str(seed)] = picked
    timings = {name: float(f"{value:.4g}") for name, value in seconds.items()}
    return record.model_copy(
        update={"outcomes": outcomes, "left_out": left_out, "tuned": tuned, "rows": counts, "timings": timings}
    )
