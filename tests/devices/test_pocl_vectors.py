import numpy as np
import pytest

from labkit.devices.source import kernel_source

# Each expression of the vectors a, b and c, and what NumPy makes of it.
CALLS = {
    "fabs(a)": lambda a, b, c: abs(a),
    "sqrt(c)": lambda a, b, c: np.sqrt(c),
    "rsqrt(c)": lambda a, b, c: c**-0.5,
    "fma(a, b, c)": lambda a, b, c: a * b + c,
    "fmin(a, b) - 2 * min(a, c)": lambda a, b, c: np.minimum(a, b) - 2 * np.minimum(a, c),
    "fmax(a, b) - 2 * max(a, (REAL)0)": lambda a, b, c: np.maximum(a, b) - 2 * a.clip(0),
    "clamp(a, -c, c)": lambda a, b, c: a.clip(-c, c),
    "clamp(a, (REAL)0, (REAL)1)": lambda a, b, c: a.clip(0, 1),
    "isnan(sqrt(a)) ? b : c": lambda a, b, c: np.where(a < 0, b, c),
    "isfinite(sqrt(a)) ? b : c": lambda a, b, c: np.where(a < 0, c, b),
    "any(a > (REAL)1.5) ? b : c": lambda a, b, c: np.where((a > 1.5).any(1, keepdims=True), b, c),
}


@pytest.mark.parametrize(("real", "lanes"), [("float", 16), ("double", 8)])
def test_built_ins_taken_in_halves_agree_with_numpy(cpu, real, lanes):
    count, dtype = 32, np.dtype(real.replace("float", "float32"))
    a, b, c = values = np.random.default_rng(0).normal(size=(3, count, lanes)).astype(dtype)
    c[:] = abs(c) + 0.1
    stores = "".join(
        f"vstore{lanes}({call}, {row * count} + i, out);" for row, call in enumerate(CALLS)
    )
    # As on a CPU with the narrowest registers, whatever this one has.
    source = f"""
        #undef __AVX__
        #undef __AVX512F__
        {kernel_source("pocl_vectors.h")}
        __kernel void call(__global const REAL *in, __global REAL *out) {{
            int i = get_global_id(0);
            {real}{lanes} a = vload{lanes}(i, in), b = vload{lanes}({count} + i, in),
                c = vload{lanes}({2 * count} + i, in);
            {stores}
        }}"""
    out = cpu.empty((len(CALLS), count, lanes), dtype)
    cpu.build_text(source, {"REAL": real})["call"](count, 1, cpu.upload(values), out)
    expected = [function(a, b, c) for function in CALLS.values()]
    np.testing.assert_allclose(cpu.download(out), expected, atol=20 * np.finfo(dtype).eps)
