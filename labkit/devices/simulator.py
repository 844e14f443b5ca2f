"""Numba's CUDA simulator as a device. It checks small launches with no GPU, and times nothing."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from labkit.devices.device import Argument, Array, Device, Kernel
from labkit.devices.info import DeviceInfo, Dim3, Limits
from labkit.errors import LabError, LaunchError

ENVIRONMENT = {"NUMBA_ENABLE_CUDASIM": "1"}  # read once, when Numba is imported
NO_TIMINGS = (
    "Numba's simulator checks results and gives no timings. Run on an NVIDIA GPU for those."
)
MOST_THREADS = 2**14  # each is a Python thread, and takes a millisecond or two

SIMULATOR = DeviceInfo(
    id="simulator",
    name="Numba's simulator",
    backend="simulator",
    kind="cpu",
    driver="",
    limits=Limits(
        1, 1024, (1024, 1024, 64), (2**31 - 1, 65535, 65535), 48 * 1024, 2**32, 2**32, 0, True
    ),
)


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


class SimulatedDevice(Device):
    def synchronize(self) -> None:
        pass

    def time_ms(self, *_: Any, **__: Any) -> NoReturn:
        raise LabError(NO_TIMINGS)

    def _build(self, source: str, defines: dict[str, str], portable: bool) -> NoReturn:
        raise LabError("the simulator runs only Numba kernels.")

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return np.empty(shape, dtype)

    def _write(self, array: Array, host: NDArray[Any], offset: int) -> None:
        _bytes(array.handle)[offset : offset + host.nbytes] = _bytes(host)

    def _read(self, array: Array, host: NDArray[Any], offset: int) -> None:
        _bytes(host)[:] = _bytes(array.handle)[offset : offset + host.nbytes]

    def _copy(self, target: Array, source: Array, nbytes: int, to: int, at: int) -> None:
        _bytes(target.handle)[to : to + nbytes] = _bytes(source.handle)[at : at + nbytes]

    def _fill(self, array: Array, byte: int) -> None:
        _bytes(array.handle)[:] = byte


class SimulatedKernel(Kernel):
    def __init__(self, device: Device, function: Any) -> None:
        self.device, self.name, self._function = device, function.py_func.__name__, function

    def _bind(
        self,
        grid: Dim3,
        block: Dim3,
        arguments: tuple[Argument, ...],
        shared_bytes: int,
        extra: Array | None,
    ) -> Callable[[], object]:
        if (threads := math.prod(grid + block)) > MOST_THREADS:
            raise LaunchError(
                f"this launch has {threads:,} threads, and Numba's simulator takes at most "
                f"{MOST_THREADS:,}. Check a smaller size, or run on an NVIDIA GPU."
            )
        values = [a.handle if isinstance(a, Array) else a for a in arguments]
        return partial(self._function[grid, block, 0, shared_bytes], *values)

    def resources(self) -> None:
        return None

    def rewritten(self, rewrite: Callable[[str], str]) -> NoReturn:
        raise LabError(NO_TIMINGS)
