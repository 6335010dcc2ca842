"""Running tasks on a Dask cluster. The functions are those that one machine runs."""

import logging
import pickle
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from fairloop.core.errors import FairloopError
from fairloop.core.system.files import scratch
from fairloop.core.system.runner import Runner
from fairloop.core.system.threads import thread_count

_WAIT = 120  # seconds for a first worker to join


class ClusterRunner(Runner):
    distributed = True

    def __init__(self, client: Any, threads: int | None, scratch: Path) -> None:
        super().__init__(threads, scratch)
        self._client = client

    def share(self, value: Any) -> Any:
        """As a task's result: the scheduler can make that again when a worker dies, but not scattered data."""
        import cloudpickle

        return self._submit(pickle.loads, cloudpickle.dumps(value))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def map[R](self, function: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        from distributed import Future, KilledWorker

        ahead = 4 * max(2, sum(self._client.nthreads().values()))
        running: deque[Any] = deque()

        def result() -> Any:
            try:
                value = running.popleft().result()
            except KilledWorker as error:
                raise FairloopError(f"A task killed every worker that took it, probably for memory: {error}") from None
            if isinstance(value, FairloopError):
                raise value
            return value

        for task in tasks:
            shared = {place: part for place, part in enumerate(task) if isinstance(part, Future)}
            sealed = _Sealed([None if place in shared else part for place, part in enumerate(task)], list(shared))
            running.append(self._submit(_call, function, sealed, *shared.values()))
            if len(running) > ahead:
                yield result()
        while running:
            yield result()

    map_heavy = map


class _Sealed:
    """Keeps Dask from searching a task's arguments, and from rebuilding the containers among them."""

    def __init__(self, arguments: list[Any], places: list[int]) -> None:
        self.arguments, self.places = arguments, places


def _call(function: Callable[..., Any], sealed: _Sealed, *shared: Any) -> Any:
    given = dict(zip(sealed.places, shared, strict=True))
    try:
        return function(*(given.get(place, argument) for place, argument in enumerate(sealed.arguments)))
    except FairloopError as error:  # a user's mistake is a result, not a crash for the worker to log
        return FairloopError(str(error))


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """A new worker would run the user's script again, to its end if it has no `__main__` guard.

    It needs nothing from there: what the script defines is sent by value.
    """
    script = sys.modules["__main__"]
    sys.modules["__main__"] = stand_in = ModuleType("__main__")
    vars(stand_in).update({name: value for name, value in vars(script).items() if name not in ("__file__", "__spec__")})
    try:
        yield
    finally:
        sys.modules["__main__"] = script


@contextmanager
def open_runner(scheduler: str | None, threads: int | None, shared: Path) -> Iterator[Runner]:
    """`shared` is a folder that a remote cluster's workers can see."""
    with scratch(None if scheduler in (None, "local") else shared) as folder:
        if not scheduler:
            yield Runner(threads, folder)
            return
        with _connected(scheduler, threads) as client:
            yield ClusterRunner(client, threads, folder)


@contextmanager
def _connected(scheduler: str, threads: int | None) -> Iterator[Any]:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise FairloopError('--scheduler needs the dask extra: pip install ".[dask]".') from None
    with ExitStack() as stack:
        address: Any = scheduler
        if scheduler == "local":
            stack.enter_context(_main_script_hidden())
            count = max(1, thread_count(None) // (threads or 1))
            quiet = {"dashboard_address": None, "silence_logs": logging.ERROR, "memory_limit": 0}
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host="127.0.0.1",
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                **quiet,
            )
            address = stack.enter_context(cluster)
        try:
            client = stack.enter_context(Client(address, timeout=10, set_as_default=False))
            client.wait_for_workers(1, _WAIT)
        except (OSError, ValueError) as error:
            raise FairloopError(
                f"--scheduler {scheduler}: no scheduler with workers answers there ({error})."
            ) from None
        yield client
