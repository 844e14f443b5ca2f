// Sets up a strip from its depths and its first surface, so that the host sends only those two.
// A work-item sets one cell. Constants: DOUBLE, and the NOT_YET and HALO_CELL of most_record.h.
// Traffic per cell: two numbers read, and three written by each kernel.
#include "most_lanes.h"

__kernel void start_state(__global const real *depths, __global const real *surface,
                          __global real *state, int pitch, int height) {
    size_t at = get_global_id(0), y = at / pitch;
    if (y < height) {
        __global real *cell = state + at + 2 * y * pitch;
        cell[0] = cell[pitch] = 0;
        cell[2 * pitch] = depths[at] > 0 ? surface[at] : 0;
    }
}

// The strip owns the cells from `left` and `first` up to `right` and `last`.
__kernel void start_records(__global const real *state, __global real *firsts, __global real *peaks,
                            __global real *events, int pitch, int height, int left, int right,
                            int first, int last) {
    size_t at = get_global_id(0), y = at / pitch, x = at % pitch;
    if (y < height) {
        firsts[at] = peaks[at] = state[at + 2 * (y + 1) * pitch];
        events[at] = left <= x && x < right && first <= y && y < last ? NOT_YET : HALO_CELL;
    }
}
