// Pointwise operators, conversions and fills. EXPRESSION is a function of x, y, z and w, and may name their type T.
#include "packets.cuh"

// Each thread takes WIDTH neighbours of the innermost loop, along which the output is contiguous if WIDTH > 1.
// The first input may compute in a type of its own, as a mask does. The expression's value is a `Result`.
template <int WIDTH, int DEPTH, class Out, class Result, class First, class Rest, class X, class Y = Absent,
          class Z = Absent, class W = Absent>
struct Map {
    static constexpr int INPUTS = 4 - is_same<Y, Absent> - is_same<Z, Absent> - is_same<W, Absent>;
    using T = Computed<Rest>;

    char* out;
    // A tensor's address and its step along the innermost loop, or a number.
    u64 inputs[INPUTS][2];
    // In elements; the innermost of `loops` counts packets.
    u64 row_length;
    Loops<DEPTH, INPUTS + 1> loops;

    static Computed<Result> apply(Computed<First> x, T y, T z, T w) { return cast<Computed<Result>>(EXPRESSION); }

    template <int I, class Stored, class As>
    Operand<Stored, As, WIDTH> read(const Offsets<INPUTS + 1>& offsets, int count) const {
        constexpr int SLOT = I < INPUTS ? I : 0;
        return {inputs[SLOT], offsets.of[SLOT + 1], count};
    }

    void run() const {
        u64 step = thread_index();
        if (step >= loops.steps) return;
        int count = packet_length<WIDTH>(loops, row_length, step);
        auto offsets = loops.at(step);
        auto x = read<0, X, Computed<First>>(offsets, count);
        auto y = read<1, Y, T>(offsets, count);
        auto z = read<2, Z, T>(offsets, count);
        auto w = read<3, W, T>(offsets, count);
        Packet<Out, WIDTH> results;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            results.at[i] = cast<Out>(
                apply(x.at[i], INPUTS > 1 ? y.at[i] : T(), INPUTS > 2 ? z.at[i] : T(), INPUTS > 3 ? w.at[i] : T()));
        store_packet(out + offsets.of[0], results, count);
    }
};
