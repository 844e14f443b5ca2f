"""Check a matrix before it is factored, and a solution afterwards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import get_blas_funcs

from labkit.devices.callers_arrays import beside, is_on_gpu
from labkit.devices.memory import free_bytes as free_bytes  # the ranks compare theirs
from labkit.errors import LabError
from labkit.workloads import memory

RESIDUAL_THRESHOLD = 16.0
_COLUMNS_AT_ONCE = 256


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise LabError(f"a matrix has 2 dimensions, and this has {len(shape)}: shape {shape}.")
    if shape[0] != shape[1]:
        raise LabError(
            f"the matrix is not square: it has {shape[0]} rows and {shape[1]} columns. "
            "For least squares, use scipy.linalg.lstsq."
        )


def check_memory(n: int, needed_bytes: int, advice: str, free: int | None = None) -> None:
    memory.check_memory(f"n = {n:,}", needed_bytes, advice, free)


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        sparse = " Call .toarray() on it first." if hasattr(values, "toarray") else ""
        raise LabError(f"the {name} must be an array of numbers, not of {array.dtype}.{sparse}")
    return array


def right_hand_side(b: Any, n: int, matrix: Any = None) -> Any:
    """It may stay on a GPU, if the matrix is on one."""
    if not (is_on_gpu(b) and is_on_gpu(matrix)):
        b = as_numbers(b, "right-hand side")
    if b.ndim not in (1, 2) or len(b) != n:
        raise LabError(f"the right-hand side has shape {b.shape}; it must be ({n},) or ({n}, k).")
    return b


def working_type(*arrays: Any) -> np.dtype:
    """Single or double precision, real or complex: the type that SciPy would work in."""
    return get_blas_funcs("gemm", [np.empty(0, array.dtype) for array in arrays]).dtype


def not_finite(array: np.ndarray, name: str, part: Sequence[np.ndarray] = ()) -> str | None:
    """Where the first NaN or infinity is. `part` numbers the rows and columns of a rank's tiles."""
    if np.isfinite(array).all():
        return None
    place = np.unravel_index(np.argmin(np.isfinite(array)), array.shape)
    numbers = [part[axis][i] if part else i for axis, i in enumerate(place)]
    where = ", ".join(f"{a} {i + 1}" for a, i in zip(("row", "column"), numbers, strict=False))
    what = "NaN" if np.isnan(array[place]) else "an infinity"
    return f"the {name} holds {what} at {where} (counting from 1). Every entry must be finite."


def check_finite(array: np.ndarray, name: str) -> None:
    if problem := not_finite(array, name):
        raise LabError(problem)


def product(a: Any, x: np.ndarray) -> np.ndarray:
    """a @ x in main memory, wherever `a` is."""
    result: np.ndarray = a @ x if isinstance(a, np.ndarray) else (a @ beside(a, x)).get()
    return result


def row_sums(a: Any) -> np.ndarray:
    """Of the absolute values, without a second copy of the matrix."""
    sums = np.zeros(len(a))
    for first in range(0, a.shape[1], _COLUMNS_AT_ONCE):
        sizes = abs(a[:, first : first + _COLUMNS_AT_ONCE])
        sums += product(sizes, np.ones(sizes.shape[1], sizes.dtype))
    return sums


def scaled_residual(error: np.ndarray, sums: np.ndarray, x: np.ndarray, b: np.ndarray) -> float:
    """HPL's measure for the worst column, from Ax − b and A's `row_sums`. Its ε is half NumPy's."""
    r, a_norm, x_norm, b_norm = (
        np.abs(v).max(axis=0, initial=0).astype(float) for v in (error, sums, x, b)
    )
    epsilon = float(np.finfo(x.dtype).eps) / 2
    with np.errstate(all="ignore"):
        return float(np.where(r == 0, 0, r / (a_norm * x_norm + b_norm) / (epsilon * len(x))).max())


def residual(a: Any, x: np.ndarray, b: np.ndarray) -> float:
    """‖Ax − b‖∞ / (ε (‖A‖∞ ‖x‖∞ + ‖b‖∞) n). A sound solve stays under RESIDUAL_THRESHOLD."""
    with np.errstate(all="ignore"):
        return scaled_residual(product(a, x) - b, row_sums(a), x, b)


def flops(n: int) -> float:
    """HPL's count for a real factorisation and one solve."""
    return 2 / 3 * n**3 + 1.5 * n**2
