import warnings

import numpy as np
import pytest

from labkit.devices.ptx import compile_cuda
from labkit.devices.source import kernel_source
from labkit.workloads.nbody import Hermite
from labkit.workloads.nbody.force import Tuning, kernel_defines
from labkit.workloads.nbody.stepper import FEW
from labkit.workloads.particles import Particles, plummer


def pythagorean(origin=0):
    position = np.array([[1, 3, 0], [-2, -1, 0], [1, -1, 0]]) + origin
    return Particles([3, 4, 5], position, np.zeros((3, 3)))


def flyby(pericentre, origin=0):
    """Two unit masses on a parabola, which pass each other before t = 0.4."""
    across = np.sqrt(4 * pericentre)
    velocity = np.array([np.sqrt(4 - across**2), across, 0]) / 2
    return Particles([1, 1], np.array([[-0.5, 0, 0], [0.5, 0, 0]]) + origin, [velocity, -velocity])


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("origin", [0, 1000])
def test_the_defaults_solve_the_pythagorean_problem(device, origin):
    lightest = Hermite(pythagorean(origin), device=device).advance(70).position[0] - origin
    np.testing.assert_allclose(lightest, [6.935, 20.266, 0], atol=0.03)  # from REBOUND's IAS15


def test_few_bodies_take_the_steps_that_a_cluster_takes(device):
    start = plummer(FEW)
    start = Particles(start.mass * (np.arange(FEW) != 3), start.position, start.velocity)
    law = {"precision": "double", "eta": 0.01, "softening": 0.01, "gravity": 2}
    few, many = (Hermite(start, **law, device=device, tuning=t) for t in (None, Tuning(1, 1, 1)))
    np.testing.assert_allclose(few.advance(0.3).frame, many.advance(0.3).frame, atol=1e-12)
    assert few.progress == many.progress


def test_the_defaults_are_coarser_for_more_bodies(cpu):
    few, more = (Hermite(plummer(count), device=cpu).settings for count in (FEW, FEW + 1))
    assert (few["precision"], few["eta"]) == ("double", 1e-5)
    assert (more["precision"], more["eta"]) == ("double-single", 0.0004)


@pytest.mark.parametrize(
    ("precision", "pericentre", "origin", "warns"),
    [
        ("double-single", 1e-5, 0, True),
        ("double-single", 0.02, 0, False),
        ("double-single", 0.02, 100, False),
        ("single", 0.02, 100, True),
        ("double", 1e-5, 0, False),
        ("double", 1e-5, 1e4, True),
    ],
)
def test_an_encounter_too_close_for_the_precision_is_named_once(
    device, precision, pericentre, origin, warns
):
    start = flyby(pericentre, origin)
    run = Hermite(start, precision=precision, eta=0.01, device=device, tuning=Tuning(1, 1, 1))
    with warnings.catch_warnings(record=True, action="always") as caught:
        run.advance(0.7)
    said = [str(warning.message) for warning in caught]
    assert len(said) == warns
    assert all(f"from particle 1, came too close for {precision} " in words for words in said)


def test_looking_into_encounters_changes_no_orbit(cpu, monkeypatch):
    def end():
        run = Hermite(flyby(1e-4), precision="double-single", eta=0.01, device=cpu)
        return run.advance(0.7).frame

    with pytest.warns(UserWarning, match="too close"):
        watched = end()
    monkeypatch.setattr("labkit.workloads.nbody.hermite.doubtful_step", lambda *_: 0.0)
    np.testing.assert_array_equal(watched, end())


def test_the_kernel_for_few_bodies_builds_as_cuda():
    pytest.importorskip("cuda.bindings.nvrtc")
    defines = kernel_defines("double", True, 1, False) | {"GROUP": 1, "FEW": FEW}
    defines = {name: int(v) if isinstance(v, bool) else v for name, v in defines.items()}
    source = kernel_source("prelude.h") + kernel_source("nbody_few.cl")
    assert ".entry take_steps" in compile_cuda(source, defines, (9, 0))
