// One sweep of the MOST scheme at one cell. Every tsunami kernel is made of these functions.
//
// MOST advects the invariants u +- 2c, where c = sqrt(g (d + eta)). With the depth terms, what
// drives them is the slope of Bernoulli's head and of the flow, which are both continuous at a step
// in the sea floor. So each face gets one head and one flow, for the cells on both sides of it.
// A cell holds eta apart from d, so that single precision keeps a 1 cm wave over 5 km of water.
#include "most_lanes.h"

#define HALF ((real)0.5)
#define GRAVITY ((real)9.81)
// Stands in for a depth or a current of zero, which cannot be divided by.
#define TINY ((real)1e-15)

// u runs along the sweep and v across it. Land is all zeros.
typedef struct __attribute__((aligned(16))) {
    lanes u, v, eta, depth;
} Cell;

// At a face, half a step from now: g times the head, the flow, and half of the jump in v. Each is
// multiplied by dt / dx.
typedef struct {
    lanes head, flow, v;
} Face;

// A row of the state is three runs of `pitch` numbers: east velocity, north velocity and eta.
// `rows` holds dt / dx and dy tan(latitude) / 2R for each row, after MARGIN spare rows.
// `west` to `north` give the column or row of each open edge; a closed edge has one out of reach.
#define GRID                                                                                       \
    __global const real *restrict depths, __global const real *restrict rows, real ry, int pitch,  \
        int height, int west, int east, int south, int north
#define EASTWARD_RATIO(y) rows[2 * ((y) + MARGIN)]
#define NARROWING(y) rows[2 * ((y) + MARGIN) + 1]

// Where `near` is a constant false, the code for open edges is compiled away.
typedef struct {
    bool near;
    int west, east, south, north;
} Edges;

INLINE Cell cell(lanes u, lanes v, lanes eta, lanes depth) {
    Cell made = {u, v, eta, depth};
    return made;
}

INLINE Cell land(void) { return cell(0, 0, 0, 0); }

INLINE Cell turned(Cell c) { return cell(c.v, c.u, c.eta, c.depth); }

#define EACH_FIELD(f, p, q) cell(f(p.u, q.u), f(p.v, q.v), f(p.eta, q.eta), f(p.depth, q.depth))
INLINE Cell west_of(Cell before, Cell here) { return EACH_FIELD(WEST_OF, before, here); }

INLINE Cell east_of(Cell here, Cell after) { return EACH_FIELD(EAST_OF, here, after); }

INLINE lanes water(Cell c) { return c.depth + c.eta; }

INLINE lanes flow(Cell c) { return water(c) * c.u; }

INLINE lanes head(Cell c) { return c.eta + HALF / GRAVITY * c.u * c.u; }

// 1 at sea and 0 on land. A factor, since the compiler would turn a choice into a branch.
INLINE lanes wetness(Cell c) { return c.depth > 0 ? (lanes)(1) : 0; }

// For a sweep of `ratio` = dt / dx.
INLINE Face face(Cell lo, Cell hi, real ratio) {
    lanes gate = HALF * ratio * wetness(lo) * wetness(hi), drift = gate * (lo.u + hi.u);
    lanes head_jump = head(hi) - head(lo), flow_jump = flow(hi) - flow(lo);
    lanes pull = HALF * GRAVITY * ratio * (water(lo) + water(hi));
    lanes heads = head(lo) + head(hi) - drift * head_jump - ratio * flow_jump;
    lanes flows = flow(lo) + flow(hi) - drift * flow_jump - pull * head_jump;
    // A wall mirrors the wet cell with u negated, which gives no flow and twice the head of zeros.
    Face made = {(GRAVITY * ratio - GRAVITY * gate) * heads, gate * flows, gate * (hi.v - lo.v)};
    return made;
}

// The cell after a sweep. On a sphere its high face is shorter than it by the share `narrowing`,
// and its low face longer.
INLINE Cell swept(Cell c, Face lo, Face hi, real ratio, real narrowing) {
    lanes u = c.u - wetness(c) * (hi.head - lo.head);
    lanes v = c.v + c.u * ((ratio * c.u - 1) * hi.v - (ratio * c.u + 1) * lo.v);
    return cell(u, v, c.eta - (1 - narrowing) * hi.flow + (1 + narrowing) * lo.flow, c.depth);
}

// Of a positive number. On a GPU a division is a call, for which registers would be spilled.
INLINE lanes inverse(lanes x) { return rsqrt(x * x); }

// The face beyond a cell on an open edge, whose outward direction is +-1. With it, `swept` upwinds
// the invariant that leaves. The one that enters goes towards what a plane wave on its way out
// would have, but by no more than the other changes, so a wave that runs along the edge is left
// alone.
INLINE Face outer_face(Cell c, Face inner, real ratio, real outward) {
    // The invariants, less their values at rest, are out +- rise, where rise = 2 (c - sqrt(g d)).
    lanes midway = c.depth + HALF * c.eta, per_metre = rsqrt(fmax(midway * (1 / GRAVITY), TINY));
    lanes out = outward * c.u, rise = per_metre * c.eta, speed = per_metre * midway;
    lanes push = inner.head - GRAVITY * ratio * head(c) +
                 outward * per_metre * (inner.flow - ratio * flow(c));
    lanes leaving_gain = 2 * push * inverse(1 + ratio * (out + speed));
    lanes leaving = out + rise + leaving_gain;
    lanes slant = c.v * inverse(fmax(fmax(fabs(c.v), fabs(leaving)), TINY));
    lanes wanted = -slant * slant * leaving - (out - rise);
    lanes entering_gain = clamp(wanted, -fabs(leaving_gain), fabs(leaving_gain));
    Face made = {inner.head - HALF * (leaving_gain + entering_gain),
                 inner.flow - HALF / GRAVITY * outward * speed * (leaving_gain - entering_gain),
                 out > 0 ? inner.v : -inner.v};
    return made;
}

INLINE Face either(mask yes, Face p, Face q) {
    Face made = {yes ? p.head : q.head, yes ? p.flow : q.flow, yes ? p.v : q.v};
    return made;
}

// Field by field. A choice between whole structs would send their array from registers to memory.
INLINE Cell either_cell(bool yes, Cell p, Cell q) {
    return cell(yes ? p.u : q.u, yes ? p.v : q.v, yes ? p.eta : q.eta, yes ? p.depth : q.depth);
}

// Sweep CELLS cells that start at column x eastward, given the cells on either side of them.
INLINE void sweep_east(Cell *row, Cell before, Cell after, real ratio, int x, Edges edges) {
    Face faces[CELLS + 1];
    faces[0] = face(west_of(before, row[0]), row[0], ratio);
    EACH_CELL faces[i + 1] =
        face(row[i], i + 1 < CELLS ? row[(i + 1) % CELLS] : east_of(row[i], after), ratio);
    if (edges.near && x == edges.west)
        faces[0] = either(IS_LANE(0), outer_face(row[0], faces[1], ratio, -1), faces[0]);
    int east = edges.east - x;
    bool holds_east = edges.near && 0 <= east && east < CELLS * LANES;
    if (holds_east) {
        // The edge's cell is picked out first, so that the code of `outer_face` is there once.
        Cell last = row[0];
        Face inner = faces[0];
        EACH_CELL {
            last = either_cell(i == east, row[i], last);
            inner = either((mask)(-(i == east)), faces[i], inner);
        }
        Face outer = outer_face(last, inner, ratio, 1);
        EACH_CELL faces[i + 1] = either(IS_LANE(east - i), outer, faces[i + 1]);
    }
    EACH_CELL row[i] = swept(row[i], faces[i], faces[i + 1], ratio, 0);
    // The water that leaves must not gather on the land that pads the row.
    if (holds_east)
        EACH_CELL row[i].eta *= wetness(row[i]);
}

// Sweep CELLS cells of row y northward. They are turned, so that u points north.
INLINE void sweep_north(Cell *row, Face *below, Face *above, real ratio, real narrowing, int y,
                        Edges edges) {
    if (edges.near && (y == edges.south || y == edges.north)) {
        mask south = (mask)(-(y == edges.south));
        EACH_CELL {
            Face inner = either(south, above[i], below[i]);
            Face outer = outer_face(row[i], inner, ratio, y == edges.south ? -1 : 1);
            below[i] = either(south, outer, inner);
            above[i] = either(south, inner, outer);
        }
    }
    EACH_CELL row[i] = swept(row[i], below[i], above[i], ratio, narrowing);
}
