import numpy as np
import pytest
import xarray as xr

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.experiment.recording import shipped
from labkit.experiment.results_file import read_results
from labkit.workloads.tsunami import Fault, simulate
from labkit.workloads.tsunami.figures import (
    gauge_traces,
    ladder_rates,
    ladder_roofline,
    wave_animation,
    wave_map,
)
from labkit.workloads.tsunami.recordings import RECORDINGS

FAULT = Fault(179, 0, "top center", 8, 0, 15, 90, 300, 100, 6)


@pytest.fixture(scope="module")
def sea():
    coordinates = {"lat": np.linspace(-5, 5, 41), "lon": np.linspace(172, 188, 65)}
    depth = xr.DataArray(np.full((41, 65), 4000.0), coordinates)
    return depth.where(depth.lon < 187, -10)


@pytest.fixture(scope="module")
def run(sea, cpu):
    return simulate(sea, FAULT, 1, gauges=[(-177, 1)], frames=5, device=cpu)


@pytest.fixture(scope="module")
def sizes():
    return read_results(shipped()["tsunami-sizes"])


def test_the_animation_has_each_frame_and_a_step_of_the_slider_for_it(run):
    figure = wave_animation(run)
    np.testing.assert_array_equal([frame.data[0].z for frame in figure.frames], run.frames)
    assert [step.label for step in figure.layout.sliders[0].steps] == [
        f.name for f in figure.frames
    ]


def test_a_gauge_past_the_date_line_is_drawn_on_the_map(run):
    surface, gauges = wave_map(run, "arrival_minutes").data
    assert (gauges.x[0], gauges.y[0]) == (183, 1)
    assert np.isnan(surface.z[:, -1]).all()


def test_the_marked_crest_lies_on_its_trace(run):
    trace, crest = gauge_traces(run).data
    assert np.interp(crest.x[0], trace.x, trace.y) == pytest.approx(max(trace.y))


@pytest.mark.parametrize(("draw", "fix"), [(wave_animation, "frames="), (gauge_traces, "gauges=")])
def test_a_run_that_kept_nothing_says_what_to_ask_for(sea, cpu, draw, fix):
    with pytest.raises(LabError, match=fix):
        draw(simulate(sea, FAULT, 0, device=cpu))


def test_the_ladder_stands_beside_the_talks_figures(sizes):
    talk = [read_results(shipped()[f"tsunami-published-{name}"]) for name in ("pezy-sc", "k20c")]
    figure = ladder_rates(sizes, talk)
    *ours, pezy, k20c = figure.data
    assert len(ours) == 8
    assert (pezy.x[-1], pezy.y[-1]) == pytest.approx((10_000, 24.28314))
    assert list(k20c.y) == pytest.approx([5, 5])
    assert "published by Nakasato" in figure.layout.title.subtitle.text


def test_each_rung_does_more_for_each_byte(sizes):
    points = [trace for trace in ladder_roofline(sizes).data if trace.mode == "markers"]
    plain, local, fused, *multistep = (point.x[0] for point in points)
    assert (plain, local, fused) == pytest.approx((86 / 56, 86 / 56, 86 / 28), rel=1e-4)
    assert multistep == pytest.approx([2 * fused, 4 * fused], rel=1e-4)


def test_precisions_are_not_mixed_in_one_line(sizes):
    frame = sizes.frame.copy()
    frame.loc[0, "precision"] = "double"
    with pytest.raises(LabError, match="mix values of precision"):
        ladder_rates(Results(sizes.header, frame))


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda recording: recording.name)
def test_each_recording_passed_its_checks(recording):
    results = read_results(shipped()[recording.name])
    assert set(results.frame["status"]) == {"ok"}
