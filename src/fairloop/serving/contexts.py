"""From what a service says of a request to the cell that the goals go by."""

from collections.abc import Mapping
from dataclasses import replace

from fairloop.core.errors import FairloopError
from fairloop.core.groups import SURFACE
from fairloop.data.dimensions import UNKNOWN
from fairloop.data.spellings import Spellings
from fairloop.formats.batch import id_text
from fairloop.formats.columns import column_key
from fairloop.serving.policy import SavedPolicy
from fairloop.strategies.context import Context

_REMEMBERED = 4096


class RequestContexts:
    """Gives a `Context` with one cell. It remembers them, with all that rules have worked out for each."""

    def __init__(self, saved: SavedPolicy, context: Context) -> None:
        self._context, self._bounds = context, saved.bounds
        self._columns = self._bounds.columns if self._bounds else []
        self._spellings = {name: Spellings.of(name, saved.same) for name in self._columns}
        self._surface_column = column_key(saved.surface or SURFACE)
        self._known: dict[tuple[object, ...], Context] = {}

    def of(self, said: Mapping[str, object] | None) -> Context:
        if not self._columns:
            return self._context
        said = said or {}
        try:
            values = tuple([said[name] for name in self._columns])
        except KeyError:
            values = tuple(self._value(name, said) for name in self._columns)
        if (context := self._known.get(values)) is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            cell = {
                column_key(name): self._text(name, value) for name, value in zip(self._columns, values, strict=True)
            }
            context = self._known[values] = replace(self._context, cells=[cell])
        return context

    def blank(self) -> Context:
        return self.of(dict.fromkeys(self._columns))

    def _value(self, name: str, said: Mapping[str, object]) -> object:
        """Under any spelling of the column's name. A policy for one surface need not be told it."""
        by_key = {column_key(key): value for key, value in said.items()}
        for key in (column_key(name), *([self._surface_column] if name == SURFACE else [])):
            if key in by_key:
                return by_key[key]
        if name == SURFACE and self._bounds and len(self._bounds.surfaces) == 1:
            return self._bounds.surfaces[0]
        example = ", ".join(f"{column!r}: ..." for column in self._columns)
        raise FairloopError(
            f"The policy's goals go by each list's {name}. Give context={{{example}}}; None is an unknown value."
        )

    def _text(self, name: str, value: object) -> str:
        spellings, text = self._spellings[name], id_text(value)
        return UNKNOWN if spellings.key(text) in ("", UNKNOWN) else spellings.name(text)
