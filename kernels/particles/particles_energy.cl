// A work-item sums m_j / sqrt(r^2 + softening^2) over the particles listed before its own, so each
// pair is met once, and no particle meets itself even where two coincide. REAL is double.

#include "lanes.h"

__kernel void binding(__global const real *restrict m, __global const real *restrict x,
                      __global const real *restrict y, __global const real *restrict z,
                      real softening2, int first, int end, __global real *restrict depth) {
    int i = first + get_global_id(0);
    if (i >= end)
        return;
    lanes sum = 0;
    int j = 0;
    for (; j + LANES <= i; j += LANES) {
        lanes dx = load_lanes(x + j) - x[i];
        lanes dy = load_lanes(y + j) - y[i];
        lanes dz = load_lanes(z + j) - z[i];
        sum += load_lanes(m + j) * rsqrt(softening2 + dx * dx + dy * dy + dz * dz);
    }
    real total = sum_lanes(sum);
    for (; j < i; j++) {
        real dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        total += m[j] * rsqrt(softening2 + dx * dx + dy * dy + dz * dz);
    }
    depth[i] = total;
}
