"""Gravity from the octree: kernels/tree_walk.cl and tree_walk_warp.cl."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit.devices import Array, Device, DeviceInfo
from labkit.devices.callers_arrays import fetched
from labkit.errors import LabError
from labkit.parallel.clock import Exchange
from labkit.workloads.particles.gravity import check_constants
from labkit.workloads.tree.layout import WARP, blocks_for, dealt, over
from labkit.workloads.tree.octree import Octree
from labkit.workloads.tree.tree_devices import Share, TreeDevices

LEAF_SIZES = range(1, 257)
GROUP_SIZES = tuple(2**power for power in range(9))
FLOPS = {"monopole": 20, "quadrupole": 65}  # for one interaction


@dataclass(frozen=True)
class Tuning:
    leaf: int  # particles in a leaf, at most
    group: int  # particles that walk together, at most
    block: int  # work-items in a work-group

    def __post_init__(self) -> None:
        if self.leaf not in LEAF_SIZES:
            raise LabError(f"leaf is {self.leaf}; give a whole number from 1 to {LEAF_SIZES[-1]}.")
        if self.group not in GROUP_SIZES:
            raise LabError(f"group is {self.group}; give a power of two up to {GROUP_SIZES[-1]}.")


def default_tuning(device: DeviceInfo, leaf: int | None = None, group: int | None = None) -> Tuning:
    usual = Tuning(32, 128, 128) if device.kind == "gpu" else Tuning(16, 64, 1)
    given = {"leaf": leaf, "group": group}
    return replace(usual, **{name: size for name, size in given.items() if size is not None})


def walk_for(device: Device, group: int) -> tuple[str, dict[str, int]]:
    """The walk's file, and how it deals out groups of this size."""
    shape = dealt(device, group)
    by_warps = device.info.nvidia and shape["WIDTH"] == WARP
    return "tree_walk_warp.cl" if by_warps else "tree_walk.cl", shape


@dataclass(frozen=True)
class Law:
    """The force, and how closely the tree follows it. `gravity` is G."""

    theta: float = 0.7
    softening: float = 0.0
    gravity: float = 1.0
    quadrupole: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.theta <= 1:
            raise LabError(f"theta is {self.theta}; it must be from 0 (exact) to 1 (rough).")
        check_constants(self.softening, self.gravity)


@dataclass(frozen=True)
class Interactions:
    """Of one walk, summed over the particles."""

    nodes: int
    particles: int

    def flops(self, law: Law) -> int:
        per_node = FLOPS["quadrupole" if law.quadrupole else "monopole"]
        return per_node * self.nodes + FLOPS["monopole"] * self.particles


class Gravity:
    """The walk over one tree for each of the devices. `name` words a particle's index."""

    def __init__(
        self,
        tree_devices: TreeDevices,
        trees: Sequence[Octree],
        law: Law,
        tuning: Tuning,
        name: Callable[[int], str] = "particle {}".format,
    ) -> None:
        self.tree_devices, self.trees = tree_devices, trees
        self.law, self.tuning, self._name = law, tuning, name
        self.groups = [tree.groups[tuning.group] for tree in trees]
        # In sorted order and tree units: the acceleration, and minus the potential.
        self.fields = [tree.device.empty((tree.count, 4), np.float32) for tree in trees]
        self._tallies = [tree.device.empty((0, 2), np.int32) for tree in trees]
        self._shares: list[Share] = []  # of the last walk

    @classmethod
    def with_trees(
        cls,
        tree_devices: TreeDevices,
        position: np.ndarray | Array,
        mass: np.ndarray | Array,
        law: Law,
        tuning: Tuning,
        name: Callable[[int], str] = "particle {}".format,
    ) -> "Gravity":
        """Arrays that are on a device already must be on the only one."""
        devices, builders = tree_devices.device_group.devices, tree_devices.builders(mass.size)
        trees = [
            Octree(
                device,
                position if isinstance(position, Array) else device.upload(position),
                mass if isinstance(mass, Array) else device.upload(mass),
                leaf=tuning.leaf,
                theta=law.theta,
                group_sizes=[tuning.group],
                least_edge=law.softening,
                builder=builder,
            )
            for device, builder in zip(devices, builders, strict=True)
        ]
        return cls(tree_devices, trees, law, tuning, name)

    def build(self) -> None:
        self.tree_devices.together("build", (tree.build() for tree in self.trees))

    def walk(self, potential: bool = False, meanwhile: Exchange | None = None) -> None:
        if self.law.softening == 0 and (pair := self.trees[0].coincident_pair()):
            raise LabError(
                "{} and {} coincide (to within 1e-14 of the system's size), so the force between "
                "them is infinite. Merge or move them, or give a softening.".format(
                    *map(self._name, pair)
                )
            )
        devices = self.tree_devices
        with (
            devices.shared_out("gravity", self.groups[0]) as shares,
            devices.working("gravity", meanwhile),
        ):
            for member, share in enumerate(shares):
                self._launch(member, share.groups, potential)
        devices.exchange(shares, self.fields)
        self._shares = shares

    @property
    def acceleration_unit(self) -> np.float64:
        return self._potential_unit * self.trees[0].frame["per_length"]

    @property
    def _potential_unit(self) -> np.float64:
        frame = self.trees[0].frame
        return self.law.gravity * frame["per_length"] / frame["per_mass"]

    def unsort_accelerations(self, member: int, into: Array) -> None:
        self._unsort("unsort_accelerations", member, self.acceleration_unit, into)

    def unsorted(self, potential: bool) -> Array:
        """The last walk's accelerations or potentials, in the input's order and units."""
        tree = self.trees[0]
        result = tree.device.empty(tree.count if potential else (tree.count, 3), np.float64)
        if potential:
            self._unsort("unsort_potentials", 0, self._potential_unit, result)
        else:
            self.unsort_accelerations(0, result)
        return result

    def accelerations(self, into: np.ndarray | None = None) -> np.ndarray:
        """Of the last walk."""
        result = self.unsorted(potential=False)
        into = np.empty(result.shape) if into is None else into
        self.trees[0].device.read(result, into)
        return into

    def potentials(self, to: Any = np) -> np.ndarray:
        """Of the last walk, which must have been asked for them. `to` is NumPy or CuPy."""
        found: np.ndarray = fetched(self.trees[0].device, self.unsorted(potential=True), to)
        return found

    def interactions(self) -> Interactions:
        """Of the last walk, on all devices together. Lanes that held no particle do not count."""
        device_group, totals = self.tree_devices.device_group, np.zeros(2, np.int64)
        sizes = np.diff(self.groups[0].edges()).astype(np.int64)
        for member, share in enumerate(self._shares):
            own = slice(share.groups.start, share.groups.stop)
            totals += sizes[own] @ device_group.devices[member].download(self._tallies[member])[own]
        return Interactions(*np.sum(device_group.ranks.allgather(totals), axis=0).tolist())

    def _launch(self, member: int, share: range, potential: bool) -> None:
        tree, groups, block = self.trees[member], self.groups[member].array, self.tuning.block
        device, (file, shape) = tree.device, walk_for(tree.device, self.tuning.group)
        if self._tallies[member].shape[0] < groups.size:
            self._tallies[member] = device.empty((groups.size, 2), np.int32)
        terms = {"QUADRUPOLE": self.law.quadrupole, "POTENTIAL": potential, "BLOCK": block}
        device.build(file, shape | terms)["walk"](
            blocks_for(device, len(share) * shape["WIDTH"], block),
            block,
            *(tree.nodes, tree.spreads, tree.points, groups),
            *(np.int32(share.start), np.int32(share.stop)),
            np.float32((self.law.softening * tree.frame["per_length"]) ** 2),
            *(self.fields[member], self._tallies[member]),
        )

    def _unsort(self, kernel: str, member: int, unit: np.float64, into: Array) -> None:
        tree = self.trees[member]
        arguments = self.fields[member], tree.order, np.int32(tree.count), unit, into
        over(tree.device.build("tree_motion.cl")[kernel], into.size, *arguments)()
