"""What every strategy is, ours and a user's alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED, Groups
from fairloop.core.label_sample import Cells
from fairloop.goals.bounds import Bounds
from fairloop.goals.goal import Goal, read_goals
from fairloop.goals.membership import members
from fairloop.strategies.context import Context, classes_of
from fairloop.strategies.offered import Offered
from fairloop.strategies.offsets.promise import Check
from fairloop.strategies.rules import Keep, Rule
from fairloop.strategies.training import Merged, Trained, Training

Shares = Mapping[str, Fraction]


@dataclass(frozen=True)
class Fitting:
    """What a re-ranker is fitted from. Its bounds and its shares are those after the ramp."""

    context: Context
    offered: Offered
    bounds: Bounds | None = None
    shares: Shares = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)  # where a policy leaves what it found


@dataclass(frozen=True)
class Steps:
    """A strategy at work in one round: it may change the training, and then it may re-rank."""

    train: Callable[[Training], Trained | Merged] | None = None
    fit: Callable[[Fitting], Rule] = lambda fitting: Keep()


@dataclass(frozen=True, eq=False)
class Aim:
    """Goals of exposure."""

    goals: tuple[Goal, ...]
    stored: Bounds | None = None  # a policy's, which were settled when it was fitted
    sample: Cells | None = None  # the label sample that they were fitted with

    @classmethod
    def of(cls, texts: Sequence[str]) -> Aim | None:
        """From what --goal was given."""
        return cls(read_goals(texts)) if texts else None


@dataclass(frozen=True, eq=False)
class Strategy:
    name: str
    start: Callable[[], Steps] = Steps  # afresh in every round, so that a user's object carries no state over
    trains: bool = False
    reranks: bool = False
    lifts: tuple[str, ...] = ()  # the groups whose best candidates it needs, beside those of its aim
    aim: Aim | None = None  # of `target`, `spread` and their policies
    shares: Shares = field(default_factory=dict)  # of the labelled places, by group: the T of `quota`, the P of `fair`
    ramps: bool = False
    needs_history: bool = False
    checksum: str = ""  # of a user's code, or of a policy
    own: bool = False
    fits: tuple[str, ...] = ()  # the names of the trainings that it shares with others
    follows: tuple[str, ...] = ()  # the strategies on whose loops it trains, in place of its own
    spread: float = 0  # its S
    shown: int | None = None  # the cut-off of a policy's goal

    @property
    def goal_metric(self) -> Literal["exposure", "share"] | None:
        return "exposure" if self.aim else "share" if self.shares else None

    @property
    def can_be_saved(self) -> bool:
        return not (self.trains or self.own)

    def check(self, groups: Groups, history: bool) -> None:
        for name in self.shares:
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
