"""The final and the vetting, on a pretend device whose noise and faults are known."""

from itertools import islice

import numpy as np
import pytest

import labkit
from labkit.errors import LabError
from labkit.search.tuned import judge


def lucky(x, n):
    return {0: 0.95 if n == 1 else 1.05, 1: 1.0}.get(x, 2)


def finalists(tuned):
    return tuned.results.frame.query("strategy == 'finalist'")["x"].tolist()


def test_a_lucky_first_run_does_not_win_and_finalists_take_turns(pretend):
    tuned = pretend(lucky).tune()
    assert (tuned.best, tuned.value, tuned.ties, tuned.evaluations) == ({"x": 1}, 1.0, [], 8)
    assert finalists(tuned) == [0, 1, 1, 0, 0, 1, 1, 0, 0, 1]


def test_one_so_lucky_that_it_is_alone_in_the_final_does_not_win(pretend):
    assert pretend(lambda x, n: 0.5 if (x, n) == (7, 1) else 1 + x).tune().best == {"x": 0}


def test_equals_within_noise_are_tied_and_a_slower_one_is_not(pretend):
    noise = np.random.default_rng(1)
    tuned = pretend(lambda x, n: {0: 1, 1: 1, 2: 1.07}.get(x, 2) + noise.normal(0, 0.01)).tune()
    assert sorted(config["x"] for config in [tuned.best, *tuned.ties]) == [0, 1]
    assert "1 more within noise" in str(tuned)


def test_one_that_goes_wrong_in_the_final_is_out(pretend):
    assert pretend(lambda x, n: None if (x, n) == (0, 3) else 1 + x).tune().best == {"x": 1}


def test_a_finished_run_is_not_measured_or_vetted_again_and_its_file_agrees(pretend, tmp_path):
    store = pretend(lucky)
    assert len(store.tune().results) == len(store.tune().results) == 8 + 10 + 1
    labkit.export(store.results, out := tmp_path / "run.jsonl")
    replayed = labkit.tune(out)
    assert (replayed.best, replayed.vetting, replayed.notes) == ({"x": 1}, "all was covered.", [])
    assert labkit.best(out, {"x": [0, 5]}) == {"x": 0}


def test_a_later_final_among_slow_ones_does_not_hide_the_winner(pretend):
    store = pretend(lambda x, n: 1 + x)
    everything = store.configurations
    for config in everything.to_dict("records"):
        store.measure(config, "sweep")
    store.configurations = everything[4:]
    assert (store.tune().best, labkit.best(store.results)) == ({"x": 4}, {"x": 0})


def test_fifty_racy_leaders_are_struck_out_without_a_final_each(pretend):
    store = pretend(lambda x, n: 1 + x / 100, racy=lambda x: x < 50, x=range(60))
    tuned = store.tune()
    assert (tuned.best, tuned.value, tuned.vetting) == ({"x": 50}, 1.5, "all was covered.")
    assert store.vetted == [(x, 10) for x in range(51)]
    assert set(finalists(tuned)) == {*range(5), *range(50, 55)}
    assert tuned.notes == ["Vetting struck out x=0; x=1; x=2; x=3 and 46 more: a race at line 7"]


def test_one_that_overtakes_a_vetted_leader_is_vetted_too(pretend):
    store = pretend(lambda x, n: lucky(x, n) if x < 7 else 0.1, racy=lambda x: x == 7)
    assert store.tune().best == {"x": 1}
    assert [x for x, _ in store.vetted] == [7, 0, 1]


def test_a_winner_for_which_no_time_is_left_is_said_to_be_unvetted(pretend):
    store = pretend(lambda x, n: 1 + x, x=range(14))

    def slowly_racy(x):
        store.clock_s += 2
        return True

    store.racy = slowly_racy
    tuned = store.tune(vet=24)
    assert (tuned.best, tuned.vetting) == ({"x": 12}, None)
    assert "NOT VETTED" in str(tuned).splitlines()[2]
    assert "the 24 s for vetting ran out" in tuned.notes[0]
    assert "NOT VETTED" in judge(store.results, tuned.objective).notes[0]


def test_a_search_that_is_stopped_says_that_its_winner_is_unvetted(pretend):
    search = pretend(lucky).search()
    list(islice(search, 9))
    assert "stopped first" in search.outcome().notes[0]


def test_vetting_can_be_turned_off(pretend):
    store = pretend(lucky, racy=lambda x: True)
    tuned = store.tune(vet=False)
    assert (tuned.best, tuned.vetting, tuned.notes, store.vetted) == ({"x": 1}, None, [], [])


@pytest.mark.slow
def test_every_size_is_vetted_however_many_share_the_time(pretend):
    store = pretend(lambda size, x, n: size + x, size=range(1, 21), x=[0])
    assert len(store.tune().notes) == 1
    assert store.vetted == [(size, 0, pytest.approx(6)) for size in range(20, 0, -1)]


def test_a_search_knows_what_failed_before(pretend):
    store = pretend(lambda x, n: None if (x, n) == (0, 1) else 1 + x)
    store.measure({"x": 0}, "panel")
    assert store.tune().best == {"x": 1}


def test_trials_that_are_checked_again_count_as_evaluated(pretend):
    store = pretend(lambda x, n: 1 + x)
    store.stale = [{"x": 5}, {"x": 6}]
    assert store.tune(budget=3).path["x"].tolist() == [6, 5, 0]


def test_a_metric_that_the_experiment_does_not_give_stops_at_once(pretend):
    with pytest.raises(LabError, match="gives no gflops here"):
        pretend(lambda x, n: 1).tune(objective="gflops")


@pytest.mark.slow
def test_a_real_kernel_is_tuned_and_its_launch_is_given():
    selection = {"size": 16, "gy": 1, "gz": 1, "bz": 1}
    tuned = labkit.tune("sincos", selection, budget=3, device="cpu", vet=12)
    assert tuned.evaluations == 3
    assert (tuned.results.frame["strategy"] == "finalist").sum() >= 5
    assert tuned.vetting
    assert "({bx}, {by}, 1)".format(**tuned.best) in tuned.launch
