"""The metrics over listeners.

A metric gives each list a numerator and a denominator, and its value is the ratio of their totals. So a mean over
lists has the denominator 1 where it is defined, and 0 where it is not. For recall, a listener with 2 of 4 held-out
items listed gives 0.5 and 1, and one without held-out items gives 0 and 0.

Both are arrays of cut-offs by columns by lists, with 1 for an axis that does not apply. The denominators of a
share need only the two columns of `BASES`. `ListSums` has what they are made of.

To add a metric, write a function like those below, and name it in `METRICS` and in docs/metrics.md.
To get its changes against `none` too, name it in `Gauge.paired`, in sums.py.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairloop.metrics.arrays import inverse, nearness_to_half
from fairloop.metrics.sums import ALL_COLUMN, BASES, LABELLED_COLUMN, PROMOTED_COLUMN, ListSums, flag
from fairloop.moments import Estimator, ratio, relative_difference

Values = tuple[np.ndarray, ...]  # the numerators and the denominators


def _all(values: np.ndarray) -> np.ndarray:
    """Only the column of all items."""
    return values[:, ALL_COLUMN, None]


def precision(lists: ListSums) -> Values:
    """Hits / k. By group it counts that group's hits, so the groups add up to `all`."""
    return lists.hits_per_place, _all(lists.listeners.holds_out)


def group_precision(lists: ListSums) -> Values:
    """A group's hits / k, over the listeners who hold out one of its items (the 2021 paper's code)."""
    return lists.hits_per_place, lists.listeners.holds_out


def ndcg(lists: ListSums) -> Values:
    """Summed w of the hits / that of min(k, held-out) hits at the top (Järvelin and Kekäläinen, 2002)."""
    return lists.by_group.gain * lists.listeners.ideal, lists.listeners.holds_out


def mean_average_precision(lists: ListSums) -> Values:
    """The sum of the precision at each hit / min(k, held-out)."""
    return lists.by_list.precisions * inverse(np.minimum(_all(lists.listeners.held), lists.gauge.k)), _all(
        lists.listeners.holds_out
    )


def recall(lists: ListSums) -> Values:
    return _all(lists.by_group.hits) * inverse(_all(lists.listeners.held)), _all(lists.listeners.holds_out)


def score_loss(lists: ListSums) -> Values:
    """The mean share of a list's summed w * (score - its lowest score) that the strategy gave up."""
    return lists.by_list.given_up, lists.listeners.listed


def exposure(lists: ListSums) -> Values:
    """The group's summed w / that of the labelled items, pooled over listeners."""
    return lists.by_group.weight, lists.by_group.weight[:, BASES]


def _by_history(lists: ListSums, shares: Values) -> Values:
    """The exposure if each list's labelled w were divided by these shares of its listener's."""
    heard, has_history = shares
    labelled = lists.by_group.weight[:, BASES] * has_history
    return heard * lists.gauge.for_each_column(labelled), labelled


def _gap(lists: ListSums, shares: Values) -> Values:
    """`exposure`, minus that."""
    as_heard, labelled = _by_history(lists, shares)
    return lists.by_group.weight * lists.gauge.for_each_column(shares[1]) - as_heard, labelled


def first_position(lists: ListSums) -> Values:
    """The place of the group's first item, from 0; k + 1 if there is none (Ferraro et al., 2021)."""
    return lists.by_group.first, lists.listeners.listed


def _hellinger(lists: ListSums, roots: Values) -> Values:
    """sqrt(sum((sqrt(p) - sqrt(q))^2) / 2), over the labelled groups."""
    (p, has_p), (q, has_q) = lists.root_share, roots
    apart, defined = p - q, has_p * has_q
    return np.sqrt(np.einsum("cgl,cgl->cl", apart, apart)[:, None] / 2) * defined, defined


def awrf(lists: ListSums) -> Values:
    """1 - the Jensen-Shannon divergence of the w-weighted promoted share from one half, in bits."""
    labelled = lists.by_group.weight[:, LABELLED_COLUMN, None]
    share = lists.by_group.weight[:, PROMOTED_COLUMN, None] * inverse(labelled)
    return nearness_to_half(share) * flag(labelled), flag(labelled)


def outside_log(lists: ListSums) -> Values:
    """A list on a surface that the log did not have is wholly outside it."""
    places = lists.expected.outside.shape[1]
    weights = lists.listeners.weights[:, :places] * (lists.items[:, :places] >= 0)
    outside = lists.expected.outside | ~lists.expected.known[:, None]
    return (weights * outside).sum(axis=1)[None, None], weights.sum(axis=1)[None, None]


def discovered(lists: ListSums) -> Values:
    """The share of a listener's held-out items that they have heard in the simulation."""
    assert lists.listeners.found is not None
    return lists.listeners.found.getnnz(axis=1) * inverse(_all(lists.listeners.test)), flag(_all(lists.listeners.test))


def newcomers(lists: ListSums) -> Values:
    """The summed w of artists whom nobody had played before the date / that of all items."""
    shown = lists.gauge.cutoffs.index(lists.gauge.shown)
    return lists.newcomers, _all(lists.by_group.weight)[shown, None]


@dataclass(frozen=True)
class Metric:
    values: Callable[[ListSums], Values]
    about: str  # in a line, for the report
    groups: Literal["all", "each", "both"] = "all"  # a row for all items, one for each group, or both
    needs: tuple[str, ...] = ()  # history, held_out, heard, clicks, forecast or newcomers; without it there is no row
    has_k: bool = True  # whether it differs by cut-off
    bounds: tuple[float, float] = (0, 1)  # that its interval is held to
    estimator: Estimator = ratio
    is_loss: bool = False  # whether more of it is worse for a listener
    own_denominators: bool = False  # whether the labelled groups differ in them


_TEST, _HISTORY, _LOOP = ("held_out",), ("history",), ("heard",)
_POSITIVE = (0, np.inf)

METRICS = {
    "precision": Metric(precision, "The share of listed items that the listener had held out.", "both", _TEST),
    "group_precision": Metric(
        group_precision, "Precision for a group, over listeners who hold out one of its items.", "each", _TEST
    ),
    "ndcg": Metric(ndcg, "How near the top the held-out items are listed; 1 is perfect.", "both", _TEST),
    "map": Metric(mean_average_precision, "The mean precision at each held-out item found.", "all", _TEST),
    "recall": Metric(recall, "The share of held-out items that were listed.", "all", _TEST),
    "score_loss": Metric(
        score_loss,
        "The share of a list's rank-weighted score, above its lowest, that the strategy gave up.",
        is_loss=True,
    ),
    "share": Metric(
        lambda lists: lists.share, "The group's share of the labelled items in a list, whatever their rank.", "each"
    ),
    "exposure": Metric(
        exposure, "The group's share of the attention that labelled items get; higher places count more.", "each"
    ),
    "exposure_of_all": Metric(
        lambda lists: (lists.by_group.weight, _all(lists.by_group.weight)),
        "The group's share of all attention, unlabelled items included.",
        "each",
    ),
    "exposure_gap": Metric(
        lambda lists: _gap(lists, lists.listeners.history_shares),
        "The group's exposure, minus what it would be if each list followed its listener's history.",
        "each",
        _HISTORY,
        bounds=(-1, 1),
    ),
    "exposure_gap_by_plays": Metric(
        lambda lists: _gap(lists, lists.listeners.play_shares),
        "The same gap, where a history counts every play.",
        "each",
        _HISTORY,
        bounds=(-1, 1),
    ),
    "history_exposure": Metric(
        lambda lists: _by_history(lists, lists.listeners.history_shares),
        "What the group's exposure would be if each list followed its listener's history.",
        "each",
        _HISTORY,
    ),
    "click_share": Metric(
        lambda lists: (lists.clicks, lists.clicks[:, BASES]),
        "The group's share of the clicks on labelled items.",
        "each",
        ("clicks",),
    ),
    "click_rate": Metric(
        lambda lists: (lists.clicks, lists.by_group.weight),
        "The group's clicks for each unit of attention.",
        "both",
        ("clicks",),
        bounds=_POSITIVE,
        own_denominators=True,
    ),
    "expected_clicks": Metric(
        lambda lists: (lists.expected_clicks, lists.listeners.listed * lists.expected.known),
        "The clicks that a list would get in its shown places, as a model of an earlier log forecasts them.",
        "both",
        ("forecast",),
        False,
        _POSITIVE,
    ),
    "outside_log": Metric(
        outside_log,
        "The share of the attention that goes to scores or places which that log has not seen.",
        "all",
        ("forecast",),
        False,
    ),
    "first_position": Metric(
        first_position, "The place of the group's first item, from 0; k + 1 if there is none.", "each", bounds=_POSITIVE
    ),
    "absent": Metric(
        lambda lists: (lists.listeners.listed - lists.present, lists.listeners.listed),
        "The share of lists without the group.",
        "each",
    ),
    "history_share": Metric(
        lambda lists: lists.listeners.history_shares,
        "The group's share of the labelled items that a listener has played.",
        "each",
        _HISTORY,
        False,
    ),
    "test_share": Metric(
        lambda lists: lists.listeners.test_shares,
        "The group's share of a listener's labelled held-out items.",
        "each",
        _TEST,
        False,
    ),
    "hellinger": Metric(
        lambda lists: _hellinger(lists, lists.listeners.history_roots),
        "How far a list's mix of groups is from the listener's history; 0 is the same.",
        "all",
        _HISTORY,
    ),
    "hellinger_test": Metric(
        lambda lists: _hellinger(lists, lists.listeners.test_roots),
        "How far a list's mix of groups is from the held-out items.",
        "all",
        _TEST,
    ),
    "bias_disparity": Metric(
        lambda lists: (*lists.share, *lists.listeners.history_shares),
        "How much larger the group's share of the lists is than its share of the history.",
        "each",
        _HISTORY,
        bounds=(-1, np.inf),
        estimator=relative_difference,
    ),
    "awrf": Metric(awrf, "How near each list is to giving the promoted groups half; 1 is exactly half."),
    "popularity": Metric(
        lambda lists: (lists.by_group.plays * inverse(lists.by_group.items), lists.present),
        "The mean training plays of the listed items.",
        "both",
        _HISTORY,
        bounds=_POSITIVE,
    ),
    "changed": Metric(
        lambda lists: (lists.by_list.changed, lists.listeners.listed), "The share of lists that the strategy altered."
    ),
    "moved": Metric(
        lambda lists: (lists.by_list.moved, lists.listeners.listed),
        "How many items the strategy brought into a list.",
        bounds=_POSITIVE,
    ),
    "listened_share": Metric(
        lambda lists: (lists.listeners.listened, lists.listeners.listened[:, BASES]),
        "The group's share of all labelled plays so far, simulated ones included.",
        "each",
        _LOOP,
        False,
    ),
    "repeated": Metric(
        lambda lists: (lists.by_list.repeated * inverse(_all(lists.by_group.items)), lists.listeners.listed),
        "The share of a list already heard in the simulation.",
        "all",
        _LOOP,
    ),
    "discovered": Metric(
        discovered, "The share of held-out items heard so far in the simulation.", "all", (*_LOOP, *_TEST), False
    ),
    "newcomers": Metric(
        newcomers,
        "The share of all exposure that goes to artists who came after the date.",
        "both",
        ("newcomers",),
        False,
    ),
}
OVER_ITEMS = {
    "coverage": "How many different items are in anybody's list.",
    "artist_coverage": "How many different artists are in anybody's list.",
    "effective_artists": "How many artists, all equally exposed, would be as diverse as the group's exposure is.",
    "missing": "The share of all exposure that goes to artists whose label is still to be found.",
    "exposure_estimate": "The group's exposure among artists who have a label, as a label sample estimates it.",
    "exposure_of_all_estimate": "The group's share of all exposure, as a label sample estimates it.",
    "gini": "How unevenly the items are listed; 1 is all on one item.",
}
