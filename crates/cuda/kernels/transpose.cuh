// A copy whose two sides are contiguous along different dimensions. Tiles pass through shared memory, so that both the
// reads and the writes of a warp are contiguous.
#include "loops.cuh"

template <int DEPTH, class T> struct Transpose {
    static constexpr u32 SIDE = WARP, STEP = BLOCK / SIDE;

    char* out;
    const char* source;
    // The output is contiguous along a row, and the source along a column.
    u64 rows, columns;
    i64 out_pitch, source_pitch;
    Divisor tiles_across, tiles_down;
    Loops<DEPTH, 2> matrices;

    void run() const {
        // The spare column puts the elements of a column in different banks.
        __shared__ T tile[SIDE][SIDE + 1];
        u64 matrix = blockIdx.x;
        u64 left = tiles_across.split(matrix) * SIDE, top = tiles_down.split(matrix) * SIDE;
        auto offsets = matrices.at(matrix);
        u32 along = threadIdx.x % SIDE, first = threadIdx.x / SIDE;
        for (u32 column = first; column < SIDE; column += STEP)
            if (left + column < columns && top + along < rows)
                tile[column][along] =
                    pointer<T>(source + offsets.of[1] + i64(left + column) * source_pitch)[top + along];
        __syncthreads();
        for (u32 row = first; row < SIDE; row += STEP)
            if (top + row < rows && left + along < columns)
                pointer<T>(out + offsets.of[0] + i64(top + row) * out_pitch)[left + along] = tile[along][row];
    }
};
