"""The trade-off: `target` and `shift` at many strengths, from one set of lists."""

from collections.abc import Iterator, Mapping

from fairloop.core.groups import ALL, PROMOTED
from fairloop.metrics.changes import changes
from fairloop.metrics.tally import Tally
from fairloop.runs.records import FrontierPoint
from fairloop.strategies.curve import ExposureCurve
from fairloop.strategies.rules import Rule, Shift
from fairloop.strategies.target import fit_target

_SHIFTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)


def sweep(curve: ExposureCurve, longest: int) -> dict[str, Rule]:
    """From no change up to the most that the candidates allow."""
    now, most = curve.exposure(0), curve.most(0)
    targets = [step / 20 for step in range(1, 20) if now < step / 20 < most and (step < 12 or step % 2 == 0)]
    rules: dict[str, Rule] = {f"target:{goal:g}": fit_target(curve, {PROMOTED: goal}) for goal in (0, *targets, 1)}
    return rules | {f"shift:{places}": Shift(places=places) for places in (0, *_SHIFTS, longest) if places <= longest}


def frontier_points(tallies: Mapping[str, Tally]) -> Iterator[FrontierPoint]:
    for strategy, tally in tallies.items():
        values = {(row.metric, row.group): row.value for row in tally.rows()}
        family, parameter = strategy.split(":")
        point = FrontierPoint(
            strategy,
            family,
            float(parameter),
            tally.gauge.shown,
            exposure=values.get(("exposure", PROMOTED)),
            exposure_of_all=values.get(("exposure_of_all", PROMOTED)),
            score_loss=values.get(("score_loss", ALL)),
        )
        for ndcg in changes(tally.paired(), tallies["shift:0"].paired(), tally.gauge.shown):
            point = point._replace(
                ndcg=ndcg.value,
                ndcg_change=ndcg.change,
                ndcg_low=ndcg.low,
                ndcg_high=ndcg.high,
                ndcg_relative=ndcg.relative,
            )
        yield point
