import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from labkit import LabError
from labkit.tasks.runtimes import installed_runtimes
from labkit.workloads import lu
from labkit.workloads.lu import matrices
from labkit.workloads.lu.cpu import run as cpu
from labkit.workloads.lu.settings import choose

PIVOTING = ("ppivpercolumn", "ppivblocked")


def random(n, dtype=np.float64):
    real, imaginary = np.random.default_rng(n).uniform(-1, 1, (2, n, n))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_like_scipy(a, factors, tolerance=1e-10):
    expected, pivots = scipy.linalg.lu_factor(a)
    np.testing.assert_array_equal(factors.pivots, pivots)
    np.testing.assert_allclose(factors.lu, expected, atol=tolerance)
    assert factors.lu.dtype == expected.dtype
    if np.isrealobj(a):
        assert np.abs(np.tril(factors.lu, -1)).max() <= 1


@pytest.mark.parametrize("runtime", installed_runtimes())
@pytest.mark.parametrize("variant", PIVOTING)
@given(n=st.integers(1, 70), tile=st.integers(5, 40), inner=st.integers(1, 9), b=st.integers(1, 5))
@pytest.mark.slow
def test_pivots_are_scipys_at_ragged_sizes(runtime, variant, n, tile, inner, b):
    options = {"tile": tile, "inner": inner, "batch": b, "runtime": runtime, "workers": 2}
    assert_like_scipy(random(n), lu.factor(random(n), variant=variant, **options))


@pytest.mark.parametrize(
    ("dtype", "n", "tile", "tolerance"),
    [
        (np.float64, 13, 1, 1e-12),
        (np.float64, 901, 401, 1e-10),
        (np.complex128, 451, 203, 1e-10),
        (np.float32, 131, 53, 1e-3),
        (np.complex64, 131, 53, 1e-3),
    ],
)
@pytest.mark.slow
def test_each_type_is_factored_as_scipy_does(dtype, n, tile, tolerance):
    assert_like_scipy(random(n, dtype), lu.factor(random(n, dtype), tile=tile), tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("variant", ["nopiv", "nopivpercolumn"])
def test_a_dominant_diagonal_needs_no_pivoting(variant, dtype):
    a = random(101, dtype) + 200 * np.eye(101)
    assert_like_scipy(a, lu.factor(a, variant=variant, tile=24, inner=5))


@pytest.mark.parametrize("variant", lu.VARIANTS)
def test_no_bit_depends_on_the_schedule(variant):
    schedules = [{"workers": 1, "batch": 1}, {"workers": 4, "batch": 3}, {"workers": 3}]
    schedules += [{"runtime": name, "workers": 3, "batch": 2} for name in installed_runtimes()]
    results = [lu.factor(random(150), variant=variant, tile=17, inner=4, **s) for s in schedules]
    assert len({result.lu.tobytes() + result.pivots.tobytes() for result in results}) == 1


@pytest.mark.parametrize("shape", [(90, 16), (16, 16), (7, 7)])
def test_a_panel_alone_is_factored_as_scipy_does(shape):
    panel = np.asfortranarray(random(shape[0])[:, : shape[1]])
    expected, pivots = scipy.linalg.lu_factor(panel)
    np.testing.assert_array_equal(cpu.factor_panel(panel, choose(99, tile=16, inner=3)), pivots)
    np.testing.assert_allclose(panel, expected, atol=1e-12)


@pytest.mark.parametrize("variant", PIVOTING)
def test_an_anti_identity_needs_pivots_from_other_tiles(variant):
    b = np.arange(11.0)
    np.testing.assert_array_equal(lu.solve(np.eye(11)[::-1], b, variant=variant, tile=2), b[::-1])


def test_solve_follows_scipy_in_shape_and_type():
    a, b = [[2, 1], [1, 3]], np.array([[1, 2j], [3, 4]])
    np.testing.assert_allclose(lu.solve(a, b), scipy.linalg.solve(a, b))
    assert lu.solve(np.empty((0, 0)), np.empty(0)).shape == (0,)


def test_the_input_changes_only_when_asked():
    a = np.asfortranarray(random(30))
    factored, _ = lu.lu_factor(a)
    np.testing.assert_array_equal(a, random(30))
    assert lu.lu_factor(a, overwrite_a=True)[0] is a
    np.testing.assert_array_equal(a, factored)


@pytest.mark.parametrize("scale", [1e-310, 1e300])
def test_extreme_scales_do_not_overflow(scale):
    factored, pivots = lu.lu_factor(np.array([[1.0, 2], [4, 2]]) * scale)
    np.testing.assert_allclose(factored / [[scale, scale], [1, scale]], [[4, 2], [0.25, 1.5]])
    assert pivots.tolist() == [1, 1]


def test_a_singular_matrix_warns_with_lapacks_info_and_cannot_be_solved():
    a = random(40)
    a[:, 22] = 0
    assert lu.factor(a, tile=9).info == scipy.linalg.lapack.dgetrf(a)[2] == 23
    with pytest.warns(scipy.linalg.LinAlgWarning, match="diagonal number 23"):
        assert np.isfinite(lu.lu_factor(a, tile=9)[0]).all()
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        lu.solve(a, np.ones(40))


@pytest.mark.parametrize("variant", ["nopiv", "nopivpercolumn"])
def test_a_zero_pivot_without_pivoting_is_named(variant):
    a = scipy.linalg.block_diag(np.eye(5), np.eye(2)[::-1], np.eye(3))
    with pytest.raises(LabError, match=r"zero pivot in column 6 .*Use ppivblocked"):
        lu.factor(a, variant=variant, tile=3)


def test_unchecked_nan_spreads_and_does_not_crash():
    assert np.isnan(lu.factor(np.full((30, 30), np.nan), check_finite=False, tile=7).lu).all()


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        ([[1, 2], [np.nan, 4]], {}, "NaN at row 2, column 1"),
        ([[1, np.inf], [3, 4]], {}, "an infinity at row 1, column 2"),
        (np.ones((2, 3)), {}, "not square: it has 2 rows and 3 columns"),
        (np.ones(3), {}, "2 dimensions"),
        ([["a"]], {}, "array of numbers"),
        (np.eye(2), {"variant": "ppiv-blocked"}, "Did you mean 'ppivblocked'"),
        (np.eye(2), {"tile": 0}, "tile must be"),
        (np.eye(2), {"batch": "many"}, "or 'auto'"),
        (np.eye(2), {"panel": "gpu"}, "none is in use"),
        (np.eye(1000), {"tile": 1}, "Use a larger tile"),
        (np.broadcast_to(1.0, (10**6, 10**6)), {}, "GiB of memory"),
    ],
)
def test_bad_input_is_named(a, options, message):
    with pytest.raises(LabError, match=message):
        lu.factor(a, **options)


def test_the_residual_is_hpls():
    a, x, b = np.array([[1.0, -2], [0, 1]]), np.array([4.0, 1]), np.array([2.0, 1.5])
    assert matrices.residual(a, x, b) == pytest.approx(0.5 / (2**-53 * (3 * 4 + 2) * 2))
