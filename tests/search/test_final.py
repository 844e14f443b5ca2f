"""The final among the leaders, on a pretend device whose noise and faults are known."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import labkit
from labkit.api.tuning import best
from labkit.errors import LabError
from labkit.experiment import Replay, Trial, TrialStore
from labkit.search.objective import choose_objective
from labkit.search.run import Plan, Search


class Pretend(Replay):
    """`time` takes x and how often it has been measured, and gives None for a wrong result."""

    def __init__(self, results, time):
        super().__init__(results)
        self.header = replace(self.header, origin="measured")
        self._time, self._seen = time, Counter()

    def measure(self, config, *, timeline=False):
        self._seen[config["x"]] += 1
        time = self._time(config["x"], self._seen[config["x"]])
        return Trial(config, "ok", {"time": time}) if time else Trial(config, "wrong")


@pytest.fixture
def search(landscape):
    def run(time, out=None, objective="time"):
        runner = Pretend(landscape(lambda x: 1, x=range(8)), time)
        with TrialStore(runner, out) as store:
            goal = choose_objective(runner.header, objective)
            search = Search(store, runner.configurations(), goal, Plan("brute_force"))
            list(search)
            return search.outcome()

    return run


def test_a_lucky_first_run_does_not_win_and_finalists_take_turns(search):
    tuned = search(lambda x, n: {0: 0.95 if n == 1 else 1.05, 1: 1.0}.get(x, 2))
    assert (tuned.best, tuned.value, tuned.ties, tuned.evaluations) == ({"x": 1}, 1.0, [], 8)
    assert tuned.results.frame["x"][8:].tolist() == [0, 1, 1, 0, 0, 1, 1, 0, 0, 1]


def test_equals_within_noise_are_tied_and_a_slower_one_is_not(search):
    noise = np.random.default_rng(1)
    tuned = search(lambda x, n: {0: 1, 1: 1, 2: 1.07}.get(x, 2) + noise.normal(0, 0.01))
    assert sorted(config["x"] for config in [tuned.best, *tuned.ties]) == [0, 1]
    assert "1 more within noise" in str(tuned)


def test_one_that_goes_wrong_in_the_final_is_out(search):
    tuned = search(lambda x, n: None if (x, n) == (0, 3) else 1 + x)
    assert tuned.best == {"x": 1}


def test_a_finished_run_is_not_measured_again_and_its_file_gives_its_winner(search, tmp_path):
    def time(x, n):
        return {0: 0.95 if n == 1 else 1.05, 1: 1.0}.get(x, 2)

    out = tmp_path / "run.jsonl"
    assert len(search(time, out).results) == len(search(time, out).results) == 18
    assert best(out) == {"x": 1}
    assert best(out, {"x": [0, 5]}) == {"x": 0}


def test_a_metric_that_the_experiment_does_not_give_stops_at_once(search):
    with pytest.raises(LabError, match="gives no gflops here"):
        search(lambda x, n: 1, objective="gflops")


def test_a_real_kernel_is_tuned_and_its_launch_is_given():
    tuned = labkit.tune("sincos", {"size": 16, "gy": 1, "gz": 1, "bz": 1}, budget=3, device="cpu")
    assert tuned.evaluations == 3
    assert (tuned.results.frame["strategy"] == "finalist").sum() >= 5
    assert "({bx}, {by}, 1)".format(**tuned.best) in tuned.launch
