"""Running blocks of work on threads, with BLAS held to one thread meanwhile."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from fairloop.core.system.machine import cores


def thread_count(threads: int | None) -> int:
    """The threads asked for, or else the cores that this process may use."""
    return threads or cores()


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> ThreadpoolController:
    """Finding the BLAS libraries takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


class _OneBlasThread:
    """The limit holds for the whole process: the first to enter sets it, the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_libraries(len(sys.modules)).limit(limits=1, user_api="blas"))
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.close()


_one_blas_thread = _OneBlasThread()


class Workers:
    def __init__(self, pool: ThreadPoolExecutor, ahead: int) -> None:
        self._pool = pool
        self._ahead = ahead

    def map[T, R](self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Results come in the order of the tasks, and only a few are held at a time."""
        running: deque[Future[R]] = deque()
        for task in tasks:
            running.append(self._pool.submit(function, task))
            if len(running) > self._ahead:
                wait([running[self._ahead // 2 - 1]])  # waking for each result would take a core from its task
                for _ in range(self._ahead // 2):
                    yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def run[T](self, function: Callable[[T], object], tasks: Iterable[T]) -> None:
        deque(self.map(function, tasks), maxlen=0)


@contextmanager
def workers(threads: int | None) -> Iterator[Workers]:
    """No thread outlives the block, so a process may fork between two uses."""
    count = thread_count(threads)
    pool = ThreadPoolExecutor(count)
    with _one_blas_thread:
        try:
            yield Workers(pool, 4 * count)
        finally:
            pool.shutdown(cancel_futures=True)


def in_order[T, R](function: Callable[[T], R], tasks: Iterable[T], threads: int | None) -> Iterator[R]:
    with workers(threads) as pool:
        yield from pool.map(function, tasks)
