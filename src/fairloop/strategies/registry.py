"""Every strategy by name. A strategy is a function from its spec, and a line in `STRATEGIES`."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from functools import partial

from fairloop.core.config.components import Component, free_name, is_in_file, kind_of, parse, with_names, without_alias
from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED
from fairloop.goals.goal import Goal
from fairloop.strategies.fair import fair_minimums
from fairloop.strategies.offsets.spread import STRENGTH, fit_spread
from fairloop.strategies.own import own_strategy
from fairloop.strategies.rules import Balanced, Calibrated, Minimums, Quota, Rule, Shift
from fairloop.strategies.strategy import NONE, Aim, Fitting, Shares, Steps, Strategy, applying
from fairloop.strategies.training import Merged, Trained, Training, combined, divided, upweighted


def _number(text: str, spec: Component, most: int | None = 1) -> Fraction:
    try:
        value = Fraction(text.strip() if len(text) < 30 and "e" not in text.lower() else "")
    except ValueError, ZeroDivisionError:
        value = Fraction(-1)
    if value < 0 or (most and value > most):
        kind, example = (f"from 0 to {most:,}", "0.5" if most == 1 else "2") if most else ("of at least 0", "7")
        raise FairloopError(f"{spec.name} needs a number {kind}, as in {spec.kind}:{example}.")
    return value


def _shares(spec: Component) -> Shares:
    if not spec.pairs:
        return {PROMOTED: _number(spec.text, spec)}
    shares = {group: _number(value, spec) for group, value in spec.pairs}
    if len(shares) < len(spec.pairs) or spec.values:
        raise FairloopError(f"{spec.name}: name each group once, as in female=0.45,non-binary=0.05.")
    if sum(shares.values()) > 1:
        raise FairloopError(f"{spec.name}: the shares add up to {float(sum(shares.values())):g}, which is more than 1.")
    return shares


def _with_shares(spec: Component, shares: Shares, fit: Callable[[Fitting], Rule]) -> Strategy:
    return Strategy(spec.name, partial(Steps, fit=fit), reranks=True, lifts=tuple(shares), shares=shares, ramps=True)


def _training(
    spec: Component, train: Callable[[Training], Trained | Merged], *fits: str, ramps: bool = False
) -> Strategy:
    return Strategy(spec.name, partial(Steps, train), trains=True, ramps=ramps, fits=fits)


def _shift(spec: Component) -> Strategy:
    places = float(_number(spec.text, spec, None))
    start = partial(Steps, fit=lambda fitting: Shift(places=places * fitting.context.strength))
    return Strategy(spec.name, start, reranks=True, ramps=True)


def _target(spec: Component, strength: float = 0) -> Strategy:
    """Without a number, its aim is left for the run's goals."""
    shares = _shares(spec) if spec.text else {}
    aim = Aim(tuple(Goal.floor_of(group, float(share)) for group, share in shares.items()))

    def fit(fitting: Fitting) -> Rule:
        assert fitting.bounds
        return fit_spread(fitting.offered, fitting.bounds, strength)

    return Strategy(spec.name, partial(Steps, fit=fit), reranks=True, aim=aim, ramps=True, spread=strength)


def _spread(spec: Component) -> Strategy:
    shares, _, text = spec.text.partition(":")
    return _target(replace(spec, text=shares), float(_number(text or str(STRENGTH), replace(spec, kind="spread:0.5"))))


def _quota(spec: Component) -> Strategy:
    return _with_shares(spec, _shares(spec), lambda fitting: Quota(shares=dict(fitting.shares)))


def _fair(spec: Component) -> Strategy:
    def fit(fitting: Fitting) -> Rule:
        return Minimums(minimums=fair_minimums(fitting.context.shown, float(fitting.shares[PROMOTED])))

    return _with_shares(spec, {PROMOTED: _number(spec.text, spec)}, fit)


def _combined(spec: Component) -> Strategy:
    halves, weight = ("div1", "div2"), float(_number(spec.text or "0.5", spec))
    return replace(_training(spec, partial(combined, weight=weight), *halves), follows=halves)


def _upweight(spec: Component) -> Strategy:
    return _training(spec, partial(upweighted, weight=float(_number(spec.text, spec, 1000))), ramps=True)


# By how each is written. One without a colon takes no value.
STRATEGIES: dict[str, Callable[[Component], Strategy]] = {
    "none": lambda spec: replace(NONE, name=spec.name) if spec.named else NONE,
    "target[:T]": _target,
    "spread[:T][:S]": _spread,
    "shift:L": _shift,
    "move-first": lambda spec: applying(spec.name, Minimums(minimums=(1,))),
    "balanced": lambda spec: applying(spec.name, Balanced()),
    "quota:T": _quota,
    "fair:P": _fair,
    "calibrated": lambda spec: applying(spec.name, Calibrated(), needs_history=True),
    "upweight:W": _upweight,
    "div1": lambda spec: _training(spec, partial(divided, half=0), "div1"),
    "div2": lambda spec: _training(spec, partial(divided, half=1), "div2"),
    "combined[:W]": _combined,
}
_WRITTEN = {re.split(r"[:\[]", written)[0]: written for written in STRATEGIES}


def _of(spec: Component) -> Strategy:
    if spec.kind is None:
        return own_strategy(spec)
    written = _WRITTEN.get(spec.kind)
    if written is None or (spec.text and ":" not in written):
        raise FairloopError(
            f"There is no strategy {spec.name!r}. Choose among {', '.join(STRATEGIES)}, or give file.py:name."
        )
    return STRATEGIES[written](spec)


def _then(first: Strategy, second: Strategy, name: str) -> Strategy:
    if not first.trains or first.reranks or second.trains:
        raise FairloopError(f"{name}: in A+B, A changes training and B re-ranks, as in upweight:2+target:0.5.")
    return replace(
        second,
        name=name,
        start=lambda: Steps(first.start().train, second.start().fit),
        trains=True,
        fits=first.fits,
        follows=first.follows,
        ramps=first.ramps or second.ramps,
        checksum=first.checksum + second.checksum,
    )


def _halves(spec: str) -> tuple[str, str] | None:
    """A plus that no strategy follows is part of a number, a group or a path."""
    for plus in re.finditer(r"\+", spec):
        halves = spec[: plus.start()].strip(), spec[plus.end() :].strip()
        if all(kind_of(half) in _WRITTEN or is_in_file(half) for half in halves):
            return halves
    return None


def _aiming(strategy: Strategy, aim: Aim | None) -> Strategy:
    if strategy.aim is None or strategy.aim.goals:
        return strategy
    if aim is None:
        raise FairloopError(
            f"{strategy.name} needs a goal. Add one, as in --goal 'female>=0.4', or a number, as in target:0.5."
        )
    return replace(strategy, aim=aim)


def choose_strategies(specs: Iterable[object], aim: Aim | None = None) -> dict[str, Strategy]:
    """`aim` is the run's goals."""
    strategies: dict[str, Strategy] = {}
    for spec, alias in with_names(specs):
        text, written = without_alias(spec) if isinstance(spec, str) else ("", None)
        if halves := _halves(text):
            component = Component(alias or written or text, "+")
            strategy = _then(_of(parse(halves[0])), _of(parse(halves[1])), component.name)
        else:
            strategy = _of(component := parse(spec, alias))
        if strategy is NONE:
            strategies[NONE.name] = NONE
        else:
            name = free_name(component, list(strategies), "strategies")
            strategies[name] = _aiming(replace(strategy, name=name), aim)
    return strategies


def choose_strategy(spec: object, aim: Aim | None = None) -> Strategy:
    [strategy] = choose_strategies([spec], aim).values()
    return strategy
