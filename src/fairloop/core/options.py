"""How an option is declared: once, for the command line, the TOML file and Python."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, ValidationError

from fairloop.core.errors import FairloopError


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

Kind = TypeVar("Kind", bound=Options)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def problem_with(error: ValidationError, known: Iterable[str] = ()) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        close = get_close_matches(name, known, n=1)
        return f"There is no option {name} here." + (f" Did you mean {close[0]}?" if close else "")
    return f"{flag(name)} {str(problem['input'])[:80]}: {problem['msg']}."


def checked(kind: type[Kind], values: Mapping[str, Any]) -> Kind:
    """Build options, and word what is wrong with them for a user."""
    try:
        return kind(**values)
    except ValidationError as error:
        raise FairloopError(problem_with(error, kind.model_fields)) from None
