import numpy as np
import pandas as pd
import pytest

import labkit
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
    found = labkit.compare(
        run([1, 1, 1, nan, 1, nan, 1]), run([0.5, 2, 1.01, 1, nan, nan]), metric=metric
    )
    assert verdicts(found) == ["better", "worse", "same", "fixed", "broken", "failed"]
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
    assert verdicts(labkit.compare(run([1, 2]), run([1000, 1000], "µs"))) == ["same", "better"]


def test_files_with_nothing_in_common_are_refused():
    with pytest.raises(LabError, match="only the first varies x"):
        labkit.compare(run([1, 2]), run([1, 2], name="y"))
