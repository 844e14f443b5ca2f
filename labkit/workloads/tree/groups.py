"""Finding the places of a tree's nodes and groups, and listing the groups."""

import numpy as np

from labkit.devices import Array, Device, Program
from labkit.workloads.tree.layout import GROUP, over, with_room
from labkit.workloads.tree.sorting import scan_launches


class Places:
    """`array` counts the nodes, or groups, that begin at each particle. Summed, it places them."""

    def __init__(self, device: Device, particles: int) -> None:
        self._device, self.array = device, device.empty(particles + 1, np.int32)
        self._scan = scan_launches(device, self.array)
        self._edges = 0, particles, particles
        self._before = {at: np.zeros(1, np.int32) for at in self._edges}

    def queue_sum(self, own_particles: range) -> None:
        """Once the device has finished, `own` and `total` hold."""
        for launch in self._scan:
            launch()
        self._edges = own_particles.start, own_particles.stop, self.array.size - 1
        self._before = {at: np.zeros(1, np.int32) for at in self._edges}
        for at in self._before.keys() - {0}:
            self._device.queue_read(self.array, self._before[at], at)

    @property
    def own(self) -> range:
        """Those that begin at this builder's particles."""
        return range(*(int(self._before[at][0]) for at in self._edges[:2]))

    @property
    def total(self) -> int:
        return int(self._before[self._edges[2]][0])


class Groups:
    """The sorted particles, cut into cells of at most `size` that walk the tree together."""

    def __init__(self, device: Device, particles: int, size: int) -> None:
        self._device, self.particles, self.size = device, particles, size
        self.places = Places(device, particles)
        self.array = device.empty(0, GROUP)

    @property
    def count(self) -> int:
        return self.places.total

    def list_own(self, program: Program, points: Array, own_particles: range) -> None:
        if self.count > self.array.size:
            self.array = self._device.empty(with_room(self.count), GROUP)
        # The last of them may end among the next builder's particles.
        reached = range(own_particles.start, min(own_particles.stop + self.size, self.particles))
        places, own = self.places.array, self.places.own
        over(program["list_groups"], reached, places, np.int32(self.particles), self.array)()
        over(program["bound_groups"], own, points, np.int32(own.stop), self.array)()

    def edges(self) -> np.ndarray:
        """Each group's first particle, and then the end of the last."""
        return np.append(self._device.download(self.array, 0, self.count)["first"], self.particles)
