"""The charts that set things side by side: recommenders, segments, dates and worlds."""

from collections.abc import Iterator, Sequence

import pandas as pd

from fairloop.core.groups import ALL
from fairloop.core.system.files import slug
from fairloop.data.dimensions import OF_HISTORY
from fairloop.report.drawing.palette import INK, lead_colour, strategy_colours, world_colours
from fairloop.report.drawing.vega import (
    Chart,
    Column,
    Spec,
    chart,
    dots,
    keyed,
    layer,
    lines,
    number,
    pointed,
    reference,
    whole_numbers,
    with_interval,
)
from fairloop.report.facts import trend
from fairloop.report.facts.findings import by_segment, costs_by_segment, segment_headline
from fairloop.report.facts.results import Results, capital
from fairloop.report.words import online_test
from fairloop.report.words.answers import Answers
from fairloop.report.words.glossary import COST_TITLES
from fairloop.report.words.notes import trend_in_words

_ROWS = 16  # of segments in a chart
_WORLDS = 12


def recommenders(everybody: Sequence[Results]) -> Iterator[Chart]:
    first = everybody[0]
    rows = pd.DataFrame(
        [
            {"row": results.model, **vars(exposure)}
            for results in everybody
            if (exposure := results.get(results.headline, results.lead))
        ]
    )
    if len(rows) < 2:
        return
    who = first.people(first.lead)
    layers, height = dots(rows, number("value", f"Exposure of {who}", ".0%"), {"value": lead_colour(first)})
    layers += reference("x", first.reference[1], first.reference[0]) if first.reference else []
    columns = [Column("row", "Recommender"), *with_interval("Exposure", ".1%")]
    caption = f"{capital(first.among)}, with no strategy. Lines are 95% intervals."
    yield chart("recommenders", "The recommenders side by side", caption, rows, layers, columns, height)


def loops(everybody: Sequence[Results]) -> Iterator[Chart]:
    """Each model's loop, without a strategy and with the one that the first model's answers follow."""
    first, strategy = everybody[0], Answers(everybody[0]).followed
    if len(everybody) < 2 or not first.last_round:
        return
    dashes = {"none": [4, 3], strategy: [1, 0]} if strategy else {"none": [1, 0]}
    shares = (
        (results.model, name, round, results.get("exposure", results.lead, name, round))
        for results in everybody
        for name in dashes
        for round in range(first.last_round + 1)
    )
    rows = pd.DataFrame(
        [
            {"model": model, "strategy": name, "round": round, **vars(share)}
            for model, name, round, share in shares
            if share
        ]
    )
    if rows.empty:
        return
    title = f"Exposure of {first.people(first.lead)}"
    place = {
        "x": whole_numbers("round", "Round"),
        "y": number("value", f"{title}, among labelled", ".0%", zero=False),
        "color": keyed("model", world_colours([results.model for results in everybody])),
    }
    band = place | {"y": place["y"] | {"field": "low"}, "y2": {"field": "high"}, "detail": {"field": "strategy"}}
    layers = [*lines(place | {"strokeDash": keyed("strategy", dashes)}), layer("area", band, opacity=0.12)]
    if first.last_applied < first.last_round:
        layers += reference("x", first.last_applied + 0.5, "withdrawn")
    caption = f"As shown. Solid: {strategy}. Dashed: no strategy." if strategy else "With no strategy."
    columns = [Column("model", "Model"), Column("strategy", "Strategy"), Column("round", "Round", "d")]
    columns += with_interval(title, ".1%")
    yield chart(
        "loop-by-model", "The loop under each model", f"{caption} Bands are 95% intervals.", rows, layers, columns, 240
    )


def arms(results: Results) -> Iterator[Chart]:
    """An online test's outcomes, each as a share of the control's. The exposure's change would dwarf them."""
    relative = (
        (f"{row.arm}: {online_test.title(results, row)}", vars(online_test.change_of(row)), abs(row.control))
        for row in online_test.rows(results)
        if row.control and row.group == ALL
    )
    rows = pd.DataFrame([{"row": name, **{end: ends[end] / base for end in ends}} for name, ends, base in relative])
    if len(rows):
        title = "Change against the control"
        layers, height = dots(rows, number("value", title, "+.1~%"))
        columns = [Column("row", "Measure"), *with_interval(title, "+.1%")]
        caption = "As a share of the control's value. Lines are 95% intervals."
        yield chart("arms", "The outcomes of the test", caption, rows, layers + reference("x", 0, ""), columns, height)


def _ends(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    if len(rows) <= _ROWS:
        return rows, ""
    rows = rows.sort_values("value")
    return pd.concat(
        [rows[: _ROWS // 2], rows[-_ROWS // 2 :]]
    ), f" Of {len(rows)} segments, the lowest and the highest."


def segments(answers: Answers) -> Iterator[Chart]:
    results = answers.results
    exposure, who = by_segment(results, segment_headline(results), results.lead), answers.who
    asked = exposure[~exposure["by"].isin(OF_HISTORY)]
    gaps = by_segment(results, "exposure_gap", results.lead)[["by", "segment", "value"]].rename(
        columns={"value": "gap"}
    )
    names, about = list(asked["by"].unique()), [Column("row", "Segment"), Column("listeners", "Listeners", ",.0f")]
    for by, rows in asked.groupby("by", sort=False):
        if trend.periods(results)["by"].eq(by).any():
            yield from _trend(results, slug(str(by), names))
            continue
        title = f"Exposure of {who}"
        rows, more = _ends(rows.merge(gaps, how="left").rename(columns={"segment": "row"}))
        layers, height = dots(rows, number("value", title, ".0%"), {"value": lead_colour(results)}, ".1%")
        layers += reference("x", results.value(segment_headline(results), results.lead), "everybody")
        columns = [*about, *with_interval(title, ".1%"), Column("gap", "Against histories", "+.1%")]
        caption = f"{capital(results.among)}, with no strategy. Lines are 95% intervals.{more}"
        yield chart(f"by-{slug(str(by), names)}", f"By {by}", caption, rows, layers, columns, height)
    if not (strategy := answers.pick.strategy):
        rows = exposure[exposure["by"].isin(OF_HISTORY)]
        name, title, axis, colour = "segments", f"{capital(who)} by kind of listener", "Exposure", lead_colour(results)
    else:
        metric, rows = costs_by_segment(results, strategy)
        name, title, colour = "who-pays", f"Who pays for {strategy}", strategy_colours(results)[strategy]
        axis = COST_TITLES[metric]
    rows, more = _ends(rows.assign(row=rows["by"] + ": " + rows["segment"]))
    if len(rows):
        layers, height = dots(rows, number("value", axis, ".1~%"), {"value": colour})
        columns = [*about, *with_interval(axis, ".1%")]
        yield chart(name, title, f"Lines are 95% intervals.{more}", rows, layers, columns, height)


def _trend(results: Results, name: str) -> Iterator[Chart]:
    rows = trend.periods(results).drop(columns="day")
    rows = rows.assign(date=rows["segment"].str.removeprefix("week of "))
    x: Spec = {"field": "date", "type": "temporal", "title": None, "scale": {"type": "utc"}}
    x |= {
        "axis": {
            "format": "%Y-%m" if len(rows["date"].iloc[0]) == 7 else "%d %b",
            "tickCount": min(5, len(rows)),
            "grid": False,
        }
    }
    title, colour = f"Exposure of {results.people(results.lead)}", lead_colour(results)
    place = {"x": x, "y": number("value", title, ".1~%", zero=False)}
    band = place | {"y": place["y"] | {"field": "low"}, "y2": {"field": "high"}}
    layers = [
        layer("area", band, color=colour, opacity=0.15),
        layer("line", place, color=colour),
        pointed(layer("circle", place, color=colour)),
    ]
    columns = [Column("segment", "Date"), Column("listeners", "Listeners", ",.0f"), *with_interval("Exposure", ".1%")]
    caption = f"{trend_in_words(results)} With no strategy. The band is the 95% interval.".strip()
    yield chart(f"trend-{name}", "The trend", caption, rows, layers, columns)


def worlds(answers: Answers) -> Iterator[Chart]:
    """For an audit, each scenario's exposure. For a loop, what the model learned in each, and what was shown."""
    results, strategy = answers.results, answers.followed
    if not (results.last_round and strategy):
        yield from _scenarios(results)
        return
    if len(results.worlds) == 1 and results.last_applied == results.last_round:
        return
    about = "Exposure, against no strategy in the same world"
    yield from _gains(
        answers,
        "learned",
        "worlds",
        f"What the model keeps of {strategy}",
        f"{about}, where both models choose among what nobody in either loop has heard.",
    )
    yield from _gains(answers, "shown", "worlds-shown", f"What listeners see of {strategy}", f"{about}.")


def _gains(answers: Answers, stage: str, name: str, title: str, caption: str) -> Iterator[Chart]:
    results, strategy = answers.results, answers.followed
    assert strategy
    worlds = [world for world in results.worlds if strategy in world.strategies][:_WORLDS]
    gains = (
        (world.scenario.name, round, world.change("exposure", world.lead, strategy, round, stage))
        for world in worlds
        for round in range(world.last_round + 1)
    )
    rows = pd.DataFrame([{"world": named, "round": round, **vars(gain)} for named, round, gain in gains if gain])
    if rows.empty or rows["round"].nunique() < 2:
        return
    rows[["value", "low", "high"]] *= 100
    place = {
        "x": whole_numbers("round", "Round"),
        "y": number("value", f"Points gained by {answers.who}", "+.0f"),
        "color": keyed("world", world_colours([world.scenario.name for world in worlds])),
    }
    band = place | {"y": place["y"] | {"field": "low"}, "y2": {"field": "high"}}
    # Two worlds agree until one forgets, so each line is thinner than the one that it may cover.
    widths = {world.scenario.name: max(1.5, 5.5 - 2 * rank) for rank, world in enumerate(worlds)}
    stroked = place | {"strokeWidth": keyed("world", widths, legend=None, type="ordinal")}
    layers = [*lines(stroked), layer("area", band, opacity=0.12), *reference("y", 0, "")]
    if results.last_applied < results.last_round:
        layers += reference("x", results.last_applied + 0.5, "withdrawn")
    caption += " Bands are 95% intervals."
    if len(results.worlds) > _WORLDS:
        caption += f" The first {_WORLDS} of {len(results.worlds)}."
    columns = [Column("world", "World"), Column("round", "Round", "d"), *with_interval("Points gained", "+.1f")]
    yield chart(name, title + results.under_model, caption, rows, layers, columns, 240)


def _scenarios(results: Results) -> Iterator[Chart]:
    shares = (
        (world.scenario.name, world.get("exposure", world.lead, "none", world.last_round)) for world in results.worlds
    )
    rows = pd.DataFrame([{"row": name, **vars(share)} for name, share in shares if share])
    if len(rows) > 1:
        rows, more = _ends(rows)
        layers, height = dots(
            rows, number("value", f"Exposure of {results.people(results.lead)}", ".0%"), {"value": INK}
        )
        columns = [Column("row", "Scenario"), *with_interval("Exposure", ".1%")]
        yield chart(
            "scenarios", "The scenarios side by side", f"With no strategy.{more}", rows, layers, columns, height
        )
