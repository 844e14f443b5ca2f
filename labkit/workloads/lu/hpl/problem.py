"""HPL's system, made, solved and checked where the settings say: a CPU, a GPU or a grid."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from labkit.devices import open_device
from labkit.workloads.lu import matrices
from labkit.workloads.lu.cpu.run import check_size, factor_on_cpu, serial_blas
from labkit.workloads.lu.factors import Factors
from labkit.workloads.lu.hpl.matrix import fill_hpl, hpl_right_hand_side
from labkit.workloads.lu.ranks.grid import Grid
from labkit.workloads.lu.ranks.run import check_size_on_grid, factor_on_grid, residual_on_grid
from labkit.workloads.lu.settings import Settings

_DOUBLE = np.dtype(np.float64)


class HplProblem:
    """This rank's tiles of the system on a grid, or else all of it.

    For a variant that does not pivot, n is added to the diagonal, which makes that safe.
    """

    def __init__(self, n: int, settings: Settings, grid: Grid | None = None) -> None:
        self.n, self.settings = n, settings
        self.grid = grid if grid and grid.shape != (1, 1) else None
        self.factors: Factors | None = None  # from the last solve, unless on a grid
        self._factor: Callable[[Any, Settings], Factors] = factor_on_cpu
        if self.grid:
            check_size_on_grid(n, settings.tile, self.grid, _DOUBLE)
            self.local = np.empty([*map(len, self.grid.indices(n, settings.tile))], order="F")
        elif settings.gpu:
            from labkit.workloads.lu.gpu import run as gpu

            self.local, self._factor = gpu.empty_matrix(n, _DOUBLE, settings), gpu.factor_on_gpu
        else:
            check_size(n, settings, _DOUBLE, copies=1)
            self.local = np.empty((n, n), order="F")
        self.b = hpl_right_hand_side(n)

    def generate(self) -> None:
        """Fill in the matrix, and wait until every rank has."""
        if self.grid:
            fill_hpl(self.local, self.n, *self.grid.indices(self.n, self.settings.tile))
            self.grid.wait(self.grid.everyone.Ibarrier())
            return
        every = np.arange(self.n)
        fill_hpl(self.local, self.n, every, every, self.settings.workers)
        if not self.settings.pivoting:
            self.local[every, every] += self.n
        if self.settings.gpu:
            open_device(self.settings.gpu).synchronize()

    def solve(self) -> np.ndarray:
        """This overwrites the matrix. No rank returns before all have finished their part."""
        if self.grid:
            return factor_on_grid(self.local, self.n, self.grid, self.settings).solve(self.b)
        self.factors = self._factor(self.local, self.settings)
        return self.factors.solve(self.b)

    def residual(self, x: np.ndarray) -> float:
        """The matrix is made again in place, so that no rank ever holds two."""
        self.generate()
        if self.grid:
            return residual_on_grid(self.local, x, self.b, self.settings.tile, self.grid)
        # BLAS's own threads would spin on for a while, into the next timed run.
        with serial_blas():
            return matrices.residual(self.local, x, self.b)

    def fault(self, x: np.ndarray) -> str | None:
        """What is wrong with the last solve. A small residual alone does not prove pivoting."""
        if self.factors and self.n > 1:
            first = min(self.settings.tile, self.n - 1)
            if not (largest := float(abs(self.local[first:, :first]).max())) <= 1:
                return f"L's first panel holds {largest:.3g}, and pivoting keeps it within 1"
        residual = self.residual(x)
        passed = residual < matrices.RESIDUAL_THRESHOLD
        return None if passed else f"the scaled residual is {residual:.3g}"


def warm_up(settings: Settings, grid: Grid | None = None) -> None:
    """Solve a small system, so that no timing includes the loading of compiled code."""
    n, tile = (1024, 256) if settings.gpu else (2, 1)
    small = replace(settings, tile=tile, inner=min(settings.inner, tile))
    problem = HplProblem(n, small, grid)
    problem.generate()
    problem.solve()
