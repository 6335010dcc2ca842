"""What can be said only once all loops have finished a round: how they compare, and for whom."""

from collections.abc import Mapping

import numpy as np

from fairloop.core.system.threads import workers
from fairloop.metrics.artists import movers
from fairloop.metrics.changes import Change, changes, changes_in_breadth, with_model_noise
from fairloop.metrics.tally import fractions
from fairloop.runs.records import BASE, Branch, Stage
from fairloop.strategies.strategy import NONE
from fairloop.study.loop.step import BranchResult
from fairloop.study.planning.breakdowns import ListenerSegments
from fairloop.study.planning.plan import Plan


def compare(results: Mapping[Branch, BranchResult], plan: Plan, seed: int, round: int) -> None:
    """Add the comparisons to the records."""
    segments: dict[bytes, ListenerSegments] = {}  # by who is listed, which mostly is everybody

    def segments_of(none: BranchResult) -> ListenerSegments:
        listed = none.paired["shown"]["changed"].denominators[0] > 0
        fresh = ListenerSegments(plan.breakdowns, plan.data, plan.split(seed).training, listed)
        return segments.setdefault(np.packbits(listed).tobytes(), fresh)

    def add_to(branch: Branch) -> None:
        result, none = results[branch], results[branch._replace(strategy=NONE.name)]
        record = result.record
        if result is not none:
            record.changes = _against(result, none, worst=True) | _on_common_candidates(result, none)
        if branch.scenario != BASE:
            return
        strategies, first = list(plan.base.strategies), plan.recommenders(plan.base)[0]
        for earlier in strategies[1 : strategies.index(branch.strategy)]:
            record.pairs[earlier] = _against(result, results[branch._replace(strategy=earlier)])
        if branch.model != first and branch.model not in plan.arm_listeners:
            record.comparisons[first] = _against(result, results[branch._replace(model=first)])
        if record.first and result.artist_exposure is not None and none.artist_exposure is not None:
            record.first.artists = list(movers(result.artist_exposure, none.artist_exposure, plan.data.catalogue))
        for stage, kept in (
            result.paired.items() if plan.is_segmented(branch, round) and plan.breakdowns.of_listeners else ()
        ):
            entries, compared = result.entries[stage], result is not none
            rows = segments_of(none).rows(kept, none.paired[stage], entries, record.outcome.shown, compared)
            record.segments[stage] = [*record.segments.get(stage, ()), *rows]

    with workers(plan.threads) as pool:
        pool.run(add_to, results)


def _on_common_candidates(ours: BranchResult, none: BranchResult) -> dict[Stage, list[Change]]:
    theirs, shown = none.on_common.get(ours.record.branch, {}), ours.record.outcome.shown
    return {
        stage: list(changes(fractions(kept), fractions(theirs[stage]), shown))
        for stage, kept in ours.on_common.get(none.record.branch, {}).items()
    }


def _against(ours: BranchResult, other: BranchResult, worst: bool = False) -> dict[Stage, list[Change]]:
    """Lists that are measured at different cut-offs do not compare."""
    if (shown := ours.record.outcome.shown) != other.record.outcome.shown:
        return {}

    def widened(change: Change) -> Change:
        if change.metric != "expected_clicks" or not (ours.clicks and other.clicks):
            return change
        by_fit = ours.clicks.of_groups[change.group] - other.clicks.of_groups[change.group]
        return with_model_noise(change, by_fit, ours.clicks.variation)

    by_stage = {
        stage: list(map(widened, changes(fractions(kept), fractions(other.paired[stage]), shown, worst)))
        for stage, kept in ours.paired.items()
    }
    by_stage["shown"] += changes_in_breadth(ours.breadth, other.breadth, shown)
    return by_stage
