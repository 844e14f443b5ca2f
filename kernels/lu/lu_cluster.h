// The CLUSTER thread blocks of a cluster write their best rows straight into each other's shared
// memory, which is several times as quick as through global memory. It needs sm_90.

// Columns use two of these in turn. No block can be two columns ahead, since it needs all the bids.
struct Inbox {
    alignas(16) REAL rows[CLUSTER][WIDTH];
    alignas(16) Bid bids[CLUSTER];
    ulong arrivals; // an mbarrier, which counts bytes
};

uint shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

uint address_in(int block, const void *own) {
    uint address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(shared_address(own)), "r"(block));
    return address;
}

// Nothing may be sent before `await_opening`.
void open_inboxes(Inbox *inboxes) {
    if (threadIdx.x < 2)
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(
                         shared_address(&inboxes[threadIdx.x].arrivals))
                     : "memory");
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::
                     : "memory");
}

void await_opening() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Sixteen bytes, to the same place in that block. All but the first `kept` arrive as zeros.
void send(int block, const void *place, const void *from, int kept, Inbox *inbox) {
    uint4 words = *(const uint4 *)from;
    words = {kept > 0 ? words.x : 0, kept > 4 ? words.y : 0, kept > 8 ? words.z : 0,
             kept > 12 ? words.w : 0};
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], "
                 "{%1, %2, %3, %4}, [%5];" ::"r"(address_in(block, place)),
                 "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w),
                 "r"(address_in(block, &inbox->arrivals))
                 : "memory");
}

// One warp sends its block's bid to all, and the first `count` entries of its row.
void send_to_all(Inbox *inbox, const Bid *bid, const REAL *row, int count, int lane) {
    constexpr int EACH = 16 / sizeof(REAL), PIECES = WIDTH / EACH;
    if (lane < CLUSTER)
        send(lane, &inbox->bids[blockIdx.x], bid, 16, inbox);
#pragma unroll
    for (int at = lane; at < CLUSTER * PIECES; at += 32) {
        const int j = at % PIECES * EACH, kept = (count - j) * (int)sizeof(REAL);
        send(at / PIECES, &inbox->rows[blockIdx.x][j], row + j, kept, inbox);
    }
}

void expect_all(Inbox *inbox) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                     shared_address(&inbox->arrivals)),
                 "n"(sizeof inbox->rows + sizeof inbox->bids)
                 : "memory");
}

// `use` counts the times that this inbox was filled before.
void await_all(Inbox *inbox, int use) {
    for (uint full = 0, polls = 0; !full; polls++) {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(full)
                     : "r"(shared_address(&inbox->arrivals)), "r"(use % 2)
                     : "memory");
        if (polls == MOST_POLLS)
            __trap();
    }
}
