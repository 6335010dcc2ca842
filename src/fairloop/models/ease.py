"""EASE (Steck, 2019): a linear map from the items played to all items, in closed form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_matrix

from fairloop.core.config.model_options import EASEOptions
from fairloop.core.errors import FairloopError
from fairloop.core.system.threads import workers

_ROWS = 512  # of the items' matrix at a time


@dataclass(frozen=True, eq=False)
class ItemWeights:
    played: csr_matrix  # listeners by items
    weights: np.ndarray  # from a played item to a scored one

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.of_items(items)(users)

    def of_items(self, items: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Picking the columns costs more than scoring some listeners, so it is done once."""
        columns = self.weights.take(items, axis=1)
        return lambda users: self.played[users] @ columns


def fit_ease(plays: csr_matrix, options: EASEOptions, weights: np.ndarray | None, threads: int | None) -> ItemWeights:
    """Minimises |X - XB|^2 + regularization |B|^2 with a zero diagonal, where X is 1, or the weight, for a played pair.

    With P the inverse of X'X + regularization I, B[i, j] is -P[i, j] / P[j, j].
    """
    played = csr_matrix(plays > 0, dtype=np.float32)
    if weights is not None:
        played.data *= weights[played.indices]
    by_item, items = played.T.tocsr(), played.shape[1]
    matrix, starts = np.empty((items, items), np.float32), range(0, items, _ROWS)

    def multiply(start: int) -> None:
        (by_item[start : start + _ROWS] @ played).toarray(out=matrix[start : start + _ROWS])

    def mirror(start: int) -> None:
        rows = slice(start, start + _ROWS)
        matrix[rows, rows] = np.tril(matrix[rows, rows]) + np.tril(matrix[rows, rows], -1).T
        matrix[:start, rows] = matrix[rows, :start].T

    with workers(threads) as pool:  # LAPACK is held to one thread, so that the bits do not depend on the cores
        pool.run(multiply, starts)
        matrix.flat[:: items + 1] += options.regularization
        # LAPACK takes the transpose, which is the same memory, so its upper triangle is this one's lower.
        if lapack.spotrf(matrix.T, overwrite_a=True, clean=False)[1] or lapack.spotri(matrix.T, overwrite_c=True)[1]:
            raise FairloopError("ease could not invert the items' matrix. Raise its regularization.")
        pool.run(mirror, starts)
    matrix /= -matrix.diagonal()
    np.fill_diagonal(matrix, 0)
    return ItemWeights(played, matrix)
