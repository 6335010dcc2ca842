"""export/: all that is needed to recompute any round. It alone holds listeners' ids."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from fairloop.core.system.files import slug
from fairloop.formats.spreadsheet import all_escaped
from fairloop.formats.write import encode, format_of, table_writer, write_plays
from fairloop.runs.records import BASE, Branch
from fairloop.study.listing.pipeline import ListFiles
from fairloop.study.loop.state import Listens
from fairloop.study.planning.plan import Plan


@dataclass(frozen=True)
class Export:
    folder: Path
    suffix: str

    def _file(self, plan: Plan, branch: Branch, seed: int, round: int, what: str) -> Path:
        scenario = plan.scenarios[branch.scenario]
        folder = self.folder if branch.scenario == BASE else self.folder / slug(branch.scenario, list(plan.scenarios))
        name = f"{slug(branch.model, plan.recommenders(scenario))}.{slug(branch.strategy, list(scenario.strategies))}"
        return folder / f"seed-{seed}" / f"round-{round}" / f"{name}.{what}.{self.suffix}"

    def list_files(self, plan: Plan, branch: Branch, seed: int, round: int) -> ListFiles:
        return ListFiles(*(self._file(plan, branch, seed, round, what) for what in ("lists", "listeners", "organic")))

    def write_inputs(self, plan: Plan) -> None:
        catalogue = plan.data.catalogue
        names = pa.array(catalogue.groups.names)
        groups = (all_escaped(names) if self.suffix == "csv" else names).take(catalogue.groups.codes)
        items = {"item": catalogue.items.ids, "artist": pa.array(catalogue.item_artists, pa.string()), "group": groups}
        _write(self.folder / f"items.{self.suffix}", pa.table(items))
        if replay := plan.data.replay:
            columns = {
                "user": plan.data.users.ids.take(replay.events.listeners),
                "item": catalogue.items.ids.take(replay.events.items),
                "plays": replay.events.plays,
                "period": replay.periods,
                "known_from": replay.known_from,
            }
            _write(self.folder / f"replay.{self.suffix}", pa.table(columns))
        for seed in plan.seeds:
            for name, plays in zip(("train", "test"), plan.split(seed), strict=False):
                if plays is not None:
                    write_plays(self.folder / f"seed-{seed}" / f"{name}.{self.suffix}", plays, plan.data)

    def write_played(
        self, plan: Plan, branch: Branch, seed: int, round: int, listed: Listens, organic: Listens | None
    ) -> None:
        """What was played after this round's lists were shown."""
        played = Listens.joined([listed, *([organic] if organic else [])])
        columns = {
            "user": plan.data.users.ids.take(played.listeners),
            "item": plan.data.catalogue.items.ids.take(played.items),
            "source": pa.array(["list", "organic"]).take(1 * (np.arange(len(played.items)) >= len(listed.items))),
        }
        _write(self._file(plan, branch, seed, round, "played"), pa.table(columns))


def _write(file: Path, table: pa.Table) -> None:
    with table_writer(file) as write:
        write(encode(table, format_of(file)))
