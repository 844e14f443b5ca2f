"""Arithmetic on a device in single, double-single, double and double-double precision."""

from labkit.workloads.precision.arithmetic import calculate

__all__ = ["calculate"]
