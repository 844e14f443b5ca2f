// One MOST sweep a launch, so two launches a step. A work-item updates one cell, or LANES.
// Constants: BX x BY is the work-group. NORTHWARD picks the direction. With TILED the group first
// copies its cells and their neighbours to local memory, as the talk's shared-memory kernel does.
// Traffic per cell and step: twice (read u, v, eta, d, write u, v, eta): 56 bytes in single
// precision.
#define STEPS 1
#include "most_record.h"

#define DX (1 - NORTHWARD)
#define DY NORTHWARD

INLINE Cell fetch(__global const real *state, __global const real *depths, int x, int y, int pitch,
                  int height) {
    if (x < 0 || x >= pitch || y < 0 || y >= height)
        return land();
    __global const real *at = state + (size_t)y * 3 * pitch + x;
    return cell(READ(at + DY * pitch), READ(at + DX * pitch), READ(at + 2 * pitch),
                READ(depths + (size_t)y * pitch + x));
}

#define FETCH(x, y) fetch(before, depths, x, y, pitch, height)

// A launch sweeps the rows from `first_row` up to `end_row`.
__kernel void GROUP_SIZE(BX, BY, 1)
    most_sweep(__global const real *restrict before, __global real *restrict after, int first_row,
               int end_row, GRID RECORDS) {
    int x = get_global_id(0) * LANES, y = first_row + get_global_id(1);
    Cell here = FETCH(x, y);
#if TILED
    __local Cell tile[BY + 2 * DY][BX + 2 * DX];
    int i = get_local_id(0), j = get_local_id(1);
    tile[j + DY][i + DX] = here;
    if ((NORTHWARD ? j : i) == 0)
        tile[j][i] = FETCH(x - DX * LANES, y - DY);
    if (NORTHWARD ? j == BY - 1 : i == BX - 1)
        tile[j + 2 * DY][i + 2 * DX] = FETCH(x + DX * LANES, y + DY);
    barrier(CLK_LOCAL_MEM_FENCE);
    Cell lo = tile[j][i], hi = tile[j + 2 * DY][i + 2 * DX];
#else
    Cell lo = FETCH(x - DX * LANES, y - DY), hi = FETCH(x + DX * LANES, y + DY);
#endif
    if (x < pitch && y < end_row) {
        Edges edges = {true, west, east, south, north};
        Marks marks = MARKS_AT(x, y);
#if NORTHWARD
        Face below = face(lo, here, ry), above = face(here, hi, ry);
        sweep_north(&here, &below, &above, ry, NARROWING(y), y, edges);
#else
        sweep_east(&here, lo, hi, EASTWARD_RATIO(y), x, edges);
#endif
        __global real *at = after + (size_t)y * 3 * pitch + x;
        WRITE(at + DY * pitch, here.u);
        WRITE(at + DX * pitch, here.v);
        WRITE(at + 2 * pitch, here.eta);
        Trail trail = {{{here.eta}}};
        RECORD_CELLS(&here, &trail, marks, x, y);
    }
}
