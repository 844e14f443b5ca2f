"""The GPU's row kernels are portable, so they are also tested where there is none."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from labkit.rounding import ceil_div

N = 200


@pytest.fixture(scope="module")
def constants():
    pytest.importorskip("cupy")
    from labkit.workloads.lu.gpu.kernel import row_constants

    return row_constants(np.dtype(float))


def after(device, constants, name, grid, block, a, *arguments):
    matrix = device.upload(a)
    arguments = [np.int32(each) if isinstance(each, int) else each for each in arguments]
    kernel = device.build("lu_rows.cl", constants)[name]
    kernel(grid, constants[block], matrix, np.int32(len(a)), *arguments)
    return device.download(matrix)


@pytest.mark.parametrize("n", [1, 32, 33, 100])
def test_transposing_in_place(device, constants, n):
    a, squares = np.random.default_rng(n).random((n, n)), ceil_div(n, constants["SIDE"])
    found = after(device, constants, "transpose", (squares, squares), "MOVERS", a)
    np.testing.assert_array_equal(found, a.T)


@given(st.integers(0, 40), st.integers(1, 150), st.booleans())
def test_swaps_made_at_once_equal_swaps_made_in_turn(device, constants, top, count, around):
    random, bottom = np.random.default_rng([top, count]), top + count
    a, pivots = random.random((N, N)), random.integers(np.arange(N), N).astype(np.int32)
    left = 0 if around else bottom
    columns = np.setdiff1d(np.arange(left, N - 3), np.arange(top, bottom))
    expected = a.copy()
    for row in range(top, bottom):
        pair = np.array([[row], [pivots[row]]])
        expected[pair, columns] = expected[pair[::-1], columns]
    grid, arguments = ceil_div(len(columns), constants["COLUMNS"]), (top, bottom, left, N - 3)
    found = after(
        device, constants, "swap_rows", grid, "MOVERS", a, device.upload(pivots), *arguments
    )
    np.testing.assert_array_equal(found, expected)


@given(st.integers(0, 40), st.integers(1, 128))
@pytest.mark.slow
def test_a_solve_is_scipys_and_touches_nothing_else(device, constants, top, count):
    a, bottom = np.random.default_rng([top, count]).uniform(-0.3, 0.3, (N, N)), top + count
    rows, columns, expected = slice(top, bottom), slice(bottom, N - 3), a.copy()
    expected[rows, columns] = scipy.linalg.solve_triangular(
        a[rows, rows], a[rows, columns], lower=True, unit_diagonal=True
    )
    grid = ceil_div(N - 3 - bottom, constants["COLUMNS"])
    found = after(device, constants, "solve_rows", grid, "COLUMNS", a, top, bottom, bottom, N - 3)
    np.testing.assert_allclose(found, expected, atol=1e-12)
