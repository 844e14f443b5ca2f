"""Neighbours from the octree: kernels/tree_neighbours.cl."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from labkit.devices import Device
from labkit.devices.callers_arrays import device_for
from labkit.errors import LabError
from labkit.workloads.tree.fields import as_positions, one_each
from labkit.workloads.tree.layout import finish, over, periods
from labkit.workloads.tree.octree import Octree

MOST_PAIRS = 2**31 - 1
_LEAF = 8


def neighbours(
    position: ArrayLike,
    radius: ArrayLike,
    *,
    box: ArrayLike | None = None,
    device: Device | str | None = None,
) -> csr_array:
    """A sparse N × N array of booleans: row i marks the other particles within i's radius.

    `radius` is one length or N. `box` is the edge, or the three edges, of a periodic box.
    """
    points, period = as_positions(position), periods(box)
    count = len(points)
    radii = one_each("radius", radius, count)
    if not (radii >= 0).all():
        raise LabError(f"a radius is {radii[np.argmin(radii >= 0)]}; each must be zero or more.")
    device = device_for(points, device)
    if period.any():
        points = np.mod(points, period, where=np.isfinite(points), out=points.copy())
    arrays = device.upload(points), device.upload(np.ones(count))
    tree = Octree(device, *arrays, leaf=_LEAF, least_edge=period.max())
    finish(tree.build())

    program = device.build("tree_neighbours.cl", {"LANES": 1, "PERIODIC": period.any()})
    inputs = (
        *(tree.nodes, tree.boxes, tree.points, tree.order, np.int32(count), tree.frame_array),
        *(tree.position, device.upload(radii), *period),
    )
    places = device.empty(count, np.int32)
    over(program["find_neighbours"], count, *inputs, np.int32(False), places, places)()
    starts = np.concatenate([[0], np.cumsum(device.download(places), dtype=np.int64)])
    if starts[-1] > MOST_PAIRS:
        raise LabError(
            f"there are {starts[-1]:,} pairs of neighbours; labkit lists at most {MOST_PAIRS:,}. "
            "Use a smaller radius."
        )
    device.write(places, starts[:-1])
    found = device.empty(starts[-1], np.int32)
    over(program["find_neighbours"], count, *inputs, np.int32(True), places, found)()
    marks = np.ones(found.size, bool), device.download(found), starts.astype(np.int32)
    pairs = csr_array(marks, (count, count))
    pairs.sort_indices()
    return pairs
