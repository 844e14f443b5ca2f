// What both walks do for a group of particles. A node far enough from the group's box acts as one
// multipole, a near leaf particle by particle, and any other node is opened.
//
// A work-item holds ROWS `lanes` of particles. QUADRUPOLE and POTENTIAL switch those terms on.
// Arithmetic: 13 instructions for a monopole, 6 more for a position's low parts, and 32 for a
// quadrupole.

#include "tree_lanes.h"

// A group is two thirds full on average, and its empty rows are skipped.
#define FILLED_ROWS(row)                                                                           \
    UNROLLED(ROWS) for (int row = 0; row < ROWS; row++) if (row == 0 || row < rows)

// `tally` gets each group's interactions with nodes, and with particles.
#define WALK_PARAMETERS                                                                            \
    __global const Node *restrict nodes, __global const Spread *restrict spreads,                  \
        __global const Point *restrict points, __global const Group *restrict groups,              \
        int first_group, int end_group, float softening2, __global float4 *restrict fields,        \
        __global int2 *restrict tally

typedef struct {
    lanes x, y, z, depth; // the acceleration, and minus the potential
} Field;

typedef struct {
    Group group;
    float softening2, margin, leeway;
    int far_nodes, near_particles;
    Targets targets[ROWS];
    lanes x[ROWS], y[ROWS], z[ROWS]; // from the box's centre
    lanes place[ROWS];               // in the group
    Field field[ROWS];
} Walk;

// Returns how many rows are filled.
INLINE int begin(Walk *walk, Group group, __global const Point *points, float softening2) {
    Box box = group.box;
    walk->group = group;
    walk->softening2 = fmax(softening2, LEAST_R2);
    // Single floats serve for nodes if none is accepted much nearer than the box is wide.
    walk->margin = 0x1p-8f * fmax(box.x, fmax(box.y, box.z));
    walk->leeway = walk->softening2 > walk->margin * walk->margin ? walk->softening2 : 0;
    walk->far_nodes = walk->near_particles = 0;
    UNROLLED(ROWS) for (int row = 0; row < ROWS; row++) {
        Targets targets = walk->targets[row] = targets_of(points, group, row);
        walk->x[row] = APART(targets, box.centre, x);
        walk->y[row] = APART(targets, box.centre, y);
        walk->z[row] = APART(targets, box.centre, z);
        GATHER(walk->place[row], group, row, i - group.first);
        Field *field = walk->field + row;
        field->x = field->y = field->z = field->depth = 0;
    }
    return (group.end - group.first - 1) / (WIDTH * LANES) + 1;
}

INLINE void finish(const Walk *walk, __global float4 *fields, __global int2 *tally) {
    UNROLLED(ROWS) for (int row = 0; row < ROWS; row++) {
        Field sum = walk->field[row];
        for (int lane = 0; lane < LANES; lane++)
            if (target(walk->group, row, lane) < walk->group.end)
                fields[target(walk->group, row, lane)] =
                    make_float4(lane_of(sum.x, lane), lane_of(sum.y, lane), lane_of(sum.z, lane),
                                lane_of(sum.depth, lane));
    }
    if (target(walk->group, 0, 0) == walk->group.first)
        *tally = make_int2(walk->far_nodes, walk->near_particles);
}

// A position from the box's centre, and its mass.
INLINE float4 centred(const Walk *walk, Point point) {
    Point centre = walk->group.box.centre;
    return make_float4(APART(point, centre, x), APART(point, centre, y), APART(point, centre, z),
                       point.mass);
}

// The squared distance from the box, grown by `margin`.
INLINE float gap2(const Walk *walk, float4 at, float margin) {
    Box box = walk->group.box;
    float x = fmax(fabs(at.x) - (box.x + margin), 0.0f);
    float y = fmax(fabs(at.y) - (box.y + margin), 0.0f);
    float z = fmax(fabs(at.z) - (box.z + margin), 0.0f);
    return x * x + y * y + z * z;
}

INLINE bool is_outside(const Walk *walk, Link link) {
    return link.end <= walk->group.first || link.first >= walk->group.end;
}

INLINE bool is_far(const Walk *walk, Node node, float4 centre) {
    return is_outside(walk, node.link) &&
           walk->leeway + gap2(walk, centre, walk->margin) > node.centre.size;
}

INLINE Spread weighted(Spread s, float mass) {
    Spread all = {mass * s.xx, mass * s.yy, mass * s.zz, mass * s.half_trace,
                  mass * s.xy, mass * s.xz, mass * s.yz};
    return all;
}

// (x, y, z) points from the targets to the mass.
INLINE void add_monopole(Field *field, lanes x, lanes y, lanes z, lanes mass, float softening2) {
    lanes per_r = per_root(softening2 + x * x + y * y + z * z);
    lanes depth = mass * per_r, pull = depth * (per_r * per_r);
    field->x += pull * x, field->y += pull * y, field->z += pull * z;
    if (POTENTIAL)
        field->depth += depth;
}

// The Taylor series of the softened potential. Softening is why the trace does not drop out.
// The spread is `weighted`. No power of r beyond the third is formed, since it could overflow.
INLINE void add_quadrupole(Field *field, lanes x, lanes y, lanes z, float mass, Spread s,
                           float softening2) {
    lanes per_r = per_root(softening2 + x * x + y * y + z * z), per_r2 = per_r * per_r;
    lanes ex = per_r2 * x, ey = per_r2 * y, ez = per_r2 * z;
    lanes sx = s.xx * ex + s.xy * ey + s.xz * ez;
    lanes sy = s.xy * ex + s.yy * ey + s.yz * ez;
    lanes sz = s.xz * ex + s.yz * ey + s.zz * ez;
    lanes along = sx * x + sy * y + sz * z;
    lanes radial = mass + per_r2 * (2.5f * along - s.half_trace), per_r3 = per_r * per_r2;
    field->x += per_r3 * (radial * x - sx);
    field->y += per_r3 * (radial * y - sy);
    field->z += per_r3 * (radial * z - sz);
    if (POTENTIAL)
        field->depth += per_r * (mass + per_r2 * (0.5f * along - s.half_trace * (1.0f / 3)));
}

// The source is `centred`.
INLINE void add_point(Walk *walk, int rows, float4 source) {
    FILLED_ROWS(row) {
        add_monopole(walk->field + row, source.x - walk->x[row], source.y - walk->y[row],
                     source.z - walk->z[row], EVERY(source.w), walk->softening2);
    }
}

// The centre is `centred`, and the spread `weighted`.
INLINE void add_node(Walk *walk, int rows, float4 centre, Spread spread) {
    if (QUADRUPOLE) {
        FILLED_ROWS(row) {
            add_quadrupole(walk->field + row, centre.x - walk->x[row], centre.y - walk->y[row],
                           centre.z - walk->z[row], centre.w, spread, walk->softening2);
        }
    } else
        add_point(walk, rows, centre);
}

// With both positions' low parts. A particle's pull on itself is zero times a finite number, but
// its potential is not. So one that may be `inside` is left out by its `place` in the group, and
// coincident others count.
INLINE void add_particle(Walk *walk, int rows, Point source, bool inside, float place) {
    FILLED_ROWS(row) {
        lanes mass = EVERY(source.mass);
        if (POTENTIAL && inside)
            mass = walk->place[row] == place ? EVERY(0.0f) : mass;
        const Targets *own = walk->targets + row;
        add_monopole(walk->field + row, APART(source, *own, x), APART(source, *own, y),
                     APART(source, *own, z), mass, walk->softening2);
    }
}
