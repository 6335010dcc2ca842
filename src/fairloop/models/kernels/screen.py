"""Upper bounds on dot products, from 8-bit integer arithmetic.

An x86 processor multiplies bytes two to four times as fast as floats. With u = u' + e and v = v' + f,
where u' and v' are the rounded vectors, u.v <= u'.v' + |e||v'| + |u||f|. An item whose bound is below a
listener's k-th best score cannot be in the list, so only the few others are scored exactly.
"""

from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError

from fairloop.jit import CPU_FEATURES, kernel
from fairloop.simd import I32, aligned, call, instruction, padded, read, repeat, write

_FEATURES = CPU_FEATURES.split(",")
_VNNI, _WIDE = "+avx512vnni" in _FEATURES, "+avx512bw" in _FEATURES

PANEL = 64  # items whose bytes are interleaved, four factors at a time
# Listeners by vectors of items that are summed in registers, and the 32-bit lanes of such a vector.
ROWS, _COLUMNS, _LANES = (6, 4, 16) if _VNNI or _WIDE else (4, 2, 8)
_USER_LEVELS = 127
_ITEM_LEVELS = 127 if _VNNI else 63  # the older instructions add two products in 16 bits, which must not saturate
_ITEM_ZERO = _ITEM_LEVELS + 1  # the instruction takes one side unsigned


@partial(kernel, fastmath={"reassoc", "contract", "nnan"})
def _round(vectors: np.ndarray, levels: int, rounded: np.ndarray, facts: np.ndarray) -> None:
    """Fill `rounded`, and `facts` with each row's step, length, rounding error and sum."""
    for row in range(len(vectors)):
        vector, out = vectors[row], rounded[row]
        largest = np.float32(1e-30)
        for j in range(len(vector)):
            largest = max(largest, abs(vector[j]))
        step = largest / np.float32(levels)
        length, error, total = 0.0, 0.0, 0.0
        for j in range(len(vector)):
            level = np.rint(vector[j] / step)
            out[j] = np.int8(level)
            length += np.float64(vector[j]) ** 2
            error += (np.float64(vector[j]) - np.float64(level) * step) ** 2
            total += level
        length, error = np.sqrt(length), np.sqrt(error)
        facts[row, 0], facts[row, 1] = step, length + error
        facts[row, 2] = error + length * 1.2e-7 * (len(vector) / 16 + 16)  # covers float32 rounding too
        facts[row, 3] = total


def _rounded(vectors: np.ndarray, levels: int, multiple: int, factors: int) -> tuple[np.ndarray, np.ndarray]:
    rounded = np.zeros((padded(len(vectors), multiple), vectors.shape[1]), np.int8)
    facts = np.zeros((len(rounded), 4), np.float32)
    _round(vectors, levels, rounded, facts)
    return np.ascontiguousarray(rounded[:, : padded(factors, 4)]), facts


def pack_users(vectors: np.ndarray, factors: int) -> tuple[np.ndarray, np.ndarray]:
    rounded, facts = _rounded(vectors, _USER_LEVELS, ROWS, factors)
    facts.view(np.int32)[:, 3] = facts[:, 3].astype(np.int32) * -_ITEM_ZERO
    return rounded, facts


def pack_items(vectors: np.ndarray, factors: int) -> np.ndarray:
    """One row a panel: its items' steps, lengths and errors, then their interleaved bytes."""
    rounded, facts = _rounded(vectors, _ITEM_LEVELS, PANEL, factors)
    panels = len(rounded) // PANEL
    head = np.ascontiguousarray(facts[:, :3].reshape(panels, PANEL, 3).transpose(0, 2, 1)).view(np.int32)
    body = (rounded.view(np.uint8) + np.uint8(_ITEM_ZERO)).view(np.int32).reshape(panels, PANEL, -1)
    packed = aligned(panels, (3 + body.shape[2]) * PANEL, np.int32)
    np.concatenate([head, body.transpose(0, 2, 1)], axis=1, out=packed.reshape(panels, -1, PANEL))
    return packed


def _add_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each 32-bit lane the four products of its bytes."""
    octets = [builder.bitcast(side, ir.VectorType(ir.IntType(8), 4 * _LANES)) for side in (unsigned, signed)]
    if _VNNI:
        operands = octets if binding.llvm_version_info >= (22,) else (unsigned, signed)  # typed as words before
        return call(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, sums, *operands)
    shorts = ir.VectorType(ir.IntType(16), 2 * _LANES)
    of_bytes, of_shorts = (
        ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if _WIDE else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
    )
    pairs = call(builder, f"llvm.x86.{of_bytes}", shorts, *octets)
    return builder.add(sums, call(builder, f"llvm.x86.{of_shorts}", sums.type, pairs, shorts([1] * shorts.count)))


@instruction(types.void(*[types.int64] * 6))
def _bound_corner(builder: Any, users: Any, facts: Any, quads: Any, panel: Any, out: Any, stride: Any) -> None:
    """Write the bounds of ROWS listeners by _COLUMNS vectors of items."""
    ints, floats = ir.VectorType(I32, _LANES), ir.VectorType(ir.FloatType(), _LANES)

    def at(base: Any, words: int, step: Any = None, times: int = 0) -> Any:
        base = builder.add(base, base.type(4 * words))
        return builder.add(base, builder.mul(step, base.type(4 * times))) if times else base

    def spread(address: Any, kind: Any) -> Any:
        return repeat(builder, read(builder, address, kind.element), _LANES)

    cells = list(product(range(ROWS), range(_COLUMNS)))
    sums = {cell: cgutils.alloca_once_value(builder, spread(at(facts, 4 * cell[0] + 3), ints)) for cell in cells}
    with cgutils.for_range(builder, quads) as loop:
        items = [read(builder, at(panel, 3 * PANEL + c * _LANES, loop.index, PANEL), ints) for c in range(_COLUMNS)]
        for row in range(ROWS):
            user = spread(at(at(users, 0, loop.index, 1), 0, quads, row), ints)
            for column, item in enumerate(items):
                cell = sums[row, column]
                builder.store(_add_products(builder, builder.load(cell), item, user), cell)
    for row, column in cells:
        step, length, error = (spread(at(facts, 4 * row + fact), floats) for fact in range(3))
        steps, lengths, errors = (read(builder, at(panel, f * PANEL + column * _LANES), floats) for f in range(3))
        bound = builder.fmul(builder.fmul(builder.sitofp(builder.load(sums[row, column]), floats), steps), step)
        for a, b in (error, lengths), (length, errors):
            bound = call(builder, f"llvm.fmuladd.v{_LANES}f32", floats, a, b, bound)
        write(builder, at(out, column * _LANES, stride, row), bound)


@kernel
def bounds(users: np.ndarray, facts: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """Fill the first rows and columns of `out` with a bound for each packed listener and item."""
    quads, stride = users.shape[1] // 4, out.shape[1]
    for panel in range(len(panels)):
        for column in range(0, PANEL, _COLUMNS * _LANES):
            for row in range(0, len(users), ROWS):
                _bound_corner(
                    np.int64(users.ctypes.data) + 4 * row * quads,
                    np.int64(facts.ctypes.data) + 16 * row,
                    quads,
                    np.int64(panels.ctypes.data) + 4 * (panel * panels.shape[1] + column),
                    np.int64(out.ctypes.data) + 4 * (row * stride + panel * PANEL + column),
                    stride,
                )


@cache
def available() -> bool:
    """Whether this processor has the instructions, and this LLVM takes them as they are written here."""
    if not (_VNNI or "+avx2" in _FEATURES):
        return False
    vectors = aligned(1, 16)
    try:
        bounds(*pack_users(vectors, 4), pack_items(vectors, 4), aligned(ROWS, PANEL))
    except RuntimeError, NumbaError:
        return False
    return True
