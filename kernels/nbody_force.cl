// Acceleration and jerk on the active particles, summed directly over all that have mass.
//
// A work-item holds TARGETS particles in registers, and meets each source once for all of them.
// Tunable: GROUP (work-items in a group, a power of two), TARGETS, UNROLL.
// Arithmetic for a pair: 13 instructions for acceleration, 27 with jerk, 33 in double-single.
// Traffic: a source is 16 to 64 bytes, read once by a group for up to GROUP * TARGETS pairs.
//
// The grid is fixed, since only the device knows how many particles are active. The fewer they
// are, the more ways the sources are split: between groups (slices) and within each (rows).

#include "nbody.h"

#define CHUNK (GROUP > 64 ? GROUP : 64)

typedef struct {
    int width; // work-items with different targets; a group is GROUP / width rows of them
    int tiles; // runs of width * TARGETS active particles
    int slices;
} Plan;

static inline Plan plan_work(int count, int packets, int capacity) {
    Plan plan;
    // Eight tiles or more, so that little is lost to a last tile that is part empty.
    plan.width = 1;
    while (plan.width < GROUP && count >= 16 * plan.width * TARGETS)
        plan.width *= 2;
    plan.tiles = (count - 1) / (plan.width * TARGETS) + 1;

    // The fewest slices that give every group nearly the same number of (tile, slice) tasks.
    int groups = get_num_groups(0);
    int most = min((packets + CHUNK - 1) / CHUNK, capacity / count);
    int fewest = max(1, min(groups / plan.tiles, most));
    float best = 0;
    plan.slices = fewest;
    for (int slices = fewest; slices <= min(most, fewest + 32) && best < 0.98f; slices++) {
        int tasks = plan.tiles * slices;
        float busy = (float)tasks / ((tasks + groups - 1) / groups * groups);
        if (busy > best)
            best = busy, plan.slices = slices;
    }
    return plan;
}

static inline lanes inverse_root(lanes r2) {
#if defined(NVIDIA) && !DOUBLE
    // Plain rsqrt spends three more instructions on subnormal input, which r2 never is.
    float root;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(r2));
    return root;
#else
    return rsqrt(r2);
#endif
}

#define EACH_TARGET PRAGMA(unroll) for (int k = 0; k < TARGETS; k++)
#define EACH_AXIS PRAGMA(unroll) for (int c = 0; c < 3; c++)

// The high parts of neighbours cancel exactly, and the low parts supply the lost digits.
#if SPLIT
#define APART(axis) ((source->axis - target[k].axis) + (source->axis##_low - target[k].axis##_low))
#else
#define APART(axis) (source->axis - target[k].axis)
#endif

// One source on every target. It goes stage by stage, from which NVIDIA's assembler makes a
// slightly faster order than from target by target.
//
// softening2 is never quite zero, so a particle's pull on itself is 0 times a finite number.
INLINE void interact(const Packet *target, const Packet *source, real softening2,
                     lanes sum[TARGETS][OUTPUTS]) {
    lanes d[TARGETS][3], per_r[TARGETS], per_r2[TARGETS], pull[TARGETS];
    EACH_TARGET d[k][0] = APART(x);
    EACH_TARGET d[k][1] = APART(y);
    EACH_TARGET d[k][2] = APART(z);
    EACH_TARGET per_r[k] =
        inverse_root(softening2 + d[k][0] * d[k][0] + d[k][1] * d[k][1] + d[k][2] * d[k][2]);
#if JERK
    lanes dv[TARGETS][3], approach[TARGETS];
    EACH_TARGET dv[k][0] = source->vx - target[k].vx;
    EACH_TARGET dv[k][1] = source->vy - target[k].vy;
    EACH_TARGET dv[k][2] = source->vz - target[k].vz;
    EACH_TARGET approach[k] = d[k][0] * dv[k][0];
    EACH_TARGET approach[k] = fma(d[k][1], dv[k][1], approach[k]);
    EACH_TARGET approach[k] = fma(d[k][2], dv[k][2], approach[k]);
#endif
    EACH_TARGET per_r2[k] = per_r[k] * per_r[k];
    EACH_TARGET pull[k] = source->m * per_r[k];
    EACH_TARGET pull[k] *= per_r2[k];
#if JERK
    EACH_TARGET approach[k] *= (real)-3 * per_r2[k];
    EACH_TARGET EACH_AXIS dv[k][c] += approach[k] * d[k][c];
#endif
    EACH_TARGET {
        EACH_AXIS sum[k][c] += pull[k] * d[k][c];
#if JERK
        EACH_AXIS sum[k][3 + c] += pull[k] * dv[k][c];
#endif
    }
}

// Particle i in every lane.
INLINE void load_target(Packet *target, __global Packet *packets, int i) {
    target->x = FIELD(packets, x, i);
    target->y = FIELD(packets, y, i);
    target->z = FIELD(packets, z, i);
#if JERK
    target->vx = FIELD(packets, vx, i);
    target->vy = FIELD(packets, vy, i);
    target->vz = FIELD(packets, vz, i);
#endif
#if SPLIT
    target->x_low = FIELD(packets, x_low, i);
    target->y_low = FIELD(packets, y_low, i);
    target->z_low = FIELD(packets, z_low, i);
#endif
}

// The first `sources` packets have mass. `partial` has room for `capacity` sums of OUTPUTS numbers.
__kernel GROUP_SIZE(GROUP, 1, 1) void force(__global Packet *restrict packets, int sources,
                                            __global const int *restrict active,
                                            __global Control *control, real softening2,
                                            __global real *restrict partial, int capacity) {
#if GROUP > 1
    __local Packet staged[CHUNK];
#endif
    __local real row_sums[GROUP * OUTPUTS];
    int count = control->count, item = get_local_id(0);
    Plan plan = plan_work(max(count, 1), sources, capacity);
    if (get_global_id(0) == 0)
        control->slices = plan.slices;
    int rows = GROUP / plan.width, row = item / plan.width, column = item % plan.width;
    int tasks = count ? plan.tiles * plan.slices : 0;

    for (int task = get_group_id(0); task < tasks; task += get_num_groups(0)) {
        int slice = task / plan.tiles, first = task % plan.tiles * plan.width * TARGETS;
        Packet target[TARGETS];
        lanes sum[TARGETS][OUTPUTS], earlier[TARGETS][3];
        EACH_TARGET {
            int slot = min(first + k * plan.width + column, count - 1);
            load_target(&target[k], packets, active[slot]);
#pragma unroll
            for (int c = 0; c < OUTPUTS; c++)
                sum[k][c] = earlier[k][c % 3] = 0;
        }

        int end = (long)sources * (slice + 1) / plan.slices;
        for (int start = (long)sources * slice / plan.slices; start < end; start += CHUNK) {
            int held = min(end - start, CHUNK);
#if GROUP > 1
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int j = item; j < held; j += GROUP)
                staged[j] = packets[start + j];
            barrier(CLK_LOCAL_MEM_FENCE);
#else
            __global const Packet *staged = packets + start;
#endif
            int row_end = held * (row + 1) / rows;
            UNROLLED(UNROLL)
            for (int j = held * row / rows; j < row_end; j++) {
                Packet source = staged[j];
                interact(target, &source, softening2, sum);
            }
            // Summing chunk by chunk keeps a float's rounding from growing with N.
            EACH_TARGET {
#if JERK
                sum[k][BULK] += fabs(sum[k][0]) + fabs(sum[k][1]) + fabs(sum[k][2]);
#endif
                EACH_AXIS earlier[k][c] += sum[k][c], sum[k][c] = 0;
            }
        }

        // PoCL takes many seconds over each further copy of a barrier.
        UNROLLED(LANES == 1 ? TARGETS : 1)
        for (int k = 0; k < TARGETS; k++) {
            barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
            for (int c = 0; c < OUTPUTS; c++)
                row_sums[item * OUTPUTS + c] = sum_lanes(c < 3 ? earlier[k][c % 3] : sum[k][c]);
            barrier(CLK_LOCAL_MEM_FENCE);
            int slot = first + k * plan.width;
            for (int at = item; at < min(plan.width, count - slot) * OUTPUTS; at += GROUP) {
                real total = 0;
                for (int r = 0; r < rows; r++)
                    total += row_sums[r * plan.width * OUTPUTS + at];
                partial[((long)slice * count + slot) * OUTPUTS + at] = total;
            }
        }
    }
}

// For a lone evaluation, where the integrator's kernels are not wanted: `table` has the columns
// m, x, y, z, vx, vy, vz.
__kernel void load(__global const double *table, __global const Control *control,
                   __global Packet *packets) {
    int i = get_global_id(0);
    if (i >= control->count)
        return;
    double row[7];
    for (int c = 0; c < 7; c++)
        row[c] = table[7L * i + c];
    pack(packets, i, row[0], row + 1, row + 4, control);
}

__kernel void sum_slices(__global const real *partial, __global const Control *control,
                         __global double *totals) {
    long at = get_global_id(0), size = (long)control->count * OUTPUTS;
    if (at >= size)
        return;
    double total = 0;
    for (int slice = 0; slice < control->slices; slice++)
        total += partial[slice * size + at];
    totals[at] = total * output_unit(control, at % OUTPUTS);
}
