"""Some rows of an input, each of which knows its line."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NoReturn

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
    decimal: str | None = None
    dropped: Counter[str] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.lines)

    def fail(self, row: int, cause: str) -> NoReturn:
        raise FairloopError(f"{self.where} {self.lines[row]}: {cause}")

    def drop(self, rows: np.ndarray, reason: str) -> None:
        if count := int(np.count_nonzero(rows)):
            self.dropped[reason] += count
            self.lines = self.lines[~rows]
            self.columns = {name: column.filter(pa.array(~rows)) for name, column in self.columns.items()}

    def refuse(self, rows: np.ndarray, name: str, problem: str, advice: str = "Correct or delete the row.") -> None:
        """Stop at the first of these rows; or, in a layout that is known to be dirty, skip and count them."""
        if self.dirty:
            self.drop(rows, f"{name} {problem}")
        elif rows.any():
            row = int(rows.argmax())
            value = self.columns[name][row].as_py()
            shown = "" if value in (None, "") else f" {str(value)[:60]!r}"
            self.fail(row, f"{name}{shown} {problem}. {advice}")


def flags(mask: pa.Array) -> np.ndarray:
    if not mask.true_count:
        return np.zeros(len(mask), bool)
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def is_text(column: pa.Array) -> bool:
    return column.type == pa.string()


def blank(column: pa.Array) -> np.ndarray:
    if not is_text(column):
        return flags(pc.is_null(column, nan_is_null=True))
    return flags(pc.or_(pc.equal(pc.binary_length(column), _ZERO), pc.ascii_is_space(column)).fill_null(True))


def as_text(column: pa.Array) -> pa.Array:
    """Ids as text. A spreadsheet or a frame with gaps turns the id 7 into 7.0, which is read as 7."""
    if pa.types.is_floating(column.type):
        exact = 2.0 ** (53 if column.type == pa.float64() else 24)
        if (largest := pc.max(pc.abs(column)).as_py() or 0) >= exact:
            raise FairloopError(
                f"The id {largest:g} is a floating-point number that has lost digits. Give ids as text."
            )
        return pa.array([cell_text(value) for value in column.to_pylist()], pa.string())
    return column.cast(pa.string()).fill_null("")


def cell_text(value: object) -> str:
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
