"""MLHD+: a compressed file for each listener, of Unix time, artists, release and recording, all by MusicBrainz id.

Its tars hold tens of thousands of these, so several make one batch.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairloop.core.errors import FairloopError
from fairloop.formats.batch import Batch, Parse
from fairloop.formats.columns import Listed
from fairloop.formats.files.containers import DAMAGED, damaged, decompressed
from fairloop.formats.layouts import MLHD
from fairloop.formats.readers.sheet import HeaderFinder, Sheet
from fairloop.formats.readers.typed import credit_fields, typed_batch

_ARTISTS = Listed("artist_mbids")
_COLUMNS = "timestamp", _ARTISTS, "release_mbid", "recording_mbid"
_BYTES = 6 << 20  # of a batch, as they are stored
_PARSE = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False)

History = tuple[str, bytes]  # a listener's file as it is stored, after its name


@dataclass(eq=False)
class _Listens(Batch):
    """Its lines are counted through all its files, which start at `firsts`."""

    files: Sequence[str] = ()
    firsts: Sequence[int] = ()

    def fail(self, row: int, cause: str) -> NoReturn:
        file = int(np.searchsorted(self.firsts, self.lines[row], "right")) - 1
        raise FairloopError(
            f"{self.where} ({self.files[file]}), line {self.lines[row] - self.firsts[file] + 1}: {cause}"
        )


def histories(where: str, files: Iterable[History], finder: HeaderFinder) -> Sheet:
    header = finder.of(where, ["user", *_COLUMNS])
    credits = credit_fields(header, finder.shape.role)

    def rows(wanted: Mapping[str, int]) -> Iterator[Parse]:
        parse = partial(_parse, where, {field: header.own[place] for field, place in wanted.items()}, credits)
        batch, size = list[History](), 0
        for file in files:
            batch.append(file)
            if (size := size + len(file[1])) > _BYTES:
                yield partial(parse, batch)
                batch, size = [], 0
        if batch:
            yield partial(parse, batch)

    return Sheet(where, header, rows, MLHD)


def _text(where: str, name: str, stored: bytes) -> bytes:
    try:
        text = decompressed(io.BytesIO(stored)).read()
    except DAMAGED as error:
        raise damaged(f"{where} ({name})", error) from None
    return text if text.endswith(b"\n") or not text else text + b"\n"


def _parse(where: str, wanted: Mapping[str, str], credits: Sequence[str], files: Sequence[History]) -> Batch:
    names, texts = [name for name, _ in files], [_text(where, *file) for file in files]
    counts = [np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")) for text in texts]
    listens = _Listens(where, {}, np.arange(sum(counts)), files=names, firsts=(np.cumsum(counts) - counts).tolist())
    if not len(listens):
        return listens
    read = pyarrow.csv.ReadOptions(column_names=_COLUMNS, use_threads=False, block_size=1 << 30)
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(_COLUMNS, pa.string()),
        include_columns=[name for name in _COLUMNS if name in wanted.values()] or _COLUMNS[:1],
    )
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(whole := b"".join(texts)), read, _PARSE, convert)
    except pa.ArrowInvalid:
        table = None
    if table is None or len(table) != len(listens):
        lines = enumerate(line.removesuffix(b"\r") for line in whole.split(b"\n"))
        odd = next(
            row for row, line in lines if line and (line.count(b"\t") != 3 or b"\r" in line or not line.isascii())
        )
        listens.fail(odd, "this is not a time and three MusicBrainz ids, with tabs between them.")
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if _ARTISTS in columns:
        columns[_ARTISTS] = pc.split_pattern(columns[_ARTISTS], ",")
    listeners = pa.array([PurePath(name).name.partition(".txt")[0] for name in names])
    columns["user"] = listeners.take(np.repeat(np.arange(len(names)), counts))
    listens.columns = typed_batch(where, pa.table(columns), wanted, credits, listens.lines).columns
    return listens
