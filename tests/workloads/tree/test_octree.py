from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.devices.opencl import OpenCLDevice
from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source
from labkit.workloads.particles import plummer
from labkit.workloads.tree import anatomy
from labkit.workloads.tree.fields import built
from labkit.workloads.tree.gravity import Law
from labkit.workloads.tree.sorting import Sort, scan_launches
from labkit.workloads.tree.tree_devices import TreeDevices


def assert_sorts(device, count):
    random = np.random.default_rng(count)
    keys = random.choice(random.integers(0, 2**64, count // 3 + 1, np.uint64), count)
    arrays = [device.empty(count, kind) for kind in (np.uint64, np.int32, np.uint64)]
    sort = Sort(device, *arrays)
    for array, values in zip(sort.given, (keys, np.arange(count)), strict=True):
        device.write(array, values)
    sort.queue()
    np.testing.assert_array_equal(device.download(arrays[1]), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("count", [1, 33, 1024, 1025, 70_001])
def test_the_sort_is_stable_and_the_scan_sums_what_came_before(device, count):
    assert_sorts(device, count)
    values = np.random.default_rng(0).integers(0, 9, count + 1, np.int32)
    array = device.upload(values)
    for launch in scan_launches(device, array):
        launch()
    np.testing.assert_array_equal(device.download(array), np.cumsum(values) - values)


def test_the_sort_works_in_the_shape_that_it_has_on_a_gpu(cpu):
    assert_sorts(OpenCLDevice(replace(cpu.info, kind="gpu"), cpu.handle), 5000)


@given(
    seed=st.integers(0, 2**32),
    count=st.integers(1, 300),
    leaf=st.sampled_from([1, 2, 16]),
    decades=st.sampled_from([0, 3, 30]),
)
def test_nodes_nest_and_are_fewer_than_twice_the_particles(cpu, seed, count, leaf, decades):
    random = np.random.default_rng(seed)
    places = random.normal(size=(count, 3)) * 10 ** -random.uniform(0, decades, (count, 1))
    position, mass = random.choice(places, count), random.random(count)
    nodes = anatomy(position, mass, leaf=leaf, device=cpu).nodes
    assert len(nodes) < 2 * count
    assert nodes.particles[nodes.leaf].sum() == count
    assert ((nodes.particles <= leaf) == nodes.leaf).all()
    following, sizes = nodes.next.to_numpy(), nodes.particles.to_numpy()
    for parent in np.flatnonzero(~nodes.leaf):
        children = [parent + 1]
        while following[children[-1]] < following[parent]:
            children.append(following[children[-1]])
        assert 2 <= len(children) <= 8
        assert sizes[children].sum() == sizes[parent]
    assert nodes.mass[0] == pytest.approx(mass.sum(), rel=1e-5)
    centre = nodes.loc[0, ["x", "y", "z"]].to_numpy(float)
    np.testing.assert_allclose(centre, mass @ position / mass.sum(), atol=1e-5)


def test_each_cell_holds_just_the_particles_inside_its_cube(device):
    position = plummer(700).position
    nodes = anatomy(position, leaf=4, device=device).nodes
    relative = (position - nodes[["x0", "y0", "z0"]].to_numpy()[:, None]) / nodes.edge.to_numpy()[
        :, None, None
    ]
    inside = (np.abs(relative - 0.5) < 0.5 + 1e-9).all(axis=2)
    np.testing.assert_array_equal(inside.sum(axis=1), nodes.particles)


def test_the_device_counts_the_interactions_of_the_walks_that_are_drawn(device):
    position = plummer(150).position
    tree = anatomy(position, leaf=4, device=device)
    walks = [tree.walk(particle) for particle in range(len(position))]
    field = built(position, 1.0, Law(), TreeDevices(device), leaf=4, group=1)
    field.walk()
    counted = field.interactions()
    assert counted.nodes == sum((walk.action == "multipole").sum() for walk in walks)
    assert counted.particles == sum(w.particles[w.action == "particles"].sum() for w in walks)
    assert {walk.particles[walk.action != "opened"].sum() for walk in walks} == {150}


@pytest.mark.parametrize(
    "file", ["tree_walk.cl", "tree_walk_warp.cl", "sph_density.cl", "sph_forces.cl"]
)
def test_the_walks_build_as_cuda_with_no_stack_and_no_double_precision(toolkit, file):
    shape = {"WIDTH": 32, "LANES": 1, "ROWS": 2, "BLOCK": 64}
    terms = {"QUADRUPOLE": 1, "POTENTIAL": 1, "PERIODIC": 1}
    ptx = compile_cuda(kernel_source("prelude.h") + kernel_source(file), shape | terms, toolkit)
    assert ".f64" not in ptx
    assert ".local" not in ptx
    assert not any(kernel.spill_bytes for kernel in assemble(ptx, toolkit).resources.values())
