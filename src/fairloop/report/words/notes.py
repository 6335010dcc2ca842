"""Sentences that stand beside the answers and the tables, and say what those do not show."""

from collections.abc import Iterable, Iterator

import numpy as np

from fairloop.core.dataset import Reading
from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.names import first_few
from fairloop.data.labels.grouping import PROMOTED_GENDERS, belongs
from fairloop.report.facts.results import Results, capital, give_or_take, percent, points, signed
from fairloop.report.facts.trend import trend
from fairloop.report.words.goals import goal_notes

_NOTICEABLY_LESS = 0.9  # of a promoted group's exposure


def reading_notes(readings: Iterable[Reading]) -> Iterator[str]:
    """The rows, columns and files that were not used. Those of the labels are left to the page."""
    for reading in (reading for reading in readings if reading.role != "labels"):
        name = reading.name
        yield from (f"{count:,} rows of {name} dropped: {reason}." for reason, count in reading.dropped.items())
        if reading.unused:
            yield f"Columns of {name} not used: {first_few(reading.unused, 12)}."
        if reading.other_files:
            yield f"{reading.other_files:,} other files in {name} were not read."


def group_notes(results: Results) -> Iterator[str]:
    """A line for each promoted group that has any artists, and one on mixed bands."""
    if results.only_tests:
        yield "Outside the test's own table, all figures pool its arms."
    for name in results.settings.promote:
        members = [group for group in results.groups if belongs(group, name, results.data.attribute)]
        if not any(results.groups[group].items for group in members):
            if tuple(results.settings.promote) != PROMOTED_GENDERS:  # the user has asked for this group
                yield f"No artist here has the label “{name}”."
        elif results.get("exposure", PROMOTED):
            exposure, plays = percent(results.total("exposure", members)), results.shares_of(members)[1]
            artists = sum(results.groups[group].artists for group in members)
            listening = "" if np.isnan(plays) else f" and {percent(plays)} of the listening"
            who = capital(results.people(name))
            yield f"{who} ({artists:,} labelled) get {exposure} of the labelled exposure{listening}."
    yield from _under_each_rule_for_bands(results)


def _under_each_rule_for_bands(results: Results) -> Iterator[str]:
    rows = results.table("bands")
    rows = rows[(rows["strategy"] == "none") & (rows["group"] == results.lead)]
    if len(shares := rows.groupby("rule", sort=False)["exposure"].mean()):
        used = dict(results.settings).get("mixed")
        figures = (f"{rule}{' (used here)' if rule == used else ''} {percent(share)}" for rule, share in shares.items())
        whose = f"the share of {results.people(results.lead)} {results.among}"
        yield f"Under each rule for mixed bands, {whose} is: {', '.join(figures)}."


def loop_notes(results: Results) -> Iterator[str]:
    """Where the loop goes by itself, and what newcomers get."""
    if not results.last_round:
        return
    first, last = (results.get("exposure", results.lead, "none", round) for round in (0, results.last_round))
    if first and last:
        noise = "" if last.low > first.high or last.high < first.low else ", which is within the noise"
        course = f"from {percent(first.value)} to {percent(last.value)} of the labelled exposure"
        yield f"With no strategy, {results.people(results.lead)} go {course} by round {results.last_round}{noise}."
    if results.settings.seeds == 1:
        yield "With one seed, the noise of training is unknown, and it can be several times these intervals."
    if results.settings.seeds == 2:
        yield "Two seeds say little of the noise of training, which can make intervals very wide. Add a third."
    if replay := results.data.replay:
        yield (
            f"Newcomers, whom nobody had played before {results.settings.split_at}, are "
            f"{percent(replay.newcomers_share)} of what listeners really found after that day, among items that pass "
            "the filter."
        )
        for round in sorted({results.last_applied, results.last_round} - {0}):
            shares = [f"{name} {percent(results.value('newcomers', ALL, name, round))}" for name in results.strategies]
            yield f"Their share of all exposure in round {round}: {', '.join(shares)}."


def strategy_notes(results: Results, strategy: str) -> list[str]:
    """Averaged over the seeds."""
    outcomes = results.outcomes(strategy, results.round)
    is_idle = not any(outcome.changed or outcome.trains for outcome in outcomes)
    notes = [f"It changed no list in the top {results.shown}."] if is_idle else list(_surprises(results, strategy))
    means = {
        "changed": float(not is_idle),
        "unmet": max((outcome.unmet for outcome in outcomes), key=len),
        "short": round(np.mean([outcome.short for outcome in outcomes])),
        "asked": {group: np.mean([outcome.asked[group] for outcome in outcomes]) for group in outcomes[0].asked},
        "reached": {
            group: np.mean([outcome.reached[group] for outcome in outcomes if group in outcome.reached])
            for group in outcomes[0].reached
        },
    }
    notes += goal_notes(outcomes[0].model_copy(update=means), results.lead)
    if results.scenario.ramp and not outcomes[0].ramps:
        notes.append("It has no strength to set, so it was not ramped.")
    elif (ramp := results.scenario.ramp or 1) > results.last_applied + 1:
        notes.append(
            f"The ramp got to {results.last_applied + 1}/{ramp} of its full strength by round {results.last_applied}, "
            "the last in which it acted."
        )
    return notes


def _surprises(results: Results, strategy: str) -> Iterator[str]:
    gain = results.change("exposure", results.lead, strategy, results.round)
    if gain and gain.sign < 0 and not results.outcomes(strategy, results.round)[0].goal:
        yield f"It lowers the share of {results.people(results.lead)}."
    for group in results.members(PROMOTED) if results.lead != PROMOTED else ():
        before, after = (results.value("exposure", group, name, results.round) for name in ("none", strategy))
        if group != results.lead and after < _NOTICEABLY_LESS * before:
            who = capital(results.people(group))
            yield f"{who} fall from {percent(before)} to {percent(after)} among labelled artists."
    if results.value("ndcg", ALL, "none", results.round) == 0:  # of which no change is a share
        yield f"Held-out accuracy (nDCG) goes from 0 to {results.value('ndcg', ALL, strategy, results.round):.3g}."
    if clicks := results.change("expected_clicks", results.lead, strategy, results.round, relative=True):
        yield signed(f"The expected clicks of {results.people(results.lead)} change by {clicks.value:+.1%}.")


def trend_in_words(results: Results) -> str:
    if not (fitted := trend(results)):
        return ""
    change = fitted.change
    if not change.sign:
        return f"No clear trend: {points(change.value, '+')} points{give_or_take(change)} over the period."
    direction = "rose" if change.sign > 0 else "fell"
    return f"The share {direction} by {points(abs(change.value))} points{give_or_take(change)} over the period."
