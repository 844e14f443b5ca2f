"""Devices that divide the work on one tree must give, bit for bit, what one gives alone."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit.errors import LabError
from labkit.parallel import open_device_group
from labkit.workloads.particles import Particles, plummer
from labkit.workloads.sph import Sph
from labkit.workloads.tree import Leapfrog, accelerations, potentials, tree_devices
from labkit.workloads.tree.layout import Builder
from labkit.workloads.tree.sorting import Sort

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True, scope="module")
def _small_trees_are_divided():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree_devices, "WORTH_DIVIDING", 0)
        yield


@settings(max_examples=25)
@given(st.integers(1, 3000), st.integers(2, 5), st.sampled_from([1, 1e-3, 1e-9]), st.integers(0, 9))
def test_the_fields_are_those_of_one_device(cpu, count, devices, knot, seed):
    random = np.random.default_rng(seed)
    position, mass = random.standard_normal((count, 3)), random.random(count)
    position[: count // 3] *= knot  # the tightest needs the second word of the keys
    for field in (accelerations, potentials):
        alone, split = (field(position, mass, device=cpu, devices=n) for n in (1, devices))
        np.testing.assert_array_equal(split, alone)


def test_a_run_is_that_of_one_device(cpu):
    alone, split = (
        Leapfrog(plummer(2000), softening=0.01, dt=0.01, device=cpu, devices=n).advance(0.2)
        for n in (1, 3)
    )
    np.testing.assert_array_equal(split.position, alone.position)


@pytest.mark.parametrize("physics", [{"softening": 0.01}, {"box": 1.0, "gravity": 0}])
def test_a_gas_is_that_of_one_device(cpu, physics):
    random, count = np.random.default_rng(3), 1500
    position, velocity = random.random((count, 3)), 0.1 * random.standard_normal((count, 3))
    gas = Particles(np.full(count, 1 / count), position, velocity, internal_energy=np.ones(count))
    alone, split = (Sph(gas, **physics, device=cpu, devices=n).advance(0.05) for n in (1, 3))
    for name in ("position", "velocity", "density", "internal_energy"):
        np.testing.assert_array_equal(getattr(split, name), getattr(alone, name))


def test_each_device_takes_only_its_own_particles_into_the_tree(cpu):
    group, sphere, items = open_device_group(cpu, 4), plummer(8192), Counter()

    def count(launch):
        items[launch.kernel.name] += launch.grid[0] * launch.block[0]
        launch.enqueue()

    with ExitStack() as watching:
        for device in group.devices:
            watching.enter_context(device.observed(count))
        accelerations(sphere.position, sphere.mass, device=group)
    for name in "make_keys", "gather", "find_ties", "count_nodes", "mark_groups", "link_nodes":
        assert 8192 <= items[name] < 8192 + 4 * 128  # each rounds its share up to whole blocks


@given(st.integers(1, 9000), st.integers(2, 6), st.integers(1, 64), st.integers(0, 2**32))
def test_builders_sort_ranges_that_follow_on_and_are_nearly_equal(cpu, count, members, bits, seed):
    keys = np.random.default_rng(seed).integers(0, 2**bits, count, np.uint64)
    parts = []
    for member in range(members):
        arrays = [cpu.empty(count, kind) for kind in (np.uint64, np.int32, np.uint64)]
        sort = Sort(cpu, *arrays, Builder(member, members))
        for array, values in zip(sort.given, (keys, np.arange(count)), strict=True):
            cpu.write(array, values)
        sort.queue()
        cpu.synchronize()
        parts.append(cpu.download(arrays[1], sort.own.start, len(sort.own)))
    np.testing.assert_array_equal(np.concatenate(parts), np.argsort(keys, kind="stable"))
    if bits > 20:
        assert max(map(len, parts)) <= 1.2 * count / members + 2


def test_bad_particles_are_named_whichever_device_has_them(cpu):
    position = plummer(1000).position.copy()
    position[990] = position[5]
    with pytest.raises(LabError, match="particle 5 and particle 990 coincide"):
        accelerations(position, 1.0, device=cpu, devices=3)
    position[700, 1] = np.nan
    with pytest.raises(LabError, match="700"):
        accelerations(position, 1.0, device=cpu, devices=3)


ON_RANKS = """
import json
from labkit.parallel import Ranks, open_device_group, world
from labkit.workloads.particles import plummer
from labkit.workloads.sph import Sph, evrard
from labkit.workloads.tree import Leapfrog
from labkit.workloads.tree.tree_devices import WORTH_DIVIDING

sphere = plummer(WORTH_DIVIDING + 1)
alone, split = (
    Leapfrog(sphere, theta=1, softening=0.01, dt=0.01, device=group).advance(0.03).position
    for group in (open_device_group("cpu", ranks=Ranks()), open_device_group("cpu", 2))
)
agree = (alone == split).all() and (alone != sphere.position).any()
gas = evrard(WORTH_DIVIDING + 2000)
alone, split = (
    Sph(gas, theta=1, device=group).advance(1e-3).velocity
    for group in (open_device_group("cpu", ranks=Ranks()), open_device_group("cpu", 2))
)
same = world().allgather(bool(agree and (alone == split).all() and alone.any()))
if world().rank == 0:
    print(json.dumps(same))
"""


def test_ranks_of_several_devices_agree_with_one_device():
    pytest.importorskip("mpi4py")
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", "2", sys.executable, "-c", ON_RANKS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [True, True]
