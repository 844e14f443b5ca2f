import operator
import random

import mpmath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.devices.ptx import compile_cuda
from labkit.devices.source import kernel_source
from labkit.errors import LabError
from labkit.experiment import Workbench
from labkit.workloads.precision import calculate
from labkit.workloads.precision.experiment import PrecisionExperiment

EXACT = {
    "add": operator.add,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "sqrt": lambda a, _: mpmath.sqrt(a),
}
DIGITS = {"single": 6, "double-single": 13, "double": 15, "double-double": 30}


@pytest.mark.parametrize("operation", EXACT)
@pytest.mark.parametrize("precision", DIGITS)
def test_arithmetic_agrees_with_mpmath(device, precision, operation):
    draw = random.Random(1)
    a, b = (
        [f"{draw.randrange(10**39, 10**40)}e{draw.randrange(-46, -33)}" for _ in range(301)]
        for _ in range(2)
    )
    found = calculate(
        operation, a, None if operation == "sqrt" else b, precision=precision, device=device
    )
    with mpmath.workdps(60):
        worst = max(
            abs(mpmath.mpf(str(got)) / EXACT[operation](mpmath.mpf(x), mpmath.mpf(y)) - 1)
            for got, x, y in zip(found, a, b, strict=True)
        )
    assert 10.0 ** -(DIGITS[precision] + 3) < worst < 10.0 ** -DIGITS[precision]


@given(st.integers(-(2**100), 2**100), st.integers(-(2**100), 2**100), st.booleans())
def test_double_double_adds_100_bit_integers_exactly(device, a, b, cancelling):
    b = b % 1000 - a if cancelling else b
    assert calculate("add", [a], [b], device=device) == [a + b]


def test_the_root_of_zero_is_zero(device):
    assert calculate("sqrt", [0, 4], device=device) == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("divide", [1, 2], [1, 0]), r"divide\(2, 0\), at place 1, has no finite"),
        (("sqrt", [-1]), r"sqrt\(-1\)"),
        (("add", ["one"], [1]), "'one' is not a number"),
        (("add", ["1e400"], [1]), "not a finite float64"),
        (("add", [1, 2], [1]), "as many of each"),
        (("add", [1]), "take two"),
        (("subtract", [1], [1]), "unknown operation"),
    ],
)
def test_bad_input_is_refused(cpu, arguments, message):
    with pytest.raises(LabError, match=message):
        calculate(*arguments, device=cpu)


@pytest.mark.parametrize(
    ("precision", "operation"),
    [
        ("single", "sqrt"),
        ("double-single", "add"),
        ("double", "multiply"),
        ("double-double", "divide"),
    ],
)
def test_the_experiment_checks_its_chains(device, precision, operation):
    config = {"precision": precision, "operation": operation, "chains": 2}
    case = PrecisionExperiment().prepare(Workbench(device), config)
    case.run()
    assert case.check() is None
    assert DIGITS[precision] < case.measurements()["digits"] < DIGITS[precision] + 2
    case.poison()
    assert "wrote nothing" in case.check()


def test_cuda_may_fuse_no_product():
    pytest.importorskip("cuda.bindings.nvrtc")
    defines = {"REAL": "float", "DOUBLE": 0, "WORDS": 2, "LANES": 1, "CHAINS": 1, "DEPTH": 1}
    source = kernel_source("prelude.h") + kernel_source("precision.cl")
    ptx = compile_cuda(source, defines | {"OPERATION": "step_multiply"}, (9, 0))
    assert "mul.rn.f32" in ptx
    assert "mul.f32" not in ptx
    assert "add.f32" not in ptx
