// Solving L U x = b for one right-hand side, with single-precision factors stored row by row.
//
// The matrix is cut into squares of SIDE, and a group finds SIDE of the unknowns. It needs those of
// all the groups before it, and takes each as soon as it appears, so the groups read the matrix
// side by side. Only the last two products of each group must wait their turn.
//
// Constants: SIDE; ITEMS, the work-items in a group of `substitute`, a multiple of SIDE.

#define LANES 32 // work-items along a row
#define ROWS (SIDE * LANES / ITEMS)
#define EACH_ROW _Pragma("unroll") for (int i = 0; i < ROWS; i++)
#define EACH_ENTRY EACH_ROW _Pragma("unroll") for (int j = 0; j < SIDE / LANES; j++)
#define ROW ((int)get_local_id(0) / LANES * ROWS + i)
#define COLUMN ((int)get_local_id(0) % LANES + j * LANES)
#define UNKNOWN 0xFFFFFFFFu // a NaN, which is never written as a result

// `inverses` gets those of L's squares on the diagonal, and then those of U's. Past the matrix's
// edge they are the identity. A work-item finds one column, by substitution.
__kernel void GROUP_SIZE(SIDE, 1, 1)
    invert_diagonal(__global const float *restrict lu, int n, __global float *inverses) {
    const int count = get_num_groups(0) / 2, upper = (int)get_group_id(0) >= count;
    const int top = get_group_id(0) % count * SIDE, size = min(SIDE, n - top), j = get_local_id(0);
    __global float *column = inverses + (size_t)get_group_id(0) * SIDE * SIDE + j;
    for (int step = 0; step < SIDE; step++) {
        const int i = upper ? SIDE - 1 - step : step;
        float x = i == j;
        if (i < size) {
            __global const float *row = lu + (size_t)(top + i) * n + top;
#pragma unroll 8
            for (int k = upper ? i + 1 : 0; k < (upper ? size : i); k++)
                x -= row[k] * column[k * SIDE];
            x /= upper ? row[i] : 1;
        }
        column[i * SIDE] = x;
    }
}

static inline float awaited(volatile __global const uint *place) {
    uint bits;
    while ((bits = *place) == UNKNOWN) {
    }
    return as_float(bits);
}

static inline float total(LOCAL_POINTER const float *shares) {
    float sum = 0;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        sum += shares[lane];
    return sum;
}

// Two groups for each square of the diagonal. `found` starts as UNKNOWN, and gets the solution with
// L and then x, each padded to whole squares. `turns` starts as zero. A group waits only for those
// that took a turn before it, which are therefore running, so the groups need not all fit at once.
__kernel void GROUP_SIZE(ITEMS, 1, 1)
    substitute(__global const float *restrict lu, int n, __global const float *restrict inverses,
               __global const float *restrict b, volatile __global uint *found,
               __global int *turns) {
    __local float known[2][SIDE], shares[SIDE][LANES + 1];
    __local int turn;
    const int item = get_local_id(0), lane = item % LANES, count = get_num_groups(0) / 2;
    if (item == 0)
        turn = atomic_inc(turns);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int upper = turn >= count, before = turn % count;
    const int top = (upper ? count - 1 - before : before) * SIDE, start = upper * count * SIDE;
    const int has_row = item < min(SIDE, n - top);

    float inverse[ROWS][SIDE / LANES], square[ROWS][SIDE / LANES], sums[ROWS], given = 0;
    EACH_ENTRY inverse[i][j] = inverses[(size_t)(start + top + ROW) * SIDE + COLUMN];
    EACH_ROW sums[i] = 0;
    if (has_row)
        given = upper ? awaited(found + top + item) : b[top + item];

    for (int step = 0; step < before; step++) {
        const int left = (upper ? count - 1 - step : step) * SIDE;
        // Past an edge, the last row or column is read again, and then meets a zero or is unused.
        EACH_ENTRY square[i][j] = lu[(size_t)min(top + ROW, n - 1) * n + min(left + COLUMN, n - 1)];
        if (item < SIDE)
            known[step % 2][item] = awaited(found + start + left + item);
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_ENTRY sums[i] += square[i][j] * known[step % 2][COLUMN];
    }
    EACH_ROW shares[ROW][lane] = sums[i], sums[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < SIDE)
        known[0][item] = has_row ? given - total(shares[item]) : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ENTRY sums[i] += inverse[i][j] * known[0][COLUMN];
    EACH_ROW shares[ROW][lane] = sums[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < SIDE)
        found[start + top + item] = min(as_uint(total(shares[item])), UNKNOWN - 1);
}
