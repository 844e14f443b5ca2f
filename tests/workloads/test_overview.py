import pytest

import labkit
from labkit.bench.table import recorded_rows
from labkit.workloads.overview import overview


@pytest.fixture(scope="module")
def points():
    marked = [trace for trace in overview().data if trace.mode == "markers"]
    return {trace.name.partition(":")[0]: (trace.x[0], trace.y[0]) for trace in marked}


def test_the_recordings_agree_with_the_benchmarks_that_were_run_apart(points):
    ours = {name: row["ours"] for name, row in recorded_rows().items()}
    assert points["sincos"] == pytest.approx((3 / 12, 3 * ours["sincos"]), rel=0.03)
    assert points["N-body"][1] == pytest.approx(60 * ours["hermite"], rel=0.03)
    # The tsunami's point is OpenCL's, which is the faster, but its benchmark runs through CUDA.
    rows = {"size": 10_000, "kernel": "fused", "backend": "cuda"}
    (ms,) = labkit.recorded("tsunami-sizes").select(rows).frame["time"]
    assert 300 * 10_000**2 / ms / 1e6 == pytest.approx(ours["most"], rel=0.03)


@pytest.mark.parametrize(
    ("label", "rows", "nbytes"),
    [("fused", {"kernel": "fused"}, 28), ("four steps", {"trip": 4}, 7)],
)
def test_a_tsunamis_point_follows_from_its_recorded_time(points, label, rows, nbytes):
    ms = labkit.recorded("tsunami-sizes").select({"size": 10_000, **rows}).frame["time"].min()
    gflops = 86 * 300 * 10_000**2 / ms / 1e6
    assert points[f"tsunami, {label}"] == pytest.approx((86 / nbytes, gflops), rel=1e-3)


def test_no_workload_is_above_the_roof(points):
    roof = overview().data[0]
    bandwidth, peak = roof.y[0] / roof.x[0], roof.y[-1]
    assert len(points) == 7
    assert all(gflops <= min(peak, bandwidth * x) for x, gflops in points.values())
