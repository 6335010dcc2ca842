"""What a log's clicks say, and what a model of them forecasts: in words, and as a chart."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fairloop.core.groups import ALL
from fairloop.core.names import first_few
from fairloop.report.drawing.palette import world_colours
from fairloop.report.drawing.vega import Chart, Column, chart, keyed, layer, lines, number, whole_numbers, with_interval
from fairloop.report.facts.findings import goes_by_clicks
from fairloop.report.facts.results import Results, capital, percent, whole_percent

_MOVED = 0.02  # of the exposure; a learned curve that moves the headline by more is told of
_OUTSIDE = 0.1  # of the attention; so is a forecast of which more lies outside its log
_SURFACES = 7  # in the chart, or in a sentence
_BASES = {
    "listeners and items": "the same listeners seeing the same items at different places",
    "items and scores": "the same items at different places, with their scores and the listeners allowed for",
    "items": (
        "the same items at different places. The log has no scores, so where an item is placed higher for the "
        "listeners whom it suits, the curve is too steep"
    ),
}


def answer(results: Results, strategy: str | None) -> str:
    """Short, for the opening. `strategy` is the pick."""
    return " ".join([*_of_log(results), *_of_forecast(results, strategy or "none")])


def _of_log(results: Results) -> Iterator[str]:
    clicks, who = results.record.clicks, results.people(results.lead)
    if not clicks or results.model != results.record.models[0]:
        return
    if unlearned := [lesson for lesson in clicks.lessons if not lesson.basis]:
        first, more = unlearned[0], (f" and {len(unlearned) - 1} more" if len(unlearned) > 1 else "")
        where = "this log" if first.surface == ALL else first.surface
        yield f"No curve of attention for {where}{more}: {first.why_not}."
    if clicks.exposure and abs(clicks.exposure[1] - clicks.exposure[0]) > _MOVED:
        among = ", among labelled artists" if results.missing > 0 else ""
        yield f"By the attention that the clicks show, {who} get {percent(clicks.exposure[1])}{among}."
    if clicks.appeal:
        _, low, high = clicks.appeal
        span = f"{low:.2f} to {high:.2f} times as often"
        if low <= 1 <= high:
            yield f"At equal places, {who} are not clearly clicked more or less: {span}."
        else:
            yield f"At equal places, {who} are clicked {'less' if high < 1 else 'more'} than others: {span}."


def _of_forecast(results: Results, strategy: str) -> Iterator[str]:
    outside = results.value("outside_log", ALL, strategy, results.round)
    if math.isnan(outside):
        return
    if not goes_by_clicks(results):
        unseen = whole_percent(results.value("outside_log"))
        yield f"No cost in clicks: {unseen} of the attention goes to scores, places or surfaces that the log lacked."
    elif outside > _OUTSIDE:
        yield f"Treat the cost with care: {whole_percent(outside)} of the attention lies outside what the log had."


def lessons(results: Results) -> Iterator[str]:
    """What each surface's curve rests on, or why it has none."""
    clicks = results.record.clicks
    surfaces = defaultdict(list)
    for surface, basis, why_not in clicks.lessons if clicks else ():
        lesson = f"the curve comes from {_BASES[basis]}" if basis else f"there is no curve: {why_not}"
        surfaces[lesson].append("all lists" if surface == ALL else surface)
    for lesson, names in surfaces.items():
        yield f"For {first_few(names, _SURFACES)}, {lesson}."
    if clicks and clicks.exposure:
        as_run, as_learned = map(percent, clicks.exposure)
        yield (
            f"Among labelled artists, {results.people(results.lead)} get {as_learned} of the attention that this log "
            f"shows, and {as_run} of that which the run was given ({results.record.attention})."
        )
    if rates := _rates(results):
        yield rates


def _rates(results: Results) -> str:
    share = results.get("click_share", results.lead)
    who = capital(results.people(results.lead))
    return f"{who} get {percent(share.value)} of the clicks on labelled artists." if share else ""


def curves(results: Results) -> Iterator[Chart]:
    if not results.record.clicks or (rows := results.run.tables["attention"]).empty:
        return
    surfaces = list(rows["surface"].unique())
    rows = rows[rows["surface"].isin(surfaces[:_SURFACES])].rename(columns={"weight": "value"})
    place = {
        "x": whole_numbers("rank", "Place in the list"),
        "y": number("value", "Attention, with the first place at 1", ".1f"),
        "color": keyed("surface", world_colours(surfaces[:_SURFACES])),
    }
    band = place | {"y": place["y"] | {"field": "low"}, "y2": {"field": "high"}}
    caption = "Learned from the clicks. Bands are 95% intervals."
    caption += f" The first {_SURFACES} of {len(surfaces)} surfaces." if len(surfaces) > _SURFACES else ""
    columns = [Column("surface", "Surface"), Column("rank", "Place", "d"), *with_interval("Attention", ".2f")]
    layers = [*lines(place), layer("area", band, opacity=0.15)]
    yield chart("attention", "The attention of each place", caption, rows, layers, columns)


def as_json(results: Results) -> dict[str, Any] | None:
    if not (clicks := results.record.clicks):
        return None
    return {
        "lessons": clicks.lessons,
        "attention": results.run.tables["attention"].to_dict("records"),
        "exposure": clicks.exposure and dict(zip(("as_run", "as_learned"), clicks.exposure, strict=True)),
        "at_equal_places": clicks.appeal and dict(zip(("value", "low", "high"), clicks.appeal, strict=True)),
    }
