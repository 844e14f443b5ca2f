"""The innermost loop of the matrix product, in vectors as wide as this processor's."""

import platform
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_FEATURES = binding.get_host_cpu_features() if platform.machine() == "x86_64" else {}
_VECTOR_BYTES = 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx") else 16
_VECTORS = 3
_CACHE_LINE = 64
_UNROLL = 4

# The block of the result that stays in registers: 24 of AVX-512's 32, or else 12 of 16.
STRIP_BYTES = _VECTORS * _VECTOR_BYTES
STRIP_COLUMNS = 8 if _VECTOR_BYTES == 64 else 4
PREFETCH_BYTES = _CACHE_LINE // _UNROLL

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _Vectors:
    """Emits instructions on vectors of one width."""

    def __init__(self, context: Any, builder: Any, dtype: Any, lanes: int) -> None:
        self.builder = builder
        self.size = dtype.bitwidth // 8
        self.type = ir.VectorType(context.get_value_type(dtype), lanes)
        prototype = ir.FunctionType(self.type, [self.type] * 3)
        name = f"llvm.fmuladd.v{lanes}f{dtype.bitwidth}"
        self._multiply_add = cgutils.get_or_insert_function(builder.module, prototype, name)

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [_I64(offset) if isinstance(offset, int) else offset])

    def load(self, pointer: Any) -> Any:
        pointer = self.builder.bitcast(pointer, self.type.as_pointer())
        return self.builder.load(pointer, align=self.size)

    def store(self, value: Any, pointer: Any) -> None:
        pointer = self.builder.bitcast(pointer, self.type.as_pointer())
        self.builder.store(value, pointer, align=self.size)

    def repeat(self, scalar: Any) -> Any:
        single = self.builder.insert_element(self.type(None), scalar, _I32(0))
        first_lane = ir.VectorType(_I32, self.type.count)(None)
        return self.builder.shuffle_vector(single, single, first_lane)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.call(self._multiply_add, [a, b, c])


def _prefetch(builder: Any, pointer: Any, cache_level: int) -> None:
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch")
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    builder.call(function, [address, _I32(0), _I32(4 - cache_level), _I32(1)])


@intrinsic
def subtract_strips(_: Any, c: Any, left: Any, right: Any, depth: Any, ahead: Any) -> Any:
    """c -= left @ right, for a block `c` of at most STRIP_BYTES by STRIP_COLUMNS.

    For each of `depth` steps, `left` holds a column of STRIP_BYTES and `right` a row of
    STRIP_COLUMNS. Each step also brings PREFETCH_BYTES into cache, from the address `ahead` on.
    """
    size = c.dtype.bitwidth // 8
    lanes = _VECTOR_BYTES // size
    height = _VECTORS * lanes
    places = [(row, column) for column in range(STRIP_COLUMNS) for row in range(0, height, lanes)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        v = _Vectors(context, builder, c.dtype, lanes)
        block, left_array, right_array = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        rows, columns = cgutils.unpack_tuple(builder, block.shape)
        leading = builder.sdiv(builder.extract_value(block.strides, 1), _I64(size))
        upcoming = builder.inttoptr(arguments[4], cgutils.voidptr_t)

        def result(row: Any, column: Any) -> Any:
            return v.at(block.data, builder.add(row, builder.mul(column, leading)))

        for column in range(STRIP_COLUMNS):
            for row in (*range(0, height, _CACHE_LINE // size), height - 1):
                _prefetch(builder, result(_I64(row), _I64(column)), 2)

        sums = {place: cgutils.alloca_once_value(builder, v.type(None)) for place in places}

        def accumulate(step: Any) -> None:
            a = v.at(left_array.data, builder.mul(step, _I64(height)))
            b = v.at(right_array.data, builder.mul(step, _I64(STRIP_COLUMNS)))
            for row in range(0, height, _CACHE_LINE // size):
                _prefetch(builder, v.at(a, _UNROLL * height + row), 1)
            parts = {row: v.load(v.at(a, row)) for row in range(0, height, lanes)}
            for row, column in places:
                factor = v.repeat(builder.load(v.at(b, column)))
                total = sums[row, column]
                builder.store(v.multiply_add(parts[row], factor, builder.load(total)), total)

        rounds = builder.udiv(arguments[3], _I64(_UNROLL))
        with cgutils.for_range(builder, rounds) as loop:
            _prefetch(builder, v.at(upcoming, builder.mul(loop.index, _I64(_CACHE_LINE))), 2)
            for step in range(_UNROLL):
                accumulate(builder.add(builder.mul(loop.index, _I64(_UNROLL)), _I64(step)))
        with cgutils.for_range(builder, arguments[3], builder.mul(rounds, _I64(_UNROLL))) as loop:
            accumulate(loop.index)

        whole = builder.and_(
            builder.icmp_signed("==", rows, _I64(height)),
            builder.icmp_signed("==", columns, _I64(STRIP_COLUMNS)),
        )
        with builder.if_else(whole, likely=True) as (inside, at_edge):
            with inside:
                for (row, column), total in sums.items():
                    target = result(_I64(row), _I64(column))
                    v.store(builder.fsub(v.load(target), builder.load(total)), target)
            with at_edge:
                spilled = cgutils.alloca_once(builder, v.type.element, height * STRIP_COLUMNS)
                for (row, column), total in sums.items():
                    v.store(builder.load(total), v.at(spilled, row + column * height))
                with cgutils.loop_nest(builder, (columns, rows), _I64) as (j, i):
                    value = builder.load(
                        v.at(spilled, builder.add(i, builder.mul(j, _I64(height))))
                    )
                    target = result(i, j)
                    builder.store(builder.fsub(builder.load(target), value), target)

    return types.void(c, left, right, types.intp, types.intp), generate


@intrinsic
def subtract_row(_: Any, strip: Any, target: Any, source: Any, factor: Any) -> Any:
    """In a strip of rows of STRIP_COLUMNS: row `target` -= factor * row `source`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        v = _Vectors(context, builder, strip.dtype, STRIP_COLUMNS)
        data = context.make_array(strip)(context, builder, arguments[0]).data
        changed, kept = (v.at(data, builder.mul(i, _I64(STRIP_COLUMNS))) for i in arguments[1:3])
        negated = v.repeat(builder.fneg(arguments[3]))
        v.store(v.multiply_add(negated, v.load(kept), v.load(changed)), changed)

    return types.void(strip, types.intp, types.intp, strip.dtype), generate


@intrinsic
def prefetch(_: Any, column: Any, row: Any) -> Any:
    """Start fetching an entry of a contiguous column into cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(column)(context, builder, arguments[0]).data
        _prefetch(builder, builder.gep(data, [arguments[1]]), 2)

    return types.void(column, types.intp), generate
