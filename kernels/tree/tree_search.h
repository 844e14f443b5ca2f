// The walk that finds neighbours. With PERIODIC, distances are to the nearest image.

#include "tree.h"

typedef struct {
    __global const Node *nodes;
    __global const Box *boxes;
    float x, y, z; // the periodic box's edges
} Space;

// The distance is under one period, since all particles lie within the box.
#if PERIODIC
#define NEAREST(d, period)                                                                         \
    ((d) > 0.5f * (period) ? (d) - (period) : (d) < -0.5f * (period) ? (d) + (period) : (d))
#else
#define NEAREST(d, period) (d)
#endif

INLINE float gap(float between_centres, float halves, float period) {
    float d = NEAREST(between_centres, period);
    return fmax(fabs(d) - halves - 0x1p-21f * (halves + period), 0.0f);
}

// Goes on from node `*at` to the next leaf within the reach of `box`, or, if `mutual`, that has
// `box` within its own. False at the end of the list.
INLINE bool next_leaf(Space space, Box box, bool mutual, int *at, Link *leaf) {
    for (int end = space.nodes[0].link.next; *at < end;) {
        Link link = space.nodes[*at].link;
        Box other = space.boxes[*at];
        float x = gap(APART(other.centre, box.centre, x), other.x + box.x, space.x);
        float y = gap(APART(other.centre, box.centre, y), other.y + box.y, space.y);
        float z = gap(APART(other.centre, box.centre, z), other.z + box.z, space.z);
        float reach = mutual ? fmax(box.reach, other.reach) : box.reach;
        if (x * x + y * y + z * z > reach * reach)
            *at = link.next;
        else if (is_leaf(link, (*at)++)) {
            *leaf = link;
            return true;
        }
    }
    return false;
}
