"""LU on the CPU, on a GPU, over MPI ranks and in mixed precision, and a runtime's overhead."""

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning

from labkit import tasks
from labkit.devices import DeviceInfo
from labkit.devices.host import BACKEND, cores
from labkit.devices.source import kernel_sources
from labkit.experiment import (
    Case,
    Config,
    Constraint,
    Experiment,
    Metric,
    Parameter,
    Space,
    Work,
    Workbench,
)
from labkit.meters.timeline import MOST_INTERVALS, Timeline
from labkit.parallel import world
from labkit.tasks.runtimes import MOST_WORKERS
from labkit.tasks.synthetic import spin_kernel, stepped_program
from labkit.workloads.lu import matrices
from labkit.workloads.lu.conditioned import conditioned_matrix
from labkit.workloads.lu.cpu.program import PANEL_KINDS
from labkit.workloads.lu.cpu.run import serial_blas
from labkit.workloads.lu.hpl.matrix import hpl_right_hand_side
from labkit.workloads.lu.hpl.problem import HplProblem, warm_up
from labkit.workloads.lu.ranks.grid import Grid, open_grid, squarest
from labkit.workloads.lu.settings import (
    AUTOMATIC,
    CPU_INNER,
    GPU_INNER,
    PLACES,
    PRECISIONS,
    VARIANTS,
    Settings,
    choose,
)
from labkit.workloads.lu.solver import MixedSolution, solve, solve_mixed

_ARITHMETIC = "cpu/panel", "cpu/packed", "cpu/microkernel"
_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_CONVENTION = "⅔n³ + 1.5n² flops to build the graph, factor and solve, on HPL's matrix"
_TASK_METRICS = {
    "tasks": Metric("", None, "tasks in the graph"),
    "panel_tasks": Metric("", None, "of them, those that factor panels"),
    "panel_task_time": Metric("µs", None, "the mean length of a panel's task"),
    "batch_size": Metric("", None, "the batch size that was used"),
    "build_time": Metric("ms", "min", "of one run, the time to build the graph"),
    "busy": Metric("%", "max", "share of the workers' time spent inside tasks"),
}


def _size(swept: Sequence[int], stops: Sequence[int]) -> Parameter:
    return Parameter("n", range(1, 2**18 + 1), swept, "the matrix's side", stops, setup=True)


def _tile(swept: Sequence[int]) -> Parameter:
    stops = (32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
    return Parameter("tile", range(1, 4097), swept, "a tile's side", stops)


def _inner(usual: int, most: int) -> Parameter:
    stops = [2**power for power in range(most.bit_length())]
    return Parameter("inner", range(1, most + 1), (usual,), "columns in an inner block", stops)


def _runtime() -> list[Parameter]:
    usual = min(cores(), MOST_WORKERS)
    return [
        Parameter("runtime", tasks.RUNTIMES, ("native",), "what runs the graph", setup=True),
        Parameter("workers", range(1, MOST_WORKERS + 1), (usual,), "threads", range(1, usual + 1)),
    ]


def _timeline(trace: tasks.Trace, lane_name: str) -> Timeline:
    shown = trace.intervals(MOST_INTERVALS).sort_values(["worker", "start_s"])
    start, end = ((shown[name] * 1e6).round(2).tolist() for name in ("start_s", "end_s"))
    lanes = shown["worker"].tolist()
    return Timeline(lanes, start, end, trace.workers, len(trace.graph), lane_name, "task")


def _python(*modules: str) -> dict[str, str]:
    folder = Path(__file__).parent
    return {f"{name}.py": (folder / f"{name}.py").read_text(encoding="utf-8") for name in modules}


class _Solve:
    """One configuration. The solution's residual is checked and, alone, that |L| ≤ 1."""

    def __init__(self, n: int, settings: Settings, grid: Grid | None = None) -> None:
        warm_up(settings, grid)
        self.problem = HplProblem(n, settings, grid)

    def run(self) -> None:
        self.x = self.problem.solve()

    def check(self) -> str | None:
        return self.problem.fault(self.x)

    def measurements(self) -> dict[str, float]:
        factors = self.problem.factors
        if factors is None:
            return {}
        panel = factors.trace.task_seconds((*PANEL_KINDS, "panel"))
        return {
            "tasks": len(factors.trace.graph),
            "panel_tasks": len(panel),
            "panel_task_time": panel.mean() * 1e6,
            "batch_size": factors.settings.batch or 1,
            "build_time": factors.build_seconds * 1e3,
            "busy": 100 * factors.trace.busy_share,
        }

    def timeline(self) -> Timeline:
        assert self.problem.factors
        return _timeline(
            self.problem.factors.trace, "stream" if self.problem.settings.gpu else "worker"
        )

    def case(self, note: str = "") -> Case:
        return Case(
            self.run,
            self.check,
            Work(matrices.flops(self.problem.n), roof="double"),
            self.problem.generate,
            wall_clock=True,
            measurements=self.measurements,
            timeline=None if self.problem.grid else self.timeline,
            note=note,
        )


class _OnCpu(Experiment):
    backends: Sequence[str] = (BACKEND,)
    convention = _CONVENTION
    timeout_s = 600


class CpuExperiment(_OnCpu):
    name = "lu"
    title = "Tiled LU as a task graph"
    axes = ("batch", "tile")
    shown = ("busy", "gflops")
    on_gpu = "lu-gpu"  # what the panel measures in its place, where it can
    metrics = _TASK_METRICS

    def space(self, device: DeviceInfo) -> Space:
        return Space(
            [
                _size((1024,), (256, 512, 768, 1024, 1536, 2048, 4096, 8192, 16384)),
                Parameter("variant", VARIANTS, ("ppivblocked",), "how a panel is factored"),
                _tile((48, 96, 192, 384)),
                _inner(CPU_INNER, 256),
                Parameter("batch", (*_BATCHES, AUTOMATIC), (1, 2, 4, 12), "tiles in a panel task"),
                *_runtime(),
            ]
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        return _Solve(config["n"], choose(**config)).case()

    def sources(self) -> Mapping[str, str]:
        return _python("cpu/program", "cpu/kernel", *_ARITHMETIC)


class GpuExperiment(Experiment):
    name = "lu-gpu"
    title = "Tiled LU on CUDA streams"
    backends = ("cuda",)
    convention = _CONVENTION
    axes = ("n", "tile")
    shown = ("time", "gflops")
    metrics = _TASK_METRICS

    def space(self, device: DeviceInfo) -> Space:
        return Space(
            [
                _size((4096, 8192, 16384), [2**power for power in range(10, 17)]),
                _tile((128, 256, 512, 1024)),
                _inner(GPU_INNER, GPU_INNER),
                Parameter(
                    "batch", (*_BATCHES, AUTOMATIC), (AUTOMATIC,), "columns of tiles in a launch"
                ),
                Parameter("panel", PLACES, ("gpu",), "where the panels are factored"),
            ]
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        return _Solve(config["n"], choose(**config, device=workbench.device.info.id)).case()

    def sources(self) -> Mapping[str, str]:
        return kernel_sources("lu_panel.cu", "lu_rows.cl") | _python("gpu/kernel", "gpu/program")


class GridExperiment(_OnCpu):
    name = "lu-grid"
    title = "LU on a grid of MPI ranks, with one worker each"
    axes = ("ranks", "n")
    shown = ("time", "gflops")

    def space(self, device: DeviceInfo) -> Space:
        present = tuple(count for count in (1, 2, 4, 8, 16) if count <= cores())
        return Space(
            [
                Parameter(
                    "ranks", range(1, 1025), present, "in the squarest grid", present, setup=True
                ),
                _size((1024, 2048), (512, 1024, 2048, 4096, 8192, 16384)),
                _tile((192,)),
            ],
            [Constraint("each rank has a core of its own", lambda ranks: ranks <= cores())],
        )

    def ranks(self, config: Config) -> int:
        return int(config["ranks"])

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        shape = squarest(config["ranks"])
        # The grid lasts as long as the worker, which is restarted for another number of ranks.
        stack: ExitStack = workbench.keep("stack", shape, lambda: ExitStack())
        grid: Any = workbench.keep(
            "grid",
            shape,
            lambda: world().size > 1 and stack.enter_context(open_grid(world(), shape)),
        )
        settings = choose(config["n"], tile=config["tile"], workers=1)
        return _Solve(config["n"], settings, grid or None).case("Grid: {} × {}.".format(*shape))

    def sources(self) -> Mapping[str, str]:
        return _python("ranks/run", "ranks/kernels", *_ARITHMETIC)


def _whole_solve(
    workbench: Workbench, n: int, log_condition: int, precision: str, tile: int | str = AUTOMATIC
) -> Case:
    """The call that people make, from NumPy arrays to a NumPy array, with all of its checks."""
    info, condition = workbench.device.info, 10.0**log_condition
    options: dict[str, Any] = {"device": "cpu" if info.backend == BACKEND else info.id}
    matrices.check_memory(n, 2 * 8 * n * n, "Use a smaller matrix.")
    a = workbench.keep("matrix", (n, condition), lambda: conditioned_matrix(n, condition))
    b, found = hpl_right_hand_side(n), [MixedSolution(np.zeros(n), 0, None)]
    # A long solve is timed only once, and that must not include compiling.
    for each in PRECISIONS:
        solve(np.eye(600), np.ones(600), precision=each, **options)
    options["tile"] = None if tile == AUTOMATIC else tile

    def run() -> None:
        with warnings.catch_warnings(action="ignore", category=LinAlgWarning):  # the note says it
            if precision == "mixed":
                found[0] = solve_mixed(a, b, **options)
            else:
                found[0] = MixedSolution(solve(a, b, **options), 0, None)

    def check() -> str | None:
        with serial_blas():
            residual = matrices.residual(a, found[0].x, b)
        passed = residual < matrices.RESIDUAL_THRESHOLD
        return None if passed else f"the scaled residual is {residual:.3g}"

    return Case(
        run,
        check,
        Work(matrices.flops(n), roof="single" if precision == "mixed" else "double"),
        wall_clock=True,
        measurements=lambda: {
            "iterations": found[0].iterations,
            "fell_back": bool(found[0].fallback),
        },
        note=lambda: (found[0].fallback or "").capitalize(),
    )


class _InDouble(Experiment):
    """The baseline of mixed precision. Its time does not depend on the condition number."""

    name = "double"
    title = "LU in double precision"

    def __init__(self, backends: Sequence[str]) -> None:
        self.backends = backends

    def space(self, device: DeviceInfo) -> Space:
        return Space([_size((1024,), ())])

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        return _whole_solve(workbench, config["n"], 2, "double")

    def sources(self) -> Mapping[str, str]:
        return {}


class _Mixed(Experiment):
    convention = "⅔n³ + 1.5n² flops for a whole call of solve, whatever the refinement adds"
    axes = ("log_condition", "precision")
    shown = ("of_baseline", "iterations")
    sizes = ("n", "log_condition")
    timeout_s = 600
    metrics: Mapping[str, Metric] = {
        "iterations": Metric("", "min", "steps of refinement"),
        "fell_back": Metric(
            "", "min", "1 if it had to factor again in double precision, or else 0"
        ),
    }
    _USUAL_SIDE: int

    def space(self, device: DeviceInfo) -> Space:
        tiles = (AUTOMATIC, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048)
        digits = "the condition number is 10 to this power"
        return Space(
            [
                _size((self._USUAL_SIDE,), [2**power for power in range(9, 16)]),
                Parameter("log_condition", range(16), (2, 4, 6, 7, 8, 10), digits, setup=True),
                Parameter("precision", PRECISIONS, None, "mixed factors in single, and refines"),
                Parameter("tile", tiles, (AUTOMATIC,), "a tile's side"),
            ]
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        return _whole_solve(workbench, **config)

    def sources(self) -> Mapping[str, str]:
        return _python("mixed", "refinement", "scaled_matrix")


class MixedExperiment(_Mixed):
    name = "lu-mixed"
    title = "LU in single precision, refined to double"
    backends = (BACKEND,)
    baseline = _InDouble(backends)
    on_gpu = "lu-mixed-gpu"
    _USUAL_SIDE = 2048

    def sources(self) -> Mapping[str, str]:
        return {**super().sources(), **CpuExperiment().sources()}


class MixedGpuExperiment(_Mixed):
    name = "lu-mixed-gpu"
    title = "LU on tensor cores, refined to double precision"
    backends = ("cuda",)
    baseline = _InDouble(backends)
    _USUAL_SIDE = 16_384

    def sources(self) -> Mapping[str, str]:
        own = kernel_sources("lu_halves.cl", "lu_scaling.cl", "lu_substitution.cl")
        own |= _python("gpu/tensor_cores", "gpu/scaled_matrix", "gpu/substitution")
        return {**own, **super().sources(), **GpuExperiment().sources()}


class OverheadExperiment(_OnCpu):
    """The talk's 60,000 independent calls, or as many as make a run of a fraction of a second."""

    name = "lu-overhead"
    title = "A runtime's overhead on tasks that only let time pass"
    unit = "calls"
    convention = "the time includes building the graph"
    axes = ("task_us", "batch")
    shown = ("overhead", "cost")
    metrics: Mapping[str, Metric] = {
        "overhead": Metric("%", "min", "share of the workers' time not spent on the calls"),
        "cost": Metric("µs", "min", "of one run, the time for each call beyond its work"),
    }
    _MOST_CALLS: Mapping[str, int] = {"native": 60_000, "starpu": 12_000, "dask": 1200}
    _WORK_US = 40_000

    def space(self, device: DeviceInfo) -> Space:
        sizes = tuple(4**power for power in range(7))
        return Space(
            [
                Parameter("task_us", range(10**5 + 1), sizes, "a call's length in µs", (0, *sizes)),
                Parameter("batch", _BATCHES, (1, 12), "calls in a task"),
                *_runtime(),
            ]
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        task_us, batch, workers = config["task_us"], config["batch"], config["workers"]
        wanted = min(self._MOST_CALLS[config["runtime"]], workers * self._WORK_US / max(task_us, 1))
        calls = math.ceil(wanted / (workers * batch)) * workers * batch
        kernel, seconds = spin_kernel(), []
        traces: list[tasks.Trace] = []

        def run() -> None:
            began = time.perf_counter()
            graph = stepped_program(1, calls, task_us / 1e6).graph(batch)
            traces[:] = [tasks.run(graph, kernel, runtime=config["runtime"], workers=workers)]
            seconds.append(time.perf_counter() - began)

        def check() -> str | None:
            short = traces[0].task_seconds(["spin"]) < batch * task_us / 1e6 - 1e-9
            return (
                f"{short.sum()} tasks ended before their calls could have" if short.any() else None
            )

        def measurements() -> dict[str, float]:
            taken_us = float(np.median(seconds[1:] or seconds)) * 1e6
            lost_us = taken_us - calls * task_us / workers
            return {"overhead": 100 * lost_us / taken_us, "cost": lost_us / calls}

        return Case(
            run,
            check,
            Work(units=calls),
            wall_clock=True,
            measurements=measurements,
            timeline=lambda: _timeline(traces[0], "worker"),
        )

    def sources(self) -> Mapping[str, str]:
        return _python("../../tasks/native", "../../tasks/synthetic")


EXPERIMENTS = [
    CpuExperiment(),
    GpuExperiment(),
    GridExperiment(),
    MixedExperiment(),
    MixedGpuExperiment(),
    OverheadExperiment(),
]
