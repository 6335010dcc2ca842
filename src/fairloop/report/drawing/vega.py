"""The pieces of a Vega-Lite spec that all charts share. One spec serves the page and the figure files.

Users' text only ever goes into data and scale domains, never into a field name or an expression.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from fairloop.report.drawing.palette import GREY, INK

Spec = dict[str, Any]
FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
_CONFIG = {
    "font": FONT,
    "background": "white",
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#ececec",
        "domainColor": "#999999",
        "tickColor": "#999999",
        "labelColor": INK,
        "labelFontSize": 11,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titlePadding": 6,
    },
    "axisQuantitative": {"tickCount": 5},
    "legend": {
        "orient": "bottom",
        "title": None,
        "columns": 2,
        "labelFontSize": 11,
        "labelLimit": 140,
        "symbolOpacity": 1,
        "offset": 8,
        "layout": {"bottom": {"direction": "vertical", "margin": 4}},
    },
}


class Column(NamedTuple):
    """A field as the tooltip and the table of values show it."""

    field: str
    title: str
    style: str = ""  # a d3 format; none for text


INTERVAL = "95% from", "to"


@dataclass(frozen=True, eq=False)
class Chart:
    name: str  # of its files
    title: str
    caption: str
    spec: Spec
    columns: Sequence[Column]
    series: str | None  # the field that the legend is of
    legend: Mapping[str, str]  # each series' colour

    @property
    def for_page(self) -> Spec:
        """The page has a legend of its own, which a keyboard can use, and which sets `hidden`."""
        spec = self.spec | {
            "config": _CONFIG | {"legend": {"disable": True}},
            "params": [{"name": "hidden", "value": []}],
        }
        hiding = {"transform": [{"filter": f"indexof(hidden, datum.{self.series}) < 0"}]} if self.series else {}
        return {"spec": spec | hiding, "columns": self.columns}


def chart(
    name: str,
    title: str,
    caption: str,
    rows: pd.DataFrame,
    layers: list[Spec],
    columns: Sequence[Column],
    height: int = 200,
) -> Chart:
    """The first layer's colours are the legend."""
    colour = layers[0]["encoding"].get("color", {})
    legend = dict(zip(*colour["scale"].values(), strict=True)) if "scale" in colour and "legend" not in colour else {}
    rounded = rows.round(6).astype(object)
    spec = {
        "data": {"values": rounded.where(rounded.notna(), None).to_dict("records")},
        "layer": [
            spec | {"name": f"{spec['name']}{place}"} if "name" in spec else spec for place, spec in enumerate(layers)
        ],
        "height": height,
        "autosize": {"type": "fit-x", "contains": "padding"},
        "config": _CONFIG,
    }
    return Chart(name, title, caption, spec, columns, colour["field"] if legend else None, legend)


def keyed(field: str, mapping: Mapping[str, Any], **more: Any) -> Spec:
    scale = {"domain": list(mapping), "range": list(mapping.values())}
    return {"field": field, "type": "nominal", "scale": scale, **more}


def number(field: str, title: str | None, style: str, **scale: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, "axis": {"format": style}, "scale": scale}


def whole_numbers(field: str, title: str) -> Spec:
    axis = {"format": "d", "tickMinStep": 1, "grid": False}
    return number(field, title, "d", nice=False, zero=False) | {"axis": axis}


def named_rows(rows: pd.DataFrame, above: int, grid: bool = False) -> Spec:
    """Each name stands above its row, so that a long one fits a narrow screen."""
    axis = {"labelAlign": "left", "labelPadding": -2, "labelOffset": -above, "labelLimit": 320, "ticks": False}
    order = {"domain": list(rows["row"].unique())}
    return {
        "field": "row",
        "type": "nominal",
        "scale": order,
        "title": None,
        "axis": axis | {"domain": False, "grid": grid},
    }


def layer(mark: str, encoding: Spec, where: Spec | None = None, **style: Any) -> Spec:
    return {"mark": {"type": mark, **style}, "encoding": encoding} | (
        {"transform": [{"filter": where}]} if where else {}
    )


def pointed(mark: Spec) -> Spec:
    """The pointer is answered by the nearest mark of such layers."""
    return mark | {"name": "pointed"}


def lines(encoding: Spec, **style: Any) -> list[Spec]:
    points = {name: value for name, value in encoding.items() if not name.startswith("stroke")}
    return [layer("line", encoding, **style), pointed(layer("circle", points, opacity=0))]


def reference(axis: str, value: float, text: str) -> list[Spec]:
    """A named line across the chart."""
    at = {axis: {"datum": value, "type": "quantitative"}}
    place: Spec = {"y": -7} if axis == "x" else {"x": "width", "align": "right", "dy": 8}
    marks = [layer("rule", at, color=GREY, strokeDash=[3, 2])]
    marks += [layer("text", at, text=text, color=GREY, fontSize=11, **place)] if text else []
    return [mark | {"data": {"values": [{}]}} for mark in marks]


def dots(rows: pd.DataFrame, x: Spec, colour: Spec | None = None, label: str = "") -> tuple[list[Spec], int]:
    """The layers and the height for a `value` with its interval in each `row`. `label` is a format to write it in."""
    place = {"y": named_rows(rows, 11, grid=True), "x": x, "color": colour or {"value": INK}}
    interval = place | {"x": x | {"field": "low"}, "x2": {"field": "high"}}
    layers = [pointed(layer("circle", place, size=60, opacity=1)), layer("rule", interval, strokeWidth=2)]
    if label:
        written = {"x": x | {"field": "low"}, "text": {"field": "value", "format": label}}
        layers.append(layer("text", place | written, align="right", dx=-8, dy=1, fontSize=11))
    return layers, 8 + 34 * rows["row"].nunique()


def with_interval(title: str, style: str) -> list[Column]:
    return [Column("value", title, style), Column("low", INTERVAL[0], style), Column("high", INTERVAL[1], style)]


def equal(field: str, value: Any) -> Spec:
    return {"field": field, "equal": value}
