"""Numba's CUDA simulator as a device. It checks small launches with no GPU, and times nothing."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from labkit.devices.device import Argument, Array, Device, Kernel, raw_bytes
from labkit.devices.info import DeviceInfo, Dim3, Limits
from labkit.errors import KernelFault, LabError, LaunchError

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


def _memory(array: Array) -> NDArray[np.uint8]:
    return raw_bytes(array.handle.transpose(array.axes) if array.axes else array.handle)


class SimulatedDevice(Device):
    def synchronize(self) -> None:
        pass

    def time_ms(self, *_: Any, **__: Any) -> NoReturn:
        raise LabError(NO_TIMINGS)

    def _build(self, source: str, defines: dict[str, str], portable: bool) -> NoReturn:
        raise LabError("the simulator runs only Numba kernels.")

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return np.empty(shape, dtype)

    def _view(self, memory: Array, offset: int, like: Array) -> Any:
        return np.ndarray(like.shape, like.dtype, memory.handle, offset, like.strides)

    def _write(self, array: Array, host: NDArray[Any], offset: int) -> None:
        _memory(array)[offset : offset + host.nbytes] = raw_bytes(host)

    def _read(self, array: Array, host: NDArray[Any], offset: int) -> None:
        raw_bytes(host)[:] = _memory(array)[offset : offset + host.nbytes]

    def _copy(self, target: Array, source: Array, nbytes: int, to: int, at: int) -> None:
        _memory(target)[to : to + nbytes] = _memory(source)[at : at + nbytes]

    def _fill(self, array: Array, byte: int) -> None:
        _memory(array)[:] = byte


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

        def run() -> None:
            try:
                self._function[grid, block, 0, shared_bytes](*values)
            except IndexError as error:
                raise KernelFault(f"it reached outside an array: {error}") from error

        return run

    def resources(self) -> None:
        return None

    def rewritten(self, rewrite: Callable[[str], str]) -> NoReturn:
        raise LabError(NO_TIMINGS)
