"""The few figures that the frontier needs of many rules: the exposure that each reaches, and its cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairloop.exposure import exposure
from fairloop.metrics import kernels
from fairloop.metrics.sums import ALL_COLUMN, ListenerSums, by_listener
from fairloop.moments import Moments


@dataclass(frozen=True, eq=False)
class Prices:
    """The last axis is the rule."""

    weights: np.ndarray  # of all items, the labelled and the promoted
    given_up: np.ndarray
    lists: float
    ndcg: Moments | None  # of each rule's lists, and of the recommender's own

    @classmethod
    def of(cls, listeners: ListenerSums, orders: Sequence[np.ndarray]) -> Prices:
        block, gauge, groups = listeners.block, listeners.gauge, listeners.gauge.groups
        kinds, marks = (
            (1 + 2 * groups.labelled + 4 * groups.promoted).astype(np.uint8),
            np.empty(block.items.shape, np.uint8),
        )
        kernels.mark_candidates(block.items, kinds[groups.codes], listeners.marked, marks)
        count, cut = len(block.items), gauge.cutoffs.index(gauge.shown)
        as_listed = np.broadcast_to(np.arange(orders[0].shape[1], dtype=np.int32), orders[0].shape)
        stacked, sums = np.stack([*orders, as_listed]), np.empty((len(orders) + 1, 5, count + 8))
        kernels.price(
            block.scores_or_weights, listeners.own_scores, cut, marks, stacked, listeners.weights, gauge.discount, sums
        )
        sums = sums[..., :count]  # as in ListSums
        totals, ndcg = sums[:-1].sum(axis=2).T, None
        if groups.has_fractions:  # the marks take a band as a whole
            labels = np.where(block.items >= 0, groups.label_codes[block.items], np.int16(-1))
            shown = (np.take_along_axis(labels, order, 1) for order in orders)
            by_label = np.array([exposure(rule_labels, listeners.weights, len(groups.labels)) for rule_labels in shown])
            totals[2] = by_label @ groups.shares @ groups.promoted
        if block.held_out is not None:
            gains = by_listener(block.index, sums[:, 3] * listeners.ideal[cut, ALL_COLUMN])
            counted = by_listener(block.index, listeners.holds_out[0, ALL_COLUMN])
            ndcg = Moments.of([gains[:-1], counted, gains[-1], counted])
        return cls(totals[:3], totals[4], listeners.listed.sum(), ndcg)

    def __add__(self, other: Prices) -> Prices:
        ndcg = self.ndcg and other.ndcg and self.ndcg + other.ndcg
        return Prices(self.weights + other.weights, self.given_up + other.given_up, self.lists + other.lists, ndcg)
