"""What the lab asks of a user's kernel, in whichever language."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from labkit.devices import Device, Kernel
from labkit.devices.device import Argument
from labkit.devices.info import Dim3
from labkit.experiment import Config


@dataclass(frozen=True)
class Geometry:
    grid: Dim3
    block: Dim3
    shared_bytes: int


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

    def identity(self) -> object:
        """What changes with the code, and not with its comments."""

    def line(self, config: Config, at: Geometry, arguments: Sequence[str]) -> str:
        """The launch as a user would write it."""
