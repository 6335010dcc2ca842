"""What to do about the goals, by stated rules. `advice` puts it into words."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fairloop.data.labels.genders import NOT_FOUND, word
from fairloop.goals.goal import Goal
from fairloop.goals.judgement import ROUNDING, Verdict
from fairloop.goals.membership import can_be_estimated, is_further
from fairloop.report.facts.findings import TOO_MUCH_MISSING, cost_of, goal_rows, label_range, lacking
from fairloop.report.facts.results import Results, over_seeds
from fairloop.strategies.offsets.promise import TOLERANCE

_LEFT_MISSING = 0.1  # of the exposure, once the advised artists are labelled
_OVERSHOOT = 0.05
_NARROW = 0.05  # of an estimate's interval
_NOT_WORTH_FINDING = 0.002  # of the exposure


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
    if any(_to_be_found(results, goal) > TOO_MUCH_MISSING for goal in _not_met(results, "none")):
        return Pick("label first")
    best = _by_values(results)
    if verdict_of(results, best.strategy or "none") != "open" or (best.verdict == "near" and _is_narrow(results)):
        return best
    return Pick("open", best.strategy)


def _is_narrow(results: Results) -> bool:
    """Whether missing labels could move no goal's share by much. A policy that is just short is then no more open."""
    attribute, goals, ends = results.data.attribute, results.record.goals, label_range(results)
    by_sample = results.sampled and ends is not None and ends.high - ends.low <= _NARROW
    return all(
        missing_of(results, goal) <= TOLERANCE or (by_sample and can_be_estimated(goal, attribute)) for goal in goals
    )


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
        closest = min(_by_cost(results), key=lambda name: round(lacking(results, name), 3))
        nearer = min(lacking(results, name) for name in results.strategies[1:]) < lacking(results, "none") - ROUNDING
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


def _to_be_found(results: Results, goal: Goal) -> float:
    """The same, without the artists who have been looked for in vain."""
    return missing_of(results, goal) - (0 if is_further(goal, results.data.attribute) else not_found(results))


def not_found(results: Results) -> float:
    """The share of the exposure that goes to artists who are marked so."""
    rows = _rows_to_label(results)
    return float(rows[0] @ rows[1]) if rows else 0


def labelling(results: Results, strategy: str = "none") -> Labelling | None:
    """First the most exposed artists, then the sample's blank rows, and then more of the most exposed.

    None once those could no longer halve what is missing.
    """
    attribute, goals = results.data.attribute, _not_met(results, strategy)
    neediest = max(goals, key=lambda goal: np.nan_to_num(missing_of(results, goal)), default=None)
    if neediest and is_further(neediest, attribute):
        worth_it = missing_of(results, neediest) > _NOT_WORTH_FINDING
        return Labelling("artist-exposure.csv", str(neediest.attribute), None) if worth_it else None
    to_find = results.missing - not_found(results)
    if to_find > TOO_MUCH_MISSING:
        return Labelling("to-label.csv", attribute, _rows_that_cover(results, to_find - _LEFT_MISSING))
    if "label sample" not in results.record.lacks and (not neediest or can_be_estimated(neediest, attribute)):
        has_answers = not results.sampled or "sample's answers" not in results.record.lacks
        sample = results.run.tables.get("label-sample") if has_answers else None
        blank = None if sample is None else int((sample[attribute.split(",")] == "").any(axis=1).sum())
        if blank or not results.sampled:
            return Labelling("label-sample.csv", attribute, blank or None)
    if to_find <= max(_NOT_WORTH_FINDING, not_found(results)):
        return None
    return Labelling("to-label.csv", attribute, _rows_that_cover(results, to_find / 2))


def _rows_to_label(results: Results) -> tuple[np.ndarray, np.ndarray] | None:
    """Each one's exposure, and whether it is marked as not found. They are in the first recommender's order."""
    if (table := results.run.tables.get("to-label")) is None or not len(table):
        return None
    exposure = table["exposure_of_all"].to_numpy()
    if results.model != results.record.models[0] and len(every := results.table("artist-exposure")):
        by_artist = every[every["strategy"] == "none"].groupby("artist")["none"].mean()
        exposure = by_artist.reindex(table["artist"], fill_value=0).to_numpy()
    return exposure, table.iloc[:, -1].astype(str).map(word).to_numpy() == word(NOT_FOUND)


def _rows_that_cover(results: Results, wanted: float) -> int | None:
    """How many from the top of to-label.csv hold so much exposure that may yet be found."""
    if (rows := _rows_to_label(results)) is None:
        return None
    covered = np.cumsum(rows[0] * ~rows[1])
    return int(np.searchsorted(covered, min(wanted, covered[-1]) - ROUNDING)) + 1
