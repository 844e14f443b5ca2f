"""Without a GPU, their logic runs on the CPU, with SciPy in cuSOLVER's place."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

from labkit.devices import open_device
from labkit.devices.host import host
from labkit.workloads.lu import gpu_benchmarks as bench
from labkit.workloads.lu import matrices, refinement
from labkit.workloads.lu.gpu_benchmarks import MixedProblem
from labkit.workloads.lu.settings import choose


@pytest.fixture
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(bench, "_cuda", lambda _: open_device(host()))
    monkeypatch.setattr(bench, "_empty", lambda _, n: np.empty((n, n), order="F"))
    monkeypatch.setattr(bench, "_cusolvers_lu_factor", lambda: scipy.linalg.lu_factor)
    monkeypatch.setattr(bench, "SMALL_SIZES", (20, 50, 30))
    monkeypatch.setattr(bench, "GPU_SIZES", (20, 50))
    monkeypatch.setattr(bench, "_GEMM_SIZE", 20)


def test_the_small_benchmark_gives_the_size_with_the_worst_ratio(on_the_cpu, monkeypatch):
    monkeypatch.setattr(bench, "_SMALL_REPEATS", 3)
    # For each size, three turns of ours and then theirs. A slow first turn does not count.
    seconds = iter([9, 9, 1, 2, 1, 2, 9, 9, 8, 2, 8, 2, 9, 9, 3, 3, 3, 3])
    median = bench._median
    monkeypatch.setattr(bench, "_median", lambda *given: (next(seconds), median(*given)[1]))
    outcome = bench.BENCHMARKS["lu-gpu-small"](None)
    assert (outcome.wrong, outcome.ratio) == (None, 0.25)
    assert outcome.ours == pytest.approx(2 / 3 * 50**3 / 8e9)
    assert "n = 50" in outcome.against
    assert [row["ratio"] for row in outcome.details["sizes"]] == pytest.approx([2, 0.25, 1])


@pytest.mark.parametrize("name", ["lu-gpu", "lu-gpu-small"])
def test_wrong_factors_at_any_size_fail_the_benchmark(on_the_cpu, monkeypatch, name):
    assert bench.BENCHMARKS[name](None).wrong is None
    right = bench.lu_factor
    monkeypatch.setattr(bench, "lu_factor", lambda a, **_: right(a * (1 + 1e-4 * (len(a) == 20))))
    assert bench.BENCHMARKS[name](None).wrong == "at n = 20, the factors differ from cuSOLVER's"


def mixed_on_the_cpu():
    return bench.mixed_against_double(open_device(host()), 200, choose(200))


def test_the_mixed_benchmark_checks_both_solutions_and_counts_iterations():
    outcome = mixed_on_the_cpu()
    ours, baseline = outcome.details, outcome.details["baseline"]
    assert outcome.wrong is None
    assert 1 <= ours["iterations"] <= 4
    assert min(ours["residual"], baseline["residual"]) > 0
    assert max(ours["residual"], baseline["residual"]) < 1
    assert outcome.ratio == pytest.approx(baseline["seconds"] / ours["seconds"])
    assert outcome.ours == pytest.approx(matrices.flops(200) / ours["seconds"] / 1e9)


@pytest.mark.parametrize(
    ("method", "words"), [("solve", "in double precision, the"), ("solve_mixed", "the scaled")]
)
def test_a_wrong_solution_on_either_side_fails_the_mixed_benchmark(monkeypatch, method, words):
    right = getattr(MixedProblem, method)
    monkeypatch.setattr(MixedProblem, method, lambda problem: right(problem) + 1e-7)
    assert mixed_on_the_cpu().wrong.startswith(words)


def test_a_fallback_does_not_pass_for_mixed_precision(monkeypatch):
    monkeypatch.setattr(refinement, "MOST_ITERATIONS", 0)
    assert "fell back" in mixed_on_the_cpu().wrong


class LikeCupys(np.ndarray):
    """Its pointer is the array itself, so that a stand-in for cuSOLVER can follow it."""

    data = property(lambda self: SimpleNamespace(ptr=np.asarray(self)))

    def get(self):
        return np.asarray(self)


@pytest.mark.parametrize(("error", "iterations"), [(0, 3), (0, -50), (1e-6, 3)])
def test_cusolvers_refinement_is_checked_and_its_absence_is_no_failure(
    monkeypatch, error, iterations
):
    def dsgesv(handle, n, count, a, lda, pivots, b, ldb, x, ldx, scratch, size, info):
        x[...] = scipy.linalg.solve(a, b) + error
        a[...] = 0  # cuSOLVER leaves its factors there when it falls back
        return iterations

    def made_by(function):
        return lambda *arguments: function(*arguments).view(LikeCupys)

    cupy = SimpleNamespace(
        **{
            name: made_by(getattr(np, name)) for name in ("asarray", "empty", "zeros", "zeros_like")
        },
        cuda=SimpleNamespace(device=SimpleNamespace(get_cusolver_handle=int)),
    )
    library = SimpleNamespace(dsgesv=dsgesv, dsgesv_bufferSize=lambda *_: 8)
    monkeypatch.setattr(bench, "require", lambda name, _: cupy if name == "cupy" else library)
    problem, device = MixedProblem(40, choose(40)), open_device(host())
    problem.local = problem.local.view(LikeCupys)

    row = bench._refined_by_cusolver(device, problem, "dsgesv")
    assert (row["gflops"] is None, row["fell_back"]) == (error > 0, iterations < 0)
    assert "dhgesv" in bench._refined_by_cusolver(device, problem, "dhgesv")["error"]


@pytest.mark.gpu
def test_the_small_benchmark_agrees_with_cusolver(monkeypatch):
    monkeypatch.setattr(bench, "SMALL_SIZES", (300, 1024))
    assert bench.BENCHMARKS["lu-gpu-small"](None).wrong is None


@pytest.mark.gpu
def test_the_mixed_benchmark_has_cusolvers_refinement_beside_it(monkeypatch):
    monkeypatch.setattr(bench, "MIXED_SIZE", 2048)
    outcome = bench.BENCHMARKS["lu-mixed"](None)
    assert outcome.wrong is None
    assert outcome.details["cusolver"]["single"]["residual"] < 16
