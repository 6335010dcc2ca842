"""What a run shows, by stated rules. `answers` puts it into words."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fairloop.core.groups import ALL, PROMOTED, SURFACE
from fairloop.core.label_sample import BLANK_SAMPLE
from fairloop.data.dimensions import OF_HISTORY
from fairloop.formats.columns import column_key
from fairloop.goals.judgement import whatever_is_missing
from fairloop.metrics.changes import finite
from fairloop.moments import Z
from fairloop.report.facts.results import Estimate, Results, over_seeds
from fairloop.runs.records import GoalRow

HALF = 0.5  # the goal to judge missing labels by, where the run has none
PARITY = "target:0.5"  # among the default strategies
TOO_MUCH_MISSING = 1 / 3  # of the exposure; beyond it, labelling comes first
MOSTLY_OUTSIDE = 0.5  # of the attention, on scores or places that a click model has not seen
_FALSE_ALARMS = 0.04  # for each of the two searches among the segments


class Range(NamedTuple):
    """What the lead group's exposure could be with no label missing."""

    low: float
    high: float
    sampled: bool
    open: bool


class Segment(NamedTuple):
    by: str
    segment: str
    metric: str
    value: float
    rest: float  # of that breakdown's other segments together


def floors_of(results: Results) -> dict[str, float]:
    """The run's goals that are plain floors, by their groups."""
    return {goal.group: goal.share or 0 for goal in results.record.goals if goal.is_plain_floor}


def lead_floor(results: Results) -> float | None:
    """The floor for the group that the report follows, or else for the promoted groups."""
    floors = floors_of(results)
    return floors.get(results.lead, floors.get(PROMOTED))


def lacking(results: Results, strategy: str) -> float:
    """How far its lists are from the run's goals, summed over those that they miss, on average over the seeds."""
    return float(np.mean([outcome.lacking for outcome in results.outcomes(strategy, results.round)]))


def goal_rows(results: Results, strategy: str) -> list[GoalRow]:
    """Of the run's goals, averaged over the seeds. Where those differ in a verdict, it is open."""
    table = results.table("goals")
    table = table[(table["strategy"] == strategy) & table["goal"].isin([goal.text for goal in results.record.goals])]
    by_bound = table.groupby(["goal", "segment"], sort=False)
    means, verdicts = by_bound[["wanted", "value", "low", "high"]].mean(), by_bound["verdict"].unique()
    return [
        GoalRow(*bound, *map(finite, figures), verdicts[bound][0] if len(verdicts[bound]) == 1 else "open")  # type: ignore[call-arg]
        for bound, figures in zip(means.index, means.to_numpy(), strict=True)
    ]


def standing(results: Results) -> Literal["under", "over", "level", "unclear"] | None:
    """The lead group's exposure among labelled artists, against the listeners' histories or else the catalogue.

    None without either: the items that were listed at all are no measure, since a recommender may never list a group.
    """
    gap = results.get("exposure_gap", results.lead)
    if results.only_listed and not results.reference:
        return None
    if gap is None:
        exposure = results.get("exposure", results.lead) or Estimate(np.nan)
        share = results.reference[1] if results.reference else results.shares_of(results.members(results.lead))[0]
        gap = Estimate(*np.round([exposure.value - share, exposure.low - share, exposure.high - share], 9))
    if gap.low == gap.high == 0:
        return "level"
    return "under" if gap.sign < 0 else "over" if gap.sign > 0 else "unclear"


def label_range(results: Results) -> Range | None:
    """It is open where too much of the exposure is missing, or where it has the goal well inside."""
    if not (missing := results.missing) > 0:
        return None
    goal = lead_floor(results) or HALF
    if estimate := results.get("exposure_estimate", results.lead):
        wide = estimate.high - estimate.low
        return Range(
            estimate.low, estimate.high, True, wide > 0.5 or (wide > 0.1 and estimate.low < goal < estimate.high)
        )
    labelled = results.total("exposure_of_all", results.labelled_groups)
    labelled -= float(np.mean([outcome.labelled_yet_missing for outcome in results.outcomes("none", 0)]))
    low, high = whatever_is_missing(results.value("exposure_of_all", results.lead), labelled, missing)
    return Range(
        low, high, False, missing > TOO_MUCH_MISSING or high - low > 0.5 or (high - low > 0.05 and low < goal < high)
    )


def is_sample_blank(results: Results) -> bool:
    return BLANK_SAMPLE in results.data.notes


def goes_by_clicks(results: Results) -> bool:
    """Whether a click model knows enough of the recommender's own lists for costs to be given in clicks."""
    return results.value("expected_clicks") > 0 and results.value("outside_log") <= MOSTLY_OUTSIDE


def part_lost(results: Results, metric: str, strategy: str) -> Estimate | None:
    """Under a ramp the strategies are priced in a later round, and so on common candidates where the run has those."""
    on_common = results.change(metric, ALL, strategy, results.round, "common", relative=True)
    change = on_common or results.change(metric, ALL, strategy, results.round, relative=True)
    return change and Estimate(-change.value, -change.high, -change.low)


def cost_of(results: Results, strategy: str) -> tuple[str, Estimate] | None:
    """The part of the expected clicks that is lost; without a forecast, as `offline_cost`."""
    lost = part_lost(results, "expected_clicks", strategy) if goes_by_clicks(results) else None
    return ("expected_clicks", lost) if lost else offline_cost(results, strategy)


def offline_cost(results: Results, strategy: str) -> tuple[str, Estimate] | None:
    """The part of the accuracy that is lost; where that was not measured, of the lists' score."""
    if lost := part_lost(results, "ndcg", strategy):
        return "ndcg", lost
    loss = results.get("score_loss", ALL, strategy, results.round)
    return ("score_loss", loss) if loss and not results.outcomes(strategy, results.round)[0].trains else None


def reference_prices(results: Results) -> dict[str, tuple[str, Estimate] | None]:
    """The cost of `parity` and of the share in the listeners' `history`, as in `cost_of`; None if out of reach."""
    table, prices = results.table("frontier"), dict[str, tuple[str, Estimate] | None]()
    for name, rows in table[table["family"] == "reference"].groupby("strategy", sort=False):
        price = "score_loss", Estimate(float(rows["score_loss"].mean()))
        if (accuracy := results.value("ndcg")) > 0:
            price = "ndcg", over_seeds(*(-rows[["ndcg_change", "ndcg_high", "ndcg_low"]].to_numpy().T / accuracy))
        prices[str(name)] = price if rows["parameter"].all() else None
    if PARITY in results.strategies:  # which was fitted on all lists, and stands in the tables
        reached = not any(outcome.unmet for outcome in results.outcomes(PARITY, results.round))
        prices["parity"] = cost_of(results, PARITY) if reached else None
    return prices


def by_segment(results: Results, metric: str, group: str, strategy: str = "none", round: int = 0) -> pd.DataFrame:
    """Averaged over the seeds."""
    rows = results.rows(metric, group, table="segments")
    rows = rows[(rows["strategy"] == strategy) & (rows["round"] == round) & (rows["stage"] == "shown")]
    columns = ["value", "low", "high", "listeners", "change", "change_low", "change_high", "weight"]
    return rows.groupby(["by", "segment"], sort=False, as_index=False)[columns].mean()


def surfaces_by_side(results: Results) -> tuple[list[str], list[str]]:
    """Those that show the lead group clearly less than its listeners' histories do, and those that show it more."""
    rows = by_segment(results, "exposure_gap", results.lead)
    columns = {SURFACE, column_key(dict(results.settings).get("surface") or SURFACE)}
    rows = rows[rows["by"].map(column_key).isin(columns)]
    return rows["segment"][rows["high"] < 0].tolist(), rows["segment"][rows["low"] > 0].tolist()


def costs_by_segment(results: Results, strategy: str) -> tuple[str, pd.DataFrame]:
    """The metric, and its cost where the strategies are compared, as `value`, `low` and `high`.

    After round 0 the segments' accuracy also tells who has used up their hits, so there it goes by the score.
    """
    metric = "expected_clicks" if goes_by_clicks(results) else "ndcg"
    rows = by_segment(results, metric, ALL, strategy, results.round)
    rows = rows[rows["value"] > rows["change"]]
    if rows.empty or results.round:
        return "score_loss", by_segment(results, "score_loss", ALL, strategy, results.round)
    none = rows["change"] - rows["value"]
    value, half = rows["change"] / none, (rows["change_low"] - rows["change"]) / none
    if metric == "expected_clicks" and (whole := part_lost(results, metric, strategy)):
        # The tables' segments lack the model's noise. Each surface has a model of its own, from its part of the log.
        models = rows.groupby("by")["by"].transform("size").where(rows["by"].str.lower().str.contains(SURFACE), 1)
        half = np.hypot(half, (whole.high - whole.value) * np.sqrt(models))
    return metric, rows.assign(value=value, low=value - half, high=value + half, weight=-none * rows["weight"])


def _standing_out(rows: pd.DataFrame, metric: str, direction: int) -> Segment | None:
    """The segment that lies furthest beyond the rest of its breakdown, with Bonferroni's allowance for all.

    A small segment may seem sure by chance, so its noise is at least that of its breakdown's listeners. Segments
    that share listeners are taken as independent, which errs towards naming none.
    """
    rows, standing_out = rows.dropna(subset=["value", "low"]), []
    for by, segments in rows.groupby("by", sort=False):
        values, sizes = segments["value"].to_numpy(), segments["listeners"].to_numpy()
        variances = (np.maximum(segments["high"] - values, values - segments["low"]).to_numpy() / Z) ** 2
        variances = np.maximum(variances, variances @ sizes**2 / sizes.sum() / sizes)
        parts = segments["weight"].fillna(segments["listeners"]).to_numpy()  # run folders of format 2 have none
        for place, name in enumerate(segments["segment"]) if len(segments) > 1 else ():
            weights = np.where(np.arange(len(segments)) == place, 0, parts)
            weights = weights / weights.sum()
            noise = np.sqrt(variances[place] + weights**2 @ variances)
            limit = stdtrit(sizes[place] - 1, 1 - _FALSE_ALARMS / len(rows)) * noise
            if direction * (values[place] - weights @ values) > limit + 1e-6:
                standing_out.append(Segment(str(by), name, metric, float(values[place]), float(weights @ values)))
    return max(standing_out, key=lambda segment: direction * (segment.value - segment.rest), default=None)


def segment_headline(results: Results) -> str:
    return "exposure" if "estimates by segment" in results.record.lacks else results.headline


def asked_segments(results: Results) -> tuple[str, pd.DataFrame]:
    """The lead group's exposure in the breakdowns that are not built in; with a history and no sample, against that."""
    metric = segment_headline(results)
    metric = "exposure_gap" if metric == "exposure" and results.get("exposure_gap", results.lead) else metric
    rows = by_segment(results, metric, results.lead)
    return metric, rows[~rows["by"].isin(OF_HISTORY)]


def worst_served(results: Results) -> Segment | None:
    metric, rows = asked_segments(results)
    return _standing_out(rows, metric, -1)


def pays_most(results: Results, strategy: str) -> Segment | None:
    metric, rows = costs_by_segment(results, strategy)
    return _standing_out(rows, metric, 1)
