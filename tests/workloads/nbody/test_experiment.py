from contextlib import closing

import pytest

from labkit.analysis.scaling import PARTS
from labkit.experiment import LiveRunner, Settings, Workbench
from labkit.experiment.measure import measure
from labkit.experiment.registry import find_experiment
from labkit.workloads.nbody.force import default_tuning

RUN = {"n": 256, "over": "devices", "devices": 1, "precision": "double-single", "until": 2**-7}


def force_config(device, count):
    tuning = default_tuning(device.info, "double-single")
    return {"n": count, "precision": "double-single", "force": "jerk", **vars(tuning)}


def test_the_force_check_can_fail(device):
    case = find_experiment("nbody").prepare(Workbench(device), force_config(device, 333))
    case.run()
    assert case.check() is None
    assert (case.work.units, case.work.flops) == (333**2, 60 * 333**2)
    case.poison()
    assert "no finite force" in case.check()


def test_the_run_check_is_not_fooled_by_standing_still(cpu):
    case = find_experiment("nbody-run").prepare(Workbench(cpu), RUN)
    case.reset()
    assert "moved 0 times" in case.check()
    case.run()
    assert case.check() is None


@pytest.mark.slow
def test_asking_for_ranks_starts_them(cpu):
    pytest.importorskip("mpi4py")
    config = RUN | {"over": "ranks", "devices": 3, "backend": "opencl"}
    with closing(LiveRunner(find_experiment("nbody-run"), cpu.info, Settings(repeats=1))) as runner:
        trial = runner.measure(config)
    assert trial.status == "ok", trial.message
    assert sum(trial.metrics[part] for part in PARTS) <= trial.metrics["time"] * 1.001
    is_crowded = cpu.info.limits.multiprocessors < 3
    assert trial.metrics["shared"] == is_crowded
    assert ("3 ranks share" in trial.message) == is_crowded


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["nbody", "nbody-run", "precision"])
def test_each_experiment_gives_sm_efficiency(device, name):
    if not device.info.nvidia:
        pytest.skip("only NVIDIA GPUs have it")
    config = {
        "nbody": force_config(device, 2**15),
        "nbody-run": RUN | {"n": 2**14},
        "precision": {"precision": "double-double", "operation": "add", "chains": 4},
    }[name]
    trial = measure(find_experiment(name), Workbench(device), config, Settings(repeats=1))
    assert 20 < trial.metrics["sm_efficiency"] <= 100, trial.message
