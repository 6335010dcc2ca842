import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_matrix, identity
from threadpoolctl import threadpool_info, threadpool_limits

import fairloop
from benchmarks import peer
from fairloop import ALS, FairloopError
from fairloop.models.scorers import Factors

PLAYS = fairloop.generate(2500, 300, 30_000).plays


def plain_als(confidence, users, items, regularization, epochs):
    """Three conjugate-gradient steps on each row's own dense system."""
    users, items = users.astype(float), items.astype(float)
    for _ in range(epochs):
        for free, fixed, rows in (users, items, confidence), (items, users, confidence.T):
            for x, c in zip(free, rows, strict=True):
                a = fixed.T @ (np.where(c > 0, c, 1)[:, None] * fixed) + regularization * np.eye(len(x))
                p = r = fixed.T @ c - a @ x
                for _ in range(3 if c.any() else 0):
                    step = r @ r / (p @ a @ p)
                    x += step * p
                    before, r = r @ r, r - step * a @ p
                    p = r + r @ r / before * p
                x *= c.any()
    return Factors(users, items)


def start(plays, factors):
    return tuple(np.random.default_rng(count).random((count, factors), np.float32) / 100 for count in plays.shape)


@pytest.mark.parametrize(("confidence", "factors"), [("raw", 5), ("linear", 16), ("log", 37)])
def test_it_takes_the_steps_of_a_plain_solver(confidence, factors):
    plays = PLAYS[:150, :120].minimum(20)
    dense, logs = plays.toarray(), np.log1p(plays.toarray())
    weights = {"raw": dense, "linear": 1 + 2 * dense, "log": 1 + 2 * logs / logs[dense > 0].mean()}[confidence] * (
        dense > 0
    )
    begin = tuple(60 * side - 0.3 for side in start(plays, factors))  # from near 0, rounding would grow each epoch
    ours = ALS(factors=factors, epochs=3, regularization=2, alpha=2, confidence=confidence).fit(plays, begin)
    theirs = plain_als(weights, *begin, 2, 3)
    np.testing.assert_allclose(ours.user_factors, theirs.user_factors, atol=1e-4)
    np.testing.assert_allclose(ours.item_factors, theirs.item_factors, atol=1e-4)


@pytest.mark.parametrize("factors", [20, 200])
def test_its_loss_is_that_of_implicit_after_six_epochs(factors):
    plays = fairloop.generate(4000, 2000, 80_000).plays
    ours = ALS(factors=factors, epochs=6, regularization=0.01, confidence="raw").fit(plays, start(plays, factors))
    theirs = peer.fit(plays, factors, 6, 0.01, start(plays, factors))
    assert peer.loss(plays, ours, 0.01) == pytest.approx(peer.loss(plays, theirs, 0.01), rel=1e-3)


def fitted(threads=None, seed=0):
    return ALS(factors=24, epochs=3, threads=threads, seed=seed).fit(PLAYS).item_factors


def test_one_seed_gives_the_same_bits_at_any_thread_count():
    assert np.array_equal(fitted(1), fitted(2))
    assert np.array_equal(fitted(1), fitted(5))
    assert not np.array_equal(fitted(1), fitted(1, seed=1))


@pytest.mark.parametrize("plays", [identity(3, format="csr"), csr_matrix((4, 3)), csr_matrix(np.ones((1, 1)))])
@pytest.mark.parametrize("regularization", [0, 0.01])
def test_more_factors_than_data_stay_finite(plays, regularization):
    model = ALS(factors=16, regularization=regularization).fit(plays)
    assert np.isfinite(model.user_factors).all()
    assert np.isfinite(model.item_factors).all()


def test_a_second_fit_is_a_fresh_one_and_leaves_its_input_alone():
    model, before = ALS(factors=24, epochs=3), PLAYS.copy()
    model.fit(PLAYS[:100])
    assert np.array_equal(model.fit(PLAYS).item_factors, fitted())
    assert (before != PLAYS).nnz == 0


def test_blas_is_limited_during_a_fit_and_restored_after():
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    seen = []
    with threadpool_limits(8, "blas"):
        before = threads()
        ALS(factors=4, epochs=1, progress=lambda *_: seen.append(threads())).fit(PLAYS)
        with ThreadPoolExecutor(2) as pool:
            one, other = pool.map(fitted, [2, 2])
        assert (seen, threads()) == ([{1}], before)
    assert 8 in before
    assert np.array_equal(one, other)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_fits_after_a_fork():
    expected = fitted()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(fitted).get(60), expected)


def test_kernels_run_where_no_folder_can_hold_their_cache():
    code = (
        "import fairloop.jit; fairloop.jit.cache_folder = lambda: None;"  # root can write anywhere
        "import fairloop; from fairloop.models.kernels.solver import solve_rows; from scipy.sparse import identity;"
        "print(type(solve_rows._cache).__name__, fairloop.ALS(factors=2).fit(identity(3)).user_factors.shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "NullCache (3, 2)\n"


def test_bad_arguments_are_refused():
    with pytest.raises(FairloopError, match="not negative"):
        ALS().fit(-PLAYS)
    with pytest.raises(FairloopError, match="shape"):
        ALS(factors=3).fit(PLAYS, start(PLAYS, 4))
    with pytest.raises(FairloopError, match="Did you mean factors"):
        ALS(factor=3)
    with pytest.raises(FairloopError, match="overflowed"):
        ALS(confidence="raw").fit(PLAYS * 1e30)
