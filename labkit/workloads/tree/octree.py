"""The octree on one device: kernels/tree_build.cl."""

from collections.abc import Iterable

import numpy as np

from labkit.devices import Array, Device
from labkit.errors import LabError
from labkit.parallel.pooling import Part
from labkit.workloads.particles.gravity import check_double_precision
from labkit.workloads.particles.state import Particles
from labkit.workloads.tree.framing import Framing
from labkit.workloads.tree.groups import Groups, Places
from labkit.workloads.tree.layout import (
    ALONE,
    BOX,
    FRAME,
    NODE,
    POINT,
    SPREAD,
    Builder,
    Stages,
    over,
    with_room,
)
from labkit.workloads.tree.sorting import Sort


class Octree:
    """A tree over the device arrays `position` and `mass`. Build it again whenever they change.

    The root cell's edge is at least `least_edge`. Of each build, the host reads only `frame` and
    the numbers of nodes and groups.

    Among several builders, each finds the keys of its `inputs`, sorts one range of all the keys,
    and makes the points, nodes and groups of that range. They pool each of these, so each has the
    very tree that it would have built alone.
    """

    def __init__(
        self,
        device: Device,
        position: Array,
        mass: Array,
        *,
        leaf: int,
        theta: float = 0.0,
        group_sizes: Iterable[int] = (),
        least_edge: float = 0.0,
        builder: Builder = ALONE,
    ) -> None:
        check_double_precision(device)
        self.device, self.position, self.mass, self.count = device, position, mass, mass.size
        self.leaf, self.theta = leaf, theta
        self._builder, self.is_divided = builder, builder != ALONE
        self.inputs = builder.share(self.count)
        self.program = device.build("tree_build.cl", {"LANES": 1})
        self._framing = Framing(device, self.program, (position, mass), least_edge, builder)
        self.frame_array, self.frame = self._framing.array, np.zeros(1, FRAME)[0]
        # Those of all the builders.
        self._frames = device.empty(builder.members, FRAME) if self.is_divided else self.frame_array
        self.order = device.empty(self.count, np.int32)  # each sorted particle's place in the input
        self.points = device.empty(self.count, POINT)
        coarse, fine = (device.empty(self.count, np.uint64) for _ in range(2))
        self.keys = coarse, fine, np.int32(self.count)
        self._allocate_nodes(0)
        self.groups = {size: Groups(device, self.count, size) for size in group_sizes}
        self._places = Places(device, self.count)
        self._sort = Sort(device, coarse, self.order, fine, builder)
        self._deep = False

    @property
    def node_count(self) -> int:
        return self._places.total

    def build(self) -> Stages:
        yield from self._framing.find()
        yield from self._sort_and_count()
        if self.frame["crowded"] and not self._deep:
            # Few inputs need more than 21 levels, and the rest are spared half of the sort.
            self._deep = True
            yield from self.build()
            return
        if self.node_count > self.nodes.size:
            self._allocate_nodes(with_room(self.node_count))
        for groups in self.groups.values():
            groups.list_own(self.program, self.points, self._sort.own)
        links = *self.keys, np.int32(self.leaf), self._places.array, self.nodes
        over(self.program["link_nodes"], self._sort.own, *links)()
        yield from self._sum_moments()

    def levels_upwards(self) -> list[np.int32]:
        """An order in which children come before their parents. −1 stands for all the leaves."""
        return [np.int32(level) for level in (-1, *np.flatnonzero(self.frame["branches"])[::-1])]

    def coincident_pair(self) -> tuple[int, int] | None:
        """Two particles that the tree cannot tell apart, of which at least one has mass."""
        first, second = sorted(divmod(int(self.frame["coincident"]), 2**32))
        return (first, second) if second else None

    def _allocate_nodes(self, count: int) -> None:
        self.nodes, self.spreads, self.boxes = (
            self.device.empty(count, kind) for kind in (NODE, SPREAD, BOX)
        )

    def _sort_and_count(self) -> Stages:
        coarse, fine, _ = self.keys
        if self._deep:  # the less significant word is sorted first
            yield from self._sort_by(fine=True)
            yield from self._pooled(self._sort.own, self.order)
        yield from self._sort_by(fine=False)
        own = self._sort.own
        if self.is_divided and not self._deep:
            self.device.fill(fine, 0)
        inputs = self.position, self.mass, np.int32(own.stop), self.frame_array, self.order
        over(self.program["gather"], own, *inputs, np.int32(self._deep), self.points, fine)()
        yield from self._pooled(own, self.order, self.points, coarse, *[fine] * self._deep)
        yield from self._count(own)
        if self.frame["invalid"]:
            position = self.device.download(self.position)
            Particles(self.device.download(self.mass), position, position)  # names the particle
            raise LabError("the positions or masses overflow double precision. Check their units.")

    def _sort_by(self, fine: bool) -> Stages:
        inputs = self.position, np.int32(self.inputs.stop), self.frame_array
        how = np.int32(fine), np.int32(fine == self._deep), self.order
        over(self.program["make_keys"], self.inputs, *inputs, *how, *self._sort.given)()
        yield from self._pooled(self.inputs, *self._sort.given)
        self._sort.queue()
        if self.is_divided:
            yield ()

    def _count(self, own: range) -> Stages:
        """Find where each node and group will lie, and fetch the frame."""
        program, frame, leaf = self.program, self.frame_array, np.int32(self.leaf)
        over(program["find_ties"], own, *self.keys, leaf, self.points, self.order, frame)()
        over(program["count_nodes"], own, *self.keys, leaf, self._places.array, frame)()
        for size, groups in self.groups.items():
            over(program["mark_groups"], own, *self.keys, np.int32(size), groups.places.array)()
        counted = [self._places, *(groups.places for groups in self.groups.values())]
        if self.is_divided:
            self.device.copy(self._frames, frame, target_start=(member := self._builder.member))
            counts = [Part(places.array, own) for places in counted]
            yield [*counts, Part(self._frames, range(member, member + 1))]
        for places in counted:
            places.queue_sum(own)
        self.device.queue_read(self._frames, frames := np.empty(self._frames.size, FRAME))
        yield ()
        self.device.synchronize()
        self.frame = frames[0]
        for name in ("coincident", "crowded", "branches"):
            self.frame[name] = frames[name].max(axis=0)

    def _sum_moments(self) -> Stages:
        program, count, own = self.program, np.int32(self.node_count), self._places.own
        made = self.nodes, self.spreads, self.boxes
        arguments = self.points, np.float32(self.theta), *made
        if self.device.info.kind == "gpu":
            for level in self.levels_upwards():
                over(program["sum_level"], self.node_count, count, level, *arguments)()
            return
        runs = self.device.info.limits.multiprocessors
        program["sum_runs_of_nodes"](runs, 1, np.int32(own.start), np.int32(len(own)), *arguments)
        if self.is_divided:
            groups = (Part(each.array, each.places.own) for each in self.groups.values())
            yield [*(Part(array, own) for array in made), *groups]
        program["sum_the_rest"](1, 1, count, *arguments)

    def _pooled(self, rows: range, *arrays: Array) -> Stages:
        if self.is_divided:
            yield [Part(array, rows) for array in arrays]
