// Pointwise operators, conversions and fills. EXPRESSION is a function of x, y, z and w, and may name their type T.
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
        u64 step = thread_index(), row = step;
        if (step >= loops.steps) return;
        int count = WIDTH;
        if (WIDTH > 1 && row_length % WIDTH)
            count = least<u64>(WIDTH, row_length - WIDTH * loops.axes[0].size.split(row));
        auto offsets = loops.at(step);
        auto x = read<0, X, Computed<First>>(offsets, count);
        auto y = read<1, Y, T>(offsets, count);
        auto z = read<2, Z, T>(offsets, count);
        auto w = read<3, W, T>(offsets, count);
        using Whole = Packet<Out, WIDTH>;
        Whole results;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            results.at[i] = cast<Out>(
                apply(x.at[i], INPUTS > 1 ? y.at[i] : T(), INPUTS > 2 ? z.at[i] : T(), INPUTS > 3 ? w.at[i] : T()));
        char* start = out + offsets.of[0];
        if (WIDTH == 1 || (count == WIDTH && u64(start) % alignof(Whole) == 0)) {
            *pointer<Whole>(start) = results;
        } else {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (i < count) pointer<Out>(start)[i] = results.at[i];
        }
    }
};
