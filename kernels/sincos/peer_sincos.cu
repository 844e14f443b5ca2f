// The no-loop sincos kernel in CUDA C, for Kernel Tuner to sweep in the `sweep` benchmark.

extern "C" __global__ void sincos_no_loop(const float *x, const float *y, float *xy, long count) {
    long thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    long index = (long)blockIdx.x * blockDim.x * blockDim.y * blockDim.z + thread;
    if (index < count)
        xy[index] = sinf(x[index]) + cosf(y[index]);
}
