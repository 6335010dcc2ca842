"""Learning how often a candidate is clicked for each unit of attention, from its score, its group and itself.

    expected clicks = weight of the place * exp(a broken line in the score + the group's term) * the item's factor
                      * exp(a broken line in the best score of the list)

A re-ranking trades one listener's candidates against each other. So the first row is fitted on how each listener's
clicks are shared among what that listener was shown. The second then says how much more is clicked in lists whose
scores are all high.

A group's term is a straight line in the score's `standing`. Where a recommender marks a group down, that group is
clicked more than its scores say, and most so at the low scores from which a re-ranking fetches it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, hstack
from scipy.special import gammaln

from fairloop.clicks.impressions import Impressions, numbered, sums_by

_KNOTS = np.array([0.005, 0.05, 0.2, 0.5, 0.8, 0.95, 0.995])  # quantiles of the scores
_ROUNDS = 6
_TILT_PRIOR = 1 / 0.05**2  # a tilt is taken to be about 0.05, since a small log says little of it
_PRIORS = 2.0 ** np.arange(-1, 12)  # in clicks; one of them is picked


class Rates(NamedTuple):
    heights: np.ndarray  # of the line, at each knot
    levels: np.ndarray  # the same for the line in a list's best score
    groups: np.ndarray  # at a standing of 0
    tilts: np.ndarray  # of each group, for a unit of standing


class ItemFactors(NamedTuple):
    values: np.ndarray  # 1 for an item that has none
    errors: np.ndarray  # as shares of those


def knots_of(scores: np.ndarray) -> np.ndarray:
    return np.unique(np.quantile(scores, _KNOTS))


def standing(scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """From -1 at the lowest knot to 1 at the highest."""
    return np.interp(scores, knots, np.linspace(-1, 1, len(knots)))


def line(scores: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """At each score, for each of some lines: `heights` is lines by knots, and the lines are the result's last axis.

    Above the knots it is level. Below them it goes on falling as it did lately, since candidates come from there.
    """
    if len(knots) == 1:
        return np.broadcast_to(heights[:, 0], (*scores.shape, len(heights)))
    left, part = _between(scores, knots)
    by_knot, part, below = heights.T, part[..., None], (knots[0] - scores)[..., None]
    further = min(2, len(knots) - 1)
    slope = np.maximum(0, (by_knot[further] - by_knot[0]) / (knots[further] - knots[0]))
    return (1 - part) * by_knot[left] + part * by_knot[left + 1] - np.minimum(slope * np.maximum(below, 0), 20)


def _between(scores: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knot to the left of each score, and how far it lies towards the next."""
    left = np.clip(np.searchsorted(knots, scores) - 1, 0, len(knots) - 2)
    return left, np.clip((scores - knots[left]) / (knots[left + 1] - knots[left]), 0, 1)


def fit_rates(
    rows: Impressions, weights: np.ndarray, knots: np.ndarray, groups: np.ndarray, items: np.ndarray | ItemFactors
) -> tuple[Rates, ItemFactors]:
    """`groups` has each item's, from 1; those of group 0 get no term.

    `items` has their factors, or flags those that are to get one.
    """
    count, every, codes = groups.max() + 1, np.arange(len(rows)), groups[rows.items]
    of_groups = [
        csr_matrix((values * (codes > 0), (every, codes)), (len(rows), count))
        for values in (np.ones(len(rows)), standing(rows.scores, knots))
    ]
    design = hstack([_on_knots(rows.scores, knots), *of_groups], "csr")
    penalty = _penalty(len(knots), design.shape[1])
    penalty[-count:, -count:] = _TILT_PRIOR * np.eye(count)
    attention, listeners = weights[rows.places], numbered(rows.listeners)
    terms, totals = np.zeros(design.shape[1]), np.bincount(listeners, rows.clicks)
    factors = items if isinstance(items, ItemFactors) else ItemFactors(np.ones(len(groups)), np.zeros(len(groups)))
    of_items = factors.values[rows.items]

    def shared_out(rates: np.ndarray) -> np.ndarray:
        """Each listener's clicks, over their rows."""
        return rates * (totals / np.bincount(listeners, rates))[listeners]

    usual = attention
    for _ in range(_ROUNDS):
        expected = shared_out(usual * of_items)
        by_listener = sums_by(design, listeners, expected)
        among = by_listener.T @ by_listener.multiply(1 / np.where(totals, totals, 1)[:, None])
        information = (design.T @ design.multiply(expected[:, None]) - among).toarray() + penalty
        terms += np.clip(np.linalg.solve(information, design.T @ (rows.clicks - expected) - penalty @ terms), -1, 1)
        usual = attention * np.exp(design @ terms)
        if not isinstance(items, ItemFactors):
            factors = _shrunk(rows, shared_out(usual * of_items) / of_items, items)
            of_items = factors.values[rows.items]
    levels = _levels(rows, usual * of_items, knots)
    return Rates(terms[: len(knots)], levels, terms[len(knots) : -count], terms[-count:]), factors


def _levels(rows: Impressions, rates: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The line in the best score that brings the rates nearest to the clicks."""
    design, penalty = _on_knots(rows.best, knots), _penalty(len(knots), len(knots))
    levels = np.full(len(knots), np.log((rows.clicks.sum() + 0.5) / rates.sum()))
    for _ in range(_ROUNDS):
        expected = rates * np.exp(design @ levels)
        information = (design.T @ design.multiply(expected[:, None])).toarray() + penalty
        levels += np.clip(np.linalg.solve(information, design.T @ (rows.clicks - expected) - penalty @ levels), -1, 1)
    return levels


def _on_knots(scores: np.ndarray, knots: np.ndarray) -> csr_matrix:
    """Rows by knots: how much each knot's height counts at a row's score."""
    count = len(scores)
    left, part = _between(scores, knots) if len(knots) > 1 else (np.zeros(count, int), np.zeros(count))
    columns, shares = np.column_stack([left, np.minimum(left + 1, len(knots) - 1)]), np.column_stack([1 - part, part])
    return csr_matrix((shares.ravel(), columns.ravel(), np.arange(0, 2 * count + 1, 2)), (count, len(knots)))


def _penalty(knots: int, width: int) -> np.ndarray:
    """A weak prior that neighbouring knots are alike, and that the terms after them are 0."""
    steps = np.diff(np.eye(knots, width), axis=0)
    return steps.T @ steps + np.diag(np.where(np.arange(width) < knots, 1e-6, 1))


def _shrunk(rows: Impressions, expected: np.ndarray, enough: np.ndarray) -> ItemFactors:
    """Each item's clicks over those expected, drawn towards 1 by as much as makes those clicks likeliest.

    Only the items flagged in `enough` get a factor.
    """
    clicks, usual = (np.bincount(rows.items, values, len(enough)) for values in (rows.clicks, expected))
    seen = np.flatnonzero(usual)[:: 1 + np.count_nonzero(usual) // 20_000]
    priors = _PRIORS[:, None]
    likelihood = gammaln(clicks[seen] + priors) - gammaln(priors) + priors * np.log(priors)
    likelihood -= (clicks[seen] + priors) * np.log(usual[seen] + priors)
    prior = _PRIORS[likelihood.sum(axis=1).argmax()]
    return ItemFactors(np.where(enough, (clicks + prior) / (usual + prior), 1), (enough * clicks + prior) ** -0.5)
