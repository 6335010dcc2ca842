"""The answers that open the page, the terminal's summary, the notebook's view and --json.

Together they hold at most 150 words and 10 percentages, so each sentence is short, and details are left to the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairloop.core.groups import PROMOTED
from fairloop.report import findings
from fairloop.report.findings import Segment
from fairloop.report.glossary import explained
from fairloop.report.results import Estimate, Results, capital, percent, signed, whole_percent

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
_OF = {"ndcg": "accuracy", "score_loss": "the lists' score"}


def headed(heading: str) -> str:
    return heading if heading.endswith("?") else f"{heading}:"


def _points(share: float, sign: str = "") -> str:
    return signed(f"{100 * share:{sign}.1f}")


def _give_or_take(estimate: Estimate) -> str:
    half = max(estimate.high - estimate.value, estimate.value - estimate.low)
    return f" (±{_points(half)})" if half == half else ""


def amplification(results: Results) -> tuple[str, Estimate] | None:
    """A verdict in words. It goes by exposure: a list can hold a group as often as a history does, yet put it last."""
    who, gap = results.people(results.lead), results.get("exposure_gap", results.lead)
    if gap is None:
        return None
    if gap.low == gap.high == 0:
        return "No", gap
    if not gap.sign:
        return "Inconclusive", gap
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
    def pick(self) -> findings.Pick:
        return findings.pick(self.results)

    @cached_property
    def range(self) -> findings.Range | None:
        return findings.label_range(self.results)

    @cached_property
    def followed(self) -> str | None:
        """The strategy whose course is told: the pick, or in a run without a goal, the first."""
        others = self.results.strategies[1:] if self.pick.verdict == "no goal" else []
        return self.pick.strategy or next(iter(others), None)

    @cached_property
    def worst_served(self) -> Segment | None:
        return findings.worst_served(self.results)

    @cached_property
    def pays_most(self) -> Segment | None:
        return findings.pays_most(self.results, self.pick.strategy) if self.pick.strategy else None

    @cached_property
    def lasting(self) -> findings.Lasting | None:
        return findings.lasting(self.results, self.followed) if self.followed else None

    @property
    def who(self) -> str:
        return self.results.people(self.results.lead)

    @cached_property
    def sentences(self) -> dict[str, str]:
        """By their headings."""
        results, is_open = self.results, bool(self.range and self.range.open)
        if results.get("exposure", PROMOTED) is None:
            text = f"No labelled artist is in anybody's top {results.shown}, so no share can be given."
            return {"Still open": f"{text} Label those in to-label.csv."}
        sentences = {
            "Still open": self._open() if is_open else "",
            "Who is shown": self._exposure(),
            "Amplified?": self._amplified(),
            "How sure": "" if is_open else self._sure(),
            "Where": self._where(),
            "What to do": self._advice(),
            "Who pays most": self._payer(),
            "Does it last?": self._lasts() if results.last_round and self.followed else "",
        }
        return {heading: text for heading, text in sentences.items() if text}

    def _open(self) -> str:
        assert self.range
        step = "Fill in label-sample.csv and pass it as --sampled."
        if self.range.sampled:
            step = "Fill in the sample's blanks, or draw a larger one."
        elif self.results.record.format == 1:
            step = "Label those in to-label.csv."
        low, high = whole_percent(self.range.low), whole_percent(self.range.high)
        return f"With missing labels, {self.who} could get anywhere from {low} to {high}. {step}"

    def _exposure(self) -> str:
        results = self.results
        if not results.members(PROMOTED):
            return "No artist here belongs to a promoted group."
        catalogue, plays = results.shares_of(results.members(results.lead))
        against = [f"{whole_percent(plays)} of plays"] * (plays == plays)
        against += [
            f"{whole_percent(catalogue)} of {'those listed at all' if results.only_listed else 'the catalogue'}"
        ]
        own = results.get("exposure", results.lead)
        assert own
        margin = _give_or_take(own) if self.range and self.range.open else ""
        text = f"{self.who} get {percent(own.value)}{margin} of the exposure, against {' and '.join(against)}."
        return (
            f"Among labelled artists, {text}"
            if results.value("exposure_of_all", results.lead) < own.value
            else capital(text)
        )

    def _amplified(self) -> str:
        if self.results.record.format == 1:
            return "This run did not measure that."
        if not (found := amplification(self.results)):
            return "It cannot be told without listeners' labelled histories."
        verdict, gap = found
        if verdict == "No":
            return f"No: {self.who} get just the exposure that listeners' histories give them."
        return (
            f"{verdict}: {_points(abs(gap.value))} points{_give_or_take(gap)} "
            f"{'above' if gap.value >= 0 else 'below'} listeners' own histories."
        )

    def _sure(self) -> str:
        own = self.results.get("exposure", self.results.lead)
        if not own or own.low != own.low:
            return "There are too few listeners to say."
        text = f"To ±{_points(max(own.high - own.value, own.value - own.low))} points"
        if not self.range:
            return f"{text}, with the labels as given."
        source = "the label sample puts it at" if self.range.sampled else "missing labels allow"
        return f"{text}; {source} {whole_percent(self.range.low)} to {whole_percent(self.range.high)}."

    def _named(self, found: Segment) -> str:
        who = self.results.people(PROMOTED).replace("the promoted groups", "promoted artists")
        known = _LISTENERS.get((found.by, found.segment))
        return known.format(who=who) if known else f"{found.by} “{found.segment}”"

    def _where(self) -> str:
        if found := self.worst_served:
            return f"{capital(self._named(found))} is {_points(found.rest - found.value)} points below the rest."
        return "" if findings.asked_segments(self.results)[1].empty else "No segment is clearly worse."

    def _advice(self) -> str:
        results, (verdict, strategy, cheapest) = self.results, self.pick
        if verdict == "no goal":
            return "No goal was set. To price one, add --strategy spread:0.5."
        first, *more = results.record.goals
        goal = "the goals" if more else f"the goal {first.text}"
        if not more and first.is_plain_floor:
            [(group, wanted)] = findings.floors_of(results).items()
            goal = f"the {100 * wanted:.3g}% goal"
            if results.members(group) != results.members(results.lead):
                goal += f" for {'promoted artists' if group == PROMOTED else group}"
        if verdict == "met":
            among = " among labelled artists" * bool(self.range and self.range.open)
            return f"Nothing needs doing{among}: {goal} {'are' if more else 'is'} already met."
        if verdict == "none tried":
            return f"The lists miss {goal}. To price reaching {'them' if more else 'it'}, add --strategy target."
        if strategy is None:
            return f"No strategy gets nearer {goal}: the lists hold no such candidates. Offer longer ones."
        what = f"{strategy} ({explained(results, strategy).brief})"
        if verdict == "closest":
            lacking = findings.lacking(results, strategy)
            single = not more and first.share is not None and len(findings.goal_rows(results, strategy)) <= 1
            reached = f", {whole_percent((first.share or 0) + (-lacking if first.floor else lacking))}" * single
            return f"No strategy reaches {goal}. {what} comes closest{reached}. {self._cost(strategy)}"
        why = f"It reaches {goal}, about as cheaply as any." if cheapest else f"It is the cheapest to reach {goal}."
        return f"Take {what}. {why} {self._cost(strategy)}"

    def _cost(self, strategy: str) -> str:
        if not (found := findings.cost_of(self.results, strategy)):
            return "Its cost was not measured."
        metric, cost = found
        if metric == "score_loss":
            return f"It gives up {percent(cost.value)} of {_OF[metric]}."
        if not cost.sign:
            return signed(f"Its change in accuracy, {-cost.value:+.1%}{_give_or_take(cost)}, is within the noise.")
        return f"Accuracy {'falls' if cost.sign > 0 else 'rises'} {percent(abs(cost.value))}{_give_or_take(cost)}."

    def _payer(self) -> str:
        if not (strategy := self.pick.strategy):
            return ""
        if found := self.pays_most:
            if found.value > 0:
                return f"{capital(self._named(found))}: {percent(found.value)} of {_OF[found.metric]}."
        elif findings.costs_by_segment(self.results, strategy)[1].empty:
            return "Unknown without segments."
        return "No segment clearly pays more."

    def _lasts(self) -> str:
        if not self.lasting:
            return "Untested: --stop-after withdraws the strategy."
        verdict, gains = self.lasting
        values, signs = [gain.value for gain in gains.values()], [gain.sign for gain in gains.values()]
        left = " to ".join(dict.fromkeys(_points(value, "+") for value in (min(values), max(values))))
        worlds = "in the one world tried" if len(gains) == 1 else f"in all {len(gains)} worlds"
        words = {
            "lasts": f"It lasts {worlds}",
            "repeats": "Only as repetition",
            "reverses": f"No, it becomes a loss {worlds}",
            "inconclusive": f"Inconclusive {worlds}",
            "depends": f"It depends on the world: a gain in {signs.count(1)} of {len(gains)}"
            + f", a loss in {signs.count(-1)}" * (-1 in signs),
        }[verdict]
        whose = "" if self.pick.strategy else f" of {self.followed}"
        seeds = ", on one seed" * (self.results.settings.seeds == 1)
        return f"{words}. After withdrawal{whose} it ends at {left} points{seeds}."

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
                "catalogue": None if results.only_listed else catalogue,
                "goal": findings.floors_of(results),
                "goals": {
                    name: findings.goal_rows(results, name) for name in dict.fromkeys(["none", strategy or "none"])
                },
                "missing_labels": self.range,
                "pick": self.pick,
                "cost": cost and {"metric": cost[0], **vars(cost[1])},
                "worst_served": self.worst_served,
                "pays_most": self.pays_most,
                "lasting": self.lasting,
            }
        )


def _plain(value: Any) -> Any:
    """As JSON holds it, which has no NaN."""
    if isinstance(value, Estimate | tuple):
        value = vars(value) if isinstance(value, Estimate) else value._asdict()  # type: ignore[attr-defined]
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {name: _plain(one) for name, one in value.items()}
    value = value.item() if hasattr(value, "item") else value
    return None if value != value else value
