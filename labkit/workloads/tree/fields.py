"""Accelerations and potentials, from the caller's arrays to arrays of the same kind."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from labkit.devices.callers_arrays import callers_gpu, is_on_gpu
from labkit.errors import LabError
from labkit.parallel.device_group import group_holding
from labkit.workloads.particles.run import Where
from labkit.workloads.particles.state import as_doubles, check_count
from labkit.workloads.tree.gravity import Gravity, Law, default_tuning
from labkit.workloads.tree.tree_devices import TreeDevices

_PAGE_DOUBLES, _TOUCHING_THREADS = 512, 6


def accelerations(
    position: ArrayLike,
    mass: ArrayLike,
    *,
    theta: float = 0.7,
    softening: float = 0.0,
    gravity: float = 1.0,
    quadrupole: bool = True,
    leaf: int | None = None,
    group: int | None = None,
    device: Where = None,
    devices: int = 1,
) -> np.ndarray:
    """Each particle's acceleration, (N, 3), from positions (N, 3) and one mass or N.

    `theta` is the opening angle, `softening` is Plummer's, and `gravity` is G. `devices` is the
    number in each process: under mpiexec all ranks must make this call, and all get the result.
    CuPy or Torch positions on a GPU are worked on there alone, and give a result of their own kind.
    """
    law = Law(theta, softening, gravity, quadrupole)
    if is_on_gpu(position):
        return _on_callers_gpu(position, mass, law, leaf, group, device, devices, potential=False)
    position = as_positions(position)
    field = built(position, mass, law, TreeDevices(device, devices), leaf, group)
    result = np.empty(position.shape)
    with ThreadPoolExecutor(_TOUCHING_THREADS) as meanwhile:
        # One thread would take longer to bring in a large array's pages than a GPU takes to walk.
        for part in np.array_split(result.reshape(-1)[::_PAGE_DOUBLES], _TOUCHING_THREADS):
            meanwhile.submit(part.fill, 0)
        field.walk()
    return field.accelerations(result)


def potentials(
    position: ArrayLike,
    mass: ArrayLike,
    *,
    theta: float = 0.7,
    softening: float = 0.0,
    gravity: float = 1.0,
    quadrupole: bool = True,
    leaf: int | None = None,
    group: int | None = None,
    device: Where = None,
    devices: int = 1,
) -> np.ndarray:
    """The potential at each particle from all the others. The arguments are `accelerations`'."""
    law = Law(theta, softening, gravity, quadrupole)
    if is_on_gpu(position):
        return _on_callers_gpu(position, mass, law, leaf, group, device, devices, potential=True)
    field = built(position, mass, law, TreeDevices(device, devices), leaf, group)
    field.walk(potential=True)
    return field.potentials()


def _on_callers_gpu(
    position: Any,
    mass: Any,
    law: Law,
    leaf: int | None,
    group: int | None,
    device: Where,
    devices: int,
    potential: bool,
) -> Any:
    with callers_gpu(position, device) as gpu:
        tree_devices = TreeDevices(group_holding(position, device, devices))
        position, mass = gpu.numbers("position", position), gpu.numbers("mass", mass)
        _check_positions(position.shape)
        points = gpu.take(position, np.float64)
        masses = gpu.take(_spread("mass", mass, len(position)), np.float64)
        tuning = default_tuning(gpu.device.info, leaf, group)
        field = Gravity.with_trees(tree_devices, points, masses, law, tuning)
        field.build()
        field.walk(potential)
        return gpu.give(field.unsorted(potential))


def built(
    position: ArrayLike,
    mass: ArrayLike,
    law: Law,
    tree_devices: TreeDevices,
    leaf: int | None,
    group: int | None,
) -> Gravity:
    points = as_positions(position)
    tuning = default_tuning(tree_devices.device_group.devices[0].info, leaf, group)
    field = Gravity.with_trees(
        tree_devices, points, one_each("mass", mass, len(points)), law, tuning
    )
    field.build()
    return field


def as_positions(given: ArrayLike) -> np.ndarray:
    """Only the shape is checked here. The device checks the values, many times faster."""
    position = as_doubles("position", given)
    _check_positions(position.shape)
    return position


def _check_positions(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[1] != 3:
        raise LabError(f"position has shape {shape}; give a row of x, y, z for each.")
    check_count(shape[0])


def one_each(quantity: str, given: ArrayLike, count: int) -> np.ndarray:
    return _spread(quantity, as_doubles(quantity, given), count)


def _spread(quantity: str, values: Any, count: int) -> Any:
    """NumPy hands a CuPy array on to CuPy's own function."""
    if values.shape not in ((), (count,)):
        raise LabError(f"{quantity} has shape {values.shape}; give one number, or {count:,}.")
    return np.broadcast_to(values, (count,))
