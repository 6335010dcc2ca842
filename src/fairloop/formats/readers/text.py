"""Delimited text, cut into pieces of whole rows that threads can parse."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairloop.core.errors import FairloopError
from fairloop.core.limits import MAX_JSON_ARRAY_BYTES, MAX_LINE_BYTES
from fairloop.formats.batch import Batch, Parse, flags
from fairloop.formats.layouts import Layout
from fairloop.formats.readers.sheet import Header, HeaderFinder, Sheet

PIECE = 1 << 24  # characters
HEADER_LINES = 50  # how far down a header is looked for
_HEAD = 1 << 16
_SEPARATORS = "\t,;|"
_BLANKS = " "  # as a separator: any run of spaces and tabs
_NULL = "\\N"  # as Hive, MySQL and PostgreSQL write it
_QUOTED = rb'"(?:[^"]++|"")*+"'
# TREC's runs and judgements have no header, and are known by their second field. As in trec_eval, a run's ranks
# are ignored.
TREC = "Q0"
_TREC = {
    "recs": (r"\S+\s+Q0(\s+\S+){4}\s*", f"user,{TREC},item,ignored,score,model"),
    "test": (r"\S+\s+Q?0\s+\S+\s+-?\d+\s*", f"user,{TREC},item,relevance"),
}


class Text:
    """A stream, read as UTF-8 bytes that end on a line's end."""

    def __init__(self, where: str, stream: io.BufferedReader, encoding: str, dirty: bool) -> None:
        self.where = where
        self.encoding = encoding
        self.dirty = dirty
        self.line = 1
        self._ahead = b""
        # Unless lines end in them, as on old Macs, carriage returns are characters: real names hold some.
        start = stream.peek(_HEAD)
        newline = None if start.count(b"\r") > 2 * start.count(b"\n") else "\n"
        try:
            self._text = io.TextIOWrapper(stream, encoding, "replace" if dirty else "surrogateescape", newline)
        except LookupError:
            raise FairloopError(f"--encoding {encoding}: no such encoding; try cp1252 or utf-16.") from None

    def _decode(self, size: int, rest_of_line: int = 0) -> bytes:
        try:
            text = self._text.read(size) + self._text.readline(rest_of_line)
            piece = self._ahead + text.removeprefix("\ufeff" if self.line == 1 else "").encode()
        except UnicodeError as error:
            before = self._ahead.count(b"\n")
            before += error.object.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0
            raise FairloopError(
                f"{self.where}, line {self.line + before}: this is not {self.encoding} text. "
                "Name its encoding, such as --encoding cp1252 or --encoding labels=utf-16."
            ) from None
        self._ahead = b""
        if (at := piece.find(b"\0")) >= 0 and not self.dirty:
            self.fail(piece, at, "a zero byte. The file is damaged or no text, or it needs --encoding utf-16-le.")
        return piece

    def head(self) -> bytes:
        """The start, which stays to be read."""
        self._ahead = self._ahead or self._decode(_HEAD)
        return self._ahead

    def read_all(self) -> bytes:
        if len(whole := self._decode(MAX_JSON_ARRAY_BYTES)) > MAX_JSON_ARRAY_BYTES:
            raise FairloopError(
                f"{self.where}: a JSON array is read whole, so it may have {MAX_JSON_ARRAY_BYTES:,} bytes at most. "
                "Give one record a line."
            )
        return whole

    def read(self, size: int) -> bytes:
        piece, at = self._decode(size, MAX_LINE_BYTES + 1), 0
        while len(piece) - at > MAX_LINE_BYTES:
            if (end := piece.rfind(b"\n", at, at + MAX_LINE_BYTES + 1)) < 0:
                self.fail(piece, at, f"longer than the limit of {MAX_LINE_BYTES:,} bytes. Is this a table?")
            at = end + 1
        piece = piece if piece.endswith(b"\n") or not piece else piece + b"\n"
        if self.dirty:
            return piece.replace(b"\r", b"")
        while b"\r" in piece and b"\r\n" in piece:
            piece = piece.replace(b"\r\n", b"\n")
        return piece

    def unread(self, piece: bytes) -> None:
        self._ahead = piece

    def fail(self, piece: bytes, at: int, cause: str) -> None:
        line = self.line + piece.count(b"\n", 0, at)
        raise FairloopError(f"{self.where}, line {line}: {cause}")

    def pieces(self, separator: str | None) -> Iterator[tuple[bytes, range]]:
        """Whole rows and their lines. Given a separator, a quoted field may span lines."""
        edge = re.escape(separator or "").encode() + rb"\n"
        sound = re.compile(rb'(?:[^"]++|(?<![^%b])%b(?![^%b])|(?<=[^%b])")*+' % (edge, _QUOTED, edge, edge))
        stuck, size = None, min(_HEAD, PIECE)  # the first is small, since it often settles how values are written
        while piece := self.read(size):
            size = min(PIECE, max(PIECE // 8, size + size // 8))  # so that all threads share in a short file too
            if separator and b'"' in piece and (match := sound.match(piece)) and match.end() < len(piece):
                if piece == stuck or len(piece) - match.end() > MAX_LINE_BYTES:
                    advice = 'Put the whole field in quotes, and write each quote inside it as "".'
                    self.fail(piece, match.end(), f"a quote opens a field and does not close it. {advice}")
                stuck = piece  # perhaps it closes in what follows
                self.unread(piece)
                continue
            lines = range(self.line, self.line + int(np.count_nonzero(np.frombuffer(piece, np.uint8) == 10)))
            self.line = lines.stop
            yield piece, lines


@dataclass(frozen=True)
class _Dialect:
    separator: str
    header: Header
    spaced: bool = False  # typed as "user, item, plays"


def _row_at(lines: list[str], start: int, separator: str) -> tuple[list[str], int]:
    """The fields of the row that starts on this line, and the number of its last line."""
    if separator == _BLANKS:
        return lines[start].split(), start + 1
    following = lines[start : start + 1 if separator == "\t" else None]
    reader = csv.reader((line.replace("\r", " ") for line in following), delimiter=separator, skipinitialspace=True)
    return next(reader, []), start + reader.line_num


def _dialect(text: Text, finder: HeaderFinder, given: str | None) -> _Dialect:
    """Find the header and leave `text` below it; or take the header given, for a file that has none."""
    head = text.read(0 if text.head() else _HEAD)
    lines = head.decode()[:100_000].split("\n")[:HEADER_LINES]
    filled = [number for number, line in enumerate(lines) if line.strip()]
    # Blanks separate only where nothing else does, so that a title is no header and a name may hold spaces.
    separators = _SEPARATORS if any(mark in line for mark in _SEPARATORS for line in lines) else _SEPARATORS + _BLANKS
    pattern, trec = _TREC.get(finder.shape.role, ("", None))
    if filled and not given and all(re.fullmatch(pattern, lines[number]) for number in filled[:-1] or filled):
        given, separators = trec, _BLANKS
    cuts = [(number, mark, *_row_at(lines, number, mark)) for number in filled for mark in separators]
    if given and cuts:
        header = finder.of("--header", given.split(","))
        fitting = Counter(separator for _, separator, fields, _ in cuts if len(fields) == len(header.own))
        text.unread(head)
        return _Dialect(max(separators, key=fitting.__getitem__), header)
    place, header = finder.among(text.where, [(start + 1, fields) for start, _, fields, _ in cuts])
    start, separator, _, last = cuts[place]
    text.unread(head.split(b"\n", last)[-1])
    text.line += last
    spaced = 0 < lines[start].count(separator) == lines[start].count(separator + " ")
    return _Dialect(separator, header, spaced and not lines[start].startswith(" "))


def delimited(text: Text, finder: HeaderFinder, layout: Layout | None) -> Sheet:
    """In tab files a quote is an ordinary character, unless a pair wraps a whole field."""
    dialect = _dialect(text, finder, (layout and layout.header) or finder.given)

    def rows(wanted: Mapping[str, int]) -> Iterator[Parse]:
        for piece, lines in text.pieces(None if dialect.separator in ("\t", _BLANKS) else dialect.separator):
            yield partial(_parse, text, dialect, wanted, piece, lines)

    return Sheet(text.where, dialect.header, rows, layout)


def _parse(text: Text, dialect: _Dialect, located: Mapping[str, int], piece: bytes, lines: range) -> Batch:
    separator, names = dialect.separator, [str(place) for place in range(len(dialect.header.own))]
    if separator == _BLANKS:
        separator, piece = "\t", b"\n".join(b"\t".join(line.split()) for line in piece.split(b"\n"))
    has_quotes, has_returns = b'"' in piece, b"\r" in piece
    piece = piece.replace(b"\r", b"\0") if has_returns else piece  # Arrow would end the row there
    ragged = []
    table = pyarrow.csv.read_csv(
        pa.BufferReader(piece),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(piece) + 2),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char='"' if has_quotes and separator != "\t" else False,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: ragged.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=sorted({names[place] for place in located.values()}),
            check_utf8=False,
        ),
    )
    starts = np.arange(lines.start, lines.stop)
    if len(table) + len(ragged) < len(lines):
        inside = re.compile(rb"(?<![^%b\n])%b" % (re.escape(separator).encode(), _QUOTED))
        rows = inside.sub(lambda match: match[0].replace(b"\n", b"\r"), piece).split(b"\n")[:-2]
        starts = lines.start + np.cumsum([0, *(1 + row.count(b"\r") for row in rows)])
    dropped: Counter[str] = Counter()
    for row in ragged:
        if not row.text.strip(separator + " \t\0"):
            dropped["empty row"] += 1
        elif text.dirty:
            dropped["wrong number of fields"] += 1
        else:
            raise FairloopError(
                f"{text.where}, line {starts[row.number - 1]}: {row.actual_columns} fields where the header "
                f"has {len(names)}. The row is cut off, or a field that holds {separator!r} needs quotes."
            )
    columns = {field: table[names[place]].combine_chunks() for field, place in located.items()}
    if _NULL.encode() in piece:
        columns = {field: pc.if_else(pc.equal(column, _NULL), "", column) for field, column in columns.items()}
    if has_returns:
        columns = {field: pc.replace_substring(column, "\0", "\r") for field, column in columns.items()}
    if dialect.spaced:
        columns = {field: pc.ascii_ltrim(column, " ") for field, column in columns.items()}
    if has_quotes and (separator == "\t" or dialect.spaced):
        columns = {field: _unwrapped(column) for field, column in columns.items()}
    starts = np.delete(starts, [row.number - 1 for row in ragged]) if ragged else starts
    batch = Batch(f"{text.where}, line", columns, starts, text.dirty, dropped=dropped)
    repeats = (flags(pc.equal(columns[field], dialect.header.own[place])) for field, place in located.items())
    if (first := next(repeats)).any():
        batch.drop(np.all([first, *repeats], axis=0), "repeated header")
    return batch


def _unwrapped(column: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(column, '"')).as_py():
        return column
    inner = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(column, '^"([^"]|"")*"$'), inner, column)
