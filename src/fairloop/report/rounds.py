"""The charts of a simulation: metrics by round. The figures of both papers are among them."""

from collections.abc import Iterator

import pandas as pd

from fairloop.core.groups import ALL
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from fairloop.report.palette import GREY, strategy_colours, strategy_shapes
from fairloop.report.results import Results
from fairloop.report.vega import Chart, chart, equal, faded, keyed, layer, number, tooltip

_KEYS = ["strategy", "stage", "seed", "round"]


def by_round(
    results: Results,
    name: str,
    title: str,
    caption: str,
    axis: str,
    style: str,
    values: pd.DataFrame,
    level: tuple[str, float] | None = None,
) -> Iterator[Chart]:
    """Shown and organic lists, with the range over seeds. `level` is a named line across the chart."""
    if values.empty:
        return
    rows = values.groupby(["strategy", "stage", "round"], as_index=False)["value"].agg(
        value="mean", least="min", greatest="max"
    )
    stages = rows.pivot(index=["strategy", "round"], columns="stage", values="value")
    both = "organic" in stages and not stages["organic"].equals(stages["shown"])
    rows = rows if both else rows[rows["stage"] == "shown"]
    x = number("round", "Round", "d", nice=False)
    x["axis"] |= {"tickMinStep": 1, "grid": False}
    y, shown = number("value", axis, style, zero=False), equal("stage", "shown")
    series = {"x": x, "y": y, "color": keyed("strategy", strategy_colours(results)), "opacity": faded()}
    legend = {"symbolType": "stroke", "symbolStrokeColor": GREY, "symbolSize": 300} if both else None
    details = tooltip(
        "strategy", "stage", round="d", **dict.fromkeys(("value", "least", "greatest"), style.replace(".1~%", ".1%"))
    )
    layers = [
        layer(
            "point",
            {**series, "shape": keyed("strategy", strategy_shapes(results)), "tooltip": details},
            shown,
            filled=True,
            size=26,
        ),
        layer(
            "area",
            {
                **series,
                "y": {**y, "field": "least"},
                "y2": {"field": "greatest"},
                "detail": {"field": "stage"},
                "opacity": faded(0.16),
            },
        ),
        layer(
            "line",
            {
                **series,
                "strokeDash": keyed("stage", {"shown": [1, 0], "organic": [4, 3]}, legend=legend),
                "tooltip": details,
            },
            strokeWidth=1.5,
        ),
    ]
    if results.last_applied < results.last_round:
        at = {"x": {"datum": results.last_applied + 0.5, "type": "quantitative"}}
        marks = (
            layer("rule", at, color=GREY, strokeDash=[2, 2]),
            layer("text", at, text="withdrawn", y=-7, color=GREY, fontSize=10),
        )
        layers += [mark | {"data": {"values": [{}]}} for mark in marks]
    if level and level[1] == level[1]:
        at = {"y": {"datum": level[1], "type": "quantitative"}}
        marks = (
            layer("rule", at, color=GREY),
            layer("text", at, text=level[0], x="width", align="right", dy=8, color=GREY, fontSize=10),
        )
        layers += [mark | {"data": {"values": [{}]}} for mark in marks]
    yield chart(name, title, caption, rows, layers)


def loop_charts(results: Results) -> Iterator[Chart]:
    k, deep, lead, who = results.shown, results.deepest, results.lead, results.people(results.lead)

    def plain(
        metric: str, group: str, at: int, title: str, axis: str, style: str, level: tuple[str, float] | None = None
    ) -> Iterator[Chart]:
        about = METRICS[metric].about if metric in METRICS else OVER_ITEMS[metric]
        name = "-".join([metric.replace("_", "-"), *([group] if group != ALL else []), "by-round"])
        return by_round(results, name, title, about, axis, style, results.rows(metric, group, at), level)

    yield from plain("exposure", lead, k, f"Exposure of {who}", f"Exposure@{k}, among labelled", ".1~%")
    yield from plain("discovered", ALL, k, "Discovery", "Held-out items heard", ".1~%")
    yield from plain("ndcg", ALL, k, "Accuracy", f"nDCG@{k}", ".3f")
    yield from plain("listened_share", lead, k, f"Listening to {who}", "Share of labelled plays", ".1~%")
    listened = "listened", results.value("test_share" if results.get("test_share", lead) else "history_share", lead)
    yield from plain("share", lead, deep, f"Share of {who}", f"Share@{deep}, among labelled", ".1~%", listened)
    yield from plain("first_position", lead, deep, f"First position of {who}", "Place, from 0", ".1f")
    if lead == "female" and "male" in results.groups:
        yield from plain("first_position", "male", deep, "First position of men", "Place, from 0", ".1f")
        women, men = (
            results.rows("first_position", group, deep).set_index(_KEYS)["value"] for group in ("female", "male")
        )
        caption = "The first woman's place minus the first man's; 0 is even."
        yield from by_round(
            results,
            "first-position-gap-by-round",
            "The gap in first position",
            caption,
            "Places",
            ".1f",
            (women - men).reset_index(),
        )
    yield from plain("map", ALL, k, "Mean average precision", f"MAP@{k}", ".3f")
    yield from plain("precision", ALL, k, "Precision", f"Precision@{k}", ".3f")
    yield from plain("coverage", ALL, k, "Coverage", f"Items in a top {k}", ",.0f")
    yield from plain("coverage", lead, deep, f"Coverage of {who}", f"Items in a top {deep}", ",.0f")
    yield from plain("gini", ALL, deep, "Concentration", f"Gini@{deep}", ".3f")
    yield from (
        plain("repeated", ALL, k, "Repetition", f"Already heard, of the top {k}", ".0%")
        if results.settings.exclude != "heard"
        else ()
    )
    moved = results.rows("moved")
    yield from by_round(
        results,
        "moved-by-round",
        "Items moved",
        METRICS["moved"].about,
        f"Brought into the top {k}",
        ".2f",
        moved[moved["stage"] == "shown"],
    )
