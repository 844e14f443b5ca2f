// The block steps of nbody_hermite.cl for FEW bodies at most, in double precision. Launching would
// take far longer than such a step, so one work-item takes many steps in one launch.
//
// A position is the sum of two doubles, STATE(X) and `low`. With one, the rounding of a close
// pair's separation would decide a chaotic system's fate, however short the steps.

#include "nbody_hermite.cl"

typedef struct {
    double high[3], low[3], v[3], pull; // pull is G times the mass
} Body;

static inline void sum_forces(const Body *bodies, int massive, int i, double softening2,
                              double *force) {
    for (int j = 0; j < massive; j++) {
        if (j == i)
            continue;
        double dx[3], dv[3], r2 = softening2, closing = 0;
        for (int c = 0; c < 3; c++) {
            dx[c] = (bodies[j].high[c] - bodies[i].high[c]) + (bodies[j].low[c] - bodies[i].low[c]);
            dv[c] = bodies[j].v[c] - bodies[i].v[c];
            r2 += dx[c] * dx[c];
            closing += dx[c] * dv[c];
        }
        double per_r = 1 / sqrt(r2), size = bodies[j].pull * per_r * per_r;
        for (int c = 0; c < 3; c++) {
            double along = dx[c] * per_r;
            force[c] += size * along;
            force[3 + c] += size * per_r * (dv[c] - 3 * closing * per_r * along);
        }
        force[BULK] += size;
    }
}

// The corrector moves the low part, and what that outgrows is carried into the high part.
INLINE void correct_body(__global double *state, __global double *low, int n, int i,
                         const double *high, const double *force, __global Control *control,
                         __global double *update) {
    for (int c = 0; c < 3; c++)
        STATE(X + c) = low[3 * i + c];
    correct_one(state, n, i, force, control, update);
    double zero_if_finite = 0;
    for (int field = 0; field < MASS; field++) {
        STATE(field) = update[field];
        zero_if_finite += 0 * update[field];
    }
    for (int c = 0; c < 3; c++) {
        STATE(X + c) = high[c] + update[X + c];
        low[3 * i + c] = update[X + c] - (STATE(X + c) - high[c]);
    }
    if (zero_if_finite != 0 || STATE(STEP) < control->min_step)
        control->failed = min(control->failed, i);
}

__kernel void take_steps(__global double *state, __global double *low, int n, int massive,
                         double gravity, double softening2, __global Control *control,
                         __global double *update, int block_steps) {
    Body bodies[FEW];
    while (block_steps-- && control->now < control->until && control->failed == NOBODY) {
        double next = fmin(control->now + ldexp(1.0, control->shortest), control->until);
        for (int i = 0; i < n; i++) {
            double dt = next - STATE(TIME);
            bodies[i].pull = gravity * STATE(MASS);
            for (int c = 0; c < 3; c++) {
                double v = STATE(V + c), a = STATE(A + c), j = STATE(J + c);
                bodies[i].high[c] = STATE(X + c);
                bodies[i].low[c] = low[3 * i + c] + dt * (v + dt * 0.5 * (a + dt * (1.0 / 3) * j));
                bodies[i].v[c] = v + dt * (a + dt * 0.5 * j);
            }
        }
        control->now = control->next = next;
        control->shortest = NOBODY;
        control->block_steps++;
        for (int i = 0; i < n; i++) {
            if (next - STATE(TIME) < STATE(STEP) && next != control->until)
                continue;
            double force[OUTPUTS] = {0};
            sum_forces(bodies, massive, i, softening2, force);
            correct_body(state, low, n, i, bodies[i].high, force, control, update);
            control->shortest = min(control->shortest, ilogb(STATE(STEP)));
            control->pairs += massive;
        }
    }
}
