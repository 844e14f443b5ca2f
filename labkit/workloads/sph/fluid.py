"""The gas on one device, and its part in each phase of a step: kernels/sph_*.cl."""

import numpy as np

from labkit.devices import Array, Device, DeviceInfo
from labkit.devices.device import Argument
from labkit.parallel.pooling import Part
from labkit.workloads.particles.state import Particles
from labkit.workloads.sph.parcels import DONE, WIDTH
from labkit.workloads.sph.physics import EQUATIONS_OF_STATE, Physics
from labkit.workloads.tree.gravity import Tuning
from labkit.workloads.tree.layout import ROOT, Builder, Stages, blocks_for, dealt, over
from labkit.workloads.tree.octree import Octree
from labkit.workloads.tree.tree_devices import Share

# The structs of kernels/sph.h.
_FORECAST = np.dtype([("heat", "f8"), ("support", "f8"), ("velocity", "f4", 4)])
_SEARCH = np.dtype([("solution", "f4", 6), ("tries", "i4"), ("pairs", "i4")])
_GAS = np.dtype([("state", "f4", 8)])
_RATES = np.dtype([("rates", "f4", 6), ("pairs", "i4"), ("padding", "i4")])
_STATUS = np.dtype(
    [
        ("urgency", "f8"),
        *((name, "i4") for name in ("searching", "bisected", "unsolved", "padding")),
    ]
)


def _group_size(device: DeviceInfo) -> int:
    """One particle to a lane. Larger groups would meet more particles that are no neighbours."""
    return 32 if device.kind == "gpu" else 16


class Fluid:
    """Among several builders, each keeps and moves only the parcels of its tree's `inputs`."""

    def __init__(
        self,
        device: Device,
        particles: Particles,
        physics: Physics,
        tuning: Tuning,
        builder: Builder,
    ) -> None:
        self.device, self.physics, self._block = device, physics, tuning.block
        count, size = len(particles), _group_size(device.info)
        self.tree = Octree(
            device,
            device.empty((count, 3), np.float64),
            device.upload(particles.mass),
            leaf=tuning.leaf,
            theta=physics.theta,
            group_sizes={size, tuning.group} if physics.gravity else {size},
            least_edge=max(physics.softening, *physics.periods),
            builder=builder,
        )
        self.groups = self.tree.groups[size]
        self.parcels = device.empty((count, WIDTH), np.float64)
        self._forecasts, self.searches, self.gases, self.rates = (
            device.empty(count, kind) for kind in (_FORECAST, _SEARCH, _GAS, _RATES)
        )
        self._status = device.empty(1, _STATUS)
        self.status = np.zeros(1, _STATUS)  # its copy, once the queued kernels have ended
        eos = EQUATIONS_OF_STATE.index(physics.eos)
        self._program = device.build("sph_step.cl", {"LANES": 1, "EOS": eos})
        self._shape = dealt(device, size) | {
            "BLOCK": tuning.block,
            "PERIODIC": bool(physics.periods.any()),
        }

    def drift(self, dt: float) -> Stages:
        tree, kernel = self.tree, self._program["kick_and_drift"]
        state = self.parcels, tree.position, np.int32(tree.inputs.stop), np.float64(dt)
        over(kernel, tree.inputs, *state, *self.physics.periods, self._forecasts)()
        if tree.is_divided:
            yield [Part(array, tree.inputs) for array in (tree.position, self._forecasts)]

    def find_densities(self, share: Share) -> Stages:
        neighbours, periods = np.float32(self.physics.neighbours), self._periods()
        # In a box, a particle must not meet two images of another.
        longest = np.float32(0.499 * periods.min() if periods.any() else 4 * ROOT)
        guess = self.tree.points, np.int32(self.tree.count), np.int32(neighbours / 3), longest
        self._each_particle("begin_searches", share, self._forecasts, *guess, self.searches)
        while True:
            self.device.fill(self._status, 0)
            self._reach_groups(share, ignored=DONE)
            outputs = self.searches, self._status
            self._sum("density", share, neighbours, longest, *outputs)
            self.device.queue_read(self._status, self.status)
            yield ()
            if not self.status["searching"][0]:
                return

    def find_pressures(self, share: Share) -> None:
        inputs, outputs = (self._forecasts, self.searches), (self.tree.points, self.gases)
        constants = map(np.float64, self.physics.state_constants)
        self._each_particle("find_pressures", share, *inputs, *constants, *outputs)

    def find_forces(self, share: Share) -> None:
        physics = self.physics
        self._reach_groups(share, ignored=0)
        self._reach_nodes()
        # Conduction evens out heat where it sets the pressure. Elsewhere it would do nothing.
        conduction = physics.viscosity if physics.eos == "ideal" else 0
        strengths = np.float32(physics.viscosity), np.float32(conduction)
        self._sum("forces", share, *strengths, self.gases, self.rates)

    def finish(self, fields: Array | None, pull: float, dt: float, kept: float) -> None:
        numbers = map(np.float64, (pull, self.physics.softening, dt, kept))
        own = self.parcels, np.int32(self.tree.inputs.start), np.int32(self.tree.inputs.stop)
        inputs = self.searches, self.rates, fields or self.rates
        self._each_particle("finish_step", None, *own, *inputs, *numbers, self._status)
        self.device.queue_read(self._status, self.status)

    def pairs(self) -> tuple[int, int]:
        """Within a support, in the last step: in all its density sums, and in its force sum."""
        searches, rates = map(self.device.download, (self.searches, self.rates))
        return int(searches["pairs"].sum()), int(rates["pairs"].sum())

    def _periods(self) -> np.ndarray:
        return (self.physics.periods * self.tree.frame["per_length"]).astype(np.float32)

    def _each_particle(self, kernel: str, share: Share | None, *arguments: Argument) -> None:
        """Those of the share, if the tree is divided. Otherwise all of them."""
        tree = self.tree
        particles = share.particles if share and tree.is_divided else range(tree.count)
        common = tree.order, np.int32(particles.stop), tree.frame_array
        over(self._program[kernel], particles, *common, *arguments)()

    def _reach_groups(self, share: Share, ignored: int) -> None:
        groups = share.groups if self.tree.is_divided else range(self.groups.count)
        arguments = self.searches, np.int32(groups.stop), np.int32(ignored), self.groups.array
        over(self._program["reach_groups"], groups, *arguments)()

    def _reach_nodes(self) -> None:
        tree = self.tree
        count, arrays = np.int32(tree.node_count), (self.searches, tree.nodes, tree.boxes)
        if self.device.info.kind == "gpu":
            for level in tree.levels_upwards():
                over(self._program["reach_level"], tree.node_count, count, level, *arrays)()
        else:
            self._program["reach_all"](1, 1, count, *arrays)

    def _sum(self, what: str, share: Share, *arguments: Argument) -> None:
        tree = self.tree
        self.device.build(f"sph_{what}.cl", self._shape)[f"sum_{what}"](
            blocks_for(self.device, len(share.groups) * self._shape["WIDTH"], self._block),
            self._block,
            *(tree.nodes, tree.boxes, tree.points, self.groups.array),
            *(np.int32(share.groups.start), np.int32(share.groups.stop)),
            *self._periods(),
            *arguments,
        )
