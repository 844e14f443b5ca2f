// What a tsunami run gathers when RECORD is set: each cell's peak, the step at which the wave
// reached it, and the surface at the gauges' probes. Every step counts, but a cell's STEPS surfaces
// are looked at together, once a trip.
// Traffic per cell and trip: the peak and the first surface are read, and the peak is written if it
// rose. An earthquake tilts the sea far and wide, so moving means leaving that first surface.
#include "most.h"

#define EACH_STEP _Pragma("unroll") for (int step = 0; step < STEPS; step++)

// The surface of CELLS cells after each step of a trip.
typedef struct {
    lanes eta[STEPS][CELLS];
} Trail;

#if RECORD
// `events` holds the step at which the wave reached each cell, or one of these.
#define NOT_YET ((real)(-1))
#define HALO_CELL ((real)(-2))
#define DRAINED_AT(step) ((real)(-3 - (step)))

// The probes of row y are numbers probe_starts[y] up to probe_starts[y + 1].
#define RECORDS                                                                                    \
    , __global real *restrict firsts, __global real *restrict peaks,                               \
        __global real *restrict events, __global real *restrict traces,                            \
        __global int *restrict alarm, __global const int *restrict probe_starts,                   \
        __global const int *restrict probe_columns, real threshold, int done
#define RECORDS_PASSED                                                                             \
    , firsts, peaks, events, traces, alarm, probe_starts, probe_columns, threshold, done
#define MARKS_AT(x, y) marks_at(x, y, pitch RECORDS_PASSED)
#define RECORD_CELLS(row, trail, marks, x, y)                                                      \
    record(row, trail, marks, x, y, pitch, height RECORDS_PASSED)

// What `record` compares with. It is read before the last sweeps, which hide the wait for memory.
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
INLINE mask drained(lanes depth, lanes eta) { return depth > 0 && !(depth + eta > 0); }

// A cell comes here once: when it has moved, its first surface becomes NaN, which nothing leaves.
INLINE void note_events(const Cell *row, const Trail *trail, Run first, size_t at RECORDS) {
    Run event = read_run(events + at);
    bool failed = false;
    EACH_CELL {
        EACH_STEP {
            lanes eta = trail->eta[step][i], was = event.at[i];
            mask moved = fabs(eta - first.at[i]) > threshold;
            lanes now = moved && was == NOT_YET ? (lanes)((real)(done + step + 1)) : was;
            mask fails = drained(row[i].depth, eta) && was > HALO_CELL;
            event.at[i] = fails ? (lanes)(DRAINED_AT(done + step + 1)) : now;
        }
        first.at[i] = event.at[i] == NOT_YET ? first.at[i] : (lanes)(NAN);
        failed |= ANY(event.at[i] < HALO_CELL);
    }
    write_run(events + at, event);
    write_run(firsts + at, first);
    if (failed)
        *alarm = 1;
}

// `row` is at the end of its trip.
INLINE void record(const Cell *row, const Trail *trail, Marks marks, int x, int y, int pitch,
                   int height RECORDS) {
    size_t at = (size_t)y * pitch + x;
    Run first = marks.first, peak = marks.peak;
    bool higher = false, stirred = false;
    EACH_CELL {
        // These pass over NaN, but a surface that is NaN stays so to the last step.
        lanes high = row[i].eta, low = high;
        EACH_STEP if (step < STEPS - 1) {
            high = fmax(high, trail->eta[step][i]);
            low = fmin(low, trail->eta[step][i]);
        }
        higher |= ANY(high > peak.at[i]);
        peak.at[i] = high > peak.at[i] ? high : peak.at[i];
        stirred |= ANY(high - first.at[i] > threshold || first.at[i] - low > threshold ||
                       drained(row[i].depth, low) || row[i].eta != row[i].eta);
    }
    if (higher)
        write_run(peaks + at, peak);
    if (stirred)
        note_events(row, trail, first, at RECORDS_PASSED);

#pragma unroll 1
    for (int probe = marks.first_probe; probe < marks.last_probe; probe++)
        EACH_CELL {
            int lane = probe_columns[probe] - x - i;
            if (lane >= 0 && lane < LANES)
                EACH_STEP {
                    lanes eta = trail->eta[step][i];
                    traces[(done + step + 1L) * probe_starts[height] + probe] = LANE(eta, lane);
                }
        }
}
#else
typedef int Marks;
#define RECORDS
#define RECORDS_PASSED
#define MARKS_AT(x, y) 0
#define RECORD_CELLS(row, trail, marks, x, y) ((void)marks, (void)(trail))
#endif
