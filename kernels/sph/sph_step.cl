// All of an SPH step but the sums over neighbours, in the order of use. A work-item takes one
// particle, group or node. The step is kick-drift-kick, and its forces are found with the velocity
// and heat that are predicted for its end.

#include "sph.h"
#include "sph_state.h"
#include "tree_atomics.h"

#define PI 3.14159265358979323846

INLINE void kick(Parcel *parcel, double dt) {
    for (int axis = 0; axis < 3; axis++)
        parcel->velocity[axis] += parcel->acceleration[axis] * dt;
    parcel->heat = fmax(parcel->heat + parcel->heating * dt, 0.0);
}

__kernel void kick_and_drift(__global Parcel *parcels, __global double *position, int count,
                             double dt, double period_x, double period_y, double period_z,
                             __global Forecast *forecasts) {
    int i = get_global_id(0);
    if (i >= count)
        return;
    Parcel parcel = parcels[i];
    double period[3] = {period_x, period_y, period_z};
    kick(&parcel, dt / 2);
    for (int axis = 0; axis < 3; axis++) {
        double x = position[3 * i + axis] + parcel.velocity[axis] * dt;
        position[3 * i + axis] = period_x > 0 ? x - period[axis] * floor(x / period[axis]) : x;
    }
    parcel.support *= exp(-parcel.squeeze * dt / 3);
    parcels[i] = parcel;
    kick(&parcel, dt / 2);
    Forecast forecast = {parcel.heat, parcel.support};
    forecast.vx = parcel.velocity[0], forecast.vy = parcel.velocity[1];
    forecast.vz = parcel.velocity[2];
    forecasts[i] = forecast;
}

INLINE float distance_between(Point a, Point b) {
    float x = APART(a, b, x), y = APART(a, b, y), z = APART(a, b, z);
    return sqrt(x * x + y * y + z * z);
}

// With no earlier support, the first guess is the distance to a particle `along` the sorted order.
__kernel void begin_searches(__global const int *order, int end, __global const Frame *frame,
                             __global const Forecast *forecasts, __global const Point *points,
                             int count, int along, float longest, __global Search *searches) {
    int i = get_global_id(0);
    if (i >= end)
        return;
    float support = forecasts[order[i]].support * frame->per_length;
    if (support == 0)
        support =
            fmin(i >= along ? distance_between(points[i], points[i - along]) : longest,
                 i + along < count ? distance_between(points[i], points[i + along]) : longest);
    Search search = {clamp(support, LEAST_SUPPORT, longest)};
    searches[i] = search;
}

// A group's reach is the longest support of its particles that have none of the bits `ignored`.
__kernel void reach_groups(__global const Search *searches, int count, int ignored,
                           __global Group *groups) {
    int at = get_global_id(0);
    if (at >= count)
        return;
    float reach = 0;
    for (int i = groups[at].first, end = groups[at].end; i < end; i++)
        reach = fmax(reach, searches[i].outcome & ignored ? 0 : searches[i].support);
    groups[at].box.reach = reach;
}

#define REACHES __global const Search *searches, __global const Node *nodes, __global Box *boxes

INLINE void reach_node(int at, REACHES) {
    Link link = nodes[at].link;
    float reach = 0;
    for (int i = link.first; is_leaf(link, at) && i < link.end; i++)
        reach = fmax(reach, searches[i].support);
    for (int child = at + 1; child < link.next; child = nodes[child].link.next)
        reach = fmax(reach, boxes[child].reach);
    boxes[at].reach = reach;
}

// On a GPU: the leaves if `level` is negative, or else that level's other nodes.
__kernel void reach_level(int count, int level, REACHES) {
    int at = get_global_id(0);
    if (at < count && level == (is_leaf(nodes[at].link, at) ? -1 : nodes[at].link.level))
        reach_node(at, searches, nodes, boxes);
}

// On a CPU, one work-item goes backwards, and so meets children first.
__kernel void reach_all(int count, REACHES) {
    for (int at = count - 1; at >= 0; at--)
        reach_node(at, searches, nodes, boxes);
}

INLINE double density_of(Search search, __global const Frame *frame) {
    double per_support = frame->per_length / search.support;
    return 8 / PI * search.weight / frame->per_mass * per_support * per_support * per_support;
}

// A point's size becomes its squared support, so that the force sum can pass it over unread.
__kernel void find_pressures(__global const int *order, int count, __global const Frame *frame,
                             __global const Forecast *forecasts, __global const Search *searches,
                             double a, double b, __global Point *points, __global Gas *gases) {
    int i = get_global_id(0);
    if (i >= count)
        return;
    Forecast ahead = forecasts[order[i]];
    Search search = searches[i];
    Pressure pressure = pressure_of(density_of(search, frame), ahead.heat, a, b);
    Gas gas;
    gas.vx = ahead.vx, gas.vy = ahead.vy, gas.vz = ahead.vz;
    gas.heat = ahead.heat, gas.push = pressure.push, gas.sound = pressure.sound;
    gas.per_support = 1 / search.support;
    gas.gradient = gas.per_support / (search.omega * search.weight);
    gases[i] = gas;
    points[i].size = search.support * search.support;
}

// `pull` turns gravity's fields into accelerations, and is zero without gravity. Velocities are
// multiplied by `kept`, which is below 1 while a star relaxes. This device has the parcels from
// `first` up to `end`.
__kernel void finish_step(__global const int *order, int count, __global const Frame *frame,
                          __global Parcel *parcels, int first, int end,
                          __global const Search *searches, __global const Rates *all_rates,
                          __global const float4 *fields, double pull, double softening, double dt,
                          double kept, __global Status *status) {
    int i = get_global_id(0);
    if (i >= count || order[i] < first || order[i] >= end)
        return;
    Parcel parcel = parcels[order[i]];
    Search search = searches[i];
    Rates rates = all_rates[i];
    float4 field = pull > 0 ? fields[i] : make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    double per_length = frame->per_length;
    double x = parcel.acceleration[0] = rates.ax * per_length + pull * field.x;
    double y = parcel.acceleration[1] = rates.ay * per_length + pull * field.y;
    double z = parcel.acceleration[2] = rates.az * per_length + pull * field.z;
    parcel.heating = rates.heating * per_length, parcel.squeeze = rates.squeeze * per_length;
    parcel.density = density_of(search, frame), parcel.support = search.support / per_length;
    parcel.outcome = search.outcome;
    kick(&parcel, dt / 2);
    for (int axis = 0; axis < 3; axis++)
        parcel.velocity[axis] *= kept;
    parcels[order[i]] = parcel;

    // The step must resolve both a signal's crossing of the smoothing length, and a fall across it.
    double h = parcel.support / 2, fall = rates.signal > 0 ? h : INFINITY;
    if (pull > 0)
        fall = fmin(fall, softening > 0 ? softening : h);
    union {
        double value;
        ulong bits;
    } urgency = {fmax(rates.signal / h, sqrt(sqrt(x * x + y * y + z * z) / fall))};
    if (!isfinite(x + y + z + parcel.heating))
        urgency.value = INFINITY;
    if (urgency.bits > status->urgency)
        RAISE(&status->urgency, urgency.bits);
    if (search.outcome & BISECTED)
        atomic_inc(&status->bisected);
    if (search.outcome & UNSOLVED)
        atomic_inc(&status->unsolved);
}
