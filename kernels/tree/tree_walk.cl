// Gravity. A group of particles follows the tree's linked list together, with no stack. Every
// work-item of a group takes the same path, so a warp never diverges, and each load serves all of
// it.
//
// Tunable: ROWS, and BLOCK work-items in a work-group. Traffic, nearly all from cache: 48 bytes for
// each node visited, 32 for its quadrupole, and 32 for each particle met.

#include "tree_gravity.h"

__kernel GROUP_SIZE(BLOCK, 1, 1) void walk(WALK_PARAMETERS) {
    int own = first_group + get_global_id(0) / WIDTH;
    if (own >= end_group)
        return;
    Walk walk;
    int rows = begin(&walk, groups[own], points, softening2);
    for (int at = 0, end = nodes[0].link.next; at < end;) {
        Node node = nodes[at];
        float4 centre = centred(&walk, node.centre);
        if (is_far(&walk, node, centre)) {
            add_node(&walk, rows, centre, weighted(spreads[at], centre.w));
            walk.far_nodes++;
            at = node.link.next;
            continue;
        }
        if (is_leaf(node.link, at)) {
            walk.near_particles += node.link.end - node.link.first;
            if (is_outside(&walk, node.link) || !POTENTIAL) {
                UNROLLED(2) for (int j = node.link.first; j < node.link.end; j++) {
                    add_particle(&walk, rows, points[j], false, 0);
                }
            } else {
                UNROLLED(1) for (int j = node.link.first; j < node.link.end; j++) {
                    add_particle(&walk, rows, points[j], true, j - walk.group.first);
                }
            }
        }
        at++;
    }
    finish(&walk, fields, tally + own);
}
