"""Opening one file as what its content shows it to be."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from fairloop.core.read_options import ReadOptions
from fairloop.formats import typed
from fairloop.formats.batch import Parse
from fairloop.formats.columns import INPUTS, EmptyPart, for_input
from fairloop.formats.containers import Member, kind_of, members
from fairloop.formats.layouts import LISTENBRAINZ, layout_named, recognise
from fairloop.formats.parts import Part
from fairloop.formats.records import holds_listens, is_json, records
from fairloop.formats.sheet import HeaderFinder, Rows, Sheet
from fairloop.formats.text import Text, delimited


def open_file(
    part: Part, finder: HeaderFinder, options: ReadOptions, report: Callable[[float], None]
) -> Iterator[Sheet]:
    """A sheet, or for an archive several. `report` is told which share of the file has been read."""
    file, kind = part.file, kind_of(part.file)
    if kind == "parquet":
        yield replace(typed.parquet(str(file), file, finder, report), listener=part.listener)
    elif kind in ("feather", "workbook"):
        yield replace((typed.feather if kind == "feather" else typed.workbook)(file, finder), listener=part.listener)
    else:
        size = max(1, file.stat().st_size)
        with file.open("rb", buffering=0) as raw:
            for member in members(file, raw):
                try:
                    sheet = _open_text(part, member, finder, options)
                except EmptyPart:
                    continue
                yield replace(sheet, rows=partial(_reporting, sheet.rows, lambda: report(raw.tell() / size)))


def _reporting(rows: Rows, report: Callable[[], None], wanted: Mapping[str, int]) -> Iterator[Parse]:
    for task in rows(wanted):
        report()
        yield task


def _open_text(part: Part, member: Member, finder: HeaderFinder, options: ReadOptions) -> Sheet:
    shape, listener, layout = finder.shape, member.listener or part.listener, None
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
