"""Every rung, on every device, against the NumPy reference."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source
from labkit.errors import LabError
from labkit.parallel import open_team
from labkit.workloads.tsunami.ladder import KERNELS, Rung, default_rung
from labkit.workloads.tsunami.ocean import Ocean
from labkit.workloads.tsunami.reference import evolve
from labkit.workloads.tsunami.sea import Sea, longest_step
from labkit.workloads.tsunami.strip import MARGIN, Watch

# The shapes that GPUs use, made small so that a small sea spans several work-groups.
GPU_RUNGS = [
    Rung("plain", 16, 4),
    Rung("local", 16, 4),
    Rung("fused", 16, 7, cells=4),
    Rung("multistep", 16, 9, cells=4, trip=4),
    Rung("multistep", 32, 5, cells=2, trip=2, precision="double"),
    Rung("multistep", 32, 11, cells=1, trip=3),
]
TOLERANCE = {"single": 2e-6, "double": 1e-11}


def rough_sea(rows, columns, seed=0, edges="open", periodic=False):
    """Shallow, so that the nonlinear terms matter, with islands and a strong curvature."""
    random = np.random.default_rng(seed)
    depth = random.uniform(20, 50, (rows, columns)) * (random.random((rows, columns)) > 0.1)
    depth[1, 1] = 30
    surface, dx = random.normal(0, 0.3, depth.shape), np.linspace(900, 1100, rows)
    dt = 0.8 * longest_step(depth, surface, dx, 1000.0)
    return Sea(depth, surface, dx, 1000.0, np.linspace(-1e-5, 1e-5, rows), dt, edges, periodic)


def advanced(device, sea, rung, steps, devices=1, watch=None):
    ocean = Ocean(open_team(device, devices), sea, rung, watch)
    ocean.advance(steps)
    return ocean


@pytest.mark.parametrize("rung", GPU_RUNGS, ids=lambda r: f"{r.kernel}-{r.cells}-{r.trip}")
def test_each_rung_matches_the_published_scheme(device, rung):
    seas = rough_sea(37, 131), rough_sea(20, 45, periodic=True), rough_sea(9, 64, edges="wall")
    for sea in seas:
        fields = advanced(device, sea, rung, 12).fields()
        np.testing.assert_allclose(fields, evolve(sea, 12), rtol=0, atol=TOLERANCE[rung.precision])


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_default_kernel_records_what_the_reference_saw(device, kernel):
    sea, steps, threshold = rough_sea(29, 70), 14, 0.35
    probes = np.array([[28, 69], [0, 0], [13, 17], [13, 16], [13, 17]])
    rung = default_rung(device.info, sea.depth.shape, kernel, "single")
    ocean = advanced(device, sea, rung, steps, watch=Watch(probes, threshold, steps))
    history = np.array([evolve(sea, step)[2] for step in range(steps + 1)])
    moved = np.abs(history - history[0]) > threshold

    np.testing.assert_allclose(ocean.fields()[2], history[-1], atol=2e-6)
    np.testing.assert_allclose(ocean.peaks(), history.max(axis=0), atol=2e-6)
    np.testing.assert_allclose(ocean.traces(), history[:, *probes.T].T, atol=2e-6)
    np.testing.assert_array_equal(ocean.events(), np.where(moved.any(0), moved.argmax(0), -1))
    assert not ocean.drained()


@pytest.mark.parametrize(("kernel", "devices"), [("plain", 2), ("multistep", 3)])
def test_strips_give_what_one_device_gives(device, kernel, devices):
    sea, steps = rough_sea(41, 50, periodic=devices == 3), 40
    watch = Watch(np.array([[40, 3], [20, 3], [19, 3], [0, 49]]), 0.35, steps)
    rung = default_rung(device.info, sea.depth.shape, kernel, "single")
    one, several = (advanced(device, sea, rung, steps, count, watch) for count in (1, devices))
    for result in Ocean.fields, Ocean.peaks, Ocean.traces, Ocean.events:
        np.testing.assert_allclose(result(several), result(one), rtol=0, atol=2e-6)


@given(
    rows=st.integers(3, 40),
    columns=st.integers(8, 140),
    steps=st.integers(1, 9),
    seed=st.integers(0, 99),
    edges=st.sampled_from(["open", "wall"]),
    periodic=st.booleans(),
    kernel=st.sampled_from(["plain", "fused"]),
)
def test_any_shape_of_sea_matches_the_reference(
    cpu, rows, columns, steps, seed, edges, periodic, kernel
):
    sea = rough_sea(rows, columns, seed, edges, periodic)
    rung = default_rung(cpu.info, sea.depth.shape, kernel, "single")
    np.testing.assert_allclose(
        advanced(cpu, sea, rung, steps).fields(), evolve(sea, steps), atol=2e-6
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_lake_at_rest_stays_exactly_at_rest(device, kernel):
    rough = rough_sea(30, 50)
    lake = dataclasses.replace(rough, depth=100 * rough.depth, surface=0 * rough.surface, dt=3.0)
    rung = default_rung(device.info, lake.depth.shape, kernel, "single")
    watch = Watch(np.empty((0, 2), int), 0.01, 1000)
    assert not advanced(device, lake, rung, 1000, watch=watch).fields().any()


@pytest.mark.parametrize(
    ("file", "defines"),
    [
        ("most_sweep.cl", {"BY": 4, "TILED": 0, "CELLS": 1, "DOUBLE": 0}),
        ("most_sweep.cl", {"BY": 4, "TILED": 1, "CELLS": 1, "DOUBLE": 1}),
        ("most_march.cl", {"STEPS": 1, "CELLS": 4, "DOUBLE": 0}),
        ("most_march.cl", {"STEPS": 4, "CELLS": 4, "DOUBLE": 0}),
        ("most_march.cl", {"STEPS": 4, "CELLS": 2, "DOUBLE": 1}),
        ("most_wrap.cl", {"CELLS": 1, "DOUBLE": 0}),
    ],
)
def test_each_kernel_builds_as_cuda_in_its_own_precision(toolkit, file, defines):
    constants = {"BX": 128, "LANES": 1, "MARGIN": MARGIN, "NORTHWARD": 1, "RECORD": 1, **defines}
    ptx = compile_cuda(kernel_source("prelude.h") + kernel_source(file), constants, toolkit)
    (resources,) = assemble(ptx, toolkit).resources.values()
    assert resources.spill_bytes == 0
    assert (".f64" in ptx) == bool(defines["DOUBLE"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("fuzed", 32, 8), "Did you mean 'fused'"),
        (("fused", 32, 8, 4, 2), "use multistep"),
        (("plain", 32, 8, 4), "cells is 4"),
        (("multistep", 8, 8, 1, 4), "all overlap"),
        (("multistep", 64, 8, 1, 9), "1 to 8"),
    ],
)
def test_an_impossible_rung_is_refused(arguments, cause):
    with pytest.raises(LabError, match=cause):
        Rung(*arguments)
