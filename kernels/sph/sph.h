// What the SPH kernels share. A particle's `support` H is the radius of its cubic spline,
// W(r) = 8 / (pi H^3) * spline(r / H): twice the usual smoothing length.

#include "tree.h"

// A particle's state, in the input's order and units. The tree has its position and mass.
typedef struct {
    double velocity[3], acceleration[3];
    double heat, heating;    // the internal energy for each unit of mass, and its rate of change
    double density, squeeze; // and the rate of change of its logarithm
    double support;          // zero until it is first solved for
    int outcome, padding;
} Parcel;

// What a parcel is predicted to be at the end of the step.
typedef struct ALIGNED {
    double heat, support;
    float vx, vy, vz;
} Forecast;

// The rest are in sorted order, with the tree's lengths and masses and the input's speeds.

enum { DONE = 1, BISECTED = 2, UNSOLVED = 4 }; // bits of an outcome

#define LEAST_SUPPORT 0x1p-20f

typedef struct ALIGNED {
    float support, lower, upper; // and its bracket, whose ends are zero until they are known
    int outcome;
    float weight, omega; // the sum of m * spline, and the correction for a support that varies
    int tries, pairs;
} Search;

// What a neighbour needs.
typedef struct ALIGNED {
    float vx, vy, vz, heat;
    float per_support, gradient; // the second is 8 / (pi Omega rho H^4)
    float push, sound;           // P / rho, and the speed of sound
} Gas;

typedef struct ALIGNED {
    float ax, ay, az, heating;
    float squeeze, signal; // the second is the fastest signal speed
    int pairs;
} Rates;

typedef struct {
    ulong urgency; // the bits of the largest 1 / step, which order as the number does
    int searching, bisected, unsolved, padding;
} Status;
