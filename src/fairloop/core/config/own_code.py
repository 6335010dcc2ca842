"""Loading and running a user's own code."""

import copy
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from traceback import extract_tb
from typing import Any

from fairloop.core.errors import FairloopError

_PACKAGE = str(Path(__file__).parents[2])


def load_from(file: str, name: str, spec: str) -> tuple[Any, str]:
    """What a file defines under a name, and the file's checksum."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise FairloopError(f"{spec}: the file {path} does not exist.")
    # Registered only while it runs: what it defines is then pickled by value, and reaches a cluster.
    module, source = types.ModuleType(f"fairloop_own_{path.stem}"), path.read_bytes()
    module.__file__ = str(path)
    with own_code(spec):
        sys.modules[module.__name__] = module
        try:
            exec(compile(source, str(path), "exec"), vars(module))
        finally:
            del sys.modules[module.__name__]
    if name not in vars(module):
        raise FairloopError(f"{spec}: write {path}:NAME, with a name that the file defines.")
    return vars(module)[name], hashlib.sha256(source).hexdigest()


def with_parameters(target: Callable[..., Any], parameters: dict[str, Any], spec: str) -> Any:
    """An instance of a class, or a function with these keywords filled in."""
    try:
        with suppress(ValueError):  # a compiled callable may have no signature
            inspect.signature(target).bind_partial(**parameters)
    except TypeError as error:
        raise FairloopError(f"{spec}: {error}.") from None
    return target(**parameters) if isinstance(target, type) else partial(target, **parameters)


def asked_for(function: Callable[..., Any], offered: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """Of some optional keywords, those that a function names."""
    try:
        named = inspect.signature(function).parameters
    except ValueError, TypeError:
        return {}
    given = function.keywords if isinstance(function, partial) else ()
    return {name: value() for name, value in offered.items() if name in named and name not in given}


def fresh_copy(code: Any) -> Any:
    """What cannot be copied, such as a lock or a connection, is shared."""
    with suppress(TypeError):
        return copy.deepcopy(code)
    fresh = copy.copy(code)
    for name, value in vars(code).items():
        with suppress(TypeError):
            vars(fresh)[name] = copy.deepcopy(value)
    return fresh


@contextmanager
def own_code(name: str) -> Iterator[None]:
    """Report a failure in a user's code with its file and line."""
    try:
        yield
    except FairloopError, MemoryError:
        raise
    except Exception as error:
        frames = [
            frame
            for frame in extract_tb(error.__traceback__)
            if not frame.filename.startswith(_PACKAGE) and not re.search(r"site-packages|contextlib", frame.filename)
        ]
        place = f" in {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise FairloopError(f"{name} failed{place}: {type(error).__name__}: {error}") from error


def code_checksum(given: Any) -> str:
    """Changes with a user's code or its plain settings, so that no run is continued with other code."""
    code = given.func if isinstance(given, partial) else given
    values = [
        *getattr(given, "__dict__", {}).values(),
        *(cell.cell_contents for cell in getattr(code, "__closure__", None) or ()),
    ]
    text = repr([repr(value) for value in values if " at 0x" not in repr(value)])
    with suppress(OSError, TypeError):
        text += inspect.getsource(code if inspect.isroutine(code) or isinstance(code, type) else type(code))
    return hashlib.sha256(text.encode()).hexdigest()
