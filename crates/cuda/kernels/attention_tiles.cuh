// What attention's kernels share. Each warp holds 16 rows of one side in registers, while the rows of the other side
// pass through shared memory in tiles. Tensor cores multiply them.
//
// Of a product with 16 rows, a thread has rows `quad()` and `quad() + 8`, and columns `pair()` and `pair() + 1` of
// every 8.
#pragma once
#include "loops.cuh"

constexpr u32 HELD_ROWS = 16, BLOCK_ROWS = BLOCK / WARP * HELD_ROWS;
constexpr float LOG2_E = 1.4426950408889634f;

inline u32 quad() { return threadIdx.x % WARP / 4; }
inline u32 pair() { return threadIdx.x % 4 * 2; }
inline float hidden() { return same_bits<float>(0xff800000u); }
inline float quick_exp(float x) { return quick_exp2(x * LOG2_E); }

// Merges the values of the four threads that share a row.
template <class Merge> float across_row(float value, Merge merge) {
#pragma unroll
    for (u32 distance = 1; distance < 4; distance *= 2)
        value = merge(value, same_bits<float>(shuffle_word(same_bits<u32>(value), threadIdx.x ^ distance)));
    return value;
}
inline float row_sum(float value) {
    return across_row(value, [](float a, float b) { return a + b; });
}

// Rows in heads in a batch. Those that are read as tiles are contiguous, aligned, and padded with zeros to 16 bytes.
struct Heads {
    char* start;
    i64 batch_step, head_step, row_step;
    u64 width;

    char* row(u32 batch, u32 head, u32 row) const {
        return start + batch * batch_step + head * head_step + row * row_step;
    }
};

enum MaskKind { NO_MASK, SEEN, ADDED_FLOAT, ADDED_STORED };

struct Problem {
    Heads queries, keys, values, mask;
    i64 mask_step;
    u64 mask_kind, is_causal;
    // The heads of queries that share a head of keys take turns along its `rows`.
    Divisor sharers, key_heads;
    u64 rows, key_count;
    double scale, dropout;
    // Null if nothing is dropped.
    const u64* seed;
};

// One head of keys, and the queries that attend to it.
template <class T> struct Head {
    const Problem& problem;
    u32 index, batch, head;
    float scale, kept_factor;
    u64 seed;
    u32 least_kept;

    Head(const Problem& problem, u64 number) : problem(problem), index(number), scale(problem.scale) {
        head = problem.key_heads.split(number), batch = number;
        kept_factor = problem.dropout < 1 ? 1 / (1 - problem.dropout) : 0;
        seed = problem.seed ? *problem.seed : 0, least_kept = least(problem.dropout * 0x1p32, 0x1p32 - 1);
    }

    u32 position(u32 row) const { return problem.sharers.quotient(row); }

    // Null beyond the last.
    char* query_row(const Heads& of, u32 row, u32 position) const {
        u32 sharers = problem.sharers.size;
        return row < problem.rows ? of.row(batch, head * sharers + row - position * sharers, position) : nullptr;
    }
    char* query_row(const Heads& of, u32 row) const { return query_row(of, row, position(row)); }
    char* key_row(const Heads& of, u32 key) const {
        return key < problem.key_count ? of.row(batch, head, key) : nullptr;
    }

    // The end of the keys that a row, and those before it, may see.
    u32 key_end(u32 row) const {
        return least<u64>(problem.key_count, problem.is_causal ? position(least<u32>(row, problem.rows - 1)) + 1 : ~0u);
    }

    // What is added to a score, which is `hidden()` for a key that the row cannot see.
    float term(u32 row, u32 position, u32 key) const {
        if (row >= problem.rows || key >= problem.key_count || (problem.is_causal && key > position)) return hidden();
        if (problem.mask_kind == NO_MASK) return 0;
        const char* place = query_row(problem.mask, row, position) + key * problem.mask_step;
        if (problem.mask_kind == SEEN) return load<Bool>(place) ? 0 : hidden();
        return problem.mask_kind == ADDED_FLOAT ? load<float>(place) : load<T>(place);
    }

    // A product that is not finite gives NaN, unless it is hidden.
    float score(float product, float term) const {
        return term == hidden() ? term : fma(product, scale, fma(product, 0.0f, term));
    }

    // What dropout multiplies a weight by. This is SplitMix64, of Steele, Lea and Flood (2014).
    float chance(u32 row, u32 key) const {
        u64 word = seed + ((u64(index) * problem.rows + row) * problem.key_count + key) * 0x9e3779b97f4a7c15ull;
        word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9ull;
        return u32((word ^ word >> 27) * 0x94d049bb133111ebull >> 32) >= least_kept ? kept_factor : 0;
    }
};

// Rows of up to WIDTH elements. A word holds one or two, and a step of a product takes eight words.
template <class T, int WIDTH> struct Tiles {
    static constexpr u32 WORDS = WIDTH * sizeof(T) / 4, STEPS = WORDS / 8, ROWS = 2048 / WORDS;
    static constexpr bool IS_SINGLE = is_same<T, float>;
    using Chunk = Packet<u32, 4>;

    // The spare chunk puts each row in other banks.
    struct Tile {
        Chunk chunks[ROWS][WORDS / 4 + 1];
    };
    using Held = u32[STEPS][4];
    using Sums = float[WIDTH / 8][4];

    template <class Visit> static void for_own_chunks(Tile& tile, Visit visit) {
#pragma unroll
        for (u32 at = 0; at < ROWS * WORDS / 4; at += BLOCK) {
            u32 row = (at + threadIdx.x) / (WORDS / 4), chunk = threadIdx.x % (WORDS / 4);
            visit(tile.chunks[row][chunk], row, chunk);
        }
    }

    // Starts to copy the rows that `start_of` gives. Null ones, and all beyond `width`, become zeros.
    template <class Start> static void fetch(Tile& tile, u32 width, Start start_of) {
        for_own_chunks(tile, [&](Chunk& own, u32 row, u32 chunk) {
            const char* start = start_of(row);
            if (start && 16 * chunk < width * sizeof(T))
                start_copy(&own, start + 16 * chunk);
            else
                own = {};
        });
    }

    // The top bit of each element that is infinite or NaN.
    static u32 faults(u32 word) {
        constexpr u32 EXPONENT = IS_SINGLE ? 0x7f800000 : is_same<T, Half> ? 0x7c007c00 : 0x7f807f80;
        return (word & EXPONENT) + (EXPONENT & ~(EXPONENT << 1)) & (IS_SINGLE ? 0x80000000 : 0x80008000);
    }

    static u32 cleaned(u32 word) {
        return word & ~(IS_SINGLE ? 0 - (faults(word) >> 31) : (faults(word) >> 15) * 0xffff);
    }

    // Zeros what is not finite in this thread's part, since a weight of 0 would not hide it. Tells whether any was.
    static bool clean(Tile& tile) {
        bool has_any = false;
        for_own_chunks(tile, [&](Chunk& own, u32, u32) {
            Chunk words = own;
            if (!(faults(words.at[0]) | faults(words.at[1]) | faults(words.at[2]) | faults(words.at[3]))) return;
            own = {cleaned(words.at[0]), cleaned(words.at[1]), cleaned(words.at[2]), cleaned(words.at[3])};
            has_any = true;
        });
        return has_any;
    }

    // This thread's share of its two rows, either of which may be null.
    static void hold(Held& held, const char* upper, const char* lower, u32 width, bool cleans) {
#pragma unroll
        for (u32 at = 0; at < 4 * STEPS; at++) {
            const char* row = at % 2 ? lower : upper;
            u32 byte = 16 * (at / 2) + 2 * pair(),
                word = row && byte < width * sizeof(T) ? *pointer<u32>(row + byte) : 0;
            held[at / 4][at % 4] = cleans ? cleaned(word) : word;
        }
    }

    static float element(u32 word, int at) {
        if constexpr (IS_SINGLE)
            return at ? 0 : same_bits<float>(word);
        else
            return cast<float>(T{u16(word >> 16 * at)});
    }

    static u32 packed(float low, float high) {
        return is_same<T, Half> ? pack_halves(low, high) : pack_brains(low, high);
    }

    // Tensor cores read 11 bits of a `float`, so it is split in two, and three products keep 20 bits or more.
    static u32 head_of(u32 word) { return word & 0xffffe000; }
    static u32 tail_of(u32 word) {
        return same_bits<u32>((same_bits<float>(word) - same_bits<float>(head_of(word))) * (1 + 0x1p-11f));
    }

    static void step(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
        if constexpr (IS_SINGLE) {
            u32 heads[4] = {head_of(a[0]), head_of(a[1]), head_of(a[2]), head_of(a[3])};
            u32 tails[4] = {tail_of(a[0]), tail_of(a[1]), tail_of(a[2]), tail_of(a[3])};
            // They also truncate their sums, so a long one is carried outside.
            float own[4] = {};
            multiply_singles(own, tails, head_of(b0), head_of(b1));
            multiply_singles(own, heads, tail_of(b0), tail_of(b1));
            multiply_singles(own, heads, head_of(b0), head_of(b1));
#pragma unroll
            for (int i = 0; i < 4; i++) sums[i] += own[i];
        } else if constexpr (is_same<T, Half>) {
            multiply_halves(sums, a, b0, b1);
        } else {
            multiply_brains(sums, a, b0, b1);
        }
    }

    // The product of each held row with each of 8 * COUNT rows of a tile, from `first` on.
    template <int COUNT> static void products(float (&out)[COUNT][4], const Held& held, const Tile& tile, u32 first) {
        u32 lane = threadIdx.x % WARP;
#pragma unroll
        for (u32 at = 0; at < 4 * COUNT; at++) out[at / 4][at % 4] = 0;
#pragma unroll
        for (u32 at = 0; at < STEPS; at += 2) {
#pragma unroll
            for (u32 j = 0; j < COUNT; j++) {
                u32 b[4];
                load_squares(b, &tile.chunks[first + 8 * j + lane % 8][2 * at + lane / 8]);
                step(out[j], held[at], b[0], b[1]), step(out[j], held[at + 1], b[2], b[3]);
            }
        }
    }

    // Adds those rows of a tile, each times its weight, to the sums of each held row.
    template <int COUNT>
    static void add_rows(Sums& sums, const float (&weights)[COUNT][4], const Tile& tile, u32 first) {
#pragma unroll
        for (u32 j = 0; j < COUNT; j += IS_SINGLE ? 1 : 2) {
            const float* w = weights[j];
            if constexpr (IS_SINGLE) {
                u32 a[4] = {same_bits<u32>(w[0]), same_bits<u32>(w[2]), same_bits<u32>(w[1]), same_bits<u32>(w[3])};
#pragma unroll
                for (u32 d = 0; d < WIDTH / 8; d++) {
                    auto word = [&](u32 row) {
                        return tile.chunks[first + 8 * j + row][2 * d + quad() / 4].at[quad() % 4];
                    };
                    step(sums[d], a, word(pair()), word(pair() + 1));
                }
            } else {
                const float* next = weights[j + 1];
                u32 a[4] = {packed(w[0], w[1]), packed(w[2], w[3]), packed(next[0], next[1]), packed(next[2], next[3])};
#pragma unroll
                for (u32 d = 0; d < WIDTH / 8; d += 2) {
                    u32 b[4], lane = threadIdx.x % WARP;
                    load_turned_squares(b, &tile.chunks[first + 8 * j + lane % 16][d + lane / 16]);
                    step(sums[d], a, b[0], b[1]), step(sums[d + 1], a, b[2], b[3]);
                }
            }
        }
    }

    // Writes the upper or the lower of this thread's rows, unless that is null.
    template <class Out> static void write(char* row, u32 width, const Sums& sums, int half, float factor) {
#pragma unroll
        for (u32 d = 0; d < WIDTH / 8; d++) {
            u32 column = 8 * d + pair();
            if (!row || column >= width) continue;
            Packet<Out, 2> both = {cast<Out>(sums[d][2 * half] * factor), cast<Out>(sums[d][2 * half + 1] * factor)};
            if (width % 2 == 0) {
                pointer<Packet<Out, 2>>(row)[column / 2] = both;
            } else {
                pointer<Out>(row)[column] = both.at[0];
                if (column + 1 < width) pointer<Out>(row)[column + 1] = both.at[1];
            }
        }
    }
};

// Of a query: its greatest score, and the logarithm of its sum of exponentials from there. That is infinite if it sees
// no key.
using Statistics = Packet<float, 2>;
