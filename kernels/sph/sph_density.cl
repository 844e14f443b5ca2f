// Density, and the support that goes with it: (4 pi / 3) H^3 rho = neighbours * m. A launch sums
// each unfinished group's densities over the leaves within its reach, and makes one Newton step, or
// bisects where Newton's method strays. The host launches it until no particle is searching.
//
// Tunable: BLOCK work-items to a work-group. Traffic, nearly all from cache: 64 bytes for each node
// visited, and 32 for each particle met.

#include "sph_sum.h"

#define TOLERANCE 2e-3f // of the last Newton step, which is still made, and leaves its square
#define NEWTON_TRIES 12
#define MOST_TRIES 120

// `moment` is the sum of m * q * steepness, and `wanted` is the weight that solves the equation.
INLINE Search improved(Search s, float weight, float moment, float wanted, float longest) {
    float slope = moment / weight, step = log(wanted / weight) / fmax(slope, 1e-6f);
    s.tries++, s.weight = weight, s.omega = fmax(slope / 3, 0.1f);
    if (fabs(step) < TOLERANCE && s.support < longest) {
        s.support *= exp(step), s.weight = wanted, s.outcome |= DONE;
        return s;
    }
    bool too_few = weight < wanted;
    if (too_few)
        s.lower = s.support;
    else
        s.upper = s.support;
    bool bracketed = s.lower > 0 && s.upper > 0;
    if (bracketed && s.upper < s.lower * 1.00001f) {
        s.outcome |= DONE;
        return s;
    }
    if ((too_few ? s.support >= longest : s.support <= LEAST_SUPPORT) || s.tries == MOST_TRIES) {
        s.omega = 1, s.outcome = DONE | UNSOLVED;
        return s;
    }
    // Growth is held back, since a support that overshoots can take in every particle.
    float next = s.support * exp(clamp(step, -0.7f, 0.4f));
    if (bracketed && (next <= s.lower || next >= s.upper || s.tries > NEWTON_TRIES))
        next = sqrt(s.lower * s.upper), s.outcome |= BISECTED;
    s.support = clamp(next, LEAST_SUPPORT, longest);
    return s;
}

__kernel GROUP_SIZE(BLOCK, 1, 1) void sum_density(
    __global const Node *restrict nodes, __global const Box *restrict boxes,
    __global const Point *restrict points, __global const Group *restrict groups, int first_group,
    int end_group, float period_x, float period_y, float period_z, float neighbours, float longest,
    __global Search *restrict searches, __global Status *restrict status) {
    int own = first_group + get_global_id(0) / WIDTH;
    if (own >= end_group || groups[own].box.reach == 0)
        return;
    Group group = groups[own];
    Space space = {nodes, boxes, period_x, period_y, period_z};
    Targets targets = targets_of(points, group, 0);
    lanes support, weight = 0, moment = 0, pairs = 0;
    // A spare lane gets no support: the particle that it repeats is another work-item's to change.
    GATHER(support, group, 0, i == target(group, 0, lane) ? searches[i].support : 0);
    lanes support2 = support * support, per_support = 1 / larger(support, EVERY(LEAST_SUPPORT));

    Link leaf;
    for (int at = 0; next_leaf(space, group.box, false, &at, &leaf);)
        for (int j = leaf.first; j < leaf.end; j++) {
            Point source = points[j];
            Offset d = offset_to(source, &targets, space);
            if (!any_lane(d.r2 < support2))
                continue;
            lanes q = d.r2 * per_root(d.r2) * per_support;
            weight += source.mass * spline(q);
            moment += source.mass * q * steepness(q);
            pairs += d.r2 < support2 ? EVERY(1.0f) : EVERY(0.0f);
        }

    for (int lane = 0; lane < LANES; lane++) {
        int i = target(group, 0, lane);
        if (i >= group.end || searches[i].outcome & DONE)
            continue;
        float wanted = neighbours * points[i].mass * (3.0f / 32);
        Search search =
            improved(searches[i], lane_of(weight, lane), lane_of(moment, lane), wanted, longest);
        search.pairs += (int)lane_of(pairs, lane);
        searches[i] = search;
        if (!(search.outcome & DONE))
            status->searching = 1;
    }
}
