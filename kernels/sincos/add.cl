// The roof for sincos: the same traffic, and next to no arithmetic.
// A work-item adds four floats to four floats: 48 bytes.

__kernel void add(__global const float4 *restrict x, __global const float4 *restrict y,
                  __global float4 *restrict sum) {
    float4 a = x[get_global_id(0)], b = y[get_global_id(0)];
    sum[get_global_id(0)] = make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}
