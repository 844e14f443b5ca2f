"""sin(x) + cos(y) over a cube of numbers: the launch-grid lesson."""

from labkit.workloads.sincos.solver import sincos

__all__ = ["sincos"]
