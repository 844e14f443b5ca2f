// What the two sums over neighbours share. A group has one `lanes` of particles to a work-item.

#include "sph.h"
#include "tree_lanes.h"
#include "tree_search.h"

INLINE lanes positive(lanes value) { return larger(value, EVERY(0.0f)); }

INLINE lanes spline(lanes q) {
    lanes outer = positive(1 - q), inner = positive(0.5f - q);
    return 2 * outer * outer * outer - 8 * inner * inner * inner;
}

// Minus the spline's derivative.
INLINE lanes steepness(lanes q) {
    lanes outer = positive(1 - q), inner = positive(0.5f - q);
    return 6 * outer * outer - 24 * inner * inner;
}

typedef struct {
    lanes x, y, z, r2;
} Offset;

INLINE Offset offset_to(Point source, const Targets *own, Space space) {
    lanes x = APART(source, *own, x), y = APART(source, *own, y), z = APART(source, *own, z);
    Offset d = {NEAREST(x, space.x), NEAREST(y, space.y), NEAREST(z, space.z)};
    d.r2 = LEAST_R2 + d.x * d.x + d.y * d.y + d.z * d.z;
    return d;
}
