// From a thread's index to each operand's place in memory, in 64 bits throughout.
#pragma once
#include "element.cuh"

struct Divisor {
    u64 size, multiplier, shift;

    u64 quotient(u64 index) const { return (__umul64hi(index, multiplier) + index) >> shift; }

    // Leaves the quotient in `index`, and gives the remainder.
    u64 split(u64& index) const {
        u64 whole = index;
        index = quotient(whole);
        return whole - index * size;
    }
};

// A distance in bytes for each operand.
template <int OPERANDS> struct Offsets {
    i64 of[OPERANDS];
};

// Up to DEPTH nested loops, the innermost first.
template <int DEPTH, int OPERANDS> struct Loops {
    u64 steps, depth;
    struct Axis {
        Divisor size;
        i64 strides[OPERANDS];
    } axes[DEPTH];

    Offsets<OPERANDS> at(u64 step) const {
        Offsets<OPERANDS> offsets = {};
#pragma unroll 4
        for (int level = 0; level < DEPTH; level++) {
            bool is_last = level + 1 >= depth;
            i64 position = is_last ? step : axes[level].size.split(step);
#pragma unroll
            for (int i = 0; i < OPERANDS; i++) offsets.of[i] += position * axes[level].strides[i];
            if (is_last) break;
        }
        return offsets;
    }
};
