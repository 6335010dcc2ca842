"""A user's own model, strategy, choice model or metric: an object, or `file.py:name[:key=value,...]`."""

import ast
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from traceback import extract_tb
from typing import Any

from fairloop.core.errors import FairloopError

_IN_FILE = re.compile(r"(?P<file>.+?\.py)(?::(?P<name>[^:]*)(?::(?P<parameters>.*))?)?", re.DOTALL)


def is_own(spec: object) -> bool:
    return not isinstance(spec, str) or bool(_IN_FILE.fullmatch(spec))


def name_of(spec: Any) -> str:
    """What the results call it: the text as typed, or an object's name."""
    if isinstance(spec, str):
        return spec
    if isinstance(spec, partial):
        return ":".join([name_of(spec.func), ",".join(f"{k}={v}" for k, v in spec.keywords.items())]).rstrip(":")
    return str(getattr(spec, "name", None) or getattr(spec, "__name__", type(spec).__name__))


def parameters_of(text: str | None, spec: str) -> dict[str, Any]:
    parameters = {}
    for entry in text.split(",") if text else ():
        key, equals, value = (part.strip() for part in entry.partition("="))
        if not equals:
            raise FairloopError(f"{spec}: write each parameter as key=value, not {entry!r}.")
        parameters[key] = value
        with suppress(ValueError, SyntaxError):
            parameters[key] = ast.literal_eval(value)
    return parameters


def with_parameters(target: Callable[..., Any], parameters: dict[str, Any], spec: str) -> Any:
    """An instance of a class, or a function with these keywords filled in."""
    try:
        with suppress(ValueError):  # a compiled callable may have no signature
            inspect.signature(target).bind_partial(**parameters)
    except TypeError as error:
        raise FairloopError(f"{spec}: {error}.") from None
    return target(**parameters) if isinstance(target, type) else partial(target, **parameters)


def load_own(spec: Any) -> Any:
    match = _IN_FILE.fullmatch(spec) if isinstance(spec, str) else None
    if not match:
        return spec() if isinstance(spec, type) else spec
    path = Path(match["file"]).expanduser()
    if not path.is_file():
        raise FairloopError(f"{spec}: the file {path} does not exist.")
    # Registered only while it runs: what it defines is then pickled by value, and reaches a cluster.
    module = types.ModuleType(f"fairloop_own_{path.stem}")
    module.__file__ = str(path)
    with own_code(spec):
        sys.modules[module.__name__] = module
        try:
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        finally:
            del sys.modules[module.__name__]
        if not hasattr(module, match["name"] or ""):
            raise FairloopError(f"{spec}: write {path}:NAME, with a name that the file defines.")
        target, parameters = getattr(module, match["name"]), parameters_of(match["parameters"], spec)
        return with_parameters(target, parameters, spec) if parameters or isinstance(target, type) else target


@contextmanager
def own_code(name: str) -> Iterator[None]:
    """Report a failure in a user's code with its file and line."""
    try:
        yield
    except (FairloopError, MemoryError):
        raise
    except Exception as error:
        frames = [
            f
            for f in extract_tb(error.__traceback__)
            if not re.search(r"site-packages|fairloop.\w+.\w+\.py|contextlib", f.filename)
        ]
        place = f" in {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise FairloopError(f"{name} failed{place}: {type(error).__name__}: {error}") from error


def code_checksum(spec: Any) -> str:
    """Changes with a user's code or its plain settings, so that no run is continued with other code."""
    if isinstance(spec, str):
        match = _IN_FILE.fullmatch(spec)
        return hashlib.sha256(Path(match["file"]).expanduser().read_bytes()).hexdigest() if match else ""
    code = spec.func if isinstance(spec, partial) else spec
    values = [
        *getattr(spec, "__dict__", {}).values(),
        *(cell.cell_contents for cell in getattr(code, "__closure__", None) or ()),
    ]
    text = repr([repr(value) for value in values if " at 0x" not in repr(value)])
    with suppress(OSError, TypeError):
        text += inspect.getsource(code if inspect.isroutine(code) or isinstance(code, type) else type(code))
    return hashlib.sha256(text.encode()).hexdigest()
