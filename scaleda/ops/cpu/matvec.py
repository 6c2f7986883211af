"""Two matrix-vector products, in explicit SIMD lanes.

Left to itself, LLVM runs a row of 20 topics mostly in the scalar tail of its loop, several times
slower. These loops have no tail: they read past the end of a row, into lanes that are multiplied
by zero or never used. So every array given here is flat, and ends in `SLACK` spare numbers.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from scaleda.arrays.dense import Array

SLACK = 32


class _Lanes(types.Type):
    """Some float32 in one or more vector registers, on any processor that LLVM knows."""

    def __init__(self, width: int) -> None:
        self.vector = ir.VectorType(ir.FloatType(), width)
        super().__init__(f"Lanes{width}")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    """So many lanes of zeros."""
    kind = _Lanes(width.literal_value)
    return kind(width), lambda *_: ir.Constant(kind.vector, None)


def _multiply_add(builder: Any, total: Any, x: Any, y: Any) -> Any:
    return builder.fadd(total, builder.fmul(x, y, flags=["contract"]), flags=["contract"])


@intrinsic
def _add_product(typing: Any, total: Any, x: Any, i: Any, y: Any, j: Any) -> Any:
    """total + x[i:] * y[j:]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = builder.load(_pointer(context, builder, x, args[1], args[2], total.vector), align=4)
        right = builder.load(_pointer(context, builder, y, args[3], args[4], total.vector), align=4)
        return _multiply_add(builder, args[0], left, right)

    return total(total, x, types.intp, y, types.intp), emit


@intrinsic
def add_multiple(typing: Any, total: Any, x: Any, i: Any, y: Any, j: Any) -> Any:
    """total + x[i:] * y[j]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = builder.load(_pointer(context, builder, x, args[1], args[2], total.vector), align=4)
        factor = builder.load(_pointer(context, builder, y, args[3], args[4], ir.FloatType()))
        first = builder.insert_element(total.vector(None), factor, ir.IntType(32)(0))
        everywhere = ir.VectorType(ir.IntType(32), total.vector.count)(None)
        return _multiply_add(
            builder, args[0], left, builder.shuffle_vector(first, first, everywhere)
        )

    return total(total, x, types.intp, y, types.intp), emit


@intrinsic
def store(typing: Any, total: Any, x: Any, i: Any) -> Any:
    """x[i:] = total"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = _pointer(context, builder, x, args[1], args[2], total.vector)
        builder.store(args[0], target, align=4)
        return context.get_dummy_value()

    return types.none(total, x, types.intp), emit


@intrinsic
def _totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four sets of 8 lanes, as 4 lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def add(x: Any, y: Any, left: list[int], step: int) -> Any:
            kind = ir.VectorType(ir.IntType(32), len(left))
            picks = (kind(left), kind([lane + step for lane in left]))
            return builder.fadd(*(builder.shuffle_vector(x, y, pick) for pick in picks))

        pairs = [0, 2, 8, 10, 4, 6, 12, 14]
        halves = add(add(args[0], args[1], pairs, 1), add(args[2], args[3], pairs, 1), pairs, 1)
        return add(halves, halves, [0, 1, 2, 3], 4)

    return _Lanes(4)(a, b, c, d), emit


@intrinsic
def prefetch_at(typing: Any, x: Any, i: Any) -> Any:
    """Start to fetch x[i], counted as if x were flat, into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _pointer(context, builder, x, args[0], args[1], ir.IntType(8))
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(2), number(1)])
        return context.get_dummy_value()

    return types.none(x, types.intp), emit


@intrinsic
def prefer_wide(typing: Any) -> Any:
    """Lets the calling function's loops use 512-bit registers, which LLVM otherwise avoids."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), emit


@numba.njit(inline="always")
def prefetch(matrix: Array, row: int) -> None:
    """Start to fetch a row into the cache."""
    for i in range(0, matrix.shape[1], 16):
        prefetch_at(matrix, row * matrix.shape[1] + i)


@numba.njit(inline="always")
def lanes(size: int) -> Array:
    """A float32 array of zeros, followed by the `SLACK` spare numbers that the products need."""
    return np.zeros(size + SLACK, np.float32)


@numba.njit(inline="always")
def dots(matrix: Array, first: int, rows: int, width: int, vector: Array, out: Array) -> None:
    """out[n] = matrix[first + n] . vector, for n < rows. The vector's slack must be zero."""
    last = (first + rows - 1) * width
    for n in range(0, rows, 4):
        at = (first + n) * width
        a, b, c, d = zeros(8), zeros(8), zeros(8), zeros(8)
        for k in range(0, width, 8):
            a = _add_product(a, matrix, at + k, vector, k)
            b = _add_product(b, matrix, min(at + width, last) + k, vector, k)
            c = _add_product(c, matrix, min(at + 2 * width, last) + k, vector, k)
            d = _add_product(d, matrix, min(at + 3 * width, last) + k, vector, k)
        store(_totals(a, b, c, d), out, n)


@numba.njit(inline="always")
def combine(
    matrix: Array, first: int, rows: int, width: int, factors: Array, start: int, out: Array
) -> None:
    """out = the sum of factors[start + n] * matrix[first + n], over n < rows."""
    for k in range(0, width, 32):
        total = zeros(32)
        for n in range(rows):
            total = add_multiple(total, matrix, (first + n) * width + k, factors, start + n)
        store(total, out, k)
