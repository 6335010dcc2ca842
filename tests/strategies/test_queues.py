import numpy as np
import pytest

from fairloop.strategies import queues
from fairloop.strategies.contenders import Contenders, Queues

LISTS, WIDTH, LENGTH = 50, 30, 12
CLASSES = np.array([0, 1, 1])


def lists(seed):
    rng = np.random.default_rng(seed)
    codes = (rng.random((LISTS, WIDTH)) > rng.random((LISTS, 1))) * rng.integers(1, 3, (LISTS, WIDTH))
    counts = rng.integers(0, WIDTH + 1, LISTS).astype(np.int32)
    places = np.minimum(counts, rng.integers(0, LENGTH + 1, LISTS)).astype(np.int32)
    codes = codes.astype(np.int16)
    return rng, codes, counts, places, Queues.of(codes, counts, places, CLASSES, (2, LENGTH, WIDTH))


@pytest.mark.parametrize("merge", [queues.merge, queues.merge_two])
@pytest.mark.parametrize("seed", range(3))
def test_a_merge_is_a_stable_sort_by_score_and_offset(merge, seed):
    rng, codes, counts, places, queued = lists(seed)
    scores = -np.sort(rng.integers(0, 8, (LISTS, WIDTH)).astype(float))
    offsets, worth = rng.integers(0, 4, (LISTS, 2)).astype(float), rng.random((2, LENGTH))
    slots = np.tile(np.arange(LENGTH, dtype=np.int16), (LISTS, 1))
    own = Contenders.of(queued, (scores, np.arange(WIDTH, dtype=np.int32)[None], counts), slots, places)
    rows = rng.permutation(LISTS)
    chosen, sums = np.empty((LISTS, LENGTH), np.int32), np.zeros((LISTS, 1))
    merge(rows, own[:3], slots, places, offsets, None, chosen)
    merge(rows, own[:3], slots, places, offsets, worth, sums)
    for number, row in enumerate(rows):
        kinds = CLASSES[codes[row, : counts[row]]]
        best = np.argsort(-scores[row, : counts[row]] - offsets[row, kinds], kind="stable")[: places[row]]
        assert chosen[number, : places[row]].tolist() == best.tolist()
        assert sums[number, 0] == pytest.approx(worth[kinds[best], np.arange(len(best))].sum())


@pytest.mark.parametrize("seed", range(3))
def test_two_classes_meet_their_minimums_as_any_number_would(seed):
    rng, codes, _, places, queued = lists(seed)
    minimums = rng.integers(0, 2, (LISTS, 1, WIDTH)).cumsum(axis=2)
    general, quick = np.zeros((2, LISTS, LENGTH), np.int32)
    queues.meet_minimums(*queued, places, places, minimums, general)
    queues.meet_minimums_of_two(*queued, places, codes, CLASSES, minimums, quick)
    assert (general == quick).all()
    assert (quick > np.arange(LENGTH)).any()
