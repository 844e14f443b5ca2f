"""One definition of the winner, whoever asks."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit
from labkit.experiment import METRICS, DeviceRecord, Header, Replay, Results, TrialStore
from labkit.search.objective import Objective
from labkit.search.plan import Plan
from labkit.search.run import Search
from labkit.search.sizes import shared_out
from labkit.search.tuned import judge
from labkit.ui import report

TIME = Objective("time", "ms", "min")


def log(parameters="x", **columns):
    header = Header("log", tuple(parameters), METRICS, DeviceRecord("paper"))
    return Results(header, pd.DataFrame(columns))


TRIALS = st.fixed_dictionaries(
    {
        "n": st.sampled_from([8, 64]),
        "x": st.integers(0, 3),
        "time": st.sampled_from([1.0, 1.01, 1.05, 2.0]),
        "status": st.sampled_from(["ok"] * 7 + ["wrong"]),
        "strategy": st.sampled_from(["sweep", "sweep", "finalist", "vetting"]),
        "spoilt": st.sampled_from([None, None, None, "throttled"]),
    }
)


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(TRIALS, min_size=1, max_size=20), st.sampled_from(["guided", "random", "brute"]))
def test_all_name_one_winner_and_it_never_failed(tmp_path_factory, rows, strategy):
    results = log("nx", **pd.DataFrame(rows))
    out = tmp_path_factory.mktemp("replay") / "run.jsonl"
    judged, tuned = judge(results, TIME), labkit.tune(results, strategy=strategy, out=out)
    replay = Replay(results)
    list(button := Search(TrialStore(replay), replay.configurations(), TIME, Plan()))
    for other in (tuned, button.outcome(), judge(labkit.load(out), TIME)):
        assert (other.winners, other.value) == (judged.winners, judged.value)
        assert (other.ties, other.uncertain) == (judged.ties, judged.uncertain)
    failed = {(row["n"], row["x"]) for row in rows if row["status"] != "ok"}
    sound = {(row["n"], row["x"]) for row in rows} - failed
    assert {tuple(winner.values()) for winner in judged.winners} <= sound
    assert [winner["n"] for winner in judged.winners] == sorted({n for n, _ in sound})
    if judged.best:
        assert labkit.best(results) == judged.best
        if varied := {k: v for k, v in judged.best.items() if results.frame[k].nunique() > 1}:
            words = " ".join(f"{name}={value}" for name, value in varied.items())
            assert f"The best is {words}," in str(labkit.explain(results))
            cells = re.findall("<td>(.*?)</td>", report._leaders(results, TIME))
            assert cells[: len(varied)] == list(map(str, varied.values()))


def test_a_replay_keeps_the_final():
    strategy = ["guided"] * 3 + ["finalist"] * 2
    results = log(x=[0, 1, 2, 0, 1], time=[1, 1.01, 1.02, 1.2, 1.1], strategy=strategy)
    assert labkit.tune(results, strategy="random").best == labkit.best(results) == {"x": 1}


def test_a_tie_is_shown_to_be_close_and_a_noisy_one_is_uncertain():
    results = log(x=range(5), time=[1, 1.005, 15, 1.2, 1.004], time_spread=[1, 1, 90, 1, np.nan])
    tuned = judge(results, TIME)
    assert (tuned.ties, tuned.uncertain) == ([{"x": 1}], [{"x": 4}, {"x": 2}])
    assert "2 uncertain" in str(tuned)


def test_no_tie_on_a_real_cache_is_far_behind(shared):
    results = labkit.load(shared / "tuning/convolution_A100.ktcache.json.gz")
    tuned = judge(results, TIME)
    assert all(results.select(tie).frame["time"].max() < 1.05 * tuned.value for tie in tuned.ties)
    assert tuned.uncertain


def test_a_spoilt_trial_counts_only_where_there_is_no_clean_one():
    results = log(x=[0, 0, 0, 1], time=[9, 9, 1, 2], spoilt=["throttled"] * 2 + [None, "busy"])
    tuned = judge(results, TIME)
    assert (tuned.best, tuned.value, tuned.notes) == ({"x": 0}, 1, [])
    assert "was spoilt (busy)" in str(judge(results.select({"x": 1}), TIME))


@pytest.mark.parametrize("say", [labkit.tune, labkit.explain])
def test_unchecked_results_are_said_to_be_and_a_log_is_not(say):
    figures = {"x": [1, 2], "time": [1, 2]}
    assert "Unchecked" in str(say(log(**figures, checked=False)))
    assert "Unchecked" not in str(say(log(**figures, checked=True))) + str(say(log(**figures)))
    assert "Unchecked" not in str(say(log(["x", "checked"], **figures, checked=[0, 1])))


@pytest.fixture(scope="module")
def sized(landscape):
    return landscape(lambda n, x: n * (1 + abs(x - np.log10(n))), n=[100, 1000, 10], x=range(6))


def test_each_size_has_its_winner_and_the_best_is_the_largests(sized):
    tuned = labkit.tune(sized)
    assert tuned.winners == [{"n": 10**x, "x": x} for x in (1, 2, 3)]
    assert (tuned.best, tuned.value) == ({"n": 1000, "x": 3}, 1000)
    assert "largest with a winner, n=1000" in str(tuned)


def test_sizes_may_be_named_or_done_without(sized):
    assert labkit.best(sized, sizes=[]) == {"n": 10, "x": 1}
    assert labkit.best(sized, sizes="X") == {"n": 10, "x": 5}
    assert labkit.best(Results(replace(sized.header, sizes=()), sized.frame))["n"] == 10


def test_the_budget_is_shared_out_from_the_largest(sized):
    assert labkit.tune(sized, budget=7).path["n"].tolist() == [1000] * 3 + [100] * 2 + [10] * 2
    assert "before 2 of the problem sizes" in str(labkit.tune(sized, budget=1))


@pytest.mark.parametrize(
    "sizes", [["512", "8k", "1M"], ["640x480", "1920x1080"], ["small", "medium", "large"]]
)
def test_sizes_in_words_are_in_order(sizes):
    tuned = judge(log(["size"], size=sizes[::-1], time=1.0), TIME)
    assert [winner["size"] for winner in tuned.winners] == sizes


@given(st.integers(1, 60), st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), min_size=1))
def test_shares_are_what_dealing_one_at_a_time_gives(total, sizes):
    held, most = [min(size) for size in sizes], [size[1] for size in sizes]
    dealt = held.copy()
    while sum(dealt) < min(total, sum(most)):
        dealt[min((i for i in range(len(most)) if dealt[i] < most[i]), key=dealt.__getitem__)] += 1
    assert shared_out(total, held, most).tolist() == dealt
