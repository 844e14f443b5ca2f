"""LU on a GPU beside cuSOLVER, and mixed precision beside double.

Each call starts from a matrix that is already on the GPU, and the wall clock times all of it.
"""

import functools
import time
from collections.abc import Callable
from itertools import product
from typing import Any, TypeVar

import numpy as np

from labkit.bench.outcome import Benchmark, Outcome
from labkit.devices import Device, find_device, open_device
from labkit.errors import LabError, require
from labkit.workloads.lu import lu_factor, matrices
from labkit.workloads.lu.hpl.matrix import fill_hpl
from labkit.workloads.lu.hpl.problem import HplProblem
from labkit.workloads.lu.mixed import Attempt, try_mixed
from labkit.workloads.lu.settings import Settings, choose

T = TypeVar("T")
Row = dict[str, Any]

GPU_SIZES = (8192, 16_384, 32_768)
SMALL_SIZES = (1024, 2048, 4096, 8192)
MIXED_SIZE = 32_768
_REPEATS, _SMALL_REPEATS = 3, 21
_GEMM_SIZE = 8192
# cuSOLVER's refinement solvers, by the precision in which they multiply.
_REFINERS = {"single": "dsgesv", "tf32": "dxgesv", "half": "dhgesv"}


def _median(
    device: Device, run: Callable[[], T], reset: Callable[[], object], repeats: int = _REPEATS
) -> tuple[float, T]:
    """Seconds, and the last result. The median leaves out a first run that compiles."""
    samples = []
    for _ in range(repeats):
        reset()
        device.synchronize()
        began, result = time.perf_counter(), run()
        device.synchronize()
        samples.append(time.perf_counter() - began)
    return float(np.median(samples)), result


def _empty(device: Device, n: int) -> Any:
    return device.empty((n, n), float).handle.T


def _hpl(device: Device, n: int) -> Any:
    return fill_hpl(_empty(device, n), n, np.arange(n), np.arange(n))


def _cuda(wanted: str | None) -> Device:
    return open_device(find_device(wanted, ["cuda"]))


def _cusolvers_lu_factor() -> Callable[..., Any]:
    function: Callable[..., Any] = require("cupyx.scipy.linalg", "cuda").lu_factor
    return function


def _race(device: Device, n: int, repeats: int) -> tuple[Row, str | None]:
    """Both rates in GFLOP/s, and what is wrong if the factors differ."""
    original, a = _hpl(device, n), _empty(device, n)
    functions = lu_factor, _cusolvers_lu_factor()
    seconds, pivots, row_sums = np.empty((repeats, 2)), [], []
    # They take turns, or the first would be timed on a colder host and GPU.
    for turn, (side, function) in product(range(repeats), enumerate(functions)):
        run = functools.partial(function, a, overwrite_a=True, check_finite=False)
        seconds[turn, side], (lu, found) = _median(device, run, lambda: np.copyto(a, original), 1)
        if turn == repeats - 1:
            pivots.append(found.tolist())
            row_sums.append(matrices.row_sums(lu))
    rates = (2 / 3 * n**3 / np.median(seconds, axis=0) / 1e9).tolist()
    same = pivots[0] == pivots[1] and np.allclose(row_sums[0], row_sums[1], rtol=1e-7)
    row = {"n": n, "ours": rates[0], "cusolver": rates[1]}
    return row, None if same else f"at n = {n:,}, the factors differ from cuSOLVER's"


def _large(wanted: str | None) -> Outcome:
    square = _hpl(device := _cuda(wanted), _GEMM_SIZE)
    dgemm = 2 * _GEMM_SIZE**3 / _median(device, lambda: square @ square, lambda: None)[0] / 1e9
    rows, faults = zip(*(_race(device, n, _REPEATS) for n in GPU_SIZES), strict=True)
    return Outcome(
        rows[-1]["ours"],
        rows[-1]["cusolver"],
        "GFLOP/s",
        f"cuSOLVER's getrf at n = {GPU_SIZES[-1]:,}",
        device.info.name,
        next(filter(None, faults), None),
        {"dgemm": dgemm, "sizes": [row | {"share_of_dgemm": row["ours"] / dgemm} for row in rows]},
    )


def _small(wanted: str | None) -> Outcome:
    device = _cuda(wanted)
    rows, faults = zip(*(_race(device, n, _SMALL_REPEATS) for n in SMALL_SIZES), strict=True)
    sizes = [row | {"ratio": row["ours"] / row["cusolver"]} for row in rows]
    worst = min(sizes, key=lambda row: row["ratio"])
    return Outcome(
        worst["ours"],
        worst["cusolver"],
        "GFLOP/s",
        f"cuSOLVER's getrf at n = {worst['n']:,}, our worst of {len(sizes)} sizes",
        device.info.name,
        next(filter(None, faults), None),
        {"sizes": sizes},
    )


class MixedProblem(HplProblem):
    """As in HPL, neither of its solves checks the input or tests the matrix's condition."""

    attempt = Attempt(0)  # from the last solve in mixed precision

    def __init__(self, n: int, settings: Settings) -> None:
        super().__init__(n, settings)
        device = settings.gpu.id if settings.gpu else "cpu"
        self.mixed_settings = choose(n, device=device, mixed=True)

    def solve_mixed(self) -> np.ndarray:
        self.factors, self.attempt = None, Attempt(0)  # frees the last single-precision factors
        self.attempt = try_mixed(self.local, self.b, self.mixed_settings, check_rank=False)
        return self.solve() if self.attempt.x is None else self.attempt.x


def _mixed(wanted: str | None) -> Outcome:
    device = _cuda(wanted)
    return mixed_against_double(device, MIXED_SIZE, choose(MIXED_SIZE, device=device.info.id))


def mixed_against_double(device: Device, n: int, settings: Settings) -> Outcome:
    """Rates are by HPL's count of flops, which leaves out the refinement's."""
    problem = MixedProblem(n, settings)
    double_s, x = _median(device, problem.solve, problem.generate)
    double_wrong, double_residual = problem.fault(x), problem.residual(x)
    mixed_s, x = _median(device, problem.solve_mixed, problem.generate)
    attempt = problem.attempt
    details: Row = {
        "n": n,
        "seconds": mixed_s,
        "factor_seconds": attempt.factors and attempt.factors.seconds,
        "iterations": attempt.iterations,
        "baseline": {"seconds": double_s, "residual": double_residual},
    }
    wrong = attempt.fallback or problem.fault(x)
    details["residual"] = problem.residual(x)
    if settings.gpu:
        details["cusolver"] = {
            name: _refined_by_cusolver(device, problem, routine)
            for name, routine in _REFINERS.items()
        }
    return Outcome(
        matrices.flops(n) / mixed_s / 1e9,
        matrices.flops(n) / double_s / 1e9,
        "GFLOP/s",
        f"our double-precision solve at n = {n:,}",
        device.info.name,
        wrong or (double_wrong and f"in double precision, {double_wrong}"),
        details,
    )


def _refined_by_cusolver(device: Device, problem: MixedProblem, routine: str) -> Row:
    """Its figures, or its error, which must not cost the others. A wrong solution gets no rate.

    CuPy's own `gesv` would copy the matrix, and raise where cuSOLVER falls back.
    """
    cupy = require("cupy", "cuda")
    a: Any = problem.local
    n, b = problem.n, cupy.asarray(problem.b)
    x, pivots, info = cupy.zeros_like(b), cupy.empty(n, np.int32), cupy.zeros(1, np.int32)
    try:
        library = require("cupy_backends.cuda.libs.cusolver", "cuda")
        handle = cupy.cuda.device.get_cusolver_handle()
        system = (handle, n, 1, a.data.ptr, n, pivots.data.ptr)
        vectors = (b.data.ptr, n, x.data.ptr, n)
        size = getattr(library, f"{routine}_bufferSize")(*system, *vectors, 0)
        scratch = cupy.empty(size, np.uint8)
        arguments = (*system, *vectors, scratch.data.ptr, size, info.data.ptr)
        run = functools.partial(getattr(library, routine), *arguments)
        seconds, iterations = _median(device, run, problem.generate)
    except (AttributeError, ImportError, LabError, MemoryError, RuntimeError) as error:
        return {"error": f"{type(error).__name__}: {error}"}
    residual = problem.residual(x.get())
    passed = not info.get()[0] and residual < matrices.RESIDUAL_THRESHOLD
    return {
        "gflops": matrices.flops(n) / seconds / 1e9 if passed else None,
        "seconds": seconds,
        "iterations": iterations,
        "fell_back": iterations < 0,
        "residual": residual,
    }


BENCHMARKS: dict[str, Benchmark] = {"lu-gpu": _large, "lu-gpu-small": _small, "lu-mixed": _mixed}
