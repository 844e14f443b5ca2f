// Counts the elements that differ from a reference, and finds the first, the last and the largest
// gap. STORED is their type. Whole numbers (EXACT) must be equal. A narrow floating-point type
// (NARROW) is read through `values`, which holds the number that each bit pattern stands for. REAL
// is float or double. NaN passes only where the reference is NaN too. Traffic per element: two
// reads.

#if NARROW
#define VALUE(stored) values[stored]
#else
#define VALUE(stored) ((REAL)(stored))
#endif

// Each work-group has a run of elements. found starts at zero, and ends as
// {count, ~first, last, the bits of the largest gap that is a number, as a float}.
__kernel void compare(__global const STORED *actual, __global const STORED *expected, ulong count,
                      REAL relative, REAL absolute, __global const float *values,
                      __global ulong *found) {
    ulong run = (count - 1) / get_num_groups(0) + 1, begin = get_group_id(0) * run;
    ulong end = min(begin + run, count), wrong = 0, first = count, last = 0;
    float largest = 0;
#pragma unroll 4
    for (ulong i = begin + get_local_id(0); i < end; i += get_local_size(0)) {
        STORED ours = actual[i], theirs = expected[i];
        REAL a = VALUE(ours), e = VALUE(theirs), gap = fabs(a - e);
#if EXACT
        bool close = ours == theirs;
#else
        bool close = (isfinite(e) && gap <= absolute + relative * fabs(e)) || a == e ||
                     (isnan(a) && isnan(e));
#endif
        if (!close) {
            wrong++, first = min(first, i), last = i;
            largest = fmax(largest, (float)gap);
        }
    }
    if (wrong) {
        atom_add(found, wrong), atom_max(found + 1, ~first), atom_max(found + 2, last);
        atom_max(found + 3, (ulong)as_uint(largest));
    }
}
