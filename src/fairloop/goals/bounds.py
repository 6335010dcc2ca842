"""Goals as numbers: a bound for each goal, surface and segment."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import csr_matrix

from fairloop.core.config.options import Options
from fairloop.core.dataset import Catalogue
from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL, SURFACE
from fairloop.core.limits import LEAST_IN_SEGMENT, LEAST_LISTENERS, MAX_SEGMENTS
from fairloop.data.dimensions import OTHERS, UNKNOWN
from fairloop.data.spellings import Spellings, value_key
from fairloop.formats.columns import column_key
from fairloop.goals.cells import Cell, Visits
from fairloop.goals.goal import Goal, whole_names
from fairloop.goals.kinds import local_codes
from fairloop.goals.membership import Histories, attribute_of

NO_BOUND = -1
Where = tuple[str | None, str | None]  # a surface and a segment
_MANY = 0.05  # of the listeners
_ROWS = 50_000  # of histories at a time


class Bound(Options):
    goal: int = Field(ge=0)
    surface: str | None = None
    segment: str | None = None
    """A value of the goal's `each`, or `others` for all that have no bound of their own."""
    wanted: float = Field(ge=0, le=1)
    leeway: tuple[float, float] = (0, 0)
    """For a share of the histories, how much lower and higher it could be if none of their labels were missing."""

    @property
    def where(self) -> str:
        return ", ".join(filter(None, (self.surface, self.segment))) or ALL


class Bounds(Options):
    goals: tuple[Goal, ...] = Field(min_length=1)
    surfaces: tuple[str | None, ...] = (None,)
    """All that the lists had, those that no goal covers too."""
    bounds: tuple[Bound, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _name_known_parts(self) -> Bounds:
        if any(bound.goal >= len(self.goals) or bound.surface not in self.surfaces for bound in self.bounds):
            raise ValueError("a bound names a goal or a surface that is not there")
        return self

    @classmethod
    def on_all_lists(cls, goals: Sequence[Goal]) -> Bounds:
        """For goals that have a number and no scope."""
        bounds = (Bound(goal=number, wanted=goal.share or 0) for number, goal in enumerate(goals))
        return cls(goals=tuple(goals), bounds=tuple(bounds))

    @property
    def by_surface(self) -> bool:
        return self.surfaces != (None,)

    @property
    def columns(self) -> list[str]:
        """Of the lists or the listeners, each once."""
        names = [SURFACE] if self.by_surface else []
        names += [name for goal in self.goals for name in goal.columns]
        return list({column_key(name): name for name in names}.values())

    def values_named(self, column: str) -> list[str]:
        """Those of a column of the lists or the listeners that have a bound of their own, or that `on` names."""
        if column == SURFACE and self.by_surface:
            return [str(surface) for surface in self.surfaces]
        key, values = column_key(column), list[str]()
        for number, goal in enumerate(self.goals):
            values += [value for name, named in goal.on.items() if column_key(name) == key for value in named]
            if goal.each and column_key(goal.each) == key:
                values += [str(bound.segment) for bound in self.bounds if bound.goal == number]
        return [value for value in values if value not in (UNKNOWN, OTHERS)]

    @property
    def wanted(self) -> np.ndarray:
        return np.array([bound.wanted for bound in self.bounds])

    @cached_property
    def key(self) -> str:
        """Equal for equal bounds."""
        return self.model_dump_json()

    @property
    def names(self) -> list[str]:
        """Of each bound: the group alone for a plain floor, or else the goal; and where it holds, if not everywhere."""
        goals = [goal.group if goal.is_plain_floor else goal.text for goal in self.goals]
        goals = goals if len(set(goals)) == len(goals) else [goal.text for goal in self.goals]
        return [
            goals[bound.goal] if bound.where == ALL else f"{goals[bound.goal]} in {bound.where}"
            for bound in self.bounds
        ]

    def beside_pool(self, number: int) -> list[int]:
        """For the bound of `others`, those of the segments beside it. Any other bound has none."""
        pool = self.bounds[number]
        if pool.segment != OTHERS:
            return []
        alike = (n for n, bound in enumerate(self.bounds) if (bound.goal, bound.surface) == (pool.goal, pool.surface))
        return [n for n in alike if n != number]

    @property
    def floors(self) -> list[bool]:
        return [self.goals[bound.goal].floor for bound in self.bounds]

    def part_of_the_way(self, origins: Sequence[float], part: float) -> Bounds:
        """Each bound moved towards the share that it starts from, unless that meets it already."""
        signs = np.where(self.floors, 1, -1)
        lacking = np.nan_to_num(signs * (self.wanted - origins)).clip(0)
        return self.wanting(self.wanted - signs * (1 - part) * lacking)

    def wanting(self, shares: Sequence[float] | np.ndarray) -> Bounds:
        pairs = zip(self.bounds, shares, strict=True)
        bounds = tuple(bound.model_copy(update={"wanted": float(share)}) for bound, share in pairs)
        return Bounds(goals=self.goals, surfaces=self.surfaces, bounds=bounds)

    @cached_property
    def _surface_numbers(self) -> dict[str, int]:
        return {value_key(name or ""): number for number, name in enumerate(self.surfaces)}

    @cached_property
    def _numbers(self) -> dict[tuple[int, int, str], int]:
        return {
            (bound.goal, self.surfaces.index(bound.surface), value_key(bound.segment or OTHERS)): number
            for number, bound in enumerate(self.bounds)
        }

    def surface_of(self, cell: Cell) -> int:
        """Its place in `surfaces`, or -1 for one that the lists did not have."""
        return self._surface_numbers.get(value_key(cell[SURFACE]), -1) if self.by_surface else 0

    def of_cell(self, cell: Cell) -> list[int]:
        """For each goal, the number of the bound that covers these lists, or NO_BOUND."""
        surface, numbers = self.surface_of(cell), []
        for number, goal in enumerate(self.goals):
            pooled = self._numbers.get((number, surface, OTHERS), NO_BOUND)
            bound_number = self._numbers.get((number, surface, value_key(_segment(goal, cell) or OTHERS)), pooled)
            numbers.append(bound_number if covers(goal, cell) else NO_BOUND)
        return numbers


def covers(goal: Goal, cell: Cell) -> bool:
    """Nothing is local to a listener whose own value is unknown."""
    if goal.local and cell[column_key(goal.attribute)] == UNKNOWN:
        return False
    return all(value_key(cell[column_key(name)]) in _keys(values) for name, values in goal.on.items())


@lru_cache(maxsize=256)
def _keys(values: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(value_key, values))


def _segment(goal: Goal, cell: Cell) -> str | None:
    return cell[column_key(goal.each)] if goal.each else None


class Survey:
    """Who gets one recommender's lists, and where. It turns goals into bounds."""

    def __init__(self, cells: Sequence[Cell], visits: Visits, surface: str | None, same: Sequence[str]) -> None:
        """`surface` is what the lists call the column that says where they are shown."""
        self.cells, self.visits, self._surface, self._same = cells, visits, surface, same
        self._surfaces = [cell[SURFACE] if surface else None for cell in cells]

    def bounds(self, goals: Sequence[Goal], catalogue: Catalogue, history: csr_matrix | None) -> Bounds:
        """A goal that cannot apply to these listeners is refused."""
        goals, bounds = [self._where_local(self._with_known_scope(goal), catalogue) for goal in goals], []
        for number, goal in enumerate(goals):
            covered = self._covered(goal)
            wanted = self._wanted(goal, covered, catalogue, history)
            bounds += [
                Bound(goal=number, surface=surface, segment=segment, wanted=share, leeway=leeway)
                for (surface, segment), (share, leeway) in wanted.items()
            ]
        if len(surfaces := tuple(dict.fromkeys(self._surfaces))) > MAX_SEGMENTS:
            raise FairloopError(
                f"{self._surface} gives {len(surfaces):,} surfaces, past the limit of {MAX_SEGMENTS}. Merge some, or "
                "add --columns surface= if it says something else."
            )
        return Bounds(goals=tuple(goals), surfaces=surfaces, bounds=tuple(bounds))

    def _with_known_scope(self, goal: Goal) -> Goal:
        def renamed(column: str) -> str:
            return SURFACE if self._surface and column_key(column) in (SURFACE, column_key(self._surface)) else column

        on = {renamed(name): self._known_values(goal, renamed(name), pieces) for name, pieces in goal.on.items()}
        by_surface = self._surface and goal.each and renamed(goal.each) == SURFACE  # as every goal is anyway
        return goal.model_copy(update={"on": on, "each": None if by_surface else goal.each})

    def _where_local(self, goal: Goal, catalogue: Catalogue) -> Goal:
        """A local goal covers only the values that some artist has, or other listeners would make up for the rest.

        They are spelled as the listeners spell them, where any has one.
        """
        if not goal.local:
            return goal
        attribute, key = attribute_of(goal, catalogue), column_key(goal.attribute)
        of_listeners = {value_key(cell[key]): cell[key] for cell in self.cells}
        values = [of_listeners.get(value_key(value), value) for value in compress(attribute.values, attribute.labelled)]
        asked = next((named for name, named in goal.on.items() if column_key(name) == key), None)
        on = {name: named for name, named in goal.on.items() if column_key(name) != key}
        on[attribute.name] = tuple(value for value in values if asked is None or value in asked)
        return goal.model_copy(update={"on": on})

    def _known_values(self, goal: Goal, column: str, pieces: Sequence[str]) -> tuple[str, ...]:
        spellings = Spellings.of(column, self._same)
        known = {value_key(cell[column_key(column)]): cell[column_key(column)] for cell in self.cells}
        names = whole_names(pieces, ",", lambda name: spellings.key(name) in known)
        if absent := [name for name in names if spellings.key(name) not in known]:
            raise goal.refusal(f"no list has the {column} {absent[0]!r}, only {', '.join(list(known.values())[:20])}.")
        return tuple(known[spellings.key(name)] for name in names)

    def _listeners(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """How many have a list in each of some groups of cells."""
        group_of_cell = np.full(len(self.cells), len(groups))
        for number, cells in enumerate(groups):
            group_of_cell[cells] = number
        pairs = self.visits.listeners.astype(np.int64) * (len(groups) + 1) + group_of_cell[self.visits.cells]
        return np.bincount(np.unique(pairs) % (len(groups) + 1), minlength=len(groups) + 1)[:-1]

    def _covered(self, goal: Goal) -> dict[Where, list[int]]:
        """The cells of each surface and segment in which the goal must hold.

        Under `each`, every surface has the segment `others`, if only for the values that a policy will meet later.
        """
        covered = defaultdict(list)
        for number, cell in enumerate(self.cells):
            if covers(goal, cell):
                covered[self._surfaces[number], _segment(goal, cell)].append(number)
        if not covered:
            raise goal.refusal(
                f"no listener has a {goal.attribute} that an artist has." if goal.local else "it covers no list."
            )
        if not goal.each:
            return covered
        by_where: dict[Where, list[int]] = {}
        pooled: dict[Where, list[int]] = {(surface, OTHERS): [] for surface, _ in covered}
        for ((surface, segment), cells), count in zip(
            covered.items(), self._listeners(list(covered.values())), strict=True
        ):
            if count >= LEAST_LISTENERS and value_key(str(segment)) != OTHERS:
                by_where[surface, segment] = cells
            else:
                pooled[surface, OTHERS] += cells
        if (segments := len({segment for _, segment in by_where})) > MAX_SEGMENTS:
            raise goal.refusal(
                f"{goal.each} gives {segments:,} segments, past the limit of {MAX_SEGMENTS}. Merge some."
            )
        return by_where | pooled

    def without_local_artists(self, goal: Goal, catalogue: Catalogue) -> Iterator[str]:
        """Notes on the listeners' values that no artist has. One that many have is mostly another spelling, and is
        refused unless --same names it.
        """
        attribute, cells_of_value = attribute_of(goal, catalogue), defaultdict(list)
        name, goal = attribute.name, self._with_known_scope(goal)
        covered = [number for number, cell in enumerate(self.cells) if covers(goal, cell)]
        for number, code in zip(covered, local_codes(attribute, self.cells)[covered], strict=True):
            if code < 0:
                cells_of_value[self.cells[number][column_key(name)]].append(number)
        counts = Counter(
            dict(zip(cells_of_value, self._listeners(list(cells_of_value.values())).tolist(), strict=True))
        )
        many, confirmed = max(2, _MANY * self._listeners([covered])[0]), Spellings.of(name, self._same).joined
        for value, count in counts.most_common():
            if count >= many and value_key(value) not in confirmed:
                raise goal.refusal(
                    f"{count:,} listeners have the {name} {value}, and no artist has. If the labels spell it "
                    f"otherwise, add --same {name}:{value}=THEIRS. If it is right as it is, say so with "
                    f"--same {name}:{value}={value}."
                )
        if counts:
            named = [value for value, count in counts.most_common(10) if count >= LEAST_IN_SEGMENT]
            such_as = f", such as those whose {name} is {', '.join(named)}" if named else ""
            yield (
                f"No artist is local to {counts.total():,} listeners{such_as}, so {goal.text} does not cover them. If "
                "the labels spell a value otherwise, --same joins the two."
            )

    def _wanted(
        self,
        goal: Goal,
        covered: Mapping[Where, list[int]],
        catalogue: Catalogue,
        history: csr_matrix | None,
    ) -> dict[Where, tuple[float, tuple[float, float]]]:
        """Each bound's share and leeway. That of `history` is the mean over the lists of their listeners' own."""
        if goal.share is not None:
            return dict.fromkeys(covered, (goal.share, (0, 0)))
        if history is None:
            raise goal.refusal("it needs the listeners' history. Give PLAYS, or --history to rerank.")
        sums = np.zeros((5, len(self.cells)))
        codes = local_codes(attribute_of(goal, catalogue), self.cells) if goal.local else np.zeros(len(self.cells))
        for start in range(0, len(self.visits.cells), _ROWS):
            listeners, cells, lists = (column[start : start + _ROWS] for column in self.visits)
            histories = Histories.of(goal, catalogue, history[listeners], codes[cells])
            of_rows = *histories.shares(), *histories.ranges()
            sums += [np.bincount(cells, lists * values, len(self.cells)) for values in of_rows]
        if not sums[1].any():
            raise goal.refusal("no listener's history holds an artist with that label.")
        wanted, without_history = {}, 0.0 if goal.floor else 1.0  # which asks for nothing
        for where, cell_numbers in covered.items():
            # An empty pool goes by its whole surface.
            rows = cell_numbers or [
                cell for (surface, _), cell_numbers in covered.items() if surface == where[0] for cell in cell_numbers
            ]
            shares, with_labels, least, most, with_items = sums[:, rows].sum(axis=1)
            share = min(1.0, shares / with_labels) if with_labels else without_history
            leeway = (max(0, share - least / with_items), max(0, most / with_items - share)) if with_items else (0, 0)
            wanted[where] = share, leeway
        return wanted
