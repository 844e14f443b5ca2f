// Many Hermite block steps in one launch, for the blocks that are too small to pay for the four
// launches of nbody_hermite.cl. CUDA only.
//
// A thread block owns a slice of the particles, and predicts them into its shared memory. Each of
// its warps then takes TARGETS active particles at a time, with its lanes spread over the slice.
// Last, a warp sums one particle's forces over the slices, and corrects it. The thread blocks meet
// after each of the three, so there must be no more of them than multiprocessors.
//
// Constants: those of nbody_force.cl, and MOST_ACTIVE, above which it leaves a step to the others.
// Traffic per step: the state is read once, and 8 numbers a slice are written and read for each
// active particle.

#include "nbody_force.cl"
#include "nbody_hermite.cl"

#define WARPS (GROUP / 32)
#define WHOLE_WARP 0xffffffffu
#define SUMS 8 // OUTPUTS, padded
#define CALLED_OFF 0x80000000u
#define ROLL_CALL_POLLS (1 << 21)
#define MOST_POLLS (1 << 25)

// Whether all the thread blocks run at once. If not, none of them goes on.
static bool all_present(uint *arrivals) {
    uint seen = 0;
    if (threadIdx.x == 0) {
        seen = atomicAdd(arrivals, 1) + 1;
        for (int polls = 0; seen < gridDim.x; polls++)
            seen = atomicCAS(arrivals, seen, polls < ROLL_CALL_POLLS ? seen : CALLED_OFF);
    }
    return !__syncthreads_or(seen & CALLED_OFF);
}

// What any thread wrote before this, all see after.
INLINE void meet(uint *arrivals, uint &expected) {
    expected += gridDim.x;
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(arrivals) : "memory");
        uint seen, polls = 0;
        do {
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(seen)
                         : "l"(arrivals)
                         : "memory");
            if (++polls == MOST_POLLS)
                __trap();
        } while (seen < expected);
    }
    __syncthreads();
}

// Lane 4 c gets the warp's total of sums[c]. In each round a lane hands half of its sums over.
INLINE real total_by_lane(const real *given, int lane) {
    real sums[SUMS];
#pragma unroll
    for (int c = 0; c < SUMS; c++)
        sums[c] = c < OUTPUTS ? given[c % OUTPUTS] : 0;
#pragma unroll
    for (int half = SUMS / 2; half; half /= 2) {
        const bool upper = lane & 4 * half;
#pragma unroll
        for (int c = 0; c < half; c++)
            sums[c] = (upper ? sums[c + half] : sums[c]) +
                      __shfl_xor_sync(WHOLE_WARP, upper ? sums[c] : sums[c + half], 4 * half);
    }
    sums[0] += __shfl_xor_sync(WHOLE_WARP, sums[0], 2);
    return sums[0] + __shfl_xor_sync(WHOLE_WARP, sums[0], 1);
}

INLINE void sum_slice(const Packet *slice, int sources, const Packet *targets, int count,
                      real softening2, real *partial) {
    const int lane = threadIdx.x % 32;
    for (int first = threadIdx.x / 32 * TARGETS; first < count; first += WARPS * TARGETS) {
        Packet target[TARGETS];
        real sum[TARGETS][OUTPUTS] = {};
        EACH_TARGET target[k] = targets[min(first + k, count - 1)];
        Packet following = slice[lane];
        UNROLLED(UNROLL)
        for (int j = lane; j < sources; j += 32) {
            Packet source = following;
            following = slice[j + 32];
#if NEAR_ONLY
            source.x_low = slice[j].x_low;
            source.y_low = slice[j].y_low;
            source.z_low = slice[j].z_low;
#endif
            interact(target, &source, softening2, sum);
        }
        EACH_TARGET {
            sum[k][BULK] = fabs(sum[k][0]) + fabs(sum[k][1]) + fabs(sum[k][2]);
            const real total = total_by_lane(sum[k], lane);
            if (lane % 4 == 0 && first + k < count)
                partial[((long)(first + k) * gridDim.x + blockIdx.x) * SUMS + lane / 4] = total;
        }
    }
}

INLINE void correct_active(double *state, int n, const int *active, int count, const real *partial,
                           const Control *own, Control *control) {
    const int lane = threadIdx.x % 32, size = gridDim.x * SUMS;
    for (int slot = threadIdx.x / 32 * gridDim.x + blockIdx.x; slot < count;
         slot += WARPS * gridDim.x) {
        const int i = active[slot];
        // The lanes fetch the particle's fields along with its sums, so that it waits only once.
        const double field = lane < MASS ? STATE(lane) : 0;
        double total = 0;
        for (int start = lane; start < size; start += 12 * 32) {
            real some[12];
#pragma unroll
            for (int k = 0; k < 12; k++)
                some[k] = start + 32 * k < size ? partial[(long)slot * size + start + 32 * k] : 0;
#pragma unroll
            for (int k = 0; k < 12; k++)
                total += some[k];
        }
        total += __shfl_xor_sync(WHOLE_WARP, total, 8);
        total += __shfl_xor_sync(WHOLE_WARP, total, 16);
        double force[OUTPUTS], before[MASS], update[FIELDS];
#pragma unroll
        for (int c = 0; c < OUTPUTS; c++)
            force[c] = __shfl_sync(WHOLE_WARP, total, c) * output_unit(own, c);
#pragma unroll
        for (int c = 0; c < MASS; c++)
            before[c] = __shfl_sync(WHOLE_WARP, field, c);
        if (lane == 0) {
            correct_one(before, 1, 0, force, own, update);
            commit_one(state, n, i, update, own->min_step, control);
        }
    }
}

// A slice has `width` particles, and the shared memory holds 32 packets more than that. `arrivals`
// starts as zero. `targets` and `active` have room for MOST_ACTIVE, and `partial` for their sums.
__kernel void __launch_bounds__(GROUP, 1)
    take_steps(double *state, int n, int massive, int width, Control *control, real softening2,
               real heavy, Packet *targets, int *active, real *partial, uint *arrivals,
               int block_steps) {
    extern __shared__ Packet slice[];
    __shared__ Control own;
    const int first = blockIdx.x * width, held = min(n - first, width);
    const bool keeps_count = blockIdx.x == 0 && threadIdx.x == 0;
    if (threadIdx.x == 0)
        own = *control;
    if (!all_present(arrivals))
        return;
    uint expected = gridDim.x;
    double now = own.now;

    for (; block_steps && now < own.until; block_steps--) {
        const int shortest = control->shortest;
        if (control->failed != NOBODY)
            return;
        const double next = fmin(now + ldexp(1.0, shortest), own.until);
#pragma unroll 4
        for (int j = threadIdx.x; j < held; j += GROUP) {
            Packet packet;
            const bool due = predict_one(state, n, first + j, next, &own, &packet, 0);
            slice[j] = as_source(packet, softening2, heavy);
            if (due)
                if (const int slot = atomicAdd(&control->count, 1); slot < MOST_ACTIVE)
                    active[slot] = first + j, targets[slot] = packet;
        }
        meet(arrivals, expected);

        const int count = control->count;
        if (count > MOST_ACTIVE) {
            meet(arrivals, expected);
            if (keeps_count)
                control->count = 0;
            return;
        }
        if (threadIdx.x == 0)
            own.next = next;
        if (keeps_count)
            control->shortest = NOBODY;
        sum_slice(slice, min(massive - first, held), targets, count, softening2, partial);
        meet(arrivals, expected);

        correct_active(state, n, active, count, partial, &own, control);
        if (keeps_count) {
            control->count = 0;
            control->now = control->next = next;
            control->block_steps = ++own.block_steps;
            control->pairs = own.pairs += (double)count * massive;
        }
        now = next;
        meet(arrivals, expected);
    }
}
