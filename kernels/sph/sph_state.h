// The equations of state. EOS names one, and `a` and `b` are its constants.

#define IDEAL 0      // P = (a - 1) rho u
#define POLYTROPE 1  // P = b rho^a
#define DEGENERATE 2 // P = a f(x) and rho = b x^3, for Chandrasekhar's electrons

typedef struct {
    double push, sound; // P / rho, and the speed of sound
} Pressure;

static inline Pressure pressure_of(double density, double heat, double a, double b) {
#if EOS == DEGENERATE
    double x = cbrt(density / b), x2 = x * x, root = sqrt(1 + x2);
    // The closed form loses every digit at small x.
    double f = x < 0.03 ? x * x2 * x2 * (8.0 / 5 - x2 * (4.0 / 7 - x2 / 3))
                        : x * (2 * x2 - 3) * root + 3 * log(x + root);
    Pressure pressure = {a * f / density, sqrt(8 * a * x2 / (3 * b * root))};
#else
    double push = EOS == IDEAL ? (a - 1) * heat : b * pow(density, a - 1);
    Pressure pressure = {push, sqrt(a * push)};
#endif
    return pressure;
}
