"""`lu_factor` and `solve` for a matrix that is already on a GPU, and stays there."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cupy
import numpy as np

from labkit.devices.callers_arrays import CallersGpu, callers_gpu, like
from labkit.workloads.lu import matrices
from labkit.workloads.lu.gpu.run import factor_on_gpu, factor_untraced
from labkit.workloads.lu.mixed import Attempt, try_mixed
from labkit.workloads.lu.settings import Settings, choose, solving_type

Options = Mapping[str, Any]


def factor(a: Any, overwrite_a: bool, check_finite: bool, options: Options) -> tuple[Any, Any, int]:
    """The factors and the pivots, in arrays of the caller's kind, and LAPACK's `info`."""
    with callers_gpu(a, options.get("device")) as gpu:
        matrix = _matrix(gpu, a, check_finite)
        dtype = matrices.working_type(matrix)
        settings = _settings(gpu, len(matrix), dtype, options)
        matrix = matrix.astype(dtype, order="F", copy=not overwrite_a)
        pivots, info = factor_untraced(matrix, settings)
    return like(a, matrix), like(a, pivots), info


def solve(
    a: Any, b: Any, overwrite_a: bool, check_finite: bool, precision: str | None, options: Options
) -> Any:
    with callers_gpu(a, options.get("device")) as gpu:
        matrix, b = _system(gpu, a, b, check_finite)
        dtype = solving_type(precision, matrix, b)
        settings = _settings(gpu, len(matrix), dtype, options)
        matrix = matrix.astype(dtype, order="F", copy=not overwrite_a)
        norm = float(matrices.row_sums(matrix.T).max())
        x = replace(factor_on_gpu(matrix, settings), norm=norm).solve(b)
        gpu.device.synchronize()
        return like(a, x)


def solve_mixed(a: Any, b: Any, check_finite: bool, options: Options) -> Attempt:
    """Refinement keeps its vectors in main memory."""
    with callers_gpu(a, options.get("device")) as gpu:
        matrix, b = _system(gpu, a, b, check_finite)
        dtype = solving_type("mixed", matrix, b)
        settings = _settings(gpu, len(matrix), dtype, {**options, "mixed": True})
        found = try_mixed(matrix.astype(dtype, order="F", copy=False), b.get(), settings)
        return found if found.x is None else replace(found, x=like(a, cupy.asarray(found.x)))


def _settings(gpu: CallersGpu, n: int, dtype: np.dtype, options: Options) -> Settings:
    return choose(n, **{**options, "device": gpu.device.info.id, "dtype": dtype})


def _matrix(gpu: CallersGpu, a: Any, check_finite: bool) -> Any:
    matrix = gpu.numbers("the matrix", a)
    matrices.check_shape(matrix.shape)
    if check_finite and not np.isfinite(matrices.row_sums(matrix)).all():
        matrices.check_finite(matrix.get(), "matrix")
    return matrix


def _system(gpu: CallersGpu, a: Any, b: Any, check_finite: bool) -> tuple[Any, Any]:
    matrix = _matrix(gpu, a, check_finite)
    b = matrices.right_hand_side(gpu.numbers("the right-hand side", b), len(matrix), matrix)
    if check_finite and not cupy.isfinite(b).all():
        matrices.check_finite(b.get(), "right-hand side")
    return matrix, b
