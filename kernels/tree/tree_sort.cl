// A prefix sum, and for GPUs a stable radix sort of 64-bit keys that carry an index, eight bits to
// a pass. A work-group takes one run of the input, WIDTH (or SCAN_WIDTH) items at a time. Traffic
// of a pass, for each key: 8 bytes to count, and 24 to move.

#define DIGITS 256

// The sum of `value` over the earlier work-items of the group. `total` gets the sum over all.
static inline int sum_before(int value, LOCAL_POINTER int *sums, int *total) {
    int item = get_local_id(0);
    sums[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int back = 1; back < SCAN_WIDTH; back *= 2) {
        int earlier = item >= back ? sums[item - back] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[item] += earlier;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    int before = sums[item] - value;
    *total = sums[SCAN_WIDTH - 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    return before;
}

static inline int sum_between(__global const int *values, int first, int end,
                              LOCAL_POINTER int *sums) {
    int own = 0, total;
    for (int i = first + get_local_id(0); i < end; i += SCAN_WIDTH)
        own += values[i];
    sum_before(own, sums, &total);
    return total;
}

__kernel void sum_runs(__global const int *values, int count, int run, __global int *run_sums) {
    __local int sums[SCAN_WIDTH];
    int first = get_group_id(0) * run;
    int total = sum_between(values, first, min(first + run, count), sums);
    if (get_local_id(0) == 0)
        run_sums[get_group_id(0)] = total;
}

// Replaces each value by the sum of those before it. values[count] gets the sum of all.
__kernel void scan_runs(__global int *values, int count, int run, __global const int *run_sums) {
    __local int sums[SCAN_WIDTH];
    int first = get_group_id(0) * run, end = min(first + run, count + 1);
    int carried = sum_between(run_sums, 0, get_group_id(0), sums);
    for (int step = first; step < end; step += SCAN_WIDTH) {
        int i = step + get_local_id(0), total;
        int before = sum_before(i < count ? values[i] : 0, sums, &total);
        if (i < end)
            values[i] = carried + before;
        carried += total;
    }
}

// The table has a row for each digit and a column for each run. Scanned, it says where keys go.
__kernel void count_digits(__global const ulong *restrict keys, int count, int run, int shift,
                           __global int *restrict table) {
    __local int seen[DIGITS];
    int item = get_local_id(0), first = get_group_id(0) * run, end = min(first + run, count);
    for (int digit = item; digit < DIGITS; digit += WIDTH)
        seen[digit] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = first + item; i < end; i += WIDTH)
        atomic_inc(seen + (keys[i] >> shift) % DIGITS);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int digit = item; digit < DIGITS; digit += WIDTH)
        table[digit * get_num_groups(0) + get_group_id(0)] = seen[digit];
}

#define SHARE (DIGITS / WIDTH)

// A run, which is RUN long, is put in order in local memory first. Then the keys of one digit are
// written together.
__kernel void move_keys(__global const ulong *restrict keys, __global const int *restrict order,
                        int count, int run, int shift, __global const int *restrict table,
                        __global ulong *restrict moved_keys, __global int *restrict moved_order) {
    __local ulong held_keys[RUN];
    __local int held_order[RUN], places[DIGITS], offsets[DIGITS], each[WIDTH];
    int item = get_local_id(0), first = get_group_id(0) * RUN, end = min(first + RUN, count);
    int before = 0;
    for (int digit = item * SHARE; digit < (item + 1) * SHARE; digit++) {
        __global const int *own = table + digit * get_num_groups(0) + get_group_id(0);
        places[digit] = before, offsets[digit] = own[0];
        before += own[1] - own[0];
    }
    each[item] = before;
    barrier(CLK_LOCAL_MEM_FENCE);
    before = 0;
    for (int other = 0; other < item; other++)
        before += each[other];
    for (int digit = item * SHARE; digit < (item + 1) * SHARE; digit++)
        places[digit] += before, offsets[digit] -= places[digit];
    barrier(CLK_LOCAL_MEM_FENCE);

    // Each key is fetched a step ahead, since few warps are there to hide the wait.
    ulong next_key = keys[min(first + item, end - 1)];
    int next_index = order[min(first + item, end - 1)];
    for (int step = first; step < end; step += WIDTH) {
        ulong key = next_key;
        int i = step + item, index = next_index, digit = (key >> shift) % DIGITS;
        next_key = keys[min(i + WIDTH, end - 1)], next_index = order[min(i + WIDTH, end - 1)];
        each[item] = i < end ? digit : -1;
        barrier(CLK_LOCAL_MEM_FENCE);
        int alike = 0, ahead = 0, place = places[digit];
        for (int other = 0; other < WIDTH; other++) {
            int same = each[other] == digit;
            alike += same, ahead += same && other < item;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < end) {
            held_keys[place + ahead] = key, held_order[place + ahead] = index;
            if (ahead == 0)
                places[digit] = place + alike;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int at = item; at < end - first; at += WIDTH) {
        int place = at + offsets[(held_keys[at] >> shift) % DIGITS];
        moved_keys[place] = held_keys[at], moved_order[place] = held_order[at];
    }
}
