// Row swaps and small triangular solves, for LU of a column-major n × n matrix. CUDA only.
//
// A thread block works on COLUMNS columns. Constants: REAL, COLUMNS, SWAPS (threads that swap or
// gather) and SOLVED_ROWS (the most threads that solve).

// Where the entries that end in `row` were, before `count` swaps of which the first is row `top`'s.
int origin(int row, const int *pivots, int top, int count) {
#pragma unroll 8
    for (int i = count - 1; i >= 0; i--)
        row = row == top + i ? pivots[i] : row == pivots[i] ? top + i : row;
    return row;
}

// Makes the swaps of rows top to bottom, in columns left to right but for the swaps' own columns.
// Each thread traces both rows of one swap back to their origins, so that all can move at once.
__kernel void __launch_bounds__(SWAPS)
    swap_rows(REAL *matrix, int n, const int *pivots, int top, int bottom, int left, int right) {
    __shared__ int chunk[SWAPS];
    REAL *columns[COLUMNS];
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) {
        int column = left + blockIdx.x * COLUMNS + j;
        column += left <= top && column >= top ? bottom - top : 0;
        columns[j] = column < right ? matrix + (size_t)column * n : nullptr;
    }
    for (int start = top; start < bottom; start += SWAPS) {
        const int count = min(SWAPS, bottom - start), upper = start + threadIdx.x;
        const int lower = chunk[threadIdx.x] = upper < bottom ? pivots[upper] : 0;
        __syncthreads();
        const bool moves_upper = upper < bottom, moves_lower = lower >= start + count;
        REAL for_upper[COLUMNS], for_lower[COLUMNS];
        if (moves_upper) {
            const int upper_origin = origin(upper, chunk, start, count);
            const int lower_origin = origin(lower, chunk, start, count);
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                if (columns[j]) {
                    for_upper[j] = columns[j][upper_origin];
                    for_lower[j] = columns[j][lower_origin];
                }
        }
        __syncthreads();
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            if (columns[j] && moves_upper)
                columns[j][upper] = for_upper[j];
            if (columns[j] && moves_lower)
                columns[j][lower] = for_lower[j];
        }
    }
}

// Takes each row's origin back through the swaps of rows top to bottom. Later swaps are done first.
__kernel void trace_origins(int *origins, int n, const int *pivots, int top, int bottom) {
    const int row = top + get_global_id(0);
    if (row < n)
        origins[row] = origin(row < bottom ? row : origins[row], pivots + top, top, bottom - top);
}

// Copies columns left to right, from row `right` down and in their final order, to `gathered`.
__kernel void gather_rows(REAL *restrict gathered, const REAL *restrict matrix, int n,
                          const int *origins, int left, int right) {
    const int row = right + get_global_id(0);
    if (row >= n)
        return;
    const int source = origins[row];
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) {
        const size_t column = blockIdx.y * COLUMNS + j;
        if (left + column < right)
            gathered[column * n + row] = matrix[(left + column) * n + source];
    }
}

// Solves for U in rows top to bottom of columns left to right, with the unit lower triangle that
// lies in the same rows. A thread holds a row. Warps finish in turn, and the later ones follow.
__kernel void __launch_bounds__(SOLVED_ROWS, 4)
    solve_rows(REAL *matrix, int n, int top, int bottom, int left, int right) {
    __shared__ __align__(16) REAL solved[SOLVED_ROWS][COLUMNS];
    const int own = threadIdx.x, row = top + own, first = left + blockIdx.x * COLUMNS;
    REAL x[COLUMNS];
#pragma unroll
    for (int j = 0; j < COLUMNS; j++)
        x[j] = row < bottom && first + j < right ? matrix[(size_t)(first + j) * n + row] : 0;

    for (int start = 0; start < bottom - top; start += 32) {
        REAL lower[32];
#pragma unroll
        for (int i = 0; i < 32; i++)
            lower[i] =
                row < bottom && start + i < own ? matrix[(size_t)(top + start + i) * n + row] : 0;
        if (own / 32 == start / 32) {
#pragma unroll
            for (int i = 0; i < 31; i++)
#pragma unroll
                for (int j = 0; j < COLUMNS; j++)
                    x[j] -= lower[i] * __shfl_sync(0xffffffffu, x[j], i);
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                solved[own][j] = x[j];
        }
        __syncthreads();
        if (own >= start + 32)
#pragma unroll
            for (int i = 0; i < 32; i++)
#pragma unroll
                for (int j = 0; j < COLUMNS; j++)
                    x[j] -= lower[i] * solved[start + i][j];
    }
#pragma unroll
    for (int j = 0; j < COLUMNS; j++)
        if (row < bottom && first + j < right)
            matrix[(size_t)(first + j) * n + row] = x[j];
}
