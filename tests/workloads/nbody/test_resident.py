import numpy as np
import pytest

from labkit.workloads.nbody import Hermite, resident
from labkit.workloads.particles import Particles, plummer

pytestmark = pytest.mark.gpu


def cluster():
    """Its last slices hold only massless particles, and the very last is not full."""
    stars = plummer(901)
    return Particles(np.r_[stars.mass[:600], np.zeros(301)], stars.position, stars.velocity)


def integrated(device, precision="double"):
    return Hermite(cluster(), precision=precision, softening=0.01, eta=0.01, device=device)


@pytest.fixture
def launches(monkeypatch):
    """The answer of each resident launch."""
    answers, take = [], resident.ResidentSteps.take

    def noted(self, block_steps):
        answers.append(take(self, block_steps))
        return answers[-1]

    monkeypatch.setattr(resident.ResidentSteps, "take", noted)
    return answers


@pytest.mark.parametrize(
    ("precision", "most_active", "tolerance"),
    [("double", 2**14, 1e-11), ("double", 100, 1e-11), ("double-single", 100, 1e-5)],
)
def test_resident_steps_agree_with_the_cpus(
    launches, monkeypatch, precision, most_active, tolerance
):
    monkeypatch.setitem(resident.SHAPE, "MOST_ACTIVE", most_active)
    ours, expected = integrated("cuda", precision), integrated("cpu")
    found = ours.advance(2**-5).frame
    np.testing.assert_allclose(found, expected.advance(2**-5).frame, rtol=0, atol=tolerance)
    assert ours.progress.pairs == pytest.approx(expected.progress.pairs, rel=0.05)
    assert set(launches) == {True}


def test_the_four_launches_take_over_when_the_slices_cannot_all_run(monkeypatch):
    monkeypatch.setattr(resident.ResidentSteps, "take", lambda self, block_steps: False)
    found, expected = (integrated(device).advance(2**-5).frame for device in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)
