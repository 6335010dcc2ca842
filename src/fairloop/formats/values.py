"""Numbers and times as people write them."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.formats.batch import Batch, as_text, blank, flags, is_text

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is a thousand and more, or little over one
_SHORT_DATE = r"^(?P<a>\d{1,2})[-/.](?P<b>\d{1,2})[-/.](?P<year>\d{4}|\d{2})\b"
_MOST_PLAYS = 1e12


def _matches(column: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(column, pattern))


def _floats(column: pa.Array) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def numbers(batch: Batch, name: str, whole: bool = False) -> np.ndarray:
    """A column as floats, NaN where it holds no number."""
    column = batch.columns[name]
    if not is_text(column):
        return _floats(column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column)
    if not whole or pc.all(pc.ascii_is_decimal(column)).as_py():
        try:
            return _floats(column)
        except pa.ArrowInvalid:
            pass
    column = pc.replace_substring_regex(pc.utf8_trim_whitespace(column), r"(\d)[ '\x{a0}\x{202f}](\d{3})", r"\1\2")
    column = pc.replace_substring_regex(column, r"(\d{4})[ '\x{a0}\x{202f}](\d{3})", r"\1\2")
    column = pc.replace_substring(column, "\N{MINUS SIGN}", "-")
    mark = "point" if batch.dirty else batch.decimal or _decimal_mark(batch, name, column, whole)
    decimal, thousands = (".", ",") if mark == "point" else (",", ".")
    grouped = rf"^[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$"
    sound = pc.or_(pc.match_substring_regex(column, grouped), pc.invert(pc.match_substring(column, thousands)))
    column = pc.replace_substring(pc.replace_substring(column, thousands, ""), decimal, ".")
    return _floats(pc.if_else(pc.and_(sound, pc.match_substring_regex(column, _NUMBER)), column, None))


def _decimal_mark(batch: Batch, name: str, column: pa.Array, whole: bool) -> str:
    """The mark that the values themselves prove."""
    open_ = _matches(column, _EITHER)
    for mark, decimal, thousands in ("point", ".", ","), ("comma", ",", "."):
        proof = rf"^[+-]?[\d{thousands}]*[{decimal}]\d*([eE][+-]?\d+)?$|^[+-]?\d{{1,3}}([{thousands}]\d{{3}}){{2,}}$"
        if (_matches(column, proof) & ~open_).any():
            return mark
    doubtful = open_ if whole else open_ & _matches(column, ",")
    batch.refuse(
        doubtful,
        name,
        "may hold a decimal mark or a thousands mark",
        "Say which with --decimal point or --decimal comma.",
    )
    return "point"


def _sound(batch: Batch, name: str, values: np.ndarray, *checks: tuple[str, np.ndarray]) -> np.ndarray:
    """The values of the rows that pass every check."""
    kept = np.ones(len(values), bool)
    for problem, bad in checks:
        batch.refuse(bad[kept], name, problem)
        kept &= ~bad
    return values[kept]


def take_counts(batch: Batch) -> None:
    """Turn the plays column into whole numbers above 0."""
    values = numbers(batch, "plays", whole=True)
    counts = _sound(
        batch,
        "plays",
        values,
        ("is not a number", ~np.isfinite(values)),
        ("is negative", values < 0),
        ("is not a whole number", values != np.floor(values)),
        (f"is above the limit of {_MOST_PLAYS:,.0f}", values > _MOST_PLAYS),
    )
    batch.columns["plays"] = pa.array(counts)
    batch.drop(counts == 0, "zero plays")


def take_times(batch: Batch, order: str | None) -> None:
    """Turn the timestamp column into numbers that rise with time: as written, or else Unix seconds."""
    column = batch.columns["timestamp"]
    if pa.types.is_timestamp(column.type):
        values = _seconds(column)
    elif not is_text(column) or _matches(column, r"^\s*\d+([.,]\d+)?\s*$").mean() > 0.5:
        values = numbers(batch, "timestamp")
    else:
        values = _dates(batch, pc.utf8_trim_whitespace(as_text(column)), order)
    times = _sound(batch, "timestamp", values, ("is not a date or a time", ~np.isfinite(values)))
    batch.columns["timestamp"] = pa.array(times)


def _seconds(column: pa.Array) -> np.ndarray:
    return _floats(column.cast(pa.int64())) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]


def _dates(batch: Batch, column: pa.Array, order: str | None) -> np.ndarray:
    for zone in None, "UTC":
        try:
            return _seconds(column.cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            pass
    import pandas as pd

    short = _matches(column, _SHORT_DATE)
    if short.any():
        parts = pc.extract_regex(column.filter(pa.array(short)), _SHORT_DATE)
        first, second = (_floats(parts.field(name)) for name in "ab")
        if not order and (first > 12).any() == (second > 12).any() and (first != second).any():
            advice = "Say which with --date-order day-first or --date-order month-first."
            batch.fail(
                np.flatnonzero(short)[(first != second).argmax()],
                f"the day or the month may come first in this date. {advice}",
            )
        day_first = order == "day-first" if order else (first > 12).any()
        impossible = np.zeros(len(column), bool)
        impossible[short] = (second if day_first else first) > 12
        column = pc.replace_substring_regex(column, _SHORT_DATE, r"\2/\1/\3" if day_first else r"\1/\2/\3")
        column = pc.if_else(pa.array(impossible), "", column)
    column = pc.if_else(pc.match_substring_regex(column, r"\d{4}|\d[-/.]\d+[-/.]\d|\d\W\pL{3}\W\d"), column, "")
    distinct = column.dictionary_encode()
    texts = distinct.dictionary.to_pandas()
    with warnings.catch_warnings(action="ignore"):
        parsed = pd.to_datetime(texts, utc=True, errors="coerce").dt.as_unit("us")  # fast, by the first one's format
        rest = parsed.isna()
        parsed[rest] = pd.to_datetime(texts[rest], utc=True, errors="coerce", format="mixed").dt.as_unit("us")
    return _seconds(pa.array(parsed))[np.asarray(distinct.indices)]


def required(batch: Batch, *names: str) -> None:
    for name in names:
        batch.refuse(blank(batch.columns[name]), name, "is blank")


def ranks(batch: Batch) -> np.ndarray:
    values = numbers(batch, "rank", whole=True)
    batch.refuse(~np.isfinite(values), "rank", "is not a number")
    return values
