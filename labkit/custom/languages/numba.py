"""Kernels in Numba CUDA."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.custom.formulas import Formula, described
from labkit.custom.languages.code import Geometry
from labkit.devices import Device, Kernel
from labkit.devices.device import Argument
from labkit.devices.numba_cuda import numba_kernel
from labkit.errors import CompileError
from labkit.experiment import Config
from labkit.experiment.fingerprint import python_code


class NumbaCode:
    """A `@cuda.jit` kernel, or a plain function that makes one from named parameters."""

    file = "kernel.py"
    backends: Sequence[str] = ("cuda", "simulator")

    def __init__(self, function: Any, parameters: Sequence[str]) -> None:
        self._function, self._made = function, dict[tuple[Any, ...], Any]()
        self.name = getattr(function, "py_func", function).__name__
        self.text, self._identity = described(function), described(function, python_code)
        what = f"{self.name}, which has no @cuda.jit and so should make a kernel from parameters"
        jitted = hasattr(function, "py_func")
        self.maker = None if jitted else Formula.of(function, parameters, what)

    def constants(self, config: Config) -> dict[str, Any]:
        return {name: config[name] for name in self.maker.names} if self.maker else {}

    def scalar(self, position: int, value: Any) -> np.generic:
        typed: np.generic = np.asarray(value).flat[0]
        return typed

    def check_array(self, position: int, dtype: np.dtype[Any]) -> None:
        """Numba compiles for whatever it is given."""

    def build(self, device: Device, config: Config, arguments: Sequence[Argument]) -> Kernel:
        key = tuple(self.constants(config).values())
        if key not in self._made:
            self._made[key] = self.maker.at(config) if self.maker else self._function
        if not hasattr(self._made[key], "py_func"):
            raise CompileError(f"{self.name} returned {self._made[key]!r}, not a @cuda.jit kernel.")
        return numba_kernel(device, self._made[key], arguments)

    def identity(self) -> object:
        return self._identity

    def line(self, config: Config, at: Geometry, arguments: Sequence[str]) -> str:
        made = ", ".join(f"{key}={value!r}" for key, value in self.constants(config).items())
        kernel = f"{self.name}({made})" if self.maker else self.name
        shared = f", 0, {at.shared_bytes}" if at.shared_bytes else ""
        return f"{kernel}[{at.grid}, {at.block}{shared}]({', '.join(arguments)})"
