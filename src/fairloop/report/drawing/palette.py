"""One colour for each thing, on every chart. Most are from the colour-blind-safe sets of Okabe, Ito and Tol."""

from collections.abc import Sequence
from itertools import cycle

from fairloop.core.groups import UNLABELLED
from fairloop.report.facts.results import Results

INK, GREY, PALE = "#222222", "#767676", "#d0d0d0"
DARK = "#762a83", "#8c510a", "#004d40", GREY  # those that need white text
REST = "all other groups"
_GROUPS = ("#762a83", "#e69f00", "#009e73", "#8c510a", "#f0e442", "#004d40")
_GENDERS = dict(zip(("female", "male", "non-binary", "other", "mixed"), _GROUPS, strict=False))
_STRATEGIES = ("#d55e00", "#44aa99", "#661100", "#ccbb44", "#117733", "#a98fd0", "#b8b8b8")
_WORLDS = ("#08306b", "#56b4e9", "#cc79a7", "#0072b2", "#ee3377", "#8fa3ad")
_SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-right", "triangle-left")


def group_colours(results: Results) -> dict[str, str]:
    """The promoted groups first. Past six groups, colours cannot be told apart, and the smallest share one."""
    names = [name for name in results.groups if name != UNLABELLED]
    names.sort(
        key=lambda name: (
            not results.groups[name].labelled,
            not results.groups[name].promoted,
            -results.groups[name].items,
        )
    )
    if results.data.attribute == "gender":
        colours = {name: _GENDERS[name] for name in names}
    else:
        colours = dict(zip(names, _GROUPS, strict=False)) | ({REST: GREY} if len(names) > len(_GROUPS) else {})
    return colours | ({UNLABELLED: PALE} if results.groups[UNLABELLED].items else {})


def strategy_colours(results: Results) -> dict[str, str]:
    return in_turn(results.strategies)


def in_turn(names: Sequence[str]) -> dict[str, str]:
    """The first is what the others are compared with."""
    return {names[0]: INK} | dict(zip(names[1:], cycle(_STRATEGIES)))


def world_colours(names: Sequence[str]) -> dict[str, str]:
    """Also for models and surfaces. None of these is the colour of a strategy or a group."""
    return dict(zip(names, cycle(_WORLDS)))


def lead_colour(results: Results) -> str:
    return group_colours(results).get(results.lead, _GROUPS[0])


def strategy_shapes(results: Results) -> dict[str, str]:
    """Shapes repeat what the colours say, for print in grey."""
    return dict(zip(results.strategies, cycle(_SHAPES)))
