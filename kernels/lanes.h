// `lanes` holds LANES numbers of type REAL. CPU compilers do not vectorise these kernels'
// loops by themselves, so there it is an explicit vector; on a GPU, LANES is 1 and it is a scalar.

#define PASTED(a, b) a##b
#define PASTE(a, b) PASTED(a, b)
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED(times) PRAGMA(unroll times)
#define INLINE static inline __attribute__((always_inline))

typedef REAL real;

#if LANES == 1
typedef REAL lanes;
#define load_lanes(pointer) (*(pointer))
#else
typedef PASTE(REAL, LANES) lanes;
#define load_lanes(pointer) PASTE(vload, LANES)(0, pointer)
#endif

static inline real sum_lanes(lanes values) {
#if LANES == 1
    return values;
#else
    real each[LANES], sum = 0;
    PASTE(vstore, LANES)(values, 0, each);
    for (int lane = 0; lane < LANES; lane++)
        sum += each[lane];
    return sum;
#endif
}
