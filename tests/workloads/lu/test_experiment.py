import numpy as np
import pytest

import labkit
from labkit.devices.host import cores
from labkit.workloads.lu import VARIANTS
from labkit.workloads.lu.hpl.problem import HplProblem
from labkit.workloads.lu.settings import choose


@pytest.mark.slow
def test_a_sweep_checks_every_variant_and_counts_its_tasks():
    chosen = {"n": 96, "tile": 32, "inner": 8, "variant": VARIANTS, "batch": [1, "auto"]}
    frame = labkit.sweep("lu", chosen, repeats=1).frame
    assert frame.status.tolist() == ["ok"] * 8, frame.message.tolist()
    counts = frame[frame.batch == 1].set_index("variant").panel_tasks
    assert counts[list(VARIANTS)].tolist() == [6, 32 * 6, 33 * 6, 33 * 6 + 3 * 3]
    assert ((frame.busy > 0) & (frame.busy <= 100)).all()


def test_the_check_finds_a_wrong_solution_and_a_lack_of_pivoting():
    problem = HplProblem(60, choose(60, tile=16))
    problem.generate()
    x = problem.solve()
    problem.local[40, 3] = 1.5
    assert "pivoting keeps it within 1" in problem.fault(x)
    problem.generate()
    assert problem.fault(x) is None
    assert "scaled residual" in problem.fault(x + 1e-9)


@pytest.mark.slow
def test_overhead_is_the_time_beyond_the_calls_own():
    chosen = {"task_us": 1000, "batch": 4, "workers": 1}
    trial = labkit.sweep("lu-overhead", chosen, repeats=1).trial(0).metrics
    work_ms = trial["rate"] * trial["time"] / 1e3  # a millisecond for each call
    assert work_ms == pytest.approx(40, rel=1e-4)
    assert 0 < trial["overhead"] <= 100 * (1 - work_ms / trial["time"]) + 0.01


@pytest.mark.skipif(cores() < 2, reason="needs a core for each rank")
@pytest.mark.slow
def test_a_grid_runs_in_the_lab(mpiexec):
    frame = labkit.sweep("lu-grid", {"ranks": 2, "n": [100, 130], "tile": 32}, repeats=1).frame
    assert frame.status.tolist() == ["ok"] * 2, frame.message.tolist()
    assert np.all(frame.message == "Grid: 1 × 2.")
