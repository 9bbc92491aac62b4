// The gradients of attention, which find each weight again. One kernel holds queries and the next holds keys, so no
// two threads add to one element.
//
// Every operand is cleaned. A query that saw a fault has NaN in its statistics or its result, and spreads that instead.
#include "attention_tiles.cuh"

// What the first kernel leaves for the second about each query.
struct alignas(16) Query {
    float top, logarithm;
    // The product of its result with the gradient of that.
    float along;
    u32 position;

    float weight(float score) const { return score == hidden() ? 0 : quick_exp(score - top - logarithm); }
    float slope(float weight, float pulled) const { return weight == 0 ? 0 : weight * (pulled - along); }
};

template <class T, int WIDTH> struct QueryGradient {
    using Own = Tiles<T, WIDTH>;
    static constexpr u32 KEYS = Own::ROWS, STRIP = KEYS < 32 ? KEYS : 32;

    Problem problem;
    Heads grad, out, statistics, gradient;
    Query* notes;
    Divisor row_blocks;

    Query note(const Head<T>& head, const typename Own::Held& grads, u32 row, int half) const {
        const char *result = head.query_row(out, row), *saved = head.query_row(statistics, row);
        float along = 0, count = 0;
#pragma unroll
        for (u32 at = 0; at < 2 * Own::STEPS; at++) {
            u32 byte = 16 * at + 2 * pair(),
                word = result && byte < out.width * sizeof(T) ? *pointer<u32>(result + byte) : 0;
#pragma unroll
            for (int i = 0; i < 2; i++) {
                float g = Own::element(grads[at / 2][at % 2 * 2 + half], i);
                if (g != 0) along = fma(g, Own::element(word, i), along), count += 1;
            }
        }
        along = row_sum(along);
        // A result that the loss leaves out spoils no gradient.
        Statistics own = row_sum(count) > 0 ? *pointer<Statistics>(saved) : Statistics{0, -hidden()};
        Query query = {own.at[0], own.at[1], along, head.position(row)};
        if (saved && pair() == 0) notes[head.index * problem.rows + row] = query;
        return query;
    }

    void run() const {
        __shared__ typename Own::Tile keys[2], values[2];
        u64 number = blockIdx.x;
        u32 first_row = (row_blocks.size - 1 - row_blocks.split(number)) * BLOCK_ROWS;
        Head<T> head(problem, number);
        u32 warp_row = first_row + threadIdx.x / WARP * HELD_ROWS, upper = warp_row + quad();
        u32 end = head.key_end(first_row + BLOCK_ROWS - 1);
        u32 warp_end = warp_row < problem.rows ? head.key_end(warp_row + HELD_ROWS - 1) : 0;
        u32 plain_end = problem.mask_kind == NO_MASK ? head.key_end(warp_row) : 0;
        auto fetch = [&](u32 stage, u32 first) {
            Own::fetch(keys[stage], problem.keys.width, [&](u32 i) { return head.key_row(problem.keys, first + i); });
            Own::fetch(values[stage], problem.values.width,
                       [&](u32 i) { return head.key_row(problem.values, first + i); });
        };
        fetch(0, 0);

        typename Own::Held queries, grads;
        Own::hold(grads, head.query_row(grad, upper), head.query_row(grad, upper + 8), grad.width, false);
        Query own[2] = {note(head, grads, upper, 0), note(head, grads, upper + 8, 1)};
        Own::hold(queries, head.query_row(problem.queries, upper), head.query_row(problem.queries, upper + 8),
                  problem.queries.width, true);
        typename Own::Sums sums = {};
#pragma unroll 1
        for (u32 first = 0, stage = 0; first < end; first += KEYS, stage ^= 1) {
            finish_copies();
            Own::clean(keys[stage]), Own::clean(values[stage]);
            __syncthreads();
            if (first + KEYS < end) fetch(stage ^ 1, first + KEYS);
#pragma unroll 1
            for (u32 strip = 0; strip < KEYS && first + strip < warp_end; strip += STRIP) {
                float scores[STRIP / 8][4], pulled[STRIP / 8][4];
                Own::products(scores, queries, keys[stage], strip);
                Own::products(pulled, grads, values[stage], strip);
                bool is_plain = first + strip + STRIP <= plain_end;
#pragma unroll
                for (u32 at = 0; at < STRIP / 2; at++) {
                    u32 half = at % 4 / 2, row = upper + 8 * half, key = first + strip + at / 4 * 8 + pair() + at % 2;
                    float &x = scores[at / 4][at % 4], kept = problem.seed ? head.chance(row, key) : 1;
                    x = own[half].weight(head.score(x, is_plain ? 0 : head.term(row, own[half].position, key)));
                    x = own[half].slope(x, pulled[at / 4][at % 4] * kept);
                }
                Own::add_rows(sums, scores, keys[stage], strip);
            }
        }
#pragma unroll
        for (int half = 0; half < 2; half++)
            Own::template write<T>(head.query_row(gradient, upper + 8 * half), gradient.width, sums, half, head.scale);
    }
};

// Registers hold both gradients only if the rows are short.
enum Wanted { OF_KEYS = 1, OF_VALUES = 2 };

template <class T, int WIDTH, int WANTED> struct KeyGradient {
    using Own = Tiles<T, WIDTH>;
    static constexpr u32 ROWS = Own::ROWS, STRIP = ROWS < 32 ? ROWS : 32;

    Problem problem;
    Heads grad, of_keys, of_values;
    const Query* notes;
    Divisor key_blocks;

    void run() const {
        __shared__ typename Own::Tile queries[2], grads[2];
        __shared__ Query noted[2][ROWS];
        u64 number = blockIdx.x;
        u32 first_key = key_blocks.split(number) * BLOCK_ROWS, end = problem.rows;
        Head<T> head(problem, number);
        u32 warp_key = first_key + threadIdx.x / WARP * HELD_ROWS, upper = warp_key + quad();
        // The first row that may see a key.
        auto first_seeing = [&](u32 key) {
            return u32(problem.is_causal ? least(key * problem.sharers.size, problem.rows) : 0);
        };
        u32 begin = first_seeing(first_key),
            warp_begin = warp_key < problem.key_count ? first_seeing(warp_key) : end + ROWS;
        bool may_be_plain = problem.mask_kind == NO_MASK && warp_key + HELD_ROWS <= problem.key_count;
        u32 plain_begin = may_be_plain ? first_seeing(warp_key + HELD_ROWS - 1) : end;
        auto fetch = [&](u32 stage, u32 first) {
            Own::fetch(queries[stage], problem.queries.width,
                       [&](u32 i) { return head.query_row(problem.queries, first + i); });
            Own::fetch(grads[stage], grad.width, [&](u32 i) { return head.query_row(grad, first + i); });
            if (threadIdx.x < ROWS)
                start_copy(&noted[stage][threadIdx.x],
                           notes + head.index * problem.rows + least(first + threadIdx.x, end - 1));
        };
        if (begin < end) fetch(0, begin);

        typename Own::Held keys, values;
        Own::hold(keys, head.key_row(problem.keys, upper), head.key_row(problem.keys, upper + 8), problem.keys.width,
                  true);
        if constexpr (WANTED & OF_KEYS)
            Own::hold(values, head.key_row(problem.values, upper), head.key_row(problem.values, upper + 8),
                      problem.values.width, true);
        typename Own::Sums key_sums = {}, value_sums = {};
#pragma unroll 1
        for (u32 first = begin, stage = 0; first < end; first += ROWS, stage ^= 1) {
            finish_copies();
            Own::clean(queries[stage]);
            __syncthreads();
            if (first + ROWS < end) fetch(stage ^ 1, first + ROWS);
#pragma unroll 1
            for (u32 strip = 0; strip < ROWS && first + strip < end; strip += STRIP) {
                if (first + strip + STRIP <= warp_begin || warp_begin > end) continue;
                float weights[STRIP / 8][4], slopes[STRIP / 8][4];
                Own::products(weights, keys, queries[stage], strip);
                if constexpr (WANTED & OF_KEYS) Own::products(slopes, values, grads[stage], strip);
                bool is_plain = first + strip >= plain_begin && first + strip + STRIP <= end;
#pragma unroll
                for (u32 at = 0; at < STRIP / 2; at++) {
                    u32 within = strip + at / 4 * 8 + pair() + at % 2, row = first + within,
                        key = upper + at % 4 / 2 * 8;
                    Query query = noted[stage][within];
                    float &x = weights[at / 4][at % 4], kept = problem.seed ? head.chance(row, key) : 1;
                    x = query.weight(head.score(x, is_plain ? 0 : head.term(row, query.position, key)));
                    if constexpr (WANTED & OF_KEYS)
                        slopes[at / 4][at % 4] = query.slope(x, slopes[at / 4][at % 4] * kept);
                    x *= kept;
                }
                if constexpr (WANTED & OF_KEYS) Own::add_rows(key_sums, slopes, queries[stage], strip);
                if constexpr (WANTED & OF_VALUES) Own::add_rows(value_sums, weights, grads[stage], strip);
            }
        }
#pragma unroll
        for (int half = 0; half < 2; half++) {
            if constexpr (WANTED & OF_KEYS)
                Own::template write<T>(head.key_row(of_keys, upper + 8 * half), of_keys.width, key_sums, half,
                                       head.scale);
            if constexpr (WANTED & OF_VALUES)
                Own::template write<T>(head.key_row(of_values, upper + 8 * half), of_values.width, value_sums, half, 1);
        }
    }
};
