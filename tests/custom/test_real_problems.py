"""Problems of several sizes, the kinds of reference, metrics, baselines, and any callable."""

import warnings

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labkit
from labkit.custom.expressions import Expression
from labkit.devices import find_device, open_device
from labkit.errors import LabError
from tests.custom.conftest import X, spelt, statuses_of, trials_of

SCALED = """__kernel void k(__global const float *x, __global float *y, int n) {
    int i = get_global_id(0);
    if (0 < i && i < n) y[i] = 2 * x[i] + (V == 2); }"""


def arrays_of(n):
    return {"x": np.random.default_rng().random(n, np.float32), "y": np.zeros(n, "f4"), "n": n}


def scaled(device, arguments=arrays_of, **options):
    parameters = {"n": [10, 300], "V": [0, 1, 2]}
    return labkit.kernel(
        spelt(SCALED, device), arguments, parameters, block=32, threads="n", **options
    )


@pytest.fixture
def host():
    return open_device(find_device(None, ["host"]))


EACH = {"x": lambda n: X[:n], "y": lambda n: np.zeros(n, "f4"), "n": "n"}


@pytest.mark.parametrize(
    "options",
    [
        {"reference": lambda x: {"y": np.r_[0, 2 * x[1:]]}},
        {"reference": lambda n: {"y": np.r_[0, 2 * X[1:n]]}, "arguments": EACH},
        {"reference": {"V": 0}},
        {"reference": {"V": 0}, "outputs": ["y"]},  # of which y[0] is never written
        {"check": lambda x, y: np.testing.assert_allclose(y[1:], 2 * x[1:])},
        {"check": lambda x, y, n: np.allclose(y[n - 1], 2 * x[n - 1])},
    ],
    ids=["function", "each", "configuration", "border", "assertion", "truth"],
)
@pytest.mark.slow
def test_arrays_and_their_reference_follow_the_size(device, options):
    experiment = scaled(device, **options)
    assert statuses_of(experiment, device) == ["ok", "ok", "wrong"] * 2
    assert experiment.sizes == ("n",)


def test_own_metrics_and_a_baseline(cpu):
    numpy = labkit.function(lambda x: 2 * x, {"x": lambda n: X[:n]}, {"n": [10]}, name="NumPy")
    metrics = {
        "items/s": "1000 * n / time",
        "both": lambda of_baseline, V: of_baseline + V,
        "w": "power",
    }
    experiment = scaled(cpu, metrics=metrics, baseline=numpy, constraints=["V < 2 and n > 10"])
    first, second = (trial.metrics for trial in trials_of(experiment, cpu))
    assert second["items/s"] == pytest.approx(3e5 / second["time"], rel=1e-4)
    assert second["both"] == pytest.approx(second["of_baseline"] + 1, rel=1e-4)
    assert first["of_baseline"] * first["time"] == pytest.approx(
        second["of_baseline"] * second["time"], rel=1e-4
    )
    assert ("w" in first, experiment.metrics["items/s"].direction) == (False, "max")


def test_a_function_is_checked_by_its_arrays_or_by_what_it_returns(host):
    @numba.njit
    def double(x, y, extra):
        for i in range(len(x) + extra):
            y[i] = 2 * x[i]

    in_place = labkit.function(
        double, {"x": X, "y": X}, {"extra": [0, -1, 1]}, reference={"y": 2 * X}
    )
    sound, short, over = trials_of(in_place, host)
    assert (sound.status, sound.method["timed_by"], short.status) == ("ok", "wall clock", "wrong")
    assert "past the end of y" in over.message
    for reference in (np.sort(X), {"by": 1}, lambda x: np.sort(x)):
        returning = labkit.function(
            lambda x, by: np.sort(x)[::by], {"x": X}, {"by": [1, -1, 2]}, reference=reference
        )
        assert statuses_of(returning, host) == ["ok", "wrong", "wrong"]


@pytest.mark.slow
def test_a_library_call_needs_no_parameters():
    a = X[:100].reshape(10, 10)
    results = labkit.sweep(
        labkit.function(np.matmul, {"a": a, "b": a.T}, reference=a @ a.T, flops=2000)
    )
    assert results.frame[["status", "checked"]].to_numpy().tolist() == [["ok", True]]
    assert "gflops" in results.metrics


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_gpu_libraries_get_their_own_arrays_and_are_timed_by_events(library):
    module, a = pytest.importorskip(library), X[:900].reshape(30, 30)
    given = module.asarray(a).T if library == "cupy" else module.tensor(a).cuda().bfloat16().T
    experiment = labkit.function(
        lambda a, V: a @ a * V, {"a": given}, {"V": [1, 2]}, reference=a.T @ a.T
    )
    sound, faulty = trials_of(experiment, open_device("cuda"))
    assert (sound.status, faulty.status) == ("ok", "wrong"), sound
    assert sound.method["timed_by"] == "device events"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"rtol": 1e-6}, "the tolerances"),
        ({"reference": {"result": 2.01 * X}}, "the reference"),
        ({"arguments": {"x": X, "a": np.float32(3)}}, "the scalars"),
        ({"arguments": {"x": X[::-1], "a": np.float32(2)}}, "the input data"),
    ],
)
@pytest.mark.slow
def test_resuming_checks_again_when_anything_that_decides_a_verdict_changed(
    change, words, tmp_path
):
    usual = {"arguments": {"x": X, "a": np.float32(2)}, "reference": 2 * X, "rtol": 0.1}
    out, parameters = tmp_path / "run.jsonl", {"V": [0, 1, 2]}

    def sweep(selection, **options):
        made = labkit.function(
            lambda x, a, V: a * x * (1 + V / 100), parameters=parameters, **usual | options
        )
        return labkit.sweep(made, selection, out=out, repeats=1).frame.sort_values("V")

    first = sweep({"V": [0, 1]})
    with pytest.warns(UserWarning, match=f"^{words} changed"):
        again = sweep({"V": 2}, **change)
    assert again["V"].tolist() == [0, 1, 2]
    assert ("wrong" in set(again["status"])) == (words != "the reference")
    with warnings.catch_warnings(action="error"):
        assert sweep({}, **change)["status"].tolist() == again["status"].tolist()
        assert len(labkit.load(out)) == 3
    assert len(out.read_text().splitlines()) == 1 + len(first) + 3


OPERANDS = st.recursive(
    st.sampled_from(["a", "b", "3", "2.5"]),
    lambda inner: st.builds(
        "({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "<", "==", "and", "or"]), inner
    ),
)


@given(OPERANDS, st.integers(-9, 9), st.integers(1, 9))
def test_an_expression_means_what_it_does_in_python(text, a, b):
    text = f"[{text} // i % b for i in range(1, 4) if i != a]"
    assert Expression(text).at({"a": a, "b": b}) == eval(text, {"a": a, "b": b})


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "().__class__",
        "9 ** 9 ** 9",
        "1 << 10 ** 9",
        "list(range(10 ** 9))",
        "[0] * 10 ** 9",
        "[[0] * 99999 for i in range(9999)]",
        "[i for i in range(9999) for j in range(9999)]",
        "'%999999999d' % 1",
        "(" * 5000,
        "1 +",
    ],
    ids=lambda text: text[:30],
)
def test_an_expression_cannot_run_code_or_take_the_machine(text):
    with pytest.raises(LabError):
        Expression(text).at({})
