"""--where: keeping the rows of an input that meet an SQL condition."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairloop.core.errors import FairloopError
from fairloop.formats.columns import INPUTS

_OTHER_NAMES = {"history": "plays"}
_ROW = "row in the batch"
_SEALED: dict[str, Any] = {
    "threads": 1,
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def database() -> Any:
    """A DuckDB that can reach no file and no network."""
    import duckdb

    return duckdb.connect(config=_SEALED)


def split(entry: str) -> tuple[str, str]:
    """The input that an entry of --where is about, and its condition."""
    role, colon, condition = (part.strip() for part in entry.partition(":"))
    role = _OTHER_NAMES.get(role.casefold(), role.casefold())
    if not (colon and condition and role in INPUTS):
        raise FairloopError(
            f"--where {entry}: write INPUT: CONDITION, in quotes, as in 'recs: position >= 0'. "
            f"The inputs are {', '.join(INPUTS)}."
        )
    return role, condition


def option(role: str, column: str, test: str) -> str:
    """For a hint, as a shell takes it."""
    name = column if re.fullmatch(r"[a-z_]\w*", column, re.IGNORECASE | re.ASCII) else quoted(column, '"')
    entry = f"{role}: {name} {test}"
    if "'" in entry and not re.search(r'["$`\\!]', entry):
        return f'--where "{entry}"'
    return "--where '" + entry.replace("'", "'\\''") + "'"


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, 2 * mark) + mark


@dataclass(frozen=True)
class Condition:
    role: str
    sql: str
    columns: tuple[str, ...]  # the names in it, as it spells them

    @classmethod
    def of(cls, role: str, sql: str) -> Condition:
        with database() as connection:
            [parsed] = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT ({sql}\n)"]).fetchone()
        tree, condition = json.loads(parsed), cls(role, sql, ())
        if tree["error"]:
            raise condition.refusal(f"{tree['error_message'].splitlines()[0]}.")
        nodes = list(_nodes(tree))
        if len(tree["statements"]) > 1 or any(node.get("class") in ("SUBQUERY", "WINDOW") for node in nodes):
            raise condition.refusal("a condition may go by a row's own columns only.")
        names = (node["column_names"][-1] for node in nodes if node.get("class") == "COLUMN_REF")
        return cls(role, sql, tuple(dict.fromkeys(names)))

    def refusal(self, problem: str) -> FairloopError:
        return FairloopError(f"--where '{self.role}: {self.sql}': {problem}")

    def holds(self, columns: Mapping[str, pa.Array], count: int) -> np.ndarray:
        """For each of so many rows. Where it is null, as for a blank cell, it does not."""
        import duckdb

        with database() as connection:
            try:
                rows = connection.from_arrow(pa.table({**columns, _ROW: np.arange(count)}))
                kept = rows.filter(duckdb.SQLExpression(self.sql)).select(duckdb.ColumnExpression(_ROW)).fetchnumpy()
            except duckdb.Error as error:
                raise self.refusal(" ".join(str(error).splitlines()[:2])) from None
        return np.bincount(kept[_ROW], minlength=count) > 0


def conditions_for(role: str, entries: Sequence[str]) -> list[Condition]:
    return [Condition.of(role, sql) for own_role, sql in map(split, entries) if own_role == role]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch)
