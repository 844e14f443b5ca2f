"""The Hermite kernel beside the FMA peak, a whole run beside that kernel, and pytreegrav."""

import statistics
import warnings
from collections.abc import Callable

import numpy as np

from labkit.bench.outcome import Benchmark, Outcome
from labkit.devices import Device, find_device, open_device
from labkit.devices.ceilings import measure_ceilings
from labkit.errors import require
from labkit.experiment import Workbench
from labkit.meters.timing import Timer, wall_ms
from labkit.parallel import open_device_group
from labkit.workloads.nbody.experiment import FLOPS_A_PAIR, ForceExperiment, Integration
from labkit.workloads.nbody.force import DirectSum, default_tuning
from labkit.workloads.nbody.problem import Problem
from labkit.workloads.nbody.reference import reference_forces, relative_errors
from labkit.workloads.particles import plummer

_UNIT = "G pairs/s"
_PRECISION = "double-single"
# For a GPU, and for a CPU, which would take hours over the first.
_KERNEL_COUNT = {"gpu": 2**18, "cpu": 2**14}
_RUN_COUNT = {"gpu": 2**17, "cpu": 2**12}
_RUN_UNTIL = 0.25
_SMALL_COUNT, _SMALL_UNTIL = 1024, {"gpu": 1.0, "cpu": 2**-4}
_DIRECT_COUNT = 2**19
_DIRECT_TOLERANCE = 1e-3


def _kernel_rate(device: Device) -> tuple[float, str | None]:
    count, tuning = _KERNEL_COUNT[device.info.kind], default_tuning(device.info, _PRECISION)
    config = {"n": count, "precision": _PRECISION, "force": "jerk", **vars(tuning)}
    case = ForceExperiment().prepare(Workbench(device), config)
    assert case.check
    return count**2 / Timer(device).by_events(case.run, case.poison).median_ms / 1e6, case.check()


def _hermite(wanted: str | None) -> Outcome:
    device = open_device(wanted)
    rate, wrong = _kernel_rate(device)
    peak = measure_ceilings(device).single_gflops
    return Outcome(
        rate,
        peak / FLOPS_A_PAIR["jerk"],
        _UNIT,
        "the FMA peak at 60 flops a pair",
        device.info.name,
        wrong,
        {"n": _KERNEL_COUNT[device.info.kind], "peak_gflops": peak, "backend": device.info.backend},
    )


def _block_step_us(device: Device) -> tuple[float, str | None]:
    """A whole `advance` of a small cluster, over its block steps."""
    until = _SMALL_UNTIL[device.info.kind]
    run = Integration(open_device_group(device), device, plummer(_SMALL_COUNT), _PRECISION, until)
    samples = []
    for _ in range(3):
        run.reset()
        samples.append(1e3 * wall_ms(device, run.run) / run.measured["block_steps"])
    return statistics.median(samples), run.check()


def _hermite_run(wanted: str | None) -> Outcome:
    """By the wall clock, from particles on the host to particles on the host."""
    device = open_device(wanted)
    count = _RUN_COUNT[device.info.kind]
    run = Integration(open_device_group(device), device, plummer(count), _PRECISION, _RUN_UNTIL)
    run.reset()  # compiles the kernels
    taken_ms = wall_ms(device, run.reset) + wall_ms(device, run.run)
    wrong = run.check()
    step_us, small_wrong = _block_step_us(device)
    kernel_rate, kernel_wrong = _kernel_rate(device)
    return Outcome(
        run.hermite.progress.pairs / taken_ms / 1e6,
        kernel_rate,
        _UNIT,
        "the force kernel alone",
        device.info.name,
        wrong or small_wrong or kernel_wrong,
        {"n": count, "until": _RUN_UNTIL, "wall_ms": taken_ms, **run.measured}
        | {f"block_step_us_at_{_SMALL_COUNT}": step_us},
    )


def _direct(wanted: str | None) -> Outcome:
    """Both in single precision with the particles on the GPU, timed up to forces on the host."""
    device = open_device(find_device(wanted, ["cuda"]))
    peer = require("pytreegrav.cuda", "peers")
    sphere = plummer(_DIRECT_COUNT)
    sample = np.linspace(0, _DIRECT_COUNT - 1, 16).astype(int)
    expected = reference_forces(sphere, sample)[:, :3]
    direct = DirectSum(device, Problem(sphere, "single"), jerk=False)

    def ours() -> np.ndarray:
        direct.run()
        return direct.result()

    def measured(evaluate: Callable[[], np.ndarray]) -> tuple[float, float]:
        error = float(relative_errors(evaluate()[sample], expected).max())
        taken_ms = statistics.median(wall_ms(device, evaluate) for _ in range(3))
        return _DIRECT_COUNT**2 / taken_ms / 1e6, error

    with warnings.catch_warnings(action="ignore"):
        their_rate, their_error = measured(peer.CudaAccelBruteforce(sphere.position, sphere.mass))
    our_rate, our_error = measured(ours)
    agree = our_error < _DIRECT_TOLERANCE and their_error < _DIRECT_TOLERANCE
    return Outcome(
        our_rate,
        their_rate,
        _UNIT,
        "pytreegrav's CUDA direct sum",
        device.info.name,
        None
        if agree
        else f"forces are off by {our_error:.1e}, and the peer's by {their_error:.1e}",
        {"n": _DIRECT_COUNT, "our_error": our_error, "baseline_error": their_error},
    )


BENCHMARKS: dict[str, Benchmark] = {
    "hermite": _hermite,
    "hermite-run": _hermite_run,
    "direct": _direct,
}
SCALING = {"nbody-run": {"n": 2**16, "until": 2**-9}}
