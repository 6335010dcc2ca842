"""Values and names in SQL. Users' text only ever gets into a query through these."""

from collections.abc import Iterable

from fairloop.data.spellings import value_key


def text(value: str) -> str:
    return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def texts(values: Iterable[str]) -> str:
    return ", ".join(map(text, values))


def keys(values: Iterable[str]) -> str:
    """To compare with a text that the query has folded."""
    return texts(map(value_key, values))


def name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def table(qualified: str) -> str:
    return ".".join(map(name, qualified.split(".")))


def double(value: float) -> str:
    """As text, since a bare literal is a decimal, and rounds."""
    return f"'{float(value)!r}'::DOUBLE"


def doubles(values: Iterable[float]) -> str:
    return f"([{texts(repr(float(value)) for value in values)}]::DOUBLE[])"
