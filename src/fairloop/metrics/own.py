"""A user's own metric, and the lists as it is given them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.config.own_code import own_code
from fairloop.core.dataset import Catalogue, KnowsItems
from fairloop.core.errors import FairloopError
from fairloop.metrics.definitions import Metric, Values
from fairloop.metrics.sums import Gauge, ListenerSums, ListSums


@dataclass(frozen=True, eq=False)
class ShownLists(KnowsItems):
    """A block's lists, as a user's own metric or choice model is given them: a row for each list."""

    users: list[str]
    rows: np.ndarray  # the listeners' row numbers
    items: np.ndarray  # row numbers in the catalogue; negative where a place has no item
    scores: np.ndarray  # the recommender's, or else rank weights
    catalogue: Catalogue
    history: csr_matrix | None = None
    held_out: csr_matrix | None = None
    heard: csr_matrix | None = None  # the simulated listens so far
    popularity: np.ndarray | None = None
    round: int = 0
    attention: np.ndarray | None = None  # the weight of each place: a row for each list, or one for all

    @classmethod
    def of(cls, listeners: ListenerSums, order: np.ndarray) -> ShownLists:
        """`order` gives each place's candidate."""
        block, gauge = listeners.block, listeners.gauge
        return cls(
            users=block.user_ids(),
            rows=block.index.listeners,
            items=np.take_along_axis(block.items, order, 1),
            scores=np.take_along_axis(block.scores_or_weights, order, 1).astype(float),
            catalogue=gauge.catalogue,
            history=block.history,
            held_out=listeners.remaining,
            heard=block.heard,
            popularity=gauge.popularity,
            round=gauge.round,
            attention=listeners.weights[:, : order.shape[1]].copy(),
        )

    @property
    def promoted(self) -> np.ndarray:
        return (self.items >= 0) & self.groups.item_promoted[self.items]


def own_metric(name: str, gauge: Gauge) -> Metric:
    def values(lists: ListSums) -> Values:
        with own_code(name):
            results = [
                np.asarray(gauge.own[name](ShownLists.of(lists.listeners, lists.order[:, :k])), float)
                for k in gauge.cutoffs
            ]
        if any(result.shape != (len(lists.items),) for result in results):
            raise FairloopError(f"The metric {name} must return one number for each row of lists.items.")
        stacked = np.array(results)[:, None]
        defined = np.isfinite(stacked) * lists.listeners.listed
        return np.where(defined, stacked, 0), defined

    return Metric(values, "", bounds=(-np.inf, np.inf))
