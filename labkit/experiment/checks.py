"""Comparing an output with its reference."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.devices import Array, Device
from labkit.devices.simulator import SIMULATOR

__all__ = ["mismatch"]

_C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}


def mismatch_on_device(
    device: Device, actual: Array, expected: Array, *, rtol: float = 0, atol: float = 0
) -> str | None:
    """None if each element is within atol + rtol × |expected|; otherwise, what differs."""
    alike = actual.dtype in _C_TYPES and actual.dtype == expected.dtype
    if not (alike and actual.size) or device.info == SIMULATOR:
        return mismatch(device.download(actual), device.download(expected), rtol=rtol, atol=atol)
    if actual.shape != expected.shape:
        return _shapes(actual.shape, expected.shape)
    real, gpu = actual.dtype.type, device.info.kind == "gpu"
    groups, threads = device.info.limits.multiprocessors * 8, 256 if gpu else 1
    found = device.zeros(2, np.uint64)
    compare = device.build("compare.cl", {"REAL": _C_TYPES[actual.dtype]})["compare"]
    with device.observed(None):
        compare(
            groups, threads, actual, expected, np.uint64(actual.size), real(rtol), real(atol), found
        )
    count, not_first = device.download(found)
    if not count:
        return None
    first = int(~not_first)
    got, wanted = (device.download(array, first, 1)[0] for array in (actual, expected))
    return _report(int(count), actual.shape, first, got, wanted)


def mismatch(
    actual: NDArray[Any], expected: NDArray[Any], *, rtol: float = 0, atol: float = 0
) -> str | None:
    """None if each element is within atol + rtol × |expected|; otherwise, what differs."""
    if actual.shape != expected.shape:
        return _shapes(actual.shape, expected.shape)
    exact = not (rtol or atol) and not np.issubdtype(actual.dtype, np.inexact)
    close = (
        actual == expected if exact else np.isclose(actual, expected, rtol, atol, equal_nan=True)
    )
    if close.all():
        return None
    first = int(np.argmin(close))
    return _report(
        int((~close).sum()), actual.shape, first, actual.flat[first], expected.flat[first]
    )


def _shapes(actual: tuple[int, ...], expected: tuple[int, ...]) -> str:
    return f"the output has shape {actual}, and the reference {expected}"


def _report(count: int, shape: tuple[int, ...], first: int, got: Any, wanted: Any) -> str:
    index = ", ".join(map(str, np.unravel_index(first, shape)))
    hint = " (NaN is also what an element that was never written holds)" if got != got else ""
    return (
        f"{count:,} of {np.prod(shape):,} elements differ from the reference; "
        f"the first, [{index}], is {got} and should be {wanted}{hint}"
    )
