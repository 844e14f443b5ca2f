// One block step of the fourth-order Hermite scheme (Makino and Aarseth 1992) is four launches:
// predict, force (nbody_force.cl), correct, commit. None needs anything from the host, and once
// the run has arrived or failed they do nothing, so the host may queue as many as it likes.
//
// Orbits are kept in double precision, whatever the force kernel uses. Several devices replace
// the last two launches by those of nbody_shared.cl.

#include "nbody.h"

// `state` has one row of n numbers for each of these. A row of `updates` has the same fields, but
// for the particle's index in place of its mass; its first row holds the number of the others.
enum { X = 0, V = 3, A = 6, J = 9, TIME = 12, STEP, STEPS, MASS, FIELDS, INDEX = MASS };
#define ROUNDING (DOUBLE ? 0x1p-50 : 0x1p-21) // of a force, as a share of its bulk
#define STATE(field) state[(long)(field) * n + i]

static inline double norm(const double *v) { return sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]); }

INLINE bool is_due(double dt, double step, double next, __global const Control *control) {
    return dt >= step || next == control->until;
}

// Packs particle i as it will be at time `next`, in place `slot`. True if its own step ends then.
INLINE bool predict_one(__global const double *state, int n, int i, double next,
                        __global const Control *control, __global Packet *packets, int slot) {
    double dt = next - STATE(TIME), step = STATE(STEP), x[3], v[3];
#pragma unroll
    for (int c = 0; c < 3; c++) {
        double a = STATE(A + c), j = STATE(J + c);
        x[c] = STATE(X + c) + dt * (STATE(V + c) + dt * 0.5 * (a + dt * (1.0 / 3) * j));
        v[c] = STATE(V + c) + dt * (a + dt * 0.5 * j);
    }
    pack(packets, slot, STATE(MASS), x, v, control);
    return is_due(dt, step, next, control);
}

// Particles lie in the packets from this device's first source on, and then from the start.
#define PACKED(n) ((n + LANES - 1) / LANES * LANES)

// Moves this device's `sources`, from particle `first` on, to the next block's time. It moves the
// particles of that block too, and lists their places in the packets. A work-item takes a packet.
__kernel void predict(__global const double *restrict state, int n, __global Control *control,
                      int first, int sources, __global Packet *restrict packets,
                      __global int *restrict active) {
    int start = get_global_id(0) * LANES;
    if (control->now >= control->until || control->failed != NOBODY)
        return;
    double next = fmin(control->now + ldexp(1.0, control->shortest), control->until);
    if (start == 0)
        control->next = next;
    for (int i = start; i < min(start + LANES, n); i++) {
        int slot = i - first + (i < first ? PACKED(n) : 0);
        bool is_wanted = slot < sources || is_due(next - STATE(TIME), STATE(STEP), next, control);
        if (is_wanted && predict_one(state, n, i, next, control, packets, slot))
            active[atomic_inc(&control->count)] = slot;
    }
}

// The share of a vector that rounding errors of this size cannot explain.
static inline double above_noise(const double *v, double noise) {
    return fmax(1 - noise / norm(v), 0.0);
}

// Aarseth's criterion, from the force kernel's outputs at both ends of a step. NaN when no force
// changes.
//
// Rounding in the force looks like snap and crackle, the more so the shorter the step, and would
// drive the step to zero wherever forces cancel. So only what exceeds it counts.
static inline double wanted_step(const double *before, const double *after, double dt, double eta) {
    // Each derivative is multiplied by its power of dt, so all are accelerations.
    double turn[3], bend[3], snap[3], noise = ROUNDING * after[BULK];
#pragma unroll
    for (int c = 0; c < 3; c++) {
        turn[c] = (after[3 + c] - before[3 + c]) * dt;
        bend[c] = before[c] - after[c] + (before[3 + c] + after[3 + c]) * dt / 2;
    }
    double turning = above_noise(turn, noise), bending = above_noise(bend, noise);
#pragma unroll
    for (int c = 0; c < 3; c++)
        snap[c] = turning * turn[c] + 6 * bending * bend[c];
    double a = norm(after) + noise, j = norm(after + 3) * dt, s = norm(snap);
    double crackle = 12 * bending * norm(bend);
    double steps = sqrt((a * s + j * j) / (j * crackle + s * s));
#if !DOUBLE && !SPLIT
    // Rounded positions add noise of unknown size in close encounters. This bound, far below the
    // criterion on a smooth orbit, differences nothing but the jerk.
    steps = fmax(steps, fmin(a / j, sqrt(a / norm(turn))) / 8);
#endif
    return sqrt(eta) * dt * steps;
}

// A step halves as often as it must, and doubles only onto a time that the longer step divides.
static inline double block_step(double step, double wanted, bool may_double) {
    if (wanted < step)
        return wanted > 0 ? ldexp(1.0, ilogb(wanted)) : step / 2;
    return may_double && !(wanted < 2 * step) ? 2 * step : step;
}

INLINE void correct_one(__global const double *state, int n, int i, const double *after,
                        __global const Control *control, __global double *update) {
    double next = control->next, dt = next - STATE(TIME), step = STATE(STEP), before[6];
#pragma unroll
    for (int c = 0; c < 6; c++) {
        before[c] = STATE(A + c);
        update[A + c] = after[c];
    }
#pragma unroll
    for (int c = 0; c < 3; c++) {
        double v0 = STATE(V + c), a0 = before[c], a1 = after[c];
        double v1 = v0 + dt / 2 * (a0 + a1 + dt / 6 * (before[3 + c] - after[3 + c]));
        update[V + c] = v1;
        update[X + c] = STATE(X + c) + dt / 2 * (v0 + v1 + dt / 6 * (a0 - a1));
    }
    bool arrived = next == control->until;
    if (dt > 0) { // zero only when the first forces are found
        double pairs_of_steps = next / (2 * step);
        bool may_double = dt == step && (arrived || pairs_of_steps == floor(pairs_of_steps));
        step = block_step(step, wanted_step(before, after, dt, control->eta), may_double);
    }
    update[TIME] = arrived ? 0 : next;
    update[STEP] = step;
    update[STEPS] = STATE(STEPS) + (dt > 0);
    update[INDEX] = i;
}

INLINE void move_on(__global Control *control) {
    if (control->next > control->now) {
        control->now = control->next;
        control->shortest = NOBODY;
    }
}

// Sums each active particle's partial forces, several work-items to a particle when they are many,
// and corrects its orbit.
__kernel GROUP_SIZE(GROUP, 1, 1) void correct(__global const double *restrict state, int n,
                                              __global Control *control,
                                              __global const int *restrict active,
                                              __global const real *restrict partial,
                                              __global double *restrict updates) {
    __local double shares[GROUP * OUTPUTS];
    int count = control->count, slices = control->slices, item = get_local_id(0);
    if (get_global_id(0) == 0) {
        updates[0] = count;
        move_on(control);
    }
    int helpers = 1;
    while (helpers < min(GROUP, 32) && helpers * 4 < slices)
        helpers *= 2;
    int batch = GROUP / helpers;

    for (int first = get_group_id(0) * batch; first < count; first += get_num_groups(0) * batch) {
        int slot = first + item / helpers;
        double force[OUTPUTS] = {0};
#pragma unroll 4
        for (int slice = slot < count ? item % helpers : slices; slice < slices; slice += helpers)
#pragma unroll
            for (int c = 0; c < OUTPUTS; c++)
                force[c] += partial[((long)slice * count + slot) * OUTPUTS + c];
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int c = 0; c < OUTPUTS; c++)
            shares[item * OUTPUTS + c] = force[c];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slot < count && item % helpers == 0) {
            for (int helper = 1; helper < helpers; helper++)
#pragma unroll
                for (int c = 0; c < OUTPUTS; c++)
                    force[c] += shares[(item + helper) * OUTPUTS + c];
#pragma unroll
            for (int c = 0; c < OUTPUTS; c++)
                force[c] *= output_unit(control, c);
            correct_one(state, n, active[slot], force, control, updates + (slot + 1L) * FIELDS);
        }
    }
}

INLINE void commit_one(__global double *state, int n, int i, __global const double *update,
                       double min_step, __global Control *control) {
    double zero_if_finite = 0;
#pragma unroll
    for (int field = 0; field < MASS; field++) {
        STATE(field) = update[field];
        zero_if_finite += 0 * update[field];
    }
    atomic_min(&control->shortest, ilogb(update[STEP]));
    if (zero_if_finite != 0 || update[STEP] < min_step)
        atomic_min(&control->failed, i);
}

INLINE void count_block(__global Control *control, int count, int massive) {
    control->count = 0;
    control->block_steps += count > 0;
    control->pairs += (double)count * massive;
}

// Stores the corrected particles, and chooses the next block. Every step in this block divides the
// present time and no other does, so the next block is one shortest step of these ahead.
__kernel void commit(__global double *restrict state, int n, __global Control *control,
                     __global const double *restrict updates, int massive) {
    int count = updates[0];
    if (get_global_id(0) == 0)
        count_block(control, count, massive);
    for (int slot = get_global_id(0); slot < count; slot += get_global_size(0)) {
        __global const double *update = updates + (slot + 1L) * FIELDS;
        commit_one(state, n, update[INDEX], update, control->min_step, control);
    }
}
