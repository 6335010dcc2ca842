"""How lists stand to their goals, in sentences. They serve `recommend` and `rerank` too."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.limits import LEAST_LISTENERS
from fairloop.core.names import first_few
from fairloop.goals.goal import Goal
from fairloop.goals.judgement import worst
from fairloop.report.facts.results import percent
from fairloop.runs.records import GoalRow, Outcome, Unmet
from fairloop.strategies.offsets.promise import Check

_NOTICEABLE = 0.02
_NAMED = 3  # segments or bounds, in a sentence


def _share(value: float | None) -> str:
    return "a share of too few listeners to give" if value is None else percent(value)


def _where(segment: str) -> str:
    return "" if segment == ALL else f" in {segment}"


def by_shortfall(goal: Goal, rows: Sequence[GoalRow]) -> list[GoalRow]:
    """The goal's own rows: first the one that lacks most, and last those without a figure."""
    sign, of_goal = 1 if goal.floor else -1, [row for row in rows if row.goal == goal.text]

    def margin(row: GoalRow) -> tuple[bool, float]:
        asks_nothing = row.wanted == (0 if goal.floor else 1)
        return asks_nothing, math.inf if row.value is None else sign * (row.value - (row.wanted or 0))

    return sorted(of_goal, key=margin)


def goal_lines(goals: Sequence[Goal], rows: Sequence[GoalRow], is_estimated: Callable[[Goal], bool]) -> Iterator[str]:
    """One for each goal that is more than a floor for one group on all lists, or that missing labels leave open."""
    for goal in goals:
        segments = by_shortfall(goal, rows)
        lowest, verdict = segments[0], worst(row.verdict for row in segments)
        if lowest.value is not None and (segments[1:] or not goal.is_plain_floor or verdict == "open"):
            among = "by the label sample" if is_estimated(goal) else "among labelled artists"
            where = f", in the worst of {len(segments)} segments ({lowest.segment})" if segments[1:] else ""
            figures = f"{percent(lowest.value)} {among}, against {_share(lowest.wanted)}"
            conclusion = "Whether it holds for all artists is open" if verdict == "open" else f"It is {verdict}"
            yield f"{goal.text}: {figures}{where}. {conclusion}."


def _policy_notes(check: Check) -> Iterator[str]:
    furthest = sorted(check.exposure.items(), key=lambda pair: -abs(pair[1].value - pair[1].wanted))
    furthest = [(name, exposure) for name, exposure in furthest if exposure.off] or furthest
    shares = [
        f"{percent(share.value)}{'' if name == PROMOTED else f' for {name}'} against a goal of {percent(share.wanted)}"
        for name, share in furthest
    ]
    gave = first_few(shares, _NAMED, "; ")
    if check.refitted:
        yield f"The policy's stored offsets gave {gave}, so they were fitted again on these lists."
    elif check.missed:
        yield f"The policy misses its goal: its frozen offsets give {gave}. Fit it again, or leave out --frozen."
    elif all(exposure.listeners < LEAST_LISTENERS for exposure in check.exposure.values()):
        yield "These are too few listeners to judge the policy by, so its offsets were applied as stored."
    else:
        yield f"The policy's stored offsets were applied as they are: they give {gave}."
    if check.unknown_surfaces:
        yield f"It does not know {check.unknown_surfaces} of these surfaces, and left their lists as they were."


def _got_to(unmet: Unmet) -> str:
    if unmet.reached is None:
        return "less than that among a few listeners" if unmet.goal.floor else "more than that among a few listeners"
    reached = percent(unmet.reached) + _where(unmet.segment)
    return f"{reached} (for {_share(unmet.wanted)})" if unmet.goal.share is None else reached


def unmet_notes(outcome: Outcome) -> Iterator[str]:
    """For each goal that a strategy did not reach: where, how far it got, and why."""
    alike: dict[tuple[str, tuple[str, ...]], list[Unmet]] = defaultdict(list)
    for unmet in outcome.unmet:
        alike[unmet.goal.text, tuple(unmet.conflicts)].append(unmet)
    for (text, conflicts), misses in alike.items():
        goal = misses[0].goal
        got_to = first_few([_got_to(miss) for miss in misses], _NAMED, "; ")
        what = f"The goal {text}"
        if goal.is_plain_floor:
            what = f"The target of {_share(misses[0].wanted)}" + (
                f" for {goal.group}" if goal.group != PROMOTED else ""
            )
        if conflicts:
            yield f"{what} conflicts with {' and '.join(conflicts)}: it could be met alone, and got to {got_to}."
        else:
            yield f"{what} is out of reach with these candidates: it got to {got_to}."


def goal_notes(outcome: Outcome, told: str = PROMOTED) -> Iterator[str]:
    """What was reached beside what was asked. The share of the group `told` stands elsewhere."""
    if outcome.check:
        yield from _policy_notes(outcome.check)
        if not outcome.check.refitted:
            return
    yield from unmet_notes(outcome)
    if outcome.rule and isinstance(unheld := outcome.rule.get("unheld"), float) and unheld > _NOTICEABLE:
        yield f"These lists allow only coarse steps: the unlabelled exposure moved by {percent(unheld)} of itself."
    unmet = {miss.goal.group.casefold() for miss in outcome.unmet}
    for group, asked in (pair for pair in outcome.asked.items() if pair[0] in outcome.reached):
        reached, whose = outcome.reached[group], "" if group == PROMOTED else f" for {group}"
        if outcome.goal == "share":
            yield f"It asked for {percent(asked)} of the labelled places{whose}; exposure came to {percent(reached)}."
        elif not (outcome.changed or outcome.unmet):
            state = "is already met" if outcome.own_verdict == "met" else "needed no change"
            yield f"The target of {percent(asked)}{whose} {state}, at {percent(reached)}."
        elif whose and group != told and group.casefold() not in unmet:
            yield f"It reached {percent(reached)}{whose}, for a target of {percent(asked)}."
    if outcome.own_verdict == "open" and not outcome.unmet:
        yield "Missing labels leave it open whether its goal holds for all artists."
    if outcome.short:
        yield f"In {outcome.short:,} of {outcome.lists:,} lists the candidates ran short, and the rest filled in."
