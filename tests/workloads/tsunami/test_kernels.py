"""Every kernel, on every device, against the NumPy reference."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source
from labkit.errors import LabError
from labkit.parallel import open_device_group
from labkit.workloads.tsunami.scheme.checked_run import CheckedRun
from labkit.workloads.tsunami.scheme.kernel_shape import KERNELS, KernelShape, default_kernel_shape
from labkit.workloads.tsunami.scheme.problem import Problem, longest_step
from labkit.workloads.tsunami.scheme.reference import evolve
from labkit.workloads.tsunami.scheme.stepper import Stepper
from labkit.workloads.tsunami.scheme.strip import MARGIN, RecordPlan

# The shapes that GPUs use, made small so that a small sea spans several work-groups.
GPU_SHAPES = [
    KernelShape("plain", 16, 4),
    KernelShape("local", 16, 4),
    KernelShape("fused", 16, 7, cells=4),
    KernelShape("fused", 32, 16, cells=2),
    KernelShape("multistep", 16, 9, cells=4, trip=4),
    KernelShape("multistep", 32, 5, cells=2, trip=2, precision="double"),
    KernelShape("multistep", 32, 11, cells=1, trip=3),
]
TOLERANCE = {"single": 2e-6, "double": 1e-13}


def rough_sea(rows, columns, seed=0, edges="open", periodic=False):
    """Shallow, so that the nonlinear terms matter, with islands and a strong curvature."""
    random = np.random.default_rng(seed)
    depth = random.uniform(20, 50, (rows, columns)) * (random.random((rows, columns)) > 0.1)
    depth[1, 1] = 30
    surface, dx = random.normal(0, 0.3, depth.shape), np.linspace(900, 1100, rows)
    dt = 0.8 * longest_step(depth, surface, dx, 1000.0)
    return Problem(depth, surface, dx, 1000.0, np.linspace(-1e-5, 1e-5, rows), dt, edges, periodic)


def advanced(device, problem, shape, steps, devices=1, record_plan=None):
    stepper = Stepper(open_device_group(device, devices), problem, shape, record_plan)
    stepper.advance(steps)
    return stepper


@pytest.mark.parametrize("shape", GPU_SHAPES, ids=lambda r: f"{r.kernel}-{r.cells}-{r.trip}")
@pytest.mark.slow
def test_each_rung_matches_the_reference(device, shape):
    seas = rough_sea(37, 131), rough_sea(20, 45, periodic=True), rough_sea(9, 64, edges="wall")
    for problem in seas:
        fields = advanced(device, problem, shape, 12).fields()
        np.testing.assert_allclose(
            fields, evolve(problem, 12), rtol=0, atol=TOLERANCE[shape.precision]
        )


@pytest.mark.parametrize("shape", GPU_SHAPES, ids=lambda r: f"{r.kernel}-{r.cells}-{r.trip}")
@pytest.mark.slow
def test_no_water_gathers_beyond_the_east_edge_at_any_width(device, shape):
    for width in range(68, 72):
        assert CheckedRun(open_device_group(device, 1), width, shape).check() is None


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.slow
def test_each_default_kernel_records_what_the_reference_saw(device, kernel):
    problem, steps, threshold = rough_sea(29, 70), 14, 0.35
    probes = np.array([[28, 69], [0, 0], [13, 17], [13, 16], [13, 17]])
    shape = default_kernel_shape(device.info, problem.depth.shape, kernel, "single")
    stepper = advanced(
        device, problem, shape, steps, record_plan=RecordPlan(probes, threshold, steps)
    )
    history = np.array([evolve(problem, step)[2] for step in range(steps + 1)])
    moved = np.abs(history - history[0]) > threshold

    np.testing.assert_allclose(stepper.fields()[2], history[-1], atol=2e-6)
    np.testing.assert_allclose(stepper.peaks(), history.max(axis=0), atol=2e-6)
    np.testing.assert_allclose(stepper.traces(), history[:, *probes.T].T, atol=2e-6)
    np.testing.assert_array_equal(stepper.events(), np.where(moved.any(0), moved.argmax(0), -1))
    assert not stepper.drained()


@pytest.mark.parametrize(("kernel", "devices"), [("plain", 2), ("multistep", 3)])
def test_strips_give_what_one_device_gives(device, kernel, devices):
    problem, steps = rough_sea(41, 50, periodic=devices == 3), 40
    record_plan = RecordPlan(np.array([[40, 3], [20, 3], [19, 3], [0, 49]]), 0.35, steps)
    shape = default_kernel_shape(device.info, problem.depth.shape, kernel, "single")
    one, several = (
        advanced(device, problem, shape, steps, count, record_plan) for count in (1, devices)
    )
    for result in Stepper.fields, Stepper.peaks, Stepper.traces, Stepper.events:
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
    problem = rough_sea(rows, columns, seed, edges, periodic)
    shape = default_kernel_shape(cpu.info, problem.depth.shape, kernel, "single")
    np.testing.assert_allclose(
        advanced(cpu, problem, shape, steps).fields(), evolve(problem, steps), atol=2e-6
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.slow
def test_a_lake_at_rest_stays_exactly_at_rest(device, kernel):
    rough = rough_sea(30, 50)
    lake = dataclasses.replace(rough, depth=100 * rough.depth, surface=0 * rough.surface, dt=3.0)
    shape = default_kernel_shape(device.info, lake.depth.shape, kernel, "single")
    record_plan = RecordPlan(np.empty((0, 2), int), 0.01, 1000)
    assert not advanced(device, lake, shape, 1000, record_plan=record_plan).fields().any()


@pytest.mark.parametrize(
    ("file", "defines"),
    [
        ("most_sweep.cl", {"BY": 4, "TILED": 0, "CELLS": 1, "DOUBLE": 0}),
        ("most_sweep.cl", {"BY": 4, "TILED": 1, "CELLS": 1, "DOUBLE": 1}),
        ("most_march.cl", {"STEPS": 1, "CELLS": 4, "DOUBLE": 0}),
        ("most_march.cl", {"STEPS": 4, "CELLS": 4, "DOUBLE": 0, "BX": 64}),
        ("most_march.cl", {"STEPS": 2, "CELLS": 2, "DOUBLE": 1}),
        ("most_march.cl", {"STEPS": 4, "CELLS": 2, "DOUBLE": 1, "RECORD": 0}),
        (
            "most_march.cl",
            {"STEPS": 6, "CELLS": 4, "DOUBLE": 0, "BX": 64, "NORTHWARD": 0, "RECORD": 0},
        ),
        ("most_wrap.cl", {"CELLS": 1, "DOUBLE": 0}),
        ("most_start.cl", {"CELLS": 1, "DOUBLE": 0, "NOT_YET": -1, "HALO_CELL": -2}),
    ],
)
@pytest.mark.slow
def test_each_kernel_builds_as_cuda_in_its_own_precision(toolkit, file, defines):
    constants = {"BX": 128, "LANES": 1, "MARGIN": MARGIN, "NORTHWARD": 1, "RECORD": 1, **defines}
    ptx = compile_cuda(kernel_source("prelude.h") + kernel_source(file), constants, toolkit)
    # Four recorded steps a trip spill a few numbers, and are still faster than three.
    allowed = 32 if constants["RECORD"] and constants.get("STEPS") == 4 else 0
    assert max(used.spill_bytes for used in assemble(ptx, toolkit).resources.values()) <= allowed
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
        KernelShape(*arguments)
