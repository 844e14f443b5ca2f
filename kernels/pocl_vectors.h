// Put before the prelude on PoCL. Any built-in that a kernel calls on a wide vector belongs here.
//
// PoCL picks its library by the CPU's features, but compiles for the nearest CPU that its LLVM has
// a name for. Before LLVM 16, as in pip's PoCL, AMD's Zen 4 thus gets a library that takes 64-byte
// vectors in registers and callers that pass them in memory: a call hangs or gives nonsense. So
// where a vector is wider than the target's registers, these overloads take it in halves.

#if defined(__x86_64__) && __clang_major__ < 16

// clang-format off
#define PREFERRED static __attribute__((overloadable, always_inline, enable_if(1, "")))

#define HALVE_1(R, T, f) PREFERRED R f(T a) { return (R)(f(a.lo), f(a.hi)); }
#define HALVE_2(T, S, f) \
    PREFERRED T f(T a, T b) { return (T)(f(a.lo, b.lo), f(a.hi, b.hi)); } \
    PREFERRED T f(T a, S b) { return f(a, (T)b); }
#define HALVE_3(T, f) \
    PREFERRED T f(T a, T b, T c) { return (T)(f(a.lo, b.lo, c.lo), f(a.hi, b.hi, c.hi)); }
#define HALVE_MOVES(S, N, H, space) \
    PREFERRED S##N vload##N(size_t at, const space S *from) { \
        return (S##N)(vload##H(2 * at, from), vload##H(2 * at + 1, from)); \
    } \
    PREFERRED void vstore##N(S##N a, size_t at, space S *to) { \
        vstore##H(a.lo, 2 * at, to); \
        vstore##H(a.hi, 2 * at + 1, to); \
    }

// Vectors of N = 2 H numbers of type S, whose comparisons give integers of type I.
#define HALVE(S, I, N, H) \
    HALVE_1(S##N, S##N, fabs) HALVE_1(S##N, S##N, sqrt) HALVE_1(S##N, S##N, rsqrt) \
    HALVE_1(I##N, S##N, isfinite) HALVE_1(I##N, S##N, isnan) \
    HALVE_2(S##N, S, fmin) HALVE_2(S##N, S, fmax) HALVE_2(S##N, S, min) HALVE_2(S##N, S, max) \
    HALVE_2(I##N, I, min) HALVE_2(I##N, I, max) \
    HALVE_3(S##N, fma) HALVE_3(S##N, clamp) \
    PREFERRED S##N clamp(S##N a, S low, S high) { return clamp(a, (S##N)low, (S##N)high); } \
    PREFERRED int any(I##N a) { return any(a.lo | a.hi); } \
    HALVE_MOVES(S, N, H, __private) HALVE_MOVES(S, N, H, __global) HALVE_MOVES(S, N, H, __local)

#ifndef __AVX__
HALVE(float, int, 8, 4)
HALVE(double, long, 4, 2)
#endif
#ifndef __AVX512F__
HALVE(float, int, 16, 8)
HALVE(double, long, 8, 4)
#endif

// clang-format on

#undef PREFERRED
#undef HALVE
#undef HALVE_1
#undef HALVE_2
#undef HALVE_3
#undef HALVE_MOVES

#endif
