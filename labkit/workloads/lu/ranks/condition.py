"""The condition of a matrix that is factored on a grid, estimated as LAPACK's gecon does it."""

import numpy as np
from scipy.linalg import get_blas_funcs
from scipy.sparse.linalg import LinearOperator, onenormest

from labkit.workloads.lu import matrices
from labkit.workloads.lu.cpu.run import serial_blas
from labkit.workloads.lu.ranks.run import DistributedFactors


def rcond_on_grid(factors: DistributedFactors, local: np.ndarray) -> float:
    """1 / (‖A‖₁ ‖A⁻¹‖₁), where `local` holds this rank's tiles of the original matrix."""
    n, grid = len(factors.pivots), factors.grid
    if n == 0:
        return 1.0
    column_sums = np.zeros(n)
    column_sums[grid.indices(n, factors.tile)[1]] = matrices.row_sums(local.T)
    inverse = LinearOperator(
        (n, n),
        lambda b: factors.solve(b.ravel()),
        lambda b: solve_transposed(factors, b.ravel().conj()).conj(),
        dtype=local.dtype,
    )
    # Higham's extra vector catches the matrices on which Hager's search stalls.
    alternating = np.linspace(1, 2, n) * (-1.0) ** np.arange(n)
    with serial_blas(), np.errstate(all="ignore"):
        extra = abs(factors.solve(alternating)).sum() / abs(alternating).sum()
        if not np.isfinite(extra):
            return 0.0
        return float(1 / grid.total(column_sums).max() / max(extra, onenormest(inverse, t=1)))


def solve_transposed(factors: DistributedFactors, b: np.ndarray) -> np.ndarray:
    """x such that Aᵀ x = b: the steps of `factors.solve`, each transposed, in reverse."""
    n, tile, grid = len(b), factors.tile, factors.grid
    x = np.array(b, factors.local.dtype)
    rows, columns = grid.indices(n, tile)
    trsv = get_blas_funcs("trsv", dtype=x.dtype)

    def substitute(top: int, lower: bool) -> None:
        block = x[top : top + tile]
        known, solved = np.zeros_like(block), np.zeros_like(block)
        first, stop = rows.searchsorted((top, top + tile))
        if top in factors.diagonals:
            others = slice(stop, None) if lower else slice(first)
            panel = factors.local[others, slice(*columns.searchsorted((top, top + tile)))]
            known = x[rows[others]] @ panel
        rest = block - grid.total(known)
        if top in factors.diagonals and stop > first:
            solved = trsv(factors.diagonals[top], rest, lower=lower, diag=lower, trans=1)
        block[:] = grid.total(solved)

    for top in range(0, n, tile):
        substitute(top, lower=False)
    for top in reversed(range(0, n, tile)):
        substitute(top, lower=True)
        for row in reversed(range(top, min(top + tile, n))):
            other = factors.pivots[row]
            x[row], x[other] = x[other], x[row]
    return x
