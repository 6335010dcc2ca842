"""Reading labels: which group each artist or item belongs to."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import Reading
from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.names import NO_MBID
from fairloop.core.system.files import file_checksum
from fairloop.data.identity import whole
from fairloop.data.labels import genders
from fairloop.data.pairs import encoded
from fairloop.data.spellings import Spellings, is_no_value
from fairloop.formats.batch import Batch, as_text, blank, id_text
from fairloop.formats.columns import INPUTS, NoColumn, Shape, for_input, label_fields, named_columns
from fairloop.formats.files.containers import DAMAGED, decompressed
from fairloop.formats.layouts import PAPER_LABELS, bare_name
from fairloop.formats.spreadsheet import is_ours, unescaped
from fairloop.formats.table import Account, Table, is_path

CROSS = "/"  # joins the labels of two attributes
KEYS = ("item", "artist", "track", "id", "mbid", "name")
ARTIST_LABEL_KEYS = ("artist", "item", "id", "mbid", "name")  # the likeliest first


@dataclass(frozen=True, eq=False)
class Labels:
    keys: Mapping[str, pa.Array]  # each column that could identify a row
    names: list[str]  # of the groups; "" is unlabelled
    codes: np.ndarray  # each row's place in `names`
    settled: np.ndarray  # whether a row says that there is no label to find
    stated: np.ndarray  # whether a row says anything: `unknown` does, and a blank does not
    not_found: np.ndarray  # whether a row says that somebody has looked in vain
    has_attribute: bool  # one of several files may hold only other columns
    rows: Batch  # for their lines
    reading: Reading
    paper_file: str | None  # which of the papers' label files this is
    header: Sequence[str]


def open_labels(source: Any, options: ReadOptions) -> tuple[Table, str | None]:
    """The labels as a table; and, where they came as a JSON map, that file's checksum."""
    shape = Shape("labels", (KEYS, *((field,) for field in label_fields(options))))
    entries = _json_entries(source, shape, options)
    if entries is None:
        return Table(source, shape, options), None
    keys, values = [id_text(key) for key, _ in entries], [id_text(value) for _, value in entries]
    key, attribute = ("artist", "gender") if is_path(source) else ("id", options.attribute[0])
    columns = {key: pa.array(keys, pa.string()), attribute: pa.array(values, pa.string())}
    name = str(source) if is_path(source) else None
    return Table(pa.table(columns), shape, options, name), name and file_checksum(Path(name).expanduser())


def open_label_files(options: ReadOptions) -> list[tuple[Table, str | None]]:
    """Each file as `open_labels` gives it. Only one of them needs to hold the attribute."""
    files, refusals = [], []
    for source in options.labels:
        try:
            files.append(open_labels(source, options))
        except NoColumn as refusal:
            refusals.append(refusal)
            if len(refusals) == len(options.labels):
                raise refusals[0] from None
            files.append((Table(source, Shape("labels", (KEYS,)), options), None))
    return files


def _json_entries(source: Any, shape: Shape, options: ReadOptions) -> list[tuple[Any, Any]] | None:
    if isinstance(source, Mapping) or (getattr(source, "ndim", None) == 1 and hasattr(source, "items")):  # a Series
        return list(source.items())
    if not is_path(source) or not (path := Path(source).expanduser()).is_file():
        return None
    try:
        with path.open("rb", buffering=0) as raw:
            content = decompressed(raw)
            if not content.peek(64).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
                return None
            encoding = for_input("labels", options.encoding, INPUTS) or "utf-8"
            text = content.read().decode(encoding).removeprefix("\ufeff")
        first, _ = json.JSONDecoder(object_pairs_hook=list).raw_decode(text.lstrip())
        if not shape.missing(shape.match([key for key, _ in first[:100]], named_columns(options))):
            return None  # it is the first of several records
        return json.loads(text, object_pairs_hook=list)
    except json.JSONDecodeError as error:
        raise FairloopError(f"{source}, line {error.lineno}: not a JSON map of ids to genders ({error.msg}).") from None
    except (UnicodeError, LookupError) as error:
        raise FairloopError(f"{source}: {error}. Name its encoding with --encoding labels=NAME.") from None
    except DAMAGED as error:
        raise FairloopError(f"{source} cannot be read ({error}).") from None


def read_labels(table: Table, json_checksum: str | None, more: Sequence[str] = ()) -> Labels:
    """`more` are further fields, which `rows` then holds as text."""
    fields = [field for field in label_fields(table.options) if field in table.columns]
    keys = [key for key in KEYS if key in table.columns]
    wanted = [*keys, *fields, *more]

    def check(batch: Batch) -> Batch:
        batch.refuse(np.all([blank(batch.columns[key]) for key in keys], axis=0), keys[0], "is blank")
        return batch

    batches = list(table.read(wanted, check, account := Account()))
    reading = table.reading(wanted, account)
    columns = {name: pa.concat_arrays([as_text(b.columns[name]) for b in batches]) for name in wanted}
    if is_ours(table.header):
        columns = {name: unescaped(column) for name, column in columns.items()}
    rows = Batch(batches[0].where, columns, np.concatenate([batch.lines for batch in batches]))
    names, codes = _crossed([_column(rows, field, table.options.same) for field in fields], len(rows))
    settled = np.zeros(len(rows), bool)
    for field in fields:
        settled |= _says(rows.columns[field], _has_no_gender if field == "gender" else _is_word("notapplicable"))
    stated = settled | (np.array(names) != "")[codes]
    not_found = np.zeros(len(rows), bool)
    for field in fields:
        stated |= _says(rows.columns[field], _is_word("unknown"))
        not_found |= _says(rows.columns[field], _is_word(genders.word(genders.NOT_FOUND)))
    paper_file = None
    if json_checksum:
        known = {name: name for name in PAPER_LABELS.values()} | PAPER_LABELS
        paper_file = known.get(json_checksum) or known.get(bare_name(table.name))
        reading = replace(reading, checksum=json_checksum)
    ids = {key: whole(columns[key]) for key in keys}
    if "mbid" in ids:
        ids["mbid"] = pc.if_else(pc.equal(ids["mbid"], NO_MBID), "", ids["mbid"])
    return Labels(ids, names, codes, settled, stated, not_found, bool(fields), rows, reading, paper_file, table.header)


def _crossed(attributes: Sequence[tuple[list[str], np.ndarray]], rows: int) -> tuple[list[str], np.ndarray]:
    """The groups' names and each row's, from the same for each attribute. A row needs a label in all of them."""
    if not attributes:
        return [""], np.zeros(rows, np.intp)
    distinct, codes = np.unique(np.stack([codes for _, codes in attributes]), axis=1, return_inverse=True)
    crossed = [[attributes[n][0][code] for n, code in enumerate(row)] for row in distinct.T]
    names, merged = np.unique([CROSS.join(labels) if all(labels) else "" for labels in crossed], return_inverse=True)
    return names.tolist(), merged[codes.ravel()]


def _says(column: pa.Array, holds: Callable[[str], bool]) -> np.ndarray:
    distinct, codes = encoded(column)
    return np.array([holds(text) for text in distinct.to_pylist()])[codes]


def _is_word(word: str) -> Callable[[str], bool]:
    return lambda text: genders.word(text) == word


def _has_no_gender(text: str) -> bool:
    return genders.stated(text) in genders.SETTLED.values()


def _column(rows: Batch, field: str, same: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The label that each distinct text stands for, and each row's text."""
    distinct, codes = encoded(rows.columns[field])
    spellings = Spellings.of(field.removeprefix("="), same)
    texts = [spellings.name(text) for text in distinct.to_pylist()]
    if field == "gender":
        labels = [genders.stated(text) for text in texts]
        advice = f"Write {genders.TO_TYPE}, or leave it blank."
        rows.refuse(np.array([label is None for label in labels])[codes], field, "is no known spelling", advice)
        return [label if label and label not in genders.SETTLED.values() else "" for label in labels], codes
    if reserved := [place for place, text in enumerate(texts) if text.casefold() in (ALL, PROMOTED)]:
        cause = f"the label {texts[reserved[0]]!r} is taken by the results. Call that group something else."
        rows.fail(int((codes == reserved[0]).argmax()), cause)
    uses: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        uses[text] += count
    commonest = spellings.commonest(uses)
    return ["" if is_no_value(text) else commonest[text] for text in texts], codes
