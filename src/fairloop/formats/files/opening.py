"""Opening one file as what its content shows it to be."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BufferedReader
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa

from fairloop.core.config.read_options import ReadOptions
from fairloop.formats.batch import Parse
from fairloop.formats.columns import INPUTS, EmptyPart, for_input
from fairloop.formats.files.containers import Member, decompressed, is_tar, kind_of, members, tar_files
from fairloop.formats.files.parts import Part
from fairloop.formats.layouts import ALONE, LISTENBRAINZ, MLHD, is_mlhd_listener, layout_named, listener_of, recognise
from fairloop.formats.readers import typed
from fairloop.formats.readers.mlhd import History, histories
from fairloop.formats.readers.records import holds_listens, is_json, records
from fairloop.formats.readers.sheet import HeaderFinder, Rows, Sheet
from fairloop.formats.readers.text import Text, delimited

_SPOTIFYS_FOLDERS = "spotify ", "mydata"  # at the top of an export, so that they name nobody


def open_file(
    part: Part, finder: HeaderFinder, options: ReadOptions, report: Callable[[float], None]
) -> Iterator[Sheet]:
    """A sheet, or for an archive several. `report` is told which share of the file has been read."""
    file, kind = part.file, kind_of(part.file)
    if kind == "parquet":
        yield replace(typed.parquet(str(file), file.absolute(), finder, report), listener=part.listener)
    elif kind in ("feather", "workbook"):
        yield replace((typed.feather if kind == "feather" else typed.workbook)(file, finder), listener=part.listener)
    else:
        size = max(1, file.stat().st_size)
        with file.open("rb", buffering=0) as raw:
            sheets = _open_members(part, raw, finder, options)
            if kind == "text" and finder.shape.is_plays and _is_mlhd(file, options):
                content = decompressed(raw)  # held here, since dropping it closes `raw`
                sheets = iter([histories(str(file), _histories(file, content, options), finder)])
            for sheet in sheets:
                yield replace(sheet, rows=partial(_reporting, sheet.rows, lambda: report(raw.tell() / size)))


def _open_members(part: Part, raw: IO[bytes], finder: HeaderFinder, options: ReadOptions) -> Iterator[Sheet]:
    for member in members(part.file, raw):
        if member.name and member.stream.peek(4).startswith(b"PAR1"):  # whose index is at its end
            where, whole = f"{part.file} ({member.name})", pa.BufferReader(member.stream.read())
            yield replace(typed.parquet(where, whole, finder, lambda done: None), listener=part.listener)
            continue
        with suppress(EmptyPart):
            yield _open_text(part, member, finder, options)


def _asks_for_mlhd(options: ReadOptions) -> bool:
    return bool(options.layout) and layout_named(str(options.layout)) is MLHD


def _is_mlhd(file: Path, options: ReadOptions) -> bool:
    """Whether this is a listener's file of MLHD+, or a tar whose first file of plays is."""
    if _asks_for_mlhd(options) or is_mlhd_listener(file):
        return True
    with file.open("rb", buffering=0) as raw:
        if not is_tar(content := decompressed(raw)):
            return False
        plays = (name for name, _ in tar_files(content) if recognise(name) or name.endswith((".zst", ".parquet")))
        return is_mlhd_listener(PurePath(next(plays, "none")))


def _histories(file: Path, content: BufferedReader, options: ReadOptions) -> Iterator[History]:
    if not is_tar(content):
        yield file.name, file.read_bytes()
        return
    for name, stream in tar_files(content):
        if is_mlhd_listener(PurePath(name)) or (_asks_for_mlhd(options) and ".txt" in PurePath(name).suffixes):
            yield name, stream.readall()


def _reporting(rows: Rows, report: Callable[[], None], wanted: Mapping[str, int]) -> Iterator[Parse]:
    for task in rows(wanted):
        report()
        yield task


def _listener(part: Part, member: Member) -> str:
    """An archive's files go by their places in it, as they would in a folder."""
    if member.listener or not (member.name and recognise(member.name)):
        return member.listener or part.listener
    inside = listener_of(PurePath(member.name))
    names = dict.fromkeys([part.listener, ALONE if inside.casefold().startswith(_SPOTIFYS_FOLDERS) else inside])
    return "/".join(name for name in names if name != ALONE) or ALONE


def _open_text(part: Part, member: Member, finder: HeaderFinder, options: ReadOptions) -> Sheet:
    shape, listener, layout = finder.shape, _listener(part, member), None
    if shape.is_plays and options.layout:
        layout = layout_named(options.layout)
    elif shape.is_plays and holds_listens(member.stream.peek()):
        layout = LISTENBRAINZ
    elif shape.is_plays and (known := recognise(member.name or part.file.name)) and known[0] is not LISTENBRAINZ:
        layout = known[0]
    where = f"{part.file} ({member.name})" if member.name else str(part.file)
    encoding = for_input(shape.role, options.encoding, INPUTS) or "utf-8"
    text = Text(where, member.stream, encoding, bool(layout and layout.dirty))
    if layout is LISTENBRAINZ or is_json(text.head()):
        sheet = records(
            text, finder, listener, layout is LISTENBRAINZ or (shape.is_plays and holds_listens(text.head()))
        )
    else:
        sheet = delimited(text, finder, layout)
    return replace(sheet, layout=sheet.layout or layout, listener=listener)
