"""The other columns of the label files. One is read when a goal names it, so that the rest can hold anything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import Catalogue, Dataset, Reading
from fairloop.core.errors import FairloopError
from fairloop.core.groups import UNLABELLED, Attribute
from fairloop.data.identity import About
from fairloop.data.labels.files import NO_LABEL, LabelColumn, LabelFile
from fairloop.data.labels.grouping import is_mixed
from fairloop.data.labels.join import LabelJoin
from fairloop.data.labels.reading import open_labels, read_labels
from fairloop.formats.columns import column_key
from fairloop.formats.table import is_path


@dataclass(frozen=True, eq=False)
class OtherColumns:
    files: Sequence[LabelFile]
    options: ReadOptions
    about: Mapping[str, About]  # the names and MusicBrainz ids that the data gives its artists

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for file in self.files for name in file.labels.header if name.strip()))

    def column(self, name: str, mapped: bool) -> LabelColumn:
        options, holding = self.options.model_copy(update={"attribute": (name,)}), []
        for file in self.files:
            if column_key(name) in map(column_key, file.labels.header):
                labels = read_labels(*open_labels(file.source, options))
                if is_path(file.source) and labels.reading.checksum != file.labels.reading.checksum:
                    raise FairloopError(f"{file.source} has changed since it was loaded. Load the data again.")
                holding.append(replace(file, labels=labels))
        if not holding:
            raise FairloopError(f"The labels have no column {name}, only {', '.join(self.columns[:20])}.")
        return LabelColumn(holding, mapped)

    def added_to(self, data: Dataset, names: Sequence[str]) -> Dataset:
        catalogue, further = data.catalogue, dict(data.catalogue.further)
        headings = [dict(key.headings) for key in catalogue.keys]
        for name in names:
            column = self.column(name, catalogue.mapped)
            further[column_key(name)] = self.attribute(name, column, catalogue)
            for file in column.files:
                headings[file.number] |= file.labels.reading.columns
        keys = [
            key.model_copy(update={"headings": file_headings})
            for key, file_headings in zip(catalogue.keys, headings, strict=True)
        ]
        used = iter(headings)
        readings = [_using(reading, next(used)) if reading.role == "labels" else reading for reading in data.readings]
        idle = [
            f"{file.labels.reading.name} changes nothing: it has no {catalogue.groups.attribute} column, and no goal "
            "names another of its columns."
            for file in self.files
            if not file.labels.has_attribute and headings[file.number].keys() <= file.labels.keys.keys()
        ]
        catalogue = replace(catalogue, further=further, keys=tuple(keys))
        return replace(data, catalogue=catalogue, readings=tuple(readings)).noting(idle)

    def attribute(self, name: str, column: LabelColumn, catalogue: Catalogue) -> Attribute:
        """A track takes the value of the artist whose label it takes."""
        of_artists = column.of_artists and catalogue.mapped
        ids = catalogue.artists.ids.ids if of_artists else catalogue.items.ids
        joins = (LabelJoin(file.labels, file.keys, catalogue.keys[file.number]) for file in column.files)
        about = self.about if column.of_artists else {}
        codes, settled = column.codes([join.rows(ids, about, "artist", "the data", False)[0] for join in joins])
        if of_artists:  # the place after the artists is for a track without one
            codes, settled = np.append(codes, NO_LABEL), np.append(settled, False)
            codes, settled = codes[catalogue.first_artists], settled[catalogue.first_artists]
        return attribute_of(name, column.names, codes, settled)


def attribute_of(name: str, values: Sequence[str], codes: np.ndarray, settled: np.ndarray) -> Attribute:
    """`codes` and `settled` are each item's, as a `LabelColumn` gives them."""
    labelled = np.array([*(not is_mixed(value, column_key(name)) for value in values), False])
    unlabelled = codes == NO_LABEL
    codes = np.where(unlabelled, len(values), codes).astype(np.int32)
    return Attribute(name, (*values, UNLABELLED), codes, labelled, unlabelled & ~settled)


def _using(reading: Reading, headings: Mapping[str, str]) -> Reading:
    unused = tuple(name for name in reading.unused if name not in headings.values())
    return replace(reading, columns=dict(headings), unused=unused)
