"""Vectors of 16 floats or 8 doubles for numba kernels. LLVM maps them to whatever registers the processor has.

numba's own vectoriser keeps to short vectors and cannot hold several sums in registers. Memory is named
by its byte address, and nothing checks it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES, DOUBLE_LANES = 16, 8
LINE = 64  # bytes in a vector, and in a cache line

I32 = ir.IntType(32)
_FLOATS, _DOUBLES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.DoubleType(), DOUBLE_LANES)


class _Vector(types.Type):
    def __init__(self, of_doubles: bool) -> None:
        self.of_doubles = of_doubles
        super().__init__("fairloop.doubles" if of_doubles else "fairloop.vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES if numba_type.of_doubles else _FLOATS)


vector, doubles = _Vector(False), _Vector(True)


def padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def aligned(rows: int, columns: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = rows * columns * np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE, np.uint8)
    skip = -raw.ctypes.data % LINE
    return raw[skip : skip + size].view(dtype).reshape(rows, columns)


def instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function of an LLVM builder and values callable from kernels."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            result = emit(builder, *values)
            return context.get_dummy_value() if signature.return_type == types.void else result

        def typer(context: Any, *arguments: Any) -> Any:
            return signature, generate

        # numba reads the arity from the typer's Python signature, which it looks up through this.
        typer.__wrapped__ = emit  # type: ignore[attr-defined]
        return intrinsic(typer)

    return define


def call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=4)


def write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=4)


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, I32(0))
    return _pick(builder, single, single, [0] * lanes)


def _pick(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(lanes))


@instruction(vector(types.int64))
def load(builder: Any, address: Any) -> Any:
    return read(builder, address, _FLOATS)


@instruction(types.void(types.int64, vector))
def store(builder: Any, address: Any, value: Any) -> None:
    write(builder, address, value)


@instruction(types.void(types.int64))
def prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


@instruction(vector(types.float32))
def splat(builder: Any, value: Any) -> Any:
    return repeat(builder, value, LANES)


@instruction(vector(vector, vector))
def mul(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


@instruction(vector(vector, vector, vector))
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, c)


@instruction(vector(vector, vector))
def larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction(types.int64(types.int64, types.float32, types.float32))
def within(builder: Any, address: Any, low: Any, high: Any) -> Any:
    """A bit for each of 64 floats that is at least `low`, and below `high`."""
    values = read(builder, address, ir.VectorType(ir.FloatType(), 64))
    above = builder.fcmp_ordered(">=", values, repeat(builder, low, 64))
    below = builder.fcmp_ordered("<", values, repeat(builder, high, 64))
    return builder.bitcast(builder.and_(above, below), ir.IntType(64))


@instruction(types.int64(types.int64))
def bits_set(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@instruction(types.int64(types.int64))
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(0))


def _fold(builder: Any, a: Any, b: Any, run: int) -> Any:
    """Add the two halves of every run of lanes, in a and then in b."""
    lanes = range(a.type.count * (1 if a is b else 2))
    halves = ([lane for lane in lanes if (lane % run < run // 2) == low] for low in (True, False))
    return builder.fadd(*(_pick(builder, a, b, half) for half in halves))


@instruction(types.float32(vector))
def total(builder: Any, a: Any) -> Any:
    for run in (16, 8, 4, 2):
        a = _fold(builder, a, a, run)
    return builder.extract_element(a, I32(0))


@instruction(types.UniTuple(types.float32, 4)(vector, vector, vector, vector))
def totals(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """`total` of four vectors at once, adding in the same order."""
    sums = _fold(builder, _fold(builder, a, b, 16), _fold(builder, c, d, 16), 8)
    for run in (4, 2):
        sums = _fold(builder, sums, sums, run)
    return cgutils.pack_array(builder, [builder.extract_element(sums, I32(lane)) for lane in range(4)])


@instruction(types.UniTuple(types.int64, 4)(types.int64, types.int64, types.int64, types.int64, types.int64))
def four_rows(builder: Any, matrix: Any, row_bytes: Any, indices: Any, first: Any, last: Any) -> Any:
    """The addresses of rows indices[first : first + 4] (int32), repeating row indices[last] past the end."""
    rows = []
    for step in range(4):
        place = builder.add(first, first.type(step))
        place = builder.select(builder.icmp_signed("<", place, last), place, last)
        index = read(builder, builder.add(indices, builder.mul(place, place.type(4))), I32)
        rows.append(builder.add(matrix, builder.mul(builder.zext(index, place.type), row_bytes)))
    return cgutils.pack_array(builder, rows)


@instruction(doubles(types.int64))
def load_doubles(builder: Any, address: Any) -> Any:
    return read(builder, address, _DOUBLES)


@instruction(types.void(types.int64, doubles))
def store_doubles(builder: Any, address: Any, value: Any) -> None:
    write(builder, address, value)


@instruction(doubles(types.float64))
def splat_doubles(builder: Any, value: Any) -> Any:
    return repeat(builder, value, DOUBLE_LANES)


@instruction(doubles(doubles, doubles, types.float64))
def add_times(builder: Any, sums: Any, a: Any, factor: Any) -> Any:
    """sums + a * factor"""
    return call(builder, f"llvm.fmuladd.v{DOUBLE_LANES}f64", _DOUBLES, a, repeat(builder, factor, DOUBLE_LANES), sums)


@instruction(doubles(doubles, doubles, types.float64))
def larger_times(builder: Any, most: Any, a: Any, factor: Any) -> Any:
    """max(most, a * factor)"""
    product = builder.fmul(a, repeat(builder, factor, DOUBLE_LANES))
    return builder.select(builder.fcmp_ordered(">", most, product), most, product)


@instruction(types.void(*[types.int64] * 4))
def store_columns(builder: Any, square: Any, count: Any, address: Any, stride: Any) -> None:
    """Write the first `count` columns of 8 by 8 doubles, each as one vector, `stride` bytes apart."""
    rows = [read(builder, builder.add(square, square.type(LINE * row)), _DOUBLES) for row in range(DOUBLE_LANES)]
    for size in 1, 2, 4:  # swap the two corners of every 2 by 2 square, then of every 4 by 4, then of the whole
        upper = [lane if not lane & size else DOUBLE_LANES + lane - size for lane in range(DOUBLE_LANES)]
        for top in (row for row in range(DOUBLE_LANES) if not row & size):
            pair = rows[top], rows[top + size]
            rows[top], rows[top + size] = (_pick(builder, *pair, [lane + by for lane in upper]) for by in (0, size))
    for number, column in enumerate(rows):
        with builder.if_then(builder.icmp_signed("<", count.type(number), count), likely=True):
            write(builder, builder.add(address, builder.mul(stride, stride.type(number))), column)
