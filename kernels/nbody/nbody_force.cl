// Acceleration and jerk on the active particles, summed directly over all that have mass.
//
// A work-item holds TARGETS particles in registers, and meets each source once for all of them.
// Tunable: GROUP (work-items in a group, a power of two), TARGETS, UNROLL.
// Arithmetic for a pair: 13 instructions for acceleration, 27 with jerk, and 6 more for the
// low parts of double-single positions.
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
    for (int slices = fewest; slices <= min(most, fewest + 32) && best < 0.995f; slices++) {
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

#define SQUARED(d) (softening2 + d[0] * d[0] + d[1] * d[1] + d[2] * d[2])

// From each target to the source. The high parts of neighbours cancel exactly, and the low parts
// supply the lost digits.
INLINE void separate(const Packet *target, const Packet *source, real softening2,
                     lanes d[TARGETS][3], lanes r2[TARGETS]) {
    EACH_TARGET d[k][0] = source->x - target[k].x;
    EACH_TARGET d[k][1] = source->y - target[k].y;
    EACH_TARGET d[k][2] = source->z - target[k].z;
#if NEAR_ONLY
    // Positive floats are in the order of their bits, and integers have a quicker minimum.
    EACH_TARGET r2[k] = SQUARED(d[k]);
    int nearest2 = as_int(r2[0]);
    EACH_TARGET nearest2 = min(nearest2, as_int(r2[k]));
    if (nearest2 >= as_int(source->near2))
        return;
#endif
    EACH_TARGET {
#if SPLIT
#if NEAR_ONLY
        // Target by target, so that no force depends on which of them share a work-item.
        lanes wanted = r2[k] < source->near2;
#else
        lanes wanted = 1;
#endif
        d[k][0] += wanted * (source->x_low - target[k].x_low);
        d[k][1] += wanted * (source->y_low - target[k].y_low);
        d[k][2] += wanted * (source->z_low - target[k].z_low);
#endif
        r2[k] = SQUARED(d[k]);
    }
}

// One source on every target. It goes stage by stage, from which NVIDIA's assembler makes a
// slightly faster order than from target by target.
//
// softening2 is never quite zero, so a particle's pull on itself is 0 times a finite number.
INLINE void interact(const Packet *target, const Packet *source, real softening2,
                     lanes sum[TARGETS][OUTPUTS]) {
    lanes d[TARGETS][3], r2[TARGETS], per_r[TARGETS], per_r2[TARGETS], pull[TARGETS];
    separate(target, source, softening2, d, r2);
    EACH_TARGET per_r[k] = inverse_root(r2[k]);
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
#endif
    EACH_TARGET {
#if JERK
        EACH_AXIS dv[k][c] += approach[k] * d[k][c];
#endif
        EACH_AXIS sum[k][c] += pull[k] * d[k][c];
#if JERK
        EACH_AXIS sum[k][3 + c] += pull[k] * dv[k][c];
#endif
    }
}

// A low part is at most 2^-24 of its coordinate. Beyond NEAR times the source's distance from the
// origin, the two of a pair change their separation by less than 2e-6, and at most distances by
// less than its own rounding. A `heavy` source may be most of a force, and always gets them.
INLINE Packet as_source(Packet packet, real softening2, real heavy) {
#if NEAR_ONLY
    real out2 = packet.x * packet.x + packet.y * packet.y + packet.z * packet.z;
    packet.near2 = packet.m > heavy ? INFINITY : softening2 + (real)(NEAR * NEAR) * out2;
#endif
    return packet;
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
                                            __global Control *control, real softening2, real heavy,
                                            __global real *restrict partial, int capacity) {
#if GROUP > 1
    __local Packet staged[CHUNK + NEAR_ONLY];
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
                staged[j] = as_source(packets[start + j], softening2, heavy);
            barrier(CLK_LOCAL_MEM_FENCE);
#else
            __global const Packet *staged = packets + start;
#endif
            int row_start = held * row / rows, row_end = held * (row + 1) / rows;
#if NEAR_ONLY
            // Nothing is loaded early across the branch in `separate`, so each source is fetched
            // a step ahead. Its low parts wait until they are wanted.
            Packet following = staged[row_start];
#endif
            UNROLLED(UNROLL)
            for (int j = row_start; j < row_end; j++) {
#if NEAR_ONLY
                Packet source = following;
                following = staged[j + 1];
                source.x_low = staged[j].x_low;
                source.y_low = staged[j].y_low;
                source.z_low = staged[j].z_low;
#else
                Packet source = staged[j];
#endif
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
