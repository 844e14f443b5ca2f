// For CPUs: a stable sort of 64-bit keys that carry an index. The keys' values are cut into a range
// for each work-item of each device, by a sample. A work-item picks out the keys in its range,
// and sorts them by radix in their final place, so it waits for no other.
//
// Traffic of a work-item: up to 16 bytes for each key to pick, and 24 a pass for each of its own.

#define SAMPLE 4096
#define DIGITS 256
#define PASSES 8

// The sample's key that has `rank` before it, found bit by bit.
static inline ulong ranked(const ulong *sample, int rank) {
    ulong found = 0;
    for (ulong bit = 1UL << 63; bit; bit >>= 1) {
        int below = 0;
        for (int i = 0; i < SAMPLE; i++)
            below += sample[i] < (found | bit);
        found |= below <= rank ? bit : 0;
    }
    return found;
}

static inline void sort_by_radix(__global ulong *keys, __global int *order,
                                 __global ulong *spare_keys, __global int *spare_order, int count) {
    int places[PASSES][DIGITS] = {{0}};
    for (int i = 0; i < count; i++)
        for (int pass = 0; pass < PASSES; pass++)
            places[pass][(keys[i] >> 8 * pass) % DIGITS]++;
    for (int pass = 0; pass < PASSES; pass++) {
        for (int digit = 0, before = 0; digit < DIGITS; digit++) {
            int alike = places[pass][digit];
            places[pass][digit] = before, before += alike;
        }
        __global ulong *from = pass % 2 ? spare_keys : keys, *to = pass % 2 ? keys : spare_keys;
        __global int *from_order = pass % 2 ? spare_order : order;
        __global int *to_order = pass % 2 ? order : spare_order;
        for (int i = 0; i < count; i++) {
            ulong key = from[i];
            int place = places[pass][(key >> 8 * pass) % DIGITS]++;
            to[place] = key, to_order[place] = from_order[i];
        }
    }
}

// `edges` gets where this device's keys begin and end, among all the sorted ones.
__kernel void sort_range(__global const ulong *restrict given_keys,
                         __global const int *restrict given_order, int count, int member,
                         int members, __global ulong *keys, __global int *order,
                         __global ulong *spare_keys, __global int *spare_order,
                         __global int *edges) {
    ulong sample[SAMPLE];
    // Steps of the golden ratio follow no period that the input may have.
    for (uint i = 0; i < SAMPLE; i++)
        sample[i] = given_keys[mul_hi(i * 0x9e3779b9u, (uint)count)];
    long item = get_global_id(0), items = get_global_size(0);
    long range = member * items + item, ranges = members * items;
    bool is_last = range == ranges - 1;
    ulong lower = range ? ranked(sample, range * SAMPLE / ranges) : 0;
    ulong upper = is_last ? 0 : ranked(sample, (range + 1) * SAMPLE / ranges);

    int first = 0, end = 0;
    for (int i = 0; i < count; i++)
        first += given_keys[i] < lower, end += is_last | (given_keys[i] < upper);
    // Every key is written, and most are then written over. A branch would often be mispredicted.
    for (int i = 0, at = first; at < end; i++) {
        ulong key = given_keys[i];
        keys[at] = key, order[at] = given_order[i];
        at += (key >= lower) & (is_last | (key < upper));
    }
    sort_by_radix(keys + first, order + first, spare_keys + first, spare_order + first,
                  end - first);
    if (item == 0)
        edges[0] = first;
    if (item == items - 1)
        edges[1] = end;
}
