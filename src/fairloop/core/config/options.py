"""How an option is declared: once, for the command line, the TOML file and Python."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from difflib import get_close_matches
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, PositiveInt, ValidationError
from pydantic_core import PydanticCustomError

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
    from fairloop.core.config.given import FilePath, Input, LabelInput, ListInput, NamedSpec, Spec, Variation

    type PolicyInput = FilePath | Options  # a SavedPolicy
else:
    # Text on the command line. What Python gives is checked where it is opened, with a better message.
    FilePath = Input = LabelInput = ListInput = NamedSpec = Spec = Variation = PolicyInput = Annotated[
        str, PlainValidator(lambda value: value)
    ]


def _day(value: object) -> date:
    try:
        return date.fromisoformat(str(value).strip().removesuffix(" 00:00:00"))
    except ValueError:
        raise PydanticCustomError("day", "Write a day as year-month-day, such as 2024-07-01") from None


Day = Annotated[date, BeforeValidator(_day)]
Texts = Annotated[tuple[str, ...], BeforeValidator(as_tuple)]
# A relative path starts with ./, so that it is not taken for a word.
TextsOrPaths = Annotated[
    tuple[str, ...],
    BeforeValidator(
        lambda given: tuple(
            os.path.join(os.curdir, path) if isinstance(path, os.PathLike) else path for path in as_tuple(given)
        )
    ),
]
Organic = Annotated[float, Field(ge=0, le=0.95)] | Literal["replay"]
Names = Annotated[tuple[str, ...], BeforeValidator(split_commas)]
Cutoffs = Annotated[tuple[PositiveInt, ...], BeforeValidator(split_commas)]
Specs = Annotated[tuple[NamedSpec, ...], BeforeValidator(as_tuple)]
Varied = Annotated[tuple[Variation, ...], BeforeValidator(as_tuple)]
LabelInputs = Annotated[tuple[LabelInput, ...], BeforeValidator(as_tuple)]
ListInputs = Annotated[tuple[ListInput, ...], BeforeValidator(as_tuple)]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _no_such_option(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"There is no option {name} here." + (f" Did you mean {close[0]}?" if close else "")


def problem_with(error: ValidationError, known: Iterable[str] = ()) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        return _no_such_option(name, known)
    return f"{flag(name)} {str(problem['input'])[:80]}: {problem['msg']}."


def checked[Kind: Options](kind: type[Kind], values: Mapping[str, Any]) -> Kind:
    """Build options, and word what is wrong with them for a user."""
    try:
        return kind(**values)
    except ValidationError as error:
        raise FairloopError(problem_with(error, kind.model_fields)) from None


def keywords[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Refuse a misspelt keyword as any other bad input, with the one that was probably meant."""
    known = list(inspect.signature(function).parameters)

    @wraps(function)
    def checking(*arguments: P.args, **named: P.kwargs) -> R:
        for name in named.keys() - set(known):
            raise FairloopError(_no_such_option(name, known))
        return function(*arguments, **named)

    return checking


def given(kind: type[Options], arguments: Mapping[str, object]) -> dict[str, object]:
    """Those of a function's arguments that are options, and were not left out."""
    return {name: value for name, value in arguments.items() if name in kind.model_fields and value is not None}
