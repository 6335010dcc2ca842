"""The inner loop of ALS: conjugate-gradient steps on a block of rows."""

from functools import partial

import numpy as np

from fairloop.jit import kernel
from fairloop.simd import LINE, fma, four_rows, load, mul, prefetch, splat, store, total, totals

STEPS = 3
_SOLVED = 1e-20  # a squared residual below this ends a row, as in the `implicit` library
_CACHE = 250_000  # bytes of gathered rows that stay near a core from one pass to the next
_ZERO, _ONE = np.float32(0), np.float32(1)


@partial(kernel, fastmath={"contract"})
def solve_rows(
    free: np.ndarray,
    fixed: np.ndarray,
    diagonal: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    confidence: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Move each row x of `free` towards the solution of (D + sum (c - 1) y y') x = sum c y.

    The sums run over the rows y of `fixed` that the row has played. D is the fixed side's Gram matrix
    plus the regularization, a diagonal in the basis that the caller has rotated both sides into.
    """
    size = free.shape[1] * 4
    ys, d, columns = (np.int64(fixed.ctypes.data), np.int64(diagonal.ctypes.data), np.int64(indices.ctypes.data))
    r = np.int64(scratch.ctypes.data)
    p, product = r + size, r + 2 * size
    ahead, final = 0, indptr[-1] - 1
    for row in range(len(free)):
        x = np.int64(free.ctypes.data) + row * size
        start, stop = indptr[row], indptr[row + 1]
        if start == stop:
            free[row] = 0
            continue
        ahead = max(ahead, stop)
        residual = _ZERO
        # Pass 0 gives A x - b; each later pass gives A p, or in the last only p'A p.
        for step in range(STEPS + 1):
            v = x if step == 0 else p
            wanted = _ONE if step == 0 else _ZERO
            square = splat(0)
            for at in range(0, size, LINE):
                scaled = mul(load(d + at), load(v + at))
                store(product + at, scaled)
                square = fma(scaled, load(v + at), square)
            curvature = total(square)
            # Passes go back and forth, so that a long row starts on what the last pass left in cache.
            first, stride = (start + (stop - start - 1) // 4 * 4, -4) if step % 2 else (start, 4)
            cached = step > 0 and (stop - start) * size < _CACHE
            for quad in range((stop - start + 3) // 4):
                j = first + quad * stride
                y0, y1, y2, y3 = four_rows(ys, size, columns, j, stop - 1)
                # Memory never idles: fetch what this pass needs next, or else what the next row needs.
                coming = ahead if cached else max(0, j + 2 * stride)
                ahead += cached
                z0, z1, z2, z3 = four_rows(ys, size, columns, coming, min(ahead - 1, final) if cached else final)
                a0 = a1 = a2 = a3 = splat(0)
                for at in range(0, size, LINE):
                    prefetch(z0 + at)
                    prefetch(z1 + at)
                    part = load(v + at)
                    a0, a1 = fma(load(y0 + at), part, a0), fma(load(y1 + at), part, a1)
                    a2, a3 = fma(load(y2 + at), part, a2), fma(load(y3 + at), part, a3)
                t0, t1, t2, t3 = totals(a0, a1, a2, a3)
                c0, c1 = confidence[j], confidence[min(j + 1, stop - 1)]
                c2, c3 = confidence[min(j + 2, stop - 1)], confidence[min(j + 3, stop - 1)]
                w0 = (c0 - _ONE) * t0 - wanted * c0
                w1 = (c1 - _ONE) * t1 - wanted * c1 if j + 1 < stop else _ZERO
                w2 = (c2 - _ONE) * t2 - wanted * c2 if j + 2 < stop else _ZERO
                w3 = (c3 - _ONE) * t3 - wanted * c3 if j + 3 < stop else _ZERO
                curvature += (w0 * t0 + w1 * t1) + (w2 * t2 + w3 * t3)
                if step < STEPS:
                    a0, a1, a2, a3 = splat(w0), splat(w1), splat(w2), splat(w3)
                    for at in range(0, size, LINE):
                        prefetch(z2 + at)
                        prefetch(z3 + at)
                        part = fma(load(y0 + at), a0, fma(load(y1 + at), a1, load(product + at)))
                        store(product + at, fma(load(y2 + at), a2, fma(load(y3 + at), a3, part)))
            square = splat(0)
            if step == 0:
                for at in range(0, size, LINE):
                    part = mul(load(product + at), splat(-1))
                    store(r + at, part)
                    store(p + at, part)
                    square = fma(part, part, square)
                residual = total(square)
            else:
                if curvature == 0:
                    break
                length = residual / curvature
                for at in range(0, size, LINE):
                    store(x + at, fma(splat(length), load(p + at), load(x + at)))
                if step == STEPS:
                    break
                for at in range(0, size, LINE):
                    part = fma(splat(-length), load(product + at), load(r + at))
                    store(r + at, part)
                    square = fma(part, part, square)
                before, residual = residual, total(square)
                for at in range(0, size, LINE):
                    store(p + at, fma(splat(residual / before), load(p + at), load(r + at)))
            if residual < _SOLVED:
                break
        ahead = min(ahead, stop + 1024)
