import json
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from threadpoolctl import threadpool_info

from labkit.errors import LabError
from labkit.workloads import lu


def rank_deficient(n):
    rng = np.random.default_rng(n)
    return rng.normal(size=(n, n - 1)) @ rng.normal(size=(n - 1, n))


@pytest.mark.parametrize("n", [1, 7, 40])
@pytest.mark.parametrize("imaginary", [0, pytest.param(1j, marks=pytest.mark.slow)])
def test_the_estimate_is_near_the_true_condition(n, imaginary):
    rng = np.random.default_rng(n)
    a = rng.normal(size=(n, n)) * rng.lognormal(size=n) + imaginary * rng.normal(size=(n, n))
    exact = 1 / np.linalg.cond(a, 1)
    assert 0.999 < lu.factor(a.copy("F"), overwrite_a=True, tile=16).rcond / exact < 3


@pytest.mark.parametrize(
    ("a", "warns"),
    [
        (np.arange(1.0, 10).reshape(3, 3) / 10, True),
        (rank_deficient(50), True),
        (scipy.linalg.hilbert(13), True),
        (scipy.linalg.hilbert(10), False),
        pytest.param(scipy.linalg.hilbert(10).astype(np.float32), True, marks=pytest.mark.slow),
        (1e-200 * np.eye(3), False),
    ],
)
def test_solving_warns_when_scipy_does(a, warns):
    for solve in lu.solve, lambda a, b: scipy.linalg.solve(a, b, assume_a="gen"):
        with warnings.catch_warnings(record=True, action="always") as caught:
            solve(a, np.ones(len(a), a.dtype))
        assert [each.category for each in caught] == warns * [scipy.linalg.LinAlgWarning]


def test_a_rank_deficient_matrix_does_not_pass(cli, tmp_path):
    np.save(tmp_path / "a.npy", rank_deficient(30))
    result = cli("lu", tmp_path / "a.npy", "--json")
    document = json.loads(result.out)
    assert (result.status, document["info"], document["passed"]) == (1, 0, False)
    assert document["rcond"] < 2e-16
    assert result.err.count("singular to working precision") == 1


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.slow
def test_calls_that_overlap_or_fail_leave_the_blas_threads_as_they_were():
    """In a new process, since threadpoolctl heeds only the first thread that sets a limit."""
    code = f"from {__name__} import overlap_and_fail; overlap_and_fail()"
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code], env=env, cwd=Path(__file__).parents[3], check=True)


def overlap_and_fail():
    a, before = np.random.default_rng(0).normal(size=(300, 300)), blas_threads()
    with ThreadPoolExecutor(4) as pool:
        with pytest.raises(LabError, match="zero pivot"):
            pool.submit(lu.factor, np.eye(4)[::-1], variant="nopiv").result()
        assert blas_threads() == before
        for x in pool.map(lambda b: lu.solve(a, b, tile=32), a.T[:32]):
            assert abs(x).sum() == pytest.approx(1)
        assert blas_threads() == before
