"""Force errors, against the direct sum for a sample of the particles."""

import numpy as np

from labkit.devices import Device
from labkit.workloads.particles.state import Particles


class Reference:
    """Unsoftened, with G = 1. The sample is evenly spread through the input."""

    def __init__(self, device: Device, particles: Particles, most: int | None = None) -> None:
        gpu, count = device.info.kind == "gpu", len(particles)
        size, slices = min(most or (4096 if gpu else 512), count), 128 if gpu else 1
        self.sample = np.linspace(0, count - 1, size).astype(np.int32)
        sums = device.empty((size, slices, 3), np.float64)
        sources = device.upload(particles.position), device.upload(particles.mass), np.int32(count)
        kernel = device.build("tree_reference.cl")["sum_slice"]
        kernel(size, slices, *sources, device.upload(self.sample), np.int32(slices), sums)
        self.accelerations = device.download(sums).sum(axis=1)

    def errors(self, accelerations: np.ndarray) -> tuple[float, float]:
        """The median and 99th percentile of |a − exact| / |exact|, from all N accelerations."""
        misses = np.linalg.norm(accelerations[self.sample] - self.accelerations, axis=1)
        median, p99 = np.percentile(misses / np.linalg.norm(self.accelerations, axis=1), [50, 99])
        return float(median), float(p99)
