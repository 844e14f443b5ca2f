"""C source as people really have it."""

import itertools

import ml_dtypes
import numpy as np
import pyopencl as cl
import pytest

import labkit
from labkit.devices import open_device
from labkit.errors import LabError
from tests.custom.conftest import X, spelt, statuses_of, trials_of

ONE = {"block": 1, "grid": 1}
PAIR = np.dtype([("count", "i4"), ("weight", "f8")], align=True)


@pytest.mark.slow
def test_several_files_headers_options_and_defines(device, tmp_path):
    (tmp_path / "other place").mkdir()
    (tmp_path / "other place" / "far.h").write_text("#define FAR (10 * IN_HEADER)\n")
    (tmp_path / "near.h").write_text(
        "#include <far.h>\ntypedef float real;\n#define K __kernel void"
    )
    (tmp_path / "near.h").write_text(spelt((tmp_path / "near.h").read_text(), device))
    (tmp_path / "one.c").write_text('#include "near.h"')
    body = """#if IN_HEADER
        K k(__global real *y, real a) { *y = a + FAR + OPTION + EXTRA + BROKEN; }
        #else
        K k(int other) {}
        #endif"""
    (tmp_path / "two.c").write_text(spelt(body, device))
    experiment = labkit.kernel(
        [tmp_path / "one.c", tmp_path / "two.c"],
        {"y": np.zeros(1, np.float32), "a": 0.5},
        {"IN_HEADER": [1, 2], "step": [100, 200], "BROKEN": [0, "oops"]},
        **ONE,
        include=tmp_path / "other place",
        options=lambda step: f"-D OPTION={step}",
        defines={"EXTRA": "(500 + 500)"},
        reference=lambda IN_HEADER, step: {"y": [1000.5 + 10 * IN_HEADER + step]},
    )
    assert statuses_of(experiment, device, {"BROKEN": 0}) == ["ok"] * 4
    (broken,) = trials_of(experiment, device, {"BROKEN": "oops", "IN_HEADER": 1, "step": 100})
    assert "two.c:2" in broken.message or "two.c(2)" in broken.message, broken.message
    before = experiment.kernel_hash()
    (tmp_path / "other place" / "far.h").write_text("#define FAR (10 * IN_HEADER) // the same\n")
    assert experiment.kernel_hash() == before
    (tmp_path / "other place" / "far.h").write_text("#define FAR 0\n")
    assert experiment.kernel_hash() != before
    assert statuses_of(experiment, device, {"BROKEN": 0, "IN_HEADER": 1, "step": 100}) == ["wrong"]


@pytest.mark.parametrize(
    ("default", "parameter", "right"),
    [("#define V 7", "V", None), ("enum { V = 7 };", "V", None), ("#define V 7", "other", 7)],
)
@pytest.mark.slow
def test_defaults_for_running_without_a_tuner_give_way_only_to_parameters(
    device, default, parameter, right
):
    source = f"#ifndef kernel_tuner\n{default}\n#endif\n"
    source += "__kernel void k(__global int *y, int n) { *y = V; }"
    experiment = labkit.kernel(
        spelt(source, device),
        {"y": np.zeros(1, np.int32), "n": parameter},
        {parameter: [1, 2]},
        **ONE,
        reference=lambda n: {"y": [right or n]},
    )
    assert statuses_of(experiment, device) == ["ok", "ok"]


def test_a_parameter_named_like_a_variable_works_or_says_why_not(device):
    source = spelt(
        "__kernel void k(__global int *y, int n) { int tx = 0, bx = 1; y[tx] = n + bx; }", device
    )

    def made(n):
        arguments, parameters = {"y": np.zeros(1, "i4"), "n": n}, {"bx": [1, 2], "n": [5]}
        return labkit.kernel(
            source, arguments, parameters, block="bx", grid=1, reference={"y": [6]}
        )

    assert statuses_of(made("n"), device) == ["ok", "ok"]
    with pytest.raises(LabError, match="declares a variable called n, so the parameter"):
        made(5)


@pytest.mark.slow
def test_structs_and_vectors_in_arrays_and_by_value(device):
    source = """typedef struct { int count; double weight; } Pair;
        __kernel void k(__global Pair *pairs, Pair step, __global const float4 *v, float2 by) {
            int i = get_global_id(0);
            pairs[i].count += step.count + V;
            pairs[i].weight += step.weight * v[i].w * by.y; }"""
    pairs, v = np.zeros(5, PAIR), X[:20].reshape(5, 4)
    right = np.array([(2, 1.5 * w) for w in v[:, 3]], PAIR)
    arguments = {
        "pairs": pairs,
        "step": np.array((2, 0.5), PAIR)[()],
        "v": v,
        "by": np.float32([0, 3]),
    }
    experiment = labkit.kernel(
        spelt(source, device),
        arguments,
        {"V": [0, 1]},
        block=5,
        grid=1,
        reference={"pairs": right},
        rtol=1e-6,
    )
    sound, faulty = trials_of(experiment, device)
    assert sound.status == "ok"
    assert faulty.message.startswith("pairs.count: 5 of 5")


def test_several_local_arguments_and_a_launch_line_that_runs_as_pasted(cpu):
    source = """kernel void k(local int *a, global half *y, local float *b, long n, float s) {
        a[V] = n; b[V] = s; vstore_half(a[V] * b[V], 0, y); }"""
    arguments = {"y": np.zeros(1, np.float16), "n": 3, "s": lambda V: V / 2}
    experiment = labkit.kernel(
        source,
        arguments,
        {"V": [3], "W": ["a b;"]},
        **ONE,
        shared_bytes=(16, "4 * V + 4"),
        reference={"y": [4.5]},
        defines={"UNUSED": lambda W: W},
    )
    assert statuses_of(experiment, cpu) == ["ok"]
    line, y = experiment.launch({"V": 3, "W": "a b;"}).line, cpu.zeros(1, np.float16)
    assert line.endswith("build with -DV=3 '-DUNUSED=a b;'")
    program = cl.Program(cpu.context, source).build("-DV=3")
    exec(line, {"np": np, "cl": cl, "program": program, "queue": cpu.queue, "y": y.handle, "n": 3})
    assert cpu.download(y) == 4.5


TEMPLATED = """#include <cub/block/block_reduce.cuh>
#include <cuda/std/functional>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
namespace sums {
__constant__ float weights[4];
template <typename Number, int THREADS>
__global__ void __launch_bounds__(THREADS) total(const Number *x, const __nv_fp8_e4m3 *e, float *y,
                                                 __nv_bfloat16 scale) {
    extern __shared__ float large[];
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ typename Reduce::TempStorage storage;
    large[20000 + threadIdx.x] = float(x[threadIdx.x]) * float(e[0]) * weights[N] * float(scale);
    float sum = Reduce(storage).Sum(large[20000 + threadIdx.x]);
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("wgmma.fence.sync.aligned;");
#endif
    if (!threadIdx.x) *y = sum;
}
}"""


def templated(x=None, **options):
    x = X[:128].astype(ml_dtypes.bfloat16) if x is None else x
    e = np.array([1.5], ml_dtypes.float8_e4m3fn)
    return labkit.kernel(
        TEMPLATED,
        {"x": x, "e": e, "y": np.zeros(1, np.float32), "scale": 2},
        {"THREADS": [128], "N": [1, 3]},
        entry="sums::total<__nv_bfloat16, THREADS>",
        block="THREADS",
        grid=1,
        shared_bytes=100_000,
        constant={"sums::weights": np.float32([9, 1, 9, 3])},
        reference=lambda x, N: {"y": [3 * N * x.astype(float).sum()]},
        options=["-std=c++17", "-O3", "-arch", "sm_90a", "-Xptxas -v", "--maxrregcount=64"],
        **options,
    )


@pytest.mark.slow
def test_templates_cub_and_narrow_types_compile_without_a_gpu(toolkit):
    experiment = templated()
    (row,) = experiment.compile("NVIDIA H100 80GB HBM3", {"N": 1}).itertuples()
    assert (row.status, row.spill_bytes, 0 < row.registers <= 64) == ("ok", 0, True)
    assert "wgmma.fence" in experiment.recipe({"THREADS": 128, "N": 1}).compile(toolkit).ptx
    with pytest.raises(LabError, match=r"`const __nv_bfloat16 \*x`, and got an array of float16"):
        templated(X[:128].astype(np.float16))


def test_errors_and_spills_are_seen_for_a_named_card(toolkit):
    source = """__global__ void k(float *x) {
        float v[60];
        for (int i = 0; i < 60; i++) v[i] = x[i * threadIdx.x];
        __syncthreads();
        for (int i = 0; i < 60; i++) x[i + threadIdx.x] = v[i];
        static_assert(MOST < 200, "too many"); }"""
    parameters, options = {"MOST": [24, 128, 255]}, lambda MOST: f"-maxrregcount={MOST}"
    frame = labkit.kernel(source, {"x": X}, parameters, **ONE, options=options).compile("T4")
    assert frame["status"].tolist() == ["ok", "ok", "compile_error"]
    assert frame["spill_bytes"][0] > 0 == frame["spill_bytes"][1]
    assert "kernel.cu(6)" in frame["message"][2]


@pytest.mark.gpu
def test_templates_constant_memory_and_narrow_types_run_and_are_traced():
    trials = trials_of(templated(), open_device("cuda"), trace=None)
    assert [(trial.status, "sm_efficiency" in trial.metrics) for trial in trials] == [
        ("ok", True)
    ] * 2


@pytest.mark.slow
def test_clblasts_gemm_runs_unedited(device, shared):
    folder, side = shared / "kernels" / "gemm_milo", 128
    files = [folder / "common.opencl", *(folder / f"xgemm_part{n}.opencl" for n in (1, 2, 3, 4))]
    cuda = device.info.backend == "cuda"
    a, b, c = np.random.default_rng(0).normal(size=(3, side, side)).astype(np.float32)
    sizes = dict.fromkeys("mnk", side)
    fixed = {
        "KWG": 32,
        "KWI": 2,
        "PRECISION": 32,
        **dict.fromkeys(["MDIMC", "NDIMC", "MDIMA", "NDIMB"], 8),
    }
    experiment = labkit.kernel(
        [folder / "cl_to_cuda.h", *files] if cuda else files,
        sizes | {"alpha": 2, "beta": 0.5, "a": a, "b": b, "c": c, "b_offset": 0, "c_offset": 0},
        fixed | {"MWG": 32, "NWG": 64, "VWM": [1, 4], "SA": [0, 1], "SB": 1},
        constraints=["MWG % (MDIMC * VWM) == 0"],
        block=("MDIMC", "NDIMC"),
        grid=(f"{side} // MWG", f"{side} // NWG"),
        defines=None if cuda else {"__global__": "__kernel"},
        reference={"c": 2 * b.T.astype(float) @ a + 0.5 * c},
    )
    assert [(trial.status, trial.message) for trial in trials_of(experiment, device)] == [
        ("ok", "")
    ] * 4


@pytest.mark.parametrize("values", [range(10**9), range(10**30), itertools.count()])
def test_a_huge_parameter_is_refused(values, monkeypatch):
    monkeypatch.setattr("labkit.experiment.table.MOST_ROWS", 1000)
    monkeypatch.setattr("labkit.api.definitions.MOST_ROWS", 1000)
    with pytest.raises(LabError, match="candidates at V, and the limit is"):
        labkit.function(len, {"x": X}, {"V": values})
