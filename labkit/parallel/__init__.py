"""Splitting work over devices and MPI ranks."""
