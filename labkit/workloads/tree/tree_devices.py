"""A team on one tree. Every member builds all of it, and walks it for a share of the groups."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from labkit.devices import Array, Device
from labkit.parallel import Team, open_team
from labkit.workloads.tree.layout import Stages
from labkit.workloads.tree.octree import Groups

_DONE = object()


class Crew:
    """`phase_ms` holds running totals by the wall clock, with exchanges as a phase of their own."""

    def __init__(self, device: Device | Team | str | None, devices: int = 1) -> None:
        self.team = device if isinstance(device, Team) else open_team(device, devices)
        self.phase_ms: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def working(self, phase: str) -> Iterator[None]:
        """Queue kernels inside this. Leaving it waits for them."""
        with self._timing(phase), self.team.clock.computing():
            yield

    def together(self, phase: str, each_device: Iterable[Stages]) -> None:
        running = list(each_device)
        while running:
            with self.working(phase):
                running = [stages for stages in running if next(stages, _DONE) is not _DONE]

    def exchange(self, arrays: Sequence[Array], groups: Sequence[Groups]) -> None:
        """Each device has written its own groups' particles. Give every device all of them."""
        team = self.team
        if team.size == 1:
            return
        with self._timing("exchange"), team.clock.transferring():
            parts, shares = [], team.shares(groups[0].count)
            for device, array, own, share in zip(team.devices, arrays, groups, shares, strict=True):
                rows, width = own.particles_in(device, share), array.size // array.shape[0]
                part = device.download(array, rows.start * width, len(rows) * width)
                parts.append(part.view(np.int32))
            whole = team.concatenate(parts).view(arrays[0].dtype)
            for device, array in zip(team.devices, arrays, strict=True):
                device.write(array, whole)

    @contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.phase_ms[phase] += (time.perf_counter() - start) * 1e3
