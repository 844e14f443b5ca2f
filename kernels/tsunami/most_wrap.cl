// Closes a grid that circles the globe. Each line of the state has `halo` spare columns on either
// side of its `width` real ones, and a work-item fills a pair of them from the far end of the line.
// Traffic: two numbers read and two written by each work-item.
#include "most_lanes.h"

__kernel void most_wrap(__global real *state, int pitch, int lines, int width, int halo) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < halo && y < lines) {
        __global real *line = state + (size_t)y * pitch;
        line[x] = line[width + x];
        line[halo + width + x] = line[halo + x];
    }
}
