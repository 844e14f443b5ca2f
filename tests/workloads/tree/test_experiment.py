import pytest

from labkit.experiment import Settings, Workbench
from labkit.experiment.measure import measure
from labkit.workloads import find_experiment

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
def test_the_check_fails_when_a_kernel_is_left_out(cpu, name, kernel):
    case = find_experiment(name).prepare(Workbench(cpu), config_for(name, cpu))
    case.poison()
    with cpu.observed(lambda launch: launch.kernel.name == kernel or launch.enqueue()):
        try:
            case.run()
            complaint = case.check()
        except ValueError as error:
            complaint = str(error)
    assert "finite" in complaint
