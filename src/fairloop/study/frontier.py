"""The trade-off: `target`, `shift` and `spread` at many strengths, from one set of lists."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairloop.core.groups import PROMOTED
from fairloop.exposure import exposure
from fairloop.metrics.changes import finite
from fairloop.metrics.prices import Prices
from fairloop.metrics.sums import Gauge, ListenerSums
from fairloop.metrics.tally import effective
from fairloop.moments import difference, relative_difference
from fairloop.runs.records import FrontierPoint
from fairloop.strategies.labelled import Labelled
from fairloop.strategies.offered import Offered
from fairloop.strategies.rules import Rule, Shift
from fairloop.strategies.spread import fit_spread
from fairloop.strategies.strategy import Strategy

_SHIFTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
_STRENGTHS = (0, 0.15, 0.3, 0.6)


class Setting(NamedTuple):
    strategy: str
    family: str
    parameter: float


def sweep(offered: Offered, strategies: Iterable[Strategy]) -> dict[Setting, Rule]:
    """From no change up to the most that the candidates allow."""
    curve, longest = offered.curve((PROMOTED,)), offered.lists.longest
    now, most = curve.exposure(0), curve.most(0)
    goals = [step / 20 for step in range(1, 20) if now < step / 20 < most and (step < 12 or step % 2 == 0)]
    rules: dict[Setting, Rule] = {
        Setting(f"target:{goal:g}", "target", goal): fit_spread(offered, {PROMOTED: goal}, 0) for goal in (0, *goals, 1)
    }
    shifts = [places for places in (0, *_SHIFTS, longest) if places <= longest]
    rules |= {Setting(f"shift:{places}", "shift", places): Shift(places=places) for places in shifts}
    spread = next((one for one in strategies if one.spread and PROMOTED in one.goals and not one.trains), None)
    if spread is None:
        return rules
    own = float(spread.goals[PROMOTED])
    for goal in 0, *goals[1 :: max(1, round(len(goals) / 3))]:
        rule = fit_spread(offered.sample, {PROMOTED: goal}, spread.spread * (goal > now))
        rules[Setting(f"spread:{goal:g}:{spread.spread:g}", "spread", goal)] = rule
    for strength in sorted({*_STRENGTHS, spread.spread}) if own > now else ():
        rule = fit_spread(offered.sample, {PROMOTED: own}, strength)
        rules[Setting(f"spread:{own:g}:{strength:g}", "breadth", strength)] = rule
    return rules


@dataclass(frozen=True, eq=False)
class Swept:
    """What the frontier's rules made of some blocks."""

    prices: Prices
    exposure: dict[int, np.ndarray]  # of each item, under the rules whose breadth is wanted

    @classmethod
    def of(
        cls, rules: Mapping[Setting, Rule], labelled: Labelled, listeners: ListenerSums, as_listed: np.ndarray
    ) -> "Swept":
        gauge, by_item = listeners.gauge, {}
        orders = [rule.reorder(labelled, gauge.shown)[0] for rule in rules.values()]
        for place, setting in enumerate(rules):
            if setting.family in ("spread", "breadth"):
                items = np.take_along_axis(labelled.block.items, orders[place], 1)
                by_item[place] = exposure(items, gauge.weights, len(gauge.groups.codes))
        return cls(Prices.of(listeners, orders, as_listed), by_item)

    def __add__(self, other: "Swept") -> "Swept":
        return Swept(
            self.prices + other.prices, {place: own + other.exposure[place] for place, own in self.exposure.items()}
        )

    def points(self, settings: Iterable[Setting], gauge: Gauge) -> Iterator[FrontierPoint]:
        prices, promoted, (listed, labelled, lifted) = self.prices, gauge.groups.item_promoted, self.prices.weights
        with np.errstate(all="ignore"):
            columns = [lifted / labelled, lifted / listed, prices.given_up / prices.lists]
        if ndcg := prices.ndcg:
            change, half = ndcg.estimate(difference)
            columns += [ndcg.of_values(slice(2)).estimate()[0], change, change - half, change + half]
            columns += [ndcg.estimate(relative_difference)[0]]
        for place, (strategy, family, parameter) in enumerate(settings):
            point = FrontierPoint(
                strategy, family, float(parameter), gauge.shown, *(finite(one[place]) for one in columns)
            )
            if place in self.exposure and (own := self.exposure[place][promoted]).any():
                point = point._replace(effective_artists=effective(own, gauge.catalogue.first_artists[promoted]))
            yield point
