// How a group's particles are dealt out. WIDTH work-items walk in step, each with one or more
// `lanes` of particles: a warp of scalars on a GPU, and one work-item with vectors on a CPU.

#include "tree.h"

typedef struct {
    lanes x, y, z, x_low, y_low, z_low;
} Targets;

#if LANES == 1
#define lane_of(values, lane) (values)
#define any_lane(test) (test)
#define larger fmax
#else
typedef union {
    lanes all;
    float each[LANES];
} Lanes;
INLINE float lane_of(lanes values, int lane) {
    Lanes both = {values};
    return both.each[lane];
}
#define any_lane any
INLINE lanes larger(lanes a, lanes b) { return a > b ? a : b; }
#endif

#define EVERY(value) ((lanes)(value))

// The particle in a lane of the work-item's `row`. It may lie beyond the group's end.
INLINE int target(Group group, int row, int lane) {
    return group.first + (row * WIDTH + (int)get_local_id(0) % WIDTH) * LANES + lane;
}

// Fills each lane with an expression in i, its particle. Spare lanes repeat the group's last.
#define GATHER(into, group, row, expression)                                                       \
    do {                                                                                           \
        float each[LANES];                                                                         \
        for (int lane = 0; lane < LANES; lane++) {                                                 \
            int i = min(target(group, row, lane), group.end - 1);                                  \
            each[lane] = expression;                                                               \
        }                                                                                          \
        into = load_lanes(each);                                                                   \
    } while (0)

INLINE Targets targets_of(__global const Point *points, Group group, int row) {
    Targets targets;
    GATHER(targets.x, group, row, points[i].x);
    GATHER(targets.y, group, row, points[i].y);
    GATHER(targets.z, group, row, points[i].z);
    GATHER(targets.x_low, group, row, points[i].x_low);
    GATHER(targets.y_low, group, row, points[i].y_low);
    GATHER(targets.z_low, group, row, points[i].z_low);
    return targets;
}

// Added to every squared distance. It is below what two floats resolve, and keeps 1 / r^3 finite.
#define LEAST_R2 0x1p-72f

INLINE lanes per_root(lanes r2) {
#ifdef NVIDIA
    float root;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(r2));
    return root;
#else
    return rsqrt(r2);
#endif
}
