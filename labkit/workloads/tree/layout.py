"""The structs of kernels/tree.h, and how its kernels are launched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from labkit.devices import Device, Kernel, Launch
from labkit.devices.device import Argument
from labkit.errors import LabError
from labkit.parallel import even_shares
from labkit.parallel.pooling import Part
from labkit.rounding import ceil_div

ROOT = 2.0**20
WARP = 32
_CPU_LANES = 16

FRAME = np.dtype(
    [
        ("centre", "f8", 3),
        ("per_length", "f8"),
        ("per_mass", "f8"),
        ("coincident", "u8"),
        ("invalid", "i4"),
        ("crowded", "i4"),
        ("branches", "i4", 54),
    ]
)
POINT = np.dtype([("high", "f4", 3), ("mass", "f4"), ("low", "f4", 3), ("size", "f4")])
NODE = np.dtype([("centre", POINT), *((name, "i4") for name in ("next", "first", "end", "level"))])
SPREAD = np.dtype([("moments", "f4", 8)])
BOX = np.dtype([("centre", POINT), ("half", "f4", 3), ("reach", "f4")])
GROUP = np.dtype([("box", BOX), ("first", "i4"), ("end", "i4"), ("padding", "i4", 2)])

# Work on one device, as a generator that yields before each look at that device's results. So
# several devices can all be given their work before any is waited for. It yields its parts
# of the arrays that the devices must pool first, if there are any.
Stages = Iterator[Sequence[Part]]


@dataclass(frozen=True)
class Builder:
    """A device's place among those that divide the building of one tree."""

    member: int
    members: int

    def share(self, count: int) -> range:
        return even_shares(count, self.members)[self.member]


ALONE = Builder(0, 1)


def with_room(count: int) -> int:
    """So that a tree that grows a little from step to step keeps its arrays."""
    return count + count // 16


def finish(stages: Stages) -> None:
    for _ in stages:
        pass


def blocks_for(device: Device, items: int, block: int) -> int:
    """On a CPU it is a power of two, since a grid wider than any before makes its devices wait."""
    blocks = max(ceil_div(items, block), 1)
    return 1 << (blocks - 1).bit_length() if device.info.kind == "cpu" else blocks


def over(kernel: Kernel, items: int | range, *arguments: Argument) -> Launch:
    """A launch with a work-item for each item, and for a few more after them."""
    block, items = 128, items if isinstance(items, range) else range(items)
    return kernel.bind_from(items.start, max(ceil_div(len(items), block), 1), block, *arguments)


def dealt(device: Device, group: int) -> dict[str, int]:
    """The constants of kernels/tree_lanes.h, for groups of this many particles."""
    if device.info.kind == "gpu":
        width, lanes = min(group, WARP), 1
    else:
        width, lanes = 1, min(group, _CPU_LANES)
    return {"WIDTH": width, "LANES": lanes, "ROWS": group // (width * lanes)}


def periods(box: object) -> np.ndarray:
    """A periodic box's three edges, from one length or three. Zeros for open space."""
    if box is None:
        return np.zeros(3)
    try:
        edges = np.broadcast_to(np.asarray(box, np.float64), 3)
    except (TypeError, ValueError):
        edges = np.zeros(3)
    if not (np.isfinite(edges) & (edges > 0)).all():
        raise LabError(f"box is {box!r}; give one positive length, or three.")
    return edges
