"""Mixed precision: factor in single precision, and refine the solution to double precision."""

import math
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.devices import open_device
from labkit.workloads.lu.cpu.run import factor_on_cpu, serial_blas
from labkit.workloads.lu.factors import Factors
from labkit.workloads.lu.refinement import refine
from labkit.workloads.lu.scaled_matrix import ScaledMatrix, scales_for
from labkit.workloads.lu.settings import Settings

_EPSILON = 2.0**-53
_LEAST_ROUNDINGS = 4  # merely computing a residual may be wrong by this many ε
_COLUMNS_AT_ONCE = 64  # each iteration keeps two vectors for each of them
# A singular matrix leaves a standard normal part of a random vector unsolved, which is smaller
# than this once in 12,000 times.
_PROBE_RESIDUAL = 1e-4
_EQUATION_RESIDUAL = 1e-10  # as a share of that equation's own terms


@dataclass(frozen=True)
class Attempt:
    """A solution and the single-precision factors that gave it, or else the `problem`."""

    iterations: int
    problem: str | None = None
    x: np.ndarray | None = None
    factors: Factors | None = None

    @property
    def fallback(self) -> str | None:
        return self.problem and f"{self.problem}, so the solve fell back to double precision."


def try_mixed(a: Any, b: np.ndarray, settings: Settings, check_rank: bool = True) -> Attempt:
    """Solve for a NumPy or CuPy matrix in double precision, which is left as it is.

    A singular matrix has solutions for some right-hand sides, and refinement may find one. With
    `check_rank`, it must also solve for a random vector.
    """
    if not len(a):
        return Attempt(0, None, b.astype(a.dtype), factor_on_cpu(a, settings))
    # BLAS's own threads would spin on after each product, and take cores from the workers.
    with serial_blas(), ThreadPoolExecutor(settings.workers) as threads, np.errstate(all="ignore"):
        matrix = _scaled(a, settings, threads)
        if not math.isfinite(matrix.original_norm + matrix.norm):
            return Attempt(0, "the matrix's norm is not finite")
        factors = _factor_in_single(matrix, a.dtype, settings)
        if factors.info:
            return Attempt(0, "the matrix is singular in single precision")

        system = _System(matrix, factors, a.dtype)
        columns = b.reshape(len(b), -1)
        x, iterations = np.empty(columns.shape, a.dtype), 0
        for first in range(0, columns.shape[1], _COLUMNS_AT_ONCE):
            some = slice(first, first + _COLUMNS_AT_ONCE)
            found = system.solve(columns[:, some])
            iterations = max(iterations, found.iterations)
            if found.problem:
                return Attempt(iterations, found.problem)
            x[:, some] = found.x
        if check_rank and not system.solves_a_random_vector():
            return Attempt(iterations, "the matrix is too nearly singular for refinement")
        return Attempt(iterations, None, x.reshape(b.shape), factors)


def _scaled(a: Any, settings: Settings, threads: Executor) -> ScaledMatrix:
    if not settings.gpu:
        return ScaledMatrix(a, threads)
    from labkit.workloads.lu.gpu.run import empty_matrix
    from labkit.workloads.lu.gpu.scaled_matrix import GpuScaledMatrix

    if isinstance(a, np.ndarray):
        on_host, a = np.asfortranarray(a), empty_matrix(len(a), a.dtype, settings)
        a.set(on_host)
    return GpuScaledMatrix(open_device(settings.gpu), a, threads)


def _factor_in_single(matrix: ScaledMatrix, dtype: np.dtype, settings: Settings) -> Factors:
    n, single = len(matrix.rows), np.dtype(np.complex64 if dtype.kind == "c" else np.float32)
    if not settings.gpu:
        matrix.round_into(lu := np.empty((n, n), single, order="F"))
        return factor_on_cpu(lu, settings)
    from labkit.workloads.lu.gpu import run as gpu
    from labkit.workloads.lu.gpu.tensor_cores import TensorCoreWorkspace

    matrix.round_into(lu := gpu.empty_matrix(n, single, settings).T)
    return gpu.factor_on_gpu(lu, settings, TensorCoreWorkspace)


@dataclass(frozen=True)
class _System:
    """Refinement works on the scaled matrix, in which every row and column counts alike."""

    matrix: ScaledMatrix
    factors: Factors
    dtype: np.dtype

    def solve(self, b: np.ndarray) -> Attempt:
        """For the original matrix."""
        b = self.matrix.rows[:, None] * b.astype(self.dtype)
        b *= (scales := scales_for(_largest(b)))
        x, taken, converged = refine(self.matrix.multiply, self._solve_roughly, b, self._accurate)
        unscaled = self.matrix.columns[:, None] * x / scales
        if not np.isfinite(unscaled).all():
            return Attempt(taken, "the factors or the solution overflowed")
        if not converged:
            return Attempt(taken, f"refinement did not converge in {taken} iterations")
        if not (self.matrix.even or self._each_equation_holds(x, b)):
            return Attempt(taken, "the matrix is too badly scaled for refinement")
        return Attempt(taken, None, unscaled)

    def _each_equation_holds(self, x: np.ndarray, b: np.ndarray) -> bool:
        """A norm overlooks an equation whose terms are all tiny, which scaling may leave.

        Where the right-hand side is zero, the terms may be nothing but rounding errors.
        """
        limit = _EQUATION_RESIDUAL * (self.matrix.multiply_magnitudes(x) + abs(b))
        return bool(((abs(b - self.matrix.multiply(x)) <= limit) | (b == 0)).all())

    def solves_a_random_vector(self) -> bool:
        def enough(residual: np.ndarray, _: np.ndarray) -> Any:
            return np.linalg.norm(residual, axis=0) <= _PROBE_RESIDUAL

        # Not from a small seed, from which the caller may have drawn the matrix itself.
        b = np.random.default_rng(2**61 - 1).normal(size=(len(self.matrix.rows), 1))
        multiply = self.matrix.multiply
        return refine(multiply, self._solve_roughly, b.astype(self.dtype), enough).converged

    def _solve_roughly(self, b: np.ndarray) -> np.ndarray:
        scales = scales_for(_largest(b))  # a small residual would underflow in single precision
        x: np.ndarray = self.factors.solve((b * scales).astype(self.factors.lu.dtype)) / scales
        return x

    def _accurate(self, residual: np.ndarray, x: np.ndarray) -> Any:
        """LAPACK's rule in dsgesv, ‖r‖∞ ≤ √n ε ‖A‖∞ ‖x‖∞, both with the scales and without.

        Without them alone, a small row or a small unknown would be left in single precision.
        """
        matrix, tolerance = self.matrix, max(math.sqrt(len(x)), _LEAST_ROUNDINGS) * _EPSILON
        scaled = _largest(residual) / matrix.norm <= tolerance * _largest(x)
        residual = residual / (matrix.rows[:, None] * matrix.original_norm)
        return scaled & (_largest(residual) <= tolerance * _largest(matrix.columns[:, None] * x))


def _largest(columns: np.ndarray) -> Any:
    return np.abs(columns).max(axis=0)
