"""Where independent tasks run. This one runs them here; `study.cluster` has one that uses Dask."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fairloop.core.system.threads import in_order


class Runner:
    distributed = False  # whether tasks run in other processes

    def __init__(self, threads: int | None = None, scratch: Path | None = None) -> None:
        """`scratch` is a temporary folder that every task sees. Only supplied lists need one."""
        self.threads, self.scratch = threads, scratch

    def share(self, value: Any) -> Any:
        """Stand in for a large argument, so that it reaches each worker once."""
        return value

    def map[R](self, function: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        """`function(*task)` for tasks of one thread each, in order."""
        return in_order(lambda task: function(*task), tasks, self.threads)

    def map_heavy[R](self, function: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        """The same for tasks that use all of a machine's threads themselves."""
        return (function(*task) for task in tasks)


class InPlace(Runner):
    """In the caller's thread, and without touching the BLAS settings of somebody's service."""

    def __init__(self) -> None:
        super().__init__(1)

    map = Runner.map_heavy
