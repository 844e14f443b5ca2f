// xy = sin(x) + cos(y), over any grid and block: the twin of labkit/workloads/sincos/kernels.py.
// REAL is float or double. In `talk`, a work-item keeps LOOPS of the three loops over an n^3 cube.
// In `tuned`, it has ITEMS elements in flight, in vectors of WIDTH.
// Traffic per element: reads x and y, and writes xy: 12 bytes in single precision.

static inline long group_number(int dimensions) {
    long number = get_group_id(0);
    if (dimensions >= 2)
        number += get_group_id(1) * get_num_groups(0);
    if (dimensions == 3)
        number += get_group_id(2) * get_num_groups(0) * get_num_groups(1);
    return number;
}

static inline long item_number(int dimensions) {
    long number = get_local_id(0);
    if (dimensions >= 2)
        number += get_local_id(1) * get_local_size(0);
    if (dimensions == 3)
        number += get_local_id(2) * get_local_size(0) * get_local_size(1);
    return number;
}

static inline long group_size(void) {
    return get_local_size(0) * get_local_size(1) * get_local_size(2);
}

#ifdef LOOPS
// The loops that a work-item keeps are the innermost, so they cover one run of n^LOOPS elements.
__kernel void talk(__global const REAL *x, __global const REAL *y, __global REAL *xy, long n,
                   int grid_dimensions, int block_dimensions) {
    long run = (LOOPS >= 1 ? n : 1) * (LOOPS >= 2 ? n : 1) * (LOOPS == 3 ? n : 1);
    long first =
        (group_number(grid_dimensions) * group_size() + item_number(block_dimensions)) * run;
    if (first < n * n * n)
        for (long index = first; index < first + run; index++)
            xy[index] = sin(x[index]) + cos(y[index]);
}
#endif

#ifdef ITEMS
#define LOADS (ITEMS / WIDTH)

// VECTOR is REAL with WIDTH lanes.
__kernel void tuned(__global const REAL *x, __global const REAL *y, __global REAL *xy, long count) {
    long groups = get_num_groups(0) * get_num_groups(1) * get_num_groups(2);
    long first = group_number(3) * group_size() * ITEMS + item_number(3) * WIDTH;
    long step = group_size() * WIDTH;
    for (; first + (LOADS - 1) * step + WIDTH <= count; first += groups * group_size() * ITEMS) {
        VECTOR a[LOADS], b[LOADS];
#pragma unroll
        for (int load = 0; load < LOADS; load++) {
            a[load] = *(__global const VECTOR *)(x + first + load * step);
            b[load] = *(__global const VECTOR *)(y + first + load * step);
        }
#pragma unroll
        for (int load = 0; load < LOADS; load++)
            *(__global VECTOR *)(xy + first + load * step) = sin(a[load]) + cos(b[load]);
    }
    // What is left of the last tile, where it runs past the end.
    for (; first < count; first += step)
        for (long index = first; index < min(first + WIDTH, count); index++)
            xy[index] = sin(x[index]) + cos(y[index]);
}
#endif
