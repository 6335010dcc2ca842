"""A label sample that has been filled in."""

from dataclasses import dataclass

import numpy as np

from fairloop.core.dataset import Catalogue, Reading
from fairloop.core.errors import FairloopError
from fairloop.core.given import Input
from fairloop.core.groups import Groups
from fairloop.core.read_options import ReadOptions
from fairloop.data.grouping import make_groups
from fairloop.data.labels import read_labels
from fairloop.formats.columns import Shape, label_fields
from fairloop.formats.table import Table
from fairloop.formats.values import Notation, numbers


@dataclass(frozen=True, eq=False)
class LabelSample:
    """A row for each sampled artist."""

    artists: np.ndarray  # rows in the catalogue, or -1
    chances: np.ndarray
    groups: Groups  # whose items are these rows
    answered: np.ndarray  # with a label, or known to have none
    reading: Reading


def read_sample(source: Input, options: ReadOptions, catalogue: Catalogue) -> LabelSample:
    options = options.model_copy(update={"columns": (), "layout": None})  # fairloop wrote its headings
    needs = ("artist",), ("=chance",), *((field,) for field in label_fields(options))
    labels = read_labels(Table(source, Shape("sampled", needs), options), None, ["=chance"])
    rows, ids = labels.rows, labels.keys["artist"]
    chances = numbers(rows, "=chance", Notation(lambda fields: iter([rows.columns["=chance"]]), options))
    rows.stop_at(
        ~((chances > 0) & (chances <= 1)), "=chance", "is not above 0 and at most 1", "Leave it as it was drawn."
    )
    repeated = np.ones(len(ids), bool)
    repeated[np.unique(ids.to_numpy(zero_copy_only=False), return_index=True)[1]] = False
    rows.stop_at(repeated, "artist", "is in the sample twice", "Keep one row.")
    artists = catalogue.artists.ids.index(ids)
    if (artists < 0).all():
        raise FairloopError(f"No artist of {labels.reading.name} is in this data. Draw a sample from it, with `audit`.")
    advice = "So the sample was drawn under other labels. Give those, without the sample's own, or draw a new sample."
    rows.stop_at((artists >= 0) & ~catalogue.artists.missing[artists], "artist", "is not missing from --labels", advice)
    own = catalogue.groups
    known = [name for name, labelled in zip(own.names, own.labelled, strict=True) if labelled]
    codes = np.append(labels.codes, len(labels.names) + np.arange(len(known)))  # so that every group has a row
    groups = make_groups([*labels.names, *known], codes, options.model_copy(update={"promote": own.promote}))
    groups = groups.with_labels(groups.label_codes[: len(ids)])
    answered = (groups.codes < len(groups.names) - 1) | labels.settled
    return LabelSample(artists, chances, groups, answered, labels.reading)
