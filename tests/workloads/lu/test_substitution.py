import numpy as np
import pytest
import scipy.linalg
from hypothesis import example, given
from hypothesis import strategies as st

from labkit.devices import open_device
from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source
from labkit.workloads.lu.gpu.substitution import SHAPE, Substitution


def factored(n):
    random = np.random.default_rng(n)
    lu, _ = scipy.linalg.lu_factor(random.uniform(-1, 1, (n, n)).astype(np.float32))
    return lu, random.normal(size=(2, n)).astype(np.float32)


def assert_solves(device, lu, vectors):
    """By the residual in double precision, against the sizes of each equation's terms."""
    substitution = Substitution(device, device.upload(lu))
    lower, upper = np.tril(lu, -1) + np.eye(len(lu)), np.triu(lu).astype(float)
    for b in vectors:
        x = substitution.solve(b)
        terms = abs(lower) @ (abs(upper) @ abs(x))
        np.testing.assert_array_less(abs(lower @ (upper @ x) - b), 1e-5 * terms)


@given(st.integers(1, 700))
@example(128)
@example(129)
@example(1024)
def test_it_solves_with_both_triangles_again_and_again(device, n):
    assert_solves(device, *factored(n))


@pytest.mark.gpu
def test_it_ends_with_more_groups_than_the_gpu_holds():
    gpu = open_device("cuda")
    n = SHAPE["SIDE"] * gpu.info.limits.multiprocessors + 77
    lu = np.zeros((n, n), np.float32)
    lu.flat[:: n + 1], lu.flat[1 :: n + 1], lu.flat[n :: n + 1] = 1, -1, -1
    b = np.random.default_rng(0).integers(-1, 2, n)
    x = Substitution(gpu, gpu.upload(lu)).solve(b)
    np.testing.assert_array_equal(x, b.cumsum()[::-1].cumsum()[::-1])


@pytest.mark.parametrize("bits", [0xFFFFFFFF, 0x7F800000])
def test_a_nan_or_an_infinity_is_passed_on_and_not_waited_for(device, bits):
    lu, (b, _) = factored(300)
    b.view(np.uint32)[5] = bits
    assert not np.isfinite(Substitution(device, device.upload(lu)).solve(b)).any()


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
@pytest.mark.slow
def test_it_builds_as_cuda_and_stays_in_registers(toolkit, capability):
    source = kernel_source("prelude.h") + kernel_source("lu_substitution.cl")
    ptx = compile_cuda(source, SHAPE, capability)
    assert ".local" not in ptx
    assert "ld.volatile.global" in ptx
    assert {used.spill_bytes for used in assemble(ptx, capability).resources.values()} == {0}
