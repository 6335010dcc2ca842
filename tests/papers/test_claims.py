"""Each claim holds on curves drawn as the papers describe them, and fails when one of them is bent."""

import numpy as np
import pandas as pd
import pytest

from fairloop.papers.claims import CLAIMS_2021, CLAIMS_2023
from fairloop.papers.published import Figures

SHIFTS = ("none", "shift:5", "shift:7", "shift:10", "shift:20")
LATER = ("none", "move-first", "balanced", "combined", "div1", "div2")


def lines(strategies, starts, rises=0.0):
    rises = np.broadcast_to(rises, len(starts))
    return {name: (start, start + rise) for name, start, rise in zip(strategies, starts, rises, strict=True)}


# By metric, cut-off and group: each strategy's first and last value.
PAPER_2021 = {
    ("first_position", 100, "female"): lines(SHIFTS, [7, 3, 1.5, 1, 0.2]),
    ("first_position", 100, "male"): lines(SHIFTS, [0.5, 1, 1.3, 2, 4]),
    ("share", 100, "female"): lines(SHIFTS, [0.25, 0.26, 0.268, 0.28, 0.32]),
    ("test_share", 100, "female"): {"none": (0.25, 0.25)},
    ("share", 10, "male"): lines(SHIFTS, [0.75] * 5, -0.05),
}
RANKING = lines(LATER, [0.3, 0.29, 0.24, 0.26, 0.2, 0.2], [-0.02, -0.02, -0.02, -0.06, -0.02, -0.02])
PAPER_2023 = {
    ("ndcg", 10, "all"): RANKING,
    ("map", 10, "all"): RANKING,
    ("precision", 10, "all"): lines(LATER, [0.2, 0.199, 0.17, 0.18, 0.1, 0.1], [0, 0, 0, -0.05, 0, 0]),
    ("coverage", 10, "all"): lines(LATER, [1000, 1000, 950, 950, 600, 600], -100),
    ("coverage", 100, "female"): lines(LATER, [500, 500, 800, 800, 800, 800]),
    ("gini", 100, "all"): lines(LATER, [0.7, 0.7, 0.8, 0.7, 0.8, 0.8], 0.02),
    ("first_position", 100, "female"): lines(LATER, [7, 0, 0, 3, 4, 4]),
    ("first_position", 100, "male"): lines(LATER, [0.5, 1.2, 1, 1, 1, 1]),
    ("share", 100, "female"): lines(LATER, [0.25, 0.255, 0.5, 0.45, 0.4, 0.4]),
}
# For each claim in turn, one line that contradicts it.
BENT = [
    ("first_position", 100, "female", "shift:20", (9, 9)),
    ("first_position", 100, "female", "shift:7", (2.5, 2.5)),
    ("share", 100, "female", "shift:7", (0.26, 0.26)),
    ("share", 100, "female", "shift:20", (0.3, 0.3)),
    ("share", 10, "male", "shift:10", (0.75, 0.76)),
    ("map", 10, "all", "div2", (0.4, 0.38)),
    ("ndcg", 10, "all", "move-first", (0.22, 0.2)),
    ("ndcg", 10, "all", "div1", (0.2, 0.21)),
    ("map", 10, "all", "combined", (0.23, 0.2)),
    ("ndcg", 10, "all", "combined", (0.26, 0.25)),
    ("precision", 10, "all", "move-first", (0.19, 0.19)),
    ("precision", 10, "all", "combined", (0.18, 0.18)),
    ("coverage", 10, "all", "balanced", (750, 700)),
    ("coverage", 10, "all", "none", (1000, 1010)),
    ("coverage", 10, "all", "div1", (1000, 950)),
    ("coverage", 100, "female", "div2", (520, 520)),
    ("gini", 100, "all", "none", (0.7, 0.76)),
    ("gini", 100, "all", "div1", (0.69, 0.7)),
    ("first_position", 100, "female", "balanced", (0.1, 0.1)),
    ("first_position", 100, "female", "div1", (8, 8)),
    ("first_position", 100, "male", "div2", (0.4, 0.4)),
    ("share", 100, "female", "balanced", (0.49, 0.49)),
    ("share", 100, "female", "move-first", (0.28, 0.28)),
    ("share", 100, "female", "combined", (0.45, 0.48)),
]


class Drawn(Figures):
    def __init__(self, curves):
        self.curves = curves

    def curve(self, metric, k, group="all", strategy="none", model="als", stage="shown"):
        return pd.Series(np.linspace(*self.curves[metric, k, group][strategy], 5))


@pytest.mark.parametrize(("claim", "bent"), list(zip(CLAIMS_2021 + CLAIMS_2023, BENT, strict=True)))
def test_a_claim_can_hold_and_can_fail(claim, bent):
    paper, (*key, strategy, line) = PAPER_2021 if claim in CLAIMS_2021 else PAPER_2023, bent
    assert claim.holds(Drawn(paper))
    assert not claim.holds(Drawn(paper | {tuple(key): paper[tuple(key)] | {strategy: line}}))
