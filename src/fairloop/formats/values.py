"""Numbers and times as people write them, read in one way for a whole input."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.config.read_options import ReadOptions
from fairloop.formats.batch import Batch, as_text, blank, is_text, matches
from fairloop.formats.columns import words

NUMERIC_FIELDS = ("plays", "score", "rank", "timestamp")
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is a thousand and more, or little over one
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # of decimals, and of thousands
_SHORT_DATE = r"^(?P<a>\d{1,2})[-/.](?P<b>\d{1,2})[-/.](?P<year>\d{4}|\d{2})\b"
_COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)$"
_WRITTEN_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d|\d\d?\W\pL{3,9}\W\d\d|\pL{3,9} \d\d?, \d{4})"
_WITH_OFFSET = r"(\d:\d\d(:\d\d([.,]\d+)?)?) ?(Z|(UTC|GMT)?[+-]\d\d(:?\d\d)?)\s*$"
_OF_TIME = {"date", "day", "time", "timestamp", "datetime", "ts", "dt", "ds", "at"}
_CLOCK = r"^\d{1,2}:\d\d"
_COUNTER = r"^\s*\d+([.,]\d+)?([eE]\+?\d+)?\s*$"
_UNIX = 6e8, 4.2e9  # the years 1989 to 2103, in seconds
_UNITS = {1e0: "seconds", 1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
_ADVICE = "Give {}, true or false, or leave it blank."
_MOST_AMOUNT = 1e100  # whose square is still finite
_MOST_PLAYS = 1e12


class Notation:
    """How an input writes numbers and times.

    Each question is settled when a batch first raises it, by the input's first value that proves an answer. So
    the answer is the same for every batch, and an input that raises none is read only once.
    """

    def __init__(self, scan: Callable[[Sequence[str]], Iterator[pa.Array]], options: ReadOptions) -> None:
        """`scan` gives the input's columns of some fields, piece by piece from its start."""
        self._scan, self._options = scan, options

    def _first[T](self, fields: Sequence[str], proof: Callable[[pa.Array], T | None]) -> T | None:
        return next((answer for column in self._scan(fields) if (answer := proof(column)) is not None), None)

    @cached_property
    def decimal(self) -> str | None:
        return self._first(NUMERIC_FIELDS, _proven_mark) or self._options.decimal

    @cached_property
    def day_first(self) -> bool | None:
        if self._options.date_order:
            return self._options.date_order == "day-first"
        return self._first(("timestamp", "date"), _proven_order)

    @cached_property
    def ticks(self) -> float:
        """How many of the input's Unix times make a second."""
        return self._first(("timestamp", "date"), _proven_ticks) or 1.0

    @cached_property
    def counts_time(self) -> bool | None:
        """Whether the times that are no Unix times, which fit both, start as plain numbers or as dates."""

        def is_step(column: pa.Array) -> bool | None:
            counters = _counters(column)
            telling = np.flatnonzero(~blank(column) & (np.isnan(counters) | (_ticks(counters) == 0)))
            return bool(np.isfinite(counters[telling[0]])) if len(telling) else None

        step_field = self._first(("timestamp",), is_step)
        return self._first(("date",), is_step) if step_field is None else step_field


def _floats(column: pa.Array) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _tidy(column: pa.Array) -> pa.Array:
    """Without the spaces or apostrophes that group thousands."""
    column = pc.replace_substring_regex(pc.utf8_trim_whitespace(column), r"(\d)[ '\x{a0}\x{202f}](\d{3})", r"\1\2")
    column = pc.replace_substring_regex(column, r"(\d{4})[ '\x{a0}\x{202f}](\d{3})", r"\1\2")
    return pc.replace_substring(column, "\N{MINUS SIGN}", "-")


def _proves(column: pa.Array, mark: str) -> np.ndarray:
    decimal, thousands = _MARKS[mark]
    fraction = rf"(\d*|\d{{1,3}}([{thousands}]\d{{3}})+)[{decimal}]\d+([eE][+-]?\d+)?"
    return matches(column, rf"^[+-]?({fraction}|\d{{1,3}}([{thousands}]\d{{3}}){{2,}})$") & ~matches(column, _EITHER)


def _proven_mark(column: pa.Array) -> str | None:
    if not is_text(column) or pc.all(pc.ascii_is_decimal(column)).as_py():
        return None
    column = _tidy(column)
    point, comma = _proves(column, "point"), _proves(column, "comma")
    return None if not (either := point | comma).any() else "point" if point[either.argmax()] else "comma"


def numbers(batch: Batch, name: str, notation: Notation, whole: bool = False) -> np.ndarray:
    """A column as floats, NaN where it holds no number. In one that is often `whole`, 1.234 is in doubt too."""
    column = batch.columns[name]
    if not is_text(column):
        return _floats(column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column)
    if pc.all(pc.ascii_is_decimal(column)).as_py():
        return _floats(column)
    marked = any(pc.any(pc.match_substring(sample, mark)).as_py() for sample in (column[:64], column) for mark in ".,")
    mark = notation.decimal if marked else "point"
    if mark == "point" or (mark is None and not whole):
        try:
            return _floats(column)
        except pa.ArrowInvalid:
            pass
    column = _tidy(column)
    if mark is None:
        doubtful = matches(column, _EITHER) & (whole | matches(column, ","))
        advice = "Say which with --decimal point or --decimal comma."
        batch.stop_at(doubtful, name, "may hold a decimal mark or a thousands mark", advice)
    elif not batch.dirty:
        other = "comma" if mark == "point" else "point"
        problem = f"has a decimal {other}, and earlier numbers of this input a {mark}"
        batch.stop_at(_proves(column, other), name, problem, "Write them all in one way.")
    decimal, thousands = _MARKS[mark or "point"]
    grouped = rf"^[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$"
    sound = pc.or_(pc.match_substring_regex(column, grouped), pc.invert(pc.match_substring(column, thousands)))
    column = pc.replace_substring(pc.replace_substring(column, thousands, ""), decimal, ".")
    return _floats(pc.if_else(pc.and_(sound, pc.match_substring_regex(column, _NUMBER)), column, None))


def _sound(batch: Batch, name: str, values: np.ndarray, *checks: tuple[str, np.ndarray]) -> np.ndarray:
    """The values of the rows that pass every check."""
    kept = np.ones(len(values), bool)
    for problem, bad in checks:
        batch.refuse(bad[kept], name, problem, keep=">= 0" if problem == "is negative" else "")
        kept &= ~bad
    return values[kept]


def take_counts(batch: Batch, notation: Notation, grades: bool = False) -> None:
    """Turn the plays column into numbers above 0. Of the `grades` of held-out items, a negative one is as 0."""
    values = numbers(batch, "plays", notation, whole=True)
    values = np.maximum(values, 0) if grades else values
    counts = _sound(
        batch,
        "plays",
        values,
        ("is not a number", ~np.isfinite(values)),
        ("is negative", values < 0),
        (f"is above the limit of {_MOST_PLAYS:,.0f}", values > _MOST_PLAYS),
    )
    batch.columns["plays"] = pa.array(counts)
    batch.drop(counts == 0, "zero plays")


def ranks(batch: Batch, notation: Notation) -> np.ndarray:
    values = numbers(batch, "rank", notation, whole=True)
    if not np.isfinite(values).all():
        batch.refuse(blank(batch.columns["rank"]), "rank", "is not a number", keep="is not null")
        batch.refuse(~np.isfinite(values), "rank", "is not a number")
    return values


def take_times(batch: Batch, notation: Notation) -> None:
    """Leave in `timestamp` numbers that rise with time: Unix seconds, or the input's own steps."""
    columns, dated = batch.columns, "date" in batch.columns and "timestamp" in batch.columns
    if "timestamp" not in columns:
        columns["timestamp"] = columns.pop("date")
    elif dated and is_text(columns["timestamp"]):
        times, dates = pc.utf8_trim_whitespace(columns["timestamp"]), as_text(columns["date"])
        days = pc.replace_substring_regex(pc.utf8_trim_whitespace(dates), r"[ T]00:00:00(\.0+)?Z?$", "")
        joined = pc.binary_join_element_wise(days, times, " ")
        columns["timestamp"] = pc.if_else(pc.match_substring_regex(times, _CLOCK), joined, times)
    values, steps = seconds(batch, "timestamp", notation)
    if dated:
        advice = "Say which to go by, with --columns timestamp= or --columns date="
        batch.stop_at(steps, "timestamp", "is no time of day, and there is a date too", advice)
    else:
        dates = np.isfinite(values) & np.isnan(_counters(columns["timestamp"]))
        if dates.any() or steps.any():
            unlike = dates if notation.counts_time else steps
            batch.stop_at(unlike, "timestamp", "mixes dates with plain numbers", "Write all times in one way.")
    batch.columns["timestamp"] = pa.array(
        _sound(batch, "timestamp", values, ("is not a date or a time", ~np.isfinite(values)))
    )


def seconds(batch: Batch, name: str, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """A column of times, NaN where it holds none; and which of them are plain numbers that are no Unix times."""
    column = batch.columns[name]
    if pa.types.is_timestamp(column.type):
        return _seconds(column), np.zeros(len(column), bool)
    values = _counters(column)
    ticks = _ticks(values)
    steps = np.isfinite(values) & (ticks == 0)
    if (values >= _UNIX[0]).any():
        problem = f"is not in {_UNITS[notation.ticks]}, as earlier times of this input are"
        batch.stop_at((ticks > 0) & (ticks != notation.ticks), name, problem, "Give all times in one unit.")
        values = values / notation.ticks
    if is_text(column) and (written := np.isnan(values)).any():
        dates = _dates(batch, name, pc.if_else(pa.array(written), pc.utf8_trim_whitespace(column), None), notation)
        values = np.where(written, dates, values)
    return values, steps


def holds_dates(pieces: Iterable[pa.Array], name: str) -> bool:
    """Of a whole column, whatever the order of its rows.

    Under a name that says so, one date is enough, and a plain number may be one. Under a name such as `play_time`,
    which may be a length, all numbers must be. Under any other, all values must be written as dates.
    """
    said = words(name) & _OF_TIME
    sure, has_dates, all_fit = bool(said - {"time"}) or words(name) == {"time"}, False, True
    for piece in pieces:
        if pa.types.is_timestamp(piece.type):
            return True
        texts = pc.unique(as_text(piece))
        texts = texts.filter(pa.array(~blank(texts)))
        written = matches(texts, _WRITTEN_DATE)
        fits = written | (matches(texts, _COMPACT_DATE) | (_ticks(_counters(texts)) > 0) if said else False)
        if (said and written.any()) or (sure and fits.any()):
            return True
        has_dates, all_fit = has_dates or bool(fits.any()), all_fit and bool(fits.all())
        if not (said or all_fit):
            return False
    return has_dates and all_fit


def local_seconds(batch: Batch, name: str, notation: Notation) -> np.ndarray:
    """A column of dates or times by the clock that they were written in; NaN where it is blank. Unix times are UTC."""
    column = batch.columns[name]
    if pa.types.is_timestamp(column.type):
        column = pc.local_timestamp(column)
    elif (np.isnan(counters := _counters(column)) | (counters < _UNIX[0])).any():
        column = pc.replace_substring_regex(as_text(column), _COMPACT_DATE, r"\1-\2-\3")
        column = pc.replace_substring_regex(column, _WITH_OFFSET, r"\1")
    alone = replace(batch, columns={name: column}, dirty=False)
    values, steps = seconds(alone, name, notation)
    alone.refuse(steps, name, "is not a date", "Correct it, or leave it blank.", keep="> 19000000")
    alone.refuse(np.isnan(values) & ~blank(column), name, "is not a date", "Correct it, or leave it blank.")
    return values


def days(batch: Batch, name: str, notation: Notation) -> np.ndarray:
    """The same as days since 1970."""
    return local_seconds(batch, name, notation) // 86_400


def _counters(column: pa.Array) -> np.ndarray:
    """The times that are written as numbers; NaN for the others."""
    if pa.types.is_timestamp(column.type):
        return np.full(len(column), np.nan)
    if not is_text(column) or pc.all(pc.ascii_is_decimal(column)).as_py():
        return _floats(column)
    numeric = pc.if_else(pc.match_substring_regex(column, _COUNTER), column, None)
    return _floats(pc.replace_substring(pc.utf8_trim_whitespace(numeric), ",", "."))


def _ticks(values: np.ndarray) -> np.ndarray:
    """The unit in which each number is a likely Unix time, or 0."""
    edges = np.outer(list(_UNITS), _UNIX).ravel()
    return np.array([0, *(ticks for unit in _UNITS for ticks in (unit, 0))])[np.searchsorted(edges, values, "right")]


def _proven_ticks(column: pa.Array) -> float | None:
    ticks = _ticks(_counters(column))
    return float(ticks[(ticks > 0).argmax()]) if ticks.any() else None


def _seconds(column: pa.Array) -> np.ndarray:
    return _floats(column.cast(pa.int64())) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]


def _short_dates(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second number of dates such as 01/02/2024; NaN for other texts."""
    parts = pc.extract_regex(column, _SHORT_DATE)
    return _floats(pc.struct_field(parts, "a")), _floats(pc.struct_field(parts, "b"))


def _proven_order(column: pa.Array) -> bool | None:
    if not is_text(column):
        return None
    first, second = _short_dates(pc.utf8_trim_whitespace(column))
    return bool(first[proof.argmax()] > 12) if (proof := (first > 12) != (second > 12)).any() else None


def _dates(batch: Batch, name: str, column: pa.Array, notation: Notation) -> np.ndarray:
    for zone in None, "UTC":
        try:
            return _seconds(column.cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            pass
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    first, second = _short_dates(column)
    if (open_ := np.isfinite(first) & (first != second)).any():
        if notation.day_first is None:
            advice = "Say which with --date-order day-first or --date-order month-first."
            batch.stop_at(open_, name, "may have the day or the month first", advice)
        column = pc.replace_substring_regex(column, _SHORT_DATE, r"\2/\1/\3" if notation.day_first else r"\1/\2/\3")
        column = pc.if_else(pa.array((second if notation.day_first else first) > 12), "", column)
    column = pc.if_else(pc.match_substring_regex(column, r"\d{4}|\d[-/.]\d+[-/.]\d|\d\W\pL{3}\W\d"), column, "")
    distinct = column.fill_null("").dictionary_encode()
    texts = distinct.dictionary.to_pandas()
    # One format is fast, and mostly fits all. Left to find it, pandas would warn where it does not.
    usual = guess_datetime_format(next(filter(None, texts), "")) or "ISO8601"
    parsed = pd.to_datetime(texts, utc=True, errors="coerce", format=usual).dt.as_unit("us")
    rest = parsed.isna()
    parsed[rest] = pd.to_datetime(texts[rest], utc=True, errors="coerce", format="mixed").dt.as_unit("us")
    return _seconds(pa.array(parsed))[np.asarray(distinct.indices)]


def clicks(batch: Batch, name: str, notation: Notation) -> np.ndarray:
    """Counts, or true and false; a blank is none."""
    values = _flags_or_numbers(batch, name, notation)
    batch.stop_at(~((values >= 0) & (values < _MOST_PLAYS)), name, "is no count of clicks", _ADVICE.format("0 or more"))
    return values.astype(np.float32)


def amounts(batch: Batch, name: str, notation: Notation) -> np.ndarray:
    """The same for any numbers."""
    values = _flags_or_numbers(batch, name, notation)
    batch.stop_at(~(np.abs(values) < _MOST_AMOUNT), name, "is no amount", _ADVICE.format("a number"))
    return values


def _flags_or_numbers(batch: Batch, name: str, notation: Notation) -> np.ndarray:
    column = batch.columns[name]
    if is_text(column) and not pc.all(pc.ascii_is_decimal(column)).as_py():
        word = pc.utf8_lower(pc.utf8_trim_whitespace(column))
        column = pc.if_else(pc.is_in(word, pa.array(["true", "t", "yes", "y"])), "1", column)
        column = pc.if_else(pc.is_in(word, pa.array(["false", "f", "no", "n", "na", "null"])), "0", column)
    return np.where(blank(column), 0, numbers(replace(batch, columns={name: column}), name, notation, whole=True))
