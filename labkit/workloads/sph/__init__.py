"""Smoothed particle hydrodynamics with self-gravity. A whole step runs on the device."""

from labkit.workloads.sph.problems import evrard, sedov, sod, white_dwarf
from labkit.workloads.sph.run import Sph

__all__ = ["Sph", "evrard", "sedov", "sod", "white_dwarf"]
