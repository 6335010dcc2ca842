"""What every format is opened as: a header, and the rows below it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fairloop.formats.batch import Parse
from fairloop.formats.columns import EACH_FILE, OWNER, Shape, plain
from fairloop.formats.layouts import Layout

Rows = Callable[[Mapping[str, int]], Iterator[Parse]]  # takes the fields wanted, with their positions


@dataclass(frozen=True)
class Header:
    own: Sequence[str]  # the columns that the rows hold
    partition: Mapping[str, str]  # and after them those that their folder gives
    found: Mapping[str, int]  # each field's position among both

    @property
    def names(self) -> list[str]:
        return [*self.own, *self.partition]

    @property
    def columns(self) -> dict[str, str]:
        names = self.names
        return {name: EACH_FILE if place == OWNER else names[place] for name, place in self.found.items()}

    @property
    def unused(self) -> list[str]:
        used = set(self.found.values())
        return [name for place, name in enumerate(self.names) if place not in used and name.strip()]


@dataclass(frozen=True)
class HeaderFinder:
    shape: Shape
    named: Mapping[str, str]  # as --columns gives them
    given: str | None = None  # the header of a file that has none
    partition: Mapping[str, str] = field(default_factory=dict)

    def among(self, where: str, rows: Sequence[tuple[int | None, Sequence[str]]]) -> tuple[int, Header]:
        """Which of some rows, each with its line, is the header."""
        place, located = self.shape.choose(where, [(n, [*row, *self._beside(row)]) for n, row in rows], self.named)
        return place, Header(rows[place][1], self._beside(rows[place][1]), located)

    def of(self, where: str, names: Sequence[str]) -> Header:
        return self.among(where, [(None, names)])[1]

    def _beside(self, row: Sequence[str]) -> dict[str, str]:
        return {key: value for key, value in self.partition.items() if plain(key) not in map(plain, row)}


@dataclass(frozen=True)
class Sheet:
    where: str
    header: Header
    rows: Rows
    layout: Layout | None = None
    listener: str | None = None  # if the rows name none
