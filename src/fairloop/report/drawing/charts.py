"""The charts of one recommender's first lists: who gets the exposure, where, how evenly, and at what price."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairloop.core.groups import ALL, PROMOTED
from fairloop.report import overview
from fairloop.report.drawing.palette import (
    DARK,
    GREY,
    INK,
    PALE,
    REST,
    group_colours,
    lead_colour,
    strategy_colours,
    strategy_shapes,
)
from fairloop.report.drawing.vega import (
    Chart,
    Column,
    Spec,
    chart,
    equal,
    keyed,
    layer,
    lines,
    named_rows,
    number,
    pointed,
    reference,
    whole_numbers,
    with_interval,
)
from fairloop.report.facts.findings import floors_of, goal_rows, lead_floor, offline_cost
from fairloop.report.facts.results import Estimate, Results, capital
from fairloop.report.words.answers import Answers
from fairloop.report.words.goals import by_shortfall


def strategy_marks(results: Results, smallest: int) -> Spec:
    """Hollow shapes of rising size, so that two strategies at one spot can both be seen, in grey print too."""
    sizes = {name: smallest * (1 + 0.5 * min(place, 6)) for place, name in enumerate(results.strategies)}
    return {
        "shape": keyed("strategy", strategy_shapes(results)),
        "size": keyed("strategy", sizes, legend=None, type="ordinal"),
    }


def opening(answers: Answers) -> Iterator[Chart]:
    """The answers' figures, side by side."""
    results, strategy, possible = answers.results, answers.pick.strategy, answers.range
    if results.only_tests or not (exposure := results.get("exposure", results.lead)):
        return
    catalogue, colour_of_lead = results.shares_of(results.members(results.lead))[0], lead_colour(results)
    bars = [("Listed at all" if results.only_listed else "The catalogue", Estimate(catalogue), PALE)]
    if results.reference:
        bars.append((capital(results.reference[0]), Estimate(results.reference[1]), PALE))
    bars.append(("Exposure among labelled artists" if possible else "Exposure", exposure, colour_of_lead))
    if possible:
        estimate = Estimate(results.value("exposure_estimate", results.lead), possible.low, possible.high)
        whole = "by the label sample" if possible.sampled else "within this range"
        bars.append((f"Exposure among all artists: {whole}", estimate, colour_of_lead))
    if strategy and (after := results.get(results.headline, results.lead, strategy, results.round)):
        name = f"With {strategy}: {results.among}" if possible else f"Exposure with {strategy}"
        bars.append((name, after, strategy_colours(results)[strategy]))
    rows = pd.DataFrame([{"row": name, **vars(bar), "colour": colour} for name, bar, colour in bars])
    rows = rows.dropna(subset=["value", "low"], how="all").assign(end=lambda rows: np.fmax(rows["value"], rows["high"]))
    goal = lead_floor(results)
    for_lead = results.lead in floors_of(results) or results.members(PROMOTED) == results.members(results.lead)
    x = number("value", None, ".0%", domain=[0, min(1, 1.15 * max(rows["end"].max(), goal or 0, 0.1))], nice=False)
    place, colour = {"y": named_rows(rows, 18), "x": x}, {"color": {"field": "colour", "scale": None}}
    interval = place | {"x": x | {"field": "low"}, "x2": {"field": "high"}}
    label = place | {"x": x | {"field": "end"}, "text": {"field": "value", "format": ".1%"}}
    known = {"field": "value", "valid": True}
    layers = [
        pointed(layer("rule", interval, known, color=INK, strokeWidth=1.5)),
        pointed(layer("bar", interval | colour, {"not": known}, height=18, opacity=0.3)),
        layer("text", label, known, align="left", dx=5, fontSize=11),
    ]
    layers.insert(0, pointed(layer("bar", place | {"fill": colour["color"]}, known, height=18)))
    layers += reference("x", goal, "goal" if for_lead else "goal for all promoted") if goal else []
    title = f"The share of {answers.who}"
    columns = [
        Column("row", "Of"),
        Column("value", "Share", ".1%"),
        Column("low", "From", ".1%"),
        Column("high", "To", ".1%"),
    ]
    yield chart(
        "answers",
        title,
        f"In the top {results.shown}, among labelled artists unless it says otherwise. Thin lines are 95% intervals.",
        rows,
        layers,
        columns,
        52 * len(rows),
    )


def goals(answers: Answers) -> Iterator[Chart]:
    """A bar for each goal, in its worst segment. The opening chart already has a single floor for the lead group."""
    results, pick, bars = answers.results, answers.pick.strategy, []
    if results.only_tests or not overview.goals(answers):
        return
    after = {(row.goal, row.segment): row.value for row in goal_rows(results, pick)} if pick else {}
    for goal in results.record.goals:
        for row in by_shortfall(goal, goal_rows(results, "none"))[:1]:
            name = goal.text if row.segment == ALL else f"{row.segment}: {goal.text}"
            bars.append({"row": name, "now": row.value, "after": after.get(row[:2]), "wanted": row.wanted})
    rows = pd.DataFrame(bars).astype({"now": float, "after": float, "wanted": float})
    if rows["now"].isna().all():
        return
    x = number("now", "Share of the exposure", ".0%")
    place = {"y": named_rows(rows, 20), "x": x}
    layers = [
        pointed(layer("bar", place, height=14, color=PALE)),
        layer("tick", place | {"x": x | {"field": "wanted"}}, color=INK, thickness=2, size=24, opacity=1),
    ]
    caption, columns = "Grey: now. The black mark is the goal.", [Column("row", "Goal"), Column("now", "Now", ".1%")]
    if pick:
        ring: Spec = {"color": strategy_colours(results)[pick], "size": 130, "strokeWidth": 2.5, "opacity": 1}
        layers.append(layer("point", place | {"x": x | {"field": "after"}}, **ring))
        caption, columns = f"{caption} The ring: with {pick}.", [*columns, Column("after", f"With {pick}", ".1%")]
    columns.append(Column("wanted", "Wanted", ".1%"))
    yield chart("each-goal", "Each goal, where it lacks most", caption, rows, layers, columns, 56 * len(rows))


def shares(results: Results) -> Chart:
    colours, groups = group_colours(results), results.groups
    amounts: dict[str, dict[str, float]] = {
        "Listed at all" if results.only_listed else "Catalogue": {name: group.items for name, group in groups.items()},
        "Listening": {name: group.plays for name, group in groups.items()},
        "Exposure": {name: results.value("exposure_of_all", name) for name in groups},
    }
    parts = []
    for title, amount in amounts.items():
        sums = pd.Series(amount).groupby(lambda name: name if name in colours else REST).sum()
        share = (sums / sums.sum()).reindex(list(colours)).dropna()
        parts.append(pd.DataFrame({"row": title, "group": share.index, "share": share, "end": share.cumsum()}))
    rows = pd.concat(parts)
    rows = rows.assign(start=rows["end"] - rows["share"], middle=rows["end"] - rows["share"] / 2)
    rows["dark"] = rows["group"].map(colours).isin(DARK)
    place = {"y": named_rows(rows, 18), "x": number("start", None, ".0%", domain=[0, 1])}
    legend = {name: colour for name, colour in colours.items() if name in set(rows["group"])}
    labels = {
        "x": place["x"] | {"field": "middle"},
        "text": {"field": "share", "format": ".0%"},
        "color": {"condition": {"test": "datum.dark", "value": "white"}, "value": INK},
    }
    bars = place | {"x2": {"field": "end"}, "color": keyed("group", legend)}
    layers = [
        pointed(layer("bar", bars, stroke="white", strokeWidth=0.5, height=20)),
        layer("text", place | labels, {"field": "share", "gte": 0.1}, fontSize=11),
    ]
    columns = [Column("row", "Of"), Column("group", "Group"), Column("share", "Share of all", ".1%")]
    return chart(
        "groups",
        "Every group",
        "Shares of everything, the unlabelled included.",
        rows,
        layers,
        columns,
        48 * rows["row"].nunique(),
    )


def by_place(results: Results) -> Iterator[Chart]:
    table = results.table("places")
    table = table[(table["group"] == results.lead) & (table["place"] <= 2 * results.shown)]
    rows = table.groupby(["strategy", "place"], as_index=False)["share"].mean()
    encoding = {
        "x": whole_numbers("place", "Place in the list"),
        "y": number("share", "Share", ".0%", domain=[0, 1]),
        "color": keyed("strategy", strategy_colours(results)),
    }
    columns = [Column("strategy", "Strategy"), Column("place", "Place", "d"), Column("share", "Share", ".1%")]
    if rows["place"].nunique() > 1:
        title = f"Share of {results.people(results.lead)} by place"
        yield chart("places", title, "Among the labelled items at each place.", rows, lines(encoding), columns)


def concentration(results: Results) -> Chart:
    table = results.table("concentration")
    rows = table[(table["strategy"] == "none") & (table["seed"] == results.settings.seed)]
    colours = {name: colour for name, colour in group_colours(results).items() if name in set(rows["group"])}
    encoding = {
        "x": number("items", "The group's items, most exposed first", ".0%", domain=[0, 1], type="sqrt"),
        "y": number("exposure", "Share of the group's exposure", ".0%", domain=[0, 1]),
        "color": keyed("group", colours),
    }
    encoding["x"]["axis"]["values"] = [0, 0.02, 0.1, 0.25, 0.5, 1]
    caption = "With no strategy. The steeper a curve starts, the fewer items hold that group's exposure."
    columns = [
        Column("group", "Group"),
        Column("items", "Its top items", ".1%"),
        Column("exposure", "Their exposure", ".1%"),
    ]
    rows = rows.loc[rows["group"].isin(list(colours)), ["group", "items", "exposure"]]
    return chart("concentration", "Concentration within each group", caption, rows, lines(encoding), columns)


def _swept(results: Results) -> tuple[pd.DataFrame, str]:
    """The frontier, averaged over the seeds, with each point's cost as `value`; and the title of that."""
    table = results.table("frontier").dropna(subset="exposure")
    accuracy = table["ndcg_relative"].notna().any()
    table = table.assign(value=-table["ndcg_relative"] if accuracy else table["score_loss"])
    columns = ["parameter", "exposure", "effective_artists", "value"]
    rows = table.groupby(["family", "strategy"], as_index=False, sort=False)[columns].mean()
    return rows, f"Held-out accuracy lost (nDCG@{results.shown})" if accuracy else "Score given up"


def trade_off(results: Results) -> Iterator[Chart]:
    curves, cost = _swept(results)
    if curves["exposure"].nunique() < 2:
        return
    marks = []
    for strategy in results.strategies:
        priced = offline_cost(results, strategy) if strategy != "none" else ("", Estimate(0))
        if priced:
            exposure = results.value("exposure", PROMOTED, strategy, results.round)
            marks.append({"family": "", "strategy": strategy, "exposure": exposure, **vars(priced[1])})
    curves = curves[~curves["family"].isin(["breadth", "goals", "reference"])]
    # The far end of the sweep would crowd the strategies into a corner.
    curves = curves[curves["exposure"] <= max(0.6, *(mark["exposure"] + 0.15 for mark in marks))]
    rows = pd.concat([pd.DataFrame(marks), curves[["family", "strategy", "exposure", "value"]]])
    place = {
        "x": number("exposure", f"Exposure of {results.people(PROMOTED)}, among labelled", ".0%", zero=False),
        "y": number("value", cost, ".1~%"),
    }
    colour, marked = {"color": keyed("strategy", strategy_colours(results))}, equal("family", "")
    styles = {"target": [1, 0], "shift": [4, 3], "spread": [1, 2]}
    dashes = keyed("family", {name: dash for name, dash in styles.items() if name in set(rows["family"])}, legend=None)
    layers = [
        pointed(layer("point", place | colour | strategy_marks(results, 70), marked, strokeWidth=2, opacity=1)),
        layer("rule", place | colour | {"y": place["y"] | {"field": "low"}, "y2": {"field": "high"}}, marked),
        layer("line", place | {"strokeDash": dashes}, {"not": marked}, color=GREY, strokeWidth=1.2),
        pointed(layer("circle", place, {"not": marked}, color=GREY, size=10)),
    ]
    dotted = ", spread (dotted)" if "spread" in set(rows["family"]) else ""
    caption = f"Lower is cheaper. Grey: other settings of target (solid){dotted} and shift (dashed)."
    columns = [Column("strategy", "Strategy"), Column("exposure", "Exposure", ".1%"), *with_interval(cost, ".1%")]
    yield chart("trade-off", "The price of exposure", caption, rows, layers, columns, 220)


def goals_price(results: Results) -> Iterator[Chart]:
    rows, cost = _swept(results)
    rows = rows[rows["family"] == "goals"]
    if rows["value"].nunique() < 2:
        return
    place = {"x": number("parameter", "Part of the way to the goals", ".0%"), "y": number("value", cost, ".1~%")}
    layers = [pointed(layer("circle", place, color=INK, size=60, opacity=1)), layer("line", place, color=INK)]
    caption = "Under target, with every goal moved alike from where the lists stand now."
    columns = [Column("parameter", "Part of the way", ".0%"), Column("value", cost, ".2%")]
    yield chart("goals", "The price of the goals", caption, rows[["parameter", "value"]], layers, columns, 220)


def breadth(results: Results) -> Iterator[Chart]:
    rows, cost = _swept(results)
    rows = rows[rows["family"] == "breadth"].assign(label=lambda rows: rows["parameter"].map("S = {:g}".format))
    if rows["effective_artists"].nunique() < 2:
        return
    title = f"Effective number of {results.people(PROMOTED).replace('the promoted groups', 'promoted artists')}"
    place = {
        "x": number("effective_artists", title, ",.0f", zero=False, padding=44),
        "y": number("value", cost, ".1~%"),
    }
    layers = [
        pointed(layer("circle", place, color=lead_colour(results), size=60, opacity=1)),
        layer("line", place | {"order": {"field": "parameter"}}, color=lead_colour(results)),
        layer("text", place | {"text": {"field": "label"}}, dx=-6, dy=-11, align="right", fontSize=11),
    ]
    caption = "All are fitted to the same goal. The stronger spread's S, the more artists share it; S = 0 is target."
    columns = [Column("strategy", "Strategy"), Column("effective_artists", title, ",.1f"), Column("value", cost, ".1%")]
    yield chart("breadth", "The price of breadth", caption, rows, layers, columns, 220)
