"""Devices that share one tree. Each builds all of it, and walks it for a share of the groups."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from labkit.devices import Array
from labkit.workloads.particles.run import Where, as_device_group
from labkit.workloads.tree.layout import Stages
from labkit.workloads.tree.octree import Groups

_DONE = object()


class TreeDevices:
    """`phase_ms` holds running totals by the wall clock, with exchanges as a phase of their own."""

    def __init__(self, device: Where, devices: int = 1) -> None:
        self.device_group = as_device_group(device, devices)
        self.phase_ms: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def working(self, phase: str) -> Iterator[None]:
        """Queue kernels inside this. Leaving it waits for them."""
        with self._timing(phase), self.device_group.clock.computing():
            yield

    def together(self, phase: str, each_device: Iterable[Stages]) -> None:
        running = list(each_device)
        while running:
            with self.working(phase):
                running = [stages for stages in running if next(stages, _DONE) is not _DONE]

    def shares(self, groups: Sequence[Groups]) -> list[range]:
        return self.device_group.shares(groups[0].count)

    def exchange(self, arrays: Sequence[Array], groups: Sequence[Groups]) -> None:
        """Each device has written its own groups' particles. Give every device all of them."""
        device_group = self.device_group
        if device_group.size == 1:
            return
        with self._timing("exchange"), device_group.clock.transferring():
            parts, shares = [], self.shares(groups)
            for device, array, own, share in zip(
                device_group.devices, arrays, groups, shares, strict=True
            ):
                rows, width = own.particles_in(device, share), array.size // array.shape[0]
                part = device.download(array, rows.start * width, len(rows) * width)
                parts.append(part.view(np.int32))
            whole = device_group.concatenate(parts).view(arrays[0].dtype)
            for device, array in zip(device_group.devices, arrays, strict=True):
                device.write(array, whole)

    @contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.phase_ms[phase] += (time.perf_counter() - start) * 1e3
