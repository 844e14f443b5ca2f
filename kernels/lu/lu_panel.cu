// An inner block of an LU panel, factored in one launch. CUDA only.
//
// A thread keeps ROWS rows of WIDTH columns in registers, so the block is read once and written
// once. Rows never move between threads: a swap only trades their positions. For each column, every
// thread block posts its best row, reads all the others', and so finds the same pivot. Blocks wait
// for each other, so there must be no more of them than multiprocessors.
//
// Constants: REAL, WIDTH (at most 32), ROWS, THREADS and PIVOTING. If CLUSTER is not 0, the grid is
// one cluster of that many blocks, which may have fewer than THREADS threads.

#define WARPS (THREADS / 32)
#define WHOLE_WARP 0xffffffffu
#define NOWHERE 0xffffffu
#define PIECE (WIDTH < 8 ? WIDTH : 8)
// Posted rows that a warp asks for at once. Before Ampere, a fourth would spill.
#define IN_FLIGHT (__CUDA_ARCH__ >= 800 ? 4 : 3)
#define MOST_POLLS (1 << 22)

// The larger magnitude wins and, among equals, the earlier row, as in LAPACK.
struct alignas(CLUSTER ? 16 : 8) Bid {
    ulong size;
    uint position;
};

Bid no_bid() { return {0, NOWHERE}; }

Bid bid_of(double value, uint position) {
    return {position == NOWHERE ? 0 : (ulong)__double_as_longlong(value) << 1 >> 1, position};
}

bool beats(Bid a, Bid b) {
    return a.size > b.size || (a.size == b.size && a.position < b.position);
}

uint warp_max(uint value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(WHOLE_WARP, value);
#else
    for (int reach = 16; reach; reach /= 2)
        value = max(value, __shfl_xor_sync(WHOLE_WARP, value, reach));
    return value;
#endif
}

int best_lane(Bid bid) {
    const uint high = bid.size >> 32, low = bid.size;
    bool ahead = high == warp_max(high);
    if (const uint highest = __ballot_sync(WHOLE_WARP, ahead); !(highest & highest - 1))
        return 31 - __clz(highest);
    ahead &= low == warp_max(ahead ? low : 0);
    ahead &= ~bid.position == warp_max(ahead ? ~bid.position : 0);
    return __ffs(__ballot_sync(WHOLE_WARP, ahead)) - 1;
}

#if CLUSTER
#include "lu_cluster.h"
#define IN_A_CLUSTER __cluster_dims__(CLUSTER)
#else
#define IN_A_CLUSTER
#endif

// One entry of a posted row. Each word holds half of the value, the row's position and the column's
// stamp. A word is written whole, so a reader that sees both stamps needs no fence.
struct alignas(16) Letter {
    ulong high, low;
};

void post(Letter *box, double value, uint position, uint stamp) {
    const uint label = position << 8 | stamp;
    const ulong high = (ulong)(uint)__double2hiint(value) << 32 | label;
    const ulong low = (ulong)(uint)__double2loint(value) << 32 | label;
    asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(box), "l"(high), "l"(low)
                 : "memory");
}

Letter look(const Letter *box) {
    Letter letter;
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(letter.high), "=l"(letter.low)
                 : "l"(box)
                 : "memory");
    return letter;
}

bool stamped(Letter letter, uint stamp) {
    return (letter.high & 255) == stamp && (letter.low & 255) == stamp;
}

// Memory is read in runs, PIECE lanes to a row, and a thread wants a row to itself. In memory's
// order, a lane's entry j is in this row of the warp's 32, and this column.
int run_row(int lane, int j) { return (j % PIECE * 32 + lane) / PIECE; }

int run_column(int lane, int j) { return j / PIECE * PIECE + lane % PIECE; }

template <bool TO_ROWS> void exchange(REAL (&entries)[WIDTH], REAL (*table)[PIECE + 1], int lane) {
#pragma unroll
    for (int first = 0; first < WIDTH; first += PIECE) {
#pragma unroll
        for (int j = 0; j < PIECE; j++)
            (TO_ROWS ? table[run_row(lane, j)][lane % PIECE] : table[lane][j]) = entries[first + j];
        __syncwarp();
#pragma unroll
        for (int j = 0; j < PIECE; j++)
            entries[first + j] = TO_ROWS ? table[lane][j] : table[run_row(lane, j)][lane % PIECE];
        __syncwarp();
    }
}

// Factors columns first to first + width of the row-major n × n matrix, from row `first` down.
// `boxes` starts as zeros, and launches go through the columns in order. `stalled` is set if a
// block never answers.
__kernel void IN_A_CLUSTER __launch_bounds__(THREADS, 1)
    factor_block(REAL *matrix, int n, int first, int width, int *pivots, Letter *boxes,
                 volatile int *stalled) {
    __shared__ Bid bids_in_turn[2][WARPS];
    __shared__ REAL tables[WARPS][32][PIECE + 1];
    __shared__ __align__(16) REAL outgoing[WIDTH];
    const int threads = CLUSTER ? blockDim.x : THREADS;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    REAL *columns = matrix + first;
#if CLUSTER
    __shared__ Inbox inboxes[2];
    open_inboxes(inboxes);
#else
    __shared__ Bid heard_bids[WARPS];
    __shared__ __align__(16) REAL heard_rows[WARPS][WIDTH];
    const int blocks = gridDim.x;
    int polls_left = *stalled ? 0 : MOST_POLLS;
#endif

    REAL rows[ROWS][WIDTH];
    uint positions[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const int row = first + (blockIdx.x * ROWS + r) * threads + threadIdx.x;
        positions[r] = row < n ? row : NOWHERE;
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
            const int from = row - lane + run_row(lane, j), column = run_column(lane, j);
            rows[r][j] = from < n && column < width ? columns[(size_t)from * n + column] : 0;
        }
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        exchange<true>(rows[r], tables[warp], lane);
#if CLUSTER
    await_opening();
#endif

    // Each step rotates the rows by one, which keeps the current column in register 0.
#pragma unroll 1
    for (int step = 0; step < width; step++) {
        const uint diagonal = first + step;
        Bid *own_bids = bids_in_turn[CLUSTER ? step % 2 : 0];
#if CLUSTER
        Inbox *inbox = inboxes + step % 2;
        if (threadIdx.x == 0)
            expect_all(inbox);
#else
        const uint stamp = (diagonal + 1) & 255;
        Letter *round = boxes + diagonal % 2 * WIDTH;
#endif

        Bid own = no_bid();
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const bool eligible = PIVOTING ? positions[r] >= diagonal : positions[r] == diagonal;
            const Bid bid = bid_of(rows[r][0], eligible ? positions[r] : NOWHERE);
            if (beats(bid, own))
                own = bid;
        }
        const int leader = best_lane(own);
        if (lane == leader)
            own_bids[warp] = own;
        __syncthreads();

        if (warp == best_lane(lane < threads / 32 ? own_bids[lane] : no_bid())) {
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                if (lane == leader && (r == 0 || positions[r] == own.position))
#pragma unroll
                    for (int j = 0; j < WIDTH; j++)
                        outgoing[j] = rows[r][j];
            __syncwarp();
#if CLUSTER
            send_to_all(inbox, own_bids + warp, outgoing, width - step, lane);
#else
            if (lane < WIDTH)
                post(round + blockIdx.x * 2 * WIDTH + lane, outgoing[lane], own_bids[warp].position,
                     stamp);
#endif
        }

#if CLUSTER
        await_all(inbox, step / 2);
        const Bid *heard_bids = inbox->bids;
        const auto heard_rows = inbox->rows;
#else
        Bid heard = no_bid();
        double entry = 0;
        const bool listening = lane < width - step;
        for (int base = warp; base < blocks; base += IN_FLIGHT * WARPS) {
            Letter letters[IN_FLIGHT] = {};
            bool arrived;
            do {
                arrived = true;
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; i++)
                    if (listening && base + i * WARPS < blocks)
                        letters[i] = look(round + (base + i * WARPS) * 2 * WIDTH + lane);
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; i++)
                    if (listening && base + i * WARPS < blocks)
                        arrived &= stamped(letters[i], stamp);
            } while (!__all_sync(WHOLE_WARP, arrived) && --polls_left > 0);
            if (!arrived)
                *stalled = 1;
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                if (base + i * WARPS < blocks) {
                    const double value =
                        __hiloint2double(letters[i].high >> 32, letters[i].low >> 32);
                    const Bid bid = bid_of(__shfl_sync(WHOLE_WARP, value, 0),
                                           __shfl_sync(WHOLE_WARP, (uint)letters[i].low >> 8, 0));
                    if (beats(bid, heard))
                        heard = bid, entry = value;
                }
        }
        if (lane < WIDTH)
            heard_rows[warp][lane] = entry;
        if (lane == 0)
            heard_bids[warp] = heard;
        __syncthreads();
#endif

        const int winner =
            best_lane(lane < (CLUSTER ? CLUSTER : WARPS) ? heard_bids[lane] : no_bid());
        const REAL *pivot_row = heard_rows[winner];
        // The clamp matters only after a stall, when the bids may be stale.
        const uint pivot = clamp(heard_bids[winner].position, diagonal, n - 1u);
        if (blockIdx.x == 0 && threadIdx.x == 0)
            pivots[diagonal] = pivot;
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const uint before = positions[r];
            positions[r] = before == pivot ? diagonal : before == diagonal ? pivot : before;
            const bool eliminated = positions[r] > diagonal && pivot_row[0] != 0;
            const REAL finished = eliminated ? rows[r][0] / pivot_row[0] : rows[r][0];
            const REAL multiplier = eliminated ? finished : 0;
#pragma unroll
            for (int j = 1; j < WIDTH; j++)
                rows[r][j - 1] = rows[r][j] - multiplier * pivot_row[j];
            rows[r][WIDTH - 1] = finished;
        }
    }

#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        exchange<false>(rows[r], tables[warp], lane);
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
            const uint to = __shfl_sync(WHOLE_WARP, positions[r], run_row(lane, j));
            const int column = run_column(lane, j) - WIDTH + width;
            if (to != NOWHERE && column >= 0)
                columns[(size_t)to * n + column] = rows[r][j];
        }
    }
}
