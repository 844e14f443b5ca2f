// Reduces one launch's block records to the time that its SMs were busy: the union of the blocks'
// intervals on each SM. Sorting is avoided by dropping each block into a bin by its start; blocks
// that start in one bin count as one interval.
//
// A record is {start, end, SM}, in ns. A minimum is kept as the maximum of complements, so that
// zero means "none yet" everywhere. Each kernel zeroes what it has used up.

#define GROUP 256

typedef struct {
    ulong not_first, last; // of the launch being reduced
    ulong busy, elapsed;   // summed over SMs and launches, and over launches
} Totals;

__kernel void find_span(__global const ulong *records, ulong blocks, __global Totals *totals) {
    __local ulong not_firsts[GROUP], lasts[GROUP];
    ulong not_first = 0, last = 0;
    for (ulong block = get_global_id(0); block < blocks; block += get_global_size(0)) {
        not_first = max(not_first, ~records[3 * block]);
        last = max(last, records[3 * block + 1]);
    }
    int item = get_local_id(0);
    not_firsts[item] = not_first, lasts[item] = last;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0) {
        for (int other = 1; other < GROUP; other++)
            not_first = max(not_first, not_firsts[other]), last = max(last, lasts[other]);
        atom_max(&totals->not_first, not_first);
        atom_max(&totals->last, last);
    }
}

// A bin is {~earliest start, latest end}.
__kernel void fill_bins(__global const ulong *records, ulong blocks, __global const Totals *totals,
                        __global ulong *bins, uint bins_per_sm) {
    ulong first = ~totals->not_first, width = (totals->last - first) / bins_per_sm + 1;
    for (ulong block = get_global_id(0); block < blocks; block += get_global_size(0)) {
        ulong start = records[3 * block], end = records[3 * block + 1], sm = records[3 * block + 2];
        if (end < start)
            continue; // a block that trapped, or left by a path with no end stamp
        __global ulong *bin = bins + 2 * (sm * bins_per_sm + (start - first) / width);
        atom_max(bin, ~start);
        atom_max(bin + 1, end);
    }
}

// One work-group for each SM. A work-item walks a run of bins, from the latest end before it.
__kernel void sum_busy(__global ulong *bins, uint bins_per_sm, __global Totals *totals) {
    __local ulong reaches[GROUP];
    int item = get_local_id(0), run = bins_per_sm / GROUP;
    __global ulong *mine = bins + 2 * (get_group_id(0) * (ulong)bins_per_sm + item * run);
    ulong reach = 0, busy = 0;
    for (int bin = 0; bin < run; bin++)
        reach = max(reach, mine[2 * bin + 1]);
    reaches[item] = reach;
    barrier(CLK_LOCAL_MEM_FENCE);
    reach = 0;
    for (int earlier = 0; earlier < item; earlier++)
        reach = max(reach, reaches[earlier]);
    for (int bin = 0; bin < run; bin++) {
        ulong start = ~mine[2 * bin], end = mine[2 * bin + 1];
        if (end > reach)
            busy += end - max(start, reach), reach = end;
        if (end)
            mine[2 * bin] = mine[2 * bin + 1] = 0;
    }
    if (busy)
        atom_add(&totals->busy, busy);
}

__kernel void close_launch(__global Totals *totals) {
    totals->elapsed += totals->last - ~totals->not_first;
    totals->not_first = totals->last = 0;
}
