import json

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from labkit import LabError
from labkit.devices import open_device
from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source
from labkit.devices.whole_program import assemble_whole
from labkit.experiment import Settings, Workbench
from labkit.experiment.measure import Request, measure
from labkit.workloads import lu
from labkit.workloads.lu import gpu_benchmarks as bench
from labkit.workloads.lu import matrices
from labkit.workloads.lu.experiment import GpuExperiment
from labkit.workloads.lu.hpl.matrix import fill_hpl, hpl_matrix

gpu = pytest.mark.gpu


def random(n, dtype=np.float64):
    return np.random.default_rng(n).uniform(-1, 1, (n, n)).astype(dtype)


def assert_like_scipy(a, factors):
    expected, pivots = scipy.linalg.lu_factor(a)
    np.testing.assert_array_equal(factors.pivots, pivots)
    np.testing.assert_allclose(factors.lu, expected, atol=1e-9)
    assert np.abs(np.tril(factors.lu, -1)).max() <= 1


@pytest.mark.parametrize("capability", [(7, 5), (8, 0), (8, 6), (8, 9), (9, 0)])
@pytest.mark.slow
def test_the_kernels_build_and_keep_their_rows_in_registers(toolkit, capability):
    from labkit.workloads.lu.gpu.kernel import panel_constants, row_constants

    double = np.dtype(np.float64)
    builds = [("lu_rows.cl", row_constants(double))] + [
        ("lu_panel.cu", panel_constants(double, 1, True, clustered))
        for clustered in {False, capability >= (9, 0)}
    ]
    for file, constants in builds:
        source = kernel_source("prelude.h") + kernel_source(file)
        ptx = compile_cuda(source, constants, capability)
        assert ".local" not in ptx
        built = assemble_whole(source, constants, capability) or assemble(ptx, capability)
        assert {used.spill_bytes for used in built.resources.values()} == {0}


@given(st.integers(0, 70), st.integers(1, 32), st.integers(0, 70), st.integers(0, 2**32))
def test_swapping_and_solving_at_once_is_lapacks_two_steps(device, top, count, left, seed):
    constants = pytest.importorskip("labkit.workloads.lu.gpu.kernel").row_constants
    n, bottom, left, rng = 170, top + count, min(left, top), np.random.default_rng(seed)
    a, right = rng.uniform(-1, 1, (n, n)), n - 3
    pivots = rng.integers(np.arange(n), np.minimum(np.arange(n) + 40, n), dtype=np.int32)
    expected, others = a.copy(), np.r_[left:top, bottom:right]
    for row in range(top, bottom):
        expected[np.ix_([row, pivots[row]], others)] = expected[np.ix_([pivots[row], row], others)]
    rows = slice(top, bottom)
    solved = int(rng.integers(bottom + 1, right + 1))
    expected[rows, bottom:solved] = scipy.linalg.solve_triangular(
        a[rows, rows], expected[rows, bottom:solved], lower=True, unit_diagonal=True
    )
    kernel = device.build("lu_rows.cl", constants(a.dtype))["swap_and_solve"]
    there, places = device.upload(a), map(np.int32, (top, bottom, left, right, solved))
    kernel(3, 64, there, np.int32(n), device.upload(pivots), *places)
    np.testing.assert_allclose(device.download(there), expected, atol=1e-9)


@given(st.integers(0, 70), st.integers(1, 32), st.integers(1, 60))
def test_a_small_update_is_numpys_product(device, top, depth, spared):
    constants = pytest.importorskip("labkit.workloads.lu.gpu.kernel").row_constants
    n, middle = 170, top + depth
    a, columns = random(n), slice(middle, n - spared)
    expected = a.copy()
    expected[middle:, columns] -= a[middle:, top:middle] @ a[top:middle, columns]
    kernel, there = device.build("lu_rows.cl", constants(a.dtype))["subtract"], device.upload(a)
    kernel((3, 3), 256, there, *map(np.int32, (n, top, middle, columns.start, columns.stop)))
    np.testing.assert_allclose(device.download(there), expected, atol=1e-13)


@gpu
def test_the_machine_code_of_older_cards_gives_scipys_factors(monkeypatch):
    device = open_device("cuda")
    monkeypatch.setattr("labkit.devices.whole_program.FIRST_THAT_INLINES", (99, 0))
    monkeypatch.setattr(device, "_programs", {})
    a = random(700)
    assert_like_scipy(a, lu.factor(a, device="gpu"))


@gpu
@pytest.mark.parametrize(
    ("n", "tile", "inner", "batch"),
    [
        (1, None, None, "auto"),
        (33, 8, 3, 1),
        (257, 100, 32, 2),
        (700, 300, 7, "auto"),
        (1301, 1100, 64, "auto"),
        (1543, None, None, "auto"),
    ],
)
@pytest.mark.parametrize("way", ["small", "without clusters", "large", "large, then small"])
def test_pivots_and_factors_are_scipys(n, tile, inner, batch, way, monkeypatch):
    if way == "large":
        monkeypatch.setattr("labkit.workloads.lu.gpu.kernel.GPU_SMALL", 0)
    if way == "large, then small":
        monkeypatch.setattr("labkit.workloads.lu.gpu.kernel.GPU_SMALL", n // 2)
    if way == "without clusters":
        monkeypatch.setattr("labkit.workloads.lu.gpu.kernel._FIRST_WITH_CLUSTERS", (99, 0))
    a = random(n)
    assert_like_scipy(a, lu.factor(a, tile=tile, inner=inner, batch=batch, device="gpu"))


@gpu
def test_threads_that_hold_several_rows_find_the_same_pivots(monkeypatch):
    from labkit.workloads.lu.gpu import kernel as gpu_kernel

    monkeypatch.setattr(gpu_kernel, "narrowing_for", lambda *_: 4)
    a = random(2100)
    factors = lu.factor(a, device="gpu")
    assert factors.settings.inner == 8
    assert_like_scipy(a, factors)


@gpu
def test_a_large_resident_matrix_has_cusolvers_pivots_and_the_same_bits_each_time():
    import cupy
    from cupyx.scipy.linalg import lu_factor

    n = 9001
    a = fill_hpl(cupy.empty((n, n), order="F"), n, np.arange(n), np.arange(n))
    first, pivots = lu.lu_factor(a)
    sums = matrices.row_sums(first)
    del first
    np.testing.assert_array_equal(matrices.row_sums(lu.lu_factor(a)[0]), sums)
    expected, expected_pivots = lu_factor(a, overwrite_a=True, check_finite=False)
    np.testing.assert_array_equal(pivots.get(), expected_pivots.get())
    np.testing.assert_allclose(sums, matrices.row_sums(expected), rtol=1e-8)


@gpu
def test_ties_go_to_the_earliest_row_across_thread_blocks():
    a = scipy.linalg.hadamard(2048)[np.random.default_rng(0).permutation(2048)].astype(float)
    pivots = lu.factor(a, device="gpu").pivots
    # Later columns are no longer exact, so rounding may break their ties.
    np.testing.assert_array_equal(pivots[:16], scipy.linalg.lu_factor(a)[1][:16])


@gpu
def test_single_precision_solves():
    a, b = random(900, np.float32), np.ones(900, np.float32)
    x = lu.solve(a, b, device="gpu")
    assert x.dtype == np.float32
    assert matrices.residual(a, x, b) < 1


@gpu
def test_without_pivoting_no_row_moves_and_a_zero_pivot_is_named():
    a = random(700) + 700 * np.eye(700)
    assert_like_scipy(a, lu.factor(a, variant="nopiv", device="gpu"))
    assert (lu.factor(random(600), variant="nopiv", device="gpu").pivots == np.arange(600)).all()
    with pytest.raises(LabError, match="zero pivot in column 1 "):
        lu.factor(np.eye(4)[::-1], variant="nopiv", device="gpu")


@gpu
def test_a_singular_matrix_gives_lapacks_info_and_nan_does_not_hang():
    a = random(600)
    a[:, 301] = 0
    factors = lu.factor(a, device="gpu")
    assert factors.info == 302
    assert np.isfinite(factors.lu).all()
    a[5, 7] = np.nan
    assert np.isnan(lu.factor(a, check_finite=False, device="gpu").lu).any()


@gpu
def test_streams_keep_the_graphs_order_and_updates_are_batched():
    trace = lu.factor(random(1500), tile=128, device="gpu").trace
    frame = trace.frame
    assert set(frame[frame.kind == "panel"].worker) == {0}
    assert frame[(frame.kind == "update") & (frame.worker == 1)].calls.max() == 10
    for task in range(len(trace.graph)):
        awaited = trace.graph.awaited_tasks(task)
        assert (trace.end[awaited] <= trace.start[task] + 2e-6).all()


@gpu
def test_panels_on_the_cpu_give_the_same_pivots():
    a = random(777)
    assert_like_scipy(a, lu.factor(a, tile=128, device="gpu", panel="cpu", workers=2, batch=3))


@gpu
def test_the_gpu_makes_hpls_matrix():
    import cupy

    made = fill_hpl(cupy.empty((301, 301), order="F"), 301, np.arange(301), np.arange(301))
    np.testing.assert_array_equal(made.get(), hpl_matrix(301))


@gpu
def test_what_the_gpu_cannot_do_is_refused_by_name():
    with pytest.raises(LabError, match="complex matrices run on the CPU only"):
        lu.factor(np.eye(3) * 1j, device="gpu")


@gpu
@pytest.mark.parametrize(("name", "info"), [("west0479", 0), ("Ragusa16", 1)])
def test_the_command_uses_the_gpu_and_says_so(cli, shared, name, info):
    result = cli("lu", shared / "lu" / f"{name}.mtx", "--json")
    document = json.loads(result.out)
    assert (result.status, document["info"]) == (info, info)
    assert document["place"].startswith("the GPU")


@gpu
def test_hpl_uses_the_gpu_and_skips_what_does_not_fit(cli, shared, tmp_path):
    text = (shared / "lu" / "ampere.dat").read_text().splitlines()
    text[4:6], text[10:12] = ["3", "35 5001 3000000"], ["1", "1"]
    (tmp_path / "HPL.dat").write_text("\n".join(text))
    result = cli("hpl", tmp_path / "HPL.dat")
    assert result.status == 0
    assert "Running on the GPU" in result.out
    assert result.out.count("PASSED") == 2
    assert "Skipped N=3000000" in result.out


@gpu
def test_the_experiment_checks_and_draws_a_solve():
    experiment, device = GpuExperiment(), open_device("gpu")
    config = {"n": 1500, "tile": 256, "inner": 32, "batch": 2, "panel": "gpu"}
    request = Request(timeline=True)
    trial = measure(experiment, Workbench(device), config, Settings(repeats=1), request)
    assert trial.status == "ok", trial.message
    assert trial.metrics["panel_tasks"] == 6
    assert trial.timeline.lanes == 3


@gpu
def test_the_benchmark_agrees_with_cusolver(monkeypatch):
    monkeypatch.setattr(bench, "GPU_SIZES", (2000,))
    outcome = bench.BENCHMARKS["lu-gpu"](None)
    assert outcome.wrong is None
    assert [row["n"] for row in outcome.details["sizes"]] == [2000]


@gpu
@pytest.mark.parametrize("options", [{}, {"tile": 64}, {"tile": 2000, "panel": "cpu"}], ids=str)
@pytest.mark.parametrize("n", [1, 33, 1100])
def test_a_singular_matrix_on_the_gpu_is_factored_with_a_warning(n, options):
    import cupy

    a = random(n)
    a[:, n // 2] = 0
    with pytest.warns(scipy.linalg.LinAlgWarning, match=f"number {n // 2 + 1} "):
        found = lu.lu_factor(cupy.asarray(a), **options)
    expected, pivots, _ = scipy.linalg.lapack.dgetrf(a)
    np.testing.assert_array_equal(found[1].get(), pivots)
    np.testing.assert_allclose(found[0].get(), expected, atol=1e-9)


@gpu
def test_a_zero_pivot_on_the_gpu_stops_a_variant_that_does_not_swap_rows():
    import cupy

    with pytest.raises(LabError, match="zero pivot in column 1 "):
        lu.lu_factor(cupy.asarray([[0.0, 1], [1, 0]]), variant="nopiv")
