from functools import partial

import pytest

from labkit.devices import Launch
from labkit.errors import LabError
from labkit.experiment import Settings, Workbench
from labkit.experiment.measure import measure
from labkit.experiment.registry import find_experiment
from labkit.workloads.sph import white_dwarf
from labkit.workloads.tree.tree_devices import TreeDevices
from labkit.workloads.tree.trials import PhaseLog

STAR = white_dwarf(4000)
USUAL = {
    "tree": {"theta": 0.7, "order": "quadrupole", "leaf": 16, "group": 64},
    "sph": {"neighbours": 58},
}


def config_for(name, device):
    block = 64 if device.info.kind == "gpu" else 1
    return {"n": 4000, "over": "devices", "devices": 1, "block": block, **USUAL[name]}


@pytest.mark.parametrize("name", USUAL)
def test_a_trial_is_checked_counted_and_split_into_phases(device, name):
    experiment, config = find_experiment(name), config_for(name, device)
    trial = measure(experiment, Workbench(device), config, Settings(repeats=1))
    assert trial.status == "ok", trial.message
    assert set(experiment.metrics) <= set(trial.metrics)
    flops_a_particle = trial.metrics["gflops"] * 1e9 / trial.metrics["rate"]
    assert 20 * 100 < flops_a_particle < 65 * 4000
    assert ("sm_efficiency" in trial.metrics) == device.info.nvidia


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("tree", "walk"), ("sph", "walk"), ("sph", "sum_forces")],
)
def test_a_kernel_that_is_left_out_is_noticed(cpu, monkeypatch, name, kernel):
    case = find_experiment(name).prepare(Workbench(cpu), config_for(name, cpu))
    case.poison()
    monkeypatch.setattr(Launch, "__call__", lambda own: own.kernel.name == kernel or own.enqueue())
    try:
        case.run()
        complaint = case.check()
    except LabError as error:
        complaint = str(error)
    assert "finite" in complaint


def test_a_star_with_too_little_pressure_fails_the_check(cpu, monkeypatch):
    monkeypatch.setattr("labkit.workloads.sph.degenerate.PRESSURE_UNIT", 4e22)
    monkeypatch.setattr("labkit.workloads.sph.experiment.white_dwarf", lambda _: STAR)
    case = find_experiment("sph").prepare(Workbench(cpu), config_for("sph", cpu))
    assert "out of balance" in case.check()


def test_phases_are_the_median_runs_and_not_the_last(cpu):
    tree_devices = TreeDevices(cpu)
    log = PhaseLog(tree_devices)
    for build, walk in (900, 5), (2, 7), (3, 5), (1, 60):  # the first compiles
        log.run(partial(tree_devices.phase_ms.update, build=build, walk=walk))
    assert (log.median()["build_time"], log.median()["walk_time"]) == (2, 7)
