"""What to do about the goals, by stated rules. `advice` puts it into words."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fairloop.goals.goal import Goal
from fairloop.goals.judgement import ROUNDING, Verdict
from fairloop.goals.membership import can_be_estimated, is_further
from fairloop.report.findings import TOO_MUCH_MISSING, cost_of, goal_rows, lacking
from fairloop.report.results import Results, over_seeds
from fairloop.strategies.offsets.promise import TOLERANCE

_LEFT_MISSING = 0.1  # of the exposure, once the advised artists are labelled
_OVERSHOOT = 0.05


class Pick(NamedTuple):
    verdict: Literal[
        "no goal", "met", "label first", "open", "take", "near", "overshoots", "closest", "out of reach", "none tried"
    ]
    strategy: str | None = None
    cheapest: str | None = None  # where another is taken for its breadth


class Labelling(NamedTuple):
    """The next labels to find."""

    file: Literal["to-label.csv", "label-sample.csv", "artist-exposure.csv"]  # which lists the artists
    attribute: str
    rows: int | None  # from the top; of the sample, the blank ones. None where that is not known


def verdict_of(results: Results, strategy: str) -> Verdict:
    """On all the run's goals. Where the seeds differ, it is open."""
    first, *others = {outcome.verdict or "open" for outcome in results.outcomes(strategy, results.round)}
    return "open" if others else first


def pick(results: Results) -> Pick:
    """Nothing is called met or taken unless its verdict is `met`, which allows for the missing labels."""
    if not results.record.goals:
        return Pick("no goal")
    if verdict_of(results, "none") == "met":
        return Pick("met")
    if any(missing_of(results, goal) > TOO_MUCH_MISSING for goal in _not_met(results, "none")):
        return Pick("label first")
    best = _by_values(results)
    if best.verdict in ("near", "overshoots") or verdict_of(results, best.strategy or "none") != "open":
        return best
    return Pick("open", best.strategy)


def reaching(results: Results) -> list[str]:
    """The strategies whose shares keep every bound, the cheapest first. A policy may lack what it tolerates."""
    return [
        name
        for name in _by_cost(results)
        if lacking(results, name) < (TOLERANCE if results.outcomes(name, results.round)[0].check else ROUNDING)
    ]


def _by_cost(results: Results) -> list[str]:
    return sorted(
        results.strategies[1:], key=lambda name: cost[1].value if (cost := cost_of(results, name)) else np.inf
    )


def _by_values(results: Results) -> Pick:
    """Of the strategies that reach the goals, the cheapest; but `spread` where its further cost is within the noise."""
    if lacking(results, "none") < ROUNDING:
        return Pick("met")
    if len(results.strategies) == 1:
        return Pick("none tried")
    if not (candidates := reaching(results)):
        closest = min(_by_cost(results), key=lambda name: round(lacking(results, name), 6))
        nearer = lacking(results, closest) < lacking(results, "none") - ROUNDING
        return Pick("closest", closest) if nearer else Pick("out of reach")
    cheapest = candidates[0]
    if all(_overshoots(results, name) for name in candidates):
        return Pick("overshoots", cheapest)
    if lacking(results, cheapest) >= ROUNDING:
        return Pick("near", cheapest)
    spread = next((name for name in candidates if results.outcomes(name, results.round)[0].spread), cheapest)
    if (
        spread != cheapest
        and (cost := cost_of(results, cheapest))
        and _costs_no_more(results, spread, cheapest, cost[0])
    ):
        return Pick("take", spread, cheapest)
    return Pick("take", cheapest)


def _costs_no_more(results: Results, strategy: str, other: str, metric: str) -> bool:
    """Whether the difference is within its noise, paired by listener."""
    rows = results.rows(metric, table="pairs")
    rows = rows[(rows["round"] == results.round) & (rows["stage"] == "shown")]
    rows = rows[rows["strategy"].isin([strategy, other]) & rows["against"].isin([strategy, other])]
    return len(rows) > 0 and not over_seeds(*rows[["change", "low", "high"]].to_numpy().T).sign


def _overshoots(results: Results, strategy: str) -> bool:
    """Whether it passes by far every bound that needed it. What was just fitted to these goals goes no further than
    the lists force it to.
    """
    outcome, table = results.outcomes(strategy, results.round)[0], results.table("goals")
    signs = {goal.text: 1 if goal.floor else -1 for goal in results.record.goals}
    own_goals = set(table["goal"][table["strategy"] == strategy]) <= signs.keys()
    if outcome.goal == "exposure" and own_goals and (not outcome.check or outcome.check.refitted):
        return False
    margins = [
        {
            (row.goal, row.segment): signs[row.goal] * (row.value - row.wanted)
            for row in goal_rows(results, name)
            if row.value is not None and row.wanted is not None
        }
        for name in ("none", strategy)
    ]
    needed = [margins[1].get(bound, 0) for bound, margin in margins[0].items() if margin < 0]
    return min(needed, default=0) > _OVERSHOOT


def _not_met(results: Results, strategy: str) -> Sequence[Goal]:
    met = {row.goal for row in goal_rows(results, strategy)} - {
        row.goal for row in goal_rows(results, strategy) if row.verdict != "met"
    }
    return [goal for goal in results.record.goals if goal.text not in met]


def missing_of(results: Results, goal: Goal) -> float:
    """The share of the exposure for which the goal's attribute is still to be found."""
    return results.value("missing", goal.group) if is_further(goal, results.data.attribute) else results.missing


def labelling(results: Results, strategy: str = "none") -> Labelling:
    """First the most exposed artists, then the sample's blank rows, and then more of the most exposed."""
    own, goals = results.data.attribute, _not_met(results, strategy)
    neediest = max(goals, key=lambda goal: np.nan_to_num(missing_of(results, goal)), default=None)
    if neediest and is_further(neediest, own):
        return Labelling("artist-exposure.csv", str(neediest.attribute), None)
    if results.missing > TOO_MUCH_MISSING:
        return Labelling("to-label.csv", own, _rows_that_leave(results, _LEFT_MISSING))
    if results.record.format > 1 and (not neediest or can_be_estimated(neediest, own)):
        sample = results.run.tables.get("label-sample")
        blank = None if sample is None else int((sample[own.split(",")] == "").any(axis=1).sum())
        if blank or not results.sampled:
            return Labelling("label-sample.csv", own, blank or None)
    return Labelling("to-label.csv", own, _rows_that_leave(results, results.missing / 2))


def _rows_that_leave(results: Results, missing: float) -> int | None:
    """Of to-label.csv, which is in the order of the first recommender's lists."""
    if (table := results.run.tables.get("to-label")) is None:
        return None
    exposure = table["exposure_of_all"].to_numpy()
    if results.model != results.record.models[0] and len(every := results.table("artist-exposure")):
        own = every[every["strategy"] == "none"].groupby("artist")["none"].mean()
        exposure = own.reindex(table["artist"], fill_value=0).to_numpy()
    covered = np.cumsum(exposure)
    return (
        int(np.searchsorted(covered, min(results.missing - missing, covered[-1]) - ROUNDING)) + 1
        if len(covered)
        else None
    )
