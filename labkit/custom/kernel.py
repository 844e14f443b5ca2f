"""A user's kernel, its arguments and its launch, as an experiment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.custom.arrays import Expected, Resident
from labkit.custom.formulas import Formula, described
from labkit.custom.languages.code import Code, Geometry
from labkit.devices import DeviceInfo
from labkit.devices.device import dim3
from labkit.errors import LabError, LaunchError
from labkit.experiment import (
    Case,
    Config,
    Constraint,
    Experiment,
    Parameter,
    Space,
    Work,
    Workbench,
)
from labkit.experiment.fingerprint import digest, python_code
from labkit.experiment.parameter import spelled
from labkit.rounding import ceil_div


@dataclass(frozen=True)
class LaunchPlan:
    """All that is needed to launch one configuration without labkit."""

    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    constants: dict[str, Any]  # the macros, or the arguments of the function that makes the kernel
    line: str


@dataclass(eq=False, repr=False, kw_only=True)
class UserKernel(Experiment):
    """A user's kernel with its arguments, as `labkit.kernel` makes it."""

    name: str
    code: Code
    arguments: Mapping[str, np.ndarray | Formula]
    parameters: Sequence[Parameter]
    constraints: Sequence[Constraint]
    block: Formula
    grid: Formula | None
    threads: Formula | None
    shared_bytes: Formula
    outputs: Sequence[str]
    expected: Mapping[str, Expected]
    flops: Formula
    bytes: Formula

    def __post_init__(self) -> None:
        self.title, self.backends = self.name, self.code.backends
        speed = "gflops" if self.flops.given else "bandwidth" if self.bytes.given else "time"
        self.shown = ("sm_efficiency", speed)

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.parameters)
        return f"<Experiment {self.name}({names}), {'checked' if self.expected else 'unchecked'}>"

    def launch(self, config: Config) -> LaunchPlan:
        """The grid, block, compile-time constants and a line to copy, for one configuration."""
        if lacking := [p.name for p in self.parameters if p.name not in config]:
            raise LabError(f"{spelled(config)} lacks {', '.join(lacking)}.")
        block = dim3(self.block.at(config))
        if self.grid:
            grid = dim3(self.grid.at(config))
        else:
            assert self.threads
            grid = dim3(
                [ceil_div(t, b) for t, b in zip(dim3(self.threads.at(config)), block, strict=True)]
            )
        shared, constants = int(self.shared_bytes.at(config)), self.code.constants(config)
        arguments = [
            str(value.at(config)) if isinstance(value, Formula) and value.names else argument
            for argument, value in self.arguments.items()
        ]
        line = self.code.line(config, Geometry(grid, block, shared), arguments)
        return LaunchPlan(grid, block, shared, constants, line)

    def launch_line(self, config: Config, backend: str) -> str:
        return self.launch(config).line

    def space(self, device: DeviceInfo) -> Space:
        def refusal(labkit_block: Any) -> str:
            try:
                device.check_launch((1, 1, 1), dim3(labkit_block))
            except LaunchError as error:
                return str(error).rstrip(".")
            return ""

        fits = Constraint(
            "the block fits the device", lambda labkit_block: not refusal(labkit_block), refusal
        )
        return Space(self.parameters, [*self.constraints, fits], {"labkit_block": self.block})

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        device, plan = workbench.device, self.launch(config)
        arrays = {n: a for n, a in self.arguments.items() if isinstance(a, np.ndarray)}
        resident = workbench.keep(
            "arrays", None, lambda: Resident(device, arrays, self.outputs, self.expected)
        )
        arguments = [
            self.code.scalar(position, value.at(config))
            if isinstance(value, Formula)
            else resident.arrays[name]
            for position, (name, value) in enumerate(self.arguments.items())
        ]
        kernel = self.code.build(device, config, arguments)
        double = any(array.real.dtype == np.float64 for array in arrays.values())
        return Case(
            run=kernel.bind(plan.grid, plan.block, *arguments, shared_bytes=plan.shared_bytes),
            reset=resident.reset,
            poison=resident.start_afresh,
            check=resident.check if self.expected else None,
            work=Work(
                self.flops.at(config), self.bytes.at(config), roof="double" if double else "single"
            ),
        )

    def sources(self) -> Mapping[str, str]:
        return {self.code.file: self.code.text}

    def kernel_hash(self) -> str:
        """It covers the problem's size and the launch too, but not the values in the arrays."""
        return self._hash([self.code.identity()], python_code)

    def has_kernel(self, kernel_hash: str, sources: Mapping[str, str]) -> bool:
        """Whether results that were stored with this hash and these sources are of this kernel."""
        # The first release hashed the very text.
        name = "" if self.code.file.endswith(".py") else self.code.name
        first = self._hash([name, self.code.text], str)
        return kernel_hash == first or super().has_kernel(kernel_hash, sources)

    def _hash(self, code: list[object], spell: Callable[[str], str]) -> str:
        launch = self.block, self.grid, self.threads, self.shared_bytes, self.flops, self.bytes
        arguments = [
            described(value.given, spell)
            if isinstance(value, Formula)
            else (value.shape, value.dtype.str)
            for value in self.arguments.values()
        ]
        formulas = [formula and described(formula.given, spell) for formula in launch]
        return digest([*code, sorted(self.expected), *formulas, *arguments])
