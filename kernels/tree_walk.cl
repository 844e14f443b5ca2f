// Gravity. A group of particles follows the tree's linked list together, with no stack: a node far
// enough from the group's box acts as one multipole, a near leaf particle by particle, and any
// other node is opened. Every work-item of a group takes the same path, so a warp never diverges,
// and each load serves all of it.
//
// Tunable: a work-item holds ROWS `lanes` of particles, and a work-group has BLOCK work-items.
// QUADRUPOLE and POTENTIAL switch those terms on. Traffic, nearly all from cache: 48 bytes for each
// node visited, 32 for its quadrupole, and 32 for each particle met.

#include "tree_lanes.h"

// A group is two thirds full on average, and its empty rows are skipped.
#define FILLED_ROWS(row)                                                                           \
    UNROLLED(ROWS) for (int row = 0; row < ROWS; row++) if (row == 0 || row < rows)

typedef struct {
    lanes x, y, z, depth; // the acceleration, and minus the potential
} Field;

// (x, y, z) points from the targets to the mass.
INLINE void add_monopole(Field *field, lanes x, lanes y, lanes z, lanes mass, float softening2) {
    lanes per_r = per_root(softening2 + x * x + y * y + z * z);
    lanes depth = mass * per_r, pull = depth * (per_r * per_r);
    field->x += pull * x, field->y += pull * y, field->z += pull * z;
    if (POTENTIAL)
        field->depth += depth;
}

// The Taylor series of the softened potential. Softening is why the trace does not drop out.
INLINE void add_quadrupole(Field *field, lanes x, lanes y, lanes z, float mass, Spread s,
                           float softening2) {
    lanes per_r = per_root(softening2 + x * x + y * y + z * z), per_r2 = per_r * per_r;
    lanes sx = s.xx * x + s.xy * y + s.xz * z;
    lanes sy = s.xy * x + s.yy * y + s.yz * z;
    lanes sz = s.xz * x + s.yz * y + s.zz * z;
    lanes along = (sx * x + sy * y + sz * z) * per_r2;
    lanes depth = mass * per_r, pull = depth * per_r2;
    lanes radial = 1 + per_r2 * (2.5f * along - s.half_trace);
    field->x += pull * (radial * x - per_r2 * sx);
    field->y += pull * (radial * y - per_r2 * sy);
    field->z += pull * (radial * z - per_r2 * sz);
    if (POTENTIAL)
        field->depth += depth * (1 + per_r2 * (0.5f * along - s.half_trace * (1.0f / 3)));
}

INLINE void add_particle(Field *field, const Targets *targets, Point source, lanes mass,
                         float softening2) {
    add_monopole(field, APART(source, *targets, x), APART(source, *targets, y),
                 APART(source, *targets, z), mass, softening2);
}

// `tally` gets each group's interactions with nodes, and with particles.
__kernel GROUP_SIZE(BLOCK, 1, 1) void walk(__global const Node *restrict nodes,
                                           __global const Spread *restrict spreads,
                                           __global const Point *restrict points,
                                           __global const Group *restrict groups, int first_group,
                                           int end_group, float softening2,
                                           __global float4 *restrict fields,
                                           __global int2 *restrict tally) {
    int own = first_group + get_global_id(0) / WIDTH;
    if (own >= end_group)
        return;
    Group group = groups[own];
    Box box = group.box;
    softening2 = fmax(softening2, LEAST_R2);

    Targets targets[ROWS];
    Field field[ROWS];
    lanes x[ROWS], y[ROWS], z[ROWS], place[ROWS]; // from the box's centre, and in the group
    UNROLLED(ROWS) for (int row = 0; row < ROWS; row++) {
        targets[row] = targets_of(points, group, row);
        x[row] = APART(targets[row], box.centre, x);
        y[row] = APART(targets[row], box.centre, y);
        z[row] = APART(targets[row], box.centre, z);
        GATHER(place[row], group, row, i - group.first);
        field[row].x = field[row].y = field[row].z = field[row].depth = 0;
    }
    // Single floats serve for nodes if none is accepted much nearer than the box is wide.
    float margin = 0x1p-8f * fmax(box.x, fmax(box.y, box.z));
    float leeway = softening2 > margin * margin ? softening2 : 0;
    box.x += margin, box.y += margin, box.z += margin;

    int rows = (group.end - group.first - 1) / (WIDTH * LANES) + 1;
    int far_nodes = 0, near_particles = 0;
    for (int at = 0, end = nodes[0].link.next; at < end;) {
        Node node = nodes[at];
        float cx = APART(node.centre, box.centre, x), cy = APART(node.centre, box.centre, y),
              cz = APART(node.centre, box.centre, z);
        float gx = fmax(fabs(cx) - box.x, 0.0f), gy = fmax(fabs(cy) - box.y, 0.0f),
              gz = fmax(fabs(cz) - box.z, 0.0f);
        bool outside = node.link.end <= group.first || node.link.first >= group.end;
        if (outside && leeway + gx * gx + gy * gy + gz * gz > node.centre.size) {
            Spread spread = spreads[at];
            FILLED_ROWS(row) {
                lanes dx = cx - x[row], dy = cy - y[row], dz = cz - z[row];
                if (QUADRUPOLE)
                    add_quadrupole(field + row, dx, dy, dz, node.centre.mass, spread, softening2);
                else
                    add_monopole(field + row, dx, dy, dz, EVERY(node.centre.mass), softening2);
            }
            far_nodes++;
            at = node.link.next;
            continue;
        }
        if (is_leaf(node.link, at)) {
            near_particles += node.link.end - node.link.first;
            if (outside || !POTENTIAL) {
                // A particle's pull on itself is zero times a finite number.
                UNROLLED(2) for (int j = node.link.first; j < node.link.end; j++) {
                    Point source = points[j];
                    lanes mass = EVERY(source.mass);
                    FILLED_ROWS(row) {
                        add_particle(field + row, targets + row, source, mass, softening2);
                    }
                }
            } else {
                // Its potential is not. It is left out by index, so that coincident others count.
                UNROLLED(1) for (int j = node.link.first; j < node.link.end; j++) {
                    Point source = points[j];
                    FILLED_ROWS(row) {
                        lanes mass = place[row] == (float)(j - group.first) ? EVERY(0.0f)
                                                                            : EVERY(source.mass);
                        add_particle(field + row, targets + row, source, mass, softening2);
                    }
                }
            }
        }
        at++;
    }

    UNROLLED(ROWS) for (int row = 0; row < ROWS; row++) {
        Field sum = field[row];
        for (int lane = 0; lane < LANES; lane++)
            if (target(group, row, lane) < group.end)
                fields[target(group, row, lane)] =
                    make_float4(lane_of(sum.x, lane), lane_of(sum.y, lane), lane_of(sum.z, lane),
                                lane_of(sum.depth, lane));
    }
    if (target(group, 0, 0) == group.first)
        tally[own] = make_int2(far_nodes, near_particles);
}
