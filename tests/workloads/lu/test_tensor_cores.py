"""The split into half-precision parts is portable, so it is also tested where there is no GPU."""

import ctypes
import json
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from labkit.devices import open_device
from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source
from labkit.experiment import Settings, Workbench
from labkit.experiment.measure import measure
from labkit.workloads import lu
from labkit.workloads.lu import matrices
from labkit.workloads.lu.conditioned import conditioned_matrix
from labkit.workloads.lu.experiment import MixedGpuExperiment
from labkit.workloads.lu.hpl.matrix import hpl_matrix, hpl_right_hand_side
from labkit.workloads.lu.settings import choose

tensor_cores = pytest.importorskip("labkit.workloads.lu.gpu.tensor_cores", exc_type=ImportError)
gpu = pytest.mark.gpu


def column_major(address, data_type, rows, columns, leading):
    dtype = np.dtype({0: np.float32, 2: np.float16}[data_type])  # by cudaDataType
    assert leading >= rows
    memory = (ctypes.c_char * (((columns - 1) * leading + rows) * dtype.itemsize)).from_address
    strides = dtype.itemsize, leading * dtype.itemsize
    return np.ndarray((rows, columns), dtype, memory(address), strides=strides)


def gemm_ex(_, turn_a, turn_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, *rest):
    """What cuBLAS documents for cublasGemmEx in single precision, on main memory."""
    c, c_type, ldc, compute_type, _ = rest
    assert (turn_a, turn_b, compute_type) == (0, 0, 68)  # CUBLAS_OP_N and CUBLAS_COMPUTE_32F
    a, b = column_major(a, a_type, m, k, lda), column_major(b, b_type, k, n, ldb)
    alpha, beta = (ctypes.c_float.from_address(each).value for each in (alpha, beta))
    c = column_major(c, c_type, m, n, ldc)
    c[...] = alpha * (a.astype(np.float32) @ b.astype(np.float32)) + beta * c


def as_cupys(array):
    pointer = SimpleNamespace(ptr=array.ctypes.data)
    return SimpleNamespace(data=pointer, itemsize=array.itemsize, kept=array)


class OnTheHost(tensor_cores.TensorCoreWorkspace):
    """The real kernel splits on any device, and the parts come back to main memory."""

    def __init__(self, device, matrix, tile):
        self.device, self.matrix, self.n = device, as_cupys(matrix), len(matrix)
        self.settings = choose(self.n, tile=tile)

    def _parts(self, block):
        device, parts = self.device, self.device.zeros(block.size, np.uint16)
        split = device.build("lu_halves.cl", tensor_cores.SPLIT_CONSTANTS)["split"]
        numbers = map(np.int32, (self.n, *block))
        split(block.grid, tensor_cores.SPLITTERS, device.upload(self.matrix.kept), parts, *numbers)
        return as_cupys(device.download(parts))


@given(st.integers(0, 20), st.integers(1, 280), st.integers(0, 30), st.sampled_from([1e-3, 1, 100]))
def test_an_update_from_halves_is_as_accurate_as_single_precision(device, top, tile, gap, size):
    n, middle = 340, top + tile
    a = np.random.default_rng([top, tile]).uniform(-1, 1, (n, n)).astype(np.float32)
    a[:, middle:] *= size
    columns, expected = slice(middle + gap, n - 3), a.astype(float)
    expected[middle:, columns] -= expected[middle:, top:middle] @ expected[top:middle, columns]
    stream = SimpleNamespace(ptr=0, synchronize=device.synchronize)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tensor_cores.cublas, "gemmEx", gemm_ex)
        patch.setattr(tensor_cores, "blas_handle", lambda *_: 0)
        patch.setattr("cupy.cuda.get_current_stream", lambda: stream)
        OnTheHost(device, a, tile)._subtract(top, middle, n, columns.start, columns.stop)
    # The high parts alone would be wrong by 200 times as much.
    np.testing.assert_allclose(a, expected, rtol=0, atol=2e-6 * size * np.sqrt(tile))


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
@pytest.mark.slow
def test_the_split_builds_as_cuda_and_stays_in_registers(toolkit, capability):
    source = kernel_source("prelude.h") + kernel_source("lu_halves.cl")
    ptx = compile_cuda(source, tensor_cores.SPLIT_CONSTANTS, capability)
    assert "cvt.rn.f16.f32" in ptx
    assert ".local" not in ptx
    assert assemble(ptx, capability).resources["split"].spill_bytes == 0


@gpu
@pytest.mark.parametrize(("n", "tile"), [(1, None), (33, 8), (701, 101), (1543, None), (2048, 512)])
@pytest.mark.parametrize("panel", ["gpu", "cpu"])
@pytest.mark.parametrize("columns", [1, 3])
def test_a_refined_solution_is_scipys(n, tile, panel, columns):
    a, b = hpl_matrix(n), np.random.default_rng(n).normal(size=(n, columns))
    found = lu.solve_mixed(a, b, tile=tile, device="gpu", panel=panel)
    expected = scipy.linalg.solve(a, b)
    assert found.fallback is None
    assert found.iterations <= 6
    assert matrices.residual(a, found.x, b) < 4
    np.testing.assert_allclose(found.x, expected, rtol=0, atol=1e-8 * abs(expected).max())


@gpu
def test_the_updates_go_to_tensor_cores(monkeypatch):
    calls, real = [], tensor_cores.cublas.gemmEx
    monkeypatch.setattr(tensor_cores.cublas, "gemmEx", lambda *a: (calls.append(a), real(*a)))
    assert lu.solve_mixed(hpl_matrix(900), np.ones(900), tile=256, device="gpu").fallback is None
    # CuPy's own products, such as the residual's, come through the same function.
    depths_in_half = {call[5] for call in calls if call[8] == tensor_cores.runtime.CUDA_R_16F}
    assert depths_in_half == {3 * 256}


@gpu
def test_a_badly_scaled_matrix_is_refined():
    a, b, scales = conditioned_matrix(700, 10), np.ones(700), np.geomspace(1e-100, 1e100, 700)
    found = lu.solve_mixed(scales[:, None] * a * scales, scales * b, device="gpu")
    assert found.fallback is None
    np.testing.assert_allclose(found.x * scales, scipy.linalg.solve(a, b), rtol=0, atol=1e-9)


@gpu
def test_a_hard_matrix_falls_back_to_double_precision():
    a, b = conditioned_matrix(700, 1e12), hpl_right_hand_side(700)
    with pytest.warns(scipy.linalg.LinAlgWarning, match="did not converge"):
        x = lu.solve(a, b, precision="mixed", device="gpu")
    np.testing.assert_array_equal(x, lu.solve(a, b, device="gpu"))


@gpu
def test_the_command_refines_on_the_gpu(cli, tmp_path):
    np.save(tmp_path / "a.npy", hpl_matrix(700))
    document = json.loads(cli("lu", tmp_path / "a.npy", "--precision", "mixed", "--json").out)
    assert document["place"].startswith("the GPU")
    assert (document["factored_in"], document["passed"]) == ("float32", True)


@gpu
@pytest.mark.parametrize(("digits", "fell_back"), [(3, 0), (12, 1)])
def test_the_experiment_checks_a_refined_solve(digits, fell_back):
    config = {"n": 1500, "log_condition": digits, "precision": "mixed", "tile": "auto"}
    workbench = Workbench(open_device("cuda"))
    trial = measure(MixedGpuExperiment(), workbench, config, Settings(repeats=1))
    assert trial.status == "ok", trial.message
    assert trial.metrics["fell_back"] == fell_back
