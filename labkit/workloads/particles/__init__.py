"""What the particle solvers share: the particles themselves, their files and their energy."""

from labkit.workloads.particles.files import read_particles, write_particles
from labkit.workloads.particles.gravity import energy
from labkit.workloads.particles.models import plummer
from labkit.workloads.particles.state import Particles

__all__ = ["Particles", "energy", "plummer", "read_particles", "write_particles"]
