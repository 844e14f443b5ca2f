import ctypes
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from labkit.devices import open_device
from labkit.devices.pocl_target import mend_target, rename, target_field, target_problem

WIDE_SINE = "__kernel void sine(__global float16 *x) { x[0] = sin(x[0]); }"
ANGLES = np.linspace(-3, 3, 16, dtype=np.float32)


@pytest.mark.parametrize("misnamed", ["generic", "znver1"])
@pytest.mark.slow
def test_a_users_wide_kernel_runs_on_a_cpu_that_pocl_misnames(cpu, misnamed):
    if "3.0-rc2" not in cpu.info.driver:
        pytest.skip("needs pip's PoCL")
    printed = subprocess.check_output([sys.executable, __file__, misnamed], text=True, timeout=60)
    np.testing.assert_allclose(np.array(printed.split(), float), np.sin(ANGLES), atol=1e-6)


@pytest.mark.parametrize(
    ("named", "flags", "wanted"),
    [
        (b"generic", "avx avx2 avx512f", b"skylake-avx512"),
        (b"znver3", "avx avx2 avx512f", b"skylake-avx512"),
        (b"generic", "avx avx2", b"haswell"),
        (b"znver3", "avx avx2", b"znver3"),
        (b"icelake-server", "avx avx2 avx512f", b"icelake-server"),
    ],
)
def test_the_target_has_the_cpus_vectors(monkeypatch, tmp_path, named, flags, wanted):
    (listing := tmp_path / "cpuinfo").write_text(f"vmx flags\t: ept\nflags\t\t: sse2 {flags}\n")
    field = ctypes.c_char_p(named)
    monkeypatch.setattr("labkit.devices.host._CPU_INFO", listing)
    monkeypatch.setattr("labkit.devices.pocl_target.target_field", lambda _: field)
    mend_target(None)
    assert field.value == wanted


@pytest.mark.parametrize(
    ("target", "refused"),
    [
        ("x86_64-pc-linux-gnu-generic", True),
        ("x86_64-pc-linux-gnu-znver3", False),
        ("aarch64-unknown-linux-gnu-generic", False),  # a valid name there
    ],
)
def test_another_build_is_left_alone_and_says_when_it_cannot_compile(target, refused):
    handle = SimpleNamespace(
        platform=SimpleNamespace(version="OpenCL 3.0 PoCL 1.8  Linux, LLVM 11.1.0"),
        version=f"OpenCL 3.0 PoCL HSTR: pthread-{target}",
        driver_version="1.8",
    )
    mend_target(handle)  # which has no address to write to
    assert ("PoCL 1.8 is older than this CPU" in (target_problem(handle) or "")) == refused


if __name__ == "__main__":  # a fresh process, where PoCL has given the CPU the name in argv
    import pyopencl as cl

    handles = [h for platform in cl.get_platforms() for h in platform.get_devices()]
    (handle,) = {h for h in handles if h.driver_version == "3.0-rc2"}
    field = target_field(handle)
    assert handle.version.endswith(f"-linux-gnu-{field.value.decode()}")
    rename(field, sys.argv[1].encode())
    device = open_device("cpu")
    values = device.upload(ANGLES)
    device.build_text(WIDE_SINE, {})["sine"](1, 1, values)
    print(*device.download(values))
