"""The trade-off: `target`, `shift` and `spread` at many strengths, from one set of lists."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import Block
from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.system.runner import InPlace
from fairloop.core.system.streams import stream
from fairloop.core.system.threads import in_order
from fairloop.exposure import exposure
from fairloop.goals.bounds import Bounds
from fairloop.goals.cells import Visits
from fairloop.metrics.breadth import effective
from fairloop.metrics.changes import finite
from fairloop.metrics.prices import Prices
from fairloop.metrics.sums import Gauge, ListenerSums
from fairloop.metrics.tally import Row
from fairloop.moments import difference, relative_difference
from fairloop.runs.records import FrontierPoint
from fairloop.strategies.offered import Offered
from fairloop.strategies.offsets.spread import fit_spread
from fairloop.strategies.offsets.target import fit_target
from fairloop.strategies.reranking import Reranking
from fairloop.strategies.rules import Keep, Rule, Shift
from fairloop.strategies.shares import shares_under

_SHIFTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
_PARTS = (0, 0.25, 0.5, 0.75, 1)  # of the way to a run's goals
_STRENGTHS = (0, 0.15, 0.3, 0.6)
_LISTENERS = 40_000  # who give a point's exposure to about a quarter of a point
_PLACES_AN_ARTIST = 100  # with fewer in a sample, it would miss small artists and understate the effective ones


class Setting(NamedTuple):
    strategy: str
    family: str
    parameter: float

    @property
    def has_breadth(self) -> bool:
        """Whether its point gives the effective artists."""
        return self.family in ("spread", "breadth")


def sweep(
    offered: Offered, promoted: Bounds, goals: Bounds | None, spread: tuple[Bounds, float] | None
) -> dict[Setting, Rule]:
    """From no change up to the most that the candidates allow. The rules are fitted on a sample of the lists.

    `promoted` has a floor for the promoted groups on each surface. `goals` are the run's, and `spread` has the bounds
    and the strength of its first `spread`.
    """
    sample, longest = replace(offered.sample, runner=InPlace()), offered.lists.longest

    def floor(share: float) -> Bounds:
        return promoted.wanting([share] * len(promoted.bounds))

    def shares(rule: Rule, bounds: Bounds) -> list[float]:
        return [share.value for share in shares_under(rule, bounds, sample)]

    def fitted(aims: Mapping[Setting, tuple[Bounds, float]]) -> dict[Setting, Rule]:
        """From bounds and a strength of `spread`. Each fit is small, so it keeps to one thread."""
        rules = in_order(lambda aim: fit_spread(sample, *aim), aims.values(), offered.runner.threads)
        return dict(zip(aims, rules, strict=True))

    now = np.fmin.reduce(shares(Keep(), promoted))
    most = np.fmax.reduce(shares(fit_target(offered.sample, floor(1)), promoted))
    floors = [step / 20 for step in range(1, 20) if now < step / 20 < most and (step < 12 or step % 2 == 0)]
    rules = fitted({Setting(f"target:{share:g}", "target", share): (floor(share), 0) for share in (0, *floors, 1)})
    shifts = [places for places in (0, *_SHIFTS, longest) if places <= longest]
    rules |= {Setting(f"shift:{places}", "shift", places): Shift(places=places) for places in shifts}
    further = dict[Setting, tuple[Bounds, float]]()
    if goals and not _is_for_promoted(goals):
        origins = shares(Keep(), goals)
        further |= {
            Setting(f"goals:{part:g}", "goals", part): (goals.part_of_the_way(origins, part), 0) for part in _PARTS
        }
    if spread:
        bounds, own_strength = spread
        for share in (0, *floors[1 :: max(1, round(len(floors) / 3))]) if _is_for_promoted(bounds) else ():
            further[Setting(f"spread:{share:g}:{own_strength:g}", "spread", share)] = (
                floor(share),
                own_strength * (share > now),
            )
        # The breadth is that of the promoted groups, so it says nothing of a goal for another attribute.
        acting = zip(bounds.bounds, fit_target(sample, bounds).acts(), strict=True)
        if any(acts and not bounds.goals[bound.goal].attribute for bound, acts in acting):
            share_written = f"{bounds.wanted[0]:g}" * _is_for_promoted(bounds)
            for strength in sorted({*_STRENGTHS, own_strength}):
                further[Setting(f"spread:{share_written}:{strength:g}", "breadth", strength)] = bounds, strength
    return rules | fitted(further)


def references(offered: Offered, promoted: Bounds, histories: Bounds | None) -> dict[Setting, Rule]:
    """Two goals to price where the run has none. A point's parameter is 1 if it can be reached, and otherwise 0."""
    goals = {"parity": promoted.wanting([0.5] * len(promoted.bounds)), "history": histories}
    rules = {name: fit_target(offered.sample, bounds) for name, bounds in goals.items() if bounds}
    return {Setting(name, "reference", float(not rule.strained)): rule for name, rule in rules.items()}


def _is_for_promoted(bounds: Bounds) -> bool:
    """Whether these are what `target:T` asks for."""
    return [(goal.is_plain_floor, goal.group) for goal in bounds.goals] == [(True, PROMOTED)]


def part_to_measure(settings: Iterable[Setting], visits: Visits, held_out: csr_matrix | None, gauge: Gauge) -> float:
    """The part of all lists that is enough for the points' precision. It is 1 where a sample would save little."""
    listeners = np.flatnonzero(np.bincount(visits.listeners))
    counted = len(listeners) if held_out is None else np.count_nonzero(np.diff(held_out.indptr)[listeners])
    part = _LISTENERS / max(1, counted)
    if any(setting.has_breadth for setting in settings):
        places = max(1, int(visits.lists.sum()) * gauge.shown)
        part = max(part, _PLACES_AN_ARTIST * np.count_nonzero(gauge.groups.item_promoted) / places)
    return float(part) if part < 0.5 else 1.0


def lists_to_measure(block: Block, part: float, seed: int) -> Block:
    """Lists are drawn one by one, so a crawler weighs as much in the sample as among them all."""
    draws = stream(seed, "frontier", 0, block.index.number).random(len(block.items))
    return block.only(np.flatnonzero(draws < part))


@dataclass(frozen=True, eq=False)
class Swept:
    """What the frontier's rules made of some blocks."""

    prices: Prices
    exposure: dict[int, np.ndarray]  # of each item, under the rules whose breadth is wanted

    @classmethod
    def of(cls, rules: Mapping[Setting, Rule], lists: Reranking, listeners: ListenerSums) -> Swept:
        gauge, by_item = listeners.gauge, {}
        orders = [rule.reorder(lists, gauge.shown).order for rule in rules.values()]
        for place, setting in enumerate(rules):
            if setting.has_breadth:
                items = np.take_along_axis(lists.block.items, orders[place], 1)
                by_item[place] = exposure(items, listeners.weights, len(gauge.groups.codes))
        return cls(Prices.of(listeners, orders), by_item)

    def __add__(self, other: Swept) -> Swept:
        return Swept(
            self.prices + other.prices,
            {place: summed + other.exposure[place] for place, summed in self.exposure.items()},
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
                strategy, family, float(parameter), gauge.shown, *(finite(column[place]) for column in columns)
            )
            if place in self.exposure and (of_promoted := self.exposure[place][promoted]).any():
                point = point._replace(
                    effective_artists=effective(of_promoted, gauge.catalogue.first_artists[promoted])
                )
            yield point


def publishable_points(points: Sequence[FrontierPoint], rows: Sequence[Row]) -> list[FrontierPoint]:
    """Without the figures whose metric rests on too few listeners to be among the recommender's own `rows`."""
    given = {row.metric for row in rows if row.group in (ALL, PROMOTED) and points and row.k == points[0].k}
    hidden = [name for name in FrontierPoint._fields if name.startswith("ndcg") and "ndcg" not in given]
    hidden += [] if "exposure" in given else ["exposure"]
    return [point._replace(**dict.fromkeys(hidden)) for point in points]  # type: ignore[arg-type]
