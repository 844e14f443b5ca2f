"""Run under NUMBA_ENABLE_CUDASIM=1. Prints whether each launch matches NumPy."""

import itertools

import numpy as np

from labkit.workloads.sincos.kernels import TALK, tuned
from labkit.workloads.sincos.solver import dimensions


def check(launch, n, *scalars):
    x, y = np.random.default_rng(0).normal(size=(2, n**3)).astype(np.float32)
    xy = np.full_like(x, np.nan)
    launch(x, y, xy, *scalars)
    print(np.allclose(xy, np.sin(x) + np.cos(y), atol=1e-6))


shapes = [(12, 1, 1), (3, 4, 1), (2, 3, 2)]
for grid, block in itertools.product(shapes, repeat=2):
    check(TALK[0][grid, block], 5, 5, dimensions(grid), dimensions(block))
for loops in (1, 2, 3):
    check(TALK[loops][(1, 2, 2), (1, 4, 2)], 5, 5, 3, 3)
for items in (2, 8):
    check(tuned(items, np.dtype(np.float32))[(1, 2, 1), (2, 1, 2)], 5)
