import json
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from labkit.workloads.lu.ranks.grid import owned, squarest


@given(st.integers(0, 60), st.integers(1, 70), st.integers(1, 5))
def test_tiles_are_dealt_out_in_turn(n, tile, parts):
    for part in range(parts):
        assert owned(n, tile, parts, part).tolist() == [
            i for i in range(n) if i // tile % parts == part
        ]


def test_the_default_grid_is_the_squarest():
    assert [squarest(ranks) for ranks in (1, 7, 8, 16)] == [(1, 1), (1, 7), (2, 4), (4, 4)]


@pytest.mark.slow
def test_every_grid_and_runtime_agrees_with_lapack(mpiexec):
    done = mpiexec(4, Path(__file__).with_name("distributed_job.py"))
    assert done.stdout == "5 grids agree with LAPACK\n", done.stderr


@pytest.mark.slow
def test_netlibs_sample_passes_on_four_ranks(mpiexec, hpl_dat):
    """All of it in CI. Elsewhere each size and grid once, which takes a twentieth as long."""
    once = {"PFACTs": "0", "RFACTs": "0", "NBMINs": "2"}
    tests, methods = (864, {}) if os.environ.get("CI") else (48, once)
    done = mpiexec(4, "-m", "labkit", "hpl", hpl_dat(**methods))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("PASSED") == tests
    assert f" {tests} tests completed and passed residual checks" in done.stdout


@pytest.mark.slow
def test_the_lu_command_runs_on_a_grid_and_names_a_nan_once(mpiexec, tmp_path):
    a, path = np.random.default_rng(0).normal(size=(45, 45)), tmp_path / "a.npy"
    np.save(path, a)
    command = ("-m", "labkit", "lu", path, "--tile", 8, "--grid", "2x1", "--json")
    np.save(tmp_path / "b.npy", a[:, :3])
    files = "--rhs", tmp_path / "b.npy", "--out", tmp_path / "x.npy"
    document = json.loads(mpiexec(2, *command, *files).stdout)
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), np.eye(45, 3), atol=1e-12)
    assert 0.999 < document["rcond"] * np.linalg.cond(a, 1) < 3
    assert document["pivots"] == scipy.linalg.lu_factor(a)[1].tolist()
    assert document["residual"] < 1
    a[12, 3] = np.nan
    np.save(path, a)
    done = mpiexec(2, *command)
    assert (done.returncode, done.stderr.count("NaN at row 13, column 4")) == (2, 1)
