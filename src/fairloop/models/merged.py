"""Merging the lists of several models into one."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.block import END, Lists
from fairloop.models.topk import Rows


class _Lister(Protocol):
    def top(self, rows: Rows, exclude: csr_matrix) -> Lists: ...

    def at_depth(self, depth: int) -> _Lister: ...


class MergedLister:
    """An item's score is the weighted sum of its scores in each list. A list that lacks it gives its own lowest.

    With equal weights, the lists (a: 9, b: 5) and (b: 4, c: 2) give a (9 + 2) / 2, b (5 + 4) / 2 and c (5 + 2) / 2.
    """

    def __init__(self, parts: Sequence[tuple[_Lister, float]]) -> None:
        self._parts = parts

    def at_depth(self, depth: int) -> MergedLister:
        return MergedLister([(lister.at_depth(depth), weight) for lister, weight in self._parts])

    def top(self, rows: Rows, exclude: csr_matrix) -> Lists:
        listed, margins, floor = [], [], np.zeros((len(rows), 1), np.float32)
        for lister, weight in self._parts:
            lists = lister.top(rows, exclude)
            assert lists.scores is not None
            last_place = np.maximum(0, (lists.items >= 0).sum(axis=1, keepdims=True) - 1)
            lowest = np.take_along_axis(lists.scores, last_place, 1)
            listed.append(lists.items)
            margins.append(np.float32(weight) * (lists.scores - lowest))
            floor += np.float32(weight) * lowest
        items, margin = _each_item_once(np.hstack(listed), np.hstack(margins))
        best_first = np.argsort(np.where(items >= 0, -margin, np.inf), axis=1, kind="stable")
        items, margin = np.take_along_axis(items, best_first, 1), np.take_along_axis(margin, best_first, 1)
        return Lists(items, np.where(items >= 0, floor + margin, np.float32(0)))


def _each_item_once(items: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows by rising item. An item's first column gets the sum of its values, and its further ones become END."""
    by_item = np.argsort(items, axis=1, kind="stable")
    items, values = np.take_along_axis(items, by_item, 1), np.take_along_axis(values, by_item, 1)
    is_first = np.ones(items.shape, bool)
    is_first[:, 1:] = items[:, 1:] != items[:, :-1]
    values[is_first] = np.add.reduceat(values.ravel(), np.flatnonzero(is_first))
    return np.where(is_first, items, np.int32(END)), values
