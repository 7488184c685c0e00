"""Eight labels at a time: a small vector type for jitted code.

Loops over a few dozen labels are too short for the auto-vectoriser, which also cannot vectorise
``exp``. So every table with a column per label is padded to a multiple of ``LANES``, and loops
step through a row with ``load`` and ``store``. Vectors take ``+ - * /`` with vectors and floats.
LLVM maps them onto whichever registers the processor has.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
LOWEST = -1e308  # To subtract in place of -inf, which would give NaN.
Table: TypeAlias = np.ndarray  # A padded one.
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)


def padded_zeros(rows: int, n_labels: int) -> Table:
    """Return a zero table whose rows are padded to whole vectors and start on a cache line."""
    width = padded(n_labels)
    memory = np.zeros(rows * width + LANES)
    skip = -memory.ctypes.data // 8 % LANES
    return memory[skip : skip + rows * width].reshape(rows, width)


def padded_copy(table: np.ndarray) -> Table:
    """Return a table's values in a padded one."""
    result = padded_zeros(*table.shape)
    result[:, : table.shape[1]] = table
    return result


def padded(n_labels: int) -> int:
    """Return the width of a padded row."""
    return n_labels + -n_labels % LANES


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _generate(emit: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Call ``emit(builder, *operands)``, with scalar operands spread over the lanes."""
    operands = [
        value
        if kind == _VECTOR
        else _spread(builder, context.cast(builder, value, kind, types.float64))
        for kind, value in zip(signature.args, values, strict=True)
    ]
    return emit(builder, *operands)


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    generate = partial(_generate, emit)
    if emit.__code__.co_argcount == 2:
        return intrinsic(lambda _, a: (result(a), generate))
    if emit.__code__.co_argcount == 3:
        return intrinsic(lambda _, a, b: (result(a, b), generate))
    return intrinsic(lambda _, a, b, c: (result(a, b, c), generate))


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, cgutils.int32_t(0))
    return _shuffle(builder, first, [0] * LANES)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, LANES)(lanes))


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


def _multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=["contract"])


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, combine: Callable[..., Any], vector: Any) -> Any:
    for distance in (4, 2, 1):
        partners = [lane ^ distance for lane in range(LANES)]
        vector = combine(builder, vector, _shuffle(builder, vector, partners))
    return builder.extract_element(vector, cgutils.int32_t(0))


def _keep(builder: Any, vector: Any, count: Any, fill: Any) -> Any:
    inside = builder.fcmp_ordered("<", _FLOATS([float(lane) for lane in range(LANES)]), count)
    return builder.select(inside, vector, fill)


def _choose(builder: Any, vector: Any, bits: Any) -> Any:
    byte = builder.fptoui(builder.extract_element(bits, cgutils.int32_t(0)), ir.IntType(32))
    lanes = builder.bitcast(builder.trunc(byte, ir.IntType(8)), ir.VectorType(ir.IntType(1), LANES))
    return builder.select(lanes, vector, _FLOATS(0.0))


def _exp(builder: Any, x: Any) -> Any:
    """Emit exp(x) = 2ⁿ·exp(r) with |r| ≤ ln(2)/2, to rounding for x ≤ 700, and 0 below -700."""

    def affine(a: Any, b: Any, c: Any) -> Any:
        a, b, c = (_FLOATS(v) if isinstance(v, float) else v for v in (a, b, c))
        return _add(builder, _multiply(builder, a, b), c)

    # Adding 1.5·2⁵² rounds to an integer and leaves it in the low bits.
    rounder = 1.5 * 2.0**52
    shifted = affine(x, 1 / math.log(2), rounder)
    n = builder.fsub(shifted, _FLOATS(rounder))
    # ln 2 in two parts, the first short enough that its product with n is exact.
    r = affine(n, -1.9082149292705877e-10, affine(n, -0.6931471803691238, x))
    series: Any = 1 / math.factorial(12)
    for power in range(11, -1, -1):
        series = affine(series, r, 1 / math.factorial(power))
    exponent = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS(52))
    value = builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)
    return builder.select(builder.fcmp_ordered(">", x, _FLOATS(-700.0)), value, _FLOATS(0.0))


splat = _operation(_VECTOR, lambda builder, value: value)
maximum = _operation(_VECTOR, _maximum)
exp = _operation(_VECTOR, _exp)
keep = _operation(_VECTOR, _keep)  # keep(v, n, fill): the first n lanes of v, then fill
choose = _operation(_VECTOR, _choose)  # choose(v, byte): the lanes whose bits are set, and else 0
total = _operation(types.float64, lambda builder, v: _fold(builder, _add, v))
largest = _operation(types.float64, lambda builder, v: _fold(builder, _maximum, v))


def _define(symbols: tuple[Any, Any], emit: Callable[..., Any]) -> None:
    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda a, b: _VECTOR if _VECTOR in (a, b) else None)
        for kinds in ((_Vector, _Vector), (_Vector, types.Float), (types.Float, _Vector)):
            lower_builtin(symbol, *kinds)(partial(_generate, emit))


_define((operator.add, operator.iadd), _add)
_define((operator.mul, operator.imul), _multiply)
_define((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b))
_define((operator.truediv, operator.itruediv), lambda builder, a, b: builder.fdiv(a, b))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    table = context.make_array(kind)(context, builder, values[0])
    row, column = values[1:3]
    if context.enable_boundscheck:
        n_rows, width = cgutils.unpack_tuple(builder, table.shape)
        cgutils.do_boundscheck(context, builder, row, n_rows)
        cgutils.do_boundscheck(context, builder, builder.add(column, column.type(7)), width)
    first = cgutils.get_item_pointer(context, builder, kind, table, [row, column])
    return builder.bitcast(first, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Return ``table[row, column : column + LANES]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8, typ=_FLOATS)

    return _VECTOR(table, types.intp, types.intp), generate


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, vector: Any) -> Any:
    """Set ``table[row, column : column + LANES]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.none(table, types.intp, types.intp, _VECTOR), generate
