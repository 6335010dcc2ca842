import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from fairloop.jit import CPU_FEATURES
from fairloop.models import topk
from fairloop.models.baselines import Popular, Random
from fairloop.models.kernels import screen
from fairloop.models.scorers import Factors, make_lister


def expected(scores, known, pools, depth):
    lists = []
    for row, hidden in zip(scores, known, strict=True):
        ranked = [item for item in np.argsort(-row, kind="stable") if not hidden[item] and pools[item] >= 0]
        kept = {item for pool in set(pools) for item in [one for one in ranked if pools[one] == pool][:depth]}
        lists.append([item for item in ranked if item in kept])
    return lists


@pytest.mark.parametrize("way", ["screen", "blas", "scorer"])
@given(
    st.integers(0, 10**6), st.integers(1, 700), st.integers(1, 70), st.integers(1, 150), st.sampled_from([1, 3, 300])
)
def test_lists_are_those_of_a_full_sort(monkeypatch, way, seed, items, factors, depth, spread):
    """Whole numbers make every product exact, so ties are real and must go to the lower item."""
    monkeypatch.setattr(topk.Tiles, "width", 256)
    if way != "screen":
        monkeypatch.setattr(screen, "available", lambda: False)
    rng = np.random.default_rng(seed)
    users, vectors = (
        rng.integers(-spread, spread + 1, (count, factors)) * (rng.random((count, 1)) > 0.1) for count in (53, items)
    )
    model = Factors(users.astype(np.float32), vectors.astype(np.float32))
    known, pools = rng.random((53, items)) < rng.random((53, 1)), rng.integers(-1, 3, items)
    scorer = type("Scorer", (), {"scores": staticmethod(model.scores)})() if way == "scorer" else model
    lists = make_lister(scorer, pools, depth).top(range(53), csr_matrix(known))
    scores = users @ vectors.T
    assert [row[row >= 0].tolist() for row in lists.items] == expected(scores, known, pools, depth)
    assert np.array_equal(lists.scores, np.take_along_axis(scores, lists.items, 1) * (lists.items >= 0))


@pytest.mark.skipif("+avx2" not in CPU_FEATURES, reason="the screen needs AVX2")
def test_the_screen_compiles_and_blas_serves_if_it_does_not(monkeypatch):
    assert screen.available()

    def refused(*arguments):
        raise RuntimeError("Intrinsic has incorrect argument type!")

    monkeypatch.setattr(screen, "bounds", refused)
    monkeypatch.setattr(screen, "available", screen.available.__wrapped__)
    model = Factors(np.float32([[1, 0], [0, 1]]), np.float32([[1, 3], [2, 2], [3, 1]]))
    assert not screen.available()
    assert model.top(2).tolist() == [[2, 1], [0, 1]]


def test_factors_that_round_badly_still_give_the_best_items():
    rng = np.random.default_rng(0)
    scale = 10.0 ** rng.uniform(-3, 3, 40)
    model = Factors(
        (rng.normal(size=(200, 40)) * scale).astype("f4"), (rng.normal(size=(20_000, 40)) / scale).astype("f4")
    )
    scores = model.user_factors.astype(float) @ model.item_factors.T
    np.testing.assert_allclose(np.take_along_axis(scores, model.top(50), 1), -np.sort(-scores)[:, :50], rtol=1e-5)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel is for x86")
@pytest.mark.slow
def test_the_kernel_for_processors_without_avx512_gives_the_same_lists():
    code = (
        "import numpy as np; from fairloop.models import scorers; "
        "from fairloop.models.kernels import screen; r = np.random.default_rng(0);"
        "u, v = (r.integers(-300, 300, (n, 50)) for n in (99, 3000));"
        "top = scorers.Factors(u.astype('f4'), v.astype('f4')).top(20);"
        "print(screen.ROWS, (top == np.argsort(-u @ v.T, kind='stable')[:, :20]).all())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "4 True\n"


def test_a_list_ends_where_the_unknown_items_do():
    model = Factors(np.ones((1, 1)), np.array([[4.0], [3], [2], [-1]]))
    assert model.top(3, exclude=csr_matrix([[1, 1, 1, 0]])).tolist() == [[3, -1, -1]]
    assert model.top(6).tolist() == [[0, 1, 2, 3, -1, -1]]


def test_pop_goes_by_summed_plays_not_by_listeners():
    plays = csr_matrix([[1, 0, 0], [1, 0, 0], [0, 9, 3]])
    assert Popular().fit(plays).top(3, plays).tolist() == [[1, 2, -1], [1, 2, -1], [0, -1, -1]]


def test_random_lists_are_uniform_and_unrelated():
    plays = csr_matrix((4000, 200))
    lists = make_lister(Random(1).fit(plays), np.zeros(200, int), 10).top(range(4000), plays).items
    counts = np.bincount(lists.ravel(), minlength=200)
    assert counts.std() == pytest.approx(np.sqrt(200 * 0.95), rel=0.2)
    assert np.mean([len(set(a) & set(b)) for a, b in zip(lists[::2], lists[1::2], strict=True)]) == pytest.approx(
        0.5, abs=0.07
    )
