"""Tiled LU factorisation as a task graph."""

from labkit.workloads.lu.factors import Factors
from labkit.workloads.lu.settings import VARIANTS
from labkit.workloads.lu.solver import factor, lu_factor, solve

__all__ = ["VARIANTS", "Factors", "factor", "lu_factor", "solve"]
