// The direct sum in double precision, for a sample of the particles: what the tree's errors are
// measured against. A work-item sums one slice of the sources for one target. G is 1.

__kernel void sum_slice(__global const double *position, __global const double *mass, int count,
                        __global const int *sample, int slices, __global double *sums) {
    int item = get_global_id(0), i = sample[item / slices];
    double ax = 0, ay = 0, az = 0;
    for (int j = item % slices; j < count; j += slices) {
        double x = position[3 * j] - position[3 * i], y = position[3 * j + 1] - position[3 * i + 1],
               z = position[3 * j + 2] - position[3 * i + 2];
        double r2 = x * x + y * y + z * z, pull = j == i ? 0 : mass[j] / (r2 * sqrt(r2));
        ax += pull * x, ay += pull * y, az += pull * z;
    }
    sums[3 * item] = ax, sums[3 * item + 1] = ay, sums[3 * item + 2] = az;
}
