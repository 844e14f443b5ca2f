"""Kernels in CUDA C++."""

from collections.abc import Sequence

from labkit.custom.languages.c import CCode
from labkit.custom.languages.code import Geometry
from labkit.experiment import Config


class CudaCode(CCode):
    file = "kernel.cu"
    backends: Sequence[str] = ("cuda",)

    def line(self, config: Config, at: Geometry, arguments: Sequence[str]) -> str:
        shape = f"dim3{at.grid}, dim3{at.block}, {at.shared_bytes}"
        return f"{self.name}<<<{shape}>>>({', '.join(arguments)});  // {self._flags(config)}"
