from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from labkit.errors import LabError
from labkit.experiment import DeviceRecord, Header, Metric, Results
from labkit.workloads.nbody.figures import cluster, energy_errors, gflops_against_n, time_steps
from labkit.workloads.particles import plummer
from labkit.workloads.precision.figures import throughput_against_digits


def results(parameters, **columns):
    metrics = {name: Metric("", "max") for name in columns if name not in parameters}
    return Results(Header("x", parameters, metrics, DeviceRecord("paper")), pd.DataFrame(columns))


def test_a_large_cluster_is_thinned_to_the_same_particles_in_every_frame():
    start = plummer(10_000)
    figure = cluster([start, replace(start, position=start.position + 1, time=0.5)], "here")
    first, second = (frame.data[0].x for frame in figure.frames)
    np.testing.assert_allclose(second - first, 1, atol=1e-5)
    assert figure.layout.title.text.startswith("4,096 of 10,000 particles")
    assert [step.label for step in figure.layout.sliders[0].steps] == ["0", "0.5"]


def test_energy_errors_are_shares_of_the_first_energy():
    (line,) = energy_errors({"run": pd.Series([-4, -5, -3.5], [0, 1, 2])}, "here").data
    assert (line.x.tolist(), line.y.tolist()) == ([1, 2], [0.25, 0.125])


def test_one_short_step_causes_as_much_work_as_four_that_are_four_times_as_long():
    particles, work = time_steps(np.array([1, 1, 0.25, 1, 1]), "here").data
    assert particles.x.tolist() == [-2, 0]
    assert (particles.y.tolist(), work.y.tolist()) == ([20, 80], [50, 50])


def test_the_rate_at_each_n_is_its_best():
    sweep = results(("n", "group"), n=[8, 8, 16], group=[1, 2, 1], gflops=[1.0, 3.0, 5.0])
    assert gflops_against_n({"kernel": sweep}).data[0].y.tolist() == [3, 5]


def test_each_precision_is_drawn_at_its_fastest():
    sweep = results(
        ("precision", "operation", "chains"),
        precision=["double", "single", "single"],
        operation=3 * ["add"],
        chains=[1, 4, 1],
        digits=[16.0, 7.0, 7.0],
        gflops=[2.0, 9.0, 4.0],
    )
    (line,) = throughput_against_digits(sweep).data
    assert (line.x.tolist(), line.y.tolist()) == ([7, 16], [9, 2])


@pytest.mark.parametrize("draw", [throughput_against_digits, lambda r: gflops_against_n({"a": r})])
def test_another_experiments_results_are_refused(draw):
    with pytest.raises(LabError, match="good trial"):
        draw(results(("size",), size=[1], gflops=[1.0]))
