// Ramps and random numbers. Each thread makes a few neighbouring values from its own index, so a result depends on the
// key and the position alone.
#include "math.cuh"

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
struct Philox {
    u32 words[4];

    Philox(u64 key, u64 counter) {
        u32 a = counter, b = counter >> 32, c = 0, d = 0, low_key = key, high_key = key >> 32;
#pragma unroll
        for (int round = 0; round < 10; round++, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
            u64 first = u64(a) * 0xd2511f53, second = u64(c) * 0xcd9e8d57;
            a = u32(second >> 32) ^ b ^ low_key, b = second, c = u32(first >> 32) ^ d ^ high_key, d = first;
        }
        words[0] = a, words[1] = b, words[2] = c, words[3] = d;
    }

    u64 wide(int i) const { return u64(words[2 * i]) << 32 | words[2 * i + 1]; }

    // In [0, 1).
    template <class T> T unit(int i) const {
        if constexpr (is_same<T, float>)
            return (words[i] >> 8) * 0x1p-24f;
        else
            return (wide(i) >> 11) * 0x1p-53;
    }
};

// In a graph it lies in memory, since each replay has another.
struct Key {
    u64 value;
    const u64* place;

    operator u64() const { return place ? *place : value; }
};

// Each sequence makes 16 bytes of its `Value`.
template <class T> using Values = Packet<T, 16 / sizeof(T)>;

template <class Out> struct IntegerRamp {
    using Value = i64;
    u64 start, step, first;

    Values<i64> make(u64 index) const {
        return {i64(start + step * (first + 2 * index)), i64(start + step * (first + 2 * index + 1))};
    }
};

template <class Out> struct FloatRamp {
    using Value = double;
    double start, step;
    i64 first;

    Values<double> make(i64 index) const {
        return {start + step * (first + 2 * index), start + step * (first + 2 * index + 1)};
    }
};

// A count of 0 stands for 2^64.
template <class Out> struct Integers {
    using Value = i64;
    Key key;
    u64 low, count;

    Values<i64> make(u64 index) const {
        Philox draws(key, index);
        auto pick = [&](u64 draw) { return i64(low + (count ? __umul64hi(draw, count) : draw)); };
        return {pick(draws.wide(0)), pick(draws.wide(1))};
    }
};

template <class Out> struct Uniform {
    using Value = Computed<Out>;
    Key key;
    double low, high;

    Values<Value> make(u64 index) const {
        Philox draws(key, index);
        Values<Value> values;
        auto rounded = [](Value x) { return cast<Value>(cast<Out>(x)); };
#pragma unroll
        for (int i = 0; i < 16 / sizeof(Value); i++) {
            Value x = fma(draws.unit<Value>(i), Value(high) - Value(low), Value(low));
            // Rounding may reach the upper bound, which is excluded.
            values.at[i] = rounded(x) >= rounded(high) ? Value(low) : x;
        }
        return values;
    }
};

template <class Out> struct Normal {
    using Value = Computed<Out>;
    Key key;
    double mean, deviation;

    Values<Value> make(u64 index) const {
        Philox draws(key, index);
        Values<Value> values;
#pragma unroll
        for (int i = 0; i < 16 / sizeof(Value); i += 2) {
            Value radius = sqrt(-2 * log(1 - draws.unit<Value>(i))) * Value(deviation),
                  turn = Value(2 * PI) * draws.unit<Value>(i + 1);
            values.at[i] = radius * cos(turn) + Value(mean), values.at[i + 1] = radius * sin(turn) + Value(mean);
        }
        return values;
    }
};

template <template <class> class Sequence, class Out> struct Generate {
    static constexpr int WIDTH = 16 / sizeof(typename Sequence<Out>::Value);

    Out* out;
    u64 length;
    Sequence<Out> sequence;

    void run() const {
        u64 first = thread_index() * WIDTH;
        if (first >= length) return;
        auto values = sequence.make(thread_index());
        Packet<Out, WIDTH> results;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) results.at[i] = cast<Out>(values.at[i]);
        if (first + WIDTH <= length && u64(out) % sizeof(results) == 0) {
            *pointer<decltype(results)>(out + first) = results;
        } else {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (first + i < length) out[first + i] = results.at[i];
        }
    }
};
