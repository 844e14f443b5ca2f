"""What the tsunami experiments can vary, and the rules between the choices."""

from collections.abc import Sequence

import numpy as np

from labkit.devices import DeviceInfo
from labkit.experiment import Constraint, Parameter, Space
from labkit.experiment.experiment import backend_parameter
from labkit.rounding import ceil_div
from labkit.workloads.tsunami.scheme.kernel_shape import (
    CPU_CELLS,
    KERNELS,
    MARCHING,
    MAX_STEPS,
    PRECISIONS,
)

TALK_SIZES = (500, 1000, 2000, 3000, 4000, 5000, 6000, 7000, 8000, 10_000)
TALK_STEPS = 300
# The state, its spare, a copy of the start and the reference; the depth, and three records.
_NUMBERS_PER_CELL = 16
# CUDA's limit on local memory whose size is fixed when the kernel is built.
_STATIC_LOCAL_BYTES = 48 * 1024


def problem_parameters(device: DeviceInfo) -> list[Parameter]:
    size = 4000 if device.kind == "gpu" else 500
    precisions = tuple(PRECISIONS) if device.limits.double_precision else ("single",)
    return [
        Parameter("size", range(32, 20_001), (size,), "cells a side", TALK_SIZES, setup=True),
        Parameter(
            "steps", range(1, 10_001), (TALK_STEPS,), "time steps", (24, 96, 300), setup=True
        ),
        Parameter("precision", precisions, ("single",), "of every number", setup=True),
    ]


def memory_rule(device: DeviceInfo) -> Constraint:
    def problem(size: int, precision: str) -> str:
        field = size**2 * np.dtype(PRECISIONS[precision]).itemsize
        return device.memory_problem(_NUMBERS_PER_CELL * field, 3 * field) or ""

    return Constraint(
        "the grid fits in memory",
        lambda size, precision: not problem(size, precision),
        problem,
        strict=True,
    )


def ladder_space(device: DeviceInfo) -> Space:
    gpu, limits = device.kind == "gpu", device.limits
    local_limit = min(limits.shared_bytes_per_block, _STATIC_LOCAL_BYTES if gpu else 2**20)

    def trips(kernel: str) -> Sequence[int]:
        return (2, 4) if kernel == "multistep" else (1,)

    def cells(kernel: str, precision: str) -> Sequence[int]:
        on_gpu = 1 if kernel not in MARCHING else 4 if precision == "single" else 2
        return (on_gpu if gpu else CPU_CELLS,)

    def rows(kernel: str) -> Sequence[int]:
        return (16, 32, 64, 128) if kernel in MARCHING else (1, 4, 16)

    widths = (1, 2, 4) if gpu else (1, 2, 4, CPU_CELLS)
    powers = tuple(2**n for n in range(11))
    return Space(
        [
            *problem_parameters(device),
            Parameter("record", (0, 1), (0,), "1 also keeps peaks and arrivals", setup=True),
            backend_parameter(device),
            Parameter("kernel", KERNELS, None, "which MOST kernel runs"),
            Parameter("trip", range(1, MAX_STEPS + 1), trips, "steps a trip", follows=True),
            Parameter("cells", widths, cells, "columns a work-item", follows=True),
            Parameter("bx", powers, (32, 64, 128, 256) if gpu else (8, 16, 32), "items across"),
            Parameter("by", range(1, 1025), rows, "rows a work-group", powers, follows=True),
        ],
        [
            memory_rule(device),
            Constraint(
                "multistep takes several steps a trip, and the other kernels one",
                lambda kernel, trip: (kernel == "multistep") == (trip > 1),
            ),
            Constraint(
                "only fused and multistep take 2 or 4 cells a work-item",
                lambda kernel, cells: kernel in MARCHING or cells in (1, CPU_CELLS),
            ),
            Constraint(
                "a marching work-group is wider than its overlap with its neighbours",
                lambda kernel, bx, cells, trip: (
                    kernel not in MARCHING or bx > 2 * ceil_div(trip, cells)
                ),
            ),
            Constraint(
                f"a work-group has at most {limits.max_threads_per_block} items",
                lambda items: items <= limits.max_threads_per_block,
            ),
            Constraint(
                f"a work-group has at most {local_limit:,} bytes of local memory",
                lambda local_bytes: local_bytes <= local_limit,
            ),
        ],
        {
            "items": lambda kernel, bx, by: bx if kernel in MARCHING else bx * by,
            "local_bytes": _local_bytes,
        },
    )


def _local_bytes(kernel: str, bx: int, by: int, cells: int, precision: str) -> int:
    lanes = CPU_CELLS if cells == CPU_CELLS else 1
    marching = 2 * bx * (1 if cells == lanes else 2)
    held = {"plain": 0, "local": bx * by + 2 * max(bx, by)}.get(kernel, marching)
    return held * 4 * lanes * np.dtype(PRECISIONS[precision]).itemsize
