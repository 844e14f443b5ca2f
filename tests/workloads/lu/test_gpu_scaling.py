import numpy as np
import pytest

from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source
from labkit.workloads.lu.gpu.scaled_matrix import SHAPE, rounding_grid, summing_grid


@pytest.mark.parametrize("n", [1, 17, 130, 1031])
def test_one_pass_sums_the_magnitudes_and_another_rounds(device, n):
    random = np.random.default_rng(n)
    a, (rows, columns) = random.normal(size=(n, n)), 2.0 ** random.integers(-9, 9, (2, n))
    program, grid = device.build("lu_scaling.cl", SHAPE), summing_grid(n)
    given = device.upload(a.T), np.int32(n), device.upload(rows), device.upload(columns)
    parts = [device.empty((count, n), float) for count in grid[::-1]]
    program["sum_magnitudes"](grid, SHAPE["ITEMS"], *given, *parts)
    row_sums, column_sums = (device.download(each).sum(axis=0) for each in parts)
    np.testing.assert_allclose(row_sums, abs(a) @ columns, rtol=1e-12)
    np.testing.assert_allclose(column_sums, rows @ abs(a), rtol=1e-12)

    rounded = device.empty((n, n), np.float32)
    program["round_scaled"](rounding_grid(n), SHAPE["ITEMS"], *given, rounded)
    expected = (rows[:, None] * a * columns).astype(np.float32)
    np.testing.assert_array_equal(device.download(rounded), expected)


def test_they_build_as_cuda_without_spills(toolkit):
    ptx = compile_cuda(kernel_source("prelude.h") + kernel_source("lu_scaling.cl"), SHAPE, toolkit)
    assert {used.spill_bytes for used in assemble(ptx, toolkit).resources.values()} == {0}
