"""The choices that shape a factorisation, checked, and with the open ones filled in."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.devices import DeviceInfo, find_device, list_devices, twin
from labkit.devices.cuda_driver import nvidia_gpus
from labkit.errors import LabError, LaunchError, unknown
from labkit.tasks.runtimes import count_workers
from labkit.workloads.lu.matrices import working_type

VARIANTS = ("nopiv", "nopivpercolumn", "ppivpercolumn", "ppivblocked")
PLACES = ("gpu", "cpu")
PRECISIONS = ("double", "mixed")
AUTOMATIC = "auto"
CPU_INNER, GPU_INNER = 16, 32
"""The default widths of an inner block. On a GPU it is also the greatest."""
GPU_SMALL = 4096
"""Up to this n, a GPU's time goes on launches and on pivots, and not on arithmetic."""
_WIDEST_TILE = 1024


@dataclass(frozen=True)
class Settings:
    variant: str
    tile: int
    inner: int
    batch: int | None
    """None until it has been chosen. On the CPU, it is then the first panel's."""
    runtime: str
    workers: int
    gpu: DeviceInfo | None
    """Where the updates run, if not on the CPU."""
    panel: str
    passed_over: str | None
    """Why "auto" left a GPU unused."""

    @property
    def pivoting(self) -> bool:
        return self.variant.startswith("ppiv")

    @property
    def place(self) -> str:
        if not self.gpu:
            return "the CPU" + (f" ({self.passed_over})" if self.passed_over else "")
        panels = ", with panels on the CPU" if self.panel == "cpu" else ""
        return f"the GPU ({self.gpu.name}){panels}"


def default_tile(n: int, on_gpu: bool = False) -> int:
    """Large enough for the update to run at full speed, and small enough to share the work out.

    It does not depend on the workers, so that neither do the last digits of the result.
    """
    if on_gpu:
        return 256 if n < 6000 else 512 if n < 24_000 else _WIDEST_TILE
    return 96 if n < 2000 else 192 if n < 10_000 else 384


def choose(
    n: int,
    variant: str = "ppivblocked",
    tile: int | None = None,
    inner: int | None = None,
    batch: int | str = AUTOMATIC,
    runtime: str = "native",
    workers: int | None = None,
    device: str = "cpu",
    panel: str | None = None,
    dtype: DTypeLike = np.float64,
    ranks: int = 1,
    mixed: bool = False,
) -> Settings:
    if variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)
    if panel not in (None, *PLACES):
        raise unknown("place for the panel", panel, PLACES)
    if mixed and not variant.startswith("ppiv"):
        raise LabError(f"mixed precision needs pivoting, which {variant} lacks. Use ppivblocked.")
    if mixed and ranks > 1:
        raise LabError(f"mixed precision runs on one rank, not {ranks}. Run it without mpiexec.")
    workers = count_workers(runtime, None if workers is None else _positive("workers", workers))

    automatic = device.strip().lower() == AUTOMATIC
    gpu = _any_gpu() if automatic else _named_gpu(device)
    obstacle = gpu and _obstacle(gpu, n, np.dtype(dtype), variant, runtime, panel, ranks)
    if gpu and mixed and not obstacle:  # it holds a copy in single precision too
        obstacle = gpu.memory_problem(n * n * np.dtype(dtype).itemsize * 3 // 2)
    if obstacle and not automatic:
        raise LaunchError(f"{obstacle}. Use the device cpu, or auto.")
    gpu = None if obstacle else gpu
    if panel == "gpu" and not gpu:
        raise LabError(f"the panels cannot go on a GPU: {obstacle or 'none is in use'}.")

    if tile is None:
        one_panel = gpu and panel != "cpu" and n <= GPU_SMALL
        tile = n if one_panel else default_tile(n, bool(gpu))
        if gpu and mixed and tile == _WIDEST_TILE and panel != "cpu":
            tile *= 2  # tensor cores need a deeper product to run at full speed
    tile = _positive("tile", tile)
    tile = min(tile, max(n, 1))
    usual = GPU_INNER if gpu and panel != "cpu" else CPU_INNER
    inner = min(usual if inner is None else _positive("inner", inner), tile)
    return Settings(
        variant,
        tile,
        tile if variant.endswith("percolumn") else inner,
        None if batch == AUTOMATIC else _positive("batch", batch, f", or {AUTOMATIC!r}"),
        runtime,
        workers,
        gpu,
        panel or ("gpu" if gpu else "cpu"),
        obstacle or None,
    )


def solving_type(precision: str | None, *arrays: Any) -> np.dtype:
    """The solution's type. With no `precision`, it follows from the arrays', as in SciPy."""
    if precision not in (None, *PRECISIONS):
        raise unknown("precision", precision, PRECISIONS)
    own = working_type(*arrays)
    return np.promote_types(own, np.float64) if precision else own


def _any_gpu() -> DeviceInfo | None:
    # Asking the driver first spares machines without one the start of OpenCL.
    devices = list_devices() if nvidia_gpus() else ()
    return next((info for info in devices if info.backend == "cuda" and not info.problem), None)


def _named_gpu(device: str) -> DeviceInfo | None:
    if device.strip().lower() == "cpu" or (info := find_device(device)).kind == "cpu":
        return None
    if gpu := twin(info, "cuda"):
        return gpu
    raise LabError(f"LU needs CUDA on a GPU, and {info.name} has none here. Use the device cpu.")


def _obstacle(
    gpu: DeviceInfo,
    n: int,
    dtype: np.dtype,
    variant: str,
    runtime: str,
    panel: str | None,
    ranks: int,
) -> str | None:
    """Why the GPU cannot take this factorisation."""
    if ranks > 1:
        return "a grid of several ranks runs on the CPU only"
    if dtype.kind == "c":
        return "complex matrices run on the CPU only"
    if panel == "cpu" and not variant.startswith("ppiv"):
        return f"{variant} cannot be split between the CPU and the GPU"
    if panel != "cpu" and variant.endswith("percolumn"):
        return f"the panels of {variant} run on the CPU only"
    if panel != "cpu" and runtime != "native":
        return f"the {runtime} runtime runs on the CPU only"
    return gpu.memory_problem(n * n * dtype.itemsize) if n else "an empty matrix needs no GPU"


def _positive(name: str, value: object, alternative: str = "") -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise LabError(f"{name} must be a whole number of at least 1{alternative}, not {value!r}.")
    return int(value)
