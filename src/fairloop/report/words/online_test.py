"""What an online test showed, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

from fairloop.core.groups import ALL
from fairloop.goals.judgement import worst
from fairloop.metrics.arms import ArmRow
from fairloop.report.facts.results import Estimate, Results, capital, give_or_take, percent, points, signed
from fairloop.runs.records import GoalRow

UNLIKELY_SPLIT = 0.001
_UNEVEN = 1.25  # times as many listeners in one arm as in another
_ARMS = 3  # in the answers; the table has all


def rows(results: Results) -> list[ArmRow]:
    """Of arms.csv, those of the group that the report follows, and the outcomes."""
    if not results.record.test:
        return []
    table = results.run.tables["arms"]
    return [ArmRow(*row) for row in table[table["group"].isin([results.lead, ALL])].itertuples(index=False)]


def title(results: Results, row: ArmRow) -> str:
    if row.group == ALL:
        return f"{row.metric} for each listener"
    among = "by the label sample" if row.metric == "exposure_estimate" else "among labelled artists"
    return f"exposure of {results.people(row.group)}, {among}"


def change_of(row: ArmRow) -> Estimate:
    return Estimate(row.change, row.low, row.high)


def sentences(results: Results) -> dict[str, str]:
    """By their headings."""
    if not (test := results.record.test):
        return {}
    arm_rows, said = rows(results), {}
    sizes = ", ".join(f"{count:,} in {name}" for name, count in list(test.listeners.items())[: 1 + _ARMS])
    if test.split_chance is not None and test.split_chance < UNLIKELY_SPLIT:
        said["Do not trust this test"] = (
            f"Chance cannot explain how its listeners are split ({sizes}). Check the assigning and the logging."
        )
    left_out = " and ".join(f"{count:,} {reason}" for reason, count in test.left_out.items())
    said["The test"] = f"Listeners: {sizes}.{f' Left out: {left_out}.' if left_out else ''}"
    if test.split_chance is None and max(test.listeners.values()) > _UNEVEN * min(test.listeners.values()):
        said["The test"] += " Check that this split was planned."
    others = list(test.listeners)[1:]
    if len(others) > 1:
        said["The test"] += " The intervals do not allow for there being several arms."
    if len(others) > _ARMS:
        said["The test"] += f" The table has {len(others) - _ARMS} more."
    for arm in others[:_ARMS]:
        by_metric = {row.metric: row for row in arm_rows if row.arm == arm and row.group != ALL}
        if exposure := by_metric.get(results.headline, by_metric.get("exposure")):
            said[f"Exposure in {arm}"] = " ".join(
                [_exposure(results, exposure, by_metric["exposure"]), *_goals(test.goals[arm])]
            )
        if outcomes := [_outcome(row) for row in arm_rows if row.arm == arm and row.group == ALL]:
            said[f"Outcomes in {arm}"] = " ".join(outcomes)
    if not arm_rows:
        said["The test"] += " That is too few to compare."
    return said


def _exposure(results: Results, row: ArmRow, among_labelled: ArmRow) -> str:
    """Where the label sample cannot tell the arms apart, the labelled artists alone may."""
    text = f"{results.people(results.lead)} get {percent(row.value)}, against {percent(row.control)} in the control"
    text = capital(f"{results.among}, {text}" if results.missing > 0 else text)
    if (change := change_of(row)).sign:
        return f"{text}: {points(change.value, '+')} points{give_or_take(change)}."
    text += f". Inconclusive: the test could have seen {points(row.smallest)} points." if row.smallest else "."
    if (change := change_of(among_labelled)).sign:
        text += f" Among labelled artists alone, the change is {points(change.value, '+')}{give_or_take(change)}."
    return text


def _goals(rows: Sequence[GoalRow]) -> Iterator[str]:
    """Each goal by its worst segment."""
    for goal in dict.fromkeys(row.goal for row in rows):
        segments = [row for row in rows if row.goal == goal]
        verdict = worst(row.verdict for row in segments)
        row = max((row for row in segments if row.verdict == verdict), key=_distance)
        if verdict == "met" or row.value is None or row.low is None or row.high is None:
            yield f"The goal {goal} is {verdict} there."
            continue
        where = "it is" if row.segment == ALL else f"{row.segment} has"
        share = percent(row.value) + give_or_take(Estimate(row.value, row.low, row.high))
        yield f"The goal {goal} is {verdict} there: {where} {share}."


def _distance(row: GoalRow) -> float:
    return abs((row.value or 0) - (row.wanted or 0))


def _outcome(row: ArmRow) -> str:
    """It says what rose or fell, since only the reader knows which is better."""
    change, name = change_of(row), capital(row.metric)
    if bool(row.value) != bool(row.control):
        return f"{name}: none at all in {'the control' if row.value else 'this arm'}. Check the logging."
    if not row.smallest:
        return f"{name}: {row.value:.3g} for every listener, against {row.control:.3g}."
    if row.control > 0:
        relative = Estimate(*(end / row.control for end in (change.value, change.low, change.high)))
        size, smallest = signed(f"{relative.value:+.1%}{give_or_take(relative)}"), percent(row.smallest / row.control)
    else:  # of which no change is a share
        size, smallest = signed(f"{row.change:+.3g}"), f"{row.smallest:.3g}"
    if change.sign:
        return f"{name}: {'higher' if change.sign > 0 else 'lower'}, {size}."
    return f"{name}: inconclusive, {size}; the test could have seen {smallest}."


def as_json(results: Results) -> dict[str, Any] | None:
    return dict(test) | {"arms": rows(results)} if (test := results.record.test) else None
