"""What CUDA C and OpenCL C share: macros, and a signature of C's types."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.devices import Device, Kernel
from labkit.devices.device import Argument
from labkit.errors import LabError, unknown
from labkit.experiment import Config
from labkit.experiment.fingerprint import code_digest, without_c_comments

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


def _kernels(text: str) -> dict[str, re.Match[str]]:
    bare = _ATTRIBUTE.sub(" ", without_c_comments(text))
    return {found["name"]: found for found in _KERNEL.finditer(bare)}


def marked_global(text: str) -> bool:
    """Whether the source's kernels are CUDA's."""
    return any("__global__" in found.group("mark", "late") for found in _kernels(text).values())


class CCode:
    """Each parameter that the source names becomes a macro."""

    file: str

    def __init__(self, text: str, parameters: Sequence[str], entry: str | None, arity: int) -> None:
        bare, kernels = without_c_comments(text), _kernels(text)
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

    def identity(self) -> object:
        return self.name, code_digest(self.file, self.text)

    def _flags(self, config: Config) -> str:
        flags = " ".join(
            f"-D{key}={int(value) if isinstance(value, bool) else value}"
            for key, value in self.constants(config).items()
        )
        return f"build with {flags or 'no flags'}"
