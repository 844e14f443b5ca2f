"""Solvers that are given CuPy or Torch arrays on a GPU."""

import numpy as np
import pytest
import scipy.linalg

from labkit.devices import open_device
from labkit.errors import LabError
from labkit.workloads.lu import lu_factor, solve
from labkit.workloads.lu.conditioned import conditioned_matrix
from labkit.workloads.particles import plummer
from labkit.workloads.sincos import sincos
from labkit.workloads.tree import accelerations, potentials
from labkit.workloads.tree.gravity import Gravity, Law, default_tuning
from labkit.workloads.tree.tree_devices import TreeDevices


def test_a_tree_over_arrays_on_its_device_gives_the_same_and_leaves_them_alone(device):
    sphere = plummer(3000)
    position, mass = device.upload(sphere.position), device.upload(sphere.mass)
    tuning = default_tuning(device.info)
    field = Gravity.with_trees(TreeDevices(device), position, mass, Law(), tuning)
    field.build()
    field.walk()
    expected = accelerations(sphere.position, sphere.mass, device=device)
    np.testing.assert_array_equal(device.download(field.unsorted(potential=False)), expected)
    np.testing.assert_array_equal(device.download(position), sphere.position)


def test_a_tensor_that_requires_a_gradient_is_refused_in_its_librarys_words():
    class Tracked:
        @property
        def __cuda_array_interface__(self):
            raise RuntimeError("use detach() first")

    with pytest.raises(LabError, match="detach"):
        sincos(Tracked(), Tracked())


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_sincos_takes_views_and_gives_the_callers_kind(library, dtype):
    there, back = library
    x, y = (10 * np.random.default_rng(0).random((2, 70, 301))).astype(dtype)
    for view in (lambda a: a, lambda a: a.T, lambda a: a.ravel()[1:], lambda a: a[:0]):
        found = back(sincos(view(there(x)), view(there(y))))
        np.testing.assert_allclose(found, np.sin(view(x)) + np.cos(view(y)), atol=2e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("field", [accelerations, potentials])
def test_the_tree_sends_no_particles_through_the_host(library, field, monkeypatch):
    (there, back), sphere, gpu = library, plummer(20_000), open_device("cuda")
    expected, copied = field(sphere.position, 0.5, device=gpu), []
    for name in ("_read", "_write"):
        copy = getattr(gpu, name)

        def counted(array, host, offset, copy=copy):
            copied.append(host.nbytes)
            copy(array, host, offset)

        monkeypatch.setattr(gpu, name, counted)
    np.testing.assert_array_equal(back(field(there(sphere.position), 0.5)), expected)
    assert 0 < sum(copied) < 1000


@pytest.mark.gpu
def test_lu_factors_come_back_as_the_callers_kind(library):
    (there, back), a = library, np.random.default_rng(0).normal(size=(700, 700))
    for found, expected in zip(lu_factor(there(a)), scipy.linalg.lu_factor(a), strict=True):
        np.testing.assert_allclose(back(found), expected, atol=1e-9)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", [None, "mixed"])
@pytest.mark.parametrize("columns", [(), (3,)])
def test_a_system_is_solved_where_it_is(library, precision, columns):
    (there, back), rng = library, np.random.default_rng(0)
    a, b = rng.normal(size=(700, 700)), rng.normal(size=(700, *columns))
    given = there(a), there(b)
    found = back(solve(*given, precision=precision))
    np.testing.assert_allclose(found, scipy.linalg.solve(a, b), atol=1e-9)
    np.testing.assert_array_equal(back(given[0]), a)
    np.testing.assert_array_equal(back(given[1]), b)


@pytest.mark.gpu
def test_a_system_on_a_gpu_is_warned_of_as_on_the_host(library):
    there, a = library[0], conditioned_matrix(300, 1e8).astype(np.float32)
    with pytest.warns(scipy.linalg.LinAlgWarning, match="ill-conditioned"):
        solve(there(a), there(a[0]))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        solve(there(0 * a), there(a[0]))
    with pytest.raises(LabError, match=r"it must be \(300,\)"):
        solve(there(a), there(a[0, 1:]))


@pytest.mark.gpu
def test_bad_arrays_on_a_gpu_get_the_usual_messages(library):
    there, position = library[0], plummer(100).position.copy()
    with pytest.raises(LabError, match="a row of x, y, z"):
        accelerations(there(position[:, :2]), 1.0)
    with pytest.raises(LabError, match="Leave out the device"):
        accelerations(there(position), 1.0, device="cpu")
    position[7, 0] = np.nan
    with pytest.raises(LabError, match="particle 7"):
        accelerations(there(position), 1.0)
