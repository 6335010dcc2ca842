"""The answers that open the page, the terminal's summary, the notebook's view and --json.

Together they hold at most 150 words and 10 percentages, and 25 words and 2 percentages more for each further goal. They
name no option of the command line, since the page may go to readers who never see one.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.names import first_few
from fairloop.data.dimensions import OF_HISTORY, OTHERS
from fairloop.goals.judgement import worst
from fairloop.report.facts import findings, picks, trend
from fairloop.report.facts.findings import Segment
from fairloop.report.facts.results import Estimate, Results, capital, give_or_take, percent, points, whole_percent
from fairloop.report.words import clicks, online_test, withdrawal
from fairloop.report.words.advice import COST_OF, advice, labelling_step
from fairloop.report.words.goals import by_shortfall
from fairloop.report.words.notes import trend_in_words

_LISTENERS = {
    ("history-share", "none"): "listeners who never played {who}",
    ("history-share", "under a quarter"): "listeners who seldom play {who}",
    ("history-share", "under half"): "listeners with up to half {who}",
    ("history-share", "half or more"): "listeners who mostly play {who}",
    ("activity", "lowest quarter"): "the lightest listeners",
    ("activity", "highest quarter"): "the heaviest listeners",
    ("mainstream", "lowest quarter"): "the least mainstream listeners",
    ("mainstream", "highest quarter"): "the most mainstream listeners",
}
_STANDINGS = {
    "under": "are under-exposed",
    "over": "are over-exposed",
    "level": "are neither under- nor over-exposed",
    "unclear": "are not clearly under- or over-exposed",
}
_NAMED = 3  # surfaces, in a sentence


def amplification(results: Results) -> tuple[str, Estimate] | None:
    """A verdict in words. It goes by exposure: a list can hold a group as often as a history does, yet put it last."""
    who, gap = results.people(results.lead), results.get("exposure_gap", results.lead)
    if gap is None:
        return None
    if gap.low == gap.high == 0:
        return "No", gap
    if not gap.sign:
        return "Inconclusive", gap
    by_plays = results.get("exposure_gap_by_plays", results.lead)
    if by_plays and by_plays.sign != gap.sign:
        agrees = by_plays.low <= gap.value <= by_plays.high
        return "Clear by items, inconclusive by plays" if agrees else "It depends on whether repeated plays count", gap
    if all(sides := findings.surfaces_by_side(results)):
        below, above = (first_few(names, _NAMED) for names in sides)
        return f"The surfaces differ (less for {who} on {below}; more on {above}). In all", gap
    if results.lead != "female" or not results.get("exposure_gap", "male"):
        return f"It shows {who} {'more' if gap.sign > 0 else 'less'} than people listen to them", gap
    lead = results.value("exposure", "female") - results.value("exposure", "male")
    listed_ahead, ahead = lead > 1e-9, lead - gap.value + results.value("exposure_gap", "male") > 1e-9
    if ahead != listed_ahead:
        return f"It favours {'women' if listed_ahead else 'men'}", gap
    if ahead:
        return f"Women lead in listening, and it {'widens' if gap.sign > 0 else 'narrows'} their lead", gap
    return "No, it narrows the gap" if gap.sign > 0 else "Yes, it widens the gap", gap


@dataclass(frozen=True)
class Answers:
    """Of one recommender."""

    results: Results

    @cached_property
    def pick(self) -> picks.Pick:
        return picks.pick(self.results)

    @cached_property
    def range(self) -> findings.Range | None:
        return findings.label_range(self.results)

    @cached_property
    def labelling(self) -> picks.Labelling | None:
        """The labels that the advice asks for; or without a goal, those that would settle the headline."""
        verdict, strategy, _ = self.pick
        needed = verdict in ("label first", "open") or (verdict == "no goal" and self.range and self.range.open)
        return picks.labelling(self.results, strategy or "none") if needed else None

    @cached_property
    def followed(self) -> str | None:
        """The strategy whose course is told: the pick; or where none can be picked yet, the first with a goal."""
        results = self.results
        others = results.strategies[1:] if self.pick.verdict in ("no goal", "label first", "open") else []
        with_goals = (name for name in others if results.outcomes(name, 0)[0].goal == "exposure")
        return self.pick.strategy or next(with_goals, next(iter(others), None))

    @cached_property
    def worst_served(self) -> Segment | None:
        return findings.worst_served(self.results)

    @cached_property
    def pays_most(self) -> Segment | None:
        return findings.pays_most(self.results, self.pick.strategy) if self.pick.strategy else None

    @cached_property
    def lasting(self) -> withdrawal.Lasting | None:
        return withdrawal.lasting(self.results, self.followed) if self.followed else None

    @property
    def who(self) -> str:
        return self.results.people(self.results.lead)

    @cached_property
    def sentences(self) -> dict[str, str]:
        """By their headings."""
        results, is_open = self.results, bool(self.range and self.range.open)
        if results.get("exposure", PROMOTED) is None:
            text = f"Too few listeners have a labelled artist in their top {results.shown}, so no share can be given."
            return {"Still open": f"{text} Label those in to-label.csv."}
        of_test, still_open = online_test.sentences(results), self._open() if is_open else ""
        if results.only_tests:
            return of_test | ({"Still open": still_open} if still_open else {})
        sentences = of_test | {
            "Still open": still_open,
            "Who is shown": self._exposure(),
            "Amplified?": self._amplified(),
            "How sure": "" if is_open else self._sure(),
            "Where": self._where(),
            "Trend": trend_in_words(results),
            **self._goals(),
            "Clicks": clicks.answer(results, self.pick.strategy),
            "What to do": advice(results, self.pick, self.labelling),
            "Who pays most": self._payer(),
            "Does it last?": self._lasts(),
        }
        return {heading: text for heading, text in sentences.items() if text}

    def _open(self) -> str:
        assert self.range
        low, high = whole_percent(self.range.low), whole_percent(self.range.high)
        source = (
            "By the label sample" if self.range.sampled else f"Labels cover {self._covered} of the exposure. In all"
        )
        text = f"{source}, {self.who} could get {low} to {high}."
        told_below = self.pick.verdict != "no goal"
        return text if told_below or not self.labelling else f"{text} {labelling_step(self.results, self.labelling)}"

    @property
    def _covered(self) -> str:
        return whole_percent(1 - self.results.missing)

    def _exposure(self) -> str:
        results = self.results
        if not results.members(PROMOTED):
            return "No artist here belongs to a promoted group."
        of_items = whole_percent(results.shares_of(results.members(results.lead))[0])
        against = catalogue = f"{of_items} of {'those listed at all' if results.only_listed else 'the catalogue'}"
        if results.reference:
            against = f"{whole_percent(results.reference[1])} of {results.reference[0]}. They are {catalogue}"
        among_labelled, estimate = results.get("exposure", results.lead), results.get("exposure_estimate", results.lead)
        assert among_labelled
        margin = give_or_take(among_labelled) if self.range and self.range.open and not estimate else ""
        labelled = sum(group.items for group in results.groups.values() if group.labelled) / results.data.items
        scope = (
            "" if labelled > 1 - 1e-9 else f"Among the labelled {whole_percent(labelled)} of {results.data.level}s, "
        )
        standing = findings.standing(results)
        verdict = f"{_STANDINGS[standing]}: they " if standing else ""
        gets = f"get {percent(among_labelled.value)}{margin} of the exposure, against {against}"
        text = capital(f"{scope}{self.who} {verdict}{gets}.")
        if not estimate:
            return text
        if findings.is_sample_blank(results):
            return f"No row of the sample is filled in. {text}"
        lopsided = max(sides := (estimate.high - estimate.value, estimate.value - estimate.low)) > 2 * min(sides)
        share = percent(estimate.value) + ("" if lopsided else give_or_take(estimate))
        return f"By the label sample, {self.who} get {share} of the exposure. {text}"

    def _goals(self) -> dict[str, str]:
        """A line for each, by its worst segment. A single goal is left to the advice."""
        goals, rows, lines = self.results.record.goals, findings.goal_rows(self.results, "none"), {}
        for number, goal in enumerate(goals if len(goals) > 1 else (), 1):
            if segments := by_shortfall(goal, rows):
                lowest, verdict = segments[0], worst(row.verdict for row in segments)
                where = "" if lowest.segment == ALL else f" in {lowest.segment}"
                share = "" if lowest.value is None else f", at {percent(lowest.value)}{where}"
                lines[f"Goal {number}"] = f"{goal.text} is {verdict}{share}."
        return lines

    def _amplified(self) -> str:
        if "exposure_gap" in self.results.record.lacks:
            return "This run did not measure that."
        if not (amplified := amplification(self.results)):
            return "It cannot be told without listeners' labelled histories."
        verdict, gap = amplified
        if verdict == "No":
            return f"No: {self.who} get just the exposure that listeners' histories give them."
        return (
            f"{verdict}: {points(abs(gap.value))} points{give_or_take(gap)} "
            f"{'above' if gap.value >= 0 else 'below'} histories."
        )

    def _sure(self) -> str:
        exposure = self.results.get("exposure", self.results.lead)
        if not exposure or math.isnan(exposure.low):
            return "There are too few listeners to say."
        text = f"To ±{points(max(exposure.high - exposure.value, exposure.value - exposure.low))} points"
        if not self.range:
            return f"{text}, with the labels as given."
        ends = f"{whole_percent(self.range.low)} to {whole_percent(self.range.high)}"
        if self.range.sampled:
            return f"For all artists, the label sample puts it at {ends}."
        return f"{text}. Labels cover {self._covered} of the exposure; the missing ones allow {ends}."

    def _named(self, segment: Segment) -> str:
        who = self.results.people(PROMOTED).replace("the promoted groups", "promoted artists")
        known = _LISTENERS.get((segment.by, segment.segment))
        if segment.segment == OTHERS:
            return f"the smallest segments of {segment.by} together"
        return known.format(who=who) if known else f"{segment.by} “{segment.segment}”"

    def _where(self) -> str:
        results, left_out = self.results, self.results.record.uncompared
        unseen = [f"{count:,} listeners by {by}" for by, count in left_out.items() if by not in OF_HISTORY]
        too_few = f"Segments too small to compare hold {' and '.join(unseen[:2])}." if unseen else ""
        if not (lowest := self.worst_served):
            compared = findings.asked_segments(results)[1]["by"].duplicated().any()
            return " ".join(filter(None, ["No segment is clearly worse." if compared else "", too_few]))
        rows = findings.by_segment(results, findings.segment_headline(results), results.lead)
        share = rows.set_index(["by", "segment"])["value"].get((lowest.by, lowest.segment), float("nan"))
        text = f"{too_few} " if too_few and lowest.segment == OTHERS else ""
        text += f"In {self._named(lowest)}, {self.who} get {percent(share)}"
        if lowest.metric != "exposure_gap":
            return f"{text}, {points(lowest.rest - lowest.value)} points below the rest."
        here, elsewhere = points(lowest.value, "+"), points(lowest.rest, "+")
        return f"{text}: {here} points against histories, and {elsewhere} in the rest."

    def _payer(self) -> str:
        if not (strategy := self.pick.strategy):
            return ""
        if payer := self.pays_most:
            if payer.value > 0:
                return f"{capital(self._named(payer))}: {percent(payer.value)} of {COST_OF[payer.metric]}."
        elif findings.costs_by_segment(self.results, strategy)[1].empty:
            return ""
        return "No segment clearly pays more."

    def _lasts(self) -> str:
        if not (self.results.last_round and self.followed):
            return ""
        return withdrawal.answer(self.results, self.followed, named=bool(self.pick.strategy))

    def as_json(self) -> dict[str, Any]:
        """The sentences, and the figures behind them."""
        results, strategy = self.results, self.pick.strategy
        catalogue, plays = results.shares_of(results.members(results.lead))
        cost = findings.cost_of(results, strategy) if strategy else None
        return _plain(
            {
                "recommender": results.model,
                "answers": self.sentences,
                "group": results.lead,
                "shown": results.shown,
                "exposure": results.get("exposure", results.lead),
                "exposure_of_all": results.get("exposure_of_all", results.lead),
                "exposure_estimate": results.get("exposure_estimate", results.lead),
                "exposure_gap": results.get("exposure_gap", results.lead),
                "listening": plays,
                "histories": results.get("history_exposure", results.lead),
                "catalogue": None if results.only_listed else catalogue,
                "goal": findings.floors_of(results),
                "goals": {
                    name: findings.goal_rows(results, name) for name in dict.fromkeys(["none", strategy or "none"])
                },
                "missing_labels": self.range,
                "verdict": picks.verdict_of(results, "none") if results.record.goals else None,
                "pick": self.pick,
                "label_next": self.labelling,
                "cost": cost and {"metric": cost[0], **vars(cost[1])},
                "standing": findings.standing(results),
                "trend": trend.trend(results),
                "worst_served": self.worst_served,
                "pays_most": self.pays_most,
                "lasting": self.lasting,
                "clicks": clicks.as_json(results),
                "test": online_test.as_json(results),
            }
        )


def _plain(value: Any) -> Any:
    """As JSON holds it, which has no NaN."""
    if isinstance(value, Estimate | tuple):
        value = vars(value) if isinstance(value, Estimate) else value._asdict()  # type: ignore[attr-defined]
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and math.isnan(value) else value
