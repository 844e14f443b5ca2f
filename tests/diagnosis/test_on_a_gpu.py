import csv
import math
import multiprocessing
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest

import labkit
from labkit.devices import host, open_device
from labkit.diagnosis.rules import RULES
from labkit.experiment import LiveRunner, Workbench
from labkit.experiment.examining import Examination
from labkit.meters import gathering, instruments
from labkit.meters.counters import Counters
from labkit.ui.panel.live import Live
from labkit.ui.viewpoint import CAUSE

pytestmark = pytest.mark.gpu
MODULE = "tests.diagnosis.test_on_a_gpu"
SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum"
NCU = [
    *map(SECTORS.format, ("ld", "st", "red", "atom")),
    *("memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"),
]
# The assembler drops this one's loads in the warps that store nothing, and PTX does not show that.
KNOWN_TO_DIFFER = [("triton_a_program_for_every_few_elements", 1)]
CORNERS = """#include <cuda_pipeline.h>
__device__ __noinline__ float fetch(const float *from, int at) {
    return from[at];
}
__global__ void k(const float *a, float *out) {
    __shared__ __align__(16) float tile[2048];
    int t = threadIdx.x;
    for (int j = 0; j < 2; j++) __pipeline_memcpy_async(tile + 4 * t + 1024 * j, a + 4 * t, 16);
    __pipeline_commit(); __pipeline_wait_prior(0); __syncthreads();
    float sum = fetch(a, 8 * t) + fetch(tile, 8 * t), x = 0;
    asm("{ .reg .pred p; setp.lt.u32 p, %1, 8; @p ld.global.f32 %0, [%2]; }" : "+f"(x) : "r"(t % 32), "l"(a + t));
    out[t] = sum + x;
}"""  # noqa: E501


@pytest.fixture
def counters_allowed():
    if reason := instruments.problem(Counters, open_device("cuda")):
        pytest.skip(reason)


@lru_cache(maxsize=1)
def pair(name):
    from tests.diagnosis.pairs import pairs

    return pairs()[name].make()


def test_predicates_copies_generic_addresses_and_calls_are_counted():
    a, t = np.random.default_rng(0).random(2048, np.float32), np.arange(256)
    right = a[8 * t] + a[8 * t % 1024] + a[t] * (t % 32 < 8)
    arguments = {"a": a, "out": np.zeros(256, np.float32)}
    mine = labkit.kernel(
        CORNERS, arguments, {"b": [256]}, block="b", grid=1, reference={"out": right}
    )
    (evidence,) = labkit.sweep(mine, diagnose=True).evidence.values()
    assert (evidence.missing, evidence.unprobed) == ({}, [])
    counted = {
        (each.number, each.space, each.operation): (
            each.requests,
            each.lanes,
            each.cost,
            each.ideal,
        )
        for each in evidence.accesses
    }
    assert counted.pop((8, "global", "load")) == (16, 512, 256, 256)
    assert counted == {
        (3, "global", "load"): (8, 256, 256, 32),
        (3, "shared", "load"): (8, 256, 64, 8),
        (8, "shared", "store"): (16, 512, 64, 64),
        (11, "global", "load"): (8, 64, 8, 8),
        (12, "global", "store"): (8, 256, 32, 32),
    }


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("unpadded_tile", "bank_conflicts"),
        ("opencl_naive_transpose", "uncoalesced"),
        ("numba_floor_division", "slow_instructions"),
        ("triton_columns", "uncoalesced"),
    ],
)
def test_a_fault_is_found_in_each_language_and_kept_in_a_file(name, cause, tmp_path):
    path = tmp_path / "why.jsonl"
    live = labkit.diagnose(pair(name), {"SLOW": 1}, False, out=path)
    stored = labkit.diagnose(path, {"SLOW": 1})
    assert live.findings == stored.findings
    # Other tests may share the GPU, and stretch the time until the fault seems to cost nothing.
    noticed = filter(None, (rule(stored._verdict.costs) for rule in RULES))
    found = next(each for each in noticed if each.cause == cause)
    assert "fault" in stored._verdict.evidence.text_at(found.file, found.line)


def test_a_counter_by_name_is_a_metric_and_an_unknown_one_is_refused(counters_allowed):
    name, mine = SECTORS.format("st"), pair("columns_first")
    frame = labkit.sweep(mine, counters=[name]).frame.sort_values("SLOW")
    assert frame[name].tolist() == pytest.approx([4096**2 / 8, 4096**2], rel=0.01)
    with pytest.raises(labkit.LabError, match="lacks one of the counters nonsense"):
        labkit.sweep(mine, counters="nonsense")


def test_sampling_puts_the_time_on_the_slow_line(counters_allowed):
    verdict = labkit.diagnose(pair("powers"), {"SLOW": 1}, True)._verdict
    assert verdict.sampled
    assert verdict.line_shares["kernel.cu", 6] > 0.6


def test_a_live_panel_diagnoses_an_opened_cell_and_a_sweep_of_causes():
    with closing(Live("k", LiveRunner(pair("unpadded_tile")), {})) as live:
        live.measure({"SLOW": 1}, False)
        assert not live.results.evidence
        assert live.lacks({"SLOW": 1}, True)
        live.measure({"SLOW": 1}, True)
        assert not live.lacks({"SLOW": 1}, True)
        list(live.sweep(replace(live.first_viewpoint({}, []), metrics=[CAUSE])))
        assert [live.results.evidence[(slow,)].probed for slow in (0, 1)] == [True, True]


def launches():
    """Of the pairs that ncu can see, which are all but OpenCL's."""
    from tests.diagnosis.pairs import pairs

    return [(name, slow) for name in pairs() if not name.startswith("opencl") for slow in (0, 1)]


def probed(launch):
    """Its sectors of global memory, and its bank conflicts."""
    name, slow = launch
    gathering.MOST_MS = math.inf  # the other processes stretch its time
    examination = Examination(pair(name), Workbench(open_device("cuda")), {"SLOW": slow}, None)
    accesses = examination.evidence(False, False).accesses
    return (
        sum(each.cost for each in accesses if each.space == "global"),
        sum(each.cost - each.ideal for each in accesses if each.space == "shared"),
    )


def profiled():
    """The same for every launch, by ncu."""
    options = ["--csv", "--print-units=base", "--clock-control=none", "--profile-from-start=off"]
    command = ["ncu", *options, f"--metrics={','.join(NCU)}", sys.executable, "-m", MODULE]
    output = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])
    read = defaultdict(Counter)
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        value = row["Metric Value"].replace(",", "").partition(" ")[0]
        read[row["ID"]][row["Metric Name"]] = float(value) if value[:1].isdigit() else 0
    return [(sum(r[n] for n in NCU[:4]), r[NCU[4]] - r[NCU[5]]) for r in read.values()]


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_probed_sectors_and_conflicts_are_within_5_percent_of_ncu(counters_allowed):
    with ProcessPoolExecutor(host.cores(), multiprocessing.get_context("spawn")) as pool:
        ours = list(pool.map(probed, launches(), chunksize=2))
    rows = list(zip(launches(), ours, profiled(), strict=True))
    print(*rows, sep="\n")
    misses = [launch for launch, ours, theirs in rows if ours != pytest.approx(theirs, rel=0.05)]
    assert [each for each in misses if each not in KNOWN_TO_DIFFER] == []


if __name__ == "__main__":  # as ncu runs it
    from cupy.cuda import profiler

    for name, slow in launches():
        bench = Workbench(open_device("cuda"), bare=True)
        case = pair(name).prepare(bench, {"SLOW": slow})
        case.reset()
        bench.device.synchronize()
        profiler.start()
        case.run()
        bench.device.synchronize()
        profiler.stop()
