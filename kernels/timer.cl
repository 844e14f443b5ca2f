// Kernels that serve the measurement of time.

// Reads a buffer larger than the cache. Writing it would leave dirty lines for the next kernel to
// pay for. The buffer holds zeros, so nothing is stored.
__kernel void evict(__global int4 *buffer) {
    int4 seen = buffer[get_global_id(0)];
    if (seen.x | seen.y | seen.z | seen.w)
        buffer[0].x = 0;
}

#ifdef NVIDIA
static inline ulong now_ns(void) {
    ulong time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// The loops also count their turns, so that a stopped timer cannot hang the GPU.
#define MOST_TURNS 1000000

__kernel void hold(ulong duration_ns) {
    ulong start = now_ns();
    for (int turn = 0; turn < MOST_TURNS && now_ns() - start < duration_ns; turn++) {
    }
}

// Spins, and sums the jumps of the timer. They are the turns that another process had on the GPU.
__kernel void interruptions(ulong duration_ns, __global ulong *lost_ns) {
    ulong start = now_ns(), last = start, lost = 0;
    for (int turn = 0; turn < MOST_TURNS && last - start < duration_ns; turn++) {
        ulong time = now_ns();
        lost += time - last > 50000 ? time - last : 0;
        last = time;
    }
    *lost_ns = lost;
}

// facts = {the timer's smallest step in ns, one more than the highest SM number}
__kernel void survey(__global ulong *facts) {
    ulong last = now_ns(), tick = ~(ulong)0;
    for (int turn = 0, steps = 0; turn < MOST_TURNS && steps < 64; turn++) {
        ulong time = now_ns();
        if (time != last)
            tick = min(tick, time - last), last = time, steps++;
    }
    uint numbers;
    asm("mov.u32 %0, %%nsmid;" : "=r"(numbers));
    facts[0] = tick, facts[1] = numbers;
}
#endif
