// One sweep of the MOST scheme at one cell. Every tsunami kernel is made of these functions.
//
// A cell holds departures from rest, so that single precision keeps a 1 cm wave over 5 km of water:
// the velocity, and a = c - c0, where c = sqrt(g (d + eta)) and c0 = sqrt(g d). Land is all zeros.
// MOST advects the invariants p, q = u +- 2c. Their face fluxes are Fp, Fq = head +- flow / 2, so
// the sums and differences below are the scheme's own, with the common factors taken out.
#include "most_lanes.h"

#define HALF ((real)0.5)
#define QUARTER ((real)0.25)
#define GRAVITY ((real)9.81)

// u runs along the sweep and v across it.
typedef struct __attribute__((aligned(16))) {
    lanes u, v, a, c0;
} Cell;

// What jumps across a face, times dt / 2dx: Bernoulli's head, four times the flux of a, and the
// cross velocity.
typedef struct {
    lanes head, flow, v;
} Face;

// A row of the state is three runs of `pitch` numbers: east velocity, north velocity and a.
// `rows` holds dt / dx and dt tan(latitude) / 2R for each row, after MARGIN spare rows.
// `west` to `north` give the column or row of each open edge; a closed edge has one out of reach.
#define GRID                                                                                       \
    __global const real *restrict celerity, __global const real *restrict rows, real ry,           \
        int pitch, int height, int west, int east, int south, int north
#define EASTWARD_RATIO(y) rows[2 * ((y) + MARGIN)]
#define CURVATURE(y) rows[2 * ((y) + MARGIN) + 1]

// Where `near` is a constant false, the code for open edges is compiled away.
typedef struct {
    bool near;
    int west, east, south, north;
} Edges;

INLINE Cell cell(lanes u, lanes v, lanes a, lanes c0) {
    Cell made = {u, v, a, c0};
    return made;
}

INLINE Cell land(void) { return cell(0, 0, 0, 0); }

INLINE Cell turned(Cell c) { return cell(c.v, c.u, c.a, c.c0); }

#define EACH_FIELD(f, p, q) cell(f(p.u, q.u), f(p.v, q.v), f(p.a, q.a), f(p.c0, q.c0))
INLINE Cell west_of(Cell before, Cell here) { return EACH_FIELD(WEST_OF, before, here); }

INLINE Cell east_of(Cell here, Cell after) { return EACH_FIELD(EAST_OF, here, after); }

INLINE Cell where(mask yes, Cell p, Cell q) {
    return cell(yes ? p.u : q.u, yes ? p.v : q.v, yes ? p.a : q.a, q.c0);
}

// g eta, which is c^2 - c0^2.
INLINE lanes potential(Cell c) { return c.a * (c.c0 + c.a + c.c0); }

INLINE lanes head(Cell c) { return HALF * c.u * c.u + potential(c); }

// 1 at sea and 0 on land. A factor, since the compiler would turn a choice into a branch.
INLINE lanes wetness(Cell c) { return c.c0 > 0 ? (lanes)(1) : 0; }

// Half of the Courant number, for a sweep of `ratio` = dt / dx.
INLINE lanes reach(Cell c, real ratio) { return HALF * ratio * (c.c0 + c.a); }

INLINE Face face(Cell lo, Cell hi, real ratio) {
    lanes wet = wetness(lo) * wetness(hi), gate = HALF * ratio * wet;
    lanes m_lo = reach(lo, ratio), m_hi = reach(hi, ratio);
    // A wall mirrors the wet cell with u negated, which gives a flow of 4uc where zeros give 3uc.
    lanes weight = 4 - wet;
    lanes flow = hi.u * (weight * m_hi - m_lo) + lo.u * (m_hi - weight * m_lo);
    Face made = {gate * (head(hi) - head(lo)), flow, gate * (hi.v - lo.v)};
    return made;
}

// The sphere's term: a current that runs poleward piles water up, since the meridians converge.
INLINE Cell converged(Cell c, Cell before, real curvature) {
    return cell(c.u, c.v, c.a + curvature * (before.c0 + before.a) * before.u, c.c0);
}

// The cell after a sweep, from the faces on either side of it. On land every weight is zero.
INLINE Cell swept(Cell c, Face lo, Face hi, real ratio) {
    lanes k_hi = ratio * c.u - wetness(c), k_lo = ratio * c.u + wetness(c), m = reach(c, ratio);
    lanes u = c.u + k_hi * hi.head - k_lo * lo.head + m * (hi.flow - lo.flow);
    lanes a = c.a + QUARTER * (k_hi * hi.flow - k_lo * lo.flow) + m * (hi.head - lo.head);
    return cell(u, c.v + c.u * (k_hi * hi.v - k_lo * lo.v), a, c.c0);
}

// On an open edge, whose outward direction is +-1, one invariant leaves and none enters. The outer
// face repeats the inner one, which makes `swept` upwind, except that an inflow carries no v.
INLINE Face outer_face(Cell c, Face inner, real ratio, real outward) {
    lanes inflow = -outward * HALF * ratio * c.v;
    Face made = {inner.head, inner.flow, outward * c.u > 0 ? inner.v : inflow};
    return made;
}

// After the sweep, the edge's cell keeps the invariant that leaves, and drops the other.
INLINE Cell leaving_only(Cell c, real outward) {
    lanes leaving = c.u + 2 * outward * c.a;
    return cell(HALF * leaving, c.v, QUARTER * outward * leaving, c.c0);
}

INLINE Face either(mask yes, Face p, Face q) {
    Face made = {yes ? p.head : q.head, yes ? p.flow : q.flow, yes ? p.v : q.v};
    return made;
}

// Sweep CELLS cells that start at column x eastward, given the cells on either side of them.
INLINE void sweep_east(Cell *row, Cell before, Cell after, real ratio, int x, Edges edges) {
    Face faces[CELLS + 1];
    faces[0] = face(west_of(before, row[0]), row[0], ratio);
    EACH_CELL faces[i + 1] =
        face(row[i], i + 1 < CELLS ? row[(i + 1) % CELLS] : east_of(row[i], after), ratio);
    bool at_west = edges.near && x == edges.west;
    int east = edges.east - x;
    bool at_east = edges.near && 0 <= east && east < CELLS * LANES;
    if (at_west)
        faces[0] = either(IS_LANE(0), outer_face(row[0], faces[1], ratio, -1), faces[0]);
    if (at_east)
        EACH_CELL faces[i + 1] =
            either(IS_LANE(east - i), outer_face(row[i], faces[i], ratio, 1), faces[i + 1]);
    EACH_CELL row[i] = swept(row[i], faces[i], faces[i + 1], ratio);
    if (at_west)
        row[0] = where(IS_LANE(0), leaving_only(row[0], -1), row[0]);
    if (at_east)
        EACH_CELL row[i] = where(IS_LANE(east - i), leaving_only(row[i], 1), row[i]);
}

// Sweep CELLS cells of row y northward. They are turned, so that u points north.
INLINE void sweep_north(Cell *row, Face *below, Face *above, real ratio, real curvature, int y,
                        Edges edges) {
    bool at_south = edges.near && y == edges.south, at_north = edges.near && y == edges.north;
    if (at_south)
        EACH_CELL below[i] = outer_face(row[i], above[i], ratio, -1);
    if (at_north)
        EACH_CELL above[i] = outer_face(row[i], below[i], ratio, 1);
    EACH_CELL row[i] = converged(swept(row[i], below[i], above[i], ratio), row[i], curvature);
    if (at_south || at_north)
        EACH_CELL row[i] = leaving_only(row[i], at_south ? -1 : 1);
}
