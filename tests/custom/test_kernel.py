import math

import numpy as np
import pytest
from numba import cuda, float32

import labkit
from labkit.errors import LabError

SAXPY = """
// kernel void not_this(void)
KERNEL void saxpy(GLOBAL float *y, GLOBAL const float *x, double a, long n) {
    long first = INDEX * ITEMS;
    for (long i = first; i < first + ITEMS && i < n - SKIP; i++)
        y[i] += a * x[i];
}"""
DIALECTS = {
    "opencl": {"KERNEL": "__kernel", "GLOBAL": "__global", "INDEX": "get_global_id(0)"},
    "cuda": {"KERNEL": "__global__", "GLOBAL": "", "INDEX": "(blockIdx.x*blockDim.x+threadIdx.x)"},
}


def saxpy(backend="opencl", n=1000, **changes):
    source = SAXPY
    for word, spelling in DIALECTS[backend].items():
        source = source.replace(word, spelling)
    x, y = np.random.default_rng(0).normal(size=(2, n)).astype(np.float32)
    options = {
        "code": source,
        "arguments": {"y": y, "x": x, "a": 2.5, "n": n},
        "parameters": {"bx": [32], "ITEMS": [1, 3], "SKIP": [0, 1]},
        "block": "bx",
        "threads": lambda ITEMS: math.ceil(n / ITEMS),
        "reference": lambda x, y, a: {"y": y + a * x},
        "flops": 2 * n,
    }
    return labkit.kernel(**options | changes)


def statuses(results, *names):
    return results.frame.set_index(list(names))["status"].to_dict()


@pytest.mark.slow
def test_an_in_place_kernel_is_restored_and_checked(device):
    results = labkit.sweep(saxpy(device.info.backend, 10**5), device=device.info.id)
    expected = {(1, 0): "ok", (3, 0): "ok", (1, 1): "wrong", (3, 1): "wrong"}
    assert statuses(results, "ITEMS", "SKIP") == expected
    assert results.frame["message"].str.contains(r"y: 1 of 100,000 .* \[99999\]").sum() == 2
    assert ("sm_efficiency" in results.metrics) == device.info.nvidia


def test_every_timed_run_starts_from_the_same_values(cpu):
    from labkit.experiment import Settings, Workbench
    from labkit.experiment.measure import measure

    experiment, workbench = saxpy(), Workbench(cpu)
    measure(experiment, workbench, {"bx": 32, "ITEMS": 1, "SKIP": 0}, Settings(repeats=5))
    assert workbench.keep("arrays", [], pytest.fail).resident.mismatch() is None


@pytest.mark.slow
def test_without_a_reference_results_are_unchecked():
    frame = labkit.sweep(saxpy(reference=None), {"ITEMS": 1}, device="cpu").frame
    assert frame["status"].tolist() == ["ok", "ok"]
    assert not frame["checked"].any()


@pytest.mark.slow
def test_a_compiler_error_costs_one_configuration_and_is_quoted():
    experiment = saxpy(parameters={"bx": 32, "ITEMS": 1, "SKIP": [0, "nonsense"]})
    results = labkit.sweep(experiment, device="cpu")
    assert statuses(results, "SKIP") == {0: "ok", "nonsense": "compile_error"}
    assert "undeclared identifier 'nonsense'" in results.frame["message"].sum()


@pytest.mark.slow
def test_dynamic_local_memory_and_integer_outputs():
    source = """kernel void reverse(global int *out, local int *tile) {
        int i = get_local_id(0);
        tile[i] = i; barrier(CLK_LOCAL_MEM_FENCE); out[i] = tile[n - 1 - i]; }"""
    experiment = labkit.kernel(
        source,
        {"out": np.zeros(8, np.int32)},
        {"n": [4, 8]},
        block="n",
        grid=1,
        shared_bytes=lambda n: 4 * n,
        outputs=["out"],
        reference={"out": np.arange(8)[::-1]},
    )
    assert statuses(labkit.sweep(experiment, device="cpu"), "n") == {4: "wrong", 8: "ok"}


@cuda.jit(device=True)
def inside(array, row, column):
    return row < array.shape[0] and column < array.shape[1]


def transposer(tile, flipped):
    @cuda.jit
    def transpose(a, out):
        shared = cuda.shared.array((tile, tile), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * tile, cuda.blockIdx.y * tile
        if inside(a, top + y, left + x):
            shared[y, x] = a[top + y, left + x]
        cuda.syncthreads()
        if inside(out, left + y, top + x):
            out[left + y, top + x] = shared[x, y] if flipped else shared[y, x]

    return transpose


def transpose(a, out):
    return labkit.kernel(
        transposer,
        {"a": a, "out": out},
        {"tile": [4, 8, 64], "flipped": [True, False]},
        block=("tile", "tile"),
        threads=a.shape[::-1],
        outputs="out",
        reference={"out": a.T},
    )


TRANSPOSED = {(4, True): "ok", (8, True): "ok", (4, False): "wrong", (8, False): "wrong"}


@pytest.mark.slow
def test_the_simulator_checks_and_gives_no_timings():
    a = np.random.default_rng(0).random((6, 10), np.float32)
    results = labkit.sweep(transpose(a, np.zeros((10, 6), np.float32)), device="simulator")
    assert statuses(results, "tile", "flipped") == TRANSPOSED
    assert results.metrics == []
    assert "no timings" in results.header.missing["time"]


@pytest.mark.slow
def test_the_simulator_refuses_a_large_launch():
    a = np.ones((200, 200), np.float32)
    frame = labkit.sweep(transpose(a, a), {"tile": 8}, device="simulator").frame
    assert frame["message"].str.contains("40,000 threads").all()


@pytest.mark.gpu
def test_numba_with_cupy_and_torch_arrays_counters_and_energy():
    torch = pytest.importorskip("torch")
    import cupy

    experiment = transpose(cupy.random.rand(1000, 3000, dtype="f"), torch.zeros(3000, 1000))
    results = labkit.sweep(experiment, counters=True, energy=True)
    assert statuses(results, "tile", "flipped") == TRANSPOSED
    ok = results.select({"flipped": True}).frame
    assert (ok["sm_efficiency_by"] == "counter").all()
    assert (ok["shared_bytes"] == 4 * ok["tile"] ** 2).all()
    assert ok["power"].between(20, 1500).all()


@pytest.mark.gpu
def test_energy_as_the_objective_turns_its_meter_on():
    experiment = saxpy("cuda", 2**24)
    tuned = labkit.tune(experiment, {"ITEMS": 1, "SKIP": 0}, objective="gflops_per_watt")
    frame = tuned.results.frame
    assert tuned.objective.direction == "max"
    assert frame["gflops_per_watt"].to_numpy() == pytest.approx(
        frame["gflops"] / frame["power"], rel=1e-3
    )


@pytest.mark.gpu
def test_numba_takes_scalars_and_more_dynamic_shared_memory_than_the_default():
    @cuda.jit
    def shifted(out, last, shift):
        shared = cuda.shared.array(0, float32)
        shared[last - cuda.threadIdx.x] = cuda.threadIdx.x
        cuda.syncthreads()
        out[cuda.threadIdx.x] = shared[last - 31 + cuda.threadIdx.x] + shift

    experiment = labkit.kernel(
        shifted,
        {"out": np.zeros(32), "last": lambda words: words - 1, "shift": 0.5},
        {"words": [32, 15_000, 10**6]},
        block=32,
        grid=1,
        shared_bytes=lambda words: 4 * words,
        reference={"out": 31.5 - np.arange(32)},
    )
    assert statuses(labkit.sweep(experiment), "words") == {32: "ok", 15_000: "ok", 10**6: "invalid"}


def test_the_winner_comes_as_a_launch_and_constants():
    plan = saxpy("cuda").launch({"bx": 32, "ITEMS": 3, "SKIP": 0})
    assert (plan.grid, plan.block, plan.constants) == (
        (11, 1, 1),
        (32, 1, 1),
        {"ITEMS": 3, "SKIP": 0},
    )
    assert plan.line == (
        "saxpy<<<dim3(11, 1, 1), dim3(32, 1, 1), 0>>>(y, x, a, n);"
        "  // build with -DITEMS=3 -DSKIP=0"
    )


def test_the_hash_follows_the_size_and_the_device_functions_used(monkeypatch):
    assert saxpy().kernel_hash() == saxpy().kernel_hash() != saxpy(n=999).kernel_hash()
    a = np.ones((2, 2), np.float32)
    before = transpose(a, a).kernel_hash()
    monkeypatch.setitem(globals(), "inside", cuda.jit(device=True)(lambda a, row, column: True))
    assert transpose(a, a).kernel_hash() != before


def test_a_constraint_is_quoted_in_its_own_words(cpu):
    space = saxpy(constraints=[lambda bx: bx > 1, lambda bx: bx < 9]).space(cpu.info)
    assert space.violation({"bx": 32, "ITEMS": 1, "SKIP": 0}) == "it breaks the rule: bx < 9"


ARGUMENTS = {"y": np.ones(2, np.float32), "x": np.ones(2, np.float32), "a": 2.5, "n": 2}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"block": "by"}, "in block: unknown parameter 'by'"),
        ({"grid": 4}, "either grid="),
        ({"constraints": [4]}, "a constraint is a function"),
        ({"reference": {"y": np.zeros(3)}}, r"shape \(1000,\), and its reference \(3,\)"),
        ({"reference": lambda y: {"y": y}}, "did nothing would pass"),
        ({"reference": {"z": 1}}, "unknown array 'z'"),
        ({"outputs": ["a"]}, "unknown array 'a'"),
        ({"arguments": {"y": np.ones(2)}, "reference": None}, "takes 4 arguments"),
        ({"arguments": ARGUMENTS | {"x": np.ones(2)}}, r"float \*x`, and got an array of float64"),
        ({"arguments": ARGUMENTS | {"n": np.ones(2)}}, "takes a number as `long n`"),
        ({"arguments": ARGUMENTS | {"x": 1.5}}, "takes an array as"),
        ({"arguments": ARGUMENTS | {"n": 1.5}}, "1.5 does not fit"),
        ({"parameters": {"b x": [1]}}, "named like a variable"),
        ({"parameters": {"bx": []}}, "one or more"),
        ({"code": "int main() {}"}, "no `__global__ void`"),
        ({"code": lambda y, x, a, n: None}, "has no @cuda.jit"),
    ],
)
@pytest.mark.slow
def test_a_bad_definition_names_the_cause(changes, words):
    with pytest.raises(LabError, match=words):
        saxpy(**changes)
