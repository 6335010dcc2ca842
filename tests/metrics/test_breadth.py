"""Paired intervals for coverage, the Gini index and the effective number of artists."""

from types import SimpleNamespace

import numpy as np
import pytest

import fairloop
from fairloop.metrics.breadth import BREADTH, ItemCounts, half_width
from tests.helpers import row, value


def test_the_intervals_hold_the_mean_change_and_are_not_much_too_wide():
    """Two recommenders share seven places of each list. In the other three, the second has a flatter taste."""
    rng, items = np.random.default_rng(0), np.arange(400)
    catalogue = SimpleNamespace(items=items, first_artists=items // 2)
    chances = [(1.0 + items) ** -power / ((1.0 + items) ** -power).sum() for power in (1.3, 0.9)]
    changes = []
    for _ in range(200):
        first = rng.choice(400, (320, 10), p=chances[0]).astype(np.int32)
        second = np.hstack([first[:, :7], rng.choice(400, (320, 3), p=chances[1]).astype(np.int32)])
        estimates = []
        for lists in first, second:
            (folds := ItemCounts(catalogue, [10], 10, folded=True)).add(
                lists, 1 / np.log2(np.arange(10.0) + 2)[None], np.arange(320)
            )
            estimates.append(np.array([values for _, values in folds.estimates(items)]))
        changes.append([(change[0], half_width(change[1:])) for change in estimates[1] - estimates[0]])
    change, half = np.transpose(changes, (2, 0, 1))
    assert ((abs(change - change.mean(axis=0)) <= half).mean(axis=0) >= 0.92).all()
    assert (half.mean(axis=0) < 1.6 * 1.96 * change.std(axis=0)).all()


def test_a_change_is_that_of_the_metrics_and_none_has_no_width(small):
    result = fairloop.audit(**small, model="als", strategy=["spread:0.7", "shift:0"], frontier=False)
    for metric in BREADTH:
        change, idle = (row(result, metric, "female", 10, name, table="changes") for name in ("spread:0.7", "shift:0"))
        expected = value(result, metric, "female", 10, "spread:0.7") - value(result, metric, "female", 10)
        assert change.low < change.change == pytest.approx(expected, abs=1e-5)
        assert idle[["change", "low", "high"]].tolist() == [0, 0, 0]
