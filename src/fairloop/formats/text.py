"""Delimited text and JSON lines, cut into pieces of whole rows that threads can parse."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairloop.core.errors import FairloopError
from fairloop.core.limits import MAX_LINE_BYTES
from fairloop.formats.batch import Batch, flags
from fairloop.formats.columns import Shape

PIECE = 1 << 24  # characters
HEADER_LINES = 50  # how far down a header is looked for
_SEPARATORS = "\t,;|"
_QUOTED = rb'"(?:[^"]++|"")*+"'

Parse = Callable[[], Batch]


class Text:
    """A stream, read as UTF-8 bytes that end on a line's end."""

    def __init__(self, where: str, stream: IO[bytes], encoding: str, dirty: bool) -> None:
        self.where = where
        self.encoding = encoding
        self.dirty = dirty
        self.line = 1
        self._ahead = b""
        # The dirty layouts hold carriage returns and broken characters inside names.
        errors, newline = ("replace", "\n") if dirty else ("surrogateescape", None)
        try:
            self._text = io.TextIOWrapper(stream, encoding, errors, newline)
        except LookupError:
            raise FairloopError(f"--encoding {encoding}: no such encoding; try cp1252 or utf-16.") from None

    def read(self, size: int) -> bytes:
        try:
            text = self._text.read(size) + self._text.readline(MAX_LINE_BYTES + 1)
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
        at = 0
        while len(piece) - at > MAX_LINE_BYTES:
            if (end := piece.rfind(b"\n", at, at + MAX_LINE_BYTES + 1)) < 0:
                self.fail(piece, at, f"longer than the limit of {MAX_LINE_BYTES:,} bytes. Is this a table?")
            at = end + 1
        piece = piece.replace(b"\r", b"") if self.dirty else piece
        return piece if piece.endswith(b"\n") or not piece else piece + b"\n"

    def unread(self, piece: bytes) -> None:
        self._ahead = piece

    def fail(self, piece: bytes, at: int, cause: str) -> None:
        line = self.line + piece.count(b"\n", 0, at)
        raise FairloopError(f"{self.where}, line {line}: {cause}")

    def pieces(self, separator: str | None) -> Iterator[tuple[bytes, range]]:
        """Whole rows and their lines. Given a separator, a quoted field may span lines."""
        edge = re.escape(separator or "").encode() + rb"\n"
        sound = re.compile(rb'(?:[^"]++|(?<![^%b])%b(?![^%b])|(?<=[^%b])")*+' % (edge, _QUOTED, edge, edge))
        stuck = None
        while piece := self.read(PIECE):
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
class Dialect:
    separator: str
    header: list[str]
    found: Mapping[str, int]
    spaced: bool  # typed as "user, item, plays"


def _row_at(lines: list[str], start: int, separator: str) -> tuple[list[str], int]:
    """The fields of the row that starts on this line, and the number of its last line."""
    following = lines[start : start + 1 if separator == "\t" else None]
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True)
    return next(reader, []), start + reader.line_num


def read_header(text: Text, shape: Shape, named: Mapping[str, str], given: str | None) -> Dialect:
    """Find the header and leave `text` below it; or take the header given, for a file that has none."""
    head = text.read(1 << 16)
    lines = head.decode()[:100_000].split("\n")[:HEADER_LINES]
    cuts = [(n, s, *_row_at(lines, n, s)) for n, line in enumerate(lines) if line.strip() for s in _SEPARATORS]
    if given and cuts:
        header = given.split(",")
        found = shape.choose("--header", [(1, header)], named)[1]
        fitting = [separator for _, separator, fields, _ in cuts if len(fields) == len(header)]
        text.unread(head)
        return Dialect("\t" if text.dirty or not fitting else fitting[0], header, found, False)
    place, found = shape.choose(text.where, [(start + 1, fields) for start, _, fields, _ in cuts], named)
    start, separator, header, last = cuts[place]
    text.unread(head.split(b"\n", last)[-1])
    text.line += last
    spaced = 0 < lines[start].count(separator) == lines[start].count(separator + " ")
    return Dialect(separator, header, found, spaced and not lines[start].startswith(" "))


def delimited(text: Text, dialect: Dialect, found: Mapping[str, int]) -> Iterator[Parse]:
    """In tab files a quote is an ordinary character, unless a pair wraps a whole field."""
    for piece, lines in text.pieces(None if dialect.separator == "\t" else dialect.separator):
        yield partial(_parse, text, dialect, found, piece, lines)


def _parse(text: Text, dialect: Dialect, found: Mapping[str, int], piece: bytes, lines: range) -> Batch:
    separator, names = dialect.separator, [str(place) for place in range(len(dialect.header))]
    has_quotes = b'"' in piece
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
            include_columns=sorted({names[place] for place in found.values()}),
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
        if not row.text.strip(separator + " \t"):
            dropped["empty row"] += 1
        elif text.dirty:
            dropped["wrong number of fields"] += 1
        else:
            raise FairloopError(
                f"{text.where}, line {starts[row.number - 1]}: {row.actual_columns} fields where the header "
                f"has {len(names)}. The row is cut off, or a field that holds {separator!r} needs quotes."
            )
    columns = {field: table[names[place]].combine_chunks() for field, place in found.items()}
    if dialect.spaced:
        columns = {field: pc.ascii_ltrim(column, " ") for field, column in columns.items()}
    if has_quotes and (separator == "\t" or dialect.spaced):
        columns = {field: _unwrapped(column) for field, column in columns.items()}
    starts = np.delete(starts, [row.number - 1 for row in ragged]) if ragged else starts
    batch = Batch(f"{text.where}, line", columns, starts, text.dirty, dropped=dropped)
    repeats = (flags(pc.equal(columns[field], dialect.header[place])) for field, place in found.items())
    if (first := next(repeats)).any():
        batch.drop(np.all([first, *repeats], axis=0), "repeated header")
    return batch


def _unwrapped(column: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(column, '"')).as_py():
        return column
    inner = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(column, '^"([^"]|"")*"$'), inner, column)


LISTEN_FIELDS = ("user", "timestamp", "mbid", "name", "track", "title", "guests")


def listens(text: Text, owner: str, wanted: Mapping[str, int]) -> Iterator[Parse]:
    """ListenBrainz listens. An export names no user, so its listens are `owner`'s."""

    def parse(piece: bytes, lines: range) -> Batch:
        rows = [_listen(line, owner) for line in piece.split(b"\n")[:-1]]
        kinds = [*[pa.string()] * 6, pa.list_(pa.string())]
        columns = {
            field: pa.array([row[place] if row else None for row in rows], kinds[place])
            for field, place in wanted.items()
        }
        batch = Batch(f"{text.where}, line", columns, np.array(lines), dirty=True)
        batch.drop(np.array([row is None for row in rows]), "not a listen")
        return batch

    return (partial(parse, piece, lines) for piece, lines in text.pieces(None))


def _listen(line: bytes, owner: str) -> tuple[object, ...] | None:
    if not line.strip():
        return ()
    try:
        listen = json.loads(line)
        about = listen["track_metadata"]
        mapped, sent = about.get("mbid_mapping") or {}, about.get("additional_info") or {}
        artists = [str(mbid) for mbid in mapped.get("artist_mbids") or sent.get("artist_mbids") or [""]]
        user = next((listen[key] for key in ("user_id", "user_name") if listen.get(key) is not None), owner)
        time = listen.get("listened_at", listen.get("timestamp"))
        track = mapped.get("recording_mbid") or sent.get("recording_mbid")
        texts = user, time, artists[0], about.get("artist_name"), track, about.get("track_name")
        return *("" if value is None else str(value).encode(errors="replace") for value in texts), artists[1:]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
