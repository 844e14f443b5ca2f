import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from labkit.errors import LabError
from labkit.workloads.particles import plummer
from labkit.workloads.tree import neighbours


def assert_as_scipy(device, position, radius, box=None):
    found = neighbours(position, radius, box=box, device=device)
    inside = position if box is None else position % box
    expected = KDTree(inside, boxsize=box).query_ball_point(inside, radius, return_sorted=True)
    others = [[j for j in row if j != i] for i, row in enumerate(expected)]
    assert [row.tolist() for row in np.split(found.indices, found.indptr[1:-1])] == others


def test_neighbour_sets_are_the_kd_trees(device):
    position = plummer(5000).position
    assert_as_scipy(device, position, 0.1 + 0.1 * np.linalg.norm(position, axis=1))
    assert_as_scipy(device, np.concatenate([position, position + 1e6, position[:99]]), 0.08)


def test_neighbours_at_exactly_the_radius_and_across_a_box_count(device):
    lattice = np.indices((8, 6, 4)).reshape(3, -1).T / 4
    assert (neighbours(lattice, 0.25, box=(2, 1.5, 1), device=device).sum(axis=1) == 6).all()


@given(st.integers(0, 2**32), st.integers(1, 200), st.floats(0, 2), st.booleans())
def test_any_cloud_and_radius_agree_with_the_kd_tree(cpu, seed, count, radius, periodic):
    random = np.random.default_rng(seed)
    position = random.choice(random.normal(size=(count, 3)), count)
    assert_as_scipy(cpu, position, radius, np.array([1.0, 2, 3]) if periodic else None)


@pytest.mark.parametrize("bad", [{"radius": -1}, {"radius": np.nan}, {"radius": 1, "box": (1, 2)}])
def test_a_bad_radius_or_box_is_refused(cpu, bad):
    with pytest.raises(LabError, match=list(bad)[-1]):
        neighbours(np.eye(3), **bad, device=cpu)
