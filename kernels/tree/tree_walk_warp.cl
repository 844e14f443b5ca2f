// Gravity, with a warp to each group of particles. It meets the same nodes as tree_walk.cl, by the
// same linked list and with no stack, but tests up to 32 of them at once: each work-item follows
// its own stretch of the list. One that opens a node hands the rest of its stretch to an idle one.
// What they accept goes through local memory to the whole warp.
//
// Tunable: ROWS, and BLOCK work-items in a work-group. The traffic is that of tree_walk.cl.

#include "tree_gravity.h"
#include "warp.h"

// One warp's part of local memory.
typedef struct {
    float4 centres[WARP];
    union {
        Spread spreads[WARP];
        Point close[WARP]; // `size` is the place in the group
    };
    int2 stretches[WARP]; // of the list, or of a leaf's particles
    uint ballots[WARP];
} Shared;

INLINE void add_leaf(Walk *walk, int rows, int2 leaf, __global const Point *points,
                     LOCAL_POINTER Shared *shared) {
    walk->near_particles += leaf.y - leaf.x;
    UNROLLED(1) for (int first = leaf.x; first < leaf.y; first += WARP) {
        int j = first + get_local_id(0) % WARP;
        Point point = points[min(j, leaf.y - 1)];
        float4 source = centred(walk, point);
        // An eighth of the box away, single floats give a separation to one part in a million.
        // The group's own particles go by index, since rounding can move a tiny box off them.
        bool other = j < walk->group.first || j >= walk->group.end;
        bool clear = other && gap2(walk, source, 32 * walk->margin) > 0;
        uint plain = vote(j < leaf.y && clear, shared->ballots);
        uint close = vote(j < leaf.y && !clear, shared->ballots);
        point.size = j - walk->group.first;
        if (j < leaf.y && clear)
            shared->centres[rank_in(plain)] = source;
        else if (j < leaf.y)
            shared->close[rank_in(close)] = point;
        sync_warp();
        UNROLLED(2) for (int k = 0; k < popcount(plain); k++) {
            add_point(walk, rows, shared->centres[k]);
        }
        UNROLLED(1) for (int k = 0; k < popcount(close); k++) {
            add_particle(walk, rows, shared->close[k], true, shared->close[k].size);
        }
        sync_warp();
    }
}

INLINE void follow_list(Walk *walk, int rows, __global const Node *nodes,
                        __global const Spread *spreads, __global const Point *points,
                        LOCAL_POINTER Shared *shared) {
    int at = 0, end = get_local_id(0) % WARP ? 0 : nodes[0].link.next;
    UNROLLED(1) while (vote(at < end, shared->ballots)) {
        bool busy = at < end;
        Node node = nodes[busy ? at : 0];
        float4 centre = centred(walk, node.centre);
        bool far = busy && is_far(walk, node, centre);
        bool near = busy && !far && is_leaf(node.link, at);
        bool opened = busy && !far && !near;

        uint accepted = vote(far, shared->ballots);
        if (far) {
            shared->centres[rank_in(accepted)] = centre;
            if (QUADRUPOLE)
                shared->spreads[rank_in(accepted)] = weighted(spreads[at], centre.w);
        }

        // The nth work-item with a stretch to spare gives it to the nth that is idle.
        if (busy)
            at = opened ? at + 1 : node.link.next;
        bool spare = opened && node.link.next < end;
        uint offers = vote(spare, shared->ballots), idle = vote(at >= end, shared->ballots);
        bool takes = at >= end && rank_in(idle) < popcount(offers);
        if (spare && rank_in(offers) < popcount(idle)) {
            shared->stretches[rank_in(offers)] = make_int2(node.link.next, end);
            end = node.link.next;
        }
        sync_warp();
        if (takes)
            at = shared->stretches[rank_in(idle)].x, end = shared->stretches[rank_in(idle)].y;
        sync_warp();

        uint leaves = vote(near, shared->ballots);
        if (near)
            shared->stretches[rank_in(leaves)] = make_int2(node.link.first, node.link.end);
        walk->far_nodes += popcount(accepted);
        UNROLLED(1) for (int k = 0; k < popcount(accepted); k++) {
            add_node(walk, rows, shared->centres[k], shared->spreads[k]);
        }
        sync_warp();
        UNROLLED(1) for (int k = 0; k < popcount(leaves); k++) {
            add_leaf(walk, rows, shared->stretches[k], points, shared);
        }
    }
}

__kernel GROUP_SIZE(BLOCK, 1, 1) void walk(WALK_PARAMETERS) {
    __local Shared each_warp[BLOCK / WARP];
    LOCAL_POINTER Shared *shared = each_warp + get_local_id(0) / WARP;
    int own = first_group + get_group_id(0) * (BLOCK / WARP) + get_local_id(0) / WARP;
    if (own >= end_group)
        return;
    Walk walk;
    int rows = begin(&walk, groups[own], points, softening2);
#ifdef NVIDIA
    // Where the number of rows is a constant, their instructions can interleave. With these copies,
    // any more unrolling overflows the instruction cache.
    if (ROWS == 1 || rows == 1)
        follow_list(&walk, 1, nodes, spreads, points, shared);
    else if (ROWS == 2 || rows == 2)
        follow_list(&walk, 2, nodes, spreads, points, shared);
    else if (rows == 3)
        follow_list(&walk, 3, nodes, spreads, points, shared);
    else if (ROWS == 4 || rows == 4)
        follow_list(&walk, 4, nodes, spreads, points, shared);
    else
#endif
        follow_list(&walk, rows, nodes, spreads, points, shared);
    finish(&walk, fields, tally + own);
}
