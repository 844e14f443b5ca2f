import numpy as np
import pandas as pd
import pytest

import labkit
from labkit.bench.false_alarms import KINDS, NOISES, Simulation
from labkit.errors import LabError
from labkit.experiment import METRICS, DeviceRecord, Header, Metric, Results


def run(times, unit="ms", name="x", **columns):
    times = np.asarray(times, float)
    frame = pd.DataFrame({name: range(len(times)), "time": times, "gflops": 1 / times, **columns})
    metrics = METRICS | {"time": Metric(unit, "min")}
    header = Header("run", (name,), metrics, DeviceRecord("paper"))
    return Results(header, frame.assign(status=np.where(np.isnan(times), "crashed", "ok")))


def verdicts(comparison):
    return comparison.frame.sort_values("x")["verdict"].tolist()


@pytest.mark.parametrize("metric", ["time", "gflops"])
def test_every_verdict(metric):
    nan = np.nan
    before = run([1, 1, 1, nan, 1, nan, 1, 1], time_spread=1)
    after = run([0.5, 2, 1.01, 1, nan, nan, 2], time_spread=[1] * 6 + [nan])
    found = labkit.compare(before, after, metric=metric)
    assert verdicts(found) == ["better", "worse", "same", "fixed", "broken", "failed", "uncertain"]
    assert (found.only_before, found.only_after) == (1, 0)


@pytest.mark.parametrize("stated", [{}, {"time_spread": 4.0}])
def test_noise_flags_nothing_and_hides_no_real_change(stated):
    before, after = np.random.default_rng(0).normal(1, 0.03, (2, 500))
    after[7] *= 1.5
    found = labkit.compare(run(before, **stated), run(after, **stated))
    assert found.frame.query("verdict != 'same'")["x"].tolist() == [7]
    assert "0 faster, 1 slower, 499 the same" in str(found)


@pytest.mark.parametrize("slowed", [25, 50])
def test_a_change_in_many_is_not_taken_for_noise(slowed):
    times = np.random.default_rng(0).uniform(1, 9, 50)
    after = times * np.where(np.arange(50) < slowed, 1.2, 1)
    assert labkit.compare(run(times), run(after)).counts["worse"] == slowed


def test_units_of_time_are_converted():
    before, after = run([1, 2], time_spread=1), run([1000, 1000], "µs", time_spread=1)
    assert verdicts(labkit.compare(before, after)) == ["same", "better"]


def test_a_few_single_runs_cannot_tell_unless_they_move_together():
    times, noise = np.arange(1, 6), np.array([1.05, 0.93, 1, 1.04, 1.5])
    found = labkit.compare(run(times), run(times * noise))
    assert verdicts(found) == ["uncertain", "uncertain", "same", "uncertain", "uncertain"]
    assert "cannot tell" in str(found)
    assert labkit.compare(run(times), run(2 * times * noise)).counts["worse"] == 5


def test_a_change_within_each_ones_spread_is_found_where_all_share_it():
    before, after = np.random.default_rng(0).normal([[1], [1.1]], 0.01, (2, 30))
    assert (
        labkit.compare(run(before, time_spread=5), run(after, time_spread=5)).counts["worse"] == 30
    )


def test_outliers_that_only_one_side_can_have_are_no_change():
    random = np.random.default_rng(0)
    medians, singles = random.normal(1, 0.01, (2, 200))
    singles[::10] *= 2
    counts = labkit.compare(run(medians, time_spread=1), run(singles)).counts
    assert (counts["worse"], counts["uncertain"]) == (0, 20)


def test_a_spoilt_timing_proves_no_change():
    after = run([2, 2], time_spread=1, spoilt=["throttled", None])
    assert verdicts(labkit.compare(run([1, 1], time_spread=1), after)) == ["uncertain", "worse"]


def test_a_metric_that_is_counted_has_no_noise():
    before, after = run([1, 1], registers=[32, 40]), run([1, 1], registers=[40, 32])
    assert verdicts(labkit.compare(before, after, metric="registers")) == ["worse", "better"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_noise_of_any_shape_seldom_raises_an_alarm_and_a_doubling_does(kind):
    simulations = [Simulation(kind, noise, count) for noise in NOISES for count in (2, 6, 40, 600)]
    assert np.mean([each.false_alarms(10) for each in simulations]) <= 0.07
    assert Simulation(kind, "outliers", 40).found(1, 40, 3) > 0.7


def test_files_with_nothing_in_common_are_refused():
    with pytest.raises(LabError, match="only the first varies x"):
        labkit.compare(run([1, 2]), run([1, 2], name="y"))
