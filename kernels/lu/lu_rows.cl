// Row swaps, small triangular solves and small updates, for LU of an n × n matrix that is stored
// row by row, so that a swap moves whole cache lines. `transpose` makes it so from LAPACK's order,
// and back.
//
// Constants: REAL; SIDE, of the square that a group transposes; MOVERS, the work-items in a group
// that transposes or swaps; COLUMNS, that a group swaps or solves; SOLVED_ROWS, a solve's most.

#define AT(row, column) matrix[(size_t)(row) * n + (column)]
#define SWAPS 32 // that are made at once
#define MOVES (2 * SWAPS * COLUMNS / MOVERS)
#define HELD 32 // rows of a column that a work-item solves in registers

// In place: a group trades a square below the diagonal with its mirror image.
__kernel void GROUP_SIZE(MOVERS, 1, 1) transpose(__global REAL *matrix, int n) {
    __local REAL below[SIDE][SIDE + 1], above[SIDE][SIDE + 1];
    const int left = get_group_id(0) * SIDE, top = get_group_id(1) * SIDE;
    const int j = get_local_id(0) % SIDE, first = get_local_id(0) / SIDE;
    const int rows = left <= top ? min(n - top, SIDE) : 0, columns = min(n - left, SIDE);
#pragma unroll
    for (int pass = 0; pass < SIDE * SIDE / MOVERS; pass++) {
        const int i = first + pass * (MOVERS / SIDE);
        if (i < rows && j < columns)
            below[i][j] = AT(top + i, left + j);
        if (j < rows && i < columns)
            above[i][j] = AT(left + i, top + j);
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#pragma unroll
    for (int pass = 0; pass < SIDE * SIDE / MOVERS; pass++) {
        const int i = first + pass * (MOVERS / SIDE);
        if (i < rows && j < columns)
            AT(top + i, left + j) = above[j][i];
        if (j < rows && i < columns && left < top)
            AT(left + i, top + j) = below[j][i];
    }
}

// Where the entries that end in `row` were, before `count` swaps of which the first is row `top`'s.
static inline int origin(int row, LOCAL_POINTER const int *pivots, int top, int count) {
#pragma unroll 8
    for (int i = count - 1; i >= 0; i--)
        row = row == top + i ? pivots[i] : row == pivots[i] ? top + i : row;
    return row;
}

// Makes the swaps of rows top to bottom, in columns left to right but for the swaps' own columns.
// Both rows of each swap are traced back to their origins, so that all can move at once.
__kernel void GROUP_SIZE(MOVERS, 1, 1)
    swap_rows(__global REAL *matrix, int n, __global const int *pivots, int top, int bottom,
              int left, int right) {
    __local int chunk[SWAPS];
    __local int2 moves[2 * SWAPS]; // from row x to row y
    const int item = get_local_id(0);
    int column = left + get_group_id(0) * COLUMNS + item % COLUMNS;
    column += left <= top && column >= top ? bottom - top : 0;

    for (int start = top; start < bottom; start += SWAPS) {
        const int count = min(SWAPS, bottom - start);
        if (item < count)
            chunk[item] = pivots[start + item];
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (item < 2 * count) {
            const int row = item % 2 ? chunk[item / 2] : start + item / 2;
            moves[item] = make_int2(origin(row, chunk, start, count), row);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const int first = item / COLUMNS, wanted = column < right ? 2 * count : 0;
        REAL moved[MOVES];
#pragma unroll
        for (int i = 0; i < MOVES; i++)
            if (first + i * (MOVERS / COLUMNS) < wanted)
                moved[i] = AT(moves[first + i * (MOVERS / COLUMNS)].x, column);
        barrier(CLK_GLOBAL_MEM_FENCE);
#pragma unroll
        for (int i = 0; i < MOVES; i++)
            if (first + i * (MOVERS / COLUMNS) < wanted)
                AT(moves[first + i * (MOVERS / COLUMNS)].y, column) = moved[i];
    }
}

// Solves for U in rows top to bottom of columns left to right, with the unit lower triangle that
// lies in the same rows. A work-item goes down one column, HELD rows at a time.
__kernel void GROUP_SIZE(COLUMNS, 1, 1)
    solve_rows(__global REAL *matrix, int n, int top, int bottom, int left, int right) {
    // The held rows of L, column by column. The padding spreads a row over the banks.
    __local REAL lower[SOLVED_ROWS][HELD + 2] __attribute__((aligned(16)));
    const int item = get_local_id(0), column = left + get_group_id(0) * COLUMNS + item;

    for (int done = 0; done < bottom - top; done += HELD) {
        const int start = top + done, count = min(HELD, bottom - start);
        REAL x[HELD];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = item; j < done + HELD; j += COLUMNS) {
#pragma unroll
            for (int i = 0; i < HELD; i++)
                x[i] = i < count && j < done + i ? AT(start + i, top + j) : 0;
#pragma unroll
            for (int i = 0; i < HELD; i++)
                lower[j][i] = x[i];
        }
#pragma unroll
        for (int i = 0; i < HELD; i++)
            x[i] = i < count && column < right ? AT(start + i, column) : 0;
        barrier(CLK_LOCAL_MEM_FENCE);

        if (column < right) {
            for (int first = 0; first < done; first += HELD / 2) {
                REAL solved[HELD / 2];
#pragma unroll
                for (int j = 0; j < HELD / 2; j++)
                    solved[j] = AT(top + first + j, column);
#pragma unroll
                for (int j = 0; j < HELD / 2; j++)
#pragma unroll
                    for (int i = 0; i < HELD; i++)
                        x[i] -= lower[first + j][i] * solved[j];
            }
#pragma unroll
            for (int j = 0; j < HELD; j++) {
                if (j < count)
                    AT(start + j, column) = x[j];
#pragma unroll
                for (int i = j + 1; i < HELD; i++)
                    x[i] -= lower[done + j][i] * x[j];
            }
        }
    }
}

// As `swap_rows` and then `solve_rows`, for at most HELD rows that lie within the columns. Only the
// columns from `bottom` up to `solved` are solved. A group has 2 * HELD work-items.
__kernel void GROUP_SIZE(2 * HELD, 1, 1)
    swap_and_solve(__global REAL *matrix, int n, __global const int *pivots, int top, int bottom,
                   int left, int right, int solved) {
    __local REAL lower[HELD][HELD + 2] __attribute__((aligned(16)));
    __local int chunk[HELD], origins[2 * HELD]; // of the rows' own entries, and of their partners'
    const int item = get_local_id(0), count = bottom - top, own = item % HELD;
    int column = left + get_global_id(0);
    column += column >= top ? count : 0;
    REAL x[HELD], displaced[HELD];

    if (item < count)
        chunk[item] = pivots[top + item];
#pragma unroll
    for (int half_i = 0; half_i < HELD / 2; half_i++) {
        const int i = 2 * half_i + item / HELD;
        x[half_i] = i < count && own < i ? AT(top + i, top + own) : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own < count)
        origins[item] = origin(item < HELD ? top + own : chunk[own], chunk, top, count);
#pragma unroll
    for (int half_i = 0; half_i < HELD / 2; half_i++)
        lower[own][2 * half_i + item / HELD] = x[half_i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (column >= right)
        return;

#pragma unroll
    for (int i = 0; i < HELD; i++) {
        x[i] = i < count ? AT(origins[i], column) : 0;
        displaced[i] = i < count ? AT(origins[HELD + i], column) : 0;
    }
#pragma unroll
    for (int i = 0; i < HELD; i++)
        if (i < count && chunk[i] >= bottom)
            AT(chunk[i], column) = displaced[i];
    if (column >= bottom && column < solved)
#pragma unroll
        for (int j = 0; j < HELD; j++)
#pragma unroll
            for (int i = j + 1; i < HELD; i++)
                x[i] -= lower[j][i] * x[j];
#pragma unroll
    for (int i = 0; i < HELD; i++)
        if (i < count)
            AT(top + i, column) = x[i];
}

// Updates rows middle to n of columns left to right, from U's rows top to middle: at most HELD.
// It is for products so small that calling cuBLAS takes the host longer than they take the GPU.
// A group takes a square of COLUMNS, and each work-item EACH × EACH of its entries.
#define ACROSS 16 // its square is MOVERS
#define EACH (COLUMNS / ACROSS)
#define EACH_ENTRY                                                                                 \
    _Pragma("unroll") for (int i = 0; i < EACH; i++)                                               \
        _Pragma("unroll") for (int j = 0; j < EACH; j++)

__kernel void GROUP_SIZE(MOVERS, 1, 1)
    subtract(__global REAL *matrix, int n, int top, int middle, int left, int right) {
    __local REAL lower[COLUMNS][HELD + 1], upper[HELD][COLUMNS];
    const int item = get_local_id(0), x = item % ACROSS, y = item / ACROSS, depth = middle - top;
    const int row = middle + get_group_id(1) * COLUMNS, column = left + get_group_id(0) * COLUMNS;
    REAL entries[EACH][EACH];
#define INSIDE (row + y + i * ACROSS < n && column + x + j * ACROSS < right)
    EACH_ENTRY entries[i][j] = INSIDE ? AT(row + y + i * ACROSS, column + x + j * ACROSS) : 0;
#pragma unroll
    for (int pass = 0; pass < HELD * COLUMNS / MOVERS; pass++) {
        const int at = pass * MOVERS + item;
        int i = at / HELD, k = at % HELD, j = at % COLUMNS;
        lower[i][k] = row + i < n && k < depth ? AT(row + i, top + k) : 0;
        k = at / COLUMNS;
        upper[k][j] = column + j < right && k < depth ? AT(top + k, column + j) : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 8
    for (int k = 0; k < HELD; k++)
        EACH_ENTRY entries[i][j] -= lower[y + i * ACROSS][k] * upper[k][x + j * ACROSS];
    EACH_ENTRY if (INSIDE) AT(row + y + i * ACROSS, column + x + j * ACROSS) = entries[i][j];
}
