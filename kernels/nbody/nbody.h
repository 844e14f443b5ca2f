// What the force kernel and the integrator share.
//
// REAL is the force kernel's type. With SPLIT, a position is the sum of two floats
// (double-single), and with NEAR_ONLY the second is left out between far particles. Without JERK,
// velocities are left out.

#include "lanes.h"

// Acceleration, then jerk, then the bulk of the terms that cancelled to make the acceleration,
// from which the integrator knows its rounding error.
#define OUTPUTS (JERK ? 7 : 3)
#define BULK 6

// LANES particles, as the force kernel reads them: in units that keep r^-3 within a float's range.
typedef struct __attribute__((aligned(16))) {
    lanes x, y, z, m;
#if JERK
    lanes vx, vy, vz;
#endif
#if NEAR_ONLY
    lanes near2; // set by the force kernel, in its own copy
#endif
#if SPLIT
    lanes x_low, y_low, z_low;
#endif
} Packet;

#define FIELD(packets, name, i) ((__global real *)&(packets)[(i) / LANES].name)[(i) % LANES]

// The run's own state, kept on the device so that the host need not wait between steps.
// CONTROL in labkit/workloads/nbody/force.py has the same layout.
typedef struct {
    double per_length, per_speed, per_mass; // into the force kernel's units
    double acceleration_unit, jerk_unit;    // and back out of them
    double now, next, until;                // from the start of this stretch of the run
    double eta, min_step;
    double block_steps, pairs;
    int count;    // active particles
    int slices;   // partial sums that the force kernel left for each of them
    int shortest; // log2 of the shortest step
    int failed;   // the first particle whose step collapsed, or NOBODY
} Control;

#define NOBODY 0x7fffffff

static inline void pack(__global Packet *packets, int i, double m, const double *position,
                        const double *velocity, __global const Control *control) {
    double x = position[0] * control->per_length;
    double y = position[1] * control->per_length;
    double z = position[2] * control->per_length;
    FIELD(packets, x, i) = (real)x;
    FIELD(packets, y, i) = (real)y;
    FIELD(packets, z, i) = (real)z;
    FIELD(packets, m, i) = (real)(m * control->per_mass);
#if JERK
    FIELD(packets, vx, i) = (real)(velocity[0] * control->per_speed);
    FIELD(packets, vy, i) = (real)(velocity[1] * control->per_speed);
    FIELD(packets, vz, i) = (real)(velocity[2] * control->per_speed);
#endif
#if SPLIT
    FIELD(packets, x_low, i) = (real)(x - (real)x);
    FIELD(packets, y_low, i) = (real)(y - (real)y);
    FIELD(packets, z_low, i) = (real)(z - (real)z);
#endif
}

static inline double output_unit(__global const Control *control, int output) {
    return output < 3 || output == BULK ? control->acceleration_unit : control->jerk_unit;
}
