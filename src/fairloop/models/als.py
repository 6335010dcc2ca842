"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.config.model_options import ALSOptions
from fairloop.core.config.options import checked, given, keywords
from fairloop.core.errors import FairloopError
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.streams import stream
from fairloop.core.system.threads import Workers, workers
from fairloop.models.kernels.solver import solve_rows
from fairloop.models.scorers import Factors
from fairloop.simd import aligned, padded

_BLOCK_ROWS = 2048  # at most; about what stays in cache between its rotation, its solve and its Gram matrix
_ROW_COST = 8  # a row's fixed work, in pairs


class ALS:
    """Minimises sum c (p - x.y)^2 + regularization (|X|^2 + |Y|^2) over all listeners and items.

    p is 1 for a played pair and 0 otherwise; c is the pair's confidence, and 1 where nothing was played.
    Each half of an epoch takes three conjugate-gradient steps a row: the iterates of the `implicit`
    library. That truncation is part of the model, since at the papers' settings it is what regularises.
    """

    @keywords
    def __init__(
        self,
        *,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress = silent,
        # Written by `make signatures`:
        factors: int | None = None,
        epochs: int | None = None,
        regularization: float | None = None,
        alpha: float | None = None,
        confidence: Literal["log", "linear", "raw"] | None = None,
        init: Literal["normal", "uniform"] | None = None,
    ) -> None:
        """Set the model up.

        Args:
            seed: Of the starting factors. In a run, the run's seed is added; by default it decides alone.
            threads: By default every core. The result does not depend on it.
            progress: Is told of each epoch.

        Keyword Args:
            factors: ALS: the length of a listener's and an item's vector. Default: 128.
            epochs: ALS: passes over the data. Default: 10.
            regularization: ALS: the weight of the factors' squared length in the loss. Default: 60.0.
            alpha: ALS: how much a play adds to the confidence; unused by raw. Default: 16.0.
            confidence: ALS: for p plays, 1 + alpha log1p(p) / its mean; 1 + alpha p; or p. Default: log.
            init: ALS: the starting factors; uniform is the papers' start. Default: normal.
        """
        self.options = checked(ALSOptions, given(ALSOptions, locals()))
        self.seed = seed
        self.threads = threads
        self.progress = progress

    def fit(
        self, plays: csr_matrix, start: tuple[np.ndarray, np.ndarray] | None = None, weights: np.ndarray | None = None
    ) -> Factors:
        """Fit to a listeners by items matrix of play counts, from a seeded start or the factors given.

        `weights` multiplies the confidence in each item's plays.
        """
        options = self.options
        confidence = confidences(plays, options)
        if weights is not None:
            confidence.data *= weights[confidence.indices]
        with workers(self.threads) as pool:
            users, items = pool.map(lambda side: _Side.of(side, options.factors), (confidence, confidence.T))
            for number, side in enumerate((users, items)):
                if start is None:
                    side.draw(options, self.seed or 0, number, pool)
                else:
                    side.copy(start[number])
            gram = sum(pool.map(items.gram, items.blocks), start=items.gram(slice(0)))
            basis = np.eye(len(gram))
            for epoch in range(options.epochs):
                for free, fixed in (users, items), (items, users):
                    gram, rotation = _half_step(free, fixed, gram, options, pool)
                    basis = basis @ rotation
                self.progress("training", epoch + 1, options.epochs)
            for side in users, items:
                side.rotate_all(np.ascontiguousarray(basis.T, np.float32), pool)
        return Factors(users.factors[:, : options.factors], items.factors[:, : options.factors], self.threads)


def confidences(plays: csr_matrix, options: ALSOptions) -> csr_matrix:
    plays = csr_matrix(plays)
    if not (plays.has_canonical_format and plays.data.all()):
        plays = plays.astype(np.float64)
        plays.sum_duplicates()
        plays.eliminate_zeros()
    counts = plays.data.astype(np.float32)
    if plays.nnz and not 0 <= counts.min() <= counts.max() < np.inf:
        raise FairloopError("Play counts must be finite and not negative.")
    if options.confidence == "log" and plays.nnz:
        np.log1p(counts, out=counts)
        counts /= counts.mean(dtype=np.float64).item()
    if options.confidence != "raw":
        counts *= options.alpha
        counts += 1
    return csr_matrix((counts, plays.indices, plays.indptr), shape=plays.shape)


@dataclass(frozen=True, eq=False)
class _Side:
    """The listeners or the items. Blocks depend on the data alone, so any thread count gives the same bits."""

    factors: np.ndarray
    indptr: np.ndarray
    indices: np.ndarray
    confidence: np.ndarray
    blocks: list[slice]
    used: int  # columns of `factors`; the rest pad a row to whole vectors

    @classmethod
    def of(cls, weights: Any, factors: int) -> _Side:
        weights = weights.tocsr()
        rows, indptr = weights.shape[0], weights.indptr.astype(np.int64)
        cost = indptr + _ROW_COST * np.arange(rows + 1)
        pieces = int(np.clip(cost[-1] * padded(factors) // 3_000_000, 2, 64)) // 2 * 2
        even = np.searchsorted(cost, np.linspace(0, cost[-1], pieces + 1))
        edges = [
            edge
            for start, stop in pairwise(even)
            for edge in np.linspace(start, stop, -(-(stop - start) // _BLOCK_ROWS), False, dtype=int)
        ]
        blocks = [slice(start, stop) for start, stop in pairwise([*edges, rows])]
        indices = weights.indices.astype(np.int32, copy=False)
        return cls(aligned(rows, padded(factors)), indptr, indices, weights.data, blocks, factors)

    def draw(self, options: ALSOptions, seed: int, side: int, pool: Workers) -> None:
        def draw_block(start: int) -> None:
            block = self.factors[start : start + _BLOCK_ROWS, : self.used]
            rng = stream(seed, "start", side, start)
            draw = rng.random if options.init == "uniform" else rng.standard_normal
            np.multiply(draw(block.shape, np.float32), np.float32(0.01), out=block)

        pool.run(draw_block, range(0, len(self.factors), _BLOCK_ROWS))

    def copy(self, start: np.ndarray) -> None:
        if np.shape(start) != (len(self.factors), self.used):
            raise FairloopError(f"start has the shape {np.shape(start)}, not {len(self.factors), self.used}.")
        self.factors[:, : self.used] = start

    def gram(self, rows: slice) -> np.ndarray:
        block = self.factors[rows, : self.used]
        with np.errstate(over="ignore", invalid="ignore"):  # reported by the next half-step
            return (block.T @ block).astype(np.float64)

    def rotate(self, rows: slice, rotation: np.ndarray) -> None:
        block = self.factors[rows, : self.used]
        block[:] = block @ rotation

    def rotate_all(self, rotation: np.ndarray, pool: Workers) -> None:
        pool.run(lambda rows: self.rotate(rows, rotation), self.blocks)


def _half_step(
    free: _Side, fixed: _Side, gram: np.ndarray, options: ALSOptions, pool: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Update `free`; return its Gram matrix, and the rotation that both sides went through.

    Conjugate gradient is unchanged by a rotation, and in the eigenbasis of the fixed side's Gram matrix
    the dense product in each of its steps is a diagonal one.
    """
    width = free.factors.shape[1]
    diagonal = aligned(1, width)
    values, exact = np.linalg.eigh(gram)
    diagonal[0, : free.used] = np.maximum(values, 0) + options.regularization
    rotation = exact.astype(np.float32)
    fixed.rotate_all(rotation, pool)

    def solve(rows: slice) -> np.ndarray:
        free.rotate(rows, rotation)
        indptr = free.indptr[rows.start : rows.stop + 1]
        scratch = aligned(3, width)
        solve_rows(free.factors[rows], fixed.factors, diagonal, indptr, free.indices, free.confidence, scratch)
        return free.gram(rows)

    gram = sum(pool.map(solve, free.blocks), start=np.zeros_like(gram))
    if not np.isfinite(gram).all():
        raise FairloopError("ALS overflowed. Use --confidence log, a lower --alpha or more --regularization.")
    return gram, exact
