"""The page's detailed tables, as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.names import first_few
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from fairloop.report.facts.requirements import Judged
from fairloop.report.facts.results import Estimate, Results, capital, percent
from fairloop.report.facts.trend import periods
from fairloop.report.overview import Cell, Grid, cell
from fairloop.runs.records import RunRecord

_UNLABELLED = (
    "Under target and spread the unlabelled keep their total exposure, and under other re-rankers their places."
)
_UNLABELLED_STAY = "Unlabelled items keep their places under every re-ranker."
_ARTISTS, _OF_A_GROUP = 5, 3  # who gain, and who lose


@dataclass(frozen=True)
class Line:
    """One metric: for each strategy, its value and its interval."""

    title: str
    about: str
    cells: list[Cell]


def comparison(results: Results) -> list[Line]:
    k, who, deep = results.shown, results.people(results.lead), results.deepest
    # These have no lists before re-ranking, so a change against them would be 0 and say nothing.
    training = {s for s in results.strategies if results.outcomes(s, results.round)[0].only_trains}

    def line(title: str, metric: str, group: str, style: str, k: int | None = None) -> Line:
        about, bounds = (
            (METRICS[metric].about, METRICS[metric].bounds)
            if metric in METRICS
            else (OVER_ITEMS.get(metric, "Your own metric."), (-np.inf, np.inf))
        )
        estimates = (
            None
            if metric in ("changed", "score_loss") and s in training
            else results.get(metric, group, s, results.round, k=k)
            for s in results.strategies
        )
        return Line(title, about, [cell(estimate, style, bounds) for estimate in estimates])

    def lines() -> Iterator[Line]:
        yield line(f"Exposure of {who}", "exposure", results.lead, ".1%")
        yield line(f"{capital(who)}, of all exposure", "exposure_of_all", results.lead, ".1%")
        if results.members(PROMOTED) != results.members(results.lead):
            yield line("Exposure of the promoted groups", "exposure", PROMOTED, ".1%")
        yield line(f"Share of {who}", "share", results.lead, ".1%")
        yield line(f"First position of {who}, in the top {deep}", "first_position", results.lead, ".2f", k=deep)
        yield line("Expected clicks", "expected_clicks", ALL, ".4f")
        yield line(f"Expected clicks, {who}", "expected_clicks", results.lead, ".4f")
        yield line("Outside the log", "outside_log", ALL, ".1%")
        yield line(f"nDCG@{k}", "ndcg", ALL, ".4f")
        paired = [
            cell(results.change("ndcg", ALL, s, results.round, relative=True), "+.1%") for s in results.strategies
        ]
        yield Line("Change in nDCG", "Against no strategy, on the same listeners.", paired)
        worst = [cell(Estimate(results.of_change("worst_tenth", "ndcg", s)), "+.4f") for s in results.strategies]
        yield Line("Worst-hit tenth, nDCG", "The mean change in nDCG for the tenth of listeners who lose most.", worst)
        yield line(f"Precision@{k}", "precision", ALL, ".4f")
        yield line("Score given up", "score_loss", ALL, ".2%")
        worst = [
            cell(None if s in training else Estimate(results.of_change("worst_tenth", "score_loss", s)), ".2%")
            for s in results.strategies
        ]
        yield Line(
            "Worst-hit tenth, score", "The mean score given up by the tenth of listeners who give up most.", worst
        )
        yield line("Lists changed", "changed", ALL, ".1%")
        yield line("Distance from history", "hellinger", ALL, ".3f")
        yield line("Items covered", "coverage", ALL, ",.0f")
        yield line(f"Items covered, {who}", "coverage", results.lead, ",.0f")
        yield line(
            "Gini index, of the items listed at all" if results.only_listed else "Gini index", "gini", ALL, ".3f"
        )
        for metric in sorted(set(results.table("metrics")["metric"].unique()) - METRICS.keys() - OVER_ITEMS.keys()):
            yield line(metric, metric, ALL, ".4g")
        if results.last_round:
            for title, metric, group, stage in (
                (f"The model's own exposure of {who}", "exposure", results.lead, "organic"),
                ("Discovered", "discovered", ALL, "shown"),
            ):
                cells = [
                    cell(results.get(metric, group, s, results.last_round, stage), ".1%", (0, 1))
                    for s in results.strategies
                ]
                about = METRICS[metric].about if metric == "discovered" else "Before any re-ranking."
                yield Line(f"{title}, round {results.last_round}", about, cells)

    return [row for row in lines() if any(value for value, _ in row.cells)]


class Movers(NamedTuple):
    title: str
    about: str
    sides: dict[str, list[tuple[str, str, str, str]]]  # name, group, before, after


def movers(results: Results) -> Iterator[Movers]:
    """For each strategy, the artists who gain and lose most, in round 0 of the first seed."""
    table = results.table("artists")
    for strategy, rows in table[table["seed"] == results.settings.seed].groupby("strategy", sort=False):
        gain, lose = rows[rows["change"] > 0][:_ARTISTS], rows[rows["change"] < 0][:_ARTISTS]
        who = "This artist takes" if len(gain) == 1 else f"These {len(gain)} artists take"
        sides = {
            side: [(row.name or row.artist, row.group, *_apart(row.none, row.value)) for row in artists.itertuples()]
            for side, artists in (("Gain", gain), ("Lose", lose))
        }
        yield Movers(str(strategy), f"{who} {percent(gain['part'].sum())} of the added exposure.", sides)


def movers_by_group(results: Results, strategy: str) -> Iterator[Movers]:
    """A strategy can take from a group's leading artists too, so each labelled group has its gainers and losers."""
    table = results.table("artist-exposure")
    table = table[(table["strategy"] == strategy) & (table["seed"] == results.settings.seed)]
    table = table.assign(change=(table["value"] - table["none"]).round(12))
    groups = sorted(results.labelled_groups, key=lambda name: (name != results.lead, -results.groups[name].items))
    for group in groups[:_OF_A_GROUP]:
        rows = table[table["group"] == group]
        gain, lose = rows[rows["change"] > 0], rows[rows["change"] < 0]
        ends = {"Gain most": gain.nlargest(_OF_A_GROUP, "change"), "Lose most": lose.nsmallest(_OF_A_GROUP, "change")}
        sides = {
            side: [(row.name or row.artist, "", *_apart(row.none, row.value)) for row in artists.itertuples()]
            for side, artists in ends.items()
            if len(artists)
        }
        if sides:
            yield Movers(capital(results.people(group)), f"{len(gain):,} gain, and {len(lose):,} lose.", sides)


def _apart(before: float, after: float) -> tuple[str, str]:
    """With as many digits as it takes to tell them apart."""
    places = max(2, int(np.ceil(-np.log10(abs(after - before)))) - 1)
    return f"{before:.{places}%}", f"{after:.{places}%}"


def requirement_line(requirement: Judged) -> str:
    where = "" if requirement.segment == ALL else f" in {requirement.segment}"
    parts = [f"it is {requirement.value:.4g}{where}"] if requirement.value is not None else []
    if requirement.cause:
        parts.append(requirement.cause if parts else requirement.cause + where)
    details = f"; {'; '.join(parts) or 'it was not measured'}" if parts or not requirement.met else ""
    return f"{'Met' if requirement.met else 'MISSED'}: {requirement.requirement} for {requirement.model}{details}."


def data(record: RunRecord) -> tuple[Grid, Grid]:
    """The inputs, and the groups."""
    inputs, sizes = [], record.data
    for reading in record.inputs:
        dropped = "; ".join(f"{count:,} dropped: {reason}" for reason, count in reading.dropped.items())
        inputs.append(
            [Cell(f"{reading.role}: {reading.name}", dropped), Cell(f"{reading.rows:,}"), Cell(f"{reading.used:,}")]
        )
    groups = [
        [
            Cell(group.name, ("promoted" if group.promoted else "")),
            Cell(f"{group.items:,}", percent(group.items / sizes.items)),
            Cell(f"{group.plays:,}", percent(group.plays / sizes.plays)) if sizes.plays else Cell(),
        ]
        for group in sizes.groups
    ]
    return Grid.of(("Input", "Rows read", "Used"), inputs), Grid.of(
        ("Group", f"{capital(sizes.level)}s", "Plays"), groups
    )


def title(results: Results) -> str:
    """Names the data, and its dates or else the day of the run."""
    record = results.record
    role = "plays" if results.model in results.settings.model else "recs"
    files = [PurePath(reading.name).name or reading.name for reading in record.inputs if reading.role == role]
    dated = periods(results)["segment"].tolist()
    when = " to ".join(dict.fromkeys(dated[:1] + dated[-1:])) or record.date
    return f"Who gets the exposure in {first_few(files, 2)}{f', {when}' if when else ''}"


def method(results: Results) -> str:
    """In one paragraph, for a reader who knows neither recommenders nor fairloop."""
    record, data = results.record, results.data
    lists = "the lists that were supplied"
    if results.model in results.settings.model:
        lists = f"lists that the model {results.model} made from past listening"
    sentences = [
        f"This report measures {lists}, for {data.users:,} listeners.",
        f"Each of the first {results.shown} places counts by the attention that it is assumed to get, and a group's "
        "exposure is its share of that attention.",
        f"Artists are grouped by the {data.attribute.replace(',', ' and ')} that the labels give; none is guessed, and "
        "those without a label are left out of the shares.",
    ]
    if results.sampled:
        sentences.append("A random sample of them was labelled, to estimate the shares for all artists.")
    if len(results.strategies) > 1:
        sentences.append(
            "Strategies were tried on these lists only, so confirm their effect and cost in an online test."
        )
    if results.loop:
        sentences.append(f"The {results.last_round} rounds of listening that follow are simulated, not observed.")
    sentences.append(
        "Ranges are 95% intervals, which allow for the chance selection of listeners but not for wrong labels."
    )
    made = f"Made with fairloop {record.versions['fairloop']}{f' on {record.date}' if record.date else ''}."
    return " ".join([*sentences, made])


def assumptions(record: RunRecord) -> Iterator[str]:
    s, data = record.settings, record.data
    if record.attention == "log":
        yield (
            f"Exposure weighs place r, from 0, by 1 / log2(r + 2), in the top {s.shown}. It stands in for attention, "
            "which was not observed."
        )
    else:
        yield f"Exposure weighs the places of the top {s.shown} by this attention: {record.attention}."
    yield (
        f"The labels are taken as given, and none is guessed. Promoted: {', '.join(s.promote)}. "
        f"{_UNLABELLED_STAY if 'held unlabelled' in record.lacks else _UNLABELLED}"
    )
    yield (
        "An interval is the wider of the 95% intervals over listeners and over seeds. "
        "It says nothing about missing or wrong labels."
    )
    if data.split:
        held_out = f"A {s.split} split holds out {s.test_share:.0%} of each listener's items."
        if s.split_at:
            held_out = f"The model trains on the plays before {s.split_at}; what listeners found later is held out."
        yield (
            f"Kept: items with at least {s.min_item_users} listeners, "
            f"then listeners with at least {s.min_user_items} items. "
            f"{held_out} Seeds: {s.seeds}."
        )
    for key, tuned in record.tuned.items():
        picked = ", ".join(f"{name} {value:g}" for name, value in tuned.settings.items())
        yield f"{tuned.model}, tuned on a validation split for seed {key.split()[0]}: {picked}."
    for model, options in record.model_options.items():
        when = ", before tuning" if any(tuned.model == model for tuned in record.tuned.values()) else ""
        yield f"{model}{when}: {', '.join(f'{name} {value}' for name, value in options.items())}."
    if record.command == "simulate":
        yield (
            f"The listeners are simulated, not observed. They choose by “{s.choice}”, "
            f"a listen adds {s.plays_per_listen} plays, and the "
            f"model is retrained {'from scratch' if s.retrain == 'cold' else 'from its last factors'} each round."
        )
        base = record.scenarios[0]
        beside = f"{base.organic:.0%} of new listens come from no list"
        if data.replay:
            beside = f"the real plays up to {data.replay.period_ends[-1]} arrive in {base.rounds} equal periods"
        yield (
            f"In the run's own world, {beside}, and the model trains on "
            f"{'all' if base.memory is None else f'the last {base.memory}'} simulated rounds. Whether a gain lasts "
            "depends on both."
        )
        if s.exclude in ("heard", "recent"):
            yield (
                "A held-out item that has been heard stops counting, so accuracy falls by itself. "
                "Compare it only within a round."
            )
