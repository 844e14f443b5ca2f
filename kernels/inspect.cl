// Kernels that show what a user's kernel did to memory, and what it took from it.

static inline uint mixed(uint word, ulong place) {
    uint x = (word ^ (uint)place * 0x9E3779B9u) * 0x85EBCA6Bu;
    x = (x ^ x >> 15) * 0xC2B2AE35u;
    return x ^ x >> 13;
}

// Adds a hash of the bytes from begin to end to sums[slot]. A change to any one word changes it.
// Each work-group has a run of words. Traffic per byte: one read.
__kernel void checksum(__global const uint *words, ulong begin, ulong end, __global uint *sums,
                       uint slot) {
    ulong first = begin / 4, last = (end - 1) / 4, run = (last - first) / get_num_groups(0) + 1;
    ulong from = first + get_group_id(0) * run, to = min(from + run, last);
    uint sum = 0;
#pragma unroll 4
    for (ulong i = max(from, first + 1) + get_local_id(0); i < to; i += get_local_size(0))
        sum += mixed(words[i], i);
    // The two end words may hold bytes of a neighbour.
    __global const uchar *bytes = (__global const uchar *)words;
    if (get_global_id(0) == 0) {
        for (ulong i = begin; i < min(4 * first + 4, end); i++)
            sum += mixed(bytes[i], i);
        for (ulong i = max(4 * last, 4 * first + 4); i < end; i++)
            sum += mixed(bytes[i], i);
    }
    atomic_add(sums + slot, sum);
}

// Leaves NaN in local memory, so that a kernel which reads it unset cannot live on what an earlier
// one left there. WORDS is how much one work-group takes.
// On a CPU each of the driver's HOST_THREADS has local memory of its own, and the first to wake
// could take every work-group. So a group waits some milliseconds for the others to take one.
__kernel void spoil_local(__global uint *arrived) {
    __local volatile uint memory[WORDS];
    for (uint i = get_local_id(0); i < WORDS; i += get_local_size(0))
        memory[i] = ~0u;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!memory[get_group_id(0) % WORDS])
        *arrived = 0;
#if HOST_THREADS
    atomic_inc(arrived);
    for (int tries = 0; tries < 1 << 22 && atomic_or(arrived, 0) < HOST_THREADS; tries++)
        continue;
    atomic_max(arrived, HOST_THREADS);
#endif
}
