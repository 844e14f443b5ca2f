// STEPS whole MOST steps for one trip to memory. A work-group of BX items marches north over `span`
// rows, and each item carries CELLS neighbouring columns in registers.
//
// The sweeps form a pipeline. An eastward sweep gets its neighbours through local memory. A
// northward one remembers the row before, so it hands on a row that is one behind the row it took.
// Each step spoils one more cell around the group's patch, so patches overlap by STEPS cells.
//
// Constants: BX, CELLS (1, 2 or 4; 1 with several LANES), STEPS, and NORTHWARD if the first sweep
// is the northward one. Traffic per cell and trip: reads u, v, eta, d and writes u, v, eta: 28
// bytes in single precision.
#include "most_record.h"

#define COLUMNS (CELLS * LANES)
#define OVERLAP ((STEPS + COLUMNS - 1) / COLUMNS * COLUMNS)
#define ENDS (CELLS == 1 ? BX : 2 * BX)

INLINE void load(Cell *row, __global const real *state, __global const real *depths, int x, int y,
                 int pitch, bool inside) {
    EACH_CELL row[i] = land();
    if (inside) {
        __global const real *at = state + (size_t)y * 3 * pitch + x;
        Run u = read_run(at), v = read_run(at + pitch), eta = read_run(at + 2 * pitch);
        Run depth = read_run(depths + (size_t)y * pitch + x);
        EACH_CELL row[i] = cell(u.at[i], v.at[i], eta.at[i], depth.at[i]);
    }
}

INLINE void store(const Cell *row, __global real *state, int x, int y, int pitch) {
    Run u, v, eta;
    EACH_CELL {
        u.at[i] = row[i].u;
        v.at[i] = row[i].v;
        eta.at[i] = row[i].eta;
    }
    __global real *at = state + (size_t)y * 3 * pitch + x;
    write_run(at, u);
    write_run(at + pitch, v);
    write_run(at + 2 * pitch, eta);
}

INLINE void east_stage(Cell *row, LOCAL_POINTER Cell *ends, real ratio, int x, Edges edges) {
    int item = get_local_id(0);
    LOCAL_POINTER Cell *last_cells = CELLS == 1 ? ends : ends + BX;
    ends[item] = row[0];
    last_cells[item] = row[CELLS - 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    sweep_east(row, last_cells[item > 0 ? item - 1 : 0], ends[item + 1 < BX ? item + 1 : item],
               ratio, x, edges);
}

// Takes row y + 1 and gives back row y, which waited in `held` with the faces to its south.
INLINE void north_stage(Cell *row, Cell *held, Face *below, real ratio, real narrowing, int y,
                        Edges edges) {
    Face above[CELLS];
    EACH_CELL above[i] = face(held[i], turned(row[i]), ratio);
    sweep_north(held, below, above, ratio, narrowing, y, edges);
    EACH_CELL {
        Cell taken = turned(row[i]);
        row[i] = turned(held[i]);
        held[i] = taken;
        below[i] = above[i];
    }
}

// A row's earlier surfaces wait with it in a northward stage, and then it gains this step's.
INLINE void follow(Trail *trail, Trail *held, const Cell *row, int now) {
    EACH_STEP EACH_CELL if (step < now) {
        lanes taken = trail->eta[step][i];
        trail->eta[step][i] = held->eta[step][i];
        held->eta[step][i] = taken;
    }
    EACH_CELL trail->eta[now][i] = row[i].eta;
}

// The patch starts at column `left` and finishes the rows from `first` up to `last`.
INLINE void march(__global const real *restrict before, __global real *restrict after,
                  LOCAL_POINTER Cell *ends, int left, int first, int last, bool near,
                  GRID RECORDS) {
    Edges edges = {near, west, east, south, north};
    int offset = (int)get_local_id(0) * COLUMNS, x = left + offset;
    bool on_grid = x >= 0 && x < pitch;
    bool owned = on_grid && offset >= OVERLAP && offset < BX * COLUMNS - OVERLAP;
    int end = min(last + STEPS, height);

    Cell next[CELLS], held[STEPS][CELLS];
    Face below[STEPS][CELLS];
    Trail held_trails[STEPS] = {0};
    EACH_STEP EACH_CELL {
        held[step][i] = land();
        below[step][i] = face(land(), land(), ry);
    }

    load(next, before, depths, x, first - STEPS, pitch, on_grid && first >= STEPS);
    for (int front = first - STEPS; front < last + STEPS; front++) {
        Cell row[CELLS];
        EACH_CELL row[i] = next[i];
        // Asked for now and used a row later, which hides the wait for memory.
        load(next, before, depths, x, front + 1, pitch, on_grid && front >= -1 && front + 1 < end);
        bool finished = owned && front - STEPS >= first;
        Trail trail;
        Marks marks;
        EACH_STEP {
            int y = front - step - 1;
            bool north_first = (step + NORTHWARD) & 1;
            if (step == max(STEPS - 2, 0))
                marks = MARKS_AT(finished ? x : 0, finished ? front - STEPS : 0);
            if (north_first)
                north_stage(row, held[step], below[step], ry, NARROWING(y), y, edges);
            east_stage(row, ends + ((front * STEPS + step) & 1) * ENDS,
                       EASTWARD_RATIO(north_first ? y : y + 1), x, edges);
            if (!north_first)
                north_stage(row, held[step], below[step], ry, NARROWING(y), y, edges);
            if (RECORD)
                follow(&trail, &held_trails[step], row, step);
        }
        if (finished) {
            store(row, after, x, front - STEPS, pitch);
            RECORD_CELLS(row, &trail, marks, x, front - STEPS);
        }
    }
}

#define MARCH(near)                                                                                \
    march(before, after, ends, left, first, last, near, depths, rows, ry, pitch, height, west,     \
          east, south, north RECORDS_PASSED)

// A launch finishes the rows from `first_row` up to `end_row`.
__kernel void GROUP_SIZE(BX, 1, 1)
    most_march(__global const real *restrict before, __global real *restrict after, int first_row,
               int end_row, int span, GRID RECORDS) {
    // Eastward sweeps use the two halves in turn, so that one barrier a sweep is enough.
    __local Cell ends[2 * ENDS];
    int left = (int)get_group_id(0) * (BX * COLUMNS - 2 * OVERLAP) - OVERLAP;
    // Patches on an open edge take longest, so those of the last row start first.
    int band = get_group_id(1) ? get_group_id(1) - 1 : get_num_groups(1) - 1;
    int first = first_row + band * span, last = min(first + span, end_row);
    // Most patches touch no open edge, and on a GPU they gain from a loop that tests for none.
    if (LANES > 1 || left <= west || (left <= east && east < left + BX * COLUMNS) ||
        first - STEPS <= south || (first <= north && north < last + STEPS))
        MARCH(true);
    else
        MARCH(false);
}
