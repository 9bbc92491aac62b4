// What pointwise kernels share: every function of elements, and moving a thread's neighbouring elements at once.
#pragma once
#include "bessel.cuh"
#include "gamma.cuh"
#include "loops.cuh"
#include "polynomial.cuh"
#include "special.cuh"

// In place of an input's stored type: a number, which comes in the input's two words, or no input.
struct Number;
struct Absent;

template <class Stored, class T, int WIDTH> struct Operand {
    T at[WIDTH];

    Operand(const u64 (&words)[2], i64 offset, int count) {
        if constexpr (is_same<Stored, Number>) {
            T number;
            memcpy(&number, words, sizeof number);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) at[i] = number;
        } else if constexpr (!is_same<Stored, Absent>) {
            const char* start = (const char*)words[0] + offset;
            i64 step = words[1];
            using Whole = Packet<Stored, WIDTH>;
            if (WIDTH > 1 && count == WIDTH && step == sizeof(Stored) && u64(start) % alignof(Whole) == 0) {
                Whole packet = *pointer<Whole>(start);
#pragma unroll
                for (int i = 0; i < WIDTH; i++) at[i] = cast<T>(packet.at[i]);
            } else {
#pragma unroll
                for (int i = 0; i < WIDTH; i++) at[i] = load<Stored, T>(start + (i < count ? i : 0) * step);
            }
        }
    }
};

template <class Stored, int WIDTH> void store_packet(char* start, const Packet<Stored, WIDTH>& results, int count) {
    using Whole = Packet<Stored, WIDTH>;
    if (WIDTH == 1 || (count == WIDTH && u64(start) % alignof(Whole) == 0)) {
        *pointer<Whole>(start) = results;
    } else {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (i < count) pointer<Stored>(start)[i] = results.at[i];
    }
}

// How many elements a thread has. The innermost of `loops` counts the packets in a row.
template <int WIDTH, class Loops> int packet_length(const Loops& loops, u64 row_length, u64 step) {
    if (WIDTH == 1 || row_length % WIDTH == 0) return WIDTH;
    return least<u64>(WIDTH, row_length - WIDTH * loops.axes[0].size.split(step));
}
