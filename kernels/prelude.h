// Put before every file in this folder, so that OpenCL C 1.2 also builds as CUDA.
//
// To stay within what both accept: write __kernel, __global and __local with their underscores;
// mark a pointer into local memory LOCAL_POINTER; build vectors with make_float4 and its kin, and
// use their components, since CUDA's vectors have no operators. NVIDIA is defined wherever inline
// PTX works, and CUDA in CUDA builds alone.

#ifdef __CUDACC__

#define CUDA 1
#define NVIDIA 1
#define __kernel extern "C" __global__
#define __global
#define __private
#define __local __shared__
#define __constant __constant__ const
#define LOCAL_POINTER
#define restrict __restrict__
#define GROUP_SIZE(x, y, z) __launch_bounds__((x) * (y) * (z))

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long long ulong;

#define AXIS(v, axis) ((axis) == 0 ? v.x : (axis) == 1 ? v.y : v.z)
#define get_local_id(axis) AXIS(threadIdx, axis)
#define get_local_size(axis) AXIS(blockDim, axis)
#define get_group_id(axis) AXIS(blockIdx, axis)
#define get_num_groups(axis) AXIS(gridDim, axis)
#define get_global_id(axis) ((size_t)get_group_id(axis) * get_local_size(axis) + get_local_id(axis))
#define get_global_size(axis) ((size_t)get_num_groups(axis) * get_local_size(axis))

#define barrier(fence) __syncthreads()
#define atomic_add atomicAdd
#define atomic_min atomicMin
#define atomic_max atomicMax
#define atomic_or atomicOr
#define atomic_cmpxchg atomicCAS
#define atomic_inc(pointer) atomicAdd(pointer, 1)
#define atom_add atomicAdd
#define atom_min atomicMin
#define atom_max atomicMax

#define as_int __float_as_int
#define as_uint __float_as_uint
#define as_float __uint_as_float
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define clamp(x, low, high) min(max(x, low), high)

#else

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif

#define LOCAL_POINTER __local
#define GROUP_SIZE(x, y, z) __attribute__((reqd_work_group_size(x, y, z)))
#define make_int2(x, y) ((int2)(x, y))
#define make_int4(x, y, z, w) ((int4)(x, y, z, w))
#define make_float2(x, y) ((float2)(x, y))
#define make_float4(x, y, z, w) ((float4)(x, y, z, w))
#define make_double2(x, y) ((double2)(x, y))

#endif
