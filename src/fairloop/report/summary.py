"""The findings in full sentences, which follow the short answers."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fairloop.core.dataset import Reading
from fairloop.core.groups import ALL, PROMOTED
from fairloop.data.grouping import is_gendered
from fairloop.report import withdrawal
from fairloop.report.answers import amplification
from fairloop.report.clicks import forecast_of
from fairloop.report.findings import label_range, part_lost
from fairloop.report.goals import goal_notes
from fairloop.report.results import Estimate, Results, capital, percent, signed


def reading_notes(readings: Iterable[Reading]) -> Iterator[str]:
    """The rows, columns and files that were not used. Those of the labels are left to the page."""
    for reading in (reading for reading in readings if reading.role != "labels"):
        name, unused = reading.name, reading.unused
        yield from (f"{count:,} rows of {name} dropped: {reason}." for reason, count in reading.dropped.items())
        if unused:
            more = f", and {len(unused) - 12:,} more" if len(unused) > 12 else ""
            yield f"Columns of {name} not used: {', '.join(unused[:12])}{more}."
        if others := reading.other_files:
            yield f"{others:,} other files in {name} were not read."


def _interval(change: Estimate) -> str:
    """In points."""
    known = change.low == change.low
    return signed(f" (95% interval {100 * change.low:+.1f} to {100 * change.high:+.1f})") if known else ""


def _subjects(results: Results) -> dict[str, list[str]]:
    """Who is spoken of: women by themselves wherever gender is known, and the promoted groups; those lifted first."""
    women, promoted = results.parts("female"), results.members(PROMOTED)
    subjects = {"women": women} if is_gendered(results.data.attribute) else {}
    if not promoted or promoted == women:
        return subjects
    lifted = {results.people(PROMOTED): promoted}
    return subjects | lifted if set(women) & set(promoted) else lifted | subjects


def _gets(results: Results, who: str, groups: list[str]) -> str:
    exposure, of_all = (results.total(metric, groups) for metric in ("exposure", "exposure_of_all"))
    listed = f" ({', '.join(groups[:6])}{', …' * (len(groups) > 6)})" if len(groups) > 1 and who != "women" else ""
    among = f" among labelled artists, which is {percent(of_all)} of all exposure" if exposure - of_all > 1e-9 else ""
    return f"{capital(who)}{listed} get {percent(exposure)} of the exposure in the top {results.shown}{among}."


def who_gets_exposure(results: Results) -> Iterator[str]:
    subjects, items = _subjects(results), f"{results.data.level}s"
    if results.get("exposure", PROMOTED) is None:
        yield (
            f"Too few listeners have a labelled artist in their top {results.shown}, so no share can be given. "
            "Add labels from to-label.csv."
        )
        return
    if not subjects:
        yield "No artist here belongs to a promoted group."
        return
    (who, groups), *others = subjects.items()
    text = _gets(results, who, groups)
    if who == "women" and results.parts("male"):
        men = results.total("exposure", results.parts("male"))
        text += f" Men get {percent(men)}" + (
            ": among labelled artists, women are ahead here." if results.total("exposure", groups) > men else "."
        )
    yield text
    catalogue, plays = results.shares_of(groups)
    played = f", and {percent(plays)} of the plays of labelled {items}" if plays == plays else ""
    if results.only_listed:
        yield (
            f"{capital(who)} have {percent(catalogue)} of the labelled {items} that were listed at all. "
            "To count those that no list holds, add --catalogue labels, or --catalogue FILE."
        )
    else:
        yield f"{capital(who)} have {percent(catalogue)} of the labelled {items} in the catalogue{played}."
    yield from (_gets(results, name, members) for name, members in others)
    if (possible := label_range(results)) and possible.sampled:
        estimate, own = results.value("exposure_estimate", results.lead), results.people(results.lead)
        yield (
            f"By the label sample, {own} get {percent(estimate)} with every label known "
            f"(95% interval {percent(possible.low)} to {percent(possible.high)})."
        )
    elif possible:
        unknown = results.missing
        yield (
            f"{'Most' if unknown > 0.5 else 'Part'} of the exposure, {percent(unknown)}, goes to {items} whose "
            "label is "
            f"missing. With every label known, the share of {results.people(results.lead)} could be anywhere from "
            f"{percent(possible.low)} to {percent(possible.high)}."
        )


def amplified(results: Results) -> Iterator[str]:
    who = results.people(results.lead)
    if results.record.format < 2:
        yield from _by_counts(results, who)
    elif not (found := amplification(results)):
        yield "This cannot be told: it takes listeners with a labelled history."
    else:
        verdict, gap = found
        yield (
            f"{verdict}: {who} get {abs(100 * gap.value):.1f} points {'more' if gap.value >= 0 else 'less'} of the "
            f"exposure than if each list followed its listener's history{_interval(gap)}."
        )


def _by_counts(results: Results, who: str) -> Iterator[str]:
    """A run of format 1 did not measure `exposure_gap`."""
    yield "This run did not measure that; repeat it to find out."
    if results.get("history_share", results.lead):
        yield (
            f"Whatever their places, {who} are {percent(results.value('share', results.lead))} of the labelled "
            f"items in an average top {results.shown}, and {percent(results.value('history_share', results.lead))} "
            "of an average history."
        )


def _cost(results: Results, strategy: str) -> str:
    return " ".join(filter(None, [forecast_of(results, strategy), _offline_cost(results, strategy)]))


def _offline_cost(results: Results, strategy: str) -> str:
    if results.value("ndcg", ALL, "none", results.round) == 0:  # of which no change is a share
        return f"Held-out accuracy (nDCG) goes from 0 to {results.value('ndcg', ALL, strategy, results.round):.3g}."
    if ndcg := part_lost(results, "ndcg", strategy):
        if not ndcg.sign:
            return signed(f"Its change in held-out accuracy (nDCG {-ndcg.value:+.1%}) is within the noise.")
        ends = sorted(abs(end) for end in (ndcg.low, ndcg.high))
        verb = "costs" if ndcg.sign > 0 else "gains"
        return (
            f"It {verb} {percent(abs(ndcg.value))} of held-out accuracy (nDCG; "
            f"95% interval {percent(ends[0])} to {percent(ends[1])})."
        )
    if results.outcomes(strategy, results.round)[0].trains:
        return "Without held-out plays, its cost cannot be measured."
    return (
        f"It gives up {percent(results.value('score_loss', ALL, strategy, results.round))} of the lists' score; "
        "accuracy was not measured."
    )


def _idle(results: Results, strategy: str) -> bool:
    return not any(outcome.changed or outcome.trains for outcome in results.outcomes(strategy, results.round))


def strategy_notes(results: Results, strategy: str) -> list[str]:
    """What a table of figures would not show, averaged over the seeds."""
    outcomes = results.outcomes(strategy, results.round)
    notes = [f"It changed no list in the top {results.shown}."] if _idle(results, strategy) else []
    means = {
        "changed": float(not notes),
        "unmet": max((one.unmet for one in outcomes), key=len),
        "short": round(np.mean([one.short for one in outcomes])),
        "asked": {group: np.mean([one.asked[group] for one in outcomes]) for group in outcomes[0].asked},
        "reached": {
            group: np.mean([one.reached[group] for one in outcomes if group in one.reached])
            for group in outcomes[0].reached
        },
    }
    notes += goal_notes(outcome := outcomes[0].model_copy(update=means))
    if results.scenario.ramp and not outcome.ramps:
        notes.append("It has no strength to set, so it was not ramped.")
    elif (ramp := results.scenario.ramp or 1) > results.last_applied + 1:
        notes.append(
            f"The ramp got to {results.last_applied + 1}/{ramp} of its full strength by round {results.last_applied}, "
            "the last in which it acted."
        )
    return notes


def strategy_effect(results: Results, strategy: str) -> str:
    notes = strategy_notes(results, strategy)
    if _idle(results, strategy):
        return " ".join([strategy + notes[0].removeprefix("It"), *notes[1:]])
    moves = [
        f"{who} from {percent(results.total('exposure', groups, 'none', results.round))} "
        f"to {_exposure(results, groups, strategy, results.round)}"
        for who, groups in _subjects(results).items()
    ]
    change = results.change("exposure", results.lead, strategy, results.round)
    remark = (
        ""
        if change is None or change.sign > 0
        else " That lowers their share."
        if change.sign
        else " That change is within the noise."
    )
    return " ".join(
        [f"{strategy} takes {', and '.join(moves) or 'nobody anywhere'}.{remark}", _cost(results, strategy), *notes]
    )


def _exposure(results: Results, groups: list[str], *where: Any) -> str:
    """A share among the labelled, with its share of all where that differs."""
    exposure, of_all = (results.total(metric, groups, *where) for metric in ("exposure", "exposure_of_all"))
    if results.sampled:
        return f"{percent(exposure)} ({percent(results.total(results.headline, groups, *where))} by the label sample)"
    return percent(exposure) + (f" ({percent(of_all)} of all exposure)" if abs(of_all - exposure) > 1e-9 else "")


def loop_effects(results: Results) -> Iterator[str]:
    first, last = (results.get("exposure", results.lead, "none", round) for round in (0, results.last_round))
    if first and last:
        noise = "" if last.low > first.high or last.high < first.low else ", which is within the noise"
        course = f"from {percent(first.value)} to {_exposure(results, [results.lead], 'none', results.last_round)}"
        yield f"With no strategy, {results.people(results.lead)} go {course} by round {results.last_round}{noise}."
    for strategy in results.strategies[1:]:
        yield f"{strategy}: {withdrawal.answer(results, strategy, named=True)}"
    if results.settings.seeds == 1:
        yield "With one seed, the noise of training is unknown, and it can be several times these intervals."


def summary(results: Results) -> dict[str, list[str]]:
    """Questions, each with the paragraphs that answer it."""
    when = f" in round {results.round}" if results.loop else ""
    answers = {
        "Who gets the exposure?": list(who_gets_exposure(results)),
        "Does the recommender amplify the gap?": list(amplified(results)),
        f"What does each strategy reach{when}, and at what cost?": [
            strategy_effect(results, s) for s in results.strategies[1:]
        ],
        "Does the effect last?": list(loop_effects(results)) if results.last_round else [],
    }
    return {question: paragraphs for question, paragraphs in answers.items() if paragraphs}
