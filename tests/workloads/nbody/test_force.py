import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source
from labkit.errors import LabError
from labkit.workloads.nbody import forces, resident
from labkit.workloads.nbody.force import GPU_TUNING, DirectSum, Tuning, kernel_defines
from labkit.workloads.nbody.problem import PRECISIONS, Problem
from labkit.workloads.nbody.reference import reference_forces, relative_errors
from labkit.workloads.particles import Particles, plummer

TOLERANCE = {"single": 1e-4, "double-single": 1e-5, "double": 1e-13}


def worst_error(found, particles, softening=0.0):
    expected = reference_forces(particles, np.arange(len(particles)), softening)
    return relative_errors(found, expected[:, : found.shape[1]]).max()


def test_the_reference_jerk_is_the_rate_of_change_of_its_acceleration():
    now, everyone, dt = plummer(20), np.arange(20), 1e-6
    before, after = (
        reference_forces(
            Particles(now.mass, now.position + t * now.velocity, now.velocity), everyone, 0.1
        )
        for t in (-dt, dt)
    )
    jerk = reference_forces(now, everyone, 0.1)[:, 3:]
    np.testing.assert_allclose(jerk, (after - before)[:, :3] / (2 * dt), atol=1e-8)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("count", "softening"), [(2, 0), (17, 0.05), (1031, 0)])
def test_forces_match_numpy(device, precision, count, softening):
    sphere = plummer(count)
    found = np.hstack(forces(sphere, softening=softening, precision=precision, device=device))
    assert worst_error(found, sphere, softening) < TOLERANCE[precision]


@pytest.mark.parametrize(
    ("tuning", "jerk"),
    [(Tuning(128, 2, 1), True), (Tuning(1, 3, 4), False)],
    ids=str,
)
@pytest.mark.parametrize("count", [5, 2309])
def test_every_launch_shape_gives_the_same_forces(device, tuning, jerk, count):
    sphere = plummer(count)
    direct = DirectSum(device, Problem(sphere), tuning, jerk)
    device.fill(direct.kernel.partial, 0xFF)
    direct.run()
    assert worst_error(direct.result(), sphere) < TOLERANCE["double-single"]


@given(st.integers(3, 70), st.integers(-25, 25), st.integers(-35, 35), st.integers(-15, 15))
def test_any_units_and_any_massless_particles_work(device, count, length, mass, speed):
    sphere = plummer(count, seed=count)
    weights = np.where(np.arange(count) % 3 == 1, 0, 10.0**mass)
    scaled = Particles(weights, sphere.position * 10.0**length, sphere.velocity * 10.0**speed)
    gravity = 10.0 ** (length + 2 * speed - mass)
    found = np.hstack(forces(scaled, gravity=gravity, device=device))
    assert worst_error(found / gravity, scaled) < 1e-4


def test_double_single_keeps_its_digits_for_a_close_pair_far_from_the_origin(device):
    far = np.array([1000.1, -700.3, 300.7])
    pair = Particles([1, 1], [far, far + np.array([3e-4, 2e-4, -1e-4])], [[0, 0, 0], [1, 2, 0]])
    errors = {
        precision: worst_error(np.hstack(forces(pair, precision=precision, device=device)), pair)
        for precision in PRECISIONS
    }
    assert errors["single"] > 1e-2
    assert errors["double-single"] < 1e-6
    assert errors["double"] < 1e-14


@pytest.fixture
def as_on_a_gpu(device, monkeypatch):
    """Forces by the GPU's form of the kernel, which leaves out low parts between far particles."""
    monkeypatch.setattr("labkit.workloads.nbody.force.vector_lanes", lambda *_: 1)
    monkeypatch.setattr(Problem, "mostly_far", True)

    def errors(particles):
        direct = DirectSum(device, Problem(particles), Tuning(32, 2, 2))
        assert direct.kernel.defines["NEAR_ONLY"]
        direct.run()
        expected = reference_forces(particles, np.arange(len(particles)))
        return relative_errors(direct.result()[:, :3], expected[:, :3])

    return errors


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.slow
def test_light_particles_keep_their_digits_in_close_pairs(as_on_a_gpu, offset):
    sphere = plummer(3200)
    position = sphere.position + offset
    position[1:200:2] = position[0:200:2] + np.geomspace(1e-6, 1e-2, 100)[:, None]
    errors = as_on_a_gpu(Particles(sphere.mass, position, sphere.velocity))
    assert np.median(errors) < 2e-7
    assert errors[:200].max() < 2e-5


def test_a_heavy_body_keeps_its_digits_at_any_distance(as_on_a_gpu):
    star, around = np.array([1.03, 1.07, 1.01]), np.random.default_rng(0).normal(size=(200, 3))
    planets = star + 0.12 * around / np.linalg.norm(around, axis=1, keepdims=True)
    system = Particles([1] + [1e-12] * 200, [star, *planets], np.zeros((201, 3)))
    assert np.median(as_on_a_gpu(system)[1:]) < 4e-7  # 9e-7 without its low parts


@pytest.mark.parametrize(
    ("count", "offset", "expected"), [(20_000, 0, True), (20_000, 30, False), (1000, 0, False)]
)
def test_only_a_large_cluster_around_the_origin_looks_for_far_pairs(count, offset, expected):
    sphere = plummer(count)
    moved = Particles(sphere.mass, sphere.position + offset, sphere.velocity)
    assert Problem(moved).mostly_far == expected


@pytest.mark.parametrize("mass", [[1], [0, 0]])
def test_nothing_pulls_a_lone_particle_or_massless_ones(device, mass):
    still = np.ones((len(mass), 3))
    assert not np.any(forces(Particles(mass, still, still), device=device))


def test_a_pair_that_single_precision_cannot_tell_apart_is_refused(cpu):
    pair = Particles([1, 1], [[1, 0, 0], [1 + 1e-9, 0, 0]], np.zeros((2, 3)))
    with pytest.raises(LabError, match="particle 0 and particle 1 coincide once rounded"):
        forces(pair, precision="single", device=cpu)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.slow
def test_the_kernels_build_as_cuda_without_spills_or_stray_doubles(precision):
    pytest.importorskip("cuda.bindings.nvrtc")
    defines = kernel_defines(precision, True, 1, precision == "double-single") | {
        name.upper(): value for name, value in vars(GPU_TUNING[precision]).items()
    }
    defines = {name: int(v) if isinstance(v, bool) else v for name, v in defines.items()}
    source = kernel_source("prelude.h") + kernel_source("nbody_resident.cu")
    ptx = compile_cuda(source, defines | resident.SHAPE, (9, 0))
    assert assemble(ptx, (9, 0)).resources["take_steps"].spill_bytes == 0
    for file in "nbody_shared.cl", "nbody_force.cl":
        ptx = compile_cuda(kernel_source("prelude.h") + kernel_source(file), defines, (9, 0))
        assert not any(used.spill_bytes for used in assemble(ptx, (9, 0)).resources.values())
    force = ptx.split(".entry force")[1].split(".entry")[0]
    assert (".f64" in force) == (precision == "double")


def test_too_many_pairs_are_refused_but_massless_particles_make_few(cpu, monkeypatch):
    monkeypatch.setattr("labkit.workloads.nbody.problem.MOST_PAIRS", 100)
    sphere = plummer(11)
    with pytest.raises(LabError, match=r"11 particles make more than .* Use the tree"):
        forces(sphere, device=cpu)
    tracers = Particles(np.arange(11) < 2, sphere.position, sphere.velocity)
    assert worst_error(np.hstack(forces(tracers, device=cpu)), tracers) < 1e-5
