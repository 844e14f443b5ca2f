import numpy as np
import pytest

from labkit.api.sweeping import sweep
from labkit.errors import LabError
from labkit.experiment import Settings, Workbench
from labkit.experiment.measure import measure
from labkit.experiment.space import config_at
from labkit.parallel import open_device_group
from labkit.workloads.tsunami.experiment import Ladder
from labkit.workloads.tsunami.scheme.checked_run import CHECKED_STEPS, CheckedRun
from labkit.workloads.tsunami.scheme.kernel_shape import default_kernel_shape
from labkit.workloads.tsunami.scheme.strip import Strip

# Large enough that the reference is made on a smaller sea, and spread over this one.
SMALL = {"size": 250, "steps": 6}


def trial_of(device, **selection):
    experiment = Ladder()
    options = experiment.space(device.info).configurations({**SMALL, **selection})
    return measure(experiment, Workbench(device), config_at(options, 0), Settings(repeats=1))


@pytest.mark.parametrize(("kernel", "traffic"), [("plain", 56), ("fused", 28)])
@pytest.mark.slow
def test_a_trial_is_checked_and_its_rates_follow_from_its_time(device, kernel, traffic):
    trial = trial_of(device, kernel=kernel)
    assert (trial.status, trial.method["checked"]) == ("ok", True)
    cells, seconds = 250 * 250 * 6, trial.metrics["time"] / 1e3
    assert trial.metrics["cell_time"] == pytest.approx(seconds / cells, rel=1e-4)
    assert trial.metrics["bandwidth"] == pytest.approx(traffic * cells / seconds / 1e9, rel=1e-4)
    assert ("sm_efficiency" in trial.metrics) == device.info.nvidia


def test_a_kernel_that_skips_a_step_is_wrong(cpu, monkeypatch):
    advance = Strip.advance
    monkeypatch.setattr(Strip, "advance", lambda strip, steps: advance(strip, steps - 1))
    trial = trial_of(cpu, kernel="plain")
    assert trial.status == "wrong"
    assert "differ from the reference" in trial.message


def test_the_check_sees_one_bad_cell_far_from_the_edges(cpu):
    checked_run = CheckedRun(
        open_device_group(cpu), 250, default_kernel_shape(cpu.info, (250, 250), "plain", "single")
    )
    (strip,), advance = checked_run.stepper.strips, checked_run.stepper.advance
    assert checked_run.check() is None

    def advance_badly(steps):
        advance(steps)
        cpu.write(strip.state, np.float32([0.5]), 140 * 3 * strip.pitch + 130)

    checked_run.stepper.advance = advance_badly
    assert "1 of" in checked_run.check()
    assert strip.done == CHECKED_STEPS


def test_a_grid_too_large_for_the_device_is_refused_before_it_is_built(cpu):
    if cpu.info.limits.memory_bytes > 48e9:
        pytest.skip("the largest grid fits here")
    with pytest.raises(LabError, match="size=20000"):
        Ladder().space(cpu.info).configurations({"size": 20_000, "precision": "double"})


@pytest.mark.parametrize("over", ["devices", "ranks"])
@pytest.mark.slow
def test_strips_are_checked_and_their_time_is_split(over):
    pytest.importorskip("mpi4py")
    results = sweep(
        "tsunami-strips", {**SMALL, "steps": 30, "over": over, "devices": 2}, device="cpu"
    )
    (trial,) = results.trials()
    assert trial.status == "ok", trial.message
    assert trial.metrics["exchange_time"] > 0
    assert trial.metrics["kernel_time"] > 0
