// The 32 work-items of a warp, acting together. On NVIDIA a work-group may hold several warps.
// Elsewhere it must be exactly one, which votes through local memory.

#define WARP 32

#ifdef CUDA
#define popcount __popc
#endif

typedef LOCAL_POINTER uint *Ballots; // WARP of them

// What the warp wrote to local memory before this, all of it sees after.
INLINE void sync_warp(void) {
#ifdef NVIDIA
    asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

// A bit for each work-item that says yes.
INLINE uint vote(bool yes, Ballots ballots) {
    uint all = 0;
#ifdef NVIDIA
    asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff;}"
                 : "=r"(all)
                 : "r"((uint)yes));
#else
    ballots[get_local_id(0)] = yes;
    sync_warp();
    for (int item = 0; item < WARP; item++)
        all |= ballots[item] << item;
    sync_warp();
#endif
    return all;
}

// How many earlier work-items said yes.
INLINE int rank_in(uint votes) { return popcount(votes & ((1u << get_local_id(0) % WARP) - 1)); }
