"""Taking and returning arrays that stay on the caller's NVIDIA GPU: CuPy's, Torch's or Numba's."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.devices.device import Array, Device
from labkit.devices.discovery import DOUBLE, open_device
from labkit.errors import LabError, require

_WIDEST_LOAD_BYTES = 16


def is_on_gpu(given: object) -> bool:
    try:
        return hasattr(given, "__cuda_array_interface__")
    except RuntimeError as error:  # Torch's answer for a tensor that requires a gradient
        raise LabError(f"the tensor cannot be used as it is: {error}") from error


def like(example: object, result: Any) -> Any:
    """A CuPy array, or for a Torch example a tensor in the same memory."""
    torch = sys.modules.get("torch")
    return torch.from_dlpack(result) if torch and isinstance(example, torch.Tensor) else result


def library(values: object) -> Any:
    """CuPy for an array on a GPU, and otherwise NumPy."""
    return require("cupy", "cuda") if is_on_gpu(values) else np


def on_host(values: Any) -> Any:
    """A NumPy copy of an array on a GPU. Anything else stays as it is."""
    return library(values).asarray(values).get() if is_on_gpu(values) else values


def beside(example: object, values: Any) -> Any:
    """The values as a NumPy or CuPy array, in the same memory as the example."""
    return library(example).asarray(values if is_on_gpu(example) else on_host(values))


def fetched(device: Device, array: Array, to: Any) -> Any:
    """A copy of a kernel's array, for the library `to`."""
    return device.download(array) if to is np else array.handle.copy()


class CallersGpu:
    """The GPU that holds the caller's first array, and the way to and from its library."""

    def __init__(self, device: Device, first: object) -> None:
        self.device, self._first = device, first

    def numbers(self, name: str, given: object) -> Any:
        """As a CuPy array. One that is not on this GPU is copied there."""
        try:
            array = require("cupy", "cuda").asarray(given)
        except (TypeError, ValueError, KeyError) as error:
            raise LabError(f"{name} must be an array of numbers: {error}") from error
        if array.dtype.kind not in "fiub":
            raise LabError(f"{name} must hold real numbers, not {array.dtype}.")
        return array

    def take(self, numbers: Any, dtype: DTypeLike) -> Array:
        """For a kernel to read. It is copied only if its type, order or alignment is wrong."""
        array = numbers.astype(dtype, order="C", copy=False)
        if array.data.ptr % _WIDEST_LOAD_BYTES:
            array = array.copy()
        return Array(array, array.shape, np.dtype(dtype))

    def give(self, array: Array, shape: tuple[int, ...] | None = None) -> Any:
        """A kernel's output, once it is complete."""
        self.device.synchronize()
        return like(self._first, array.handle.reshape(array.shape if shape is None else shape))


@contextmanager
def callers_gpu(first: Any, wanted: object = None) -> Iterator[CallersGpu]:
    """Work on the GPU that holds `first`, after all that was queued there on any stream."""
    cuda = require("cupy", "cuda").cuda
    address = first.__cuda_array_interface__["data"][0]  # zero if the array is empty
    index = cuda.runtime.pointerGetAttributes(address).device if address else cuda.Device().id
    with cuda.Device(index), cuda.Stream.null:
        device = open_device(f"cuda:{index}")
        if wanted not in (None, device):
            raise LabError("arrays on a GPU are worked on where they are. Leave out the device.")
        device.synchronize()
        yield CallersGpu(device, first)


def device_for(values: object, wanted: Device | str | None) -> Device:
    """The GPU that holds the values, which becomes the current one, or else the one `wanted`."""
    if not is_on_gpu(values):
        return wanted if isinstance(wanted, Device) else open_device(wanted or DOUBLE)
    with callers_gpu(values, wanted) as gpu:
        device = gpu.device
    device.synchronize()
    return device
