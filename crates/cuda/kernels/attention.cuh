// Attention in memory that is linear in the length. A block takes some queries, and either all keys or one part of
// them.
#include "attention_tiles.cuh"

template <class T, int WIDTH> struct Attention {
    using Own = Tiles<T, WIDTH>;
    static constexpr u32 KEYS = Own::ROWS;

    Problem problem;
    // With several parts, these are `float`, and the parts are their batches.
    Heads out, statistics;
    Divisor parts, row_blocks;
    u64 part_length;

    // Adds the infinities and NaNs that `clean` took out of the values to the results that see them.
    void add_faults(typename Own::Sums& sums, const Head<T>& head, u32 upper, u32 begin, u32 end) const {
#pragma unroll 1
        for (u32 key = begin; key < end; key++) {
            const T* values = pointer<T>(head.key_row(problem.values, key));
#pragma unroll
            for (int half = 0; half < 2; half++) {
                if (head.term(upper + 8 * half, head.position(upper + 8 * half), key) == hidden()) continue;
#pragma unroll
                for (u32 at = 0; at < WIDTH / 4; at++) {
                    u32 column = at / 2 * 8 + pair() + at % 2;
                    float value = column < problem.values.width ? cast<float>(values[column]) : 0;
                    if (is_nan(value - value)) sums[at / 2][2 * half + at % 2] += value;
                }
            }
        }
    }

    void run() const {
        __shared__ typename Own::Tile keys[2], values[2];
        u64 number = blockIdx.x;
        // Late queries see the most keys, so they start first.
        u32 part = parts.split(number), first_row = (row_blocks.size - 1 - row_blocks.split(number)) * BLOCK_ROWS;
        Head<T> head(problem, number);
        u32 warp_row = first_row + threadIdx.x / WARP * HELD_ROWS, upper = warp_row + quad();
        u32 begin = part * part_length, end = least<u64>(begin + part_length, head.key_end(first_row + BLOCK_ROWS - 1));
        u32 warp_end = warp_row < problem.rows ? head.key_end(warp_row + HELD_ROWS - 1) : 0;
        u32 plain_end = problem.mask_kind == NO_MASK ? head.key_end(warp_row) : 0;
        u32 positions[2] = {head.position(upper), head.position(upper + 8)};
        auto fetch = [&](u32 stage, u32 first) {
            Own::fetch(keys[stage], problem.keys.width, [&](u32 i) { return head.key_row(problem.keys, first + i); });
            Own::fetch(values[stage], problem.values.width,
                       [&](u32 i) { return head.key_row(problem.values, first + i); });
        };
        if (begin < end) fetch(0, begin);

        typename Own::Held queries;
        Own::hold(queries, head.query_row(problem.queries, upper), head.query_row(problem.queries, upper + 8),
                  problem.queries.width, false);
        typename Own::Sums sums = {};
        float tops[2] = {hidden(), hidden()}, totals[2] = {};
        bool has_faults = false;
#pragma unroll 1
        for (u32 first = begin, stage = 0; first < end; first += KEYS, stage ^= 1) {
            finish_copies();
            has_faults |= Own::clean(values[stage]);
            __syncthreads();
            if (first + KEYS < end) fetch(stage ^ 1, first + KEYS);
            if (first >= warp_end) continue;

            float scores[KEYS / 8][4];
            Own::products(scores, queries, keys[stage], 0);
            auto for_scores = [&](auto visit) {
#pragma unroll
                for (u32 at = 0; at < KEYS / 2; at++)
                    visit(scores[at / 4][at % 4], at % 4 / 2, first + at / 4 * 8 + pair() + at % 2);
            };
            if (first + KEYS <= plain_end)
                for_scores([&](float& x, u32, u32) { x = head.score(x, 0); });
            else
                for_scores([&](float& x, u32 half, u32 key) {
                    x = head.score(x, head.term(upper + 8 * half, positions[half], key));
                });

            // NaN is passed over here, and shows in the totals.
            float origins[2] = {tops[0], tops[1]};
            for_scores([&](float& x, u32 half, u32) { origins[half] = fmaxf(origins[half], x); });
#pragma unroll
            for (int half = 0; half < 2; half++) {
                float top = across_row(origins[half], [](float a, float b) { return fmaxf(a, b); });
                origins[half] = top == hidden() ? 0 : top;
                float shrink = quick_exp(tops[half] - origins[half]);
                tops[half] = top, totals[half] *= shrink;
#pragma unroll
                for (u32 d = 0; d < WIDTH / 8; d++) sums[d][2 * half] *= shrink, sums[d][2 * half + 1] *= shrink;
            }
            for_scores([&](float& x, u32 half, u32) { x = quick_exp(x - origins[half]), totals[half] += x; });
            if (problem.seed) for_scores([&](float& x, u32 half, u32 key) { x *= head.chance(upper + 8 * half, key); });
            Own::add_rows(sums, scores, values[stage], 0);
        }
        if (__syncthreads_or(has_faults)) add_faults(sums, head, upper, begin, end);

#pragma unroll
        for (int half = 0; half < 2; half++) {
            float total = row_sum(totals[half]), factor = total == 0 ? 0 : 1 / total;
            u32 row = upper + 8 * half;
            auto place = [&](const Heads& of) {
                return parts.size == 1      ? head.query_row(of, row)
                       : row < problem.rows ? of.row(part, head.index, row)
                                            : nullptr;
            };
            if (parts.size == 1)
                Own::template write<T>(place(out), out.width, sums, half, factor);
            else
                Own::template write<float>(place(out), out.width, sums, half, factor);
            if (place(statistics) && pair() == 0)
                *pointer<Statistics>(place(statistics)) =
                    total == 0 ? Statistics{0, -hidden()} : Statistics{tops[half], log(total)};
        }
    }
};

// Merges the results of the parts. A thread takes one element.
template <class T> struct JoinParts {
    Problem problem;
    Heads out, statistics, part_out, part_statistics;
    Divisor columns, rows;
    u64 parts, count;

    void run() const {
        u64 number = thread_index();
        if (number >= count) return;
        u32 column = columns.split(number), row = rows.split(number);
        Head<T> head(problem, number);
        auto statistics_of = [&](u32 part) { return *pointer<Statistics>(part_statistics.row(part, head.index, row)); };
        float top = hidden(), total = 0, sum = 0;
        for (u32 part = 0; part < parts; part++)
            if (statistics_of(part).at[1] != -hidden()) top = fmaxf(top, statistics_of(part).at[0]);
        for (u32 part = 0; part < parts; part++) {
            Statistics own = statistics_of(part);
            if (own.at[1] == -hidden()) continue;
            float weight = exp(own.at[0] - top + own.at[1]);
            total += weight, sum = fma(weight, pointer<float>(part_out.row(part, head.index, row))[column], sum);
        }
        pointer<T>(head.query_row(out, row))[column] = cast<T>(total == 0 ? 0 : sum / total);
        if (column == 0)
            *pointer<Statistics>(head.query_row(statistics, row)) =
                total == 0 ? Statistics{0, -hidden()} : Statistics{top, log(total)};
    }
};
