"""The walk by warps is NVIDIA's, but any device can run it with work-groups of 32."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.workloads.particles import plummer
from labkit.workloads.tree import gravity
from labkit.workloads.tree.gravity import Gravity, Law, Tuning
from labkit.workloads.tree.tree_devices import TreeDevices


def walked(device, file, position, mass, law, leaf):
    shape = {"WIDTH": 32, "LANES": 1, "ROWS": 2}
    field = Gravity.with_trees(TreeDevices(device), position, mass, law, Tuning(leaf, 64, 32))
    field.build()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gravity, "walk_for", lambda *_: (file, shape))
        field.walk(potential=True)
    return field


@given(
    seed=st.integers(0, 2**32),
    count=st.integers(2, 3000),
    leaf=st.sampled_from([1, 8, 33, 256]),
    theta=st.sampled_from([0.3, 0.7, 1]),
    softening=st.sampled_from([0, 0.05]),
)
@pytest.mark.slow
def test_it_meets_what_the_plain_walk_meets(device, seed, count, leaf, theta, softening):
    random = np.random.default_rng(seed)
    position = random.normal(size=(count, 3)) * random.random((count, 1)) ** 2
    given = position, random.uniform(1, 2, count), Law(theta, softening), leaf
    plain, warps = (walked(device, file, *given) for file in ("tree_walk.cl", "tree_walk_warp.cl"))
    assert warps.interactions() == plain.interactions()
    np.testing.assert_allclose(warps.potentials(), plain.potentials(), 1e-5)
    pull = plain.accelerations()
    apart = np.linalg.norm(warps.accelerations() - pull, axis=1)
    assert (apart < 1e-4 * np.linalg.norm(pull, axis=1)).all()


def test_hard_binaries_far_from_the_origin_keep_their_forces(device):
    """Some pairs straddle two groups, whose boxes are millions of times as wide as the pair."""
    single = plummer(400).position + 1e3
    position = np.concatenate([single, single + np.random.default_rng(0).normal(0, 1e-7, (400, 3))])
    apart = position - position[:, None]
    distance = np.linalg.norm(apart, axis=2) + np.diag(np.full(800, np.inf))
    pull = np.einsum("ij,ijk->ik", distance**-3, apart)
    found = walked(device, "tree_walk_warp.cl", position, np.ones(800), Law(0), 8).accelerations()
    assert (np.linalg.norm(found - pull, axis=1) < 1e-4 * np.linalg.norm(pull, axis=1)).all()


def test_a_box_as_small_as_its_rounding_adds_no_particles_own_potential(device):
    random = np.random.default_rng(0)
    clumps = random.normal(size=(20, 1, 3)) + random.normal(0, 1e-15, (20, 64, 3))
    position = clumps.reshape(-1, 3)
    distance = np.sqrt(np.square(position - position[:, None]).sum(axis=2) + 0.01**2)
    field = walked(device, "tree_walk_warp.cl", position, np.ones(1280), Law(0, 0.01), 8)
    np.testing.assert_allclose(field.potentials(), 100 - (1 / distance).sum(axis=1), 1e-5)
