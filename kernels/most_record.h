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
#define RECORD_CELLS(row, x, y, step)                                                              \
    record(row, x, y, done + (step), pitch, height, firsts, peaks, events, traces, alarm,          \
           probe_starts, probe_columns, threshold)

// Written so that NaN counts as drained.
INLINE mask drained(Cell c) { return c.c0 > 0 && !(c.c0 + c.a > 0); }

INLINE void record(const Cell *row, int x, int y, int step, int pitch, int height,
                   __global const real *restrict firsts, __global real *restrict peaks,
                   __global real *restrict events, __global real *restrict traces,
                   __global int *restrict alarm, __global const int *restrict probe_starts,
                   __global const int *restrict probe_columns, real threshold) {
    size_t at = (size_t)y * pitch + x;
    int first_probe = probe_starts[y], last_probe = probe_starts[y + 1];
    Run first = read_run(firsts + at), peak = read_run(peaks + at);
    lanes eta[CELLS];
    mask moved[CELLS];
    bool higher = false, stirred = false;
    EACH_CELL {
        eta[i] = potential(row[i]) * (1 / GRAVITY);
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
    for (int probe = first_probe; probe < last_probe; probe++)
        EACH_CELL {
            int lane = probe_columns[probe] - x - i;
            if (lane >= 0 && lane < LANES)
                traces[(size_t)step * probe_starts[height] + probe] = LANE(eta[i], lane);
        }
}
#else
#define RECORDS
#define RECORD_CELLS(row, x, y, step) ((void)0)
#endif
