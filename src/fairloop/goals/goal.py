"""A goal as a user writes it: `GROUP>=VALUE [each COLUMN] [on COLUMN=A,B]`."""

import re
from collections.abc import Callable, Iterable
from fractions import Fraction

from pydantic import Field

from fairloop.core.config.options import Options
from fairloop.core.errors import FairloopError
from fairloop.core.limits import MAX_GOALS
from fairloop.formats.columns import column_key

LOCAL, HISTORY = "local", "history"
_EXAMPLE = "'female>=0.4', 'country=SE>=10% on surface=radio' or 'country=local>=history each country'"
_PARTS = re.compile(r"(?P<group>[^<>≤≥]*)(?P<sign>[<>] ?=?|[≤≥])\s*(?P<bound>[^\s%]*(?: ?%)?)(?P<scope>.*)")
_SCOPE_WORD = re.compile(r" (each|on)(?= |$)", re.IGNORECASE)


class Goal(Options):
    text: str
    """As it was written, which names it in the results."""
    attribute: str | None = None
    """The labels' column; None for the run's own attribute."""
    groups: tuple[str, ...] = Field(min_length=1)
    local: bool = False
    """Whether the group is those items whose value equals the listener's."""
    floor: bool = True
    """Or else a ceiling."""
    share: float | None = Field(None, ge=0, le=1)
    """None for the share in the listeners' own histories."""
    each: str | None = None
    on: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    @classmethod
    def of(cls, written: str) -> Goal:
        text = " ".join(written.split())

        def refuse(problem: str) -> FairloopError:
            return FairloopError(f"--goal '{text}': {problem}")

        if re.search("!\\s*=|≠|<>", text):
            raise refuse("it cannot say what a value is not. Name the others, or turn it round, as in 'ai=true<=0.1'.")
        if not (parts := _PARTS.fullmatch(text)) or parts["group"].endswith("="):
            raise refuse(f"it has no bound. Write >= or <=, and put the goal in quotes, as in {_EXAMPLE}.")
        if parts["sign"] in "<>":
            raise refuse(f"write {parts['sign']}= for the bound, as in {_EXAMPLE}.")
        column, equals, named = (part.strip() for part in parts["group"].partition("="))
        groups = tuple((named if equals else column).split("+"))
        if not column or not "".join(groups):
            raise refuse(f"name the group before the bound, as in {_EXAMPLE}.")
        each, on = read_scope(parts["scope"], refuse)
        return cls(
            text=text,
            attribute=column if equals else None,
            groups=groups,
            floor=parts["sign"][0] in ">≥",
            share=_share(parts["bound"], refuse),
            each=each,
            on=on,
        )

    @classmethod
    def floor_of(cls, group: str, share: float) -> Goal:
        """What `target:GROUP=SHARE` is short for."""
        return cls(text=f"{group}>={share:.12g}", groups=(group,), share=share)

    @property
    def group(self) -> str:
        """Its name in the tables."""
        values = "+".join(self.groups)
        return f"{self.attribute}={values}" if self.attribute else values

    @property
    def is_plain_floor(self) -> bool:
        """A number for one group of the run's own attribute, on all lists."""
        scoped = self.attribute or self.local or self.each or self.on
        return self.floor and self.share is not None and len(self.groups) == 1 and not scoped

    @property
    def scope_columns(self) -> list[str]:
        return [*filter(None, [self.each]), *self.on]

    @property
    def columns(self) -> list[str]:
        """Of the lists or the listeners."""
        return [*self.scope_columns, *([self.attribute] if self.local and self.attribute else [])]

    @property
    def may_be_local(self) -> bool:
        return [group.strip().casefold() for group in self.groups] == [LOCAL]

    def refusal(self, problem: str) -> FairloopError:
        return FairloopError(f"The goal '{self.text}': {problem}")


def read_goals(texts: Iterable[str]) -> tuple[Goal, ...]:
    """Each one once."""
    goals = {goal.text: goal for goal in map(Goal.of, texts)}
    if len(goals) > MAX_GOALS:
        raise FairloopError(f"These are {len(goals):,} goals, past the limit of {MAX_GOALS}.")
    return tuple(goals.values())


def _share(bound: str, refuse: Callable[[str], FairloopError]) -> float | None:
    if bound.casefold() == HISTORY:
        return None
    number = bound.removesuffix("%").strip().replace(",", ".")
    if not re.fullmatch(r"\d{1,9}(\.\d{0,30})?|\.\d{1,30}|\d{1,9}/[1-9]\d{0,8}", number):
        raise refuse(f"the bound {bound!r} is no share. Write a number from 0 to 1, a percentage, or {HISTORY}.")
    share = Fraction(number) / (100 if bound.endswith("%") else 1)
    if share > 1:
        hint = f" For a percentage, write {number}%." if share <= 100 and not bound.endswith("%") else ""
        raise refuse(f"the bound {bound} is more than all of the exposure.{hint}")
    return float(share)


def read_scope(text: str, refuse: Callable[[str], FairloopError]) -> tuple[str | None, dict[str, tuple[str, ...]]]:
    """What follows the bound: the column of `each`, and the values of each `on`."""
    stray, *clauses = _SCOPE_WORD.split(text)
    if stray.strip():
        raise refuse(
            f"after the bound comes `each COLUMN` or `on COLUMN=A,B`, not {stray.strip()!r}. "
            "Repeat the option for another bound."
        )
    each, on = None, dict[str, tuple[str, ...]]()
    for word, clause in zip(clauses[::2], clauses[1::2], strict=True):
        column, equals, values = (part.strip() for part in clause.partition("="))
        if word.casefold() == "each":
            if each or not column or equals or "," in column:
                raise refuse("`each` takes one column, as in `each country`. For a second, repeat the goal.")
            each = column
        elif not (column and values) or column_key(column) in map(column_key, on):
            raise refuse("`on` takes a column, once, with its values, as in `on surface=radio,home`.")
        else:
            on[column] = tuple(values.split(","))
    return each, on


def whole_names(pieces: Iterable[str], separator: str, is_known: Callable[[str], bool]) -> list[str]:
    """Put together again the pieces of a name that holds the separator, such as "Korea, Republic of"."""
    rest, names = list(pieces), []
    while rest:
        counts = range(len(rest), 0, -1)
        count = next((count for count in counts if is_known(separator.join(rest[:count]).strip())), 1)
        names.append(separator.join(rest[:count]).strip())
        rest = rest[count:]
    return names
