// What a tsunami run gathers at every step when RECORD is set: each cell's peak, the step at which
// the wave reached it, and the surface at the gauges' probes.
// Traffic per cell and trip: the peak and the first surface are read, and the arrival too where the
// sea has moved. An earthquake tilts the sea far and wide, so moving means leaving that surface.
#include "most.h"

#if RECORD
// `events` holds the step at which the wave reached each cell, or one of these.
#define NOT_YET ((real)(-1))
#define HALO_CELL ((real)(-2))
#define DRAINED_AT(step) ((real)(-3 - (step)))

// The probes of row y are numbers probe_starts[y] up to probe_starts[y + 1].
#define RECORDS                                                                                    \
    , __global const real *restrict firsts, __global real *restrict peaks,                         \
        __global real *restrict events, __global real *restrict traces,                            \
        __global int *restrict alarm, __global const int *restrict probe_starts,                   \
        __global const int *restrict probe_columns, real threshold, int done
#define RECORDS_PASSED                                                                             \
    , firsts, peaks, events, traces, alarm, probe_starts, probe_columns, threshold, done
#define MARKS_AT(x, y) marks_at(x, y, pitch RECORDS_PASSED)
#define RECORD_CELLS(row, marks, x, y, step)                                                       \
    record(row, marks, x, y, done + (step), pitch, height RECORDS_PASSED)

// What `record` compares with. It is read before the sweeps, which then hide the wait for memory.
typedef struct {
    Run first, peak;
    int first_probe, last_probe;
} Marks;

INLINE Marks marks_at(int x, int y, int pitch RECORDS) {
    size_t at = (size_t)y * pitch + x;
    Marks marks = {read_run(firsts + at), read_run(peaks + at), probe_starts[y],
                   probe_starts[y + 1]};
    return marks;
}

// Written so that NaN counts as drained.
INLINE mask drained(Cell c) { return c.depth > 0 && !(water(c) > 0); }

INLINE void record(const Cell *row, Marks marks, int x, int y, int step, int pitch,
                   int height RECORDS) {
    size_t at = (size_t)y * pitch + x;
    Run first = marks.first, peak = marks.peak;
    lanes eta[CELLS];
    mask moved[CELLS];
    bool higher = false, stirred = false;
    EACH_CELL {
        eta[i] = row[i].eta;
        higher |= ANY(eta[i] > peak.at[i]);
        moved[i] = fabs(eta[i] - first.at[i]) > threshold;
        stirred |= ANY(moved[i] || drained(row[i]));
        peak.at[i] = eta[i] > peak.at[i] ? eta[i] : peak.at[i];
    }
    if (higher)
        write_run(peaks + at, peak);

    if (stirred) {
        Run event = read_run(events + at);
        bool changed = false, failed = false;
        EACH_CELL {
            lanes was = event.at[i];
            lanes now = moved[i] && was == NOT_YET ? (lanes)((real)step) : was;
            event.at[i] = drained(row[i]) && was > HALO_CELL ? (lanes)(DRAINED_AT(step)) : now;
            changed |= ANY(event.at[i] != was);
            failed |= ANY(event.at[i] < HALO_CELL);
        }
        if (changed)
            write_run(events + at, event);
        if (failed)
            *alarm = 1;
    }

#pragma unroll 1
    for (int probe = marks.first_probe; probe < marks.last_probe; probe++)
        EACH_CELL {
            int lane = probe_columns[probe] - x - i;
            if (lane >= 0 && lane < LANES)
                traces[(size_t)step * probe_starts[height] + probe] = LANE(eta[i], lane);
        }
}
#else
typedef int Marks;
#define RECORDS
#define RECORDS_PASSED
#define MARKS_AT(x, y) 0
#define RECORD_CELLS(row, marks, x, y, step) ((void)marks)
#endif
