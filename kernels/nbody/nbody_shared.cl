// The end of a block step on several devices. Each has found the pull of its own sources on all the
// active particles. The host adds those up between these two launches, and then every device
// corrects the whole block in its own copy of the state.

#include "nbody_hermite.cl"

// A row of `forces` has a particle's index and its OUTPUTS. The first holds the number of the rest.
#define ROW (1 + OUTPUTS)

__kernel void list_forces(int n, __global Control *control, int first,
                          __global const int *restrict active,
                          __global const real *restrict partial, __global double *restrict forces) {
    int count = control->count, slices = control->slices;
    if (get_global_id(0) == 0) {
        forces[0] = count;
        move_on(control);
    }
    for (int slot = get_global_id(0); slot < count; slot += get_global_size(0)) {
        double force[OUTPUTS] = {0};
        for (int slice = 0; slice < slices; slice++)
#pragma unroll
            for (int c = 0; c < OUTPUTS; c++)
                force[c] += partial[((long)slice * count + slot) * OUTPUTS + c];
        __global double *row = forces + (slot + 1L) * ROW;
        row[0] = (active[slot] + first) % PACKED(n);
#pragma unroll
        for (int c = 0; c < OUTPUTS; c++)
            row[1 + c] = force[c] * output_unit(control, c);
    }
}

// `updates` has a row of scratch for each work-item. The host has put the rows in order, and a
// work-group takes neighbouring ones.
__kernel void apply_forces(__global double *state, int n, __global Control *control,
                           __global const double *restrict forces,
                           __global double *restrict updates, int massive) {
    int count = forces[0], each = (count + get_num_groups(0) - 1) / get_num_groups(0);
    if (get_global_id(0) == 0)
        count_block(control, count, massive);
    __global double *update = updates + get_global_id(0) * FIELDS;
    int first = get_group_id(0) * each, end = min(first + each, count);
    for (int slot = first + get_local_id(0); slot < end; slot += get_local_size(0)) {
        __global const double *row = forces + (slot + 1L) * ROW;
        double force[OUTPUTS];
#pragma unroll
        for (int c = 0; c < OUTPUTS; c++)
            force[c] = row[1 + c];
        correct_one(state, n, row[0], force, control, update);
        commit_one(state, n, row[0], update, control->min_step, control);
    }
}
