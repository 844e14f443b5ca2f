"""A user's arrays: taking them in, and keeping them on the device between trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.devices import Device
from labkit.errors import LabError, require, unknown
from labkit.experiment.checks import mismatch, mismatch_on_device

Arrays = Mapping[str, NDArray[Any]]

_DEFAULT_RTOL = {2: 1e-2, 4: 1e-5, 8: 1e-12}  # by the bytes in a real number
_SAMPLED = 100_000


def on_host(value: Any, what: str) -> NDArray[Any]:
    """A C-ordered copy of a NumPy, CuPy, Numba or Torch array."""
    if hasattr(value, "detach"):
        try:
            value = value.detach().cpu().numpy()
        except TypeError as error:
            raise LabError(f"{what} is {value.dtype}, which NumPy lacks. Convert it.") from error
    elif hasattr(value, "__cuda_array_interface__"):
        value = require("cupy", "cuda").asarray(value).get()
    array = np.array(value, order="C")
    if array.dtype.kind not in "biufc":
        raise LabError(f"{what} must hold numbers, not {array.dtype}.")
    return array


@dataclass(frozen=True)
class Expected:
    values: NDArray[Any]
    rtol: float
    atol: float


def expectations(
    reference: Mapping[str, Any],
    arrays: Arrays,
    outputs: Sequence[str],
    rtol: float | None,
    atol: float | None,
) -> dict[str, Expected]:
    if not (isinstance(reference, Mapping) and reference):
        raise LabError("a reference maps arguments' names to values, such as {'out': a + b}.")
    found = {}
    for name, given in reference.items():
        if name not in arrays:
            raise LabError(f"in reference: {unknown('array', name, arrays)}")
        values, array = on_host(given, f"the reference for {name}"), arrays[name]
        if values.shape != array.shape:
            raise LabError(f"{name} has shape {array.shape}, and its reference {values.shape}.")
        values, inexact = values.astype(array.dtype, copy=False), array.dtype.kind in "fc"
        default = _DEFAULT_RTOL[values.real.dtype.itemsize] if inexact else 0
        relative = default if rtol is None else rtol
        # Near zero, a sum's error follows the size of its terms, and not of itself.
        sample = values.ravel()[:: values.size // _SAMPLED | 1]
        sizes = np.abs(sample[np.isfinite(sample)])
        typical = float(np.median(sizes)) if sizes.size and inexact else 0
        found[name] = Expected(values, relative, relative * typical if atol is None else atol)
    if not any(
        name in outputs or mismatch(arrays[name], each.values, rtol=each.rtol, atol=each.atol)
        for name, each in found.items()
    ):
        raise LabError(
            f"{', '.join(found)} already equals the reference, so a kernel that did nothing would "
            "pass. If the kernel only writes it, name it in outputs=."
        )
    return found


class Resident:
    """The arrays on a device, with untouched copies to restore them from."""

    def __init__(
        self,
        device: Device,
        arrays: Arrays,
        outputs: Sequence[str],
        expected: Mapping[str, Expected],
    ) -> None:
        self._device, self._outputs, self._expected = device, outputs, expected
        self.arrays = {name: device.upload(array) for name, array in arrays.items()}
        self._originals = {n: device.upload(a) for n, a in arrays.items() if n not in outputs}
        self._references = {name: device.upload(each.values) for name, each in expected.items()}
        self._changed: list[str] | None = []

    def start_afresh(self) -> None:
        """Before the checked run: restore everything, and spoil the outputs."""
        self._restore(list(self._originals))
        for name in self._outputs:
            self._device.fill(self.arrays[name], 0xFF)
        self._changed = None

    def reset(self) -> None:
        """Restore only what the checked run changed, so as to disturb the cache no more."""
        if self._changed is None:
            self._changed = [
                name
                for name, original in self._originals.items()
                if mismatch_on_device(self._device, self.arrays[name], original)
            ]
        self._restore(self._changed)

    def _restore(self, names: Sequence[str]) -> None:
        for name in names:
            self._device.copy(self.arrays[name], self._originals[name])

    def check(self) -> str | None:
        for name, each in self._expected.items():
            pair = self.arrays[name], self._references[name]
            if wrong := mismatch_on_device(self._device, *pair, rtol=each.rtol, atol=each.atol):
                return f"{name}: {wrong}"
        return None
