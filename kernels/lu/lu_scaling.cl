// Measuring and rounding an n × n matrix in double precision, which is stored column by column.
// Each reads it once.
//
// Constants: ITEMS, the work-items in a group; HEIGHT; BAND, a multiple of AT_ONCE; SIDE, which
// divides ITEMS.

#define AT_ONCE 16 // columns whose sums a group finishes together
#define EACH_ROW _Pragma("unroll") for (int k = 0; k < HEIGHT; k++)
#define ROW (((int)get_group_id(0) * HEIGHT + k) * ITEMS + (int)get_local_id(0))

// Sums the magnitudes along each row, weighted by `columns`, and along each column, by `rows`.
// A work-item takes HEIGHT rows, ITEMS apart, in a band of BAND columns. `row_sums` has n sums for
// each band, and `column_sums` n for each group of rows.
__kernel void GROUP_SIZE(ITEMS, 1, 1)
    sum_magnitudes(__global const double *restrict matrix, int n, __global const double *rows,
                   __global const double *columns, __global double *restrict row_sums,
                   __global double *restrict column_sums) {
    __local double shares[AT_ONCE][ITEMS + 1];
    const int item = get_local_id(0), left = get_group_id(1) * BAND;
    double weights[HEIGHT], sums[HEIGHT];
    EACH_ROW weights[k] = ROW < n ? rows[ROW] : 0, sums[k] = 0;

    for (int first = left; first < min(left + BAND, n); first += AT_ONCE) {
        for (int j = 0; j < min(AT_ONCE, n - first); j++) {
            double sizes[HEIGHT], share = 0;
            EACH_ROW sizes[k] = ROW < n ? fabs(matrix[(size_t)(first + j) * n + ROW]) : 0;
            EACH_ROW sums[k] += sizes[k] * columns[first + j], share += sizes[k] * weights[k];
            shares[j][item] = share;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < min(AT_ONCE, n - first)) {
            double sum = 0;
            for (int other = 0; other < ITEMS; other++)
                sum += shares[item][other];
            column_sums[(size_t)get_group_id(0) * n + first + item] = sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    EACH_ROW if (ROW < n) row_sums[(size_t)get_group_id(1) * n + ROW] = sums[k];
}

// Writes the matrix row by row, as it is factored. A group takes a square of SIDE.
__kernel void GROUP_SIZE(ITEMS, 1, 1)
    round_scaled(__global const double *restrict matrix, int n, __global const double *rows,
                 __global const double *columns, __global float *restrict rounded) {
    __local float square[SIDE][SIDE + 1];
    const int top = get_group_id(0) * SIDE, left = get_group_id(1) * SIDE;
    const int along = get_local_id(0) % SIDE, first = get_local_id(0) / SIDE;
    // Past an edge, the last row or column is read again, so that no load waits for a branch.
    const int row = min(top + along, n - 1);
    const double weight = rows[row];
#pragma unroll 16
    for (int pass = 0; pass < SIDE * SIDE / ITEMS; pass++) {
        const int j = first + pass * (ITEMS / SIDE), column = min(left + j, n - 1);
        square[along][j] = matrix[(size_t)column * n + row] * weight * columns[column];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = first; i < min(SIDE, n - top); i += ITEMS / SIDE)
        if (left + along < n)
            rounded[(size_t)(top + i) * n + left + along] = square[i][along];
}
