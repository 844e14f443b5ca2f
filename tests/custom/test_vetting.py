"""A winner is run under a sanitizer, which must name the line of a fault and blame nothing else."""

import os
import shutil
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labkit
from labkit.devices.corners import smaller_grid
from labkit.devices.ptx import assemble
from labkit.experiment import LiveRunner
from labkit.meters.jitter import add_jitter
from tests.custom.conftest import spelt
from tests.mutation.plant import mutated

pytestmark = pytest.mark.slow


@pytest.fixture
def vet(device):
    if device.info.backend == "opencl" and not shutil.which("oclgrind"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Oclgrind")

    def run(experiment, *variants, seconds=20):
        with closing(LiveRunner(experiment, device.info)) as runner:
            return [runner.vet({"V": variant}, seconds) for variant in variants]

    return run


def test_a_stray_read_and_a_race_are_found_with_their_lines(doubling, vet):
    body = """__local volatile float s[65]; int t = get_local_id(0);
        s[t] = x[min(i, n - 1 + (V == 1))];
        if (V == 2) s[64] = t;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < n) y[i] = 2 * s[t];"""
    sound, stray, racy = vet(doubling(body, 3), 0, 1, 2)
    assert (sound.status, stray.status, racy.status) == ("ok", "wrong", "wrong")
    assert "found no" in sound.method["vetted"]
    assert "did not finish" not in sound.method["vetted"]
    assert "read" in stray.message
    assert "at line 4 of kernel.c" in stray.message
    assert "race" in racy.message
    assert racy.message.endswith("if (V == 2) s[64] = t;")


def test_a_race_between_neighbours_is_found_in_a_launch_too_large_to_simulate(cpu, device, vet):
    if device is not cpu:
        pytest.skip("racecheck sees only shared memory")
    source = """__kernel void k(__global int *y, __global int *pairs) {
        int i = get_global_id(0), v = 0;
        for (int j = 0; j < 2000; j++) v += (i + j) % 2;
        y[i] = v;
        if (!get_local_id(0)) pairs[get_group_id(0) / (1 + V)] = i; }"""
    arguments = {"y": np.zeros(2**16, np.int32), "pairs": np.zeros(2**12, np.int32)}
    right = {"y": np.full(2**16, 1000)}
    experiment = labkit.kernel(
        source, arguments, {"V": [0, 1]}, block=16, threads=2**16, reference=right
    )
    sound, racy = vet(experiment, 0, 1, seconds=8)
    assert "of the 4,096 blocks, from both ends" in sound.method["vetted"]
    assert "data race at global memory, at line 5" in racy.message


@pytest.mark.parametrize(
    ("script", "words"), [(None, "Oclgrind is not installed (apt"), ("exit 3", "did not finish")]
)
def test_a_sanitizer_that_is_absent_or_fails_is_not_held_against_the_kernel(
    script, words, cpu, tmp_path, monkeypatch
):
    fake = tmp_path / "oclgrind"
    fake.write_text(f"#!/bin/sh\n{script}\n")
    fake.chmod(0o755)
    monkeypatch.setattr("shutil.which", lambda *_, **__: script and str(fake))
    source = "__kernel void k(__global int *y) { *y = V; }"
    experiment = labkit.kernel(
        source, {"y": np.zeros(1, "i4")}, {"V": [1]}, block=1, grid=1, reference={"y": [1]}
    )
    with closing(LiveRunner(experiment, cpu.info)) as runner:
        trial = runner.vet({"V": 1}, 5)
    assert trial.status == "ok"
    assert "more runs passed their check" in trial.method["vetted"]
    assert words in trial.method["vetted"]


def test_the_blocks_at_the_corners_believe_that_they_are_in_the_whole_grid(device):
    source = spelt("__kernel void k(__global int *y) { y[get_global_id(0)] = GROUPS; }", device)
    groups = "gridDim.x" if device.info.backend == "cuda" else "get_num_groups(0)"
    kernel, y = device.build_text(source, {"GROUPS": groups})["k"], device.zeros(20, np.int32)
    kernel.at_corners((10, 1, 1))(5, 2, y)
    assert device.download(y).tolist() == [10] * 6 + [0] * 10 + [10] * 4


@given(st.tuples(*[st.integers(1, 3000)] * 3), st.integers(1, 10**11))
def test_a_smaller_grid_keeps_neighbours_and_grows_to_the_whole(grid, blocks):
    smaller = smaller_grid(grid, blocks)
    assert all(min(whole, 2) <= side <= whole for side, whole in zip(smaller, grid, strict=True))
    assert smaller == grid or blocks / 2 < np.prod(smaller) <= max(blocks, 8)


@pytest.mark.parametrize("language", ["cuda", "numba"])
def test_warps_can_be_made_to_dawdle_at_the_start_and_after_each_barrier(language, toolkit):
    experiment = mutated(language, "histogram", 0)
    recipe = experiment.recipe({each.name: each.allowed[0] for each in experiment.parameters})
    shaken = add_jitter((made := recipe.compile(toolkit)).ptx)
    assert shaken.count("nanosleep") >= 3
    assert made.entry in assemble(shaken, toolkit).resources


@pytest.fixture
def vet_opencl(cpu, device, vet):
    if device is not cpu:
        pytest.skip("this is of Oclgrind")
    return vet


def test_a_kernel_with_a_constant_argument_is_vetted(vet_opencl):
    source = """__kernel void k(__global int *y, __constant int *table, __global int *last) {
        y[get_global_id(0)] = table[1];
        if (V) *last = get_global_id(0); }"""
    arguments = {"y": np.zeros(64, "i4"), "table": np.int32([3, 7]), "last": np.zeros(1, "i4")}
    right = {"y": np.full(64, 7)}
    experiment = labkit.kernel(source, arguments, {"V": [0, 1]}, block=16, grid=4, reference=right)
    sound, racy = vet_opencl(experiment, 0, 1)
    assert "Oclgrind found no races" in sound.method["vetted"]
    assert "data race" in racy.message


def swapping_sum(blocks):
    source = """void add(volatile __global uint *bits, float more) {
        uint seen;
        do seen = *bits;
        while (atomic_cmpxchg(bits, seen, as_uint(as_float(seen) + more)) != seen);
    }
    __kernel void k(__global float *total, __global float *spare) {
        if (get_global_id(0)) add((__global uint *)total, 0.5f);
        if (V == 1 && get_group_id(0) == 3) spare[0] = get_local_id(0);
        if (V == 2 && !get_global_id(0)) spare[0] = *total;
    }"""
    arguments = {"total": np.zeros(1, "f4"), "spare": np.zeros(64 * blocks, "f4")}
    right = {"total": [32 * blocks - 0.5]}
    return labkit.kernel(source, arguments, {"V": range(3)}, block=64, grid=blocks, reference=right)


def test_a_compare_and_swap_loop_is_no_race_and_hides_none(vet_opencl):
    sound, racy, early = vet_opencl(swapping_sum(4), 0, 1, 2)
    assert sound.status == "ok", sound.message
    assert sound.method["vetted"].endswith("unset values in the whole run.")
    assert "write-write data race at global memory, at line 8" in racy.message
    assert "read-write data race" in early.message


def test_blocks_that_ran_after_oclgrinds_last_report_do_not_count_as_covered(vet_opencl):
    (sound,) = vet_opencl(swapping_sum(128), 0)
    assert "of the 128 blocks" in sound.method["vetted"]


def test_a_check_that_raises_in_a_later_run_costs_only_its_configuration(doubling, vet):
    verdicts = [True]
    experiment = doubling("if (i < n) y[i] = 2 * x[i];", check=lambda y: verdicts.pop())
    (trial,) = vet(experiment, 0)
    assert trial.message.startswith("in repeated runs, your check raised IndexError")


def test_a_call_that_stops_the_check_for_unset_values_hides_no_race(doubling, vet_opencl):
    body = """__local volatile float last; float cosine, sine = sincos(0.f, &cosine);
        if (V) last = i;
        if (i < n) y[i] = 2 * x[i] * cosine + sine;"""
    sound, racy = vet_opencl(doubling(body), 0, 1)
    assert "found no races or accesses outside an array" in sound.method["vetted"]
    assert "data race at local memory, at line 4" in racy.message


def test_an_unset_value_in_a_tile_is_a_fault_only_if_it_is_used(doubling, vet_opencl):
    body = """__local float a[64], b[64]; __local volatile int last; int t = get_local_id(0);
        if (i < n) a[t] = x[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        b[63 - t] = 2 * a[t];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (V == 2 && i >= n) last = t;
        if (i < n) y[i] = b[63 - t] + (V == 1 ? as_int(b[0]) == 12345 : 0);"""
    sound, used, racy = vet_opencl(doubling(body, 3), 0, 1, 2)
    assert sound.method["vetted"].endswith("unset values in the whole run."), sound.message
    assert "uninitialized value written to global memory, at line 9" in used.message
    assert "data race at local memory, at line 8" in racy.message


def test_an_index_may_run_over_rows_but_not_out_of_the_array(doubling, vet_opencl):
    body = """float pair[2][2] = {0};
        pair[0][3] = x[min(i, n - 1)];
        float beyond = pair[0][3 + (V && i == n - 1)];
        if (i < n) y[i] = 2 * pair[1][1];"""
    sound, stray = vet_opencl(doubling(body), 0, 1)
    assert sound.method["vetted"].endswith("unset values in the whole run."), sound.message
    assert "a read outside an array, at line 5" in stray.message


def test_the_unused_part_of_a_vector_need_not_be_set(doubling, vet_opencl):
    body = """float4 p, sum = 0; p.xyz = x[min(i, n - 1)]; sum += p * 2;
        if (i < n) y[i] = sum.x + (V ? as_int(sum.w) == 12345 : 0);"""
    sound, used = vet_opencl(doubling(body), 0, 1)
    assert sound.method["vetted"].endswith("unset values in the whole run."), sound.message
    assert "uninitialized value written to global memory, at line 4" in used.message


def test_unset_values_that_are_too_many_to_follow_are_a_fault(doubling, vet_opencl):
    body = """__local int counts[64]; int t = get_local_id(0);
        for (int j = 0; j < 200; j++) counts[t] += j;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < n) y[i] = 2 * x[i] + (counts[t] == 12345);"""
    (trial,) = vet_opencl(doubling(body), 0)
    assert "uninitialized value written to local memory, at line 4" in trial.message


def test_local_memory_that_an_exchange_sets_is_not_blamed_and_hides_no_race(doubling, vet_opencl):
    body = """__local int a[64]; __local volatile int last; int t = get_local_id(0);
        atomic_xchg(a + 63 - t, 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (V) last = t;
        if (i < n) y[i] = a[t] * x[i];"""
    sound, racy = vet_opencl(doubling(body), 0, 1)
    assert "not checked for unset values: it cannot follow" in sound.method["vetted"]
    assert "data race at local memory, at line 6" in racy.message
