"""The three kinds of kernel that users bring: Numba CUDA, CUDA C and OpenCL C."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from labkit.devices import Device, Kernel
from labkit.devices.device import Argument
from labkit.devices.numba_cuda import numba_kernel
from labkit.errors import CompileError, LabError, unknown
from labkit.experiment import Config
from labkit.workloads.custom.formulas import Formula, described

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ATTRIBUTE = re.compile(
    r"(?:__launch_bounds__|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
)
_KERNEL = re.compile(
    r"\b(?:(?P<mark>__global__|__kernel|kernel)\s+void|void\s+(?P<late>__global__))"
    r"\s+(?P<name>\w+)\s*\((?P<parameters>[^)]*)\)"
)
_C_SCALARS: dict[str, type[np.generic]] = {
    "double": np.float64,
    "float": np.float32,
    "long|ulong|size_t|ptrdiff_t|u?int64_t": np.int64,
    "u?short|u?int16_t": np.int16,
    "u?char|bool|u?int8_t": np.int8,
    "u?int|unsigned|u?int32_t": np.int32,
}
_POINTER = re.compile(r"[*\[]")


def _c_type(declared: str) -> type[np.generic] | None:
    """None for a macro, a typedef or a vector type."""
    fitting = (kind for words, kind in _C_SCALARS.items() if re.search(rf"\b({words})\b", declared))
    return next(fitting, None)


class Code(Protocol):
    name: str
    file: str
    text: str
    backends: Sequence[str]

    def constants(self, config: Config) -> dict[str, Any]:
        """The parameters that the kernel is compiled with."""

    def scalar(self, position: int, value: Any) -> np.generic: ...

    def check_array(self, position: int, dtype: np.dtype[Any]) -> None: ...

    def build(self, device: Device, config: Config, arguments: Sequence[Argument]) -> Kernel: ...


class NumbaCode:
    """A `@cuda.jit` kernel, or a plain function that makes one from named parameters."""

    file = "kernel.py"
    backends: Sequence[str] = ("cuda", "simulator")

    def __init__(self, function: Any, parameters: Sequence[str]) -> None:
        self._function, self._made = function, dict[tuple[Any, ...], Any]()
        self.name = getattr(function, "py_func", function).__name__
        self.text = described(function)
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


class CCode:
    """Each parameter that the source names becomes a macro."""

    def __init__(self, text: str, parameters: Sequence[str], entry: str | None, arity: int) -> None:
        bare = _ATTRIBUTE.sub(" ", _COMMENT.sub(" ", text))
        kernels = {found["name"]: found for found in _KERNEL.finditer(bare)}
        if not kernels:
            raise LabError(
                "the source has no `__global__ void` (CUDA) or `__kernel void` (OpenCL)."
            )
        if entry is None and len(kernels) > 1:
            raise LabError(
                f"the source has the kernels {', '.join(kernels)}. Pick one with entry=."
            )
        if entry is not None and entry not in kernels:
            raise unknown("kernel", entry, kernels)
        self.name, self.text = entry or next(iter(kernels)), text
        found = kernels[self.name]
        cuda = (found["mark"] or found["late"]) == "__global__"
        self.file = "kernel.cu" if cuda else "kernel.cl"
        self.backends: Sequence[str] = ("cuda",) if cuda else ("opencl",)
        self._macros = [name for name in parameters if re.search(rf"\b{name}\b", bare)]
        declared = [
            p.strip() for p in found["parameters"].split(",") if p.strip() not in ("", "void")
        ]
        self._declared = [p for p in declared if not re.search(r"\b(__)?local\b", p)]
        if len(self._declared) != arity:
            raise LabError(
                f"{self.name} takes {len(self._declared)} arguments ({', '.join(self._declared)}), "
                f"and {arity} were given."
            )

    def constants(self, config: Config) -> dict[str, Any]:
        return {name: config[name] for name in self._macros}

    def scalar(self, position: int, value: Any) -> np.generic:
        """In the type that the kernel declares, since C would read any other as garbage."""
        declared = self._declared[position]
        if _POINTER.search(declared):
            raise LabError(f"{self.name} takes an array as `{declared}`, and got {value!r}.")
        if kind := _c_type(declared):
            typed: np.generic = np.asarray(value).astype(kind).flat[0]
            unsigned = np.asarray(typed).view(f"u{typed.itemsize}")
            if isinstance(typed, np.integer) and value not in (typed, unsigned):
                raise LabError(f"{value!r} does not fit {self.name}'s `{declared}`.")
            return typed
        if not isinstance(value, np.generic):
            raise LabError(f"give `{declared}` as a NumPy scalar, such as np.float32({value!r}).")
        return value

    def check_array(self, position: int, dtype: np.dtype[Any]) -> None:
        declared = self._declared[position]
        if not (kind := _c_type(declared)):
            return
        if not _POINTER.search(declared):
            raise LabError(f"{self.name} takes a number as `{declared}`, and got an array.")
        wanted, given = np.dtype(kind), np.empty(0, dtype).real.dtype
        alike = (given.kind == "f", given.itemsize) == (wanted.kind == "f", wanted.itemsize)
        # A pointer to char is how C takes the bytes of anything.
        if not alike and wanted.itemsize > 1:
            raise LabError(
                f"{self.name} takes `{declared}`, and got an array of {dtype}. "
                f"Convert it with .astype(np.{wanted})."
            )

    def build(self, device: Device, config: Config, arguments: Sequence[Argument]) -> Kernel:
        return device.build_text(self.text, self.constants(config))[self.name]
