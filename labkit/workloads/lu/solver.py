"""Factor a matrix and solve with it, following SciPy's conventions."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from labkit.devices.callers_arrays import is_on_gpu
from labkit.workloads.lu import matrices
from labkit.workloads.lu.cpu.run import check_size, factor_on_cpu, factor_small
from labkit.workloads.lu.cpu.small import LARGEST_SMALL
from labkit.workloads.lu.factors import Factors, singular_message
from labkit.workloads.lu.mixed import Attempt, try_mixed
from labkit.workloads.lu.settings import AUTOMATIC, Settings, choose, solving_type


@dataclass(frozen=True)
class MixedSolution:
    """The solution `x` from `solve_mixed`, and how it was reached.

    `iterations` counts the steps of refinement, for the right-hand side that took the most.
    `fallback` is None if they succeeded. Otherwise it says why `x` comes from a factorisation in
    double precision.
    """

    x: Any
    iterations: int
    fallback: str | None


def factor(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    variant: str = "ppivblocked",
    tile: int | None = None,
    inner: int | None = None,
    batch: int | str = AUTOMATIC,
    runtime: str = "native",
    workers: int | None = None,
    device: str = "cpu",
    panel: str | None = None,
) -> Factors:
    """Factor a square matrix as a graph of tasks on tiles.

    `inner` is the width of the panel's inner blocks, and `batch` is how many tiles share one task
    in a step of the panel. On the CPU, the result is the same, bit for bit, whatever the batch,
    runtime and workers. With `overwrite_a`, a column-major array is factored in place.

    `device` may name a GPU, or be "auto". There, `panel="cpu"` leaves the panels to the workers.
    """
    a = _square(a)
    n, dtype = len(a), matrices.working_type(a)
    settings = choose(n, variant, tile, inner, batch, runtime, workers, device, panel, dtype)
    check_size(n, settings, dtype, copies=0 if _in_place(a, overwrite_a) else 1)
    return factor_with(_working_matrix(a, overwrite_a, check_finite), settings)


def _square(a: ArrayLike) -> np.ndarray:
    a = matrices.as_numbers(a, "matrix")
    matrices.check_shape(a.shape)
    return a


def _in_place(a: np.ndarray, overwrite_a: bool) -> bool:
    return overwrite_a and a.dtype == matrices.working_type(a) and a.flags.farray


def _working_matrix(a: np.ndarray, overwrite_a: bool, check_finite: bool) -> np.ndarray:
    if check_finite:
        matrices.check_finite(a, "matrix")
    return a if _in_place(a, overwrite_a) else np.array(a, matrices.working_type(a), order="F")


def _norm(a: np.ndarray) -> float:
    return float(scipy.linalg.norm(a, 1, check_finite=False)) if len(a) else 0.0


def _is_small(a: np.ndarray, options: Mapping[str, Any]) -> bool:
    """Whether a caller who gets no trace can do without the graph."""
    return not options and 0 < len(a) <= LARGEST_SMALL


def factor_with(lu: np.ndarray, settings: Settings) -> Factors:
    """Factor a column-major matrix in main memory in place, with none of `factor`'s checks."""
    norm = _norm(lu)
    if not settings.gpu:
        return replace(factor_on_cpu(lu, settings), norm=norm)
    from labkit.workloads.lu.gpu import run as gpu

    matrix = gpu.empty_matrix(len(lu), lu.dtype, settings)
    matrix.set(lu)
    found = gpu.factor_on_gpu(matrix, settings)
    kept = found.pivots, found.info, found.settings, found.build_seconds, found.trace
    return Factors(matrix.get(order="F", out=lu), *kept, norm)


def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True, **options: Any
) -> tuple[Any, Any]:
    """`(lu, piv)`, as from `scipy.linalg.lu_factor`. The options are those of `factor`.

    A CuPy array or a Torch tensor on a GPU is factored there, and gives arrays of its own kind.
    """
    if is_on_gpu(a):
        from labkit.workloads.lu.gpu import callers

        lu, pivots, info = callers.factor(a, overwrite_a, check_finite, options)
    else:
        if _is_small(a := _square(a), options):
            factors = factor_small(_working_matrix(a, overwrite_a, check_finite))
        else:
            factors = factor(a, overwrite_a, check_finite, **options)
        lu, pivots, info = factors.lu, factors.pivots, factors.info
    if info:
        warnings.warn(singular_message(info), scipy.linalg.LinAlgWarning, stacklevel=2)
    return lu, pivots


def solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    overwrite_a: bool = False,
    check_finite: bool = True,
    precision: str | None = None,
    **options: Any,
) -> Any:
    """x such that a @ x = b, as from `scipy.linalg.solve`. The options are those of `factor`.

    A singular matrix raises `LinAlgError`, and an ill-conditioned one draws a `LinAlgWarning`.
    `precision` is by default that of the arrays. It may be "double", or "mixed" for `solve_mixed`.
    A CuPy array or a Torch tensor on a GPU is solved there, and gives an array of its own kind.
    """
    if precision == "mixed":
        return _solve_mixed(a, b, overwrite_a, check_finite, options).x
    if is_on_gpu(a):
        from labkit.workloads.lu.gpu import callers

        return callers.solve(a, b, overwrite_a, check_finite, precision, options)
    a, b = _system(a, b, check_finite)
    dtype = solving_type(precision, a, b)
    if a.dtype != dtype:
        a, overwrite_a = a.astype(dtype, order="F"), True
    if not _is_small(a, options):
        return factor(a, overwrite_a, check_finite, **options).solve(b)
    lu = _working_matrix(a, overwrite_a, check_finite)
    norm = _norm(lu)
    return replace(factor_small(lu), norm=norm).solve(b)


def solve_mixed(
    a: ArrayLike,
    b: ArrayLike,
    *,
    overwrite_a: bool = False,
    check_finite: bool = True,
    **options: Any,
) -> MixedSolution:
    """Solve a @ x = b to double precision, by refining a factorisation in single precision.

    Where that fails, it draws a `LinAlgWarning` that says why, and solves in double precision as
    `solve` does. Only then does `overwrite_a` count. The options are those of `factor`.
    """
    return _solve_mixed(a, b, overwrite_a, check_finite, options)


def _solve_mixed(
    a: ArrayLike, b: ArrayLike, overwrite_a: bool, check_finite: bool, options: Mapping[str, Any]
) -> MixedSolution:
    if is_on_gpu(a):
        from labkit.workloads.lu.gpu import callers

        attempt = callers.solve_mixed(a, b, check_finite, options)
    else:
        attempt = _try_mixed(a, b, check_finite, options)
    if attempt.x is not None:
        return MixedSolution(attempt.x, attempt.iterations, None)
    warnings.warn(str(attempt.fallback), scipy.linalg.LinAlgWarning, stacklevel=3)
    x = solve(a, b, overwrite_a=overwrite_a, check_finite=False, precision="double", **options)
    return MixedSolution(x, attempt.iterations, attempt.fallback)


def _try_mixed(
    a: ArrayLike, b: ArrayLike, check_finite: bool, options: Mapping[str, Any]
) -> Attempt:
    a, b = _system(a, b, check_finite)
    n, dtype = len(a), solving_type("mixed", a, b)
    settings = choose(n, **options, dtype=dtype, mixed=True)
    check_size(n, settings, dtype, copies=0.5 if a.dtype == dtype else 1.5)
    if check_finite:
        matrices.check_finite(a, "matrix")
    return try_mixed(a if a.dtype == dtype else a.astype(dtype, order="F"), b, settings)


def _system(a: ArrayLike, b: ArrayLike, check_finite: bool) -> tuple[np.ndarray, np.ndarray]:
    a = _square(a)
    b = matrices.right_hand_side(b, len(a))
    if check_finite:
        matrices.check_finite(b, "right-hand side")
    return a, b
