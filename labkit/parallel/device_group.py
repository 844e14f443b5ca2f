"""Devices that work on one problem, in one process, over MPI ranks, or both."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from labkit.devices import Array, Device, find_device
from labkit.devices.callers_arrays import device_for
from labkit.errors import LabError
from labkit.parallel.clock import Clock
from labkit.parallel.placement import dealt_from, place
from labkit.parallel.ranks import Ranks, world

MOST_DEVICES = 64


def even_shares(count: int, parts: int) -> list[range]:
    """`count` items as consecutive ranges whose lengths differ by one at most."""
    edges = [count * part // parts for part in range(parts + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]


@dataclass(frozen=True)
class Halo:
    """Where a strip's edges and ghost cells start in its array, in flat elements."""

    array: Array
    count: int
    first_edge: int  # goes to the previous member's `ghost_after`
    last_edge: int  # goes to the next member's `ghost_before`
    ghost_before: int
    ghost_after: int


@dataclass(frozen=True)
class DeviceGroup:
    """A line of `size` members. This process drives those in `members`, one on each of `devices`.

    `sharing` is empty, or says what hardware members share, such as "3 ranks share one GPU".
    Times measured on such a group are no evidence of speed-up.
    """

    devices: tuple[Device, ...]
    members: range
    size: int
    ranks: Ranks
    sharing: str
    clock: Clock

    def shares(self, count: int) -> list[range]:
        """The items, out of `count`, that fall to each of this process's devices."""
        return even_shares(count, self.size)[self.members.start : self.members.stop]

    def concatenate(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        """Join one host array for each local device with those of all other members, in order."""
        return self.ranks.concatenate(np.concatenate(rows))

    def synchronize(self) -> None:
        """Wait for this process's devices."""
        for device in self.devices:
            device.synchronize()

    def exchange(self, halos: Sequence[Halo], inner: Callable[[], None] | None = None) -> None:
        """Fill each local strip's ghosts from its neighbours' edges. The two ends keep theirs.

        `inner` queues kernels that need no ghosts, to run while the edges travel.
        """
        strips = list(zip(self.devices, halos, strict=True))
        firsts, lasts = ([np.empty(h.count, h.array.dtype) for h in halos] for _ in range(2))
        with self.clock.transferring():
            for (device, halo), first, last in zip(strips, firsts, lasts, strict=True):
                device.queue_read(halo.array, first, halo.first_edge)
                device.queue_read(halo.array, last, halo.last_edge)
            self.synchronize()

        def deliver() -> None:
            before, after = self.ranks.swap(firsts[0], lasts[-1])
            arrivals = zip([before, *lasts[:-1]], [*firsts[1:], after], strict=True)
            for (device, halo), (previous, following) in zip(strips, arrivals, strict=True):
                if previous is not None:
                    device.queue_write(halo.array, previous, halo.ghost_before)
                if following is not None:
                    device.queue_write(halo.array, following, halo.ghost_after)

        with self.clock.computing(deliver):
            if inner:
                inner()


def group_holding(values: object, device: Any, devices: int) -> DeviceGroup:
    """The GPU that holds the values, alone. `device` and `devices` must ask for no other."""
    if devices != 1:
        raise LabError("arrays on a GPU are worked on by that GPU alone. Leave out devices.")
    return open_device_group(device_for(values, device), ranks=Ranks())


def open_device_group(
    device: Device | str | None = None,
    devices: int = 1,
    *,
    cores: int | None = None,
    ranks: Ranks | None = None,
) -> DeviceGroup:
    """A group of `devices` like `device` in each rank. Under mpiexec, all ranks must call this.

    GPUs are dealt out in turn. A CPU is split into sub-devices of `cores` each, by default an
    equal share; to measure scaling, fix `cores`, so that more devices bring more hardware.
    """
    if not isinstance(devices, int | np.integer) or not 1 <= devices <= MOST_DEVICES:
        raise LabError(f"devices is {devices}; give a whole number from 1 to {MOST_DEVICES}.")
    ranks = ranks or world()
    hosts = ranks.allgather(platform.node())
    first = hosts[: ranks.rank].count(platform.node()) * devices
    crowd = hosts.count(platform.node()) * devices
    model = device if isinstance(device, Device) else find_device(device)
    ids = ranks.allgather((model.info if isinstance(model, Device) else model).id)
    model = dealt_from(model, ids[hosts.index(platform.node())])
    own, scarce = place(model, range(first, first + devices), crowd, cores)
    # A scheduler may show each rank only its own GPU, which then seems to be the only one.
    boards = ranks.allgather([(platform.node(), each.info.pci) for each in own])
    if own[0].info.pci and len(set(chain(*boards))) == ranks.size * devices:
        scarce = ""
    who = "ranks" if devices == 1 else "devices"
    sharing = max(ranks.allgather(scarce and f"{crowd} {who} share {scarce}"))
    members = range(ranks.rank * devices, (ranks.rank + 1) * devices)
    return DeviceGroup(tuple(own), members, ranks.size * devices, ranks, sharing, Clock(own))
