"""A user's arrays as NumPy holds them: taking them in, and the order that they lie in."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from labkit.devices import Array
from labkit.errors import LabError, require
from labkit.experiment.checks import is_inexact


def is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, int | float | complex | str | np.generic)


def library_of(value: Any) -> str:
    if hasattr(value, "detach"):
        return "torch" if value.is_cuda else "torch-cpu"
    if hasattr(value, "__cuda_array_interface__"):
        return "cupy" if type(value).__module__.startswith("cupy") else "numba"
    return "numpy"


def on_host(value: Any, what: str) -> NDArray[Any]:
    """A copy of a NumPy, CuPy, Numba or Torch array, in the order that it had."""
    if hasattr(value, "detach"):
        value = _from_torch(value.detach().cpu(), what)
    elif hasattr(value, "__cuda_array_interface__"):
        value = require("cupy", "cuda").asarray(value).get(order="A")
    # A broadcast array has no order of its own.
    array = np.array(value, order="C" if 0 in getattr(value, "strides", ()) else "K")
    for _, part in fields(array):
        if part.dtype.kind not in "biu" and not is_inexact(part.dtype):
            raise LabError(f"{what} must hold numbers, not {part.dtype}.")
    return (
        array.astype(array.dtype.newbyteorder("="), copy=False)
        if not array.dtype.isnative
        else array
    )


def _from_torch(tensor: Any, what: str) -> Any:
    name = str(tensor.dtype).removeprefix("torch.")
    if narrow := getattr(ml_dtypes, name, None):
        bits = getattr(require("torch", "triton"), f"int{8 * tensor.element_size()}")
        return tensor.view(bits).numpy().view(narrow)
    try:
        return tensor.numpy()
    except TypeError as error:
        raise LabError(f"{what} is {tensor.dtype}, which NumPy lacks. Convert it.") from error


def fields(array: NDArray[Any], path: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """The array; or for one of structs, a view of each field, under a path such as `.x`."""
    if not array.dtype.names:
        yield path, array
    for name in array.dtype.names or ():
        yield from fields(array[name], f"{path}.{name}")


def axes_of(array: NDArray[Any]) -> tuple[int, ...] | None:
    """From the slowest in memory to the fastest. None for C order."""
    if array.flags.c_contiguous:
        return None
    if array.flags.f_contiguous:
        return tuple(range(array.ndim))[::-1]
    return tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))


def layout_of(array: NDArray[Any]) -> Array:
    """Its shape, type and order, with no memory behind them."""
    return Array(None, array.shape, array.dtype, axes_of(array))


def in_memory_order(values: NDArray[Any], like: Array) -> NDArray[Any]:
    return values.transpose(like.axes) if like.axes else values


def from_memory_order(flat: NDArray[Any], like: Array) -> NDArray[Any]:
    return np.ndarray(like.shape, like.dtype, flat.reshape(-1).view(np.uint8), 0, like.strides)
