"""How an option is declared: once, for the command line, the TOML file and Python."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator


class Options(BaseModel):
    """A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True, allow_inf_nan=False
    )


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def split_commas(value: Any) -> tuple[Any, ...]:
    """Accept `a,b` as well as a sequence."""
    parts = (part.split(",") if isinstance(part, str) else [part] for part in as_tuple(value))
    return tuple(piece.strip() if isinstance(piece, str) else piece for part in parts for piece in part)


if TYPE_CHECKING:
    Given = Any
else:
    # Text on the command line; from Python also a path, a table or a user's own object.
    Given = Annotated[str, PlainValidator(lambda value: value)]

Several = Annotated[tuple[Given, ...], BeforeValidator(as_tuple)]
Names = Annotated[tuple[str, ...], BeforeValidator(split_commas)]
