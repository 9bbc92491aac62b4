// Several pointwise operators in one pass. EXPRESSION is statements that `read`, compute `each` element and `write`.
#include "packets.cuh"

// Each thread takes WIDTH neighbours of the innermost loop, along which every output is contiguous.
template <int WIDTH, int DEPTH, int TENSORS, int NUMBERS> struct Chain {
    // An address, and the step along the innermost loop.
    u64 tensors[TENSORS][2];
    // One is spare, since an array cannot be empty.
    u64 numbers[NUMBERS + 1][2];
    u64 row_length;
    Loops<DEPTH, TENSORS> loops;

    template <class T> T number(int at) const { return Operand<Number, T, 1>(numbers[at], 0, 1).at[0]; }

    template <class T> Operand<T, T, WIDTH> read(int at, const Offsets<TENSORS>& offsets, int count) const {
        return {tensors[at], offsets.of[at], count};
    }

    template <class T, class Function> static Packet<T, WIDTH> each(Function function) {
        Packet<T, WIDTH> results;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) results.at[i] = function(i);
        return results;
    }

    template <class T>
    void write(int at, const Offsets<TENSORS>& offsets, int count, const Packet<T, WIDTH>& results) const {
        store_packet((char*)tensors[at][0] + offsets.of[at], results, count);
    }

    void run() const {
        u64 step = thread_index();
        if (step >= loops.steps) return;
        int count = packet_length<WIDTH>(loops, row_length, step);
        auto offsets = loops.at(step);
        EXPRESSION
    }
};
