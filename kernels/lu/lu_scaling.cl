// Measuring and rounding an n × n matrix in double precision, which is stored column by column.
// Each reads it once. A work-item takes HEIGHT rows, ITEMS apart, in a band of BAND columns.
//
// Constants: ITEMS, the work-items in a group; HEIGHT; BAND, a multiple of AT_ONCE.

#define AT_ONCE 16 // columns whose sums a group finishes together
#define EACH_ROW _Pragma("unroll") for (int k = 0; k < HEIGHT; k++)
#define ROW (((int)get_group_id(0) * HEIGHT + k) * ITEMS + (int)get_local_id(0))

// Sums the magnitudes along each row, weighted by `columns`, and along each column, by `rows`.
// `row_sums` has n sums for each band, and `column_sums` n for each group of rows.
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

__kernel void GROUP_SIZE(ITEMS, 1, 1)
    round_scaled(__global const double *restrict matrix, int n, __global const double *rows,
                 __global const double *columns, __global float *restrict rounded) {
    const int left = get_group_id(1) * BAND;
    double weights[HEIGHT], entries[HEIGHT];
    EACH_ROW weights[k] = ROW < n ? rows[ROW] : 0;
    for (int j = left; j < min(left + BAND, n); j++) {
        EACH_ROW entries[k] = ROW < n ? matrix[(size_t)j * n + ROW] * weights[k] : 0;
        EACH_ROW if (ROW < n) rounded[(size_t)j * n + ROW] = entries[k] * columns[j];
    }
}
