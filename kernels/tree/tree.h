// The octree, as every kernel that builds or walks it sees it.
//
// Particles are sorted along a Morton curve, and nodes lie in depth-first order. So a node's first
// child is the node after it, and `next` is where a walk goes on if it does not open the node:
// the two links of Nakasato's list. Lengths are in tree units, in which the root cell's edge is
// ROOT, and masses are shares of the total.

#define REAL float
#include "lanes.h"

#define ROOT 0x1p20f
#define LEVELS 54

#ifdef CUDA
#define ALIGNED __align__(16)
#else
#define ALIGNED __attribute__((aligned(16)))
#endif

typedef struct {
    double x, y, z;              // the root cell's centre
    double per_length, per_mass; // from the input's units to the tree's
    ulong coincident;            // two particles in one place, 32 bits each; 0 if there are none
    int invalid;                 // a position or mass is not finite, or a mass is negative
    int crowded;                 // more particles share a key than a leaf holds
    int branches[LEVELS];        // whether a level has a node with children
} Frame;

// A position is the sum of two floats, so the difference of two keeps its digits however far they
// are from the origin. What `mass` and `size` mean depends on whose point it is.
typedef struct ALIGNED {
    float x, y, z, mass;
    float x_low, y_low, z_low, size;
} Point;

typedef struct ALIGNED {
    int next, first, end, level; // it holds the sorted particles from `first`, up to `end`
} Link;

typedef struct ALIGNED {
    Point centre; // of mass; its size is the squared distance within which the node is opened
    Link link;
} Node;

// Three times the second moments about the centre of mass, for each unit of mass.
typedef struct ALIGNED {
    float xx, yy, zz, half_trace;
    float xy, xz, yz;
} Spread;

typedef struct ALIGNED {
    Point centre;
    float x, y, z; // half of each edge
    float reach;   // the longest smoothing length inside
} Box;

// The particles that walk the tree together.
typedef struct ALIGNED {
    Box box;
    int first, end;
} Group;

#define APART(a, b, axis) (((a).axis - (b).axis) + ((a).axis##_low - (b).axis##_low))
#define WHOLE(point, axis) ((double)(point).axis + (double)(point).axis##_low)

INLINE Point point_at(double x, double y, double z) {
    Point point = {(float)x, (float)y, (float)z, 0, 0, 0, 0, 0};
    point.x_low = x - point.x, point.y_low = y - point.y, point.z_low = z - point.z;
    return point;
}

INLINE bool is_leaf(Link link, int at) { return link.next == at + 1; }
