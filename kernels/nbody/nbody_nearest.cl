// For each particle, the nearest other one among those in `massive`, by looking at them all. A
// work-item takes one particle. Where there is no other, the distance is infinite.

__kernel void find_nearest(__global const double *restrict position, int count,
                           __global const int *restrict massive, int sources,
                           __global int *restrict neighbour, __global double *restrict distance) {
    int i = get_global_id(0), nearest = 0;
    if (i >= count)
        return;
    double x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
    double least = INFINITY;
#pragma unroll 4
    for (int source = 0; source < sources; source++) {
        int j = massive[source];
        double dx = position[3 * j] - x, dy = position[3 * j + 1] - y, dz = position[3 * j + 2] - z;
        double squared = dx * dx + dy * dy + dz * dz;
        if (squared < least && j != i)
            least = squared, nearest = j;
    }
    neighbour[i] = nearest, distance[i] = sqrt(least);
}
