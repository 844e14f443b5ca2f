"""Tsunami propagation by the MOST scheme, from a fault to a gauge."""

from labkit.workloads.tsunami.etopo import fetch_etopo
from labkit.workloads.tsunami.fault_table import read_faults
from labkit.workloads.tsunami.faults import Fault
from labkit.workloads.tsunami.grids import read_grid, read_surface
from labkit.workloads.tsunami.scenes import generated_basin
from labkit.workloads.tsunami.solver import simulate

__all__ = [
    "Fault",
    "fetch_etopo",
    "generated_basin",
    "read_faults",
    "read_grid",
    "read_surface",
    "simulate",
]
