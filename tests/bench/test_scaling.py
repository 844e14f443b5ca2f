import pytest

from labkit.bench import scaling
from labkit.experiment import Trial
from labkit.experiment.registry import find_experiment, parts


def trials(*times):
    shares = {"time": 1, "kernel_time": 0.5, "mean_time": 1, "slowest_time": 1.25}
    return [Trial({}, "ok", {name: time * shares[name] for name in shares}) for time in times]


def test_a_row_is_the_round_with_the_median_ratio():
    row = scaling.median_round(find_experiment("tree"), trials(80, 160, 72), trials(20, 20, 12), 8)
    assert row == {
        "ratio": 0.75,
        "each_round": [0.5, 1, 0.75],
        "copies_time": 72,
        "slowest_copy_time": 90,
        "time": 12,
        "kernel_time": 6,
    }


def test_one_wrong_trial_leaves_no_ratio():
    splits = [*trials(20, 20), Trial({}, "wrong", message="forces are off")]
    row = scaling.median_round(find_experiment("tree"), trials(80, 80, 80), splits, 8)
    assert row == {"wrong": "tree is wrong: forces are off"}


def test_each_workloads_problem_is_one_configuration(cpu):
    listed = [item for each in parts("benchmark") for item in getattr(each, "SCALING", {}).items()]
    assert {name for name, _ in listed} == {"nbody-run", "tree", "sph", "tsunami-strips"}
    for name, problem in listed:
        split = {**problem, "over": "ranks", "devices": 8}
        assert len(find_experiment(name).space(cpu.info).configurations(split)) == 1


@pytest.mark.slow
def test_copies_and_both_splits_run_and_pass_their_checks(cpu):
    pytest.importorskip("mpi4py")
    rows = scaling.compared("tsunami-strips", {"size": 100, "steps": 24}, cpu.info, 2)
    assert [(row["over"], row.get("wrong")) for row in rows] == [("devices", None), ("ranks", None)]
    assert all(row["exchange_time"] > 0 for row in rows)
