"""Kernels in OpenCL C."""

from collections.abc import Sequence

from labkit.custom.languages.c import CCode
from labkit.custom.languages.code import Geometry
from labkit.experiment import Config


class OpenCLCode(CCode):
    file = "kernel.cl"
    backends: Sequence[str] = ("opencl",)

    def line(self, config: Config, at: Geometry, arguments: Sequence[str]) -> str:
        items = tuple(g * b for g, b in zip(at.grid, at.block, strict=True))
        local = [f"cl.LocalMemory({at.shared_bytes})"] if at.shared_bytes else []
        passed = ", ".join(["queue", str(items), str(at.block), *arguments, *local])
        return f"program.{self.name}({passed})  # {self._flags(config)}"
