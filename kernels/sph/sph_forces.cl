// The momentum and energy equations, summed over the pairs in which either particle lies within the
// other's support. With e the direction from i to j, and w = (v_i - v_j) . e their closing speed:
//
//     T_i = |W'(r, H_i)| / (Omega_i rho_i) * (P_i / rho_i + (alpha c_i + beta w) max(w, 0) / 2)
//     dv_i/dt = -sum m_j (T_i + T_j) e        du_i/dt = sum m_j T_i w + conduction
//
// Tunable: BLOCK work-items to a work-group. Traffic, nearly all from cache: 64 bytes for each node
// visited, and 64 for each particle met.

#include "sph_sum.h"

__kernel GROUP_SIZE(BLOCK, 1, 1) void sum_forces(
    __global const Node *restrict nodes, __global const Box *restrict boxes,
    __global const Point *restrict points, __global const Group *restrict groups, int first_group,
    int end_group, float period_x, float period_y, float period_z, float alpha, float conduction,
    __global const Gas *restrict gases, __global Rates *restrict rates) {
    int own = first_group + get_global_id(0) / WIDTH;
    if (own >= end_group)
        return;
    Group group = groups[own];
    Space space = {nodes, boxes, period_x, period_y, period_z};
    Targets targets = targets_of(points, group, 0);
    lanes vx, vy, vz, heat, per_support, gradient, push, sound;
    GATHER(vx, group, 0, gases[i].vx);
    GATHER(vy, group, 0, gases[i].vy);
    GATHER(vz, group, 0, gases[i].vz);
    GATHER(heat, group, 0, gases[i].heat);
    GATHER(per_support, group, 0, gases[i].per_support);
    GATHER(gradient, group, 0, gases[i].gradient);
    GATHER(push, group, 0, gases[i].push);
    GATHER(sound, group, 0, gases[i].sound);
    lanes ax = 0, ay = 0, az = 0, heating = 0, squeeze = 0, fastest = -1, pairs = 0;
    lanes support2 = 1 / (per_support * per_support);
    float beta = 2 * alpha;

    Link leaf;
    for (int at = 0; next_leaf(space, group.box, true, &at, &leaf);)
        for (int j = leaf.first; j < leaf.end; j++) {
            Point source = points[j];
            Offset d = offset_to(source, &targets, space);
            lanes reach2 = larger(support2, EVERY(source.size));
            if (!any_lane(d.r2 < reach2))
                continue;
            Gas other = gases[j];
            lanes per_r = per_root(d.r2), r = d.r2 * per_r;
            lanes mine = source.mass * gradient * steepness(r * per_support);
            lanes theirs = source.mass * other.gradient * steepness(r * other.per_support);
            lanes closing =
                ((vx - other.vx) * d.x + (vy - other.vy) * d.y + (vz - other.vz) * d.z) * per_r;
            lanes impact = 0.5f * positive(closing), speed = larger(closing, -closing);
            lanes my_term = mine * (push + impact * (alpha * sound + beta * closing));
            lanes their_term =
                theirs * (other.push + impact * (alpha * other.sound + beta * closing));
            lanes both = (my_term + their_term) * per_r;
            ax -= both * d.x, ay -= both * d.y, az -= both * d.z;
            heating += my_term * closing;
            heating += 0.5f * conduction * speed * (other.heat - heat) * (mine + theirs);
            squeeze += mine * closing;
            fastest = d.r2 > LEAST_R2 && d.r2 < support2 ? larger(fastest, speed) : fastest;
            pairs += d.r2 < reach2 ? EVERY(1.0f) : EVERY(0.0f);
        }

    // No signal reaches a particle that has only coincident ones within its support.
    lanes signal = fastest < 0 ? EVERY(0.0f) : fmax(alpha, 1.0f) * (sound + 2 * fastest);
    for (int lane = 0; lane < LANES; lane++) {
        Rates sum = {lane_of(ax, lane),        lane_of(ay, lane),      lane_of(az, lane),
                     lane_of(heating, lane),   lane_of(squeeze, lane), lane_of(signal, lane),
                     (int)lane_of(pairs, lane)};
        if (target(group, 0, lane) < group.end)
            rates[target(group, 0, lane)] = sum;
    }
}
