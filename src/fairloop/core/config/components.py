"""One spec for models, strategies, choice models and metrics.

It is `name[:value][:key=value,...]`, `file.py:name[:key=value,...]` or an object; `as=NAME` names it in the results.
"""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fairloop.core.config.own_code import code_checksum, fresh_copy, load_from, own_code, with_parameters
from fairloop.core.errors import FairloopError

_IN_FILE = re.compile(r"(?P<file>.+?\.py)(?::(?P<name>[^:]*)(?::(?P<text>.*))?)?", re.DOTALL)
_ALIAS = re.compile(r"([:,])\s*as=(?![\d./]+(?:[,:]|$))([^,:]+)(,?)")  # as=0.3 is the share of a group called AS
_PAIR = re.compile(r"(.+?)=([^,=]*)(?:,|$)")  # a group's name may hold a comma


@dataclass(frozen=True)
class Component:
    name: str  # in the results
    kind: str | None  # the name of one of ours; None for a user's code
    text: str = ""  # all that follows its name
    code: Any = field(default=None, compare=False)
    checksum: str = ""  # of that code
    named: bool = field(default=False, repr=False)  # by the user, so that the name must not change

    @property
    def values(self) -> list[str]:
        """The parts between colons that are no key=value."""
        return [part.strip() for part in self.text.split(":") if "=" not in part] if self.text else []

    @property
    def pairs(self) -> list[tuple[str, str]]:
        text = ":".join(part for part in self.text.split(":") if "=" in part) if self.kind else self.text
        if rest := _PAIR.sub("", text):
            raise FairloopError(f"{self.name}: write each parameter as key=value, not {rest!r}.")
        return [(key.strip(), value.strip()) for key, value in _PAIR.findall(text)]

    @property
    def parameters(self) -> dict[str, Any]:
        """Numbers and other Python literals are read as such."""
        parameters: dict[str, Any] = dict(self.pairs)
        for key, value in parameters.items():
            with suppress(ValueError, SyntaxError):
                parameters[key] = ast.literal_eval(value)
        return parameters

    def fresh(self) -> Any:
        """A user's object as it was given, so that no state passes from one seed or round to the next."""
        with own_code(self.name):
            return fresh_copy(self.code)


def without_alias(spec: str) -> tuple[str, str | None]:
    alias = _ALIAS.search(spec)
    if not alias:
        return spec, None
    return spec[: alias.start()] + (alias[1] if alias[3] else "") + spec[alias.end() :], alias[2].strip()


def is_in_file(spec: str) -> bool:
    return bool(_IN_FILE.fullmatch(spec))


def kind_of(spec: str) -> str:
    return spec.partition(":")[0].strip().lower().replace("_", "-")


def name_of(spec: object) -> str:
    """The text as typed, or an object's name."""
    if isinstance(spec, str):
        return spec
    if isinstance(spec, partial):
        return ":".join([name_of(spec.func), ",".join(f"{k}={v}" for k, v in spec.keywords.items())]).rstrip(":")
    return str(getattr(spec, "name", None) or getattr(spec, "__name__", type(spec).__name__))


def parse(spec: object, alias: str | None = None) -> Component:
    if not isinstance(spec, str):
        with own_code(name_of(spec)):
            code = spec() if inspect.isclass(spec) else spec
        return Component(alias or name_of(spec), None, "", code, code_checksum(spec), bool(alias))
    spec, written = without_alias(spec)
    name, named = alias or written or spec, bool(alias or written)
    if not (match := _IN_FILE.fullmatch(spec)):
        return Component(name, kind_of(spec), spec.partition(":")[2], named=named)
    component = Component(name, None, match["text"] or "", named=named)
    code, checksum = load_from(match["file"], match["name"] or "", spec)
    if component.pairs or inspect.isclass(code):
        with own_code(spec):
            code = with_parameters(code, component.parameters, spec)
    return replace(component, code=code, checksum=checksum)


def with_names(specs: Iterable[object]) -> list[tuple[object, str | None]]:
    """Each spec once, with its key where it was given in a dict."""
    named: list[tuple[object, str | None]] = []
    for given in specs:
        for name, spec in given.items() if isinstance(given, Mapping) else [(None, given)]:
            if not any(name == other and (spec is label or spec == label) for label, other in named):
                named.append((spec, None if name is None else str(name)))
    return named


def parse_all(specs: Iterable[object], what: str) -> list[Component]:
    """Objects that would share a name are numbered."""
    components: list[Component] = []
    for spec, alias in with_names(specs):
        component = parse(spec, alias)
        components.append(
            replace(component, name=free_name(component, [component.name for component in components], what))
        )
    return components


def free_name(component: Component, taken: list[str], what: str) -> str:
    name, number = component.name, 1
    if name in taken and (component.named or component.kind):
        raise FairloopError(f"Two {what} are called {name}. Give each its own name, with as=NAME.")
    while name in taken:
        number += 1
        name = f"{component.name}-{number}"
    return name
