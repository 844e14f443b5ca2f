"""What is known of a device without opening it. Results files store this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from labkit.errors import LaunchError

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Limits:
    """How much a device holds and launches, as its driver reports it."""

    multiprocessors: int
    max_threads_per_block: int
    max_block: Dim3
    max_grid: Dim3
    shared_bytes_per_block: int
    memory_bytes: int
    max_allocation_bytes: int
    cache_bytes: int
    double_precision: bool
    # Only NVIDIA's driver reports the rest.
    compute_capability: tuple[int, int] | None = None
    warp_size: int | None = None
    max_threads_per_sm: int | None = None
    max_blocks_per_sm: int | None = None
    registers_per_sm: int | None = None
    shared_bytes_per_sm: int | None = None
    reserved_shared_bytes_per_block: int | None = None
    clock_mhz: float | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Limits":
        known = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in known.items()
        }
        return cls(**values)


@dataclass(frozen=True)
class DeviceInfo:
    """What is known of a device without opening it."""

    id: str  # what --device takes, such as cuda:0
    name: str
    backend: str  # cuda, opencl or simulator
    kind: str  # gpu or cpu
    driver: str
    limits: Limits
    pci: str | None = None  # the same for a GPU's CUDA and OpenCL entries
    problem: str | None = None  # why it cannot be opened, and how to mend that

    @property
    def nvidia(self) -> bool:
        return self.limits.compute_capability is not None

    def check_launch(self, grid: Dim3, block: Dim3, shared_bytes: int = 0) -> None:
        limits, threads = self.limits, math.prod(block)
        if min(*grid, *block) < 1:
            raise LaunchError(f"grid {grid} and block {block} must be at least 1 each way.")
        if threads > limits.max_threads_per_block:
            raise LaunchError(
                f"block {block} has {threads} threads; {self.name} allows "
                f"{limits.max_threads_per_block}. Use a smaller block."
            )
        for what, shape, most in (
            ("block", block, limits.max_block),
            ("grid", grid, limits.max_grid),
        ):
            if any(given > allowed for given, allowed in zip(shape, most, strict=True)):
                raise LaunchError(f"{what} {shape} is outside the {most} that {self.name} allows.")
        if shared_bytes > limits.shared_bytes_per_block:
            raise LaunchError(
                f"a block asks for {shared_bytes} bytes of shared memory; {self.name} allows "
                f"{limits.shared_bytes_per_block}. Use a smaller tile."
            )

    def memory_problem(self, total_bytes: int, largest_bytes: int = 0) -> str | None:
        """Why arrays of this total size, and this largest one, cannot fit; None if they can."""
        if total_bytes > self.limits.memory_bytes:
            need, have, what = total_bytes, self.limits.memory_bytes, "has"
        elif largest_bytes > self.limits.max_allocation_bytes:
            need, have, what = largest_bytes, self.limits.max_allocation_bytes, "allows one array"
        else:
            return None
        return (
            f"it needs {need / 1e9:,.1f} GB of memory, and {self.name} {what} "
            f"{have / 1e9:,.1f} GB. Use a smaller size"
        )
