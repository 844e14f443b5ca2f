"""The launch configurations of sincos, by the rules of Queiroz, Gonçalves and Goldman (2018)."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from labkit.devices import DeviceInfo
from labkit.experiment import Constraint, Parameter, Space
from labkit.experiment.experiment import backend_parameter
from labkit.rounding import ceil_div
from labkit.workloads.sincos.solver import BEST_ITEMS

WARP, MOST_THREADS, MOST_BZ, MOST_GX, MOST_GYZ = 32, 1024, 64, 2**31 - 1, 65535
SIZES = (16, 32, 64, 96, 100, 128, 160, 192, 224, 256, 288, 320, 352)
_ARRAYS = 4  # x, y, xy and the reference


@cache
def divisors(number: int) -> tuple[int, ...]:
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return tuple(sorted({*small, *(number // d for d in small)}))


def _threads_needed(size: int, loops: int, items: int) -> int:
    # With three loops one thread does everything, and its warp is padded.
    return WARP if loops == 3 else ceil_div(size ** (3 - loops), items)


def _grid_sides(fit: str, blocks: int) -> list[int]:
    return [side for side in divisors(blocks) if side <= MOST_GYZ] if fit == "exact" else [1]


def _parameters(device: DeviceInfo) -> list[Parameter]:
    block, grid = "threads along the block's {}", "blocks along the grid's {}"
    dtypes = ("float32", "float64") if device.limits.double_precision else ("float32",)
    return [
        Parameter(
            "size", range(1, 10**6 + 1), (64,), "N: the arrays hold N³ numbers", SIZES, setup=True
        ),
        Parameter("dtype", dtypes, ("float32",), "the numbers' type", setup=True),
        backend_parameter(device),
        Parameter("kernel", ("talk", "tuned"), ("talk",), "the talk's kernel, or ours", setup=True),
        Parameter(
            "loops",
            (0, 1, 2, 3),
            lambda kernel: (1,) if kernel == "talk" else (0,),
            "loops left to each thread",
            setup=True,
        ),
        Parameter(
            "items",
            (1, 2, 4, 8),
            lambda kernel: (1,) if kernel == "talk" else (BEST_ITEMS,),
            "elements in flight in each thread of the tuned kernel",
            setup=True,
        ),
        Parameter("fit", ("exact", "cover"), ("exact",), "cover allows spare threads", setup=True),
        Parameter("bx", range(1, 4097), range(1, MOST_THREADS + 1), block.format("x")),
        Parameter(
            "by",
            range(1, 4097),
            lambda bx: range(1, max(MOST_THREADS // bx, 1) + 1),
            block.format("y"),
        ),
        Parameter(
            "bz",
            range(1, 4097),
            lambda bx, by: range(1, min(max(MOST_THREADS // (bx * by), 1), MOST_BZ) + 1),
            block.format("z"),
        ),
        Parameter(
            "gz",
            range(1, MOST_GYZ + 1),
            lambda fit, blocks_needed: _grid_sides(fit, blocks_needed),
            grid.format("z"),
            follows=True,
        ),
        Parameter(
            "gy",
            range(1, MOST_GYZ + 1),
            lambda fit, layer: _grid_sides(fit, layer),
            grid.format("y"),
            follows=True,
        ),
        Parameter("gx", range(1, MOST_GX + 1), lambda row: (row,), grid.format("x"), follows=True),
    ]


def sincos_space(device: DeviceInfo) -> Space:
    def memory(size: int, dtype: str) -> str | None:
        nbytes = size**3 * np.dtype(dtype).itemsize
        return device.memory_problem(_ARRAYS * nbytes, nbytes)

    most = min(MOST_THREADS, device.limits.max_threads_per_block)
    constraints = [
        Constraint(
            "the arrays fit in the device's memory",
            lambda size, dtype: not memory(size, dtype),
            lambda size, dtype: memory(size, dtype) or "",
            strict=True,
        ),
        Constraint(
            "the talk's kernel takes one item at a time",
            lambda kernel, items: kernel == "tuned" or items == 1,
            lambda items: (
                f"the talk's kernel takes one item at a time, not {items}. Use kernel=tuned"
            ),
        ),
        Constraint(
            f"a block has at most {most} threads",
            lambda threads: threads <= most,
            lambda threads: f"the block has {threads:,} threads, and the most is {most}",
        ),
        Constraint(f"bz is at most {MOST_BZ}", lambda bz: bz <= MOST_BZ),
        Constraint(
            f"a block is whole warps of {WARP} threads",
            lambda threads: threads % WARP == 0,
            lambda threads: f"the block has {threads} threads, which is not a multiple of {WARP}",
        ),
        Constraint(
            "with fit=exact, the block's size divides the threads needed",
            lambda fit, needed, threads: fit == "cover" or needed % threads == 0,
            lambda needed, threads: (
                f"blocks of {threads} threads cannot make exactly the "
                f"{needed:,} that the work needs. Use fit=cover, or another block"
            ),
        ),
        Constraint(
            "the grid is the smallest that covers the work",
            lambda gx, row: gx == row,
            _grid_mismatch,
        ),
        Constraint(
            "with fit=exact, no block is spare",
            lambda fit, spare: fit == "cover" or not spare,
            _grid_mismatch,
        ),
    ]
    quantities: dict[str, Callable[..., int]] = {
        "needed": _threads_needed,
        "threads": lambda bx, by, bz: bx * by * bz,
        "blocks_needed": lambda needed, threads: ceil_div(needed, threads),
        "layer": lambda blocks_needed, gz: ceil_div(blocks_needed, gz),
        "row": lambda layer, gy: ceil_div(layer, gy),
        "spare": lambda blocks_needed, gy, gz: blocks_needed % (gy * gz),
    }
    return Space(_parameters(device), constraints, quantities)


def _grid_mismatch(gx: int, gy: int, gz: int, threads: int, needed: int) -> str:
    return (
        f"grid ({gx}, {gy}, {gz}) of blocks of {threads} has {gx * gy * gz * threads:,} threads, "
        f"and the work needs {needed:,}: that is {ceil_div(needed, threads):,} blocks"
    )
