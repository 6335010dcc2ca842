import numpy as np
import pytest

from fairloop.strategies.offsets.contenders import Contenders

LISTS, WIDTH, LENGTH = 50, 30, 12


@pytest.mark.parametrize("falling", [True, False])
@pytest.mark.parametrize(("count", "offered"), [(1, WIDTH), (2, WIDTH), (5, WIDTH), (2, LENGTH)])
def test_a_merge_is_a_stable_sort_by_value_and_offset_around_what_stays(count, offered, falling):
    rng = np.random.default_rng(count)
    kinds, pinned = rng.integers(-1, count, (LISTS, WIDTH)).astype(np.int16), rng.random((LISTS, WIDTH)) < 0.1
    values = rng.integers(0, 8, (LISTS, WIDTH)).astype(float)
    values = -np.sort(-values) if falling else values
    offsets, rows, weights = (
        rng.integers(0, 4, (3, count)) * 1.0,
        rng.integers(0, 3, LISTS, np.int32),
        rng.random((LISTS, LENGTH)),
    )
    placed = Contenders.of(kinds, values, count, LENGTH, offered, pinned, falling).placed(offsets, rows, weights)
    for row in range(LISTS):
        moves, lifts = (kinds[row] >= 0) & ~pinned[row], np.where(kinds[row] >= 0, offsets[rows[row], kinds[row]], 0)
        taking_part = np.sort(
            np.concatenate([np.flatnonzero(moves & (kinds[row] == kind))[:offered] for kind in range(count)])
        )
        order = np.arange(LENGTH)
        best = taking_part[np.argsort(-(values[row] + lifts)[taking_part], kind="stable")]
        order[moves[:LENGTH]] = best[: moves[:LENGTH].sum()]
        assert placed.columns[row].tolist() == order.tolist()
        assert placed.kinds[row].tolist() == kinds[row, order].tolist()
        assert placed.totals[row] == pytest.approx(weights[row] @ (values[row] * moves + lifts)[order])
