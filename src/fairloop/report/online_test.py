"""What an online test showed, in words."""

from collections.abc import Mapping

from fairloop.core.groups import ALL
from fairloop.goals.judgement import Verdict
from fairloop.metrics.arms import ArmRow
from fairloop.report.results import Estimate, Results, capital, give_or_take, percent, points, signed

UNLIKELY_SPLIT = 0.001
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
    found, said = rows(results), {}
    sizes = ", ".join(f"{count:,} in {name}" for name, count in list(test.listeners.items())[: 1 + _ARMS])
    if test.split_chance is not None and test.split_chance < UNLIKELY_SPLIT:
        said["Do not trust this test"] = (
            f"Chance cannot explain how its listeners are split ({sizes}). Check the assigning and the logging."
        )
    left_out = " and ".join(f"{count:,} {reason}" for reason, count in test.left_out.items())
    said["The test"] = f"Listeners: {sizes}.{f' Left out: {left_out}.' if left_out else ''}"
    others = list(test.listeners)[1:]
    if len(others) > 1:
        said["The test"] += " The intervals do not allow for there being several arms."
    if len(others) > _ARMS:
        said["The test"] += f" The table has {len(others) - _ARMS} more."
    for arm in others[:_ARMS]:
        own = {row.metric: row for row in found if row.arm == arm and row.group != ALL}
        if exposure := own.get(results.headline, own.get("exposure")):
            said[f"Exposure in {arm}"] = (
                f"{_exposure(results, exposure, own['exposure'])} {_goals(test.goals[arm])}".strip()
            )
        if outcomes := [_outcome(row) for row in found if row.arm == arm and row.group == ALL]:
            said[f"Outcomes in {arm}"] = " ".join(outcomes)
    if not found:
        said["The test"] += " That is too few to compare."
    return said


def _exposure(results: Results, row: ArmRow, among_labelled: ArmRow) -> str:
    """Whether the arms differ goes by the labelled, where the sample's error does not enter."""
    change, who = change_of(among_labelled), results.people(results.lead)
    text = f"{who} get {percent(row.value)}, against {percent(row.control)} in the control"
    text = capital(f"{results.among}, {text}" if results.missing > 0 else text)
    which = " among labelled artists" * (row is not among_labelled)
    if change.sign:
        text += f": {points(change.value, '+')} points{give_or_take(change)}{which}."
    elif among_labelled.smallest:
        text += f". Inconclusive: the test could have seen {points(among_labelled.smallest)} points{which}."
    else:
        text += "."
    return text


def _goals(verdicts: Mapping[str, Verdict]) -> str:
    by_verdict = {one: [goal for goal in verdicts if verdicts[goal] == one] for one in ("missed", "open", "met")}
    if len(verdicts) == 1:
        return "The goal {} is {} there.".format(*next(iter(verdicts.items())))
    return " ".join(f"{capital(verdict)}: {'; '.join(goals)}." for verdict, goals in by_verdict.items() if goals)


def _outcome(row: ArmRow) -> str:
    """It says what rose or fell, since only the reader knows which is better."""
    change, name = change_of(row), capital(row.metric)
    if not row.smallest:
        return f"{name}: {row.value:.3g} for every listener, against {row.control:.3g}."
    if not row.control:  # of which no change is a share
        size, smallest = signed(f"{row.change:+.3g}"), f"{row.smallest:.3g}"
    else:
        relative = Estimate(*(end / abs(row.control) for end in (change.value, change.low, change.high)))
        size = signed(f"{relative.value:+.1%}{give_or_take(relative)}")
        smallest = percent(row.smallest / abs(row.control))
    if change.sign:
        return f"{name}: {'higher' if change.sign > 0 else 'lower'}, {size}."
    return f"{name}: inconclusive, {size}; the test could have seen {smallest}."
