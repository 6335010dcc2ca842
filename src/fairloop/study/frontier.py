"""The trade-off: `target`, `shift` and `spread` at many strengths, from one set of lists."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from fairloop.core.groups import ALL, PROMOTED
from fairloop.metrics.changes import changes
from fairloop.metrics.tally import Tally, fractions
from fairloop.runs.records import FrontierPoint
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


def frontier_points(tallies: Mapping[Setting, Tally]) -> Iterator[FrontierPoint]:
    for setting, tally in tallies.items():
        values = {(row.metric, row.group): row.value for row in tally.rows()}
        point = FrontierPoint(
            setting.strategy,
            setting.family,
            float(setting.parameter),
            tally.gauge.shown,
            exposure=values.get(("exposure", PROMOTED)),
            exposure_of_all=values.get(("exposure_of_all", PROMOTED)),
            score_loss=values.get(("score_loss", ALL)),
            effective_artists=values.get(("effective_artists", PROMOTED)),
        )
        for ndcg in changes(
            fractions(tally.paired), fractions(tallies[Setting("shift:0", "shift", 0)].paired), tally.gauge.shown
        ):
            point = point._replace(
                ndcg=ndcg.value,
                ndcg_change=ndcg.change,
                ndcg_low=ndcg.low,
                ndcg_high=ndcg.high,
                ndcg_relative=ndcg.relative,
            )
        yield point
