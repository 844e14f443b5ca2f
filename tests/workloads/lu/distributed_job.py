"""Run under mpiexec by test_distributed.py. Any failed assertion ends the job."""

import numpy as np
import scipy.linalg

from labkit.parallel.ranks import world
from labkit.tasks.runtimes import installed_runtimes
from labkit.workloads.lu.ranks.condition import rcond_on_grid, solve_transposed
from labkit.workloads.lu.ranks.grid import open_grid
from labkit.workloads.lu.ranks.run import factor_on_grid
from labkit.workloads.lu.settings import choose


def check(a, grid, tile, **options):
    n, part = len(a), np.ix_(*grid.indices(len(a), tile))
    settings = choose(n, tile=tile, inner=3, **{"workers": 1} | options)
    factors = factor_on_grid(np.asfortranarray(a[part]), n, grid, settings)
    expected, pivots, info = scipy.linalg.get_lapack_funcs("getrf", [a])(a)
    np.testing.assert_array_equal(factors.pivots, pivots)
    assert factors.info == info
    upper = np.triu(np.ones((n, n), bool))[part]
    np.testing.assert_allclose(factors.local[upper], expected[part][upper], atol=1e-10)
    assert np.iscomplexobj(a) or np.abs(factors.local[~upper]).max(initial=0) <= 1
    if not info:
        b = np.arange(n, dtype=a.dtype)
        np.testing.assert_allclose(a @ factors.solve(b), b, atol=1e-8)
        np.testing.assert_allclose(a.T @ solve_transposed(factors, b), b, atol=1e-8)
        rcond, _ = scipy.linalg.get_lapack_funcs("gecon", [a])(expected, np.linalg.norm(a, 1))
        np.testing.assert_allclose(rcond_on_grid(factors, a[part]), rcond, rtol=1e-6)


ranks, rng, checked = world(), np.random.default_rng(0), 0
with ranks.ending_together():
    for shape in (1, 4), (2, 2), (4, 1), (3, 1), (1, 2):
        singular = rng.normal(size=(23, 23)) * (np.arange(23) != 11)
        cases = [(rng.normal(size=(n, n)), tile, {}) for n, tile in [(1, 1), (7, 5), (61, 7)]]
        cases += [
            (rng.normal(size=(90, 90)), 32, {"variant": "ppivpercolumn"}),
            (rng.normal(size=(29, 29)) + 1j * rng.normal(size=(29, 29)), 4, {}),
            (np.eye(13)[::-1], 2, {}),
            (singular, 5, {}),
        ]
        for runtime in installed_runtimes():
            cases.append((rng.normal(size=(37, 37)), 8, {"runtime": runtime, "workers": 2}))
        with open_grid(ranks, shape, by_rows=shape != (2, 2)) as grid:
            for a, tile, options in cases if grid else ():
                check(a, grid, tile, **options)
        checked += 1
if ranks.rank == 0:
    print(f"{checked} grids agree with LAPACK")
