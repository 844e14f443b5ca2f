import pytest

from labkit.analysis.roofline import place_of
from labkit.devices.ceilings import Ceilings
from labkit.experiment import Trial

CEILINGS = Ceilings(bandwidth_gbs=100, single_gflops=1000, double_gflops=400)


@pytest.mark.parametrize(
    ("gflops", "bandwidth", "roof", "share", "bound"),
    [
        (20, 80, "single", 0.8, "memory"),
        (300, 60, "single", 0.6, "memory"),
        (300, 60, "double", 0.75, "arithmetic"),
    ],
)
def test_a_run_is_set_against_the_lower_roof(gflops, bandwidth, roof, share, bound):
    trial = Trial({}, "ok", {"gflops": gflops, "bandwidth": bandwidth}, method={"roof": roof})
    place = place_of(trial, CEILINGS)
    assert (place.share, place.bound) == (pytest.approx(share), bound)


def test_a_run_that_counts_no_bytes_has_no_place():
    assert place_of(Trial({}, "ok", {"gflops": 1}), CEILINGS) is None
