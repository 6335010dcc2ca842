"""The charts of round 0: who gets the exposure, where in the list, how evenly, and at what price."""

from collections.abc import Iterator

import pandas as pd

from fairloop.core.groups import ALL, PROMOTED
from fairloop.report.palette import GREY, INK, REST, group_colours, strategy_colours, strategy_shapes
from fairloop.report.results import Results
from fairloop.report.vega import Chart, chart, equal, faded, keyed, layer, number, tooltip


def shares(results: Results, of_all: bool) -> Chart:
    colours = group_colours(results)
    names = [name for name, group in results.groups.items() if of_all or group.labelled]
    amounts: dict[str, dict[str, float]] = {
        "Listed at all" if results.only_listed else "Catalogue": {name: results.groups[name].items for name in names},
        "Listening": {name: results.groups[name].plays for name in names},
    }
    for strategy in results.strategies:
        title = "Exposure" if strategy == "none" else f"with {strategy}"
        amounts[title] = {name: results.value("exposure_of_all", name, strategy, results.round) for name in names}
    parts = []
    for title, amount in amounts.items():
        sums = pd.Series(amount).groupby(lambda name: name if name in colours else REST).sum()
        share = (sums / sums.sum()).reindex(list(colours)).dropna()
        parts.append(pd.DataFrame({"of": title, "group": share.index, "share": share, "end": share.cumsum()}))
    rows = pd.concat(parts).eval("start = end - share").eval("middle = end - share / 2")
    rows["dark"] = rows["group"].map(colours).isin(["#762a83", "#8c510a", "#004d40", GREY])
    y = {
        "field": "of",
        "type": "nominal",
        "sort": None,
        "title": None,
        "axis": {"labelLimit": 105, "ticks": False, "domain": False, "labelPadding": 6},
    }
    x = number("start", "Share of everything" if of_all else "Share of what is labelled", ".0%", domain=[0, 1])
    legend = {name: colour for name, colour in colours.items() if name in set(rows["group"])}
    bars = {
        "y": y,
        "x": x,
        "x2": {"field": "end"},
        "color": keyed("group", legend),
        "opacity": faded(),
        "tooltip": tooltip("of", "group", share=".1%"),
    }
    labels = {
        "y": y,
        "x": {**x, "field": "middle"},
        "text": {"field": "share", "format": ".0%"},
        "opacity": faded(),
        "color": {"condition": {"test": "datum.dark", "value": "white"}, "value": INK},
    }
    layers = [
        layer("bar", bars, stroke="white", strokeWidth=0.5, height={"band": 0.8}),
        layer("text", labels, {"field": "share", "gte": 0.1}, fontSize=10),
    ]
    known = "Items listed" if results.only_listed else "Items in the catalogue, plays,"
    caption = f"{known} and exposure in the top {results.shown}."
    title = "Items and exposure" if results.only_listed else "Catalogue, listening and exposure"
    if of_all:
        return chart("groups-of-all", "Everything, the unlabelled included", caption, rows, layers, 27 * len(amounts))
    return chart("groups", title, caption, rows, layers, 27 * len(amounts))


def by_place(results: Results) -> Iterator[Chart]:
    table = results.table("places").groupby(["strategy", "group", "place"], as_index=False)["share"].mean()
    colours = {
        name: colour
        for name, colour in group_colours(results).items()
        if name != REST and results.groups[name].labelled
    }
    own = table[(table["strategy"] == "none") & table["group"].isin(list(colours))]
    lead = table[(table["group"] == results.lead) & (table["place"] <= 2 * results.shown)]
    for name, title, caption, rows, colour in (
        (
            "places",
            "Each group's share by place",
            "Among the labelled items at each place of the recommender's own lists.",
            own,
            keyed("group", colours),
        ),
        (
            "places-by-strategy",
            f"Share of {results.people(results.lead)} by place",
            "Among the labelled items at each place, under each strategy in round 0.",
            lead,
            keyed("strategy", strategy_colours(results)),
        ),
    ):
        x = number("place", "Place in the list", "d", nice=False, zero=False)
        x["axis"]["tickMinStep"] = 1
        encoding = {"x": x, "y": number("share", "Share", ".0%", domain=[0, 1]), "color": colour, "opacity": faded()}
        hover = layer(
            "circle",
            {**encoding, "opacity": {"value": 0}, "tooltip": tooltip(colour["field"], place="d", share=".1%")},
            size=80,
        )
        if len(rows) and (name == "places" or len(results.strategies) > 1):
            yield chart(name, title, caption, rows, [layer("line", encoding), hover])


def concentration(results: Results) -> Chart:
    colours = {name: colour for name, colour in group_colours(results).items() if name != REST}
    table = results.table("concentration")
    rows = table[
        (table["strategy"] == "none") & (table["seed"] == results.settings.seed) & table["group"].isin(list(colours))
    ]
    encoding = {
        "x": number("items", "The group's items, most exposed first", ".0%", domain=[0, 1], type="sqrt"),
        "y": number("exposure", "Share of the group's exposure", ".0%", domain=[0, 1]),
        "color": keyed("group", colours),
        "opacity": faded(),
    }
    encoding["x"]["axis"]["values"] = [0, 0.02, 0.1, 0.25, 0.5, 1]
    hover = layer(
        "circle",
        {**encoding, "opacity": {"value": 0}, "tooltip": tooltip("group", items=".1%", exposure=".1%")},
        size=80,
    )
    caption = "With no strategy. The steeper a curve starts, the fewer items hold that group's exposure."
    return chart(
        "concentration",
        "Concentration within each group",
        caption,
        rows[["group", "items", "exposure"]],
        [layer("line", encoding), hover],
    )


def trade_off(results: Results) -> Iterator[Chart]:
    table = results.table("frontier").dropna(subset="exposure").query("family in ('target', 'shift')")
    if table.empty:
        return
    accuracy = table["ndcg_relative"].notna().any()
    table = table.assign(change=table["ndcg_relative"] if accuracy else -table["score_loss"])
    curves = (
        table.groupby(["family", "strategy"], as_index=False)[["exposure", "change"]]
        .mean()
        .rename(columns={"strategy": "setting"})
    )
    marks = []
    for strategy in results.strategies:
        ndcg = results.change("ndcg", ALL, strategy, 0, relative=True)
        change = (
            -results.value("score_loss", ALL, strategy)
            if not accuracy or strategy == "none"
            else ndcg.value
            if ndcg
            else None
        )
        marks.append(
            {
                "family": "",
                "strategy": strategy,
                "exposure": results.value("exposure", PROMOTED, strategy),
                "change": change,
                "low": ndcg and ndcg.low,
                "high": ndcg and ndcg.high,
            }
        )
    rows = pd.concat([curves, pd.DataFrame(marks)])
    place = {
        "x": number("exposure", "Exposure of the promoted groups, among labelled", ".0%", zero=False),
        "y": number("change", f"Change in nDCG@{results.shown}" if accuracy else "Change in score", ".1~%"),
    }
    colour, marked = ({"color": keyed("strategy", strategy_colours(results)), "opacity": faded()}, equal("family", ""))
    swept = {"not": marked}
    dashes = keyed(
        "family",
        {"target": [1, 0], "shift": [4, 3]},
        legend={
            "symbolType": "stroke",
            "symbolStrokeColor": GREY,
            "symbolSize": 300,
            "labelExpr": "'any ' + datum.label",
        },
    )
    numbers = {"exposure": ".1%", "change": "+.1%"}
    layers = [
        layer(
            "point",
            {
                **place,
                **colour,
                "shape": keyed("strategy", strategy_shapes(results)),
                "tooltip": tooltip("strategy", **numbers),
            },
            marked,
            filled=True,
            size=90,
        ),
        layer("line", {**place, "strokeDash": dashes}, swept, color=GREY, strokeWidth=1.5),
        layer("circle", {**place, "tooltip": tooltip("setting", **numbers)}, swept, color=GREY, size=14),
    ]
    caption = "The curves sweep target and shift in round 0; at the same exposure, higher is cheaper."
    if rows["low"].notna().any():
        interval = {"y": {**place["y"], "field": "low"}, "y2": {"field": "high"}}
        layers.append(layer("rule", {**place, **colour, **interval}, marked))
        caption += " Bars are 95% intervals."
    yield chart("trade-off", "The price of exposure", caption, rows, layers, 220)


def audit_charts(results: Results) -> Iterator[Chart]:
    if results.get("exposure", PROMOTED):
        yield shares(results, of_all=False)
    if any(group.items and not group.labelled for group in results.groups.values()):
        yield shares(results, of_all=True)
    yield from trade_off(results)
    yield from by_place(results)
    yield concentration(results)
