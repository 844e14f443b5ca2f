"""Devices that share one tree. Each holds all of it, and walks it for a share of the groups."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from labkit.devices import Array
from labkit.parallel.balance import Balance
from labkit.parallel.clock import Exchange
from labkit.parallel.dealing import deal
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
        self._on_cpus = all(group.ranks.allgather(group.devices[0].info.kind == "cpu"))

    def builders(self, count: int) -> list[Builder]:
        """Each device's place among those that build a tree of `count` particles together."""
        group, divides = self.device_group, self._divides(count)
        return [Builder(member, group.size) if divides else ALONE for member in group.members]

    def _divides(self, count: int) -> bool:
        """A GPU's build is so short that it should end before the parts could come by the host."""
        return self._on_cpus and count >= WORTH_DIVIDING

    @contextmanager
    def working(self, phase: str, meanwhile: Exchange | None = None) -> Iterator[None]:
        """Queue kernels inside this. Leaving it finishes `meanwhile`, and waits for them."""
        with self._timing(phase), self.device_group.clock.computing(meanwhile):
            yield

    def together(
        self, phase: str, each_device: Iterable[Stages], meanwhile: Exchange | None = None
    ) -> None:
        running = list(each_device)
        while running:
            with self.working(phase, meanwhile):
                yielded = [(stages, next(stages, None)) for stages in running]
            running, meanwhile = [stages for stages, parts in yielded if parts is not None], None
            if to_pool := [parts for _, parts in yielded if parts]:
                self.pool(to_pool)

    def share_out(
        self,
        phase: str,
        groups: Groups,
        work: Callable[[int, Share], Stages],
        meanwhile: Exchange | None = None,
    ) -> list[Share]:
        """Have the devices `work` through the groups, and return the share that each took.

        Those that divide a tree in one process are dealt pieces as they go. A GPU needs one large
        launch, and a rank would lose more by asking for pieces than it gained. So their shares are
        fixed beforehand, by how long the phase took each device the last time.
        """
        group = self.device_group
        if group.size == 1:
            whole = Share(range(groups.count), range(groups.particles))
            self.together(phase, [work(0, whole)])
            return [whole]
        with self._timing("exchange"), group.clock.transferring():
            edges = groups.edges()

        def share_of(own: range) -> Share:
            return Share(own, range(edges[own.start], edges[own.stop]))

        if group.ranks.size == 1 and self._divides(groups.particles):
            with self.working(phase):
                taken = deal(
                    group.devices, groups.count, lambda at, own: work(at, share_of(own)), meanwhile
                )
            return list(map(share_of, taken))
        balance, before_ms = self._balances[phase], np.array(group.clock.busy_ms)
        fixed = balance.shares(groups.count)[group.members.start : group.members.stop]
        shares = list(map(share_of, fixed))
        self.together(phase, map(work, range(len(shares)), shares), meanwhile)
        with self._timing("exchange"), group.clock.transferring():
            balance.learn(group.ranks.concatenate(group.clock.busy_ms - before_ms).tolist())
        return shares

    def exchange(self, shares: Sequence[Share], *arrays: Sequence[Array]) -> None:
        """Each device has written its share of its copy of each array. Give every one the rest."""
        if self.device_group.size > 1:
            self.pool(_parts(shares, arrays))

    def begin_exchange(self, shares: Sequence[Share], *arrays: Sequence[Array]) -> Exchange | None:
        """The same, but `share_out` finishes it, during kernels that use none of the arrays."""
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
