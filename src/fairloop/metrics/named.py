"""Metrics of the groups that goals name beside the run's own, such as `country=SE`, at the shown cut-off."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairloop.core.block import Block
from fairloop.core.dataset import Catalogue
from fairloop.exposure import exposure
from fairloop.goals.goal import Goal
from fairloop.goals.judgement import ByList, Evidence
from fairloop.goals.membership import Histories, attribute_of
from fairloop.goals.terms import Terms
from fairloop.metrics.breadth import effective
from fairloop.metrics.changes import finite
from fairloop.metrics.tally import Row


@dataclass(frozen=True, eq=False)
class NamedSums:
    """Of some blocks, for terms that have one bound for each group."""

    exposure: Evidence
    gap: Evidence | None  # of the exposure beyond what the listeners' histories give
    by_item: np.ndarray  # groups by items: the exposure that an item has as a member

    @classmethod
    def of(cls, terms: Terms, catalogue: Catalogue, block: Block, items: np.ndarray, weights: np.ndarray) -> NamedSums:
        """`items` are those in the shown places."""
        goals, lists, gap = terms.bounds.goals, ByList.of(terms, block, items, weights), None
        if block.played is not None:
            local_codes = dict(zip(terms.kinds.local, terms.local_codes[block.cells].T, strict=True))
            histories = [
                _history_shares(goal, catalogue, block, local_codes.get(attribute_of(goal, catalogue)))
                for goal in goals
            ]
            shares, known = np.transpose(histories, (1, 2, 0))
            beyond = lists._replace(
                inside=(lists.inside - shares * lists.labelled) * known, labelled=lists.labelled * known, entries=None
            )
            gap = Evidence.of(beyond, len(goals))
        kinds = terms.kinds_of(items, block.cells)
        members = (np.where(inside[kinds] > 0, items, np.int32(-1)) for inside in terms.kinds.inside)
        by_item = np.array([exposure(flags, weights, len(catalogue.groups.codes)) for flags in members])
        return cls(Evidence.of(lists, len(goals)), gap, by_item)

    def __add__(self, other: NamedSums) -> NamedSums:
        gap = self.gap and other.gap and self.gap + other.gap
        return NamedSums(self.exposure + other.exposure, gap, self.by_item + other.by_item)

    def rows(self, terms: Terms, catalogue: Catalogue, shown: int) -> Iterator[Row]:
        for goal, share in zip(terms.bounds.goals, self.exposure.shares(terms), strict=True):
            if share.estimated:
                yield Row("exposure_estimate", shown, goal.group, share.value, share.low, share.high)
        for number, (goal, share) in enumerate(zip(terms.bounds.goals, self.exposure.among_labelled(), strict=True)):
            if share.listeners:
                yield Row("exposure", shown, goal.group, share.value, finite(share.low), finite(share.high))
            if self.gap and self.gap.moments.listeners[number]:
                gap, half = (float(part[number]) for part in self.gap.moments.estimate())
                yield Row("exposure_gap", shown, goal.group, gap, finite(gap - half), finite(gap + half))
            if whole := self.exposure.whole[number]:
                yield Row("missing", shown, goal.group, float(self.exposure.missing[number] / whole))
            if self.by_item[number].any():
                yield Row(
                    "effective_artists", shown, goal.group, effective(self.by_item[number], catalogue.first_artists)
                )


def _history_shares(goal: Goal, catalogue: Catalogue, block: Block, local_codes: np.ndarray | None) -> np.ndarray:
    """As `Histories.shares`, for each list. It is worked out once for all of a listener's lists that are alike."""
    assert block.played is not None
    listeners = block.index.listener_of_list
    codes = np.zeros_like(listeners) if local_codes is None else local_codes
    (rows, own_codes), of_lists = np.unique([listeners, codes], axis=1, return_inverse=True)
    return np.array(Histories.of(goal, catalogue, block.played[rows], own_codes).shares())[:, of_lists.ravel()]
