import numpy as np
import pytest

from labkit.errors import LabError
from labkit.workloads.nbody import Hermite
from labkit.workloads.nbody.force import Tuning
from labkit.workloads.nbody.problem import PRECISIONS
from labkit.workloads.particles import Particles, plummer, read_particles, write_particles


def kepler(eccentricity, masses=(0.75, 0.25)):
    """At apocentre, with a semi-major axis of 1 and a period of 2π."""
    apart = np.array([1 + eccentricity, 0, 0])
    speed = np.array([0, np.sqrt((1 - eccentricity) / (1 + eccentricity)), 0])
    shares = np.array([[-masses[1]], [masses[0]]])
    return Particles(masses, shares * apart, shares * speed)


def energy_error(run, until):
    start = run.energy().total
    run.advance(until)
    return abs(run.energy().total / start - 1)


@pytest.mark.parametrize("name", ["input128", "input1k"])
@pytest.mark.slow
def test_nbabel_clusters_keep_their_energy(device, shared, name):
    run = Hermite(read_particles(shared / "particles" / name), device=device)
    assert run.energy().total == pytest.approx(-0.25, abs=1e-12)
    assert energy_error(run, 1) < 1e-6


def test_a_cluster_keeps_its_energy_on_steps_that_are_powers_of_two(device):
    run = Hermite(plummer(203), eta=0.01, device=device)
    assert energy_error(run, 0.3) < 1e-6
    assert run.particles.time == 0.3
    assert set(np.frexp(run.time_steps)[0]) == {0.5}
    assert run.steps_taken.max() > 8 * run.steps_taken.min()
    assert run.progress.pairs == 203 * (run.steps_taken.sum() + 203)


@pytest.mark.parametrize("tuning", [None, Tuning(1, 1, 1)], ids=["few", "cluster"])
def test_the_error_falls_at_fourth_order(device, tuning):
    start, errors, steps = kepler(0.5), [], []
    for eta in 0.004, 0.001, 0.00025:
        run = Hermite(start, precision="double", eta=eta, device=device, tuning=tuning)
        errors.append(abs(run.advance(2 * np.pi).position - start.position).max())
        steps.append(run.steps_taken.max())
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(-4, abs=0.3)


def test_a_clusters_energy_error_falls_at_fourth_order_or_faster(cpu, shared):
    cluster = read_particles(shared / "particles" / "input128")
    runs = [Hermite(cluster, precision="double", eta=eta, device=cpu) for eta in (0.04, 0.0025)]
    coarse, fine = (energy_error(run, 1) for run in runs)
    assert coarse / fine > (runs[1].steps_taken.sum() / runs[0].steps_taken.sum()) ** 4


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_figure_eight_closes(device, precision):
    x, v = np.array([0.97000436, -0.24308753, 0]), np.array([-0.93240737, -0.86473146, 0])
    start = Particles(np.ones(3), [x, -x, 0 * x], [-v / 2, -v / 2, v])
    end = Hermite(start, precision=precision, device=device).advance(6.32591398)
    np.testing.assert_allclose(end.frame, start.frame, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("precision", "tolerance"), [("double-single", 1e-5), ("double", 1e-7)])
def test_input16_agrees_with_ias15(cpu, shared, precision, tolerance):
    rebound = pytest.importorskip("rebound")
    start = read_particles(shared / "particles" / "input16")
    simulation = rebound.Simulation()
    simulation.integrator = "ias15"
    for row in start.frame.to_dict("records"):
        simulation.add(**row)
    simulation.integrate(1)
    end = Hermite(start, precision=precision, device=cpu).advance(1)
    expected = [particle.xyz for particle in simulation.particles]
    np.testing.assert_allclose(end.position, expected, rtol=0, atol=tolerance)


def test_a_lone_particle_drifts(device):
    end = Hermite(Particles([1], [[1, 0, 0]], [[1, 2, 3]]), device=device).advance(2.5)
    assert end.position.tolist() == [[3.5, 5, 7.5]]


def test_massless_particles_orbit_and_pull_nothing(device):
    planet, speed = [1, 0, 0], [0, 1, 0]
    start = Particles([0, 1, 0], [planet, [0, 0, 0], planet], [speed, [0, 0, 0], [0, 0, 1]])
    end = Hermite(start, device=device).advance(np.pi / 2)
    np.testing.assert_allclose(end.position, [[0, 1, 0], [0, 0, 0], [0, 0, 1]], atol=1e-6)


def test_the_earth_takes_a_year_in_si_units(device):
    sun, au, gravity = 1.989e30, 1.496e11, 6.674e-11
    speed = np.sqrt(gravity * sun / au)
    start = Particles([sun, 0], [[0, 0, 0], [au, 0, 0]], [[0, 0, 0], [0, speed, 0]])
    end = Hermite(start, gravity=gravity, device=device).advance(2 * np.pi * au / speed)
    np.testing.assert_allclose(end.position, start.position, atol=1e-5 * au)


def test_a_softened_cold_pair_falls_through_itself(device):
    start = Particles([1, 1], [[-0.5, 0, 0], [0.5, 0, 0]], np.zeros((2, 3)))
    run = Hermite(start, softening=0.1, device=device)
    assert energy_error(run, 1.2) < 1e-6
    assert run.particles.position[0, 0] > 0


@pytest.mark.parametrize("precision", PRECISIONS)
def test_rounding_does_not_shrink_the_step_where_forces_cancel(device, precision):
    turn = np.exp(2j * np.pi * np.arange(7) / 7)
    position, velocity = (
        np.vstack([[0, 0, 0], np.column_stack([z.real, z.imag, 0 * z.real])])
        for z in (turn, 1j * turn)
    )
    run = Hermite(
        Particles([1] + 7 * [1e-3], position, velocity),
        precision=precision,
        eta=4e-4,
        device=device,
    )
    assert energy_error(run, 3) < 1e-7
    assert run.steps_taken[0] <= run.steps_taken[1] < 500


def test_a_run_continues_from_its_snapshot(cpu, tmp_path):
    start = kepler(0.6)
    write_particles(Hermite(start, device=cpu).advance(2), tmp_path / "half.hdf5")
    end = Hermite(read_particles(tmp_path / "half.hdf5"), device=cpu).advance(2 * np.pi)
    np.testing.assert_allclose(end.position, start.position, atol=1e-5)


def test_stops_closer_together_than_a_step_cost_no_accuracy(cpu):
    run = Hermite(kepler(0.95), precision="double", eta=0.002, device=cpu)
    start = run.energy().total
    for until in np.linspace(0, 4, 401):
        run.advance(until)
    assert run.energy().total == pytest.approx(start, rel=1e-6)


def test_an_interrupted_run_can_go_on(cpu):
    def interrupt(progress):
        if progress.time > 1:
            raise KeyboardInterrupt

    run = Hermite(kepler(0.5), device=cpu)
    with pytest.raises(KeyboardInterrupt):
        run.advance(3, interrupt)
    expected = Hermite(kepler(0.5), device=cpu).advance(3)
    np.testing.assert_array_equal(run.advance(3).position, expected.position)


def test_a_run_repeats_to_the_last_bit(device):
    first, second = (Hermite(plummer(700), device=device).advance(2**-5) for _ in range(2))
    np.testing.assert_array_equal(first.frame, second.frame)


def test_work_groups_that_split_the_sources_integrate_alike(cpu):
    usual, split = (
        Hermite(plummer(150), eta=0.01, device=cpu, tuning=tuning).advance(2**-5)
        for tuning in (None, Tuning(128, 2, 1))
    )
    np.testing.assert_allclose(split.frame, usual.frame, rtol=0, atol=1e-7)


@pytest.mark.parametrize("devices", [2, 3])
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-13), ("double-single", 1e-7)])
def test_several_devices_agree_with_one(device, devices, precision, tolerance):
    one, several = (
        Hermite(plummer(101), precision=precision, eta=0.01, device=device, devices=count)
        for count in (1, devices)
    )
    expected = one.advance(2**-6).frame
    np.testing.assert_allclose(several.advance(2**-6).frame, expected, rtol=0, atol=tolerance)
    assert several.progress.pairs == pytest.approx(one.progress.pairs, rel=0.01)


def test_more_devices_than_particles(cpu):
    one, three = (
        Hermite(kepler(0), precision="double-single", device=cpu, devices=n).advance(0.1)
        for n in (1, 3)
    )
    np.testing.assert_allclose(three.frame, one.frame, atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*too close")
@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_collision_names_the_pair_and_the_time(device, precision):
    start = Particles([0, 1, 1], [[50, 0, 0], [3, 0, 0], [4, 0, 0]], np.zeros((3, 3)))
    message = r"at t = 0\.78539.*time step of particle 1, .* from particle 2, collapsed"
    with pytest.raises(LabError, match=message):
        Hermite(start, precision=precision, device=device).advance(1)


def test_a_binary_that_would_take_for_ever_is_named(cpu):
    tight = kepler(0)
    start = Particles(tight.mass, tight.position * 1e-6, tight.velocity * 1e3)
    with pytest.raises(LabError, match=r"particle 0, 1e-06 from particle 1, holds the time step"):
        Hermite(start, device=cpu).advance(1)


def test_overflow_is_an_error_and_never_nan(device):
    start = Particles([1, 1], [[0, 0, 0], [1, 1, 0]], [[0, 0, 0], [1e150, 0, 0]])
    with pytest.raises(LabError, match=r"particle \d"):
        Hermite(start, device=device).advance(1e160)


@pytest.mark.parametrize(
    ("options", "until", "message"),
    [
        ({"softening": -1}, 1, "softening is -1"),
        ({"softening": np.nan}, 1, "softening is nan"),
        ({"eta": 0}, 1, "eta is 0"),
        ({"gravity": 0}, 1, "gravitational constant is 0"),
        ({"precision": "doubel"}, 1, "Did you mean 'double'"),
        ({}, -1, "cannot run to t = -1"),
        ({}, np.inf, "cannot run to t = inf"),
    ],
)
def test_bad_options_are_refused(cpu, options, until, message):
    with pytest.raises(LabError, match=message):
        Hermite(kepler(0), device=cpu, **options).advance(until)
