"""The pieces of a Vega-Lite spec that all charts share. One spec serves the page and the figure files.

Users' text only ever goes into data and scale domains, never into a field name or an expression.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairloop.report.palette import INK

Spec = dict[str, Any]
FONT = "Helvetica, Arial, Liberation Sans, sans-serif"


@dataclass(frozen=True, eq=False)
class Chart:
    name: str  # of its files
    title: str
    caption: str
    spec: Spec


def chart(name: str, title: str, caption: str, rows: pd.DataFrame, layers: list[Spec], height: Any = 200) -> Chart:
    """The first layer's colour legend hides and shows its series, in every layer that has `faded`."""
    field = layers[0]["encoding"]["color"]["field"]
    layers[0]["params"] = [
        {"name": "hidden", "select": {"type": "point", "fields": [field], "toggle": "true"}, "bind": "legend"}
    ]
    rounded = rows.round(6).astype(object)
    config = {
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
            "columns": 3,
            "labelFontSize": 11,
            "labelLimit": 95,
            "symbolOpacity": 1,
            "offset": 8,
            "unselectedOpacity": 1,
            "layout": {"bottom": {"direction": "vertical", "margin": 4}},
        },
    }
    spec = {
        "data": {"values": rounded.where(rounded.notna(), None).to_dict("records")},
        "layer": layers,
        "height": height,
        "autosize": {"type": "fit-x", "contains": "padding"},
        "config": config,
    }
    return Chart(name, title, caption, spec)


def faded(opacity: float = 1) -> Spec:
    return {"condition": {"param": "hidden", "empty": False, "value": 0.06 * opacity}, "value": opacity}


def keyed(field: str, mapping: Mapping[str, Any], **more: Any) -> Spec:
    return {
        "field": field,
        "type": "nominal",
        "scale": {"domain": list(mapping), "range": list(mapping.values())},
        **more,
    }


def number(field: str, title: str | None, style: str, **scale: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, "axis": {"format": style}, "scale": scale}


def tooltip(*texts: str, **numbers: str) -> list[Spec]:
    return [{"field": field, "type": "nominal"} for field in texts] + [
        {"field": field, "type": "quantitative", "format": style} for field, style in numbers.items()
    ]


def layer(mark: str, encoding: Spec, where: Spec | None = None, **style: Any) -> Spec:
    return {"mark": {"type": mark, **style}, "encoding": encoding} | (
        {"transform": [{"filter": where}]} if where else {}
    )


def equal(field: str, value: Any) -> Spec:
    return {"field": field, "equal": value}
