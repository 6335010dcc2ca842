"""Running blocks of work on threads, with BLAS held to one thread meanwhile."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")


def thread_count(threads: int | None) -> int:
    """The threads asked for, or else the cores that this process may use."""
    if threads:
        return threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(function: Callable[[T], R], tasks: Iterable[T], threads: int | None) -> Iterator[R]:
    """`map` on threads: results come in the order of the tasks, and only a few are held at a time."""
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(thread_count(threads)) as pool:
        yield from pool.map(function, tasks)
