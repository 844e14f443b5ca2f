"""The result of a factorisation."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from labkit.errors import LabError
from labkit.tasks import Trace
from labkit.workloads.lu import matrices
from labkit.workloads.lu.settings import Settings


@dataclass(frozen=True)
class Factors:
    """P A = L U, and how it was computed.

    `lu` has L below the diagonal, without its ones, and U on and above it. Row i was swapped with
    row `pivots[i]`, counting from 0. `info` is as in LAPACK: 0, or else the first zero on U's
    diagonal, counting from 1. `trace` says when each task ran, and on which worker. `norm` is
    the 1-norm of A.
    """

    lu: Any
    pivots: np.ndarray
    info: int
    settings: Settings
    build_seconds: float
    trace: Trace
    norm: float = math.nan

    @property
    def seconds(self) -> float:
        """The time to build the graph and to run it."""
        return self.build_seconds + self.trace.seconds

    @cached_property
    def rcond(self) -> float:
        """LAPACK's estimate of 1 / (‖A‖₁ ‖A⁻¹‖₁). A solution may lose −log₁₀ of it in digits.

        It is NaN if `norm` is not finite.
        """
        if self.info or not len(self.lu):
            return 0.0 if self.info else 1.0
        if not math.isfinite(self.norm):
            return math.nan
        return self._estimate_rcond()

    def _estimate_rcond(self) -> float:
        return float(scipy.linalg.get_lapack_funcs("gecon", [self.lu])(self.lu, self.norm)[0])

    def solve(self, b: ArrayLike) -> np.ndarray:
        """x such that A x = b. `b` is a vector, or has a column for each system.

        As in SciPy, an `rcond` below the type's epsilon draws a `LinAlgWarning`.
        """
        b = matrices.right_hand_side(b, len(self.lu), self.lu)
        if self.info:
            raise np.linalg.LinAlgError(singular_message(self.info))
        if doubt := ill_conditioned_message(self.rcond, self.lu.dtype):
            warnings.warn(doubt, scipy.linalg.LinAlgWarning, stacklevel=2)
        return self._substitute(b)

    def _substitute(self, b: np.ndarray) -> np.ndarray:
        return scipy.linalg.lu_solve((self.lu, self.pivots), b, check_finite=False)


def first_zero(diagonal: np.ndarray) -> int:
    zeros = np.flatnonzero(diagonal == 0)
    return int(zeros[0]) + 1 if len(zeros) else 0


def singular_message(info: int) -> str:
    return f"the matrix is singular: diagonal number {info} of U is exactly zero."


def ill_conditioned_message(rcond: float, dtype: np.dtype) -> str | None:
    if not rcond < np.finfo(dtype).eps:
        return None
    return (
        f"the matrix is ill-conditioned (rcond = {rcond:.3g}): it is singular to working "
        "precision, so the solution may have no correct digit. Check its rank and its scaling."
    )


def zero_pivot(column: int, variant: str) -> LabError:
    return LabError(
        f"zero pivot in column {column} (counting from 1): the variant {variant} "
        "does not swap rows, so it cannot go on. Use ppivblocked, which pivots."
    )
