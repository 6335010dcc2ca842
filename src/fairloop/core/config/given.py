"""What a user may give as an input or as a component."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Fits(Protocol):
    def fit(self, *arguments: Any, **keywords: Any) -> Any: ...


class Trains(Protocol):
    def train(self, *arguments: Any, **keywords: Any) -> Any: ...


class Applies(Protocol):
    def apply(self, *arguments: Any, **keywords: Any) -> Any: ...


type FilePath = str | PathLike[str]
type Input = FilePath | Frame
type LabelInput = Input | Mapping[Any, Any]
type ListInput = Input | Mapping[str, Input]
type Spec = str | Callable[..., Any] | Fits | Trains | Applies
type NamedSpec = Spec | Mapping[str, Spec]
type Variation = str | Mapping[str, Any]
type OneOrMore[T] = T | Sequence[T]
