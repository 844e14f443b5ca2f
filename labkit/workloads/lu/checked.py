"""Factor the matrix in a file and check the result, on one rank or on a grid of them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from labkit.errors import LabError
from labkit.parallel.ranks import Ranks
from labkit.workloads.lu import matrices
from labkit.workloads.lu.cpu.run import check_size
from labkit.workloads.lu.factors import Factors, singular_message
from labkit.workloads.lu.matrix_files import entries, read_matrix
from labkit.workloads.lu.ranks import run as ranks_run
from labkit.workloads.lu.ranks.grid import Grid, open_grid, squarest
from labkit.workloads.lu.settings import Settings, choose
from labkit.workloads.lu.solver import factor_with


@dataclass(frozen=True)
class Checked:
    factors: Factors | ranks_run.DistributedFactors
    residual: float | None
    """For a seeded random right-hand side. A singular matrix has none."""
    dtype: str
    settings: Settings
    grid: tuple[int, int]

    @property
    def problem(self) -> str | None:
        if self.residual is None:
            return singular_message(self.factors.info)
        if self.residual < matrices.RESIDUAL_THRESHOLD:
            return None
        advice = "" if self.settings.pivoting else " Use ppivblocked, which pivots."
        return (
            f"the scaled residual is {self.residual:.3g}, and a sound solve stays under "
            f"{matrices.RESIDUAL_THRESHOLD:g}: the factors grew too large.{advice}"
        )


def solve_file(
    path: Path, ranks: Ranks, shape: tuple[int, int] | None = None, **options: Any
) -> Checked | None:
    """The options are those of `factor`. Ranks that the grid leaves out get None."""
    matrix = read_matrix(path)
    dtype = matrices.working_type(matrix)
    shape = shape or squarest(ranks.size)
    settings = choose(matrix.shape[0], **options, dtype=dtype, ranks=ranks.size)
    if ranks.size == 1 and shape == (1, 1):
        return _alone(matrix, dtype, settings)
    with open_grid(ranks, shape) as grid:
        if grid is None:
            return None
        if options.get("workers") is None:
            settings = replace(settings, workers=grid.share_of_cores(settings.runtime))
        return _on_grid(matrix, dtype, replace(settings, batch=None), grid)


def _right_hand_side(n: int, dtype: np.dtype) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.5, 0.5, n).astype(dtype)


def _alone(matrix: Any, dtype: np.dtype, settings: Settings) -> Checked:
    n = matrix.shape[0]
    check_size(n, settings, dtype, copies=2)
    a, b = entries(matrix), _right_hand_side(n, dtype)
    matrices.check_finite(a, "matrix")
    factors = factor_with(a.copy("F"), settings)
    residual = None if factors.info else matrices.residual(a, factors.solve(b), b)
    return Checked(factors, residual, dtype.name, factors.settings, (1, 1))


def _on_grid(matrix: Any, dtype: np.dtype, settings: Settings, grid: Grid) -> Checked:
    n = matrix.shape[0]
    ranks_run.check_size_on_grid(n, settings.tile, grid, dtype)
    part, b = grid.indices(n, settings.tile), _right_hand_side(n, dtype)
    local = entries(matrix, part)
    # Every rank must hear of a bad entry, or the others would wait for the one that found it.
    for problem in grid.everyone.allgather(matrices.not_finite(local, "matrix", part)):
        if problem:
            raise LabError(problem)
    factors = ranks_run.factor_on_grid(local, n, grid, settings)
    residual = None
    if not factors.info:
        x = factors.solve(b)
        residual = ranks_run.residual_on_grid(entries(matrix, part), x, b, settings.tile, grid)
    return Checked(factors, residual, dtype.name, settings, grid.shape)
