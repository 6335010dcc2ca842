"""Every strategy by name, and how its text becomes a rule."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

from scipy.sparse import csr_matrix, issparse

from fairloop.core.components import is_own, load_own, name_of, own_code
from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED, Groups
from fairloop.models.adapters import as_scorer
from fairloop.strategies.curve import ExposureCurve
from fairloop.strategies.fair import fair_minimums
from fairloop.strategies.labelled import Context, classes_of, members
from fairloop.strategies.own import OwnRule
from fairloop.strategies.rules import Balanced, Calibrated, Keep, Minimums, Quota, Rule, Shift
from fairloop.strategies.target import fit_target
from fairloop.strategies.training import Trained, Training, combined, divided

Shares = Mapping[str, Fraction]


@dataclass(frozen=True)
class Fitting:
    """What a strategy is fitted from."""

    context: Context
    curve: Callable[[tuple[str, ...]], ExposureCurve]
    strength: float = 1.0
    goals: Shares = field(default_factory=dict)  # after the ramp


@dataclass(frozen=True)
class Strategy:
    name: str  # as typed
    fit: Callable[[Fitting], Rule] = lambda fitting: Keep()
    train: Callable[[Training], Trained] | None = None
    lifts: tuple[str, ...] = ()  # the groups whose best candidates it needs
    goals: Shares = field(default_factory=dict)  # its T or P, by group
    goal_metric: str | None = None  # `exposure` or `share`: what the goals are shares of
    ramps: bool = False
    needs_history: bool = False
    own: bool = False  # a user's code

    def check(self, groups: Groups, history: bool) -> None:
        for name in self.goals:
            if name != PROMOTED and not members(groups, name).any():
                known = ", ".join(n for n, labelled in zip(groups.names, groups.labelled, strict=True) if labelled)
                raise FairloopError(f"{self.name}: there is no labelled group {name!r}, only {known}.")
        classes_of(groups, self.lifts)
        if self.needs_history and not history:
            raise FairloopError(f"{self.name} needs the listeners' history: give PLAYS, or --history to rerank.")


def _number(text: str, name: str, most: int | None = 1) -> Fraction:
    try:
        value = Fraction(text.strip() if len(text) < 30 and "e" not in text.lower() else "")
    except (ValueError, ZeroDivisionError):
        value = Fraction(-1)
    if value < 0 or (most and value > most):
        kind, example = ("from 0 to 1", "0.5") if most else ("of at least 0", "7")
        raise FairloopError(f"{name} needs a number {kind}, as in {name.partition(':')[0]}:{example}.")
    return value


def _shares(text: str, name: str) -> Shares:
    if "=" not in text:
        return {PROMOTED: _number(text, name)}
    entries = [entry.rpartition("=") for entry in re.findall(r"([^=]*=[^,]*|[^=]+),?", text)]  # a name may hold a comma
    shares = {group.strip(): _number(value, name) for group, _, value in entries}
    if len(shares) < len(entries) or "" in shares:
        raise FairloopError(f"{name}: name each group once, as in female=0.45,non-binary=0.05.")
    if sum(shares.values()) > 1:
        raise FairloopError(f"{name}: the shares add up to {float(sum(shares.values())):g}, which is more than 1.")
    return shares


def _fixed(rule: Rule, name: str, **more: Any) -> Strategy:
    return Strategy(name, lambda fitting: rule, lifts=rule.lifts(), **more)


def _with_goals(name: str, goals: Shares, metric: str, fit: Callable[[Fitting], Rule]) -> Strategy:
    return Strategy(name, fit, lifts=tuple(goals), goals=goals, goal_metric=metric, ramps=True)


def _shift(name: str, text: str) -> Strategy:
    places = float(_number(text, name, None))
    return Strategy(name, lambda fitting: Shift(places=places * fitting.strength), ramps=True)


def _target(name: str, text: str) -> Strategy:
    def fit(fitting: Fitting) -> Rule:
        return fit_target(fitting.curve(tuple(fitting.goals)), {g: float(goal) for g, goal in fitting.goals.items()})

    return _with_goals(name, _shares(text, name), "exposure", fit)


def _quota(name: str, text: str) -> Strategy:
    return _with_goals(name, _shares(text, name), "share", lambda fitting: Quota(shares=dict(fitting.goals)))


def _fair(name: str, text: str) -> Strategy:
    def fit(fitting: Fitting) -> Rule:
        return Minimums(minimums=fair_minimums(fitting.context.shown, float(fitting.goals[PROMOTED])))

    return _with_goals(name, {PROMOTED: _number(text, name)}, "share", fit)


def _combined(name: str, text: str) -> Strategy:
    return Strategy(name, train=partial(combined, weight=float(_number(text or "0.5", name))))


_PLAIN: dict[str, Callable[[str], Strategy]] = {
    "none": Strategy,
    "move-first": partial(_fixed, Minimums(minimums=(1,))),
    "balanced": partial(_fixed, Balanced()),
    "calibrated": partial(_fixed, Calibrated(), needs_history=True),
    "div1": partial(Strategy, train=partial(divided, half=0)),
    "div2": partial(Strategy, train=partial(divided, half=1)),
}
_WITH_NUMBER = {"shift": _shift, "target": _target, "quota": _quota, "fair": _fair, "combined": _combined}


def parse_strategy(spec: Any) -> Strategy:
    if is_own(spec):
        return _own(name_of(spec), load_own(spec))
    kind, colon, text = spec.partition(":")
    kind = kind.strip().lower().replace("_", "-")
    if kind in _WITH_NUMBER:
        return _WITH_NUMBER[kind](spec, text)
    if kind in _PLAIN and not colon:
        return _PLAIN[kind]("none" if kind == "none" else spec)
    known = ", ".join([*_PLAIN, "shift:L", "target:T", "quota:T", "fair:P", "combined[:W]"])
    raise FairloopError(f"There is no strategy {spec!r}. Choose among {known}, or give file.py:name.")


def _own(name: str, code: Any) -> Strategy:
    """A plain function is `apply` alone; an object has any of `train`, `fit` and `apply`."""
    apply = getattr(code, "apply", code if callable(code) else None)
    if not (apply or hasattr(code, "train") or hasattr(code, "fit")):
        raise FairloopError(f"The strategy {name} must be a function, or have a train, fit or apply method.")

    def train(training: Training) -> Trained:
        with own_code(name):
            result = code.train(training)
        if not issparse(result):
            return Trained(as_scorer(result, training.plays.shape, name))
        if result.shape != training.plays.shape:
            raise FairloopError(f"{name} returned plays of the shape {result.shape}, not {training.plays.shape}.")
        return Trained(training.fit(csr_matrix(result)))

    def fit(fitting: Fitting) -> Rule:
        with own_code(name):
            function = code.fit(fitting.context) if hasattr(code, "fit") else None
        function = getattr(function, "apply", function) or apply
        return OwnRule(name=name, function=function) if function else Keep()

    reranks = apply or hasattr(code, "fit")
    return Strategy(name, fit, train if hasattr(code, "train") else None, (PROMOTED,) if reranks else (), own=True)
