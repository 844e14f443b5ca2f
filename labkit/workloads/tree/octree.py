"""The octree on one device: kernels/tree_build.cl."""

from collections.abc import Iterable

import numpy as np

from labkit.devices import Array, Device, Launch
from labkit.errors import LabError
from labkit.workloads.particles.gravity import check_double_precision
from labkit.workloads.particles.state import Particles
from labkit.workloads.tree.layout import BOX, FRAME, GROUP, NODE, POINT, SPREAD, Stages, over
from labkit.workloads.tree.sorting import scan_launches, sort_launches

_EXTENT = 7


def _with_room(count: int) -> int:
    """So that a tree that grows a little from step to step keeps its arrays."""
    return count + count // 16


class Groups:
    """The sorted particles, cut into cells of at most `size` that walk the tree together."""

    def __init__(self, tree: "Octree", size: int) -> None:
        self.places = tree.device.empty(tree.count + 1, np.int32)
        self.marking = [
            over(tree.program["mark_groups"], tree.count, *tree.keys, np.int32(size), self.places),
            *scan_launches(tree.device, self.places),
        ]
        self.count = 0
        self.array = tree.device.empty(0, GROUP)

    def list_from(self, tree: "Octree") -> None:
        self.count = int(tree.device.download(self.places, tree.count, 1)[0])
        if self.count > self.array.size:
            self.array = tree.device.empty(_with_room(self.count), GROUP)
        program, count = tree.program, np.int32(self.count)
        over(program["list_groups"], tree.count, self.places, np.int32(tree.count), self.array)()
        over(program["bound_groups"], self.count, tree.points, count, self.array)()

    def particles_in(self, device: Device, share: range) -> range:
        if not share:
            return range(0)
        first, last = (device.download(self.array, at, 1)[0] for at in (share[0], share[-1]))
        return range(first["first"], last["end"])


class Octree:
    """A tree over the device arrays `position` and `mass`. Build it again whenever they change.

    The root cell's edge is at least `least_edge`. Of each build, the host reads only `frame` and
    the numbers of nodes and groups.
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
    ) -> None:
        check_double_precision(device)
        self.device, self.position, self.mass, self.count = device, position, mass, mass.size
        self.leaf, self.theta = leaf, theta
        self.program = device.build("tree_build.cl", {"LANES": 1})
        self.frame_array = device.empty(1, FRAME)
        self.frame = np.zeros(1, FRAME)[0]
        self.order = device.empty(self.count, np.int32)  # each sorted particle's place in the input
        self.points = device.empty(self.count, POINT)
        coarse, fine = (device.empty(self.count, np.uint64) for _ in range(2))
        self.keys = coarse, fine, np.int32(self.count)
        self._allocate_nodes(0)
        self.node_count = 0
        self.groups = {size: Groups(self, size) for size in group_sizes}
        self._places = device.empty(self.count + 1, np.int32)
        self._deep = False
        self._framing = self._frame_launches(least_edge)
        self._sorting = sort_launches(device, coarse, self.order, fine)
        self._counting = self._count_launches()

    def build(self) -> Stages:
        yield from self._sort_and_count()
        if self.frame["crowded"] and not self._deep:
            # Few inputs need more than 21 levels, and the rest are spared half of the sort.
            self._deep = True
            yield from self._sort_and_count()
        self.node_count = int(self.device.download(self._places, self.count, 1)[0])
        if self.node_count > self.nodes.size:
            self._allocate_nodes(_with_room(self.node_count))
        for groups in self.groups.values():
            groups.list_from(self)
        leaf, nodes = np.int32(self.leaf), np.int32(self.node_count)
        over(self.program["link_nodes"], self.count, *self.keys, leaf, self._places, self.nodes)()
        outputs = np.float32(self.theta), self.nodes, self.spreads, self.boxes
        for level in self.levels_upwards():
            over(
                self.program["sum_moments"], self.node_count, self.points, nodes, level, *outputs
            )()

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

    def _frame_launches(self, least_edge: float) -> list[Launch]:
        device, program = self.device, self.program
        blocks, block = (512, 128) if device.info.kind == "gpu" else (2, 1)
        extents = device.empty((blocks * block, _EXTENT), np.float64)
        inputs = self.position, self.mass, np.int32(self.count)
        launches = [program["find_extents"].bind(blocks, block, *inputs, extents, self.frame_array)]
        while (count := extents.shape[0]) > 64:
            fewer = device.empty((count // 32, _EXTENT), np.float64)
            launches += [
                program["join_extents"].bind(count // 1024, 32, extents, np.int32(count), fewer)
            ]
            extents = fewer
        last = extents, np.int32(count), np.float64(least_edge), self.frame_array
        return [*launches, program["set_frame"].bind(1, 1, *last)]

    def _count_launches(self) -> list[Launch]:
        keys, frame = (*self.keys, np.int32(self.leaf)), self.frame_array
        return [
            over(self.program["find_ties"], self.count, *keys, self.points, self.order, frame),
            over(self.program["count_nodes"], self.count, *keys, self._places, frame),
            *scan_launches(self.device, self._places),
            *(launch for groups in self.groups.values() for launch in groups.marking),
        ]

    def _sort_and_count(self) -> Stages:
        (coarse, fine, count), frame, order = self.keys, self.frame_array, self.order
        launches = list(self._framing)
        # The less significant word is sorted first.
        for turn, is_fine in enumerate((1, 0) if self._deep else (0,)):
            how = np.int32(is_fine), np.int32(turn == 0), order, coarse
            launches += [
                over(self.program["make_keys"], self.count, self.position, count, frame, *how)
            ]
            launches += self._sorting
        inputs = self.position, self.mass, count, frame, order, np.int32(self._deep)
        launches += [over(self.program["gather"], self.count, *inputs, self.points, fine)]
        self.device.fill(frame, 0)
        for launch in launches + self._counting:
            launch()
        yield
        self.frame = self.device.download(frame)[0]
        if self.frame["invalid"]:
            position = self.device.download(self.position)
            Particles(self.device.download(self.mass), position, position)  # names the particle
            raise LabError("the positions or masses overflow double precision. Check their units.")
