"""Reading real compilers' PTX, and making copies of it that assemble."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import labkit
from labkit.devices.ptx import assemble
from labkit.devices.source import files_in, kernel_file, kernel_source
from labkit.meters.gathering import spread_of
from labkit.meters.probes import rewriting
from labkit.meters.probes.accesses import memory_waits
from labkit.meters.probes.tally import Sites
from tests.meters.warp import Warp

HEAD = "__global__ void k(float *a) {\n int t = threadIdx.x;\n"


def sites_of(source, capability=(9, 0)):
    mine = labkit.kernel(source, {"a": np.zeros(1, "f")}, {"b": [32]}, block="b", grid=1)
    recipe = mine.recipe({"b": 32})
    made = recipe.compile(capability)
    return Sites(recipe.lined_ptx(capability), made.entry, mine.files()), made


def machine_code(made, folder):
    tools = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia/bin"
    (folder / "k.cubin").write_bytes(made.assembled.cubin)
    return subprocess.check_output([tools / "nvdisasm", "-c", folder / "k.cubin"], text=True)


def requests_of(sites):
    return [(t.instruction.place, t.space, t.operation, t.nbytes) for t in sites.requests]


def test_inlined_code_counts_at_the_innermost_line_of_the_users_own(toolkit, tmp_path):
    (tmp_path / "mine.h").write_text("\n__device__ float get(float *a, int i) { return a[i]; }\n")
    (tmp_path / "k.cu").write_text(
        f'#include <cuda/atomic>\n#include "mine.h"\n{HEAD}float x = get(a, t);\n'
        "cuda::atomic_ref<float, cuda::thread_scope_device>(a[0]).fetch_add(x, cuda::memory_order_relaxed); }"  # noqa: E501
    )
    found = requests_of(sites_of(tmp_path / "k.cu")[0])
    assert found[0] == (("mine.h", 2), "global", "load", 4)
    assert {(place, how) for place, _, how, _ in found[1:]} == {(("k.cu", 6), "atomic")}


def test_a_generic_address_is_probed_in_every_space(toolkit):
    source = f"{HEAD}__shared__ float s[32]; s[t] = t; a[t] = (t % 3 ? a : s)[31 - t]; }}"
    loads = [each for each in requests_of(sites_of(source)[0]) if each[2] == "load"]
    assert loads == [
        (("kernel.cu", 3), space, "load", 4) for space in ("global", "shared", "local")
    ]


def test_what_the_probes_do_not_know_is_reported(toolkit):
    sites, made = sites_of(f'{HEAD}asm("prefetch.global.L2 [%0];" :: "l"(a)); a[t] = __expf(t); }}')
    assert sites.compiled.unprobed == ["prefetch.global.L2"]
    newer = Sites(made.ptx.replace("ex2.approx", "novel.approx"), made.entry, {})
    assert any(name.startswith("novel.approx") for name in newer.compiled.unprobed)


@pytest.mark.parametrize(
    "statement",
    [
        *("atomicAdd(o, x)", "a[t] = atomicAdd(o, x)", "atomicMax(o, x)", "a[t] = atomicMax(o, x)"),
        *("atomicOr(o + blockIdx.x, x)", "atomicExch(o, x)", "atomicAdd(a, 1.f)"),
        *("atomicAdd((unsigned long long *)o, x)", "atomicAdd((unsigned long long *)o, 1)"),
        *("atomicAdd(o + o[0], x)", "atomicAdd(o + x, 1)", "atomicAdd(o + t / 32, x)"),
        *("if (x > 3) atomicAdd(o, x)", "a[t] = atomicCAS(o, 0, x)"),
        "for (int j = 0; j < gridDim.x; j++) atomicAdd(o + j, x)",
        "for (int j = 0; j < x; j++) atomicAdd(o + j, x)",
        "__shared__ int s; atomicAdd(&s, x); __syncthreads(); a[t] = s",
    ],
)
def test_atomics_are_combined_as_in_the_machine_code(toolkit, tmp_path, statement):
    sites, made = sites_of(f"{HEAD}int *o = (int *)a, x = o[t]; {statement}; }}")
    theirs = "VOTE" in machine_code(made, tmp_path)  # to choose the lane that acts for the warp
    assert {each.combined for each in sites.requests if each.operation == "atomic"} == {theirs}


@pytest.mark.parametrize(("width", "wide_loads"), [(32, 8), (34, 0), (33, 0)])
def test_shared_loads_are_joined_as_in_the_machine_code(toolkit, tmp_path, width, wide_loads):
    """It also holds a user's kernel to the code that nvcc would give."""
    sites, made = sites_of(
        f"{HEAD}__shared__ float s[32][{width}]; s[threadIdx.y][t] = a[t]; __syncthreads();\n"
        "float x = 0; for (int j = 0; j < 32; j++) x += s[threadIdx.y][j]; a[t] = x; }"
    )
    listed = machine_code(made, tmp_path)
    theirs = Counter(int(bits or 32) // 8 for bits in re.findall(r"\bLDS\.?(\d*) ", listed))
    assert (
        Counter(each[3] for each in requests_of(sites) if each[1:3] == ("shared", "load")) == theirs
    )
    assert theirs[16] == wide_loads


@pytest.mark.parametrize(
    ("body", "round_trips"),
    [
        ("a[t] = a[t + 32] + a[t + 64] + a[t + 96];", 1),
        ("a[t] = a[(int)a[(int)a[t]]];", 3),
        ("a[t] = a[t + 32]; a[t + 64] = a[blockIdx.x];", 2),
    ],
)
def test_loads_that_can_travel_together_are_one_wait(toolkit, body, round_trips):
    assert len(list(memory_waits(sites_of(f"{HEAD}{body} }}")[0].module.kernel))) == round_trips


@pytest.mark.parametrize("capability", [(7, 5), (8, 6), (9, 0)])
@pytest.mark.parametrize("name", ["too_few_registers", "numba_histogram", "triton_few_programs"])
@pytest.mark.slow
def test_probed_copies_assemble_and_fit_the_largest_block(toolkit, name, capability):
    from tests.diagnosis.pairs import pairs

    mine = pairs()[name].make()
    recipe = mine.recipe({"SLOW": 0})
    entry = recipe.compile(capability).entry
    sites = Sites(recipe.lined_ptx(capability), entry, mine.files())
    counting = rewriting.with_counts(sites.module, sites.requests, 1024)
    assert counting.count("call labkit_access") == len(sites.requests) > 0
    for copy in (counting, rewriting.with_waits(sites.module, 1024)):
        registers = assemble(copy, capability).resources[entry].registers
        assert registers <= 64 or re.search(r"\.(req|max)ntid (128|256)", copy)


def test_a_tally_becomes_the_evidence_of_each_line(toolkit):
    sites, lanes = sites_of(f"{HEAD}a[t * 16] = 1; }}")[0], np.arange(32)
    warp = Warp()
    for warp.sm in range(3):
        warp.call("labkit_block", 0, 1)
        warp.call("labkit_access", 1, 2**40 + 2048 * warp.sm + 64 * lanes, 1, 2, 0)
    evidence = sites.counted(np.array(warp.words(len(sites)), np.uint64))
    (access,) = evidence.accesses
    assert (access.number, access.requests, access.cost, access.ideal) == (3, 3, 96, 12)
    assert (access.span, access.sample) == (4096, (64 * lanes).tolist())
    assert evidence.footprint["store"] == [96 * 32, 12 * 32]
    assert {(line.runs, line.lanes) for line in evidence.lines} == {(3, 32)}


def test_the_spread_counts_the_blocks_at_work_in_each_slice():
    start = np.random.default_rng(0).integers(0, 3000, 500)
    end = np.minimum(start + np.random.default_rng(1).integers(0, 2000, 500), 4000)
    start[0], end[0] = 0, 4000
    ticks = np.arange(4000)[:, None]
    right = ((start <= ticks) & (ticks < end)).sum(axis=1).reshape(40, -1).mean(axis=1)
    assert spread_of(start, end).running == pytest.approx(right, abs=0.051)


def test_pasted_files_come_apart_with_their_lines_in_place():
    for name, text in files_in({"tree_walk.cl": kernel_source("tree_walk.cl")}).items():
        right = re.sub(r'(?m)^#include ".*', "", kernel_file(name).read_text())
        assert text.rstrip() == right.rstrip()
