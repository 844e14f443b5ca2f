// A work-item finds the other particles within its own particle's radius. The tree only proposes
// them: the test itself is in double precision, on the positions as given. A first launch counts
// them, and a second, given where each particle's list starts, writes them.

#include "tree_search.h"

__kernel void find_neighbours(__global const Node *nodes, __global const Box *boxes,
                              __global const Point *points, __global const int *order, int count,
                              __global const Frame *frame, __global const double *position,
                              __global const double *radius, double period_x, double period_y,
                              double period_z, int writing, __global int *starts,
                              __global int *found) {
    if (get_global_id(0) >= count)
        return;
    int i = order[get_global_id(0)], seen = 0;
    double scale = frame->per_length, period[3] = {period_x, period_y, period_z};
    Space space = {nodes, boxes, (float)(period_x * scale), (float)(period_y * scale),
                   (float)(period_z * scale)};
    Box box = {points[get_global_id(0)], 0, 0, 0, (float)(radius[i] * scale * 1.0001 + 0x1p-24)};
    Link leaf;
    for (int at = 0; next_leaf(space, box, false, &at, &leaf);)
        for (int sorted = leaf.first; sorted < leaf.end; sorted++) {
            int j = order[sorted];
            double r2 = 0;
            for (int axis = 0; axis < 3; axis++) {
                double d = position[3 * j + axis] - position[3 * i + axis];
                d = NEAREST(d, period[axis]);
                r2 += d * d;
            }
            if (j == i || r2 > radius[i] * radius[i])
                continue;
            if (writing)
                found[starts[i] + seen] = j;
            seen++;
        }
    if (!writing)
        starts[i] = seen;
}
