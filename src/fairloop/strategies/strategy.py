"""What every strategy is, ours and a user's alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED, Groups
from fairloop.strategies.labelled import Context, classes_of, members
from fairloop.strategies.offered import Offered
from fairloop.strategies.promise import Check
from fairloop.strategies.rules import Keep, Rule
from fairloop.strategies.training import Trained, Training

Shares = Mapping[str, Fraction]


@dataclass(frozen=True)
class Fitting:
    """What a re-ranker is fitted from."""

    context: Context
    offered: Offered
    goals: Shares = field(default_factory=dict)  # after the ramp
    checks: list[Check] = field(default_factory=list)  # where a policy leaves what it found

    @property
    def floors(self) -> dict[str, float]:
        return {group: float(goal) for group, goal in self.goals.items()}


@dataclass(frozen=True)
class Steps:
    """A strategy at work in one round: it may change the training, and then it may re-rank."""

    train: Callable[[Training], Trained] | None = None
    fit: Callable[[Fitting], Rule] = lambda fitting: Keep()


@dataclass(frozen=True, eq=False)
class Strategy:
    name: str
    start: Callable[[], Steps] = Steps  # afresh in every round, so that a user's object carries no state over
    trains: bool = False
    reranks: bool = False
    lifts: tuple[str, ...] = ()  # the groups whose best candidates it needs
    goals: Shares = field(default_factory=dict)  # its T or P, by group
    goal_metric: Literal["exposure", "share"] | None = None  # what the goals are shares of
    ramps: bool = False
    needs_history: bool = False
    checksum: str = ""  # of a user's code, or of a policy
    own: bool = False
    fits: tuple[str, ...] = ()  # the names of the trainings that it shares with others
    spread: float = 0  # its S
    shown: int | None = None  # the cut-off of a policy's goal

    @property
    def floors(self) -> dict[str, float]:
        """Its goals of exposure."""
        return {group: float(goal) for group, goal in self.goals.items() if self.goal_metric == "exposure"}

    @property
    def can_be_saved(self) -> bool:
        return not (self.trains or self.own)

    def check(self, groups: Groups, history: bool) -> None:
        for name in self.goals if self.shown is None else ():  # a policy's group may be absent from a batch
            if name != PROMOTED and not members(groups, name).any():
                known = ", ".join(n for n, labelled in zip(groups.names, groups.labelled, strict=True) if labelled)
                raise FairloopError(f"{self.name}: there is no labelled group {name!r}, only {known}.")
        classes_of(groups, self.lifts)
        if self.needs_history and not history:
            raise FairloopError(f"{self.name} needs the listeners' history: give PLAYS, or --history to rerank.")


NONE = Strategy("none")


def applying(name: str, rule: Rule, needs_history: bool = False) -> Strategy:
    """A strategy whose rule needs no fitting."""
    steps = Steps(fit=lambda fitting: rule)
    return Strategy(name, lambda: steps, reranks=True, lifts=rule.lifts(), needs_history=needs_history)
