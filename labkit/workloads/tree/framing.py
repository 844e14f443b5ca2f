"""The root cell and the tree's units, from the particles' extent: kernels/tree_build.cl."""

import numpy as np

from labkit.devices import Array, Device, Program
from labkit.parallel.pooling import Part
from labkit.rounding import ceil_div
from labkit.workloads.tree.layout import ALONE, FRAME, Builder, Stages

_EXTENT = 7
_GPU_GRID = 512, 128
# One work-item joins this many extents. A CPU finds no more, however many devices share them, so
# that the total mass is always rounded alike.
_FEW_EXTENTS = 64


class Framing:
    """It fills in the Frame in `array`."""

    def __init__(
        self,
        device: Device,
        program: Program,
        particles: tuple[Array, Array],
        least_edge: float,
        builder: Builder,
    ) -> None:
        self._device, self._builder, self.array = device, builder, device.empty(1, FRAME)
        count = particles[1].size
        if device.info.kind == "gpu":
            (blocks, block), items = _GPU_GRID, _GPU_GRID[0] * _GPU_GRID[1]
            own, walk = range(items), (1, items, count)
        else:
            own, items, run = (
                builder.share(_FEW_EXTENTS),
                _FEW_EXTENTS,
                ceil_div(count, _FEW_EXTENTS),
            )
            blocks, block, walk = max(len(own), 1), 1, (run, 1, run)
        extents = device.empty((items, _EXTENT), np.float64)
        find, sizes = program["find_extents"], map(np.int32, (count, *walk))
        self._find = find.bind_from(own.start, blocks, block, *particles, *sizes, extents)
        self._part, self._joins = Part(extents, own), []
        while (count := extents.shape[0]) > _FEW_EXTENTS:
            fewer = device.empty((count // 32, _EXTENT), np.float64)
            join = program["join_extents"].bind(count // 1024, 32, extents, np.int32(count), fewer)
            self._joins.append(join)
            extents = fewer
        last = extents, np.int32(count), np.float64(least_edge), self.array
        self._joins.append(program["set_frame"].bind(1, 1, *last))

    def find(self) -> Stages:
        self._device.fill(self.array, 0)
        self._find()
        if self._builder != ALONE:
            yield [self._part]
        for launch in self._joins:
            launch()
