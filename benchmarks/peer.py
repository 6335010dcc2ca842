"""`implicit`, doing the same jobs at its best."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits


def fit(confidence, factors, epochs, regularization, start=None, callback=None):
    with threadpool_limits(1, "blas"):  # as its documentation asks
        model = AlternatingLeastSquares(factors=factors, iterations=epochs, regularization=regularization, random_state=0)
        if start:
            model.user_factors, model.item_factors = (side.copy() for side in start)
        model.fit(confidence.astype(np.float32), show_progress=False, callback=callback)
    return model


def top(model, known, n=100, exclude=True):
    """BLAS keeps all its threads here, which is the faster way for `implicit`."""
    return model.recommend(np.arange(known.shape[0]), known, N=n, filter_already_liked_items=exclude)[0]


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
