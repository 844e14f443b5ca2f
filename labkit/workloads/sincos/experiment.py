"""Sincos as an experiment."""

import ast
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.devices import Array, Device, DeviceInfo
from labkit.devices.source import kernel_file
from labkit.experiment import Case, Config, Experiment, Space, Work, Workbench
from labkit.experiment.checks import mismatch_on_device
from labkit.workloads.sincos.solver import dimensions, talk_launch, tuned_launch, vector_width
from labkit.workloads.sincos.space import WARP, sincos_space

FLOPS_PER_ELEMENT = 3
# Over this range, a GPU's fast sine is tens of times too inexact to pass.
_INPUT_RANGE = 100
# OpenCL allows sin and cos four units in the last place each, and their sum rounds once more.
_TOLERANCE_EPS = 5
_CHUNK, _CHUNKS_AT_ONCE = 2**18, 32
_TALK_NAMES = ("no_loop", "one_loop", "two_loops", "three_loops")
_LOADS_SHOWN = 4


def problem(device: Device, size: int, dtype: str) -> tuple[Array, Array, Array, Array]:
    """x, y, room for xy, and the reference, which NumPy computes in double precision."""
    x, y, xy, expected = (device.empty(size**3, dtype) for _ in range(4))

    def chunk(start: int) -> tuple[NDArray[Any], ...]:
        random, count = np.random.default_rng([size, start]), min(_CHUNK, size**3 - start)
        a, b = random.uniform(-_INPUT_RANGE, _INPUT_RANGE, (2, count)).astype(dtype)
        return a, b, (np.sin(a, dtype=float) + np.cos(b, dtype=float)).astype(dtype)

    starts = range(0, size**3, _CHUNK)
    with ThreadPoolExecutor() as pool:
        for first in range(0, len(starts), _CHUNKS_AT_ONCE):
            some = starts[first : first + _CHUNKS_AT_ONCE]
            for start, parts in zip(some, pool.map(chunk, some), strict=True):
                for array, part in zip((x, y, expected), parts, strict=True):
                    device.write(array, part, start)
    return x, y, xy, expected


def mismatch(device: Device, xy: Array, expected: Array) -> str | None:
    return mismatch_on_device(device, xy, expected, atol=_TOLERANCE_EPS * np.finfo(xy.dtype).eps)


def _shapes(config: Config) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return tuple(config[f"g{axis}"] for axis in "xyz"), tuple(config[f"b{axis}"] for axis in "xyz")


@cache
def _numba_source(name: str) -> str:
    # Read, not imported, since importing Numba takes a second and only the worker needs it.
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


class Sincos(Experiment):
    name = "sincos"
    title = "sin(x) + cos(y) over N³ numbers"
    unit = "elements"
    convention = "3 flops an element (a sine, a cosine and a sum); two reads and a write"
    axes = ("bx", "by")

    def space(self, device: DeviceInfo) -> Space:
        return sincos_space(device)

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        device, size, dtype = workbench.device, config["size"], config["dtype"]
        x, y, xy, expected = workbench.keep(
            "arrays", (size, dtype), lambda: problem(device, size, dtype)
        )
        if config["kernel"] == "tuned":
            launch = tuned_launch(device, (x, y, xy), config["items"], *_shapes(config))
        else:
            launch = talk_launch(device, (x, y, xy), size, config["loops"], *_shapes(config))
        roof = "single" if dtype == "float32" else "double"
        return Case(
            run=launch,
            poison=lambda: device.fill(xy, 0xFF),
            check=lambda: mismatch(device, xy, expected),
            work=Work(FLOPS_PER_ELEMENT * xy.size, 3 * xy.nbytes, xy.size, roof),
        )

    def sources(self) -> Mapping[str, str]:
        numba = {name: _numba_source(name) for name in ("kernels.py", "vectors.py")}
        return {**numba, "sincos.cl": kernel_file("sincos.cl").read_text(encoding="utf-8")}

    def listing(self, config: Config, backend: str) -> str:
        if backend == "opencl":
            return self.sources()["sincos.cl"]
        text = _numba_source("kernels.py")
        tuned = config["kernel"] == "tuned"
        names = ["tuned"] if tuned else [_TALK_NAMES[config["loops"]], "global_index"]
        functions = {n.name: n for n in ast.parse(text).body if isinstance(n, ast.FunctionDef)}
        return "\n\n".join(
            ast.get_source_segment(text, functions[name]) or ""
            for name in [*names, "block_number", "thread_number"]
        )

    def launch_line(self, config: Config, backend: str) -> str:
        (grid, block), size, tuned = _shapes(config), config["size"], config["kernel"] == "tuned"
        scalars = size, dimensions(grid), dimensions(block)
        if backend == "opencl":
            items = tuple(g * b for g, b in zip(grid, block, strict=True))
            rest = f"np.int64({size**3})" if tuned else "np.int64({}), np.int32({}), np.int32({})"
            return f"{config['kernel']}(queue, {items}, {block}, x, y, xy, {rest.format(*scalars)})"
        if tuned:
            return f"tuned({config['items']}, x.dtype)[{grid}, {block}](x, y, xy)"
        name = _TALK_NAMES[config["loops"]]
        return f"{name}[{grid}, {block}](x, y, xy, {', '.join(map(str, scalars))})"

    def warp_accesses(self, config: Config) -> tuple[NDArray[np.int64], int]:
        lanes, size, items = np.arange(WARP), config["size"], config["items"]
        if config["kernel"] == "tuned":
            width, threads = vector_width(items, config["dtype"]), math.prod(_shapes(config)[1])
            loads = np.arange(items // width)[:, None, None] * threads * width
            touched = loads + lanes[:, None] * width + np.arange(width)
        else:
            run = size ** config["loops"]
            touched = np.arange(min(run, _LOADS_SHOWN))[:, None, None] + lanes[:, None] * run
        return np.where(touched < size**3, touched, -1), np.dtype(config["dtype"]).itemsize


EXPERIMENTS = (Sincos(),)
