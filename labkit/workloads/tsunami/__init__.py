"""Tsunami propagation by the MOST scheme, from a fault to a gauge."""

from labkit.workloads.tsunami.bathymetry.etopo import fetch_etopo
from labkit.workloads.tsunami.bathymetry.grids import read_grid, read_surface
from labkit.workloads.tsunami.bathymetry.scenes import generated_basin
from labkit.workloads.tsunami.solver import resume, simulate
from labkit.workloads.tsunami.sources.faults import Fault
from labkit.workloads.tsunami.sources.reading import read_faults

__all__ = [
    "Fault",
    "fetch_etopo",
    "generated_basin",
    "read_faults",
    "read_grid",
    "read_surface",
    "resume",
    "simulate",
]
