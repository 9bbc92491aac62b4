// Weights of 4 or 8 bits, in groups that each have a scale. backend/optional/grouped.rs describes their bytes.
#include "loops.cuh"
#include "teams.cuh"

template <int BITS> struct Weight {
    static constexpr u32 LANES = 8, GROUP = 32, BLOCK_BYTES = 12 + 32 * BITS;

    const u8* first_tile;
    u64 rows, cols, tile_bytes, levels[2];

    const u8* tile(u64 row) const { return first_tile + row / LANES * tile_bytes; }

    const u8* block(u64 row, u64 column) const { return tile(row) + 16 + column / GROUP * BLOCK_BYTES; }

    float row_scale(u64 row) const { return same_bits<float>(u32(((const u16*)tile(row))[row % LANES]) << 16); }

    static float group_scale(const u8* block, u32 lane) {
        u32 code = (block[lane * 3 / 2] | u32(block[lane * 3 / 2 + 1]) << 8) >> lane % 2 * 4;
        return same_bits<float>((code & 0x800) << 20 | (code & 0x7ff) << 16 | 0x38000000);
    }

    // The word that holds a column's code.
    static u32 word(const u8* block, u32 lane, u32 column) {
        return ((const u32*)(block + 12))[column % GROUP / (32 / BITS) * LANES + lane];
    }

    float level(u32 word, u32 column) const {
        if constexpr (BITS == 8) return float(word >> (column % 2 * 16 + column / 2 % 2 * 8) & 255) - 128;
        u32 code = word >> (column % 4 * 8 + column / 4 % 2 * 4);
        return float(u32((code & 8 ? levels[1] : levels[0]) >> code % 8 * 8) & 255) - 64;
    }
};

// A thread for each result. With no list of rows, the result is transposed.
template <int BITS> struct Unpack {
    Weight<BITS> weight;
    float* out;
    const u64* list;
    u64 first, count;
    Divisor width;

    void run() const {
        if (thread_index() >= count) return;
        u64 outer = thread_index(), inner = width.split(outer);
        u64 row = list ? least(list[outer], weight.rows - 1) : first + inner, column = list ? inner : outer;
        const u8* block = weight.block(row, column);
        float level = weight.level(weight.word(block, row % 8, column), column);
        out[thread_index()] = level * weight.group_scale(block, row % 8) * weight.row_scale(row);
    }
};

// A block of threads for each tile and row of the input. A team takes a row of the tile, and each member a word at a
// time.
template <int BITS> struct Product {
    static constexpr u32 CODES = 32 / BITS;

    struct Add {
        static float empty() { return 0; }
        static float merge(float a, float b) { return a + b; }
    };

    Weight<BITS> weight;
    float* out;
    const float *input, *bias;
    Divisor count;

    void run() const {
        Teams teams = {8, BLOCK / 8};
        u64 tile = blockIdx.x, own = count.split(tile), row = tile * 8 + threadIdx.x % 8;
        const float* values = input + own * weight.cols;
        float total = 0;
        for (u64 start = teams.member() * CODES; start < weight.cols; start += teams.size * CODES) {
            const u8* block = weight.block(row, start);
            u32 word = weight.word(block, row % 8, start);
            float sum = 0;
#pragma unroll
            for (u32 at = 0; at < CODES; at++) {
                if (start + at < weight.cols) sum += weight.level(word, at) * values[start + at];
            }
            total += sum * weight.group_scale(block, row % 8);
        }
        total = teams.fold<Add>(total);
        if (teams.member() == 0 && row < weight.rows)
            out[own * weight.rows + row] = total * weight.row_scale(row) + (bias ? bias[row] : 0);
    }
};
