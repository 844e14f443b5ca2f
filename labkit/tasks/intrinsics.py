"""What compiled workers need and Numba lacks: atomics, a clock, and calls through a pointer."""

import platform
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)

sched_yield = types.ExternalFunction("sched_yield", types.int32())
usleep = types.ExternalFunction("usleep", types.int32(types.uint32))


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _atomic(operation: str) -> Any:
    @intrinsic
    def apply(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            element = _element(context, builder, signature, arguments)
            return builder.atomic_rmw(operation, element, arguments[2], "acq_rel")

        return array.dtype(array, types.intp, array.dtype), generate

    return apply


# Each takes an array, an index and a value, and returns what the element held before.
fetch_add = _atomic("add")
exchange = _atomic("xchg")


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read an element that other threads write."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = _element(context, builder, signature, arguments)
        return builder.load_atomic(element, "acquire", array.dtype.bitwidth // 8)

    return array.dtype(array, types.intp), generate


@intrinsic
def pause(_: Any) -> Any:
    """Tell the core that this thread is spinning, so that its twin gets the time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if platform.machine() == "x86_64":
            kind = ir.FunctionType(ir.VoidType(), [])
            name = "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.void(), generate


@intrinsic
def now_ns(_: Any) -> Any:
    """The same clock as `time.clock_gettime_ns(time.CLOCK_MONOTONIC)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        timespec = cgutils.alloca_once(builder, ir.LiteralStructType([_I64, _I64]))
        kind = ir.FunctionType(_I32, [_I32, timespec.type])
        function = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(function, [_I32(time.CLOCK_MONOTONIC), timespec])
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
        return builder.add(builder.mul(seconds, _I64(10**9)), nanoseconds)

    return types.int64(), generate


@intrinsic
def call_kernel(_: Any, address: Any, context: Any, kind: Any, a: Any, b: Any, c: Any) -> Any:
    """Call the C function at `address`, whose signature is `Kernel.SIGNATURE`."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = ir.FunctionType(_I32, [cgutils.voidptr_t, _I32, _I32, _I32, _I32])
        pointer = builder.inttoptr(arguments[1], cgutils.voidptr_t)
        target = builder.inttoptr(arguments[0], function.as_pointer())
        return builder.call(target, [pointer, *arguments[2:]])

    return types.int32(types.intp, types.intp, *[types.int32] * 4), generate


@intrinsic
def as_pointer(_: Any, address: Any) -> Any:
    """An address as a pointer, for `numba.carray` and `numba.farray`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.intp), generate
