"""Some rows of an input, each of which knows its line."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NoReturn
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.errors import FairloopError

_ZERO = pa.scalar(0, pa.int32())  # a plain 0 would make Arrow widen the whole column


@dataclass(eq=False)
class Batch:
    where: str  # such as "plays.csv, line"
    columns: dict[str, pa.Array]  # by field
    lines: np.ndarray
    dirty: bool = False  # as in Layout
    dropped: Counter[str] = field(default_factory=Counter)
    others: Sequence[str] = ()  # columns that the header did not announce, as JSON may have
    hint: Callable[[str, str], str] | None = None  # from a field and a test of it, the --where that keeps such rows

    def __len__(self) -> int:
        return len(self.lines)

    def fail(self, row: int, cause: str) -> NoReturn:
        raise FairloopError(f"{self.where} {self.lines[row]}: {cause}")

    def drop(self, rows: np.ndarray, reason: str) -> None:
        if count := int(np.count_nonzero(rows)):
            self.dropped[reason] += count
            self.lines = self.lines[~rows]
            self.columns = {name: column.filter(pa.array(~rows)) for name, column in self.columns.items()}

    def stop_at(self, rows: np.ndarray, name: str, problem: str, advice: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            value = self.columns[name][row].as_py()
            shown = "" if value in (None, "") else f" {str(value)[:60]!r}"
            self.fail(row, f"{name.removeprefix('=')}{shown} {problem}. {advice}")

    def refuse(
        self, rows: np.ndarray, name: str, problem: str, advice: str = "Correct or delete the row.", keep: str = ""
    ) -> None:
        """Stop at the first of these rows; or, in a layout that is known to be dirty, skip and count them.

        `keep` is a test in SQL that the sound values pass, such as `is not null`.
        """
        if self.dirty:
            self.drop(rows, f"{name} {problem}")
        elif rows.any():
            hint = self.hint(name, keep) if self.hint and keep else ""
            self.stop_at(rows, name, problem, f"{advice} To leave out all such rows, add {hint}." if hint else advice)

    def require(self, *names: str) -> None:
        for name in names:
            self.refuse(blank(self.columns[name]), name, "is blank", keep="is not null")


Parse = Callable[[], Batch]  # the part of reading that any thread can do


def flags(mask: pa.Array) -> np.ndarray:
    if not mask.true_count:
        return np.zeros(len(mask), bool)
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def matches(column: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(column, pattern))


def is_text(column: pa.Array) -> bool:
    return column.type == pa.string()


def blank(column: pa.Array) -> np.ndarray:
    if pa.types.is_dictionary(column.type):
        has_blanks = column.null_count or blank(column.dictionary.cast(pa.string())).any()
        return blank(as_text(column)) if has_blanks else np.zeros(len(column), bool)
    if not is_text(column):
        return flags(pc.is_null(column, nan_is_null=True))
    return flags(pc.or_(pc.equal(pc.binary_length(column), _ZERO), pc.ascii_is_space(column)).fill_null(True))


def as_text(column: pa.Array) -> pa.Array:
    """A column of ids as text, each as `id_text` gives it."""
    if pa.types.is_floating(column.type):
        exact = 2.0 ** (53 if column.type == pa.float64() else 24)
        if (largest := pc.max(pc.abs(column)).as_py() or 0) >= exact:
            raise FairloopError(
                f"The id {largest:g} is a floating-point number that has lost digits. Give ids as text."
            )
        return each_as_text(column)
    return column.cast(pa.string()).fill_null("")


def each_as_text(column: pa.Array, text_of: Callable[..., str] | None = None) -> pa.Array:
    distinct = column.dictionary_encode()
    texts = pa.array(list(map(text_of or id_text, distinct.dictionary.to_pylist())), pa.string())
    return texts.take(distinct.indices).fill_null("")


def id_text(value: object) -> str:
    """Any id as text. A spreadsheet or a frame with gaps turns the id 7 into 7.0, which is read as 7."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return text if text.isprintable() else str(UUID(bytes=value)) if len(value) == 16 else value.hex()
    if isinstance(value, float | np.floating | Decimal):
        return "" if value != value else str(int(value)) if float(value).is_integer() else str(value)
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)
