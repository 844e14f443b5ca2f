"""No faulty kernel is ok, and no sound one is blamed."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numba import cuda

import labkit
from labkit.custom.expected import Expected
from labkit.custom.guards import checksums
from labkit.errors import LabError
from labkit.experiment.checks import close, mismatch, mismatch_on_device
from tests.custom.conftest import X, spelt, statuses_of, trials_of

RIGHT = "if (i < n) y[i] = 2 * x[i];"


@pytest.mark.slow
def test_a_write_outside_names_the_array_and_how_far(doubling, device):
    faults = """if (V == 1 && i == n) y[i] = 2 * x[i];  // what lies past x, doubled
        if (V == 2 && i == 0) y[-3] = y[-7] = 0;
        if (V == 3 && i < 8) y[n + i] = x[n + i];
        if (V == 4 && i == 0) y[n + 50000] += x[0];"""
    trials = trials_of(doubling(f"{RIGHT}\n{faults}", 6), device)
    assert [trial.message for trial in trials] == [
        "",
        "it wrote past the end of y: 1 element, 1 outside its 1,000",
        "it wrote before the start of y: 2 elements, 3 to 7 outside its 1,000",
        "it wrote past the end of y: 8 elements, 1 to 8 outside its 1,000",
        "it wrote past the end of y: 1 element, 50,001 outside its 1,000",
        "",
    ]


def test_guards_keep_alignment_and_work_without_a_reference_for_odd_bytes(device):
    source = "__kernel void k(__global char *y) { y[6 + V] = 1; if ((size_t)y % 128) y[-1] = 1; }"
    experiment = labkit.kernel(
        spelt(source, device), {"y": np.zeros(7, np.int8)}, {"V": [0, 1]}, block=1, grid=1
    )
    sound, faulty = trials_of(experiment, device)
    assert (sound.status, sound.method["checked"], faulty.status) == ("ok", False, "wrong")


@pytest.mark.slow
def test_a_const_array_must_not_change_and_an_uncovered_one_gets_a_note(doubling, device):
    _, faulty = trials_of(
        doubling(f"{RIGHT} if (V && i == 5) ((__global float *)x)[i] = 9;"), device
    )
    assert faulty.message.startswith("it changed x, which is declared const: 1 of 1,000")
    source = spelt("__kernel void k(__global int *y, __global int *s) { *y = 1; *s = V; }", device)
    arguments = {"y": np.zeros(1, np.int32), "s": np.zeros(1, np.int32)}
    experiment = labkit.kernel(
        source, arguments, {"V": [0, 1]}, block=1, grid=1, reference={"y": [1]}
    )
    quiet, noted = trials_of(experiment, device)
    assert ("changed s" in quiet.message, noted.status, "changed s" in noted.message) == (
        False,
        "ok",
        True,
    )


@pytest.mark.parametrize(("kind", "dtype", "value"), [("int", "i4", -1), ("float", "f4", np.nan)])
@pytest.mark.slow
def test_an_unwritten_element_is_caught_whatever_it_should_hold(
    doubling, device, kind, dtype, value
):
    right = np.where(X > 0.5, 1, value).astype(dtype)
    word = "-1" if kind == "int" else "sqrt(-x[i])"
    body = f"if (i < n) {{ if (x[i] > 0.5f) y[i] = 1; else if (!V) y[i] = {word}; }}"
    experiment = doubling(body, y=right.copy(), kind=kind, reference={"y": right})
    assert statuses_of(experiment, device) == ["ok", "wrong"]


TYPES = ["?", "u1", "i2", "u4", "i8", "f2", "f4", "f8", "c8"]


@given(st.sampled_from(TYPES).flatmap(lambda t: arrays.arrays(t, 12)), st.sampled_from([None, 2]))
def test_no_poison_passes_for_any_reference(values, atol):
    expected = Expected.of(values, "y", values, None, None if values.dtype == bool else atol)
    poison = expected.poison()
    if poison is None:
        poison = np.full(values.nbytes, 0xFF, np.uint8).view(values.dtype)
    assert not close(poison, values, *expected.tolerances[0]).any()


def test_unset_local_memory_does_not_live_on_an_earlier_trial(doubling, device):
    body = """__local volatile float s[64]; int t = get_local_id(0); if (!V) s[t] = 0;
        if (i < n) y[i] = 2 * x[i] + s[t]; s[t] = 0;"""
    assert statuses_of(doubling(body), device) == ["ok", "wrong"]


@pytest.mark.slow
def test_an_overrun_past_the_guard_is_held_against_no_other_trial(doubling, cpu, device):
    if device is not cpu:
        pytest.skip("it is the CPU's heap that an overrun can spoil")
    body = f"{RIGHT} if (V == 2 && i == 0) for (int j = n; j < 1500000; j++) y[j] = 0;"
    frame = labkit.sweep(doubling(body, 5), device="cpu", timeout=20).frame
    assert frame.loc[frame["status"] != "ok", "V"].tolist() == [2]


@pytest.mark.parametrize("order", ["K", "F"])
def test_a_column_major_kernel_needs_its_order_and_is_told_so(device, order):
    a = np.asfortranarray(np.arange(12, dtype=np.float32).reshape(3, 4))
    source = """__kernel void k(__global const float *a, __global float *y) {
        int i = get_global_id(0); y[i] = a[i] + i / 3 + (V && i == 5); }"""

    def trials(**options):
        arguments, right = {"a": a, "y": np.zeros((3, 4), np.float32, "F")}, a + np.arange(4)
        made = labkit.kernel(
            spelt(source, device),
            arguments,
            {"V": [0, 1]},
            block=1,
            grid=12,
            reference={"y": right},
            **options,
        )
        return trials_of(made, device)

    assert 'order="K"' in trials()[0].message
    sound, faulty = trials(order=order)
    assert sound.status == "ok"
    assert "by up to 1; the first, [2, 1], is 11.0 and should be 10.0" in faulty.message


@cuda.jit
def copy_rows(a, out, extra):
    for column in range(a.shape[1] + extra):
        out[cuda.threadIdx.x, column] = a[cuda.threadIdx.x, min(column, a.shape[1] - 1)]


@pytest.mark.parametrize("where", ["simulator", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.slow
def test_numba_keeps_an_order_and_is_wrong_outside_an_array(where):
    a = np.asfortranarray(X[:12].reshape(3, 4))
    arguments = {"a": a, "out": np.zeros_like(a), "extra": "V"}
    experiment = labkit.kernel(
        copy_rows, arguments, {"V": [0, 1]}, block=3, grid=1, reference={"out": a}, order="K"
    )
    frame = labkit.sweep(experiment, device=where).frame.sort_values("V")
    assert frame["status"].tolist() == ["ok", "wrong"]


@pytest.mark.parametrize("residue", [0.0, 1e-17])
@pytest.mark.parametrize("nonzero", [1, 20_000])
def test_the_default_tolerance_follows_the_values_that_are_not_zero(nonzero, residue):
    right = np.full(300_001, residue)
    right[1 : 2 * nonzero : 2] = 0.9
    if residue and nonzero == 1:
        right[::1000] = 0.9
    expected = Expected.of(right, "y", right.astype(np.float32), None, None)
    assert expected.mismatch(expected.values + np.float32(1e-9), "y") is None
    assert expected.mismatch(expected.values + np.float32(1e-4), "y")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (0.5, "i4"),
        (300, "u1"),
        (-1, "u4"),
        (np.nan, "i4"),
        (1e5, "f2"),
        (1e40, "f4"),
        (1j, "f4"),
        (2, "?"),
    ],
)
def test_a_reference_that_the_type_cannot_hold_is_an_error(value, dtype):
    with pytest.raises(LabError, match=r"at \[1\], which an array of .* cannot hold"):
        Expected.of(np.array([1, value]), "y", np.zeros(2, dtype), None, None)


@pytest.mark.parametrize(
    "dtype", ["?", "i2", "u8", "f2", "f4", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_the_device_finds_the_differences_that_numpy_does(device, dtype):
    random = np.random.default_rng(0)
    expected = random.integers(0, 9, (37, 53)).astype(dtype)
    actual = np.where(random.random(expected.shape) < 0.01, np.zeros_like(expected), expected)
    found = mismatch_on_device(device, device.upload(actual), device.upload(expected))
    assert found == mismatch(actual, expected)
    assert found.startswith(f"{(actual != expected).sum()} of 1,961")


@given(st.integers(0, 70), st.integers(1, 70), st.integers(0, 159))
def test_a_checksum_sees_any_byte_of_its_span_and_no_other(cpu, begin, length, place):
    host = np.arange(160, dtype=np.uint8)
    changed = host ^ (np.arange(160) == place).astype(np.uint8)
    spans = [(cpu.upload(each), begin, begin + length) for each in (host, changed)]
    before, after = checksums(cpu, spans)
    assert (before != after) == (begin <= place < begin + length)


@pytest.mark.gpu
def test_a_kernel_that_is_right_only_the_first_time_is_wrong():
    source = "__device__ int runs; __global__ void k(int *y) { *y = 1 + V * runs++; }"
    experiment = labkit.kernel(
        source, {"y": np.zeros(1, "i4")}, {"V": [0, 1]}, block=1, grid=1, reference={"y": [1]}
    )
    frame = labkit.sweep(experiment).frame.sort_values("V")
    assert frame["status"].tolist() == ["ok", "wrong"]
