// The numbers that the tsunami kernels compute with.
//
// On a GPU `lanes` is one number. A CPU's compiler does not vectorise these kernels by itself, so
// with LANES = 16 it is an OpenCL vector of neighbouring columns, and the same formulas apply.
// A work-item holds CELLS of them side by side: 1, 2 or 4 on a GPU, and 1 on a CPU.
// DOUBLE picks the precision.

#define INLINE static inline __attribute__((always_inline))

#if DOUBLE
typedef double real;
#else
typedef float real;
#endif

#if LANES == 1
typedef real lanes;
typedef bool mask;
#define ANY(condition) (condition)
#define IS_LANE(lane) ((lane) == 0)
#define LANE(values, lane) (values)
#define READ(pointer) (*(pointer))
#define WRITE(pointer, values) (*(pointer) = (values))
#define WEST_OF(before, here) (before)
#define EAST_OF(here, after) (after)
#else
#if DOUBLE
typedef double16 lanes;
typedef long16 mask;
#else
typedef float16 lanes;
typedef int16 mask;
#endif
#define ANY(condition) any(condition)
#define IS_LANE(lane) ((mask)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) == (lane))
#define LANE(values, lane) (((real *)&(values))[lane])
#define READ(pointer) (*(__global const lanes *)(pointer))
#define WRITE(pointer, values) (*(__global lanes *)(pointer) = (values))
#define WEST_OF(before, here) (lanes)(before.sf, here.lo, here.s89ab, here.scde)
#define EAST_OF(here, after) (lanes)(here.s123, here.s4567, here.hi, after.s0)
#endif

#define EACH_CELL _Pragma("unroll") for (int i = 0; i < CELLS; i++)

// CELLS numbers, moved to and from memory by one wide instruction.
typedef union {
#if CELLS == 1
    lanes bits;
#elif CELLS * (1 + DOUBLE) == 2
    ulong bits; // PoCL 3 miscompiles the marching kernels if this is a float2
#elif CELLS * (1 + DOUBLE) == 4
    float4 bits;
#else
    struct {
        float4 lo, hi;
    } bits;
#endif
    lanes at[CELLS];
} Run;

INLINE Run read_run(__global const real *from) {
    Run run;
    run.bits = ((__global const Run *)from)->bits;
    return run;
}

INLINE void write_run(__global real *to, Run run) { ((__global Run *)to)->bits = run.bits; }
