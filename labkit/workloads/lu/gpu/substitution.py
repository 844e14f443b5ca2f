"""Solving with single-precision factors for one vector after another: kernels/lu_substitution.cl.

Refinement does this in every iteration, and cuBLAS takes over twice as long for a large matrix.
"""

import numpy as np

from labkit.devices import Array, Device
from labkit.rounding import ceil_div

# The inverses of much larger squares are inaccurate enough to slow refinement down.
SHAPE = {"SIDE": 128, "ITEMS": 512}


class Substitution:
    """`lu` holds both factors, row by row, and U has no zero on its diagonal."""

    def __init__(self, device: Device, lu: Array) -> None:
        self._device, self._n, side = device, lu.shape[0], SHAPE["SIDE"]
        self._count = ceil_div(self._n, side)
        self._program = device.build("lu_substitution.cl", SHAPE)
        self._factors = lu, np.int32(self._n), device.empty((2 * self._count, side, side), lu.dtype)
        self._program["invert_diagonal"](2 * self._count, side, *self._factors)

    def solve(self, b: np.ndarray) -> np.ndarray:
        """The vector x such that L U x = b."""
        device, padded = self._device, self._count * SHAPE["SIDE"]
        given = device.upload(b.astype(np.float32, copy=False))
        found, turns = device.empty(2 * padded, np.float32), device.zeros(1, np.int32)
        device.fill(found, 0xFF)
        substitute = self._program["substitute"]
        substitute(2 * self._count, SHAPE["ITEMS"], *self._factors, given, found, turns)
        return device.download(found, padded, self._n)
