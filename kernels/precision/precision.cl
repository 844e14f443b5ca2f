// A work-item applies one OPERATION (a step_ function) to CHAINS independent numbers, DEPTH times
// in a row, and does that `rounds` times over. With all three at 1 it is a calculator; otherwise it
// measures throughput, with no memory traffic to speak of.
//
// `operands` has four rows of `count`: the high and low words of a, then of b. Work-items past
// `count` start again from the first. `results` has a row for each word.

#include "precision_words.h"

// Each result feeds the next operation, so none can be skipped or moved out of the loop.
INLINE number step_add(number x, number b) { return add(x, b); }
INLINE number step_multiply(number x, number b) { return multiply(x, b); }
INLINE number step_divide(number x, number b) { return divide(b, x); }
INLINE number step_sqrt(number x, number b) { return square_root(x); }

// `zero` is 0, which the compiler cannot know.
__kernel void arithmetic(__global const lanes *restrict operands, int count, int rounds, real zero,
                         __global lanes *restrict results) {
    size_t items = get_global_size(0);
    number a[CHAINS], b[CHAINS], x[CHAINS];
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++) {
        uint at = (uint)(chain * items + get_global_id(0)) % count;
        x[chain] = a[chain] = words(operands[at], operands[count + at]);
        b[chain] = words(operands[2 * count + at], operands[3 * count + at]);
    }
    for (int round = 0; round < rounds; round++) {
        // Back to a, by a way that depends on the last round.
#pragma unroll
        for (int chain = 0; chain < CHAINS; chain++)
            x[chain] = words(fma(x[chain].high, (lanes)zero, a[chain].high), a[chain].low);
        UNROLLED(WORDS == 1 ? DEPTH : 4)
        for (int depth = 0; depth < DEPTH; depth++)
#pragma unroll
            for (int chain = 0; chain < CHAINS; chain++)
                x[chain] = OPERATION(x[chain], b[chain]);
    }
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++) {
        results[chain * items + get_global_id(0)] = x[chain].high;
        results[(CHAINS + chain) * items + get_global_id(0)] = x[chain].low;
    }
}
