// Builds the octree of tree.h from positions in double precision, in four stages: the root cell,
// the keys (sorted by tree_sort.cl or tree_sort_ranges.cl), the links, and the moments. A work-item
// takes one particle, node or group, unless stated. A cell with one child is left out, so N
// particles make fewer than 2N nodes.

#include "tree.h"
#include "tree_atomics.h"
#include "tree_keys.h"

// What is summed over a set of particles. Only `add_part` fills in the moments.
typedef struct {
    double lower[3], upper[3], mass, first[3], second[3][3];
} Sums;

INLINE Sums no_sums(void) {
    Sums sums = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    return sums;
}

INLINE void enclose(Sums *sums, int axis, double lower, double upper) {
    sums->lower[axis] = fmin(sums->lower[axis], lower);
    sums->upper[axis] = fmax(sums->upper[axis], upper);
}

// The root cell.

#define EXTENT 7 // numbers: the lower corner, the upper corner and the mass

INLINE void add_extent(Sums *sums, const double *extent) {
    for (int axis = 0; axis < 3; axis++)
        enclose(sums, axis, extent[axis], extent[3 + axis]);
    sums->mass += extent[6];
}

INLINE void store_extent(Sums sums, __global double *extent) {
    for (int axis = 0; axis < 3; axis++)
        extent[axis] = sums.lower[axis], extent[3 + axis] = sums.upper[axis];
    extent[6] = sums.mass;
}

INLINE Sums joined(__global const double *extents, int first, int end, int stride) {
    Sums sums = no_sums();
    for (int i = first; i < end; i += stride) {
        double extent[EXTENT];
        for (int k = 0; k < EXTENT; k++)
            extent[k] = extents[EXTENT * i + k];
        add_extent(&sums, extent);
    }
    return sums;
}

// Work-items start `spacing` particles apart, and take every `stride`th of the next `span`. A bad
// particle makes the mass NaN.
__kernel void find_extents(__global const double *restrict position,
                           __global const double *restrict mass, int count, int spacing, int stride,
                           int span, __global double *restrict extents) {
    Sums sums = no_sums();
    int first = get_global_id(0) * spacing, end = min(first + span, count);
    for (int i = first; i < end; i += stride) {
        double x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
        bool valid = isfinite(x + y + z) && mass[i] >= 0;
        double extent[EXTENT] = {x, y, z, x, y, z, valid ? mass[i] : NAN};
        add_extent(&sums, extent);
    }
    store_extent(sums, extents + EXTENT * get_global_id(0));
}

__kernel void join_extents(__global const double *restrict extents, int count,
                           __global double *restrict fewer) {
    int item = get_global_id(0);
    store_extent(joined(extents, item, count, get_global_size(0)), fewer + EXTENT * item);
}

__kernel void set_frame(__global const double *extents, int count, double least_edge,
                        __global Frame *frame) {
    Sums all = joined(extents, 0, count, 1);
    double edge = least_edge;
    for (int axis = 0; axis < 3; axis++)
        edge = fmax(edge, all.upper[axis] - all.lower[axis]);
    frame->x = all.lower[0] / 2 + all.upper[0] / 2;
    frame->y = all.lower[1] / 2 + all.upper[1] / 2;
    frame->z = all.lower[2] / 2 + all.upper[2] / 2;
    frame->per_length = edge > 0 ? ROOT / edge : 1;
    frame->per_mass = all.mass > 0 ? 1 / all.mass : 1;
    if (!isfinite(edge + all.mass + frame->per_length + frame->per_mass))
        frame->invalid = 1;
}

// The keys.

INLINE Point in_tree_units(__global const double *position, int i, __global const Frame *frame) {
    return point_at((position[3 * i] - frame->x) * frame->per_length,
                    (position[3 * i + 1] - frame->y) * frame->per_length,
                    (position[3 * i + 2] - frame->z) * frame->per_length);
}

// `afresh` starts from the input's order. Otherwise the order `so_far` settles ties.
__kernel void make_keys(__global const double *position, int count, __global const Frame *frame,
                        int fine, int afresh, __global const int *so_far, __global ulong *keys,
                        __global int *order) {
    int i = get_global_id(0);
    if (i >= count)
        return;
    order[i] = afresh ? i : so_far[i];
    keys[i] = key_word(in_tree_units(position, order[i], frame), fine);
}

// Unless the tree is `deep`, particles were sorted by their coarse keys alone.
__kernel void gather(__global const double *position, __global const double *mass, int count,
                     __global const Frame *frame, __global const int *order, int deep,
                     __global Point *points, __global ulong *fine) {
    int i = get_global_id(0);
    if (i >= count)
        return;
    Point point = in_tree_units(position, order[i], frame);
    point.mass = mass[order[i]] * frame->per_mass;
    points[i] = point;
    fine[i] = deep ? key_word(point, true) : 0;
}

__kernel void find_ties(__global const ulong *coarse, __global const ulong *fine, int count,
                        int leaf, __global const Point *points, __global const int *order,
                        __global Frame *frame) {
    Keys keys = {coarse, fine, count};
    int i = get_global_id(0);
    for (int j = i - 1; i < count && shared_bits(keys, i, j) >= 2 * WORD_BITS; j--) {
        Point a = points[i], b = points[j];
        bool together = APART(a, b, x) == 0 && APART(a, b, y) == 0 && APART(a, b, z) == 0;
        if (together && a.mass + b.mass > 0)
            KEEP_A_PAIR(&frame->coincident, order[j], order[i]);
        if (i - j == leaf) {
            frame->crowded = 1;
            break;
        }
    }
}

// The links. The nodes that begin at one particle are a chain, each inside the last. Counting each
// chain and summing the counts gives every node its place, and its `next`.

INLINE int chain_from(Keys keys, int i, int leaf, __global const int *places, __global Node *nodes,
                      __global Frame *frame) {
    int bits = 0;
    if (i > 0) {
        int parent = shared_bits(keys, i, i - 1) / 3 * 3;
        if (!holds_more(keys, i, parent, leaf))
            return 0;
        bits = parent + 3;
    }
    for (int made = 0; made < LEVELS; made++) {
        int end = cell_end(keys, i, bits, keys.count);
        bool last = end - i <= leaf;
        int level = (last ? bits : shared_bits(keys, i, end - 1)) / 3;
        if (nodes) {
            Link link = {places[end], i, end, level};
            nodes[places[i] + made].link = link;
        } else if (!last)
            frame->branches[level] = 1;
        if (last)
            return made + 1;
        bits = 3 * level + 3;
    }
    return LEVELS;
}

__kernel void count_nodes(__global const ulong *coarse, __global const ulong *fine, int count,
                          int leaf, __global int *counts, __global Frame *frame) {
    Keys keys = {coarse, fine, count};
    int i = get_global_id(0);
    if (i < count)
        counts[i] = chain_from(keys, i, leaf, 0, 0, frame);
}

__kernel void link_nodes(__global const ulong *coarse, __global const ulong *fine, int count,
                         int leaf, __global const int *places, __global Node *nodes) {
    Keys keys = {coarse, fine, count};
    int i = get_global_id(0);
    if (i < count && places[i + 1] > places[i])
        chain_from(keys, i, leaf, places, nodes, 0);
}

// The moments, summed about a node's first particle so that they keep their digits.

INLINE void add_part(Sums *sums, Point origin, Point part, Spread spread) {
    double d[3] = {WHOLE(part, x) - WHOLE(origin, x), WHOLE(part, y) - WHOLE(origin, y),
                   WHOLE(part, z) - WHOLE(origin, z)};
    float own[3][3] = {
        {spread.xx, spread.xy, spread.xz}, {0, spread.yy, spread.yz}, {0, 0, spread.zz}};
    sums->mass += part.mass;
    for (int a = 0; a < 3; a++) {
        sums->first[a] += part.mass * d[a];
        for (int b = a; b < 3; b++)
            sums->second[a][b] += part.mass * (own[a][b] + 3 * d[a] * d[b]);
    }
}

INLINE void add_box(Sums *sums, Point centre, double x, double y, double z) {
    enclose(sums, 0, WHOLE(centre, x) - x, WHOLE(centre, x) + x);
    enclose(sums, 1, WHOLE(centre, y) - y, WHOLE(centre, y) + y);
    enclose(sums, 2, WHOLE(centre, z) - z, WHOLE(centre, z) + z);
}

INLINE Box box_of(Sums sums) {
    const double outwards = 0.5 + 0x1p-22; // rounding must leave no particle outside
    Box box;
    box.centre = point_at((sums.lower[0] + sums.upper[0]) / 2, (sums.lower[1] + sums.upper[1]) / 2,
                          (sums.lower[2] + sums.upper[2]) / 2);
    box.x = outwards * (sums.upper[0] - sums.lower[0]);
    box.y = outwards * (sums.upper[1] - sums.lower[1]);
    box.z = outwards * (sums.upper[2] - sums.lower[2]);
    box.reach = 0;
    return box;
}

#define MOMENTS                                                                                    \
    __global const Point *points, float theta, __global Node *nodes, __global Spread *spreads,     \
        __global Box *boxes
#define SUM_NODE(at) sum_node(at, points, theta, nodes, spreads, boxes)

// A leaf from its particles, or another node from its children.
INLINE void sum_node(int at, MOMENTS) {
    Link link = nodes[at].link;
    Point origin = points[link.first];
    Sums sums = no_sums();
    Spread spread = {0};
    for (int i = link.first; is_leaf(link, at) && i < link.end; i++) {
        add_part(&sums, origin, points[i], spread);
        add_box(&sums, points[i], 0, 0, 0);
    }
    for (int child = at + 1; child < link.next; child = nodes[child].link.next) {
        add_part(&sums, origin, nodes[child].centre, spreads[child]);
        add_box(&sums, boxes[child].centre, boxes[child].x, boxes[child].y, boxes[child].z);
    }

    double per_mass = sums.mass > 0 ? 1 / sums.mass : 0;
    double x = sums.first[0] * per_mass, y = sums.first[1] * per_mass, z = sums.first[2] * per_mass;
    spread.xx = sums.second[0][0] * per_mass - 3 * x * x;
    spread.yy = sums.second[1][1] * per_mass - 3 * y * y;
    spread.zz = sums.second[2][2] * per_mass - 3 * z * z;
    spread.xy = sums.second[0][1] * per_mass - 3 * x * y;
    spread.xz = sums.second[0][2] * per_mass - 3 * x * z;
    spread.yz = sums.second[1][2] * per_mass - 3 * y * z;
    spread.half_trace = (spread.xx + spread.yy + spread.zz) / 2;

    // Barnes's criterion: open within size / theta, plus how far the mass lies off centre.
    Box box = box_of(sums);
    Point centre = point_at(WHOLE(origin, x) + x, WHOLE(origin, y) + y, WHOLE(origin, z) + z);
    float dx = APART(centre, box.centre, x), dy = APART(centre, box.centre, y),
          dz = APART(centre, box.centre, z);
    float size = 2 * fmax(box.x, fmax(box.y, box.z));
    float within = theta > 0 ? size / theta + sqrt(dx * dx + dy * dy + dz * dz) : INFINITY;
    centre.mass = sums.mass, centre.size = within * within;
    nodes[at].centre = centre, spreads[at] = spread, boxes[at] = box;
}

// On a GPU: the leaves if `level` is negative, or else that level's other nodes.
__kernel void sum_level(int count, int level, MOMENTS) {
    int at = get_global_id(0);
    if (at < count && level == (is_leaf(nodes[at].link, at) ? -1 : nodes[at].link.level))
        SUM_NODE(at);
}

// On a CPU, a work-item goes backwards through a run of the nodes, and so meets children first. A
// node whose children reach past the run is left to `sum_the_rest`, with a negative mass.
__kernel void sum_runs_of_nodes(int first, int count, MOMENTS) {
    long run = get_global_id(0), runs = get_global_size(0);
    int start = first + count * run / runs, end = first + count * (run + 1) / runs;
    for (int at = end - 1; at >= start; at--)
        if (nodes[at].link.next <= end)
            SUM_NODE(at);
        else
            nodes[at].centre.mass = -1;
}

// Those that are left are the ancestors of each run's first node, so one work-item finds them soon.
__kernel void sum_the_rest(int count, MOMENTS) {
    int waiting[LEVELS], depth = 0;
    for (int at = 0; at < count || depth > 0;)
        if (depth > 0 && nodes[waiting[depth - 1]].link.next <= at)
            SUM_NODE(waiting[--depth]);
        else if (nodes[at].centre.mass < 0)
            waiting[depth++] = at++;
        else
            at = nodes[at].link.next;
}

// The groups: the largest cells of at most `size` particles. Cells are halved one axis at a time
// here, since an eighth of a cell would leave most of a group's lanes empty.

__kernel void mark_groups(__global const ulong *coarse, __global const ulong *fine, int count,
                          int size, __global int *starts) {
    Keys keys = {coarse, fine, count};
    int i = get_global_id(0);
    if (i < count)
        starts[i] = i == 0 || holds_more(keys, i, shared_bits(keys, i, i - 1), size);
}

__kernel void list_groups(__global const int *places, int count, __global Group *groups) {
    int i = get_global_id(0);
    if (i >= count)
        return;
    if (places[i + 1] > places[i])
        groups[places[i]].first = i;
    if (i == count - 1 || places[i + 2] > places[i + 1])
        groups[places[i + 1] - 1].end = i + 1;
}

__kernel void bound_groups(__global const Point *points, int count, __global Group *groups) {
    int at = get_global_id(0);
    if (at >= count)
        return;
    Sums sums = no_sums();
    for (int i = groups[at].first, end = groups[at].end; i < end; i++)
        add_box(&sums, points[i], 0, 0, 0);
    groups[at].box = box_of(sums);
}
