"""What a user may give as an input or as a component."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Fits(Protocol):
    def fit(self, *arguments: Any, **keywords: Any) -> Any: ...


class Trains(Protocol):
    def train(self, *arguments: Any, **keywords: Any) -> Any: ...


class Applies(Protocol):
    def apply(self, *arguments: Any, **keywords: Any) -> Any: ...


FilePath: TypeAlias = str | PathLike[str]
Input: TypeAlias = FilePath | Frame
LabelInput: TypeAlias = Input | Mapping[Any, Any]
ListInput: TypeAlias = Input | Mapping[str, Input]
Spec: TypeAlias = str | Callable[..., Any] | Fits | Trains | Applies
NamedSpec: TypeAlias = Spec | Mapping[str, Spec]
Variation: TypeAlias = str | Mapping[str, Any]
OneOrMore: TypeAlias = T | Sequence[T]
