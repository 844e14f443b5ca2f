// Counts the elements that differ from a reference, and finds the first. REAL is float or double.
// NaN passes only where the reference is NaN too.
// Traffic per element: two reads.

// Each work-group has a run of elements. found starts at zero, and ends as {count, ~first}.
__kernel void compare(__global const REAL *actual, __global const REAL *expected, ulong count,
                      REAL relative, REAL absolute, __global ulong *found) {
    ulong run = (count - 1) / get_num_groups(0) + 1, begin = get_group_id(0) * run;
    ulong end = min(begin + run, count), wrong = 0, first = count;
#pragma unroll 4
    for (ulong i = begin + get_local_id(0); i < end; i += get_local_size(0)) {
        REAL a = actual[i], e = expected[i];
        bool close = isfinite(e) && fabs(a - e) <= absolute + relative * fabs(e);
        if (!(close || a == e || (isnan(a) && isnan(e))))
            wrong++, first = min(first, i);
    }
    if (wrong)
        atom_add(found, wrong), atom_max(found + 1, ~first);
}
