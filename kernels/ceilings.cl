// The two roofs of the roofline. REAL is float or double, and VECTOR is REAL or a vector of it.

// Traffic per work-item: reads 16 bytes and writes 16.
__kernel void copy(__global float4 *restrict target, __global const float4 *restrict source) {
    target[get_global_id(0)] = source[get_global_id(0)];
}

// A round is 64 multiply-adds, in eight independent chains so that the pipeline stays full.
__kernel void fma_chains(__global VECTOR *out, REAL scale, REAL shift, int rounds) {
    VECTOR a = (REAL)get_local_id(0), b = a + 1, c = a + 2, d = a + 3;
    VECTOR e = a + 4, f = a + 5, g = a + 6, h = a + 7;
#pragma unroll 4
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int step = 0; step < 8; step++) {
            // Compilers contract these. A call to fma would be emulated on a CPU that lacks it.
            a = a * scale + shift, b = b * scale + shift;
            c = c * scale + shift, d = d * scale + shift;
            e = e * scale + shift, f = f * scale + shift;
            g = g * scale + shift, h = h * scale + shift;
        }
    }
    out[get_global_id(0)] = a + b + c + d + e + f + g + h;
}
