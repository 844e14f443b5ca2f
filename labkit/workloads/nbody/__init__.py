"""Direct N-body: fourth-order Hermite integration with block time steps."""

from labkit.workloads.nbody.force import forces
from labkit.workloads.nbody.hermite import Hermite

__all__ = ["Hermite", "forces"]
