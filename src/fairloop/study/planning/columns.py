"""The columns of the lists and of --listeners that breakdowns and goals name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from fairloop.core.config.settings import ListSettings, RunSettings
from fairloop.core.dataset import Dataset, SuppliedLists
from fairloop.core.errors import FairloopError
from fairloop.core.limits import MAX_VALUES
from fairloop.core.system.runner import Runner
from fairloop.data.dimensions import Dimension, Naming, note_on_ids, read_listeners, value_counts, without_ids
from fairloop.data.load import without_listeners
from fairloop.data.spellings import Spellings


@dataclass(frozen=True, eq=False)
class Columns:
    of_listeners: Mapping[str, Dimension] = field(default_factory=dict)
    of_lists: Mapping[str, Mapping[str, Naming]] = field(default_factory=dict)  # by recommender

    @classmethod
    def of(
        cls, settings: RunSettings | ListSettings, data: Dataset, names: Sequence[str], every: bool, runner: Runner
    ) -> tuple[Columns, Dataset]:
        """With `every`, all columns of --listeners are read. Also gives the data with the account of that file."""
        of_listeners: dict[str, Dimension] = {}
        if settings.listeners is not None:
            of_listeners, reading, notes = read_listeners(
                settings.listeners, settings.reading, data.users, names, every
            )
            readings = (*data.readings, without_listeners(reading, data.users))
            data = replace(data, readings=readings).noting(notes)
        of_lists = {name: _namings(lists, settings.same, runner) for name, lists in data.lists.items() if lists.by}
        for namings in of_lists.values():
            for name, naming in namings.items():
                namings[name] = without_ids(name, naming, data.users.ids)
                data = data if namings[name] is naming else data.noting([note_on_ids(name)])
        return cls(of_listeners, of_lists), data


def _namings(lists: SuppliedLists, same: Sequence[str], runner: Runner) -> dict[str, Naming]:
    values: dict[str, Counter[object]] = {name: Counter() for name in lists.by}
    for of_block in runner.map(_values, ((lists, number) for number in range(lists.blocks))):
        for name, counts in of_block.items():
            values[name].update(counts)
            if len(values[name]) > MAX_VALUES:
                raise FairloopError(f"The lists' column {name} has over {MAX_VALUES:,} values. Choose a coarser one.")
    return {
        name: Naming.of(values[name], column.type.value_type != pa.string(), Spellings.of(name, same))
        for name, column in lists.index(0).by.items()
    }


def _values(lists: SuppliedLists, number: int) -> dict[str, Counter[object]]:
    return {name: value_counts(column) for name, column in lists.index(number).by.items()}
