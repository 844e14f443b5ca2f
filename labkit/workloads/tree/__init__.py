"""Octree gravity and neighbour search. The tree is built and walked on the device."""

from labkit.workloads.tree.fields import accelerations, potentials
from labkit.workloads.tree.inspection import anatomy
from labkit.workloads.tree.leapfrog import Leapfrog
from labkit.workloads.tree.search import neighbours

__all__ = ["Leapfrog", "accelerations", "anatomy", "neighbours", "potentials"]
