import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit
from labkit.errors import LabError
from labkit.experiment import Results
from labkit.search.run import STRATEGIES

BEST = {"x": 13, "y": 5, "kind": "b"}


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    if request.param == "opentuner":
        pytest.importorskip("sqlalchemy", reason="needs the opentuner extra")
    return request.param


def tried(tuned):
    return tuned.path[list(tuned.results.header.parameters)].to_numpy().tolist()


def test_a_budget_of_one(landscape, strategy):
    tuned = labkit.tune(landscape(lambda x: x, x=[1, 2, 3]), strategy=strategy, budget=1)
    assert tuned.evaluations == 1
    assert tuned.value == tuned.best["x"]


def test_a_space_of_one(landscape, strategy):
    tuned = labkit.tune(landscape(lambda x, y: 7, x=[4], y=["a"]), strategy=strategy, budget=9)
    assert (tuned.best, tuned.value, tuned.evaluations) == ({"x": 4, "y": "a"}, 7, 1)


def test_where_all_fail_the_budget_is_spent_and_nothing_wins(landscape, strategy):
    broken = landscape(lambda x, y: math.nan, x=range(6), y=range(6))
    tuned = labkit.tune(broken, strategy=strategy, budget=20)
    assert (tuned.best, tuned.value, tuned.evaluations) == (None, None, 20)
    assert "No configuration succeeded in 20 evaluations" in str(tuned)


@pytest.mark.parametrize("objective", ["time", "gflops"])
@pytest.mark.slow
def test_a_wrong_one_never_wins_whatever_its_figures(landscape, strategy, objective):
    fine = landscape(lambda x: x, x=range(1, 13))
    frame = fine.frame.assign(status=np.where(fine.frame["x"] < 4, "wrong", "ok"))
    tuned = labkit.tune(Results(fine.header, frame), strategy=strategy, objective=objective)
    assert (tuned.best, tuned.evaluations) == ({"x": 4}, 12)


@pytest.mark.slow
def test_only_distinct_valid_configurations_are_tried(bowl, strategy):
    valid = Results(bowl.header, bowl.frame.query("x * y == 12 or x == y"))
    tuned = labkit.tune(valid, strategy=strategy, budget=30)
    frame = tuned.results.frame
    assert len(frame) == tuned.evaluations == 30
    assert frame.eval("x * y == 12 or x == y").all()


@pytest.mark.slow
def test_a_seed_repeats_and_leaves_no_trace(bowl, strategy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = random.getstate()
    first, again, other = (
        tried(labkit.tune(bowl, strategy=strategy, budget=14, seed=seed)) for seed in (3, 3, 4)
    )
    assert first == again
    assert (first == other) == (strategy == "brute_force")
    assert random.getstate() == state
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_run_resumes_from_its_file(bowl, strategy, tmp_path):
    out = tmp_path / "run.jsonl"
    begun = labkit.tune(bowl, strategy=strategy, budget=13, out=out)
    resumed = labkit.tune(bowl, strategy=strategy, budget=22, out=out)
    assert tried(resumed)[:13] == tried(begun)
    assert len(labkit.load(out)) == resumed.evaluations == 22
    if strategy != "opentuner":  # its ensemble starts again from the best so far
        assert tried(resumed) == tried(labkit.tune(bowl, strategy=strategy, budget=22))


def test_the_default_finds_the_bottom_of_a_bowl_that_random_misses(bowl):
    found = {
        strategy: [labkit.tune(bowl, strategy=strategy, budget=40, seed=k).best for k in range(5)]
        for strategy in ("guided", "random")
    }
    assert found["guided"].count(BEST) >= 4
    assert BEST not in found["random"]


def test_a_warm_start_from_another_scale_and_other_values(bowl, landscape):
    def elsewhere(x, y, kind):
        return 50 * (9 + (x - 12) ** 2 + (y - 6) ** 2 + 40 * (kind != "b"))

    earlier = landscape(elsewhere, x=range(2, 21, 2), y=range(2, 21, 2), kind="abcd")
    assert labkit.tune(bowl, budget=3, warm_start=earlier).value <= 3
    assert labkit.tune(bowl, budget=3).value > 10
    with pytest.raises(LabError, match="shares no parameter"):
        labkit.tune(bowl, warm_start=landscape(lambda z: z, z=[1, 2]))


def test_a_budget_in_seconds_ends_the_search(bowl):
    assert labkit.tune(bowl, seconds=1e-9).evaluations == 1


def test_the_direction_may_be_turned_round(landscape):
    assert labkit.tune(landscape(lambda x: x, x=[1, 2, 3]), direction="max").best == {"x": 3}


VALUES = st.lists(
    st.one_of(st.integers(-3, 300), st.sampled_from(["a", "b", 0.5, 1e9])),
    min_size=1,
    max_size=5,
    unique=True,
)


@settings(max_examples=20)
@given(VALUES, VALUES, st.integers(0, 99))
def test_given_the_whole_space_the_default_finds_the_least(landscape, xs, ys, seed):
    draw = np.random.default_rng(seed)
    results = landscape(lambda x, y: draw.choice([math.nan, 1e3, draw.random()]), x=xs, y=ys)
    tuned, times = labkit.tune(results, seed=seed), results.frame["time"]
    assert tuned.evaluations == len(xs) * len(ys)
    assert tuned.value == (times.min() if times.count() else None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": 0}, "at least 1"),
        ({"budget": 2.5}, "number of evaluations"),
        ({"seconds": -1}, "positive number of seconds"),
        ({"seed": -1}, "from 0 up"),
        ({"strategy": "gided"}, "Did you mean 'guided'"),
        ({"objective": "energy"}, "unknown metric 'energy'"),
        ({"direction": "up"}, "unknown direction"),
        ({"parameters": {"x": 99}}, "no trial has x=99"),
    ],
)
def test_a_bad_request_names_the_cause(bowl, options, words):
    with pytest.raises(LabError, match=words):
        labkit.tune(bowl, **options)
