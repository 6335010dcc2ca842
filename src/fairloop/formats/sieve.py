"""Which rows of an input count: those that meet --where, and of streams those that lasted long enough."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.errors import FairloopError
from fairloop.formats import where
from fairloop.formats.batch import Batch, as_text, blank, is_text, matches
from fairloop.formats.columns import plain
from fairloop.formats.values import Notation, holds_dates, local_seconds, numbers

Scan = Callable[[str], Iterator[pa.Array]]  # gives a column of the whole input, piece by piece
_SHORTEST_STREAM = 30  # seconds; Spotify counts no shorter one
_LENGTH = re.compile(r"(ms|secs?|seconds)(played|listened)|(play(ed)?|listen(ed)?)(time|duration)?(ms|secs?|seconds)")
_KINDS = re.compile(r"(feedback|event|action|interaction|behaviou?r)(type|name|kind)?")
_PERHAPS_KINDS = "type", "kind", "page", "status"  # which they are if some value is no listen
_SKIPS = re.compile(r"(is|was)?(skip(ped)?|disliked?)(flag)?")
_A_LISTEN = re.compile(r"(?i)(?<![a-z])(play|listen|stream|like|love|scrobbl|complet|finish|next ?song)(?!list)")
_NO_LISTEN = re.compile(r"(?i)skip|dislike|down\b|n.t.like|error|fail|start")
_MOST_KINDS = 20
# Anything else, such as 007 or a number that a float would round, stays text.
_PLAIN_NUMBER = r"^\s*[+-]?(0|[1-9]\d{0,14})?(,\d{3})*(\.\d{3})*([.,]\d+)?([eE][+-]?\d+)?\s*$"


def may_change_a_row(columns: Sequence[str], of_plays: bool, counted: bool) -> list[str]:
    """Those that may say that a row is no listen. Beside a count, a length of play is a total, and says nothing."""
    return [
        column
        for column in (columns if of_plays else ())
        if _KINDS.fullmatch(key := plain(column))
        or (not counted and (key in _PERHAPS_KINDS or _LENGTH.fullmatch(key) or _SKIPS.fullmatch(key)))
    ]


@dataclass(frozen=True, eq=False)
class _Column:
    """As a condition sees it. A blank cell is null."""

    name: str
    kind: Literal["as stored", "text", "number", "date"]
    notation: Notation

    @classmethod
    def of(cls, name: str, scan: Scan, options: ReadOptions, matched_as_text: bool) -> _Column:
        """Text whose every value is a number, or a date, is compared as such."""
        notation = Notation(partial(_scan_of, scan, name), options)
        if not any(map(is_text, scan(name))):
            return cls(name, "as stored", notation)
        if not matched_as_text and all(
            (blank(piece) | matches(as_text(piece), _PLAIN_NUMBER)).all() for piece in scan(name)
        ):
            return cls(name, "number", notation)
        return cls(name, "date" if holds_dates(scan(name), "") else "text", notation)

    def values(self, batch: Batch) -> pa.Array:
        column = batch.columns[field := f"={self.name}"]
        batch = replace(batch, columns={field: as_text(column) if pa.types.is_dictionary(column.type) else column})
        if self.kind == "number":
            return pa.array(numbers(batch, field, self.notation), from_pandas=True)
        if self.kind == "date" or pa.types.is_timestamp(column.type):
            seconds = local_seconds(batch, field, self.notation)
            return pa.array(np.nan_to_num(1e6 * seconds).round().astype("datetime64[us]"), mask=np.isnan(seconds))
        return pc.if_else(pa.array(blank(column)), None, batch.columns[field])


@dataclass(frozen=True, eq=False)
class Sieve:
    conditions: Mapping[where.Condition, str]  # with the reason that is given for the rows which fail it
    columns: Mapping[str, _Column]  # by their names in the conditions

    @classmethod
    def of(
        cls, name: str, role: str, header: Sequence[str], open_to_doubt: Sequence[str], scan: Scan, options: ReadOptions
    ) -> Sieve:
        """`open_to_doubt` are the columns that may say that a row is no listen, unless a condition names them."""
        conditions = dict.fromkeys(where.conditions_for(role, options.where), "left out by --where")
        by_key = {plain(column): column for column in header}
        for condition in conditions:
            if unknown := [column for column in condition.columns if plain(column) not in by_key]:
                raise condition.refusal(f"{name} has no column {unknown[0]}, only {', '.join(header[:20])}.")
        settled = {plain(column) for condition in conditions for column in condition.columns}
        lengths = [column for column in open_to_doubt if _LENGTH.fullmatch(plain(column))]
        for column in (column for column in lengths if plain(column) not in settled):
            in_ms = plain(column).startswith("ms") or plain(column).endswith("ms")
            length = f"try_cast({where.quoted(column, '"')} AS DOUBLE)"
            test = f"coalesce({length} >= {_SHORTEST_STREAM * (1000 if in_ms else 1)}, true)"
            conditions[where.Condition.of(role, test)] = f"played for under {_SHORTEST_STREAM} seconds"
        for column in (column for column in open_to_doubt if plain(column) not in settled):
            if _KINDS.fullmatch(plain(column)) or plain(column) in _PERHAPS_KINDS:
                _ask_which_kinds(name, role, column, scan)
            elif _SKIPS.fullmatch(plain(column)) and not (lengths and "skip" in plain(column)):
                _ask_about_skips(name, role, column, scan)
        columns = {}
        for spelled in {column for condition in conditions for column in condition.columns}:
            matching = rf"""(?i){re.escape(spelled)}"?\s*(=|<>|!=|(not\s+)?(i?like|in\s*\())\s*'"""
            quoted = any(re.search(matching, condition.sql) for condition in conditions)
            columns[spelled] = _Column.of(by_key[plain(spelled)], scan, options, quoted)
        return cls(conditions, columns)

    @property
    def names(self) -> list[str]:
        """Of the columns that it goes by. A batch must hold each as a field, after an equals sign."""
        return sorted({column.name for column in self.columns.values()})

    def apply(self, batch: Batch) -> None:
        for condition, reason in self.conditions.items():
            if len(batch):
                columns = {spelled.casefold(): self.columns[spelled].values(batch) for spelled in condition.columns}
                batch.drop(~condition.holds(columns, len(batch)), reason)


def _scan_of(scan: Scan, name: str, fields: Sequence[str]) -> Iterator[pa.Array]:
    return scan(name)


def _values(column: str, scan: Scan) -> list[str] | None:
    """None where they are too many to be kinds."""
    values = set[str]()
    for piece in scan(column):
        values.update(pc.unique(as_text(piece)).to_pylist())
        if len(values) > _MOST_KINDS:
            return None
    return sorted(values - {""})


def _ask_which_kinds(name: str, role: str, column: str, scan: Scan) -> None:
    kinds = _values(column, scan) or []
    others = [kind for kind in kinds if _NO_LISTEN.search(kind)]
    if not (others or (len(kinds) > 1 and plain(column) not in _PERHAPS_KINDS)):
        return
    listens = [kind for kind in kinds if _A_LISTEN.search(kind) and kind not in others] or kinds[-1:]
    test = _without(column, others) if listens[0] in others else f"in ({', '.join(map(where.quoted, listens))})"
    raise FairloopError(
        f"{name}: the column {column} holds several kinds of rows ({', '.join(kinds)}). Say which are listens. For "
        f"example, add {where.option(role, column, test)}."
    )


def _ask_about_skips(name: str, role: str, column: str, scan: Scan) -> None:
    values = _values(column, scan) or []
    if skips := [value for value in values if value.casefold() in ("1", "true", "t", "yes", "y")]:
        with_them = where.option(role, column, "is not distinct from " + where.quoted(column, '"'))
        raise FairloopError(
            f"{name}: the column {column} says that some rows were skipped or disliked. If those are no listens, add "
            f"{where.option(role, column, _without(column, skips))}; if they are, add {with_them}."
        )


def _without(column: str, values: Sequence[str]) -> str:
    """A test that a blank passes too."""
    return f" and {where.quoted(column, '"')} ".join(f"is distinct from {where.quoted(value)}" for value in values)
