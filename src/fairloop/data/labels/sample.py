"""Reading a label sample that has been filled in."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairloop.core.config.given import Input
from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import Catalogue, Reading
from fairloop.core.errors import FairloopError
from fairloop.core.groups import UNLABELLED
from fairloop.core.label_sample import Cells, LabelSample
from fairloop.data.labels.grouping import grouped
from fairloop.data.labels.reading import Labels, read_labels
from fairloop.data.spellings import value_key
from fairloop.formats.columns import Shape, label_fields
from fairloop.formats.spreadsheet import for_spreadsheet
from fairloop.formats.table import Table
from fairloop.formats.values import Notation, numbers


def with_sample(catalogue: Catalogue, source: Input, options: ReadOptions) -> tuple[Catalogue, Reading]:
    """Rows of artists who have been labelled since, or are no longer in the data, stand for nobody."""
    labels, chances = _read(source, options)
    artists = catalogue.artists.ids.index(labels.keys["artist"])
    if (artists < 0).all():
        raise FairloopError(f"No artist of {labels.reading.name} is in this data. Draw a sample from it, with `audit`.")
    reading, known = labels.reading, artists[artists >= 0]
    unused = {
        "labelled since": int((~catalogue.artists.missing[known]).sum()),
        "artist not in the catalogue": len(artists) - len(known),
    }
    dropped = {**reading.dropped, **{reason: count for reason, count in unused.items() if count}}
    others = tuple(column for column in reading.unused if column not in ("name", "mbid"))
    reading = replace(reading, used=reading.used - sum(unused.values()), dropped=dropped, unused=others)
    in_vain = catalogue.artists.not_found.copy()
    in_vain[known] |= labels.not_found[artists >= 0]
    catalogue = replace(catalogue, artists=replace(catalogue.artists, not_found=in_vain))
    return _joined(catalogue, labels, chances, options), reading


def with_stored_sample(catalogue: Catalogue, cells: Cells, options: ReadOptions) -> Catalogue:
    """That of a policy, whose artists need not be in these lists."""
    table = for_spreadsheet(pa.table(dict(cells)))
    return _joined(catalogue, *_read(table, options.model_copy(update={"decimal": "point"})), options)


def _read(source: Input, options: ReadOptions) -> tuple[Labels, np.ndarray]:
    """Also gives each row's chance."""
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
    return labels, chances


def _joined(catalogue: Catalogue, labels: Labels, chances: np.ndarray, options: ReadOptions) -> Catalogue:
    """Give each item its entry. With a woman F, a man M, and three missing artists of whom U2 and U3 were drawn:

    entries    0 female    1 male    2 unlabelled    3 U2    4 U3    5 not drawn
    items      F           M                         U2      U3      U1
    """
    catalogue_groups, ids, count = catalogue.groups, labels.keys["artist"], len(chances)
    spelled = {value_key(label): label for label in catalogue_groups.labels}
    answers = [spelled.get(value_key(label), label) or UNLABELLED for label in labels.names]
    every_label = (*sorted({*catalogue_groups.labels, *answers} - {UNLABELLED}), UNLABELLED)
    number, blank = {label: code for code, label in enumerate(every_label)}, len(every_label) - 1
    known, drawn = (np.array([number[label] for label in labels]) for labels in (catalogue_groups.labels, answers))
    groups = grouped(
        catalogue_groups.attribute, every_label, drawn[labels.codes], catalogue_groups.promote, options.mixed
    )
    answered = (groups.label_codes != blank) | labels.settled

    row_of_artist, artists = np.full(len(catalogue.artists.ids) + 1, -1), catalogue.artists.ids.index(ids)
    row_of_artist[artists[artists >= 0]] = np.flatnonzero(artists >= 0)
    rows = row_of_artist[catalogue.artists_to_ask]  # of each item

    # Under `--credit any`, an artist who turns out not to be promoted does not decide a track with other artists on
    # it. Such tracks get entries of their own: with the first artist's label, or none while more are to be asked.
    more_to_ask, is_guest = _with_others(catalogue)
    undecided = np.flatnonzero((rows >= 0) & (more_to_ask | is_guest) & ~groups.item_promoted[rows])
    told = answered[rows[undecided]] & ~more_to_ask[undecided]
    outcomes = np.column_stack(
        [rows[undecided], np.where(told, known[catalogue_groups.label_codes[undecided]], blank), told]
    )
    further, places = np.unique(outcomes, axis=0, return_inverse=True)
    rows[undecided] = count + places.ravel()

    drawn_entries = np.where(rows >= 0, rows, count + len(further))
    cells = {"artist": ids.to_pylist(), "chance": list(map(repr, chances.tolist()))}
    cells |= {
        field.removeprefix("="): labels.rows.columns[field].fill_null("").to_pylist() for field in label_fields(options)
    }
    sample = LabelSample(
        cells,
        np.where(catalogue.missing, len(known) + drawn_entries, catalogue_groups.label_codes).astype(np.int32),
        len(known),
        groups.with_labels(np.concatenate([known, groups.label_codes, further[:, 1], [blank]])),
        np.append(chances, chances[further[:, 0]]),
        np.append(answered, further[:, 2] > 0),
    )
    return replace(catalogue, sample=sample)


def _with_others(catalogue: Catalogue) -> tuple[np.ndarray, np.ndarray]:
    """For each item: whether several of its artists are missing, and whether the first to ask is a guest."""
    missing = catalogue.credited.multiply(catalogue.artists.missing).tocsr()
    missing.eliminate_zeros()
    count = missing.getnnz(axis=1)
    return count > 1, (count == 1) & (missing.max(axis=1).toarray().ravel() > 1)
