"""`implicit`, doing the same jobs at its best."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from benchmarks.measure import timed


def fit(confidence, factors, epochs, regularization, start=None, callback=None):
    with threadpool_limits(1, "blas"):  # as its documentation asks
        model = AlternatingLeastSquares(
            factors=factors, iterations=epochs, regularization=regularization, random_state=0
        )
        if start:
            model.user_factors, model.item_factors = (side.copy() for side in start)
        model.fit(confidence.astype(np.float32), show_progress=False, callback=callback)
    return model


def top(model, known, exclude=True, blas_threads=1, batch=1000):
    with threadpool_limits(blas_threads, "blas"):
        batches = (np.arange(at, min(at + batch, known.shape[0])) for at in range(0, known.shape[0], batch))
        return np.vstack(
            [model.recommend(users, known[users], N=100, filter_already_liked_items=exclude)[0] for users in batches]
        )


def fastest_top(model, known):
    """The seconds and the lists of `top`, with whichever threads and batches were fastest on a sample."""
    ways = [{"blas_threads": threads, "batch": batch} for threads in (1, None) for batch in (1000, 10_000)]
    best = min(ways, key=lambda way: timed(top, model, known[:10_000], **way)[0])
    return timed(top, model, known, **best)


def loss(confidence, model, regularization):
    """Hu, Koren and Volinsky's loss, in float64."""
    users, items = model.user_factors.astype(float), model.item_factors.astype(float)
    total = ((users.T @ users) * (items.T @ items)).sum() + regularization * ((users**2).sum() + (items**2).sum())
    pairs = confidence.tocoo()
    for at in range(0, pairs.nnz, 20_000):
        some = slice(at, at + 20_000)
        scores = np.einsum("ij,ij->i", users[pairs.row[some]], items[pairs.col[some]])
        total += (pairs.data[some] * (1 - scores) ** 2 - scores**2).sum()
    return total
