// Arithmetic on numbers held as one word of type REAL or, with WORDS = 2, as the unevaluated sum of
// two: double-single and double-double.
//
// The two-word algorithms are those analysed by Joldes, Muller and Popescu (2017), and the square
// root is one Newton step. They recover each rounding error exactly, which only works if every
// operation rounds just as written: a compiler that fuses a product into a sum destroys them.

#include "lanes.h"

#ifdef NVIDIA
// An instruction with an explicit rounding mode is never fused.
#if DOUBLE
#define ROUNDED(name, a, b) asm(name ".rn.f64 %0, %1, %2;" : "=d"(a) : "d"(a), "d"(b))
#define ROOT(a) asm("sqrt.rn.f64 %0, %1;" : "=d"(a) : "d"(a))
#else
#define ROUNDED(name, a, b) asm(name ".rn.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b))
#define ROOT(a) asm("sqrt.rn.f32 %0, %1;" : "=f"(a) : "f"(a))
#endif
#define OPERATOR(name, sign)                                                                       \
    static inline lanes rounded_##name(lanes a, lanes b) {                                         \
        ROUNDED(#name, a, b);                                                                      \
        return a;                                                                                  \
    }
#else
#pragma OPENCL FP_CONTRACT OFF
#define ROOT(a) a = sqrt(a)
#define OPERATOR(name, sign)                                                                       \
    static inline lanes rounded_##name(lanes a, lanes b) { return a sign b; }
#endif

OPERATOR(add, +)
OPERATOR(sub, -)
OPERATOR(mul, *)
OPERATOR(div, /)

static inline lanes rounded_sqrt(lanes a) {
    ROOT(a);
    return a;
}

typedef struct {
    lanes high, low;
} number;

INLINE number words(lanes high, lanes low) {
    number made = {high, low};
    return made;
}

#if WORDS == 1

INLINE number add(number a, number b) { return words(rounded_add(a.high, b.high), 0); }
INLINE number multiply(number a, number b) { return words(rounded_mul(a.high, b.high), 0); }
INLINE number divide(number a, number b) { return words(rounded_div(a.high, b.high), 0); }
INLINE number square_root(number a) { return words(rounded_sqrt(a.high), 0); }

#else

// a + b exactly, where |a| >= |b|.
INLINE number ordered_sum(lanes a, lanes b) {
    lanes sum = rounded_add(a, b);
    return words(sum, rounded_sub(b, rounded_sub(sum, a)));
}

INLINE number exact_sum(lanes a, lanes b) {
    lanes sum = rounded_add(a, b), b_part = rounded_sub(sum, a), a_part = rounded_sub(sum, b_part);
    return words(sum, rounded_add(rounded_sub(a, a_part), rounded_sub(b, b_part)));
}

INLINE number exact_product(lanes a, lanes b) {
    lanes product = rounded_mul(a, b);
    return words(product, fma(a, b, -product));
}

// 20 operations. The 11 of the usual short cut lose every digit when a and b nearly cancel.
INLINE number add(number a, number b) {
    number highs = exact_sum(a.high, b.high), lows = exact_sum(a.low, b.low);
    number most = ordered_sum(highs.high, rounded_add(highs.low, lows.high));
    return ordered_sum(most.high, rounded_add(lows.low, most.low));
}

// 9 operations.
INLINE number multiply(number a, number b) {
    number highs = exact_product(a.high, b.high);
    lanes cross = fma(a.low, b.high, fma(a.high, b.low, rounded_mul(a.low, b.low)));
    return ordered_sum(highs.high, rounded_add(highs.low, cross));
}

// A quotient, and then the quotient of what it leaves over.
INLINE number divide(number a, number b) {
    lanes first = rounded_div(a.high, b.high);
    lanes left = fma(-first, b.low, rounded_add(fma(-first, b.high, a.high), a.low));
    return ordered_sum(first, rounded_div(left, b.high));
}

INLINE number square_root(number a) {
    lanes first = rounded_sqrt(a.high), zero = 0;
    lanes left = rounded_add(fma(-first, first, a.high), a.low);
    return ordered_sum(first, first == zero ? zero : rounded_div(left, rounded_add(first, first)));
}

#endif
