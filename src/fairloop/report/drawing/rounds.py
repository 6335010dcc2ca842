"""The charts of a simulation: metrics by round. The figures of both papers are among them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairloop.core.groups import ALL
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from fairloop.report.drawing.charts import strategy_marks
from fairloop.report.drawing.palette import strategy_colours
from fairloop.report.drawing.vega import (
    Chart,
    Column,
    chart,
    equal,
    keyed,
    layer,
    lines,
    number,
    reference,
    whole_numbers,
)
from fairloop.report.facts.results import Results

_LEAST_CHANGE = 0.05  # of its size; a measure that moves less says nothing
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
    # A paper's figures are all drawn, since a level line is a finding there.
    if not (
        results.settings.protocol
        or name.startswith(("exposure", "newcomers"))
        or np.ptp(rows["value"]) > _LEAST_CHANGE * rows["value"].abs().max()
    ):
        return
    rows = rows.assign(lists=rows["stage"].map({"shown": "as shown", "organic": "before re-ranking"}))
    y = number("value", axis, style, zero=False)
    series = {"x": whole_numbers("round", "Round"), "y": y, "color": keyed("strategy", strategy_colours(results))}
    dashes = keyed("stage", {"shown": [1, 0], "organic": [4, 3]}, legend=None)
    band = {"y": y | {"field": "least"}, "y2": {"field": "greatest"}, "detail": {"field": "stage"}}
    layers = [
        layer("point", series | strategy_marks(results, 20), equal("stage", "shown"), strokeWidth=1.2, opacity=1),
        layer("area", series | band, opacity=0.16),
        *lines(series | {"strokeDash": dashes}, strokeWidth=1.5),
    ]
    layers += (
        reference("x", results.last_applied + 0.5, "withdrawn") if results.last_applied < results.last_round else []
    )
    layers += reference("y", level[1], level[0]) if level and not np.isnan(level[1]) else []
    exact = style.replace(".1~%", ".1%")
    columns = [
        Column("strategy", "Strategy"),
        Column("lists", "Lists"),
        Column("round", "Round", "d"),
        Column("value", axis, exact),
    ]
    if results.settings.seeds > 1:
        columns += [Column("least", "Lowest seed", exact), Column("greatest", "Highest seed", exact)]
    yield chart(
        name,
        title + results.under_model,
        caption
        + (" Dashed: before re-ranking." if both else "")
        + (" Bands span the seeds." if results.settings.seeds > 1 else ""),
        rows,
        layers,
        columns,
    )


def loop_charts(results: Results) -> Iterator[Chart]:
    k, deep, lead, who = results.shown, results.deepest, results.lead, results.people(results.lead)

    def plain(
        metric: str, group: str, at: int, title: str, axis: str, style: str, level: tuple[str, float] | None = None
    ) -> Iterator[Chart]:
        about = METRICS[metric].about if metric in METRICS else OVER_ITEMS[metric]
        name = "-".join([metric.replace("_", "-"), *([group] if group != ALL else []), "by-round"])
        return by_round(results, name, title, about, axis, style, results.rows(metric, group, at), level)

    yield from plain("exposure", lead, k, f"Exposure of {who}", f"Exposure@{k}, among labelled", ".1~%")
    yield from plain("newcomers", ALL, k, "Exposure of newcomers", "Share of all exposure", ".1~%")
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
