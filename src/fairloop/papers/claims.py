"""What the papers say of their figures, whose data they do not give. Each claim names the test we chose."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from fairloop.core.groups import ALL
from fairloop.papers.published import Figures, points_added


@dataclass(frozen=True)
class Claim:
    where: str
    what: str
    holds: Callable[[Figures], bool]


def _rise(curve: pd.Series, until: int | None = None) -> float:
    """From round 0 to the last. It raises KeyError for a run of one round."""
    return float(curve[min(until or len(curve), max(1, len(curve) - 1))] - curve[0])


def _gap(f: Figures, strategy: str) -> float:
    women, men = (f.curve("first_position", 100, group, strategy).iloc[-1] for group in ("female", "male"))
    return float(women - men)


def _women(f: Figures, metric: str, strategy: str) -> float:
    return f.mean(metric, 100, "female", strategy)


_SHIFTS = ("none", "shift:5", "shift:7", "shift:10", "shift:20")
CLAIMS_2021 = (
    Claim(
        "Figure 1a",
        "A larger shift leaves a smaller gap in first position, by the last round",
        lambda f: all(_gap(f, a) > _gap(f, b) for a, b in pairwise(_SHIFTS)),
    ),
    Claim(
        "Figure 1a",
        "shift:7 evens out the first positions (within 1 place in the last round)",
        lambda f: abs(_gap(f, "shift:7")) <= 1,
    ),
    Claim(
        "Figure 1b",
        "shift:7 adds almost 2 points to the women's share (1.5 to 2)",
        lambda f: 1.5 <= points_added(f, "shift:7") <= 2,
    ),
    Claim("Figure 1b", "shift:20 adds more than 6 points", lambda f: points_added(f, "shift:20") > 6),
    Claim(
        "Section 5.3",
        "Fewer items need moving as the rounds go on (men in the organic top 10, every shift)",
        lambda f: all(_rise(f.curve("share", 10, "male", s, stage="organic")) < 0 for s in _SHIFTS[1:]),
    ),
)

_MAIN = ("none", "move-first", "balanced", "combined")
_EVERY = (*_MAIN, "div1", "div2")
_RANKING = ("ndcg", "map")


def _level(f: Figures, metric: str, within: float) -> bool:
    curves = [f.curve(metric, 100, "female", strategy) for strategy in _EVERY]
    return all(max(abs(_rise(curve)), curve.max() - curve.min()) <= within for curve in curves)


def _ahead(f: Figures, metric: str) -> pd.Series:
    return f.curve(metric, 10, ALL, "combined") - f.curve(metric, 10, ALL, "balanced")


CLAIMS_2023 = (
    Claim(
        "Figures 1, 2",
        "Every strategy costs nDCG@10 and MAP@10",
        lambda f: all(f.loss(m, s) > 0 for m in _RANKING for s in _EVERY[1:]),
    ),
    Claim(
        "Figures 1, 2",
        "move-first costs least",
        lambda f: all(f.loss(m, "move-first") < f.loss(m, s) for m in _RANKING for s in _EVERY[2:]),
    ),
    Claim(
        "Figures 1, 2",
        "nDCG@10 and MAP@10 fall over the rounds for all",
        lambda f: all(_rise(f.curve(m, 10, ALL, s)) < 0 for m in _RANKING for s in _EVERY),
    ),
    Claim(
        "Figures 1, 2",
        "combined starts above balanced in nDCG and MAP",
        lambda f: all(_ahead(f, m)[0] > 0 for m in _RANKING),
    ),
    Claim(
        "Figures 1, 2",
        "combined then loses ground against balanced",
        lambda f: all(_rise(_ahead(f, m)) < 0 for m in _RANKING),
    ),
    Claim("Figure 3", "move-first costs hardly any P@10 (under 3%)", lambda f: f.loss("precision", "move-first") < 3),
    Claim(
        "Figure 3",
        "P@10 stays level but for combined (within 10%)",
        lambda f: all(
            (abs(_rise(c := f.curve("precision", 10, ALL, s))) <= 0.1 * c[0]) == (s != "combined") for s in _MAIN
        ),
    ),
    Claim(
        "Figure 4",
        "Coverage@10 is similar for none, move-first, balanced and combined (within 20%)",
        lambda f: all(abs(f.loss("coverage", s)) <= 20 for s in _MAIN),
    ),
    Claim(
        "Figure 4",
        "Coverage@10 drops in the first three rounds for all",
        lambda f: all(_rise(f.curve("coverage", 10, ALL, s), 3) < 0 for s in _EVERY),
    ),
    Claim(
        "Figure 4",
        "div1 and div2 cover the fewest items",
        lambda f: min(f.loss("coverage", s) for s in _EVERY[4:]) > max(f.loss("coverage", s) for s in _MAIN),
    ),
    Claim(
        "Figure 5",
        "balanced, combined, div1 and div2 cover far more women at 100 (10% more than none)",
        lambda f: all(_women(f, "coverage", s) > 1.1 * _women(f, "coverage", "none") for s in _EVERY[2:]),
    ),
    Claim(
        "Figure 6",
        "Gini@100 rises slightly for all (by up to 0.05)",
        lambda f: all(0 < _rise(f.curve("gini", 100, ALL, s)) <= 0.05 for s in _EVERY),
    ),
    Claim(
        "Figure 6",
        "Gini@100 is higher for balanced, div1 and div2 than for the rest",
        lambda f: (
            min(f.mean("gini", 100, ALL, s) for s in ("balanced", "div1", "div2"))
            > max(f.mean("gini", 100, ALL, s) for s in ("none", "move-first", "combined"))
        ),
    ),
    Claim(
        "Figure 7",
        "move-first and balanced put the first woman at 0 (under 0.05)",
        lambda f: all(_women(f, "first_position", s) < 0.05 for s in _MAIN[1:3]),
    ),
    Claim(
        "Figure 7",
        "Every strategy brings the first woman forward",
        lambda f: all(_women(f, "first_position", s) < _women(f, "first_position", "none") for s in _EVERY[1:]),
    ),
    Claim(
        "Figure 8",
        "The first man comes earliest with no strategy",
        lambda f: all(
            f.mean("first_position", 100, "male") < f.mean("first_position", 100, "male", s) for s in _EVERY[1:]
        ),
    ),
    Claim(
        "Figure 9",
        "balanced gives women half (within 0.5 points)",
        lambda f: abs(_women(f, "share", "balanced") - 0.5) <= 0.005,
    ),
    Claim(
        "Figure 9",
        "move-first adds only slightly to the women's share (0 to 2 points)",
        lambda f: 0 <= _women(f, "share", "move-first") - _women(f, "share", "none") <= 0.02,
    ),
    Claim(
        "Figures 7, 9",
        "No strategy breaks the loop: first woman and share stay level (within 1 place, 2 points)",
        lambda f: _level(f, "first_position", 1) and _level(f, "share", 0.02),
    ),
)
