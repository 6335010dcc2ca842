"""Where independent tasks run. This one runs them here; `study.cluster` has one that uses Dask."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from fairloop.core.threads import in_order

R = TypeVar("R")


class Runner:
    scratch: Path | None = None  # a folder that every worker sees; None is this machine's temporary folder

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads

    def share(self, value: Any) -> Any:
        """Stand in for a large argument, so that it reaches each worker once."""
        return value

    def map(self, function: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        """`function(*task)` for tasks of one thread each, in order."""
        return in_order(lambda task: function(*task), tasks, self.threads)

    def map_heavy(self, function: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        """The same for tasks that use all of a machine's threads themselves."""
        return (function(*task) for task in tasks)
