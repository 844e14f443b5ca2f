"""SciPy's BLAS, for compiled code. Matrices are views of column-major arrays, of any float type."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from scipy.linalg import cython_blas

_PREFIXES = {types.float32: "s", types.float64: "d", types.complex64: "c", types.complex128: "z"}
_I32 = ir.IntType(32)

compiled = njit(nogil=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""For the pieces of a kernel. They are cached as part of it, and Python cannot call them."""


def _routine(real_name: str, complex_name: str = "") -> Callable[..., Any]:
    """Call a routine as Fortran would: everything by reference, and `?` standing for the type.

    The call takes a tuple. Integers and letters keep their type, and floats take the arrays'.
    """
    symbols = {}
    for dtype, prefix in _PREFIXES.items():
        name = (complex_name if complex_name and prefix in "cz" else real_name).replace("?", prefix)
        # By name and not by address, which would differ in the process that loads the cache.
        symbols[dtype] = f"labkit_{name}"
        binding.add_symbol(symbols[dtype], get_cython_function_address(cython_blas.__name__, name))
    returns_index = real_name.startswith("i")

    @intrinsic
    def call(_: Any, given: Any) -> Any:
        dtype = next(kind.dtype for kind in given if isinstance(kind, types.Array))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointers = []
            for kind, value in zip(given, cgutils.unpack_tuple(builder, arguments[0]), strict=True):
                if isinstance(kind, types.Array):
                    pointer = context.make_array(kind)(context, builder, value).data
                else:
                    target = types.int32 if isinstance(kind, types.Integer) else dtype
                    target = types.uint8 if kind == types.uint8 else target
                    value = context.cast(builder, value, kind, target)
                    pointer = cgutils.alloca_once_value(builder, value)
                pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
            result = _I32 if returns_index else ir.VoidType()
            prototype = ir.FunctionType(result, [cgutils.voidptr_t] * len(pointers))
            function = cgutils.get_or_insert_function(builder.module, prototype, symbols[dtype])
            value = builder.call(function, pointers)
            return value if returns_index else context.get_dummy_value()

        return (types.int32 if returns_index else types.void)(given), generate

    return call


_gemm, _trsm, _scal = _routine("?gemm"), _routine("?trsm"), _routine("?scal")
_ger, _iamax = _routine("?ger", "?geru"), _routine("i?amax")
_L, _N, _R, _U = (types.uint8(ord(letter)) for letter in "LNRU")


@compiled
def _leading(a: Any) -> int:
    return a.strides[1] // a.itemsize


@compiled
def subtract_product(c: Any, a: Any, b: Any) -> None:
    """c -= a @ b"""
    (m, n), k = c.shape, a.shape[1]
    if m and n:
        _gemm((_N, _N, m, n, k, -1.0, a, _leading(a), b, _leading(b), 1.0, c, _leading(c)))


@compiled
def subtract_outer(c: Any, column: Any, row: Any) -> None:
    """c -= outer(column, row)"""
    m, n = c.shape
    if m and n:
        _ger((m, n, -1.0, column, 1, row, row.strides[0] // row.itemsize, c, _leading(c)))


@compiled
def solve_lower(lower: Any, b: Any) -> None:
    """b = inv(lower) @ b, where `lower` has ones on its diagonal."""
    _trsm((_L, _L, _N, _U, b.shape[0], b.shape[1], 1.0, lower, _leading(lower), b, _leading(b)))


@compiled
def solve_upper(b: Any, upper: Any) -> None:
    """b = b @ inv(upper)"""
    _trsm((_R, _U, _N, _N, b.shape[0], b.shape[1], 1.0, upper, _leading(upper), b, _leading(b)))


@compiled
def scale(column: Any, factor: Any) -> None:
    _scal((len(column), factor, column, 1))


@compiled
def largest(column: Any) -> int:
    """The index of the first entry with the largest |real| + |imaginary|, as LAPACK pivots."""
    # BLAS leaves the answer open when there is a NaN, and it must still be a row.
    return min(max(_iamax((len(column), column, 1)) - 1, 0), len(column) - 1)
