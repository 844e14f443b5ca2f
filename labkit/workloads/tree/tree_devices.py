"""Devices that share one tree. Each holds all of it, and walks it for a share of the groups."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from labkit.devices import Array
from labkit.parallel.balance import Balance
from labkit.parallel.clock import Exchange
from labkit.parallel.pooling import Part, Pooling
from labkit.workloads.particles.run import Where, as_device_group
from labkit.workloads.tree.groups import Groups
from labkit.workloads.tree.layout import ALONE, Builder, Stages

# By estimate, with fewer particles a divided build's exchanges cost more than the work they save.
WORTH_DIVIDING = 2**16


@dataclass(frozen=True)
class Share:
    """One device's groups, and the sorted particles in them."""

    groups: range
    particles: range


def _parts(shares: Sequence[Share], arrays: Sequence[Sequence[Array]]) -> list[list[Part]]:
    each_device = zip(shares, *arrays, strict=True)
    return [[Part(array, share.particles) for array in own] for share, *own in each_device]


class TreeDevices:
    """`phase_ms` holds running totals by the wall clock, with exchanges as a phase of their own."""

    def __init__(self, device: Where, devices: int = 1) -> None:
        self.device_group = group = as_device_group(device, devices)
        self.phase_ms: defaultdict[str, float] = defaultdict(float)
        self._balances: defaultdict[str, Balance] = defaultdict(lambda: Balance(group.size))
        self._pooling = Pooling(group)

    def builders(self, count: int) -> list[Builder]:
        """Each device's place among those that build a tree of `count` particles together.

        A GPU's build is so short that it should end before the parts could come through the host.
        """
        group = self.device_group
        on_cpus = all(group.ranks.allgather(group.devices[0].info.kind == "cpu"))
        if on_cpus and count >= WORTH_DIVIDING:
            return [Builder(member, group.size) for member in group.members]
        return [ALONE for _ in group.members]

    @contextmanager
    def working(self, phase: str, meanwhile: Exchange | None = None) -> Iterator[None]:
        """Queue kernels inside this. Leaving it finishes `meanwhile`, and waits for them."""
        with self._timing(phase), self.device_group.clock.computing(meanwhile):
            yield

    def together(self, phase: str, each_device: Iterable[Stages]) -> None:
        running = list(each_device)
        while running:
            with self.working(phase):
                yielded = [(stages, next(stages, None)) for stages in running]
            running = [stages for stages, parts in yielded if parts is not None]
            if to_pool := [parts for _, parts in yielded if parts]:
                self.pool(to_pool)

    @contextmanager
    def shared_out(self, phase: str, groups: Groups) -> Iterator[list[Share]]:
        """A share for each device. The work done inside this sets the phase's next shares."""
        group, balance = self.device_group, self._balances[phase]
        if group.size == 1:
            yield [Share(range(groups.count), range(groups.particles))]
            return
        with self._timing("exchange"), group.clock.transferring():
            edges = groups.edges()
        shares = balance.shares(groups.count)[group.members.start : group.members.stop]
        before_ms = np.array(group.clock.busy_ms)
        yield [Share(own, range(edges[own.start], edges[own.stop])) for own in shares]
        with self._timing("exchange"), group.clock.transferring():
            balance.learn(group.ranks.concatenate(group.clock.busy_ms - before_ms).tolist())

    def exchange(self, shares: Sequence[Share], *arrays: Sequence[Array]) -> None:
        """Each device has written its share of its copy of each array. Give every one the rest."""
        if self.device_group.size > 1:
            self.pool(_parts(shares, arrays))

    def begin_exchange(self, shares: Sequence[Share], *arrays: Sequence[Array]) -> Exchange | None:
        """The same, but `working` finishes it, with kernels that use none of the arrays."""
        if self.device_group.size == 1:
            return None
        with self._timing("exchange"):
            return self._pooling.begin(_parts(shares, arrays))

    def pool(self, each_device: Sequence[Sequence[Part]]) -> None:
        with self._timing("exchange"):
            self._pooling.pool(each_device)

    @contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.phase_ms[phase] += (time.perf_counter() - start) * 1e3
